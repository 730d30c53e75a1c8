"""Numbers as text, and grids of such text."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, isnan, log10
from typing import Any, NamedTuple

import pandas as pd

Row = dict[str, Any]  # of a table: its values, and some of them as text
Rows = list[Row]
ABSENT = "–"
NUMBER = re.compile(r"[-+−<]?\d([\d.,±()*†\s+−-]|to|e)*")


class Panel(NamedTuple):
    """A grid of text. A table too wide for a page is several of these."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Panel":
        return cls("", list(map(str, frame)), [list(map(_cell, row)) for row in frame.itertuples(False)])

    @classmethod
    def select(cls, rows: Rows, columns: Mapping[str, str], heading: str = "", digits: int = 3) -> "Panel":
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


def where(rows: Iterable[Row], **values: object) -> Rows:
    """Copies of the rows that have all these values."""
    return [dict(row) for row in rows if values.items() <= row.items()]


def marked(title: str, marks: Sequence[str]) -> str:
    return f"{title} [{', '.join(marks)}]" if marks else title


def decimals(scale: float) -> int:
    """For scores of about this size: three for those that run to 1, and one fewer for each further digit."""
    return max(0, 3 - ceil(log10(scale)))


def number(value: float, digits: int = 3, sign: str = "") -> str:
    return ABSENT if isnan(value) else f"{value:{sign}z.{digits}f}".replace("-", "−")


def signed(value: float, digits: int = 3) -> str:
    return number(value, digits, "+")


def span(low: float, high: float, digits: int, sign: str = "") -> str:
    return ABSENT if isnan(low) else f"{number(low, digits, sign)} to {number(high, digits, sign)}"


def with_interval(value: float, low: float, high: float, digits: int) -> str:
    return f"{number(value, digits)} ({span(low, high, digits)})".removesuffix(f" ({ABSENT})")


def mean_and_sd(mean: float, sd: float, digits: int) -> str:
    return f"{number(mean, digits)} ± {number(sd, digits)}".removesuffix(f" ± {ABSENT}")


def p_text(p: float) -> str:
    if 0.0495 <= p < 0.05:  # or it would round to the wrong side
        return "<0.050"
    return "<0.001" if p < 0.001 else number(p)


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def one_line(text: str) -> str:
    """Without line breaks and control characters, which would break a row or command a terminal."""
    return re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def _cell(value: object, digits: int = 3) -> str:
    if pd.isna(value):
        return ABSENT
    return number(value, digits) if isinstance(value, float) else str(value)
