"""The scheduler's rule for a search. It goes by stored scores alone, which is why a search resumes like any sweep."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Protocol

from alzray.config.grid import Values
from alzray.config.sweep import Search
from alzray.config.sweep_file import with_searched
from alzray.errors import InputError
from alzray.plan.fits import Fit, Plan, refuse_too_many
from alzray.plan.variants import Fingerprints, PlannedVariant, Variants, naming_variant, wanted_fits, with_fits
from alzray.runs.records import CandidateRecord, Manifest, SearchRecord
from alzray.scheduling.candidates import Candidate, Space, promotable, ranking
from alzray.tasks.metric_info import METRIC_INFO

TYPICAL_CANDIDATES = 10

FitRequest = tuple[Sequence[Fit], int | None]  # and the epochs after which they are to pause


@dataclass(frozen=True)
class FitsToCome:
    """Some that the scheduler has yet to ask for."""

    fit: Fit  # one that is like them
    count: float
    from_epoch: int = 0
    to_epoch: float = 0
    is_refit: bool = False


class RungScores(Protocol):
    """What a search needs to know of its candidates' results."""

    def has(self, fit: Fit, epochs: int) -> bool:
        """Whether a fit has predictions after that many epochs, or has ended."""

    def score(self, fits: Sequence[Fit], epochs: int) -> float: ...

    def ran_past(self, fit: Fit, epochs: int) -> bool:
        """Whether it was trained beyond a rung without being scored there."""


class SchedulerState(Protocol):
    """What a rule may see of the scheduler."""

    @property
    def ready(self) -> int: ...

    @property
    def open(self) -> Collection[str]: ...

    @property
    def failures(self) -> Collection[str]: ...


class SearchRule:
    def __init__(
        self, settings: Search, plan: Plan, planned: Variants, fingerprints: Fingerprints, scores: RungScores
    ) -> None:
        self.settings = settings
        self.plan = plan
        self.variant = plan.sweep.variants[settings.variant]
        if plan.sweep.settings.evaluation.folds == 1 or self.variant.recipe.is_control:
            raise InputError(f"{plan.sweep.path}: a search needs 2 folds or more, and a variant that is no control.")
        self.space = Space(settings, self.variant.recipe, str(plan.sweep.path))
        self.size = self.space.size
        self.rungs = self.space.rungs
        refuse_too_many(plan.sweep, self.size)
        self.space.check_grid()
        self.reduction = settings.asha.reduction if settings.asha else 1
        self.wanted = planned[settings.variant].wanted
        self.candidates: list[Candidate] = []
        self.winner: Candidate | None = None
        self._variants = {settings.variant: planned[settings.variant]}
        self._planned = planned
        self._other_variants_keys = {fit.key for fit in wanted_fits(planned)}
        self._fingerprints = fingerprints
        self._scores = scores

    def variants(self) -> Variants:
        """The searched variant, and the candidates so far."""
        return self._variants

    def replay(self, earlier: Manifest, damaged: Collection[str]) -> None:
        """Take up the recorded candidates, and their scores where their fits are still the same ones."""
        recorded = earlier.search
        if not recorded or recorded.settings != self.settings:
            return
        if not all(self.space.has_types_of(record.settings) for record in recorded.candidates):
            return
        same_metric = earlier.evaluation.metric == self.plan.sweep.settings.evaluation.metric
        for record in recorded.candidates:
            candidate = self._enrol(record.settings)
            keys = [fit.key for fit in earlier.variants[record.name].fits]
            same_fits = keys == [fit.key for fit in self._fits(candidate)]
            if same_metric and same_fits and not any(key in damaged for key in keys):
                candidate.scores = list(record.scores.values())
                rung = len(record.scores)
                if record.state in ("stopped", "complete"):
                    rung -= 1
                candidate.rung = max(candidate.rung, rung)

    def requests(self, scheduler: SchedulerState) -> Iterator[FitRequest]:
        """Score what has arrived, and ask for more while nothing is ready. Each is to be queued before the next."""
        for candidate in self.candidates:
            yield from self._follow(candidate, scheduler)
        while self.wanted and not scheduler.ready:
            if promoted := promotable(self.candidates, len(self.rungs), self.reduction, self._all_are_waiting()):
                promoted.rung += 1
                yield from self._follow(promoted, scheduler)
            elif len(self.candidates) < self.size:
                yield from self._follow(self._enrol(self.space.propose(self.candidates)), scheduler)
            else:
                break
        self._conclude()

    def record(self) -> SearchRecord:
        candidates = tuple(
            CandidateRecord(
                name=candidate.name,
                settings=candidate.values,
                scores=dict(zip(self.rungs, candidate.scores, strict=False)),
                state=self._state(candidate),
            )
            for candidate in self.candidates
        )
        winner = self.winner.name if self.winner else None
        return SearchRecord(settings=self.settings, candidates=candidates, winner=winner)

    def fits_to_come(self) -> Iterator[FitsToCome]:
        """Roughly, for the progress display. Each promotion counts as a fit, and the last candidates stand for all."""
        like = [self._fits(candidate)[0] for candidate in self.candidates[-TYPICAL_CANDIDATES:] if not candidate.failed]
        if self.winner or not self.wanted or not like:
            return
        folds = sum(split.kind == "cv" for split in self.plan.splits)
        for rung, epochs in enumerate(pairwise([0, *self.rungs])):
            reached = sum(candidate.rung >= rung for candidate in self.candidates)
            if (candidates := self._places_at(rung) - reached) > 0:
                yield from (FitsToCome(fit, candidates * folds / len(like), *epochs) for fit in like)
        if self.plan.sweep.settings.evaluation.test == "open":
            yield FitsToCome(like[-1], len(self.plan.splits) - folds, is_refit=True)

    def abandoned_fits(self) -> Iterator[tuple[str, int]]:
        """The key and rung of each fit whose candidate will not go on. One that does after all starts afresh."""
        for rung in range(len(self.rungs) - 1):
            places = 0 if self.winner else self._places_at(rung + 1)
            for candidate in ranking(self.candidates, rung)[places:]:
                if candidate.rung == rung:
                    yield from ((fit.key, rung) for fit in self._fits(candidate))

    def _places_at(self, rung: int) -> int:
        return max(1, self.size // self.reduction**rung)

    def _all_are_waiting(self) -> bool:
        """No further score will arrive unless a candidate is promoted."""
        return len(self.candidates) >= self.size and not any(candidate.training for candidate in self.candidates)

    def _enrol(self, values: Values) -> Candidate:
        sign = METRIC_INFO[self.plan.sweep.settings.evaluation.metric].sign
        candidate = Candidate(f"{self.variant.name}#{len(self.candidates) + 1}", values, sign=sign)
        recipe = self.space.recipe(values)
        with naming_variant(self.plan, candidate.name):
            fits = self.plan.fits(candidate.name, recipe, self._fingerprints(recipe, True), refit=False)
        self._variants[candidate.name] = PlannedVariant(candidate.name, "candidate", recipe, fits, wanted=False)
        if any(fit.key in self._other_variants_keys or self._scores.ran_past(fit, self.rungs[0]) for fit in fits):
            candidate.ahead = True
            candidate.rung = len(self.rungs) - 1
        self.candidates.append(candidate)
        return candidate

    def _fits(self, candidate: Candidate) -> Sequence[Fit]:
        return self._variants[candidate.name].fits

    def _follow(self, candidate: Candidate, scheduler: SchedulerState) -> Iterator[FitRequest]:
        """Score a candidate at each rung that all its folds have reached, and ask for the folds that have not."""
        fits = self._fits(candidate)
        while candidate.training and not any(fit.key in scheduler.open for fit in fits):
            if any(fit.key in scheduler.failures for fit in fits):
                candidate.failed = True
                return
            epochs = self.rungs[len(candidate.scores)]
            if missing := [fit for fit in fits if not self._scores.has(fit, epochs)]:
                if self.wanted:
                    yield missing, None if epochs == self.rungs[-1] else epochs
                return
            candidate.scores.append(self._scores.score(fits, epochs))

    def _conclude(self) -> None:
        """Once the search has ended, its winner takes the searched variant's place."""
        if self.winner or not self._all_are_waiting():
            return
        if promotable(self.candidates, len(self.rungs), self.reduction, last_call=True):
            return
        self.winner = next(iter(ranking(self.candidates, len(self.rungs) - 1)), None)
        if self.winner:
            name = self.variant.name
            winner = with_searched(self.variant, self.winner.values)
            self._variants |= with_fits(self.plan, self._fingerprints, winner, self._planned)
            self._variants[name] = replace(self._variants[name], selected=True, searched=winner.searched)

    def _state(self, candidate: Candidate) -> Literal["waiting", "stopped", "complete", "failed"]:
        if candidate.failed:
            return "failed"
        if candidate.training:
            return "waiting"
        return "complete" if len(candidate.scores) == len(self.rungs) else "stopped"
