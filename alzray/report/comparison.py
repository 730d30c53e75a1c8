"""Paired differences between variants, with their verdicts. A pair has one p-value, whichever table asks."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from alzray.config.sweep import CLINICAL_BASELINES, Metric
from alzray.evaluation.difference import Difference
from alzray.evaluation.intervals import ALPHA, holm
from alzray.evaluation.training_state import CUT_SHORT, DID_NOT_TRAIN
from alzray.plan.variants import UNTRAINABLE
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
IMAGE_CONTROLS = "image controls"  # all must pass for the MRI to add, so they are not adjusted
FAMILY_INCOMPLETE = "its family is incomplete"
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
    withheld: str = ""  # why it has no verdict although it has a test: DID_NOT_TRAIN or FAMILY_INCOMPLETE
    cut_short: tuple[str, ...] = ()  # its variants that stopped while still improving

    @property
    def verdict(self) -> str:
        if math.isnan(self.p_holm):
            return TOO_FEW if math.isnan(self.result.estimate.freedom) else NO_VERDICT
        if self.selected:
            return SELECTED
        if self.withheld:
            return NO_VERDICT
        if self.p_holm >= ALPHA:
            return UNCLEAR
        return "better" if self.result.gain > 0 else "worse"

    @property
    def is_clear(self) -> bool:
        return self.verdict in ("better", "worse")

    @property
    def is_tested(self) -> bool:
        return self.is_clear or self.verdict == UNCLEAR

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
            "withheld": self.withheld,
        }


def verdict_text(verdict: str, inputs: str) -> str:
    return f"{verdict} {OTHER_INPUTS}" if inputs else verdict


def with_training_states(results: Results, comparison: Comparison, variants: Collection[str]) -> Comparison:
    """Without a verdict if one of its variants did not train, and naming those that were cut short."""
    if not set(variants).isdisjoint(results.in_state(DID_NOT_TRAIN)):
        return replace(comparison, withheld=DID_NOT_TRAIN)
    return replace(comparison, cut_short=tuple(name for name in results.in_state(CUT_SHORT) if name in variants))


def planned(results: Results, split: str) -> dict[Pair, str]:
    """The family of each complete pair that the run's own tables compare, once, in the order of first mention."""
    return {pair: family for pair, family in _families(results, split).items() if _can_compare(results, pair, split)}


def _families(results: Results, split: str) -> dict[Pair, str]:
    """The same with the pairs that still lack fits."""
    tables = [external_layout(results)] if split == "external" else results.manifest.tables.values()
    asked = [(line.variant, line.against) for table in tables for line in lines_of(results, table) if line.against]
    lead = results.leading_fused
    if lead:
        asked += [(lead, name) for name in (*CLINICAL_BASELINES, *results.of_kind("image_control"))]
    # Nobody asked about these, so they must not dilute the leading model's comparison with the baselines.
    unasked = [(name, baseline) for name in results.fused if name != lead for baseline in CLINICAL_BASELINES]
    possible = {name for name in results.ordinary if results.variants[name].note != UNTRAINABLE}
    families: dict[Pair, str] = {}
    for index, pair in enumerate(asked + unasked):
        if len(possible.intersection(pair)) == 2 and pair not in families and _turned(pair) not in families:
            families[pair] = _family(results, pair) if index < len(asked) else OTHER_FUSED
    return families


def compare(
    results: Results, pairs: Iterable[Pair], split: str, metric: Metric | None = None
) -> dict[Pair, Comparison]:
    """The pairs that are complete. One that no table of the run has is adjusted as one more of its family.

    A pair that lacks fits keeps its place in its family. A verdict that its p could still change is withheld.
    """
    tested = metric or results.metric
    families = _families(results, split)

    @cache
    def adjusted(members: tuple[Pair, ...]) -> dict[Pair, tuple[float, float]]:
        """The lowest and the highest adjusted p that the missing members leave possible."""
        complete = [pair for pair in members if _can_compare(results, pair, split)]
        p_values = [results.difference(*pair, split, tested).p for pair in complete]
        highest = holm(p_values + [1.0] * (len(members) - len(complete)))
        return dict(zip(complete, zip(holm(p_values), highest, strict=False), strict=True))

    comparisons = {}
    for pair in dict.fromkeys(pairs):
        if not _can_compare(results, pair, split):
            continue
        known = _turned(pair) if _turned(pair) in families else pair
        family = families.get(known) or _family(results, pair)
        members = []
        if family != IMAGE_CONTROLS:
            members = [other for other in families if families[other] == family]
        lowest, highest = adjusted(tuple(dict.fromkeys([*members, known])))[known]
        comparison = Comparison(
            *pair,
            split=split,
            result=results.difference(*pair, split, tested),
            family=family,
            p_holm=highest,
            inputs=input_difference(results, *pair),
            selected=split == "cv" and any(results.variants[name].selected for name in pair),
            withheld=FAMILY_INCOMPLETE if lowest < ALPHA <= highest else "",
        )
        comparisons[pair] = with_training_states(results, comparison, pair)
    return comparisons


def comparisons_of(
    results: Results, lines: Sequence[TableRow], split: str, metric: Metric | None = None
) -> list[Comparison | None]:
    """One for each line."""
    pairs = [(line.variant, line.against or line.variant) for line in lines]
    made = compare(results, pairs, split, metric)
    return [made.get(pair) for pair in pairs]


def main_comparisons(results: Results, split: str) -> list[Comparison]:
    """Those that the sweep asks for: models against models, and then the automatic rows."""
    families = planned(results, split)
    pairs = [pair for family in (MODELS, BASELINES, IMAGE_CONTROLS) for pair in families if families[pair] == family]
    return list(compare(results, pairs, split).values())


def _can_compare(results: Results, pair: Pair, split: str) -> bool:
    return pair[0] != pair[1] and all((name, split) in results.predictions for name in pair)


def _family(results: Results, pair: Pair) -> str:
    kinds = {results.variants[name].kind for name in pair}
    if "baseline" in kinds:
        return BASELINES
    if "image_control" in kinds and results.leading_fused in pair:
        return IMAGE_CONTROLS
    return MODELS


def _turned(pair: Pair) -> Pair:
    return pair[1], pair[0]
