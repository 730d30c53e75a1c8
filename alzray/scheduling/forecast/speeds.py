"""How long a variant's fits take, measured on its own fits or else scaled from the most similar variant's."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from alzray.scheduling.forecast.bounds import LIKELY, Bounds, between, exactly, within

RECENT_EPOCHS = 200
RECENT_SECONDS = 60  # of epochs, which is long enough to average and short enough to follow a busy machine
FEWEST_EPOCHS = 5
RECENT_FITS = 12
# Time grows more slowly than FLOPs, since a small network leaves a processor partly idle.
LEAST_POWER = 0.4
SPREAD_OF_SAME_NETWORK = 1.2
SPREAD_OF_OTHER_NETWORK = 1.6
ESTIMATOR_SECONDS = between(0.05, 5)


@dataclass(frozen=True)
class Workload:
    """What a variant's speed depends on."""

    network: str
    flops: int  # per sample, with what it costs beside the network
    samples: float  # per epoch
    is_estimator: bool


@dataclass(frozen=True)
class Speed:
    first: Bounds  # seconds for a fit of one epoch, with building the model, scoring and saving
    further: Bounds  # for each further epoch


@dataclass
class Timings:
    """A variant's."""

    workload: Workload
    epochs: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_EPOCHS))  # seconds; no fit's first
    fits: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_FITS))  # seconds, beside those epochs
    # The shortest first epoch. It may hold a worker's imports or a compilation, which later fits are spared.
    cold_start: float = math.inf

    @property
    def has_run(self) -> bool:
        return self.cold_start < math.inf

    @property
    def further(self) -> Bounds | None:
        return exactly(fmean(self.epochs)) if self.epochs else None

    @property
    def first(self) -> Bounds | None:
        if self.fits:
            return exactly(fmean(self.fits))
        if self.epochs:
            pace = fmean(self.epochs)
            return between(pace, max(pace, self.cold_start))
        return None


class Speeds:
    def __init__(self) -> None:
        self._measured: dict[Workload, Timings] = {}  # of the variant that ran last

    def has_run(self, workload: Workload) -> bool:
        return workload in self._measured

    def note_first_epoch(self, timings: Timings, seconds: float) -> None:
        timings.cold_start = min(timings.cold_start, seconds)
        self._measured.setdefault(timings.workload, timings)

    def note_further_epoch(self, timings: Timings, seconds: float) -> None:
        timings.epochs.append(seconds)
        while len(timings.epochs) > FEWEST_EPOCHS and sum(timings.epochs) - timings.epochs[0] > RECENT_SECONDS:
            timings.epochs.popleft()
        self._measured[timings.workload] = timings

    def note_fit(self, timings: Timings, seconds: float) -> None:
        """Its time without its further epochs. Only for one that started warm."""
        timings.fits.append(seconds)
        if self._measured.setdefault(timings.workload, timings).first is None:
            self._measured[timings.workload] = timings

    def of(self, own: Timings) -> Speed | None:
        """None while there is nothing to go by."""
        first = own.first
        further = own.further
        if own.workload.is_estimator:  # its FLOPs are not known, so only the same class says anything of it
            alike = self._measured.get(own.workload, own)
            if first is None and alike.first is not None:
                first = alike.first * within(SPREAD_OF_OTHER_NETWORK)
            if first is None:
                first = between(alike.cold_start / 10, alike.cold_start) if alike.has_run else ESTIMATOR_SECONDS
            return Speed(first, exactly(0))
        networks = [other for other in self._measured.values() if not other.workload.is_estimator]
        if first is None:
            first = _scaled(own.workload, ((other.workload, other.first) for other in networks))
        if further is None:
            further = _scaled(own.workload, ((other.workload, other.further) for other in networks))
        if first is None:
            return None
        if further is None:  # every fit so far had one epoch, as at a search's first rung
            further = between(first[LIKELY] / 5, first[LIKELY])
        return Speed(first, further)


def _scaled(workload: Workload, measured: Iterable[tuple[Workload, Bounds | None]]) -> Bounds | None:
    """The seconds of the nearest workload, scaled to this one."""
    known = {other: seconds for other, seconds in measured if seconds is not None}
    if not known:
        return None
    nearest = min(known, key=lambda other: _doubt(_factor(other, workload)))
    return known[nearest] * _factor(nearest, workload)


def _factor(source: Workload, target: Workload) -> Bounds:
    flops = target.flops / source.flops
    spread = SPREAD_OF_SAME_NETWORK if source.network == target.network else SPREAD_OF_OTHER_NETWORK
    return between(flops**LEAST_POWER, flops) * within(spread) * target.samples / source.samples


def _doubt(factor: Bounds) -> float:
    return float(factor.max() / factor.min() + abs(math.log(factor[LIKELY])))
