"""What the scheduler is told, and what it answers."""

from dataclasses import dataclass, field

from alzray.plan.fits import Fit
from alzray.runs.records import Failure

RETRIES = 3


@dataclass(frozen=True)
class Job:
    """Fits that one worker trains, or one fit for several workers."""

    name: str
    fits: tuple[Fit, ...]
    # Epochs, by the key of a fit that is to stop at a rung.
    pause_after: dict[str, int] = field(default_factory=dict)
    new_process: bool = False  # so that nothing which an earlier fit left behind can be the cause of a crash

    @property
    def workers(self) -> int:
        return max((fit.workers for fit in self.fits), default=1)


@dataclass(frozen=True)
class Crash:
    """Why a job ended before its fits had."""

    cause: str  # for the user, should a fit fail by it
    details: str = ""
    counts: bool = True  # against the fits' retries; not where the cause is known to lie elsewhere
    isolate: bool = False  # each fit is to go on alone, in a new process


@dataclass(frozen=True)
class SchedulerEvent:
    """A fit has left its worker."""

    key: str


class FitFinished(SchedulerEvent):
    """Its result is in the run folder."""


class FitPaused(SchedulerEvent):
    """It has reached a search's rung."""


class FitInterrupted(SchedulerEvent):
    """It was asked to stop, because the sweep is ending or a refit's head start is over."""


@dataclass(frozen=True)
class FitFailed(SchedulerEvent):
    """It failed by its own fault, so it is not tried again."""

    failure: Failure


@dataclass(frozen=True)
class FitCrashed(SchedulerEvent):
    """Its worker was lost."""

    crash: Crash
    shared: bool = False  # with other fits
