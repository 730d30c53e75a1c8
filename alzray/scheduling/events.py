"""What the scheduler is told, and what it answers."""

from dataclasses import dataclass, field
from enum import Enum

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


class Ended(Enum):
    FINISHED = "its result is in the run folder"
    PAUSED = "it has reached a search's rung"
    INTERRUPTED = "it was asked to stop, because the sweep is ending or a refit's head start is over"


# How a fit has left its worker. A failure is its own fault, so unlike after a crash, it is not tried again.
Ending = Ended | Failure | Crash
