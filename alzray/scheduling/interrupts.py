"""Ctrl-C stops at once. SIGTERM, which schedulers send ahead of a kill, first lets the fits save themselves."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alzray.runs.folder import RunFolder

GRACE_SECONDS = 90


class Interrupts:
    def __init__(self) -> None:
        self.pausing_since: float | None = None
        self.interrupted = False
        self._asked = False

    @contextmanager
    def caught(self, run: RunFolder) -> Iterator[None]:
        """Enter it after Ray has started, since Ray takes SIGTERM for itself."""
        run.pause_request.remove()
        handlers = {signal.SIGTERM: self._pause, signal.SIGINT: self._interrupt}
        on_main_thread = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, handler) for number, handler in handlers.items() if on_main_thread}
        try:
            yield
        except Exception:
            if not self.interrupted:  # Tune wraps whatever passes through it
                raise
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            run.pause_request.remove()
        if self.interrupted or self.pausing_since:
            raise KeyboardInterrupt

    def check(self, run: RunFolder) -> None:
        if self.interrupted or (self.pausing_since and time.monotonic() - self.pausing_since > GRACE_SECONDS):
            self.interrupted = True
            raise KeyboardInterrupt
        if self.pausing_since and not self._asked:
            self._asked = True
            run.pause_request.write("")

    def end_if_asked(self) -> None:
        """For work that has nothing to save first."""
        if self.interrupted or self.pausing_since:
            raise KeyboardInterrupt

    def _pause(self, *_: Any) -> None:
        self.pausing_since = self.pausing_since or time.monotonic()

    def _interrupt(self, *_: Any) -> None:
        self.interrupted = True  # `check` raises again, should a library swallow this one
        raise KeyboardInterrupt
