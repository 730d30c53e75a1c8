"""Paired differences between variants, with their verdicts. A pair has one p-value, whichever table asks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from alzray.config.sweep import CLINICAL_BASELINES, Metric
from alzray.evaluation.difference import Difference
from alzray.evaluation.intervals import ALPHA, holm
from alzray.report.inputs import input_difference
from alzray.report.lines import TableRow, external_layout, lines_of
from alzray.report.results import SELECTED, Results

UNCLEAR = "no clear difference"
NO_VERDICT = "no verdict"
TOO_FEW = "too few subjects"
OTHER_INPUTS = "†"
# The families of Holm's adjustment.
MODELS = "models"
BASELINES = "baselines"
OTHER_FUSED = "other fused models"
Pair = tuple[str, str]


@dataclass(frozen=True)
class Comparison:
    variant: str
    against: str
    split: str
    result: Difference
    family: str
    p_holm: float
    inputs: str  # how the variant's differ from its reference's
    selected: bool  # one of the two won a search on these very folds, so the test does not hold

    @property
    def verdict(self) -> str:
        if math.isnan(self.p_holm):
            return TOO_FEW if math.isnan(self.result.estimate.freedom) else NO_VERDICT
        if self.selected:
            return SELECTED
        if self.p_holm >= ALPHA:
            return UNCLEAR
        return "better" if self.result.gain > 0 else "worse"

    @property
    def is_clear(self) -> bool:
        return self.verdict in ("better", "worse")

    def fields(self) -> dict[str, object]:
        return {
            "against": self.against,
            "difference": self.result.difference,
            "difference_low": self.result.low,
            "difference_high": self.result.high,
            "p": self.result.p,
            "p_holm": self.p_holm,
            "verdict": self.verdict,
            "family": self.family,
            "inputs": self.inputs,
        }


def verdict_text(verdict: str, inputs: str) -> str:
    return f"{verdict} {OTHER_INPUTS}" if inputs else verdict


def planned(results: Results, split: str) -> dict[Pair, str]:
    """The family of each complete pair that the run's own tables compare, once, in the order of first mention."""
    tables = [external_layout(results)] if split == "external" else results.manifest.tables.values()
    asked = [(line.variant, line.against) for table in tables for line in lines_of(results, table) if line.against]
    fused = results.fused
    asked += [(name, baseline) for name in fused[:1] for baseline in CLINICAL_BASELINES]
    # Nobody asked about these, so they must not dilute the leading model's comparison with the baselines.
    unasked = [(name, baseline) for name in fused[1:] for baseline in CLINICAL_BASELINES]
    families: dict[Pair, str] = {}
    for index, pair in enumerate(asked + unasked):
        if _can_compare(results, pair, split) and pair not in families and _turned(pair) not in families:
            families[pair] = _family(results, pair) if index < len(asked) else OTHER_FUSED
    return families


def compare(
    results: Results, pairs: Iterable[Pair], split: str, metric: Metric | None = None
) -> dict[Pair, Comparison]:
    """The pairs that are complete. One that no table of the run has is adjusted as one more of its family."""
    tested = metric or results.metric
    families = planned(results, split)

    def adjusted(members: Sequence[Pair]) -> dict[Pair, float]:
        p_values = holm([results.difference(*pair, split, tested).p for pair in members])
        return dict(zip(members, p_values, strict=True))

    members = {name: [pair for pair in families if families[pair] == name] for name in (MODELS, BASELINES, OTHER_FUSED)}
    p_holm: dict[Pair, float] = {}
    comparisons = {}
    for pair in dict.fromkeys(pairs):
        if not _can_compare(results, pair, split):
            continue
        known = _turned(pair) if _turned(pair) in families else pair
        family = families.get(known) or _family(results, pair)
        if known not in families:
            p_holm[known] = adjusted([*members[family], known])[known]
        elif known not in p_holm:
            p_holm |= adjusted(members[family])
        comparisons[pair] = Comparison(
            *pair,
            split=split,
            result=results.difference(*pair, split, tested),
            family=family,
            p_holm=p_holm[known],
            inputs=input_difference(results, *pair),
            selected=split == "cv" and any(results.variants[name].selected for name in pair),
        )
    return comparisons


def comparisons_of(
    results: Results, lines: Sequence[TableRow], split: str, metric: Metric | None = None
) -> list[Comparison | None]:
    """One for each line."""
    pairs = [(line.variant, line.against or line.variant) for line in lines]
    made = compare(results, pairs, split, metric)
    return [made.get(pair) for pair in pairs]


def main_comparisons(results: Results, split: str) -> list[Comparison]:
    """Those that the sweep asks for: models against models, and then the baselines."""
    families = planned(results, split)
    pairs = [pair for family in (MODELS, BASELINES) for pair in families if families[pair] == family]
    return list(compare(results, pairs, split).values())


def _can_compare(results: Results, pair: Pair, split: str) -> bool:
    return pair[0] != pair[1] and all((name, split) in results.scores for name in pair)


def _family(results: Results, pair: Pair) -> str:
    return BASELINES if any(results.variants[name].kind == "baseline" for name in pair) else MODELS


def _turned(pair: Pair) -> Pair:
    return pair[1], pair[0]
