"""The difference between two recipes, and what limits it."""

from dataclasses import dataclass, field
from math import inf, nan

from alzray.evaluation.intervals import ALPHA, Estimate
from alzray.evaluation.uncertainty import Uncertainty

LARGEST_GAP = 0.5  # in AUC, all the way from chance to perfect
MOST_SUBJECTS = 1_000_000


@dataclass(frozen=True)
class Difference:
    """One recipe's score minus another's. What the data cannot give is NaN.

    Attributes:
        difference: The mean over folds and seeds.
        low: The lower end of its 95% interval.
        high: The upper end.
        p: The two-sided p-value, not adjusted for other comparisons.
        subjects: How many were scored.
        seeds: How many seeds each recipe was trained with.
        higher_is_better: False for an error, where a negative difference is a gain.
    """

    difference: float
    low: float
    high: float
    p: float
    subjects: int
    seeds: int
    estimate: Estimate = field(repr=False)
    uncertainty: Uncertainty | None = field(repr=False)  # None where the test does not rest on one
    higher_is_better: bool = field(default=True, repr=False)
    scale: float = field(default=1, repr=False)  # what stands for 1 in a metric that has the labels' unit

    @property
    def gain(self) -> float:
        """The difference, positive where the recipe is the better one, whichever way its metric runs."""
        return self.difference if self.higher_is_better else -self.difference

    @property
    def margin(self) -> float:
        """Half the width of the interval."""
        return self.estimate.margin

    @property
    def luck(self) -> float:
        """The share of the variance that is the luck of training, which more seeds remove. It needs two seeds."""
        return self.uncertainty.luck if self.uncertainty and self.seeds > 1 else nan

    def margin_with(self, seeds: float) -> float:
        """Forecast the margin with more seeds.

        Args:
            seeds: How many in all, which may be `math.inf`.

        Returns:
            Half the width of the interval to expect. NaN unless the recipes were trained with two seeds or more.

        Example:
            >>> result.margin_with(10)
        """
        if not self.uncertainty or self.seeds == 1:
            return nan
        forecast = self.uncertainty.estimate(self.difference, seeds).margin
        # In a tiny cohort the degrees of freedom can fall by more than the variance does.
        return min(forecast, self.margin) if seeds > self.seeds else forecast

    @property
    def subjects_needed(self) -> float:
        """Roughly how many subjects would show a true gap of this size 80% of the time, with as many seeds.

        NaN for a gap that is shown already, and infinite for one that no cohort would show.
        """
        if not self.p >= ALPHA:
            return nan
        needed = self.subjects * self.estimate.detectable**2
        if needed >= MOST_SUBJECTS * self.difference**2:
            return inf
        return float(f"{needed / self.difference**2:.2g}")

    @property
    def detectable(self) -> float:
        """The smallest true gap that this test finds 80% of the time.

        NaN where it has found one, and where no gap could be so large.
        """
        smallest = self.estimate.detectable
        return smallest if self.p >= ALPHA and 0 < smallest < LARGEST_GAP * self.scale else nan
