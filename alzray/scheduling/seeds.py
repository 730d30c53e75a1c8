"""The scheduler's rule for `evaluation.seeds: auto`.

One comparison that needs another seed is reason enough to add it, whatever the others will show. So a seed starts
while other variants still train, and yet neither the order of the fits nor an interruption changes where it ends:
at the first number of seeds with which no comparison needs more.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Protocol

from alzray.config.sweep import CLINICAL_BASELINES, FIRST_SEEDS, MOST_SEEDS, Sweep, fused_models
from alzray.evaluation.difference import Difference
from alzray.evaluation.seeds import needs_more_seeds
from alzray.plan.fits import Fit, Plan
from alzray.plan.variants import UNTRAINABLE, PlannedVariant, Variants
from alzray.runs.records import AutoSeeds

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

    def advance(self, variants: Variants, done: Set[str]) -> None:
        """Add the seeds that the finished fits call for."""
        while self.count < MOST_SEEDS and self._one_needs_more(variants, done):
            # A variant that --only leaves out could not follow, and would lose its score.
            left_out = (variant for variant in variants.values() if not variant.wanted)
            if any(self._has_exactly_the_present_seeds(variant, done) for variant in left_out):
                return
            self.count += 1
            self._needs_more.clear()

    def _one_needs_more(self, variants: Variants, done: Set[str]) -> bool:
        scored = {name: self._scored_fits(variant, self.count) for name, variant in variants.items()}
        complete = {name for name, fits in scored.items() if _are_done(fits, done)}
        for index, weights in enumerate(self._comparisons):
            if index not in self._needs_more and complete.issuperset(weights):
                terms = [(weight, scored[name]) for name, weight in weights.items()]
                self._needs_more[index] = needs_more_seeds(self._scores.difference(terms))
            if self._needs_more.get(index):
                return True
        return False

    def _has_exactly_the_present_seeds(self, variant: PlannedVariant, done: Set[str]) -> bool:
        now, then = (self._scored_fits(variant, count) for count in (self.count, self.count + 1))
        return _are_done(now, done) and not _are_done(then, done)

    def _scored_fits(self, variant: PlannedVariant, count: int) -> list[Fit]:
        """Those of the split that gives the verdict. Refits need not be waited for."""
        return [fit for fit in self._fits(variant, count) if fit.split.kind == self._split]

    def _fits(self, variant: PlannedVariant, count: int) -> list[Fit]:
        fits = list(variant.fits)
        if fits and variant.kind != "candidate":
            for seed in range(FIRST_SEEDS, count):
                place = (fits[0].variant, seed)
                if place not in self._further_fits:
                    self._further_fits[place] = self.plan.with_further_seed(variant.fits, seed)
                fits += self._further_fits[place]
        # In the order that a list of seeds would give them: all folds, and then the refits.
        return sorted(fits, key=lambda fit: fit.split.kind)


def _are_done(fits: Sequence[Fit], done: Set[str]) -> bool:
    return bool(fits) and all(fit.key in done for fit in fits)


def _comparisons(sweep: Sweep, variants: Variants) -> Iterator[Weights]:
    """Each table's rows and baselines against their reference, what the MRI adds, and a factorial's effects."""
    baselines = [name for name, variant in variants.items() if variant.kind == "baseline"]
    for table in sweep.settings.tables.values():
        named = {row.variant for row in table.rows}
        pairs = [(row.variant, row.against or table.against) for row in table.rows]
        pairs += [(name, table.against) for name in baselines if name not in named]
        yield from ({name: 1, against: -1} for name, against in pairs if against and name != against)
    for fused in fused_models({name: one.recipe for name, one in variants.items() if one.kind == "model"})[:1]:
        yield from ({fused: 1, baseline: -1} for baseline in CLINICAL_BASELINES if baseline in baselines)
    if sweep.factorial:
        yield from (effect.weights for effect in sweep.factorial.effects())
