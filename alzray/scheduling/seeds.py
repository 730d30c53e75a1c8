"""The scheduler's rule for `evaluation.seeds: auto`.

One comparison that needs another seed is reason enough to add it, whatever the others will show. So a seed starts
while other variants still train, and yet neither the order of the fits nor an interruption changes where it ends:
at the first number of seeds with which no comparison needs more.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Protocol

from alzray.config.sweep import CLINICAL_BASELINES, FIRST_SEEDS, MOST_SEEDS, Sweep
from alzray.evaluation.difference import Difference
from alzray.evaluation.seeds import needs_more_seeds
from alzray.plan.fits import Fit, Plan, in_order
from alzray.plan.image_controls import IMAGE_CONTROLS
from alzray.plan.variants import UNTRAINABLE, PlannedVariant, Variants
from alzray.runs.records import AutoSeeds
from alzray.scheduling.tuning import TuningRule

Weights = Mapping[str, float]  # of each variant's score in a comparison


class SeedScores(Protocol):
    """What the rule needs to know of the results."""

    def difference(self, terms: Sequence[tuple[float, Sequence[Fit]]]) -> Difference:
        """The weighted sum of some variants' scores, each on these finished fits."""


class SeedRule:
    """Its methods take the variants as they were planned, with the first seeds alone."""

    def __init__(self, plan: Plan, planned: Variants, scores: SeedScores) -> None:
        self.plan = plan
        self.count = FIRST_SEEDS
        self._scores = scores
        self._split = "cv" if plan.sweep.settings.evaluation.folds > 1 else "test"
        possible = {name for name, variant in planned.items() if variant.note != UNTRAINABLE}
        self._comparisons = [weights for weights in _comparisons(plan.sweep, planned) if possible.issuperset(weights)]
        self._needs_more: dict[int, bool] = {}  # by comparison, for those that are complete with `count` seeds
        self._further_fits: dict[tuple[str, int], list[Fit]] = {}

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(range(self.count))

    @property
    def state(self) -> AutoSeeds:
        if self.count == MOST_SEEDS:
            return "most"
        all_are_known = len(self._needs_more) == len(self._comparisons)
        return "enough" if all_are_known and not any(self._needs_more.values()) else "undecided"

    def extended(self, variants: Variants) -> Variants:
        """With the fits of the seeds that were added. A search's candidates keep to the first seeds."""
        return {name: replace(variant, fits=self._fits(variant, self.count)) for name, variant in variants.items()}

    def advance(self, variants: Variants, done: Set[str], tuning: TuningRule | None = None) -> None:
        """Add the seeds that the finished fits call for."""

        def finished(count: int) -> dict[str, list[Fit]]:
            """By variant that has them all, the fits that give the verdict. Refits need not be waited for."""
            by_variant = {}
            for name, variant in variants.items():
                fits = [fit for fit in self._fits(variant, count) if fit.split.kind == self._split]
                if tuning:
                    fits = [tuning.chosen(fit, done) for fit in fits]
                if fits and all(fit.key in done for fit in fits):
                    by_variant[name] = fits
            return by_variant

        while self.count < MOST_SEEDS and self._one_needs_more(finished(self.count)):
            # A variant that --only leaves out could not follow, and would lose its score.
            left_out = {name for name in finished(self.count) if not variants[name].wanted}
            if left_out - finished(self.count + 1).keys():
                return
            self.count += 1
            self._needs_more.clear()

    def _one_needs_more(self, finished: Mapping[str, Sequence[Fit]]) -> bool:
        for index, weights in enumerate(self._comparisons):
            if index not in self._needs_more and weights.keys() <= finished.keys():
                terms = [(weight, finished[name]) for name, weight in weights.items()]
                self._needs_more[index] = needs_more_seeds(self._scores.difference(terms))
            if self._needs_more.get(index):
                return True
        return False

    def _fits(self, variant: PlannedVariant, count: int) -> list[Fit]:
        fits = list(variant.fits)
        if fits and variant.kind != "candidate":
            for seed in range(FIRST_SEEDS, count):
                place = (fits[0].variant, seed)
                if place not in self._further_fits:
                    self._further_fits[place] = self.plan.with_further_seed(variant.fits, seed)
                fits += self._further_fits[place]
        return in_order(fits)  # as a list of seeds would give them


def _comparisons(sweep: Sweep, variants: Variants) -> Iterator[Weights]:
    """Each table's rows and baselines against their reference, what the MRI adds, and a factorial's effects."""
    baselines = [name for name, variant in variants.items() if variant.kind == "baseline"]
    for table in sweep.settings.tables.values():
        named = {row.variant for row in table.rows}
        pairs = [(row.variant, row.against or table.against) for row in table.rows]
        pairs += [(name, table.against) for name in baselines if name not in named]
        yield from ({name: 1, against: -1} for name, against in pairs if against and name != against)
    if sweep.leading_fused_model:
        yield from ({sweep.leading_fused_model: 1, name: -1} for name in (*CLINICAL_BASELINES, *IMAGE_CONTROLS))
    if sweep.factorial:
        yield from (effect.weights for effect in sweep.factorial.effects())
