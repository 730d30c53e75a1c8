"""Every few seconds, a running fit shows that it is alive, writes its progress and looks for a request to pause."""

import math
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from alzray.runs.records import Progress
from alzray.training.events import FitEvent, Report
from alzray.training.loop import TrainingLoop

BEAT_SECONDS = 2

# A bucket takes a tenth of a second for each, which the thread that feeds a GPU cannot spare.
_small_files = ThreadPoolExecutor(1, "alzray-progress")


class Heartbeat:
    def __init__(self, loop: TrainingLoop, report: Report) -> None:
        self.loop = loop
        self.report = report
        self.asked_to_pause = False
        self.batches_done = 0
        self.last_beat = time.monotonic()
        self.exchange: Future[None]
        self.exchange_now()

    def beat_if_due(self) -> None:
        if self.loop.batches_done == self.batches_done or time.monotonic() - self.last_beat < BEAT_SECONDS:
            return
        self.batches_done = self.loop.batches_done
        self.last_beat = time.monotonic()
        self.report(FitEvent(self.loop.fit.key))
        if self.exchange.done():
            self.exchange = _small_files.submit(self._exchange)

    def exchange_now(self) -> None:
        self.exchange = _small_files.submit(self._exchange)
        self.exchange.result()

    def stop(self) -> None:
        """Nothing is written after this."""
        self.last_beat = math.inf
        self.exchange.result()

    def _exchange(self) -> None:
        loop = self.loop
        if loop.ranks.leads:
            with suppress(OSError):  # a hiccup of the storage is no reason to lose the training
                self.asked_to_pause = loop.fit.run.pause_request.exists()
                loop.fit.folder.write_progress(Progress(history=tuple(loop.history), node=socket.gethostname()))
