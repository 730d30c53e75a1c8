"""A search's candidates, and which of them go on: grid, random or Optuna proposals, and ASHA's promotions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

import numpy as np

from alzray.config.grid import Values
from alzray.config.recipe import Recipe
from alzray.config.sweep import Range, Search
from alzray.config.sweep_file import changed
from alzray.errors import InputError


@dataclass(eq=False)
class Candidate:
    name: str
    values: Values
    rung: int = 0  # the one that it is training for, or waiting at
    scores: list[float] = field(default_factory=list)  # at each rung reached: the mean over the folds
    sign: int = field(default=1, kw_only=True)  # -1 where a lower score is better
    failed: bool = False
    ahead: bool = False  # trained to its end for another reason, so it has no score of its own at the early rungs

    @property
    def training(self) -> bool:
        return not self.failed and len(self.scores) <= self.rung


class Space:
    def __init__(self, settings: Search, base: Recipe, origin: str) -> None:
        self.settings = settings
        self.base = base
        self.origin = f"{origin}: search.space"
        for key in settings.space:
            if key.startswith("control") or "." not in key:
                raise InputError(f"{self.origin}: {key!r} cannot be searched. Name a setting such as training.lr.")
        self.extremes()

    @property
    def size(self) -> int:
        combinations = math.prod(len(self._grid(*item)) for item in self.settings.space.items())
        if self.settings.method == "grid":
            return combinations
        endless = any(isinstance(allowed, Range) for allowed in self.settings.space.values())
        return self.settings.candidates if endless else min(combinations, self.settings.candidates)

    @property
    def rungs(self) -> list[int]:
        """The epochs after which candidates are compared. The last is the whole training."""
        epochs = self.settings.space.get("training.epochs", [self.base.training.epochs])
        most = max(self._grid("training.epochs", epochs))
        asha = self.settings.asha
        if not asha:
            return [most]
        return [*(rung for power in range(20) if (rung := asha.grace * asha.reduction**power) < most), most]

    def recipe(self, values: Values) -> Recipe:
        return changed(self.base, values, self.origin)

    def has_types_of(self, values: Values) -> bool:
        """Ranges that end at 1 and at 1.0 are equal, but the candidates of one are not those of the other."""
        ranges = {key: allowed for key, allowed in self.settings.space.items() if isinstance(allowed, Range)}
        return all(isinstance(values.get(key), int) == self._is_whole(key, ranges[key]) for key in ranges)

    def extremes(self) -> list[Recipe]:
        """Each choice and each end of a range, beside the first value of the other settings."""
        grids = {key: self._grid(key, allowed) for key, allowed in self.settings.space.items()}
        first = {key: values[0] for key, values in grids.items()}
        return [self.recipe(first | {key: value}) for key, values in grids.items() for value in values]

    def check_grid(self) -> None:
        if self.settings.method == "grid":
            for values in self._combinations():
                self.recipe(values)

    def propose(self, earlier: Sequence[Candidate]) -> Values:
        """It depends on the seed and the earlier candidates alone, so a resumed search goes on as it would have."""
        if self.settings.method == "grid":
            return next(islice(self._combinations(), len(earlier), None))
        taken = [candidate.values for candidate in earlier]
        fresh = (values for values in islice(self._draws(earlier), 1000) if values not in taken)
        # Where the valid ones have run out, a repeat stands in. It costs nothing, having the same fits.
        return next(filter(self._is_valid, fresh), next(self._combinations()))

    def _combinations(self) -> Iterator[Values]:
        space = self.settings.space
        for combination in product(*(self._grid(*item) for item in space.items())):
            yield dict(zip(space, combination, strict=True))

    def _is_valid(self, values: Values) -> bool:
        try:
            return bool(self.recipe(values))
        except InputError:
            return False

    def _draws(self, earlier: Sequence[Candidate]) -> Iterator[Values]:
        import optuna
        from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = self.settings.space
        distributions = dict[str, BaseDistribution]()
        for key, allowed in space.items():
            if not isinstance(allowed, Range):  # by position, since a choice may be a list
                distributions[key] = CategoricalDistribution(list(range(len(allowed))))
            elif self._is_whole(key, allowed):
                distributions[key] = IntDistribution(round(allowed.low), round(allowed.high), log=allowed.log)
            else:
                distributions[key] = FloatDistribution(allowed.low, allowed.high, log=allowed.log)

        seed = int(np.random.SeedSequence([self.settings.seed, len(earlier)]).generate_state(1)[0])
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(seed))
        if self.settings.method == "optuna":
            study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(3, self.size // 4))
            gains = [candidate.sign * candidate.scores[-1] for candidate in earlier if candidate.scores]
            below_all = min([0, *(gain - 1 for gain in gains if gain <= 0)])
            for candidate in (candidate for candidate in earlier if candidate.scores or candidate.failed):
                params = {
                    key: value if isinstance(allowed := space[key], Range) else allowed.index(value)
                    for key, value in candidate.values.items()
                }
                score = below_all if candidate.failed else candidate.sign * candidate.scores[-1]
                study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
        while True:
            drawn = study.ask(distributions).params
            yield {
                key: _short(drawn[key], allowed) if isinstance(allowed, Range) else allowed[drawn[key]]
                for key, allowed in space.items()
            }
            study.sampler = optuna.samplers.RandomSampler(seed := (seed + 1) % 2**32)  # that one was a repeat

    def _grid(self, key: str, allowed: list[Any] | Range) -> list[Any]:
        if not isinstance(allowed, Range):
            return allowed
        points = (np.geomspace if allowed.log else np.linspace)(allowed.low, allowed.high, allowed.steps).tolist()
        whole = self._is_whole(key, allowed)
        return list(dict.fromkeys(round(point) if whole else _short(point, allowed) for point in points))

    def _is_whole(self, key: str, allowed: Range) -> bool:
        present = self.base.model_dump()
        for step in key.split("."):
            present = present.get(step) if isinstance(present, Mapping) else None  # type: ignore[assignment]
        if isinstance(present, float):
            return False
        if key.startswith("model.options."):  # it has no declared type, so 1 and 1.0 differ as they do in Python
            return isinstance(allowed.low, int) and isinstance(allowed.high, int)
        return float(allowed.low).is_integer() and float(allowed.high).is_integer()


def promotable(candidates: Sequence[Candidate], rungs: int, reduction: int, last_call: bool) -> Candidate | None:
    """ASHA (Li and others, 2020): one that waits at a rung, and is in the best 1/reduction of those that reached it.

    On the last call, when nothing else will arrive, the best goes on even from a rung that few have reached.
    """
    for rung in reversed(range(rungs - 1)):
        ranked = ranking([candidate for candidate in candidates if not candidate.ahead], rung)
        for candidate in ranked[: max(len(ranked) // reduction, last_call)]:
            if candidate.rung == rung:
                return candidate
    return None


def ranking(candidates: Sequence[Candidate], rung: int) -> list[Candidate]:
    """The best first."""
    reached = [candidate for candidate in candidates if len(candidate.scores) > rung and not candidate.failed]
    return sorted(reached, key=lambda candidate: -candidate.sign * candidate.scores[rung])


def _short(value: float, allowed: Range) -> float:
    """Three digits, so that the winner can be read and typed."""
    return value if isinstance(value, int) else float(min(max(float(f"{value:.3g}"), allowed.low), allowed.high))
