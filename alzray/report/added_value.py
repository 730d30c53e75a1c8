"""What the MRI adds: fused models against the clinical baselines, and the leading one against its image controls."""

import math
from collections.abc import Sequence

import pandas as pd

from alzray.config.sweep import CLINICAL_BASELINES, SHUFFLED_IMAGES, WITHOUT_IMAGES
from alzray.evaluation.intervals import ALPHA, POWER
from alzray.report import footnotes
from alzray.report.cells import Panel, number, p_text, signed, signed_span
from alzray.report.comparison import UNCLEAR, Comparison, compare
from alzray.report.results import SELECTED, Results
from alzray.report.sheet import ReportTable

CONTROLS = (
    "The MRI adds only if a fused model beats the clinical baseline, itself with the images dealt out at random among "
    "the subjects of each set and site, and itself with no images. All three must hold, so the last two are "
    "not adjusted."
)


def added_value(results: Results, fused: Sequence[str], split: str) -> list[Comparison]:
    pairs = [(name, baseline) for name in fused for baseline in CLINICAL_BASELINES]
    pairs += [
        (name, control)
        for name in fused
        if name == results.leading_fused
        for control in results.of_kind("image_control")
    ]
    return list(compare(results, pairs, split).values())


def of_the_leading_model(results: Results, split: str) -> list[Comparison]:
    return added_value(results, [results.leading_fused] if results.leading_fused else [], split)


def mri_verdict(results: Results) -> str:
    """Empty while the leading fused model has no comparison."""
    verdicts = {pair.against: pair.verdict for pair in of_the_leading_model(results, results.main_split)}
    baselines = [verdicts[name] for name in CLINICAL_BASELINES if name in verdicts]
    if not baselines:
        return ""
    needed = [baselines[0], *(verdicts.get(name) for name in (SHUFFLED_IMAGES, WITHOUT_IMAGES))]
    if set(needed) == {"better"}:
        answer = "The MRI adds: the fused model beats the clinical values, and itself with shuffled or no images."
        if baselines[-1] != "better":
            answer += " It is not shown to beat them once the measured volumes are added."
        return answer
    if SELECTED in needed:
        return "A search chose the fused model by these folds, so they overstate what the MRI adds."
    if baselines[0] == "worse":
        return "The fused model does worse than the clinical values alone."
    if UNCLEAR in needed or "worse" in needed:
        return "This run's models do not show that the MRI adds to the clinical values."
    if baselines[0] == "better" and None in needed:
        return "The fused model beats the clinical values, but only its image controls can show that the MRI is why."
    return "This run cannot say what the MRI adds to the clinical values."


def detectable(pair: Comparison, beside: Sequence[Comparison]) -> float:
    """NaN beside a smaller difference that was detected, where it would read as a contradiction."""
    found = [abs(other.result.difference) for other in beside if other.result.p < ALPHA]
    if not pair.is_tested or min(found, default=math.inf) < pair.result.detectable:
        return math.nan
    return pair.result.detectable


def added_value_table(results: Results) -> ReportTable | None:
    lead = results.leading_fused
    others = [name for name in results.fused if name != lead]
    groups = [of_the_leading_model(results, split) for split in results.splits]
    groups += [added_value(results, others, split) for split in results.splits]
    groups = [group for group in groups if group]
    if not groups:
        return None
    pairs = [pair for group in groups for pair in group]
    data = pd.DataFrame(
        {"variant": pair.variant, "split": pair.split, "metric": results.metric, **pair.fields()}
        | {"detectable": detectable(pair, pairs), "note": results.note(pair.variant, pair.split)}
        for pair in pairs
    )
    columns = ["Fused model", "Against", "Difference", "95% interval", "Detectable", "p (Holm)", "Verdict"]
    panels = [
        Panel(
            f"{footnotes.split_name(results, group[0].split)}: {footnotes.directed_metric(results)}"
            + ("" if not lead or group[0].variant == lead else ", other fused models"),
            columns,
            [_cells(results, pair, detectable(pair, pairs)) for pair in group],
        )
        for group in groups
    ]
    notes = [
        f"“Detectable” is the smallest true difference that this many subjects would show {POWER:.0%} of the time, in "
        f"one test at the {ALPHA:.0%} level. It is left out where it is larger than a difference that was found, or "
        "than any that the metric allows.",
        CONTROLS,
        *(
            f"Against “{results.variants[pair.against].label}”, “{results.variants[pair.variant].label}” {pair.inputs}."
            for pair in of_the_leading_model(results, results.main_split)
            if pair.against in CLINICAL_BASELINES and pair.inputs
        ),
        *footnotes.inference(results, results.splits, paired=True),
        *footnotes.states(results, results.fused),
    ]
    return ReportTable("What the MRI adds", data, panels, notes, results.manifest.marks)


def _cells(results: Results, pair: Comparison, smallest: float) -> list[str]:
    digits = results.digits()
    return [
        results.label(pair.variant, pair.split),
        results.variants[pair.against].label,
        signed(pair.result.difference, digits),
        signed_span(pair.result.low, pair.result.high, digits),
        number(smallest, digits),
        p_text(pair.p_holm),
        pair.verdict,
    ]
