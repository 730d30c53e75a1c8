"""A table's visit columns → when each of its rows was."""

import calendar
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice

from alzray.cohort.names import column_key, natural, spaced, words_of
from alzray.cohort.tables.joined import JoinedRows
from alzray.cohort.tables.notation import is_date
from alzray.cohort.tables.table import Cell, SourceRow, SourceTable
from alzray.cohort.visits.codes import DAYS_IN, VisitCode, after_days, sort_keys, visit_code
from alzray.errors import InputError

USUAL_DATES = (
    *("Scan Date", "MRI Date", "Acq Date", "acq_time", "MRIYR"),
    *("EXAMDATE", "VISDATE", "Visit Date", "VISITYR", "Date"),
)
USUAL_CODES = ("Visit", "VISCODE2", "VISCODE", "Visit Code", "Session", "session_id", "Timepoint")

_SAMPLE = 200  # values that show what a column holds
_CALLED_DATE = re.compile(r"(date|datum|fecha|dat|dt|acq time)\b|^date")
_COUNT_OR_CODE = re.compile(r"-?[12]?\d{1,4}|[a-z][a-z _-]*\d*")  # a spreadsheet's day numbers are greater
_DATE_IN_DIGITS = re.compile(r"(?m)^(0?[1-9]|1[0-2]|[0-3]?\d[0-3]\d)[.,]?(?:19|20)?([0-39]\d)$")  # the year is last
_PARTS = {"year": "year|yyyy|yr|yy|y", "month": "month|mon|mo|mm|m", "day": "day|dy|dd|d"}
_MONTHS = {name.casefold(): number for number, name in enumerate(calendar.month_abbr) if name}


@dataclass(frozen=True)
class VisitTime:
    """All that is known of when a visit was."""

    date: float | None = None  # as a count of days
    code: VisitCode | None = None

    @classmethod
    def of_code(cls, code: VisitCode) -> "VisitTime":
        return cls(code.date, code)

    @property
    def elapsed(self) -> float | None:
        """Days since baseline."""
        return self.code.elapsed if self.code else None

    def precedes(self, other: "VisitTime") -> bool:
        if self.date is not None and other.date is not None:
            return self.date < other.date
        keys = sort_keys([self.code, other.code]) if self.code and other.code else None
        return keys is not None and keys[0] < keys[1]

    def is_after_baseline(self, visits: Iterable["VisitTime"], window: float) -> bool:
        """Whether this is known to be a later visit, given all of its subject's visits, with a scan or without."""
        if self.elapsed is not None:
            return self.elapsed > window
        if self.date is not None:
            return any(visit.date is not None and self.date - visit.date > window for visit in visits)
        if self.code is None:
            return False
        numbered_alike = [visit for visit in visits if visit.code and visit.code.scale == self.code.scale]
        return self.code.is_follow_up or any(visit.precedes(self) for visit in numbered_alike)


def rows_around(
    time: VisitTime, visits: Iterable[tuple[VisitTime, SourceRow]], window: float, *, by_elapsed: bool
) -> JoinedRows:
    """The rows within the window, by date or else by days since baseline. Failing both, those of the same visit."""
    gaps = []
    same = []
    for visit, row in visits:
        if time.date is not None and visit.date is not None:
            gaps.append((visit.date - time.date, row))
        elif by_elapsed and time.elapsed is not None and visit.elapsed is not None:
            gaps.append((visit.elapsed - time.elapsed, row))
        elif time.code and visit.code == time.code:
            same.append(row)
    return JoinedRows.around(0, gaps, window) + JoinedRows.of(same)


class VisitColumns:
    """Which of the named columns a table has, and what each holds: a date, a part of one, a time or a code."""

    def __init__(self, table: SourceTable, names: Sequence[str], *, numbers_are_days: bool = False) -> None:
        self.table = table
        present = [name for name in names if table.has(name)]
        self.date_parts = _date_parts(table, present)
        others = [name for name in present if column_key(name) not in map(column_key, self.date_parts)]
        self.dates = [name for name in others if _holds_dates(table, name)]
        self.codes = [name for name in others if name not in self.dates]
        years = [name for name in self.codes if _holds_years(table, name)]
        numeric = [name for name in self.codes if all(cell.is_number for cell in _sample(table, name))]
        if years and not self.has_dates and len(numeric) > 1:
            raise InputError(
                f"{table.path}: {years[0]} holds calendar years, but {', '.join(self.codes)} make no date. "
                "Call the three columns Year, Month and Day, or name one column of dates under `visit:`."
            )
        for name in self.codes:
            if not self.has_dates and _may_be_dates(table, name):
                raise InputError(
                    f"{table.path}: {name} may hold dates written as digits, whose order is not that of the numbers. "
                    "Write dates as 2024-01-31 or 2024-01, or put a unit such as `days` in the column's name."
                )
        self.has_only_years = bool(years) and not self.has_dates
        self._days_per_unit = {name: _days_per_unit(name, numbers_are_days) for name in self.codes if name not in years}

    @property
    def has_dates(self) -> bool:
        return bool(self.dates or self.date_parts)

    @property
    def counts_days(self) -> bool:
        return any("day" in column_key(name) for name in self.codes)

    def compares_with(self, other: "VisitColumns") -> bool:
        if self.has_dates and other.has_dates:
            return True
        return bool(self.codes and other.codes) and self.has_only_years == other.has_only_years

    def time_of(self, row: SourceRow) -> VisitTime:
        cell = row.cell(*self.dates)
        day = cell.day() if cell else _assembled(row, self.date_parts)
        for name in self.codes:
            if cell := row.cell(name):
                if cell.is_number and (unit := self._days_per_unit.get(name)):
                    return VisitTime(day, after_days(cell.number() * unit))
                return VisitTime(day, visit_code(cell.text))
        return VisitTime(day)


def is_date_part(name: str) -> bool:
    return bool(re.search(r"(year|yr|month|mo|day|dy)$", column_key(name)))


def _sample(table: SourceTable, name: str) -> list[Cell]:
    return list(islice(filter(None, (row.cell(name) for row in table.rows)), _SAMPLE))


def _holds_dates(table: SourceTable, name: str) -> bool:
    """A column that is called a date must hold dates, unless it holds years, days since baseline or codes."""
    cells = _sample(table, name)
    if _CALLED_DATE.search(spaced(name)) and not all(_COUNT_OR_CODE.fullmatch(cell.key) for cell in cells):
        return True
    return 2 * sum(is_date(cell.text) for cell in cells) > len(cells)


def _may_be_dates(table: SourceTable, name: str) -> bool:
    """Whether most values could be dates, such as 1116 and 0317, that would be out of order as numbers."""
    texts = sorted((cell.text for cell in _sample(table, name)), key=natural)
    dates = _DATE_IN_DIGITS.findall("\n".join(texts))
    has_unit = sum(unit in column_key(name) for unit in DAYS_IN) == 1
    if has_unit or len(dates) < 0.75 * len(texts) or all(len(start) % 2 for start, _ in dates):  # visits 102 and 201
        return False
    months = [((int(year) + 10) % 100, int(start) % 100) for start, year in dates]  # from 1990 on
    return months != sorted(months)


def _holds_years(table: SourceTable, name: str) -> bool:
    cells = _sample(table, name)
    years = [cell for cell in cells if re.fullmatch(r"(19[5-9]|20[0-6])\d", cell.key)]
    return "day" not in column_key(name) and 2 * len(years) > len(cells)


def _days_per_unit(name: str, numbers_are_days: bool) -> float | None:
    for unit, days in DAYS_IN.items():
        if unit in column_key(name):
            return days
    if column_key(name) == "m":
        return DAYS_IN["month"]
    if "age" in words_of(name) or column_key(name) == "naccage":
        return DAYS_IN["year"]
    counts_visits = re.search(r"(num|number|no|nr)$", column_key(name))
    return 1 if numbers_are_days and not counts_visits else None


def _date_parts(table: SourceTable, named: Sequence[str]) -> tuple[str, ...]:
    """The year, the month and perhaps the day. Naming one, such as VISITYR, brings those beside it along."""
    for name in named:
        for spellings in _PARTS.values():
            for pattern in (rf"(.*?)(?:{spellings})()", rf"()(?:{spellings})(.*)"):
                found = re.fullmatch(pattern, column_key(name))
                if found and (parts := _parts_between(table, found[1], found[2])):
                    return parts
    return ()


def _parts_between(table: SourceTable, prefix: str, suffix: str) -> tuple[str, ...]:
    def column(part: str) -> str:
        names = (prefix + spelling + suffix for spelling in _PARTS[part].split("|"))
        return next((name for name in names if table.has(name)), "")

    year, month, day = map(column, _PARTS)
    if year and month and day:
        return year, month, day
    return (year, month) if year and month and _holds_years(table, year) else ()


def _assembled(row: SourceRow, parts: Sequence[str]) -> float | None:
    """An unknown day, which studies write as 88 or 99, is the middle of its month."""
    year = row.cell(*parts[:1])
    month = row.cell(*parts[1:2])
    if not year or not month:
        return None
    month_number = _MONTHS.get(month.key[:3]) or month.number()
    if not 0 <= year.number() < 8888 or not 0 < month_number < 77:
        return None
    year_number = year.number()
    if year_number < 100:
        year_number += 1900 if year_number >= 70 else 2000
    day = row.number(*parts[2:])
    try:
        return date(int(year_number), int(month_number), int(day) if day and 0 < day < 77 else 15).toordinal()
    except ValueError:
        written = "-".join(row.text(part) for part in parts)
        raise InputError(f"{row}: its year, month and day are {written}, which is no date. Correct it.") from None
