"""An axis with round ticks. Places on it are percentages, so that a chart can stretch and its text cannot."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

MARGIN = 0.05  # of the range, at each end


@dataclass(frozen=True)
class Axis:
    start: float
    end: float
    step: float

    @classmethod
    def around(cls, values: Iterable[float], most_ticks: int = 5, smallest_step: float = 0) -> "Axis":
        finite = [value for value in values if math.isfinite(value)] or [0]
        low = min(finite)
        high = max(finite)
        margin = MARGIN * ((high - low) or abs(high) or 1)
        rough = max((high - low + 2 * margin) / most_ticks, smallest_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        return cls(low - margin, high + margin, step)

    def place(self, value: float) -> float:
        return round(100 * (value - self.start) / (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Each one's place and text."""
        digits = max(0, -math.floor(math.log10(self.step)))
        multiples = range(math.ceil(self.start / self.step), math.floor(self.end / self.step) + 1)
        return [(self.place(n * self.step), f"{n * self.step:.{digits}f}".replace("-", "−")) for n in multiples]
