"""A table's rows and cells, each of which knows the file and line that it came from."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from alzray.cohort.names import column_key, tidy, value_key
from alzray.cohort.tables.notation import date_order, decimal_mark, parse_day, parse_number
from alzray.cohort.tables.ranges import AGES, ValidRange, looks_like_a_code, range_named
from alzray.errors import InputError, suggest

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", ".", "-", "--", "–", "—", "?"})
_CAPPED_AGE = re.compile(r"(?:>=?|≥)? ?(\d{2,3}) ?(?:\+|or (?:older|over|above))?", re.IGNORECASE)


@dataclass(eq=False)
class SourceTable:
    """One of a study's table files."""

    path: Path
    header: list[str]
    all_names: list[str] = field(default_factory=list)  # with the columns of a very large table that were not kept
    rows: list["SourceRow"] = field(default_factory=list)

    # How to read it. Columns and values are given by their keys.
    missing: frozenset[str] = MISSING
    missing_in: Mapping[str, Collection[str]] = field(default_factory=dict)
    ranges: Mapping[str, ValidRange | None] = field(default_factory=dict)  # in place of what a column's name tells
    day_first: bool | None = None  # for dates whose column does not settle it
    limits_are_values: bool = False  # an assay's ">1700" is read as 1700
    has_visits: bool = False  # its rows are joined by visit or by scan, and not by subject alone

    # What reading it has shown.
    is_used: bool = False  # it lists the scans, or has given one a value
    joined_by: str | None = None  # the column by which a further table's rows found their scans
    used_columns: set[str] = field(default_factory=set)  # the keys of those that have given a scan a value
    repeats: set["SourceRow"] = field(default_factory=set)  # rows that say what another does
    impossible: dict[str, dict[int, str]] = field(default_factory=dict)  # by column and line: values out of range
    _marks: dict[int, str | None] = field(default_factory=dict)
    _date_orders: dict[int, bool | None] = field(default_factory=dict)
    _ranges: dict[int, ValidRange | None] = field(default_factory=dict)
    _standardised: dict[int, bool] = field(default_factory=dict)

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The same for tables that differ only in their rows."""
        return tuple(sorted(filter(None, self.positions)))

    @cached_property
    def _usual_mark(self) -> str | None:
        return decimal_mark(text for row in self.rows for text in row.texts)

    def decimal_mark_at(self, position: int) -> str | None:
        """The column's own numbers speak first, since a table may have been converted in part."""
        if position not in self._marks:
            self._marks[position] = decimal_mark(row.texts[position] for row in self.rows) or self._usual_mark
        return self._marks[position]

    def has(self, *names: str) -> bool:
        """Whether it has a column of any of these names."""
        return any(column_key(name) in self.positions for name in names)

    def require(self, *names: str) -> None:
        for name in names:
            if not self.has(name):
                raise no_such_column(name, [self])

    def is_day_first(self, position: int) -> bool | None:
        if position not in self._date_orders:
            shown = date_order(tidy(row.texts[position]) for row in self.rows)
            self._date_orders[position] = self.day_first if shown is None else shown
        return self._date_orders[position]

    def cell_at(self, row: "SourceRow", position: int) -> "Cell | None":
        """None where the value is missing, or cannot be true."""
        name = self.header[position]
        text = tidy(row.texts[position])
        key = value_key(text)
        if key in self.missing_in.get(column_key(name), ()):
            return None
        valid = self._range_at(position)
        if valid is AGES and (capped := _CAPPED_AGE.fullmatch(text)):
            text = capped[1]
        elif self.limits_are_values:
            text = text.lstrip("<>")
        numbers = _readings(text).values() if valid else ()
        if key in self.missing and not (valid and any(map(valid.holds, numbers))):
            return None
        if valid and numbers and all(map(valid.rules_out, numbers)) and not self._is_standardised(position, valid):
            self.impossible.setdefault(name, {})[row.line] = text
            return None
        return Cell(row, position, text)

    def _range_at(self, position: int) -> ValidRange | None:
        if position not in self._ranges:
            name = self.header[position]
            self._ranges[position] = self.ranges.get(column_key(name), range_named(name))
        return self._ranges[position]

    def _is_standardised(self, position: int, valid: ValidRange) -> bool:
        """Z-scores have no range. A column that is otherwise mostly out of range is in other units, and is refused."""
        if position not in self._standardised:
            readings = (_readings(tidy(text)) for text in {row.texts[position] for row in self.rows})
            values = [min(found.values(), key=abs) for found in readings if found]
            values = [value for value in values if not looks_like_a_code(value)]
            self._standardised[position] = sum(value < 0 for value in values) >= 2
            outside = [value for value in values if valid.rules_out(value)]
            if not self._standardised[position] and len(outside) >= 5 and 2 * len(outside) > len(values):
                raise InputError(
                    f"{self.path}: {self.header[position]} runs from {valid.low:g} to {valid.high:g}, but most of its "
                    f"values here, such as {max(outside):g}, do not. Convert them, or rename the column if it is "
                    "another measure."
                )
        return self._standardised[position]


def _readings(text: str) -> dict[str, float]:
    """A number's value under each decimal mark that fits it."""
    return {mark: value for mark in ".," if (value := parse_number(text, mark)) is not None}


def no_such_column(name: str, tables: Iterable[SourceTable], otherwise: str = "") -> InputError:
    tables = list(tables)
    columns = dict.fromkeys(column for table in tables for column in table.all_names or table.header if column)
    files = ", ".join(sorted({str(table.path) for table in tables})[:4])
    hint = suggest(name, get_close_matches(name, columns, n=1) or list(columns)[:200])
    return InputError(f"{files}: there is no column {name!r}. {hint} {otherwise}".strip())


@dataclass(frozen=True, eq=False, slots=True)
class SourceRow:
    table: SourceTable
    line: int
    texts: list[str]

    def __str__(self) -> str:
        return f"{self.table.path}, line {self.line}"

    def cell(self, *names: str) -> "Cell | None":
        """The first of these columns that the table has and that is not missing here."""
        for name in names:
            positions = self.table.positions.get(column_key(name), [])
            if len(positions) > 1 and len({tidy(self.texts[position]) for position in positions}) > 1:
                raise InputError(f"{self}: two columns are called {name!r}, and they differ. Rename one.")
            if positions and (cell := self.table.cell_at(self, positions[0])):
                return cell
        return None

    def text(self, *names: str) -> str:
        return cell.text if (cell := self.cell(*names)) else ""

    def number(self, *names: str) -> float | None:
        return cell.number() if (cell := self.cell(*names)) else None


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    row: SourceRow
    position: int
    text: str

    @property
    def column(self) -> str:
        return self.row.table.header[self.position]

    @property
    def key(self) -> str:
        return value_key(self.text)

    @property
    def is_number(self) -> bool:
        return bool(_readings(self.text))

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.row}: {self.column} is {self.text[:60]!r}, {problem}")

    def number(self) -> float:
        if not self.is_number:
            raise self.error(
                "which is not a number. Correct it, or list the value under `missing:` or the column under "
                "`categories:` in the cohort file."
            )
        readings = _readings(self.text)
        if len(set(readings.values())) == 1:
            return readings.popitem()[1]
        mark = self.row.table.decimal_mark_at(self.position)
        if mark is None and "," in self.text:
            raise self.error(
                "and the table does not show whether that comma marks decimals or thousands. Save it with decimal "
                "points and no thousands marks."
            )
        return readings[mark or "."]

    def day(self) -> float:
        """A date, as a count of days."""
        day_first = self.row.table.is_day_first(self.position)
        readings = {parse_day(self.text, order) for order in ([True, False] if day_first is None else [day_first])}
        if len(readings) > 1:
            raise self.error(
                "and the column does not show whether the day or the month comes first. Add `dates: day_first` or "
                "`dates: month_first` to the cohort file."
            )
        if (day := readings.pop()) is None:
            raise self.error("which is not a date like the column's others. Write it as 2024-01-31.")
        return day
