"""A table's rows and cells, each of which knows the file and line that it came from."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from alzray.cohort.names import column_key, tidy, value_key
from alzray.cohort.scan_measures import may_be_derived
from alzray.cohort.tables.notation import date_order, decimal_mark, parse_day, parse_number
from alzray.cohort.tables.ranges import AGES, NEGATIVE_CODES, ValidRange, has_sign, looks_like_a_code, range_named
from alzray.errors import InputError, suggest

MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", ".", "-", "--", "–", "—", "?"})
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")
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
    impossible: dict[str, set[int]] = field(default_factory=dict)  # by column, the lines whose values are out of range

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
    def usual_mark(self) -> str | None:
        return decimal_mark(text for row in self.rows for text in row.texts)

    @cached_property
    def contents(self) -> list["ColumnContents"]:
        return [ColumnContents(self, position, name) for position, name in enumerate(self.header)]

    def has(self, *names: str) -> bool:
        """Whether it has a column of any of these names."""
        return any(column_key(name) in self.positions for name in names)

    def require(self, *names: str) -> None:
        for name in names:
            if not self.has(name):
                raise no_such_column(name, [self])

    def cell_at(self, row: "SourceRow", position: int) -> "Cell | None":
        """None where the value is missing, or cannot be true."""
        column = self.contents[position]
        text = tidy(row.texts[position])
        key = value_key(text)
        if key in self.missing_in.get(column_key(column.name), ()):
            return None
        if key.startswith("-") and key in column.real_codes:
            return Cell(row, position, text)
        valid = column.valid
        if valid is AGES and (capped := _CAPPED_AGE.fullmatch(text)):
            text = capped[1]
        elif self.limits_are_values:
            text = text.lstrip("<>")
        numbers = _readings(text).values() if valid else ()
        if key in self.missing and not (valid and any(map(valid.holds, numbers))):
            return None
        if valid and numbers and all(map(valid.rules_out, numbers)) and not column.is_standardised:
            self.impossible.setdefault(column.name, set()).add(row.line)
            return None
        return Cell(row, position, text)


@dataclass
class ColumnContents:
    """What a column's values show together, which one cell leaves open."""

    table: SourceTable
    position: int
    name: str

    @cached_property
    def texts(self) -> list[str]:
        return [tidy(row.texts[self.position]) for row in self.table.rows]

    @cached_property
    def mark(self) -> str | None:
        """Of decimals. The column's own numbers speak first, since a table may have been converted in part."""
        return decimal_mark(self.texts) or self.table.usual_mark

    @cached_property
    def day_first(self) -> bool | None:
        shown = date_order(self.texts)
        return self.table.day_first if shown is None else shown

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
        values = [min(found.values(), key=abs) for found in map(_readings, set(self.texts)) if found]
        values = [value for value in values if not looks_like_a_code(value)]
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
        mark = self.row.table.contents[self.position].mark
        if mark is None and "," in self.text:
            raise self.error(
                "and the table does not show whether that comma marks decimals or thousands. Save it with decimal "
                "points and no thousands marks."
            )
        return readings[mark or "."]

    def day(self) -> float:
        """A date, as a count of days."""
        day_first = self.row.table.contents[self.position].day_first
        readings = {parse_day(self.text, order) for order in ([True, False] if day_first is None else [day_first])}
        if len(readings) > 1:
            raise self.error(
                "and the column does not show whether the day or the month comes first. Add `dates: day_first` or "
                "`dates: month_first` to the cohort file. If the year comes first, write it with four digits."
            )
        if (day := readings.pop()) is None:
            raise self.error("which is not a date like the column's others. Write it as 2024-01-31, or 2024-01.")
        return day
