"""Numbers as text, and grids of such text."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

Row = dict[str, Any]  # of a table: its values, and some of them as text
Rows = list[Row]
ABSENT = "–"
NUMBER = re.compile(r"[-+−<]?\d([\d.,±()*†\s+−-]|to|e)*")
PROSE_FROM = 70  # characters; a panel with a longer cell wraps its lines


@dataclass(frozen=True)
class Panel:
    """A grid of text. A table too wide for a page is several of these."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, frame: pd.DataFrame, heading: str = "") -> "Panel":
        return cls(heading, list(map(str, frame)), [list(map(_cell, row)) for row in frame.itertuples(False)])

    @classmethod
    def select(cls, heading: str, rows: Rows, columns: Mapping[str, str], digits: int = 3) -> "Panel":
        """Shows the entries that `columns` has headings for. A row's `shortfall` stands in its first empty cell."""
        grid = []
        for row in rows:
            cells = [_cell(row.get(name), digits) for name in columns]
            if "shortfall" in row:
                cells[cells.index(ABSENT)] = row["shortfall"]
            grid.append(cells)
        return cls(heading, list(columns.values()), grid)

    @property
    def by_column(self) -> list[tuple[str, ...]]:
        """Each column's heading, and then its cells."""
        return list(zip(self.columns, *self.rows, strict=True))

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so align right."""
        filled = [set(cells) - {ABSENT} for _, *cells in self.by_column[1:]]
        return [False] + [not cells or any(map(NUMBER.fullmatch, cells)) for cells in filled]

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in self.by_column]

    @property
    def is_prose(self) -> bool:
        return max(self.widths[1:], default=0) > PROSE_FROM


def marked(title: str, marks: Sequence[str]) -> str:
    return f"{title} [{', '.join(marks)}]" if marks else title


def decimals(scale: float) -> int:
    """For scores of about this size: three for those that run to 1, and one fewer for each further digit."""
    return max(0, 3 - math.ceil(math.log10(scale)))


def number(value: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(value) else f"{value:z.{digits}f}".replace("-", "−")


def signed(value: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(value) else f"{value:+z.{digits}f}".replace("-", "−")


def span(low: float, high: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(low) else f"{number(low, digits)} to {number(high, digits)}"


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    return f"{number(value, digits)} ({span(low, high, digits)})".removesuffix(f" ({ABSENT})")


def signed_span(low: float, high: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(low) else f"{signed(low, digits)} to {signed(high, digits)}"


def mean_and_sd(mean: float, sd: float, digits: int = 3) -> str:
    return f"{number(mean, digits)} ± {number(sd, digits)}".removesuffix(f" ± {ABSENT}")


def p_text(p: float) -> str:
    if 0.0495 <= p < 0.05:  # or it would round to the wrong side
        return "<0.050"
    return "<0.001" if p < 0.001 else number(p)


def one_line(text: str) -> str:
    """Without line breaks and control characters, which would break a row or command a terminal."""
    return re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def _cell(value: object, digits: int = 3) -> str:
    if pd.isna(value):
        return ABSENT
    return number(value, digits) if isinstance(value, float) else str(value)
