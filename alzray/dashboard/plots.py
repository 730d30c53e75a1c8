"""Rows of a value with its interval, on one axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from alzray.dashboard.axis import Axis


@dataclass(frozen=True)
class PlotRow:
    label: str
    remark: str
    value: float
    low: float  # NaN without an interval
    high: float
    value_text: str
    interval_text: str
    tone: str = ""  # leader, baseline, better or worse
    verdict: str = ""
    variant: str | None = None  # that its label chooses

    @property
    def has_value(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)


@dataclass(frozen=True)
class Plot:
    id: str
    title: str
    caption: str
    rows: Sequence[PlotRow]
    note: str = ""
    marks_zero: bool = False

    @cached_property
    def axis(self) -> Axis:
        values = [value for row in self.rows for value in (row.value, row.low, row.high)]
        return Axis.around([*values, 0] if self.marks_zero else values)
