"""What the MRI adds: fused models against the regressions that need no network."""

import math
from collections.abc import Sequence

import pandas as pd

from alzray.config.sweep import CLINICAL_BASELINES
from alzray.evaluation.intervals import ALPHA, POWER
from alzray.report import footnotes
from alzray.report.cells import Panel, number, p_text, signed, signed_span
from alzray.report.comparison import Comparison, compare
from alzray.report.inputs import input_difference
from alzray.report.results import Results
from alzray.report.sheet import ReportTable


def added_value(results: Results, fused: Sequence[str], split: str) -> list[Comparison]:
    pairs = [(name, baseline) for name in fused for baseline in CLINICAL_BASELINES]
    return list(compare(results, pairs, split).values())


def detectable(pair: Comparison, beside: Sequence[Comparison]) -> float:
    """NaN beside a smaller difference that was detected, where it would read as a contradiction."""
    found = [abs(other.result.difference) for other in beside if other.result.p < ALPHA]
    return (
        math.nan if pair.selected or min(found, default=math.inf) < pair.result.detectable else pair.result.detectable
    )


def added_value_table(results: Results) -> ReportTable | None:
    groups = [
        group
        for fused in (results.fused[:1], results.fused[1:])
        for split in results.splits
        if (group := added_value(results, fused, split))
    ]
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
            + ("" if group[0].variant == results.fused[0] else ", other fused models"),
            columns,
            [_cells(results, pair, detectable(pair, pairs)) for pair in group],
        )
        for group in groups
    ]
    notes = [
        f"“Detectable” is the smallest true difference that this many subjects would show {POWER:.0%} of the time, in "
        f"one test at the {ALPHA:.0%} level. It is left out where it is larger than a difference that was found, or "
        "than any that the metric allows.",
        *(
            f"Against “{results.variants[name].label}”, “{results.variants[results.fused[0]].label}” {inputs}."
            for name in CLINICAL_BASELINES
            if name in results.variants and (inputs := input_difference(results, results.fused[0], name))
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
