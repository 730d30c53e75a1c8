"""The scheduler's rule for a search. It goes by stored scores alone, which is why a search resumes like any sweep."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from alzray.config.sweep import Search, Values
from alzray.config.sweep_file import with_searched
from alzray.errors import InputError
from alzray.plan.fits import Fit, refuse_too_many
from alzray.plan.variants import PlannedVariant, naming_variant, wanted_fits, with_fits
from alzray.runs.records import Manifest, SearchRecord
from alzray.scheduling.candidates import Candidate, Space, ranking
from alzray.tasks.metric_info import METRIC_INFO

if TYPE_CHECKING:
    from alzray.scheduling.scheduler import Scheduler


class SearchRule:
    """Proposes and promotes candidates. `variants` has those so far, and at the end the winner."""

    def __init__(self, settings: Search, scheduler: "Scheduler") -> None:
        self.settings = settings
        self.scheduler = scheduler
        self.plan = plan = scheduler.plan
        sweep = plan.sweep
        self.variant = sweep.variants[settings.variant]
        if plan.evaluation.folds == 1 or self.variant.recipe.is_control:
            raise InputError(f"{sweep.path}: a search needs 2 folds or more, and a variant that is no control.")
        self.space = Space(settings, self.variant.recipe, str(sweep.path))
        self.rungs = self.space.rungs
        refuse_too_many(sweep, self.space.size)
        self.space.check_grid()
        self.planned_fits = self.space.size * len(plan.splits)  # roughly
        self.reduction = settings.asha.reduction if settings.asha else 1
        self.wanted = scheduler.planned[settings.variant].wanted
        self.candidates: list[Candidate] = []
        self.winner: Candidate | None = None
        self.variants: dict[str, PlannedVariant] = {}
        self._other_variants_keys = {fit.key for fit in wanted_fits(scheduler.planned)}

    def extreme_fits(self) -> list[Fit]:
        """Gives a fit for each extreme of the space, to be checked before any training. None is ever trained."""
        return [self.plan.first_fit(self.variant.name, recipe, {}) for recipe in self.space.extremes if self.wanted]

    def replay(self, earlier: Manifest, damaged: Collection[str]) -> None:
        """Takes up the recorded candidates, and their scores where their fits are still the same ones."""
        recorded = earlier.search
        if not recorded or recorded.settings != self.settings:
            return
        if not all(self.space.has_types_of(record.settings) for record in recorded.candidates):
            return
        for record in recorded.candidates:
            candidate = self._enrol(record.settings)
            keys = [fit.key for fit in earlier.variants[record.name].fits]
            same_fits = keys == [fit.key for fit in candidate.fits] and not any(key in damaged for key in keys)
            if same_fits and earlier.evaluation.metric == self.plan.evaluation.metric:
                candidate.scores = list(record.scores.values())
                rung = len(record.scores)
                if record.state in ("stopped", "complete"):
                    rung -= 1
                candidate.rung = max(candidate.rung, rung)

    def advance(self) -> None:
        """Scores what has arrived, and has the scheduler queue more while nothing is ready."""
        for one in self.candidates:
            self._follow(one)
        while self.wanted and not self.scheduler.ready:
            candidate = self.promotable()
            if candidate:
                candidate.rung += 1
            elif len(self.candidates) < self.space.size:
                candidate = self._enrol(self.space.propose(self.candidates))
            else:
                break
            self._follow(candidate)
        if not self.winner and self._all_are_waiting() and not self.promotable():
            self._conclude()

    def record(self) -> SearchRecord:
        candidates = tuple(candidate.record(self.rungs) for candidate in self.candidates)
        winner = self.winner.name if self.winner else None
        return SearchRecord(settings=self.settings, candidates=candidates, winner=winner)

    def fits_to_come(self) -> int:
        """Counts roughly the candidates' fits that it will still ask for. Each promotion counts as a fit."""
        if self.winner or not self.wanted or all(candidate.failed for candidate in self.candidates):
            return 0
        places = sum(map(self._places_at, range(len(self.rungs))))
        taken = sum(candidate.rung + 1 for candidate in self.candidates)
        return max(0, places - taken) * len(self.candidates[0].fits)

    def abandoned_fits(self) -> Iterator[tuple[str, int]]:
        """Yields the key and rung of each fit whose candidate will not go on. One that does after all starts afresh."""
        for rung in range(len(self.rungs) - 1):
            places = 0 if self.winner else self._places_at(rung + 1)
            for candidate in ranking(self.candidates, rung)[places:]:
                if candidate.rung == rung:
                    yield from ((fit.key, rung) for fit in candidate.fits)

    def _places_at(self, rung: int) -> int:
        return max(1, self.space.size // self.reduction**rung)

    def _all_are_waiting(self) -> bool:
        """Tells whether no further score will arrive unless a candidate is promoted."""
        return len(self.candidates) >= self.space.size and not any(candidate.training for candidate in self.candidates)

    def promotable(self) -> Candidate | None:
        """Finds one that waits at a rung, in the best 1/reduction of those there (ASHA; Li and others, 2020).

        When nothing else will arrive, the best goes on even from a rung that few have reached.
        """
        fewest = 1 if self._all_are_waiting() else 0
        for rung in reversed(range(len(self.rungs) - 1)):
            ranked = [candidate for candidate in ranking(self.candidates, rung) if not candidate.ahead]
            for candidate in ranked[: max(len(ranked) // self.reduction, fewest)]:
                if candidate.rung == rung:
                    return candidate
        return None

    def _enrol(self, values: Values) -> Candidate:
        name = f"{self.variant.name}#{len(self.candidates) + 1}"
        recipe = self.space.recipe(values)
        with naming_variant(self.plan, name):
            first = self.plan.first_fit(name, recipe, self.scheduler.fingerprints(recipe, True))
        fits = self.plan.fits_like([first], [split for split in self.plan.splits if split.kind == "cv"])
        self.variants[name] = PlannedVariant(name, "candidate", recipe, fits, wanted=False)
        candidate = Candidate(name, values, fits, METRIC_INFO[self.plan.evaluation.metric].sign)
        scores = self.scheduler.scores
        if any(fit.key in self._other_variants_keys or scores.ran_past(fit, self.rungs[0]) for fit in fits):
            candidate.ahead = True
            candidate.rung = len(self.rungs) - 1
        self.candidates.append(candidate)
        return candidate

    def _follow(self, candidate: Candidate) -> None:
        """Scores a candidate at each rung that all its folds have reached, and asks for the folds that have not."""
        scheduler = self.scheduler
        fits = candidate.fits
        while candidate.training and not any(fit.key in scheduler.open for fit in fits):
            if any(fit.key in scheduler.failures for fit in fits):
                candidate.failed = True
                return
            epochs = self.rungs[len(candidate.scores)]
            missing = [fit for fit in fits if not scheduler.scores.reached(fit, epochs)]
            if missing:
                if self.wanted:
                    scheduler.queue(missing, pause_after=None if epochs == self.rungs[-1] else epochs)
                return
            candidate.scores.append(scheduler.scores.at_rung(fits, epochs))

    def _conclude(self) -> None:
        """Puts the winner in the searched variant's place."""
        self.winner = next(iter(ranking(self.candidates, len(self.rungs) - 1)), None)
        if self.winner:
            winner = with_searched(self.variant, self.winner.values)
            self.variants |= with_fits(self.plan, self.scheduler.fingerprints, winner, self.scheduler.planned)
            self.variants[winner.name] = replace(self.variants[winner.name], selected=True, searched=winner.searched)
