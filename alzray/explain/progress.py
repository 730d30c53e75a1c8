"""How far a long explanation is: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

T = TypeVar("T")
LINE_SECONDS = 10


def with_progress(subjects: Sequence[T], title: str, console: Console) -> Iterator[T]:
    if console.is_terminal:
        with Progress(console=console, transient=True, speed_estimate_period=3600) as bar:
            yield from bar.track(subjects, description=title)
        return
    started = printed_at = time.monotonic()
    for done, subject in enumerate(subjects):
        now = time.monotonic()
        if done and now - printed_at >= LINE_SECONDS:
            printed_at = now
            seconds = (now - started) / done * (len(subjects) - done)
            left = f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
            console.print(f"{title}: {done} of {len(subjects)} subjects, about {left} left.")
        yield subject
