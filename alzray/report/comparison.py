"""Paired differences between variants."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from alzray.plan.sweep import Metric
from alzray.report.results import SELECTED, Results
from alzray.report.statistics import ALPHA, Estimate, holm

UNCLEAR = "no clear difference"


@dataclass(frozen=True)
class Comparison:
    variant: str
    against: str
    split: str
    difference: Estimate
    p_holm: float
    selected: bool  # one of the two won a search on these very folds, so the test does not hold

    @property
    def verdict(self) -> str:
        if math.isnan(self.p_holm):
            return "too few people"
        if self.selected:
            return SELECTED
        if self.p_holm >= ALPHA:
            return UNCLEAR
        return "better" if self.difference.value > 0 else "worse"

    @property
    def is_clear(self) -> bool:
        return self.verdict in ("better", "worse")

    def fields(self) -> dict[str, object]:
        low, high = self.difference.interval
        return {
            "against": self.against,
            "difference": self.difference.value,
            "difference_low": low,
            "difference_high": high,
            "p": self.difference.p,
            "p_holm": self.p_holm,
            "verdict": self.verdict,
        }


def compare(
    results: Results, pairs: Iterable[tuple[str, str]], split: str, metric: Metric | None = None
) -> dict[tuple[str, str], Comparison]:
    """The pairs that are complete, Holm-adjusted as one family."""
    scores = results.complete(split)
    complete = [(one, other) for one, other in dict.fromkeys(pairs) if one != other and {one, other} <= scores.keys()]
    differences = [scores[one].minus(scores[other], metric or results.metric) for one, other in complete]
    adjusted = holm([difference.p for difference in differences])
    return {
        pair: Comparison(*pair, split, difference, p, split == "cv" and any(results.variants[v].selected for v in pair))
        for pair, difference, p in zip(complete, differences, adjusted, strict=True)
    }
