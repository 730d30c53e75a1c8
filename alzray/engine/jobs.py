"""What the engine is given to run. This module does not import Ray."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from alzray.training.attempt import News
from alzray.training.work import Work

RETRIES = 3


@dataclass(frozen=True)
class Job:
    name: str
    works: Sequence[Work]

    @property
    def workers(self) -> int:
        return self.works[0].recipe.training.workers


class Feed(Protocol):
    def next_job(self) -> Job | None:
        """None while nothing is ready. Once no job is under way either, the sweep is over."""

    def hear(self, news: Sequence[News]) -> None:
        """Called about once a second, with or without news."""

    def ended(self, job: Job, crash: str | None) -> None:
        """`crash` says how its worker died for the last time."""
