"""A table's visit columns → when each of its rows was."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice, product

from alzray.cohort.names import column_key, natural, spaced, value_key, words_of
from alzray.cohort.tables.notation import is_date, parse_day
from alzray.cohort.tables.table import Cell, SourceRow, SourceTable
from alzray.cohort.visits.codes import DAYS_IN, VisitCode, after_days, sort_keys, visit_code
from alzray.errors import InputError

USUAL_TIMES = (
    *("Scan Date", "MRI Date", "Acq Date", "acq_time", "MRIYR", "EXAMDATE", "VISDATE", "Visit Date", "VISITYR", "Date"),
    *("Visit", "VISCODE2", "VISCODE", "Visit Code", "Session", "session_id", "Timepoint"),
)
UNKNOWN = math.inf  # days between two visits, so that such a visit is in no window and is not taken for an earlier one

_SAMPLE = 200
_CALLED_DATE = re.compile(r"(date|datum|fecha|dat|dt|acq time)\b|^date")
_COUNT_OR_CODE = re.compile(r"-?[12]?\d{1,4}|[a-z][a-z _-]*\d*")  # a spreadsheet's day numbers are greater
_DATE_IN_DIGITS = re.compile(r"(?m)^(0?[1-9]|1[0-2]|[0-3]?\d[0-3]\d)[.,]?(?:19|20)?([0-39]\d)$")  # the year is last
_PARTS = (("year", "yyyy", "yr", "yy", "y"), ("month", "mon", "mo", "mm", "m"), ("day", "dy", "dd", "d"))
_UNKNOWN_PART = re.compile(r"|0|-.*|7[7-9]|[89]\d|\d{3,}")  # of a month or a day


@dataclass(frozen=True)
class VisitTime:
    """All that is known of when a visit was."""

    date: float | None = None  # as a count of days
    code: VisitCode | None = None

    @property
    def elapsed(self) -> float | None:
        """Days since baseline."""
        return self.code.elapsed if self.code else None

    def days_until(self, other: "VisitTime", *, by_elapsed: bool = True) -> float:
        """By the dates, or else by the days since baseline, or else `UNKNOWN`."""
        if self.date is not None and other.date is not None:
            return other.date - self.date
        if by_elapsed and self.elapsed is not None and other.elapsed is not None:
            return other.elapsed - self.elapsed
        return UNKNOWN

    def precedes(self, other: "VisitTime") -> bool:
        if self.date is not None and other.date is not None:
            return self.date < other.date
        keys = sort_keys([self.code, other.code])
        return bool(keys) and keys[0] < keys[1]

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


class VisitColumns:
    """Which of the named columns a table has, and what each holds: a date, a part of one, a time or a code."""

    def __init__(self, table: SourceTable, names: Sequence[str], numbers_are_days: bool = False) -> None:
        present = list(filter(table.has, names))
        self._parts = _date_parts(table, present)
        # The first values of each column show what it holds.
        samples = {name: _sample(table, name) for name in present if column_key(name) not in self._parts}
        self._dates = [name for name in samples if _holds_dates(name, samples[name])]
        self.has_dates = any(self._dates + self._parts)
        self.codes = [name for name in samples if name not in self._dates]
        years = [name for name in self.codes if _holds_years(name, samples[name])]
        self.has_only_years = bool(years) and not self.has_dates
        self._days_per_unit = {name: _days_per_unit(name, numbers_are_days) for name in self.codes if name not in years}
        if self.has_only_years and sum(all(cell.is_number for cell in samples[name]) for name in self.codes) > 1:
            raise InputError(
                f"{table.path}: {years[0]} holds calendar years, but {', '.join(self.codes)} make no date. "
                "Call the three columns Year, Month and Day, or name one column of dates under `visit:`."
            )
        for name in self.codes:
            if not self.has_dates and _may_be_dates(name, samples[name]):
                raise InputError(
                    f"{table.path}: {name} may hold dates written as digits, whose order is not that of the numbers. "
                    "Write dates as 2024-01-31 or 2024-01, or put a unit such as `days` in the column's name."
                )

    def compares_with(self, other: "VisitColumns") -> bool:
        if self.has_dates and other.has_dates:
            return True
        return bool(self.codes and other.codes) and self.has_only_years == other.has_only_years

    def time_of(self, row: SourceRow) -> VisitTime:
        day = row.day(*self._dates) or _assembled(row, self._parts)
        for name in self.codes:
            cell = row.cell(name)
            unit = self._days_per_unit.get(name)
            if cell and unit and cell.is_number:
                return VisitTime(day, after_days(cell.number() * unit))
            if cell:
                return VisitTime(day, visit_code(cell.text))
        return VisitTime(day)


def visit_name(subject: str, time: VisitTime, code: str) -> str:
    """The name of a visit that has no image: `P7_2024-01-31`, or else `P7_m06`, however its table writes them."""
    when = date.fromordinal(int(time.date)) if time.date else value_key(code)
    return f"{subject}_{when}" if when else subject


def is_date_part(name: str) -> bool:
    return bool(re.search(r"(year|yr|month|mo|day|dy)$", column_key(name)))


def _sample(table: SourceTable, name: str) -> list[Cell]:
    return list(islice(table.cells(name), _SAMPLE))


def _holds_dates(name: str, cells: Sequence[Cell]) -> bool:
    """A column that is called a date must hold dates, unless it holds years, days since baseline or codes."""
    if _CALLED_DATE.search(spaced(name)) and not all(_COUNT_OR_CODE.fullmatch(cell.key) for cell in cells):
        return True
    return 2 * sum(is_date(cell.text) for cell in cells) > len(cells)


def _may_be_dates(name: str, cells: Sequence[Cell]) -> bool:
    """Whether most values could be dates, such as 1116 and 0317, that would be out of order as numbers."""
    texts = sorted((cell.text for cell in cells), key=natural)
    dates = _DATE_IN_DIGITS.findall("\n".join(texts))
    has_unit = sum(unit in column_key(name) for unit in DAYS_IN) == 1
    if has_unit or len(dates) < 0.75 * len(texts) or all(len(start) % 2 for start, _ in dates):  # visits 102 and 201
        return False
    months = [((int(year) + 10) % 100, int(start) % 100) for start, year in dates]  # from 1990 on
    return months != sorted(months)


def _holds_years(name: str, cells: Sequence[Cell]) -> bool:
    years = [cell for cell in cells if re.fullmatch(r"(19[5-9]|20[0-6])\d", cell.key)]
    return "day" not in column_key(name) and 2 * len(years) > len(cells)


def _days_per_unit(name: str, numbers_are_days: bool) -> float:
    """0 for a column whose numbers only count the visits."""
    key = column_key(name)
    for unit, days in DAYS_IN.items():
        if unit in key:
            return days
    if key == "m":
        return DAYS_IN["month"]
    if "age" in words_of(name) or key == "naccage":
        return DAYS_IN["year"]
    if numbers_are_days and not re.search(r"(num|number|no|nr)$", key):
        return 1
    return 0


def _date_parts(table: SourceTable, named: Sequence[str]) -> list[str]:
    """The keys of the year, month and day, or "" for each that is absent. Naming VISITYR brings those beside it."""
    for name, spellings, pattern in product(named, _PARTS, ("(.*?)(?:{})()", "()(?:{})(.*)")):
        found = re.fullmatch(pattern.format("|".join(spellings)), column_key(name))
        if not found:
            continue
        year, month, day = (next(filter(table.has, (found[1] + word + found[2] for word in own)), "") for own in _PARTS)
        if year and month and (day or _holds_years(year, _sample(table, year))):
            return [year, month, day]
    return ["", "", ""]


def _plain(cell: Cell | None) -> str:
    """A number in plain digits, or a month's name."""
    if not cell:
        return ""
    return f"{cell.number():g}" if cell.is_number else cell.text


def _assembled(row: SourceRow, parts: Sequence[str]) -> float | None:
    """The date in a row's parts. An unknown day, which studies write as 88 or 99, is the middle of its month."""
    year, month, day = (_plain(row.cell(name)) for name in parts)
    if re.fullmatch(r"|-.*|[89]\d{3}", year) or _UNKNOWN_PART.fullmatch(month):
        return None
    if _UNKNOWN_PART.fullmatch(day):
        day = "15"
    found = parse_day(f"{month[:3]}/{day}/{year:0>2}", day_first=False)
    if not found or day.zfill(2) > "31":
        raise InputError(f"{row}: its year, month and day are {year}-{month}-{day}, which is no date. Correct it.")
    return found
