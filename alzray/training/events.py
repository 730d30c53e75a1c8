"""What a worker tells the sweep."""

from collections.abc import Callable
from dataclasses import dataclass

from alzray.runs.records import Epoch, Failure


@dataclass(frozen=True)
class FitEvent:
    """About one fit. With nothing but the key, that it has started or, every few seconds, that it makes steps."""

    key: str
    epoch: Epoch | None = None
    remark: str | None = None
    failure: Failure | None = None
    ended: bool = False  # it has left the device. One that waits for memory will start again


Report = Callable[[FitEvent], None]
