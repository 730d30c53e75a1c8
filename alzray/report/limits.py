"""What limits each comparison: the luck of training, or the number of subjects."""

import math
from collections.abc import Iterator
from statistics import median

import pandas as pd

from alzray.evaluation.difference import MOST_SUBJECTS, Difference
from alzray.evaluation.intervals import ALPHA, POWER
from alzray.evaluation.seeds import WORTH_DOUBLING
from alzray.report import footnotes
from alzray.report.cells import ABSENT, Panel, decimals, number, p_text, signed
from alzray.report.comparison import MODELS, UNCLEAR, Comparison, main_comparisons, verdict_text
from alzray.report.prose import count
from alzray.report.results import Results
from alzray.report.sheet import ReportTable

NARROW = 0.05  # an interval that ends this near to zero, or has no larger a margin, rules something out
SEEDS_TO_TRY = 3


def more_seeds(seeds: int) -> int:
    """The number that forecasts are made for."""
    return 10 if seeds <= 5 else 3 * seeds


def ruled_out(pair: Comparison) -> str:
    """As in "a gain of more than 0.020". Empty for a clear difference or a wide interval."""
    result = pair.result
    if pair.verdict != UNCLEAR:
        return ""
    digits = decimals(result.scale)
    gain, loss = (result.high, -result.low) if result.higher_is_better else (-result.low, result.high)
    return " or ".join(
        f"a {side} of more than {number(math.ceil(end * 10**digits) / 10**digits, digits)}"
        for side, end in (("gain", gain), ("loss", loss))
        if end > 0 and min(end, result.margin) <= NARROW * result.scale
    )


def subjects_needed(result: Difference) -> str:
    needed = result.subjects_needed
    if math.isnan(needed):
        return ABSENT
    return f"over {MOST_SUBJECTS:,}" if math.isinf(needed) else f"{needed:,.0f}"


def limits_table(results: Results) -> ReportTable | None:
    by_split = {split: pairs for split in results.splits if (pairs := main_comparisons(results, split))}
    if not by_split:
        return None
    seeds = len(results.manifest.evaluation.seeds)
    more = more_seeds(seeds)
    digits = results.digits()
    data = pd.DataFrame(
        {"variant": pair.variant, "split": split, "metric": results.metric, **pair.fields()} | _limits(pair, more)
        for split, pairs in by_split.items()
        for pair in pairs
    )
    panels = []
    for split, pairs in by_split.items():
        columns = {
            "Model": [results.label(pair.variant, split) for pair in pairs],
            "Against": [results.variants[pair.against].label for pair in pairs],
            "Difference": [signed(pair.result.difference, digits) for pair in pairs],
            "Margin": [number(pair.result.margin, digits) for pair in pairs],
        }
        if seeds > 1:
            columns["Luck (%)"] = [number(100 * pair.result.luck, 0) for pair in pairs]
            columns[f"Margin, {more} seeds"] = [number(pair.result.margin_with(more), digits) for pair in pairs]
        columns["Subjects needed"] = [subjects_needed(pair.result) if pair.is_tested else ABSENT for pair in pairs]
        columns["p (Holm)"] = [p_text(pair.p_holm) for pair in pairs]
        columns["Verdict"] = [verdict_text(pair.verdict, pair.inputs) for pair in pairs]
        heading = f"{footnotes.split_name(results, split)}: {footnotes.directed_metric(results)}"
        panels.append(Panel(heading, list(columns), list(zip(*columns.values(), strict=True))))
    notes = ["The margin is half the width of the 95% interval."]
    if seeds > 1:
        notes.append("Luck is the share of the variance that more seeds would remove.")
    else:
        notes.append("One seed cannot tell the luck of training from the chance of the subjects.")
    notes += [
        f"“Subjects needed” is roughly how many would show a true gap of that size {POWER:.0%} of the time, with "
        f"{count(seeds, 'seed')}, in one test at the {ALPHA:.0%} level. A gap that one test shows already has none.",
        *footnotes.inference(results, list(by_split), paired=True),
        *footnotes.other_inputs(results, data),
    ]
    return ReportTable("What limits each comparison", data, panels, notes, results.manifest.marks)


def _limits(pair: Comparison, more: int) -> dict[str, object]:
    result = pair.result
    return {
        "subjects": result.subjects,
        "seeds": result.seeds,
        "margin": result.margin,
        "luck": result.luck,
        "more_seeds": more,
        "margin_more_seeds": result.margin_with(more),
        "margin_no_luck": result.margin_with(math.inf),
        "subjects_needed": result.subjects_needed if pair.is_tested else math.nan,
        "rules_out": ruled_out(pair),
    }


def why_these_seeds(results: Results) -> Iterator[str]:
    """A sentence on where `evaluation.seeds: auto` stopped."""
    if state := results.manifest.auto_seeds:
        seeds = len(results.manifest.evaluation.seeds)
        stopped = f"The sweep stopped at {seeds} seeds"
        yield {
            "enough": f"{stopped}: twice as many would narrow no interval by {WORTH_DOUBLING:.0%}.",
            "most": f"{stopped}, the most that it adds by itself.",
            "undecided": f"These results have {seeds} seeds. The whole sweep may add more, once all its fits are done.",
        }[state]


def what_limits(results: Results) -> Iterator[str]:
    """A paragraph on the comparisons that the main split leaves open."""
    pairs = main_comparisons(results, results.main_split)
    seeds = results.manifest.evaluation.seeds
    unused = (seed for seed in range(SEEDS_TO_TRY) if seed not in seeds)
    advice = f"--set 'evaluation.seeds={[*seeds, *unused][:SEEDS_TO_TRY]}'"
    if pairs and results.main_split != "cv" and len(seeds) == 1:
        yield (
            "One split and one seed cannot tell a better recipe from a luckier training, so no comparison has a "
            f"verdict. Add {advice}, or use folds."
        )
        return
    unclear = [pair for pair in pairs if pair.verdict == UNCLEAR and pair.result.uncertainty]
    unclear = [pair for pair in unclear if pair.family == MODELS] or unclear
    if not unclear:
        return
    digits = results.digits()
    margin = median(pair.result.margin for pair in unclear)
    sentences = [f"Where no difference is clear, the 95% interval is typically ±{number(margin, digits)}."]
    if len(seeds) == 1:
        sentences.append(
            f"One seed cannot say how much of that is the luck of training. {SEEDS_TO_TRY} seeds would, and where "
            f"it is all luck they would narrow it to ±{number(margin / math.sqrt(SEEDS_TO_TRY), digits)} or less. "
            f"Add {advice}; the finished fits are kept."
        )
    else:
        more = more_seeds(len(seeds))
        luck = median(pair.result.luck for pair in unclear)
        narrower, floor = (median(pair.result.margin_with(n) for pair in unclear) for n in (more, math.inf))
        sentences.append(
            f"With {len(seeds)} seeds, {luck:.0%} of the variance is the luck of training. {more} seeds would give "
            f"about ±{number(narrower, digits)}; below ±{number(floor, digits)} only more subjects help."
        )
    if sized := [pair for pair in unclear if math.isfinite(pair.result.subjects_needed)]:
        nearest = min(sized, key=lambda pair: pair.result.subjects_needed)
        one, other = (results.variants[name].label for name in (nearest.variant, nearest.against))
        sentences.append(
            f"If the gap of {signed(nearest.result.difference, digits)} between “{one}” and “{other}” is real, it "
            f"takes about {subjects_needed(nearest.result)} subjects to show; this run scored "
            f"{nearest.result.subjects:,}."
        )
    yield " ".join([*sentences, "tables/limits has every comparison."])
