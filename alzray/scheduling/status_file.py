"""`status.json`: what the present command is doing, for the dashboard."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from alzray.plan.variants import UNTRAINABLE, Variants
from alzray.runs.folder import RunFolder
from alzray.runs.records import Status

BEAT_SECONDS = 10


class StatusFile:
    """The progress display updates it. A thread keeps it fresh while the driver is busy with something else."""

    def __init__(self, run: RunFolder, planned: Variants) -> None:
        self.run = run
        left_out = tuple(name for name, one in planned.items() if not one.wanted and one.note != UNTRAINABLE)
        self._status = Status(stage="starting", left_out=left_out, failed_keys=(), updated=time.time())
        self._writing = threading.Lock()
        self._ended = threading.Event()

    @contextmanager
    def kept_fresh(self) -> Iterator[Self]:
        """Writes the file until the block ends, and then how it ended."""
        self.update()
        threading.Thread(target=self._beat, daemon=True).start()
        outcome = "interrupted"
        try:
            yield self
            outcome = "completed"
        except Exception:
            outcome = "error"
            raise
        finally:
            self._ended.set()
            self.update(ended=True, outcome=outcome)

    def update(self, **changes: Any) -> None:
        with self._writing, suppress(OSError):  # a full disk is for the fits to report
            self._status = self._status.model_copy(update=changes | {"updated": time.time()})
            self.run.write_status(self._status)

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            if time.time() - self._status.updated >= BEAT_SECONDS:
                self.update(seconds_left=None)
