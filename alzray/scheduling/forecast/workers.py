"""How many fits run side by side, and how long a worker is idle between two."""

from collections import deque
from statistics import fmean

from alzray.scheduling.forecast.bounds import Bounds, between, exactly

RECENT_GAPS = 40
FEWEST_GAPS = 2
UNKNOWN_GAP = between(0.1, 2)


class Workers:
    """A stream of a shared GPU counts as one."""

    def __init__(self) -> None:
        self.count = 0
        self._idle_since: deque[float] = deque()
        self._gaps: deque[float] = deque(maxlen=RECENT_GAPS)

    @property
    def gap(self) -> Bounds:
        """Seconds, in which the driver builds the next fit's inputs and Tune starts its trial."""
        return exactly(fmean(self._gaps)) if len(self._gaps) >= FEWEST_GAPS else UNKNOWN_GAP

    def take(self, now: float) -> bool:
        """Returns whether this worker has had a fit before."""
        if not self._idle_since:
            self.count += 1
            return False
        self._gaps.append(now - self._idle_since.popleft())
        return True

    def release(self, now: float) -> None:
        self._idle_since.append(now)
