"""Numbers as text, and grids of such text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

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
        return cls(heading, [str(name) for name in frame], [list(map(_cell, row)) for row in frame.itertuples(False)])

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so align right."""
        filled = [[row[i] for row in self.rows if row[i] != ABSENT] for i in range(len(self.columns))]
        return [i > 0 and (not cells or any(map(NUMBER.fullmatch, cells))) for i, cells in enumerate(filled)]

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(self.columns, *self.rows, strict=True)]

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
    return number(value, digits) + ("" if math.isnan(low) else f" ({span(low, high, digits)})")


def signed_span(low: float, high: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(low) else f"{signed(low, digits)} to {signed(high, digits)}"


def mean_and_sd(mean: float, sd: float, digits: int = 3) -> str:
    return number(mean, digits) + ("" if math.isnan(sd) else f" ± {number(sd, digits)}")


def p_text(p: float) -> str:
    if 0.0495 <= p < 0.05:  # or it would round to the wrong side
        return "<0.050"
    return "<0.001" if p < 0.001 else number(p)


def one_line(text: str) -> str:
    """Without line breaks and control characters, which would break a row or command a terminal."""
    return re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def _cell(value: object) -> str:
    if pd.isna(value):
        return ABSENT
    return number(value) if isinstance(value, float) else str(value)
