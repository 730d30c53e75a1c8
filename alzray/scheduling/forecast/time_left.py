"""Epochs left × seconds per epoch ÷ workers. Each has bounds, and where those are far apart there is no forecast."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.plan.fits import Fit
from alzray.runs.folder import RunFolder
from alzray.scheduling.forecast.bounds import HIGH, LIKELY, LOW, Bounds, exactly
from alzray.scheduling.forecast.lengths import FitLengths
from alzray.scheduling.forecast.speeds import Speed, Speeds, Timings, Workload
from alzray.scheduling.forecast.workers import Workers
from alzray.scheduling.scheduler import OpenFit
from alzray.scheduling.search import FitsToCome

WIDEST_RATIO = 3  # of the bounds, for a forecast to be given
NEGLIGIBLE_SECONDS = 30  # between the bounds
SETTLING_SECONDS = 10  # after the first fit starts, in which the other workers arrive
# What a sample costs beside its network. An image is gathered and augmented.
IMAGE_FLOPS = 10**7
ROW_FLOPS = 10**6


class FitSizes(Protocol):
    def try_out(self, recipe: Recipe) -> int:
        """The FLOPs of a sample."""

    def epoch_samples(self, recipe: Recipe) -> float: ...


@dataclass
class RunningFit:
    fit: Fit
    started: float
    is_warm: bool  # its worker and its kind of network have run before
    last_epoch_at: float
    epochs: int = 0  # since it started, which may have been from a checkpoint
    further_seconds: float = 0  # in those after the first


class Forecast:
    def __init__(self, sizes: FitSizes, run: RunFolder) -> None:
        self._sizes = sizes
        self._lengths = FitLengths(lambda key: run.fit(key).done())
        self._speeds = Speeds()
        self._workers = Workers()
        self._timings_by_variant: dict[str, Timings] = {}
        self._running: dict[str, RunningFit] = {}
        self._epochs_done = Counter[str]()  # by fit key, of paused fits too
        self._began: float | None = None

    def started(self, fit: Fit, now: float) -> None:
        if fit.key in self._running:
            return
        if self._began is None:
            self._began = now
        are_warm = [self._workers.take(now) for _ in range(fit.workers)]
        is_warm = all(are_warm) and self._speeds.has_run(self._timings(fit).workload)
        self._running[fit.key] = RunningFit(fit, now, is_warm, last_epoch_at=now)

    def had_epoch(self, fit: Fit, epoch: int, now: float) -> None:
        self.started(fit, now)
        running = self._running[fit.key]
        seconds = now - running.last_epoch_at
        if running.epochs:
            self._speeds.note_further_epoch(self._timings(fit), seconds)
            running.further_seconds += seconds
        else:
            self._speeds.note_first_epoch(self._timings(fit), seconds)
        running.epochs += 1
        running.last_epoch_at = now
        self._epochs_done[fit.key] = epoch

    def stopped(self, fit: Fit, now: float, *, as_planned: bool) -> None:
        """It has left its worker: at its end or a rung, or else by a failure or a crash."""
        if not (running := self._running.pop(fit.key, None)):
            return
        for _ in range(fit.workers):
            self._workers.release(now)
        if not as_planned:
            return
        if not running.epochs:  # an estimator
            self._speeds.note_first_epoch(self._timings(fit), now - running.started)
        if running.is_warm:
            self._speeds.note_fit(self._timings(fit), now - running.started - running.further_seconds)

    def finished(self, fit: Fit) -> None:
        """Its result is in the run folder."""
        self._lengths.finished(fit)

    def seconds_left(
        self, now: float, open_fits: Iterable[OpenFit], done: Set[str], to_come: Iterable[FitsToCome] = ()
    ) -> float | None:
        """None where it could be far off. `done` are the keys of the finished fits."""
        if self._began is None or now - self._began < SETTLING_SECONDS:
            return None
        bounds = self._bounds(now, list(open_fits), done, list(to_come))
        if bounds is None or bounds[HIGH] > max(WIDEST_RATIO * bounds[LOW], bounds[LOW] + NEGLIGIBLE_SECONDS):
            return None
        return float(bounds[LIKELY])

    def _bounds(self, now: float, open_fits: list[OpenFit], done: Set[str], to_come: list[FitsToCome]) -> Bounds | None:
        speeds = {}
        for fit in [one.fit for one in open_fits] + [group.fit for group in to_come]:
            if fit.variant not in speeds:
                if not (speed := self._speeds.of(self._timings(fit))):
                    return None
                speeds[fit.variant] = speed
        running = [(one.fit, self._epochs_done[key]) for key, one in self._running.items()]

        work = exactly(0)  # in seconds of one worker
        longest = exactly(0)
        for alike in self._grouped(open_fits, done):
            fit = alike[0].fit
            epochs_done = self._epochs_done[fit.key]
            if fit.after:
                length = self._lengths.of_refit(fit, (key for key in fit.after if key in done))
            else:
                length = np.minimum(self._lengths.of_fold(fit, epochs_done, running), alike[0].pause_after or np.inf)
            seconds = self._seconds(fit, length - epochs_done, speeds[fit.variant], now)
            work += len(alike) * fit.workers * seconds
            longest = np.maximum(longest, seconds)

        afterwards = exactly(0)
        for group in to_come:
            fit = group.fit
            if group.is_refit:  # of the search's winner, which trains when all else is done
                afterwards += self._from_start(speeds[fit.variant], self._lengths.of_refit(fit, ()))
            else:
                length = np.minimum(self._lengths.of_fold(fit, group.from_epoch, running), group.to_epoch)
                work += group.count * fit.workers * self._from_start(speeds[fit.variant], length - group.from_epoch)
        return np.asarray(np.maximum(work / self._workers.count, longest) + afterwards)

    def _grouped(self, open_fits: Iterable[OpenFit], done: Set[str]) -> Iterable[list[OpenFit]]:
        """Those that nothing tells apart, so that thousands of waiting fits cost little."""
        groups: dict[Hashable, list[OpenFit]] = defaultdict(list)
        for one in open_fits:
            fit = one.fit
            if fit.key in self._running or not done.isdisjoint(fit.after):
                groups[fit.key].append(one)
            else:
                groups[fit.variant, bool(fit.after), self._epochs_done[fit.key], one.pause_after].append(one)
        return groups.values()

    def _from_start(self, speed: Speed, epochs: Bounds) -> Bounds:
        return np.asarray(self._workers.gap + speed.first + np.maximum(epochs - 1, 0) * speed.further)

    def _seconds(self, fit: Fit, epochs_left: Bounds, speed: Speed, now: float) -> Bounds:
        running = self._running.get(fit.key)
        if not running:
            return self._from_start(speed, epochs_left)
        waited = now - running.last_epoch_at
        if running.epochs:
            return np.maximum(epochs_left * speed.further - waited, 0)
        left = np.maximum(speed.first - waited, 0) + np.maximum(epochs_left - 1, 0) * speed.further
        # A first epoch that is long overdue may be a slow start, or the pace of them all.
        if waited > 2 * speed.first[HIGH] + SETTLING_SECONDS:
            left[HIGH] = np.inf
        return np.asarray(left)

    def _timings(self, fit: Fit) -> Timings:
        if fit.variant not in self._timings_by_variant:
            assert fit.recipe, "baselines are not scheduled"
            model = fit.recipe.model
            flops = IMAGE_FLOPS if fit.recipe.uses_images else ROW_FLOPS
            samples = 1.0
            with suppress(InputError):  # a search's candidate that cannot be built fails on its worker
                flops += self._sizes.try_out(fit.recipe)
                samples = self._sizes.epoch_samples(fit.recipe)
            network = model.estimator or model.network or model.backbone
            self._timings_by_variant[fit.variant] = Timings(Workload(network, flops, samples, bool(model.estimator)))
        return self._timings_by_variant[fit.variant]
