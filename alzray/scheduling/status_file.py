"""`status.json`: what the present command is doing, for the dashboard."""

import threading
import time
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from alzray.plan.variants import UNTRAINABLE
from alzray.runs.folder import RunFolder
from alzray.runs.records import Status
from alzray.scheduling.scheduler import Scheduler

BEAT_SECONDS = 10


class StatusFile:
    """The progress display updates it. A thread keeps it fresh while the driver is busy with something else."""

    def __init__(self, run: RunFolder, scheduler: Scheduler) -> None:
        self.run = run
        trainable = (item for item in scheduler.variants.items() if item[1].note != UNTRAINABLE)
        left_out = tuple(name for name, variant in trainable if not variant.wanted and variant.kind != "candidate")
        self._status = Status(stage="starting", left_out=left_out, failed_keys=(), updated=time.time())
        self._writing = threading.Lock()
        self._ended = threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self.update()
        self._beating.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._ended.set()
        self._beating.join()
        outcome = "completed"
        if kind:
            outcome = "error" if issubclass(kind, Exception) else "interrupted"
        self.update(ended=True, outcome=outcome)

    def update(self, **changes: Any) -> None:
        with self._writing, suppress(OSError):  # a full disk is for the fits to report
            self._status = self._status.model_copy(update=changes | {"updated": time.time()})
            self.run.write_status(self._status)

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            if time.time() - self._status.updated >= BEAT_SECONDS:
                self.update(seconds_left=None)
