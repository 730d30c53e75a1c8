"""The tables with a row per comparison: what the MRI adds, what limits each pair, and a factorial's effects."""

import math

import pandas as pd

from alzray.evaluation.intervals import ALPHA
from alzray.report.cells import Panel
from alzray.report.footnotes import difference_heading, notes, split_panels
from alzray.report.results import Results
from alzray.report.rows import effect_rows, main_pairs, mri_pairs
from alzray.report.sheet import ReportTable
from alzray.report.tables import TEST, TEST_VALUES

PAIR_VALUES = ["variant", "split", "metric", "against", *TEST_VALUES, "family", "inputs", "withheld"]
EFFECTS_TITLE = "Main effects and interactions"
EFFECT = {"name": "Effect"} | TEST | {"difference_text": "Size"}


def mri_table(results: Results) -> ReportTable | None:
    """Fused models against the clinical baselines, and the leading one against its image controls too."""
    groups = {difference_heading(results, split): mri_pairs(results, split) for split in results.splits}
    others = [name for name in results.fused if name != results.leading_fused]
    which = ", other fused models" if results.leading_fused else ""
    groups |= {
        difference_heading(results, split) + which: mri_pairs(results, split, others) for split in results.splits
    }
    rows = [row for group in groups.values() for row in group]
    if not rows:
        return None
    found = min((abs(row["difference"]) for row in rows if row["p"] < ALPHA), default=math.inf)
    for row in rows:
        # Beside a smaller difference that was detected, it would read as a contradiction.
        if not row["is_tested"] or found < row["detectable"]:
            row["detectable"] = math.nan
    shown = {
        "name": "Fused model",
        "against_label": "Against",
        "difference_text": "Difference",
        "interval_text": "95% interval",
        "detectable": "Detectable",
        "p_text": "p (Holm)",
        "verdict": "Verdict",
    }
    panels = [Panel.select(heading, group, shown, results.digits()) for heading, group in groups.items()]
    data = pd.DataFrame(rows, columns=[*PAIR_VALUES, "detectable", "note"])
    return ReportTable(
        "What the MRI adds", data, panels, notes(results, "mri_adds", mri_pairs(results, results.main_split))
    )


def limits_table(results: Results) -> ReportTable | None:
    rows = [row for split in results.splits for row in main_pairs(results, split)]
    if not rows:
        return None
    shown = {"name": "Model", "against_label": "Against", "difference_text": "Difference", "margin": "Margin"}
    if results.seeds > 1:
        shown |= {"luck_text": "Luck (%)", "margin_more_seeds": f"Margin, {rows[0]['more_seeds']} seeds"}
    shown |= {"needed_text": "Subjects needed", "p_text": "p (Holm)", "verdict_text": "Verdict"}
    limits = ["margin", "luck", "more_seeds", "margin_more_seeds", "margin_no_luck", "subjects_needed", "rules_out"]
    data = pd.DataFrame(rows, columns=[*PAIR_VALUES, "subjects", "seeds", *limits])
    panels = split_panels(results, rows, shown, difference_heading)
    return ReportTable("What limits each comparison", data, panels, notes(results, "limits", rows))


def effects_table(results: Results) -> ReportTable | None:
    rows = [row for split in results.splits for row in effect_rows(results, split)]
    if not rows:
        return None
    described = ["effect", "level", "against", "label", "family", "split", "state", "metric"]
    data = pd.DataFrame(rows, columns=[*described, *TEST_VALUES, "luck", "inputs", "withheld"])
    panels = split_panels(results, rows, EFFECT, difference_heading)
    return ReportTable(EFFECTS_TITLE, data, panels, notes(results, "effects", rows))
