"""A search's candidates: grid, random or Optuna proposals, and their ranking."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

import numpy as np

from alzray.config.layers import layer_from
from alzray.config.recipe import Recipe
from alzray.config.sweep import Range, Search, Values
from alzray.config.sweep_file import changed
from alzray.errors import InputError
from alzray.plan.fits import Fit
from alzray.runs.records import CandidateRecord

MOST_DRAWS = 1000


@dataclass(eq=False)
class Candidate:
    name: str
    values: Values
    fits: Sequence[Fit] = ()
    sign: int = 1  # -1 where a lower score is better
    rung: int = 0  # the one that it is training for, or waiting at
    scores: list[float] = field(default_factory=list)  # at each rung reached: the mean over the folds
    failed: bool = False
    ahead: bool = False  # trained to its end for another reason, so it has no score of its own at the early rungs

    @property
    def training(self) -> bool:
        return not self.failed and len(self.scores) <= self.rung

    def record(self, rungs: Sequence[int]) -> CandidateRecord:
        state = "complete"
        if self.failed:
            state = "failed"
        elif self.training:
            state = "waiting"
        elif len(self.scores) < len(rungs):
            state = "stopped"
        scores = dict(zip(rungs, self.scores, strict=False))
        return CandidateRecord(name=self.name, settings=self.values, scores=scores, state=state)


class Space:
    """The settings that a search may try, around the recipe `base`.

    Attributes:
        size: The number of candidates.
        rungs: The epochs after which candidates are compared. The last is the whole training.
        extremes: A recipe for each choice and each step of a range, beside the first value of the other settings.
    """

    def __init__(self, settings: Search, base: Recipe, origin: str) -> None:
        self.settings = settings
        self.base = base
        self.origin = f"{origin}: search.space"
        self._grids: dict[str, list[Any]] = {}
        self._is_whole: dict[str, bool] = {}  # for each range
        for key, allowed in settings.space.items():
            if key.startswith("control") or "." not in key:
                raise InputError(f"{self.origin}: {key!r} cannot be searched. Name a setting such as training.lr.")
            if isinstance(allowed, Range):
                self._is_whole[key] = _takes_whole_numbers(base, key, allowed)
                allowed = _steps(allowed, self._is_whole[key])
            self._grids[key] = allowed

        first = next(self._combinations())
        self.extremes = [self.recipe(first | {key: value}) for key, grid in self._grids.items() for value in grid]
        self.size = math.prod(map(len, self._grids.values()))
        if settings.method != "grid" and (self._is_whole or self.size > settings.candidates):
            self.size = settings.candidates
        most = max(self._grids.get("training.epochs", [base.training.epochs]))
        self.rungs = [most]
        if settings.asha:
            early = [settings.asha.grace * settings.asha.reduction**power for power in range(20)]
            self.rungs[:0] = [epochs for epochs in early if epochs < most]

    def recipe(self, values: Values) -> Recipe:
        return changed(self.base, values, self.origin)

    def has_types_of(self, values: Values) -> bool:
        """Tells whether it draws numbers of these types: ranges that end at 1 and at 1.0 are equal, but do not."""
        return all(isinstance(values.get(key), int) == whole for key, whole in self._is_whole.items())

    def check_grid(self) -> None:
        if self.settings.method == "grid":
            for values in self._combinations():
                self.recipe(values)

    def propose(self, earlier: Sequence[Candidate]) -> Values:
        """Draws the next candidate from the seed and the earlier ones alone, so a resumed search goes on the same."""
        if self.settings.method == "grid":
            return next(islice(self._combinations(), len(earlier), None))
        taken = [candidate.values for candidate in earlier]
        for values in self._draws(earlier):
            with suppress(InputError):
                if values not in taken and self.recipe(values):
                    return values
        # Where the valid ones have run out, a repeat stands in. It costs nothing, having the same fits.
        return next(self._combinations())

    def _combinations(self) -> Iterator[Values]:
        for combination in product(*self._grids.values()):
            yield dict(zip(self._grids, combination, strict=True))

    def _draws(self, earlier: Sequence[Candidate]) -> Iterator[Values]:
        """Yields Optuna's proposal, and then random ones. It sees a choice by its place, since one may be a list."""
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
        from optuna.samplers import RandomSampler, TPESampler

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = self.settings.space
        distributions: dict[str, Any] = {}
        for key, allowed in space.items():
            if isinstance(allowed, Range):
                kind: Any = IntDistribution if self._is_whole[key] else FloatDistribution
                distributions[key] = kind(allowed.low, allowed.high, log=allowed.log)
            else:
                distributions[key] = CategoricalDistribution(range(len(allowed)))

        seed = int(np.random.SeedSequence([self.settings.seed, len(earlier)]).generate_state(1)[0])
        study = optuna.create_study(direction="maximize", sampler=RandomSampler(seed))
        if self.settings.method == "optuna":
            study.sampler = TPESampler(seed=seed, n_startup_trials=max(3, self.size // 4))
            for one in earlier:
                if not (one.failed or one.scores):
                    continue
                values = one.values
                gain = -math.inf if one.failed else one.sign * one.scores[-1]  # the sampler goes by rank alone
                places = {key: self._grids[key].index(values[key]) for key in values if key not in self._is_whole}
                study.add_trial(optuna.create_trial(params=values | places, distributions=distributions, value=gain))
        for repeat in range(1, MOST_DRAWS + 1):
            drawn = study.ask(distributions).params
            yield {key: _value(drawn[key], allowed) for key, allowed in space.items()}
            study.sampler = RandomSampler((seed + repeat) % 2**32)


def ranking(candidates: Sequence[Candidate], rung: int) -> list[Candidate]:
    """Sorts those that have reached a rung, the best first."""
    reached = [candidate for candidate in candidates if len(candidate.scores) > rung and not candidate.failed]
    return sorted(reached, key=lambda candidate: -candidate.sign * candidate.scores[rung])


def _takes_whole_numbers(base: Recipe, key: str, allowed: Range) -> bool:
    if isinstance(layer_from("", base.model_dump()).flat.get(key), float):
        return False
    if key.startswith("model.options."):  # it has no declared type, so 1 and 1.0 differ as they do in Python
        return isinstance(allowed.low, int) and isinstance(allowed.high, int)
    return allowed.low % 1 == allowed.high % 1 == 0


def _steps(allowed: Range, whole: bool) -> list[Any]:
    spaced = np.geomspace if allowed.log else np.linspace
    points = spaced(allowed.low, allowed.high, allowed.steps).tolist()
    if whole:
        points = map(round, points)
    return list(dict.fromkeys(_value(point, allowed) for point in points))


def _value(drawn: Any, allowed: list[Any] | Range) -> Any:
    """Looks up a choice by its place, or cuts a real number to three digits, so that the winner can be typed."""
    if not isinstance(allowed, Range):
        return allowed[drawn]
    if isinstance(drawn, int):
        return drawn
    return float(np.clip(float(f"{drawn:.3g}"), allowed.low, allowed.high))
