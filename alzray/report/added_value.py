"""What the MRI adds: fused models against the regressions that need no network."""

from collections.abc import Sequence

import pandas as pd

from alzray.report import footnotes
from alzray.report.cells import Panel, number, p_text, signed, signed_span
from alzray.report.comparison import Comparison, compare
from alzray.report.results import Results
from alzray.report.sheet import Sheet
from alzray.report.statistics import ALPHA, POWER

CLINICAL_BASELINES = ("clinical_only", "clinical_volumes")


def added_value(results: Results, fused: Sequence[str], split: str) -> list[Comparison]:
    pairs = [(name, baseline) for name in fused for baseline in CLINICAL_BASELINES]
    return list(compare(results, pairs, split).values())


def detectable(results: Results, pair: Comparison) -> float:
    one, other = (results.scores[name, pair.split] for name in (pair.variant, pair.against))
    return one.detectable(other, results.metric)


def added_value_table(results: Results) -> Sheet | None:
    # The leading model's question was asked first, so the other models do not dilute its p-values.
    families = [
        family
        for fused in (results.fused[:1], results.fused[1:])
        for split in results.splits
        if (family := added_value(results, fused, split))
    ]
    if not families:
        return None
    data = pd.DataFrame(
        {"variant": pair.variant, "split": pair.split, "metric": results.metric, **pair.fields()}
        | {"detectable": detectable(results, pair), "note": results.note(pair.variant, pair.split)}
        for family in families
        for pair in family
    )
    columns = ["Fused model", "Against", "Difference", "95% interval", "Detectable", "p (Holm)", "Verdict"]
    panels = [
        Panel(
            f"{footnotes.split_name(results, family[0].split)}: {footnotes.metric_word(results)}"
            + ("" if family[0].variant == results.fused[0] else ", other fused models"),
            columns,
            [_cells(results, pair) for pair in family],
        )
        for family in families
    ]
    notes = [
        "A difference is the fused model minus the baseline. “Detectable” is the smallest true difference that this "
        f"many people would show {POWER:.0%} of the time, in one test at the {ALPHA:.0%} level.",
        "P-values are Holm-adjusted within each panel, so a pair's can differ from that in a table with more rows.",
        *footnotes.inference(results, results.splits, paired=False),
        *footnotes.states(results, results.fused),
    ]
    return Sheet("What the MRI adds", data, panels, notes, results.manifest.marks)


def _cells(results: Results, pair: Comparison) -> list[str]:
    difference = pair.difference
    return [
        results.label(pair.variant, pair.split),
        results.variants[pair.against].label,
        signed(difference.value),
        signed_span(*difference.interval),
        number(detectable(results, pair)),
        p_text(pair.p_holm),
        pair.verdict,
    ]
