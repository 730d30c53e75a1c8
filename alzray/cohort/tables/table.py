"""A table's rows and cells, each of which knows the file and line that it came from."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from alzray.cohort.names import column_key, grouped, tidy, value_key
from alzray.cohort.scan_measures import may_be_derived
from alzray.cohort.tables.notation import date_orders, decimal_mark, parse_day, readings
from alzray.cohort.tables.ranges import AGES, NEGATIVE_CODES, ValidRange, has_sign, range_named
from alzray.errors import InputError, suggest

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", ".", "-", "--", "–", "—", "?"})
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")
_USUAL_CODE = re.compile(r"-\d+(\.4)?|(77+|88+|9+[5-9])(\.[89])?")
_CAPPED_AGE = re.compile(r"(?:>=?|≥)? ?(\d{2,3}) ?(?:\+|or (?:older|over|above))?", re.IGNORECASE)


@dataclass(eq=False)
class SourceTable:
    """One of a study's table files."""

    path: Path
    header: list[str]
    all_names: Sequence[str] = ()  # with the columns of a very large table that were not kept
    rows: list["SourceRow"] = field(default_factory=list)

    # How to read it. Columns and values are given by their keys.
    missing: frozenset[str] = MISSING
    missing_in: Mapping[str, Collection[str]] = field(default_factory=dict)
    ranges: Mapping[str, ValidRange | None] = field(default_factory=dict)  # in place of what a column's name tells
    day_first: Sequence[bool] = (True, False)  # the possible answers, for dates whose column does not settle it
    limits_are_values: bool = False  # an assay's ">1700" is read as 1700

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The same for tables that differ only in their rows."""
        return tuple(sorted(self.contents))

    @cached_property
    def usual_mark(self) -> str | None:
        return decimal_mark(text for row in self.rows for text in row.texts)

    @cached_property
    def contents(self) -> dict[str, "SourceColumn"]:
        """Its columns, by their keys."""
        positions = grouped((column_key(name), position) for position, name in enumerate(self.header))
        return {
            key: SourceColumn(self, self.header[first], first, twins)
            for key, (first, *twins) in positions.items()
            if key
        }

    def has(self, *names: str | None) -> bool:
        """Whether it has a column of any of these names."""
        return not self.contents.keys().isdisjoint(map(column_key, names))

    def cells(self, *names: str | None) -> Iterator["Cell"]:
        """Each row's value in the first of these columns that has one. Rows without any are passed over."""
        return filter(None, (row.cell(*names) for row in self.rows))

    def require(self, name: str) -> None:
        if not self.has(name):
            raise no_such_column(name, [self])


@dataclass(eq=False)
class SourceColumn:
    """A table's column. Its values together settle what one cell leaves open."""

    table: SourceTable
    name: str
    position: int
    twins: Sequence[int]  # the positions of further columns of this name

    def stated(self, row: "SourceRow") -> str:
        """A row's value; empty where it is missing."""
        text = tidy(row.texts[self.position])
        key = value_key(text)
        if key in self.table.missing_in.get(column_key(self.name), ()):
            return ""
        if self.valid is AGES and (capped := _CAPPED_AGE.fullmatch(text)):
            text = capped[1]
        elif self.table.limits_are_values:
            text = text.lstrip("<>")
        if key not in self.table.missing or key in self.real_codes:
            return text
        return text if self.valid and any(map(self.valid.holds, readings(text).values())) else ""

    def rules_out(self, text: str) -> bool:
        """Whether this is a number that the column's measure cannot take."""
        if not self.valid:
            return False
        numbers = readings(text).values()
        if not numbers or not all(map(self.valid.rules_out, numbers)):
            return False
        return value_key(text) not in self.real_codes and not self.is_standardised

    def plain_numbers(self, rows: Sequence["SourceRow | None"]) -> np.ndarray:
        """These rows' numbers, all at once. It is NaN wherever a cell needs a closer look."""
        texts = [row.texts[self.position] if row and not self.twins else "" for row in rows]
        has_decimals = "." in "".join(texts) and self.mark != ","
        plain = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?" if has_decimals else r"-?[0-9]{1,20}")
        by_text = {text: float(text) if plain.fullmatch(text) else np.nan for text in set(texts)}
        numbers = np.array([by_text[text] for text in texts])
        missing = (*self.table.missing, *self.table.missing_in.get(column_key(self.name), ()))
        codes = [code for key in missing for code in readings(key).values()]
        if self.valid:
            codes += filter(self.valid.rules_out, np.unique(numbers).tolist())
        return np.where(np.isin(numbers, codes), np.nan, numbers)

    @cached_property
    def texts(self) -> list[str]:
        return [tidy(row.texts[self.position]) for row in self.table.rows]

    @cached_property
    def mark(self) -> str | None:
        """Of decimals. The column's own numbers speak first, since a table may have been converted in part."""
        return decimal_mark(row.texts[self.position] for row in self.table.rows) or self.table.usual_mark

    @cached_property
    def day_first(self) -> Sequence[bool]:
        """Both answers, where neither the dates nor the cohort file settle it."""
        return date_orders(self.texts) or self.table.day_first

    @cached_property
    def valid(self) -> ValidRange | None:
        return self.table.ranges.get(column_key(self.name), range_named(self.name))

    @cached_property
    def real_codes(self) -> set[str]:
        """The codes for "missing" that are values here, as -1 is in a column of changes, and - beside +.

        Such a number is at most 1 below the column's other values, and not much commoner than they are.
        """
        counts = Counter(map(value_key, self.texts))
        if "+" in counts:
            return {"-"}
        codes = {*self.table.missing, *map(str, NEGATIVE_CODES)}
        others = counts.keys() - codes
        negatives = list(map(float, filter(_NEGATIVE.fullmatch, others)))
        is_signed = len(negatives) >= 2 or has_sign(self.name) or ("0" in counts and may_be_derived(self.name))
        if (self.valid and self.valid.is_complete) or not is_signed:
            return set()
        lowest = min([0, *negatives]) - 1
        most = 3 * max([0, *(counts[key] for key in others)])
        return {code for code in filter(_NEGATIVE.fullmatch, codes) if float(code) >= lowest and counts[code] <= most}

    @cached_property
    def is_standardised(self) -> bool:
        """Z-scores have no range. A column that is otherwise mostly out of range is in other units, and is refused."""
        values = [min(found.values(), key=abs) for found in map(readings, set(self.texts)) if found]
        values = [value for value in values if not _USUAL_CODE.fullmatch(f"{value:g}")]
        valid = self.valid
        if not valid or sum(value < 0 for value in values) >= 2:
            return True
        outside = list(filter(valid.rules_out, values))
        if len(outside) >= 5 and 2 * len(outside) > len(values):
            raise InputError(
                f"{self.table.path}: {self.name} runs from {valid.low:g} to {valid.high:g}, but most of its values "
                f"here, such as {max(outside):g}, do not. Convert them, or rename the column if it is another measure."
            )
        return False


def no_such_column(name: str, tables: Sequence[SourceTable], otherwise: str = "") -> InputError:
    columns = dict.fromkeys(column for table in tables for column in table.all_names or table.header if column)
    files = ", ".join(sorted({str(table.path) for table in tables})[:4])
    return InputError(f"{files}: there is no column {name!r}. {suggest(name, columns)} {otherwise}".strip())


class HasCells(ABC):
    """A row, or several that are read as one."""

    __slots__ = ()

    @abstractmethod
    def cell(self, *names: str | None) -> "Cell | None":
        """The first of these columns that has a value here. None stands for a column that was not named."""

    def text(self, *names: str | None) -> str:
        cell = self.cell(*names)
        return cell.text if cell else ""

    def number(self, *names: str | None) -> float | None:
        cell = self.cell(*names)
        return cell.number() if cell else None

    def day(self, *names: str | None) -> float | None:
        cell = self.cell(*names)
        return cell.day() if cell else None


@dataclass(frozen=True, eq=False, slots=True)
class SourceRow(HasCells):
    table: SourceTable
    line: int
    texts: list[str]

    def __str__(self) -> str:
        return f"{self.table.path}, line {self.line}"

    @property
    def content(self) -> tuple[Sequence[str], ...]:
        """A sort key that does not depend on the order of rows, columns or files."""
        return self.table.columns, sorted(self.texts)

    def written(self, key: str) -> str:
        """The text in the column with this key, even if it means missing."""
        return tidy(self.texts[self.table.contents[key].position])

    def cell(self, *names: str | None) -> "Cell | None":
        for name in names:
            column = self.table.contents.get(column_key(name))
            if not column:
                continue
            for twin in column.twins:
                if tidy(self.texts[twin]) != tidy(self.texts[column.position]):
                    raise InputError(f"{self}: two columns are called {name!r}, and they differ. Rename one.")
            text = column.stated(self)
            if text and not column.rules_out(text):
                return Cell(self, column, text)
        return None


@dataclass(eq=False, slots=True)  # a frozen one takes three times as long to make, and a table has millions
class Cell:
    """A value that is neither missing nor impossible, and where it stands."""

    row: SourceRow
    column: SourceColumn
    text: str

    @property
    def key(self) -> str:
        return value_key(self.text)

    @property
    def is_number(self) -> bool:
        return bool(readings(self.text))

    @property
    def spelling(self) -> str:
        """As it is shown: a number without spare zeros, and anything else as it was written."""
        return self.key if self.is_number else self.text

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.row}: {self.column.name} is {self.text[:60]!r}, {problem}")

    def number(self) -> float:
        values = readings(self.text)
        if not values:
            raise self.error(
                "which is not a number. Correct it, or list the value under `missing:` or the column under "
                "`categories:` in the cohort file."
            )
        if len(set(values.values())) == 1:
            return min(values.values())
        if not self.column.mark and "," in self.text:
            raise self.error(
                "and the table does not show whether that comma marks decimals or thousands. Save it with decimal "
                "points and no thousands marks."
            )
        return values[self.column.mark or "."]

    def day(self) -> float:
        """A date, as a count of days."""
        day, *others = {parse_day(self.text, order) for order in self.column.day_first}
        if others:
            raise self.error(
                "and the column does not show whether the day or the month comes first. Add `dates: day_first` or "
                "`dates: month_first` to the cohort file. If the year comes first, write it with four digits."
            )
        if day is None:
            raise self.error("which is not a date like the column's others. Write it as 2024-01-31, or 2024-01.")
        return day
