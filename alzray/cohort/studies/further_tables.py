"""A user's further table → visits: whose each row is, and when."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from alzray.cohort.grouped import grouped
from alzray.cohort.names import column_key, value_key
from alzray.cohort.study import Reach, Scan, Visit
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.tables.keys import USUAL_SUBJECTS, find_key
from alzray.cohort.tables.table import SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.times import USUAL_TIMES, VisitColumns, VisitTime
from alzray.errors import InputError

Stack = list[SourceTable]  # tables with the same columns, which are read as one


def rows_of(stack: Stack) -> list[SourceRow]:
    return [row for table in stack for row in table.rows]


@dataclass(frozen=True)
class KeyColumns:
    """The columns by which a study's tables are joined."""

    subject: Sequence[str]  # its name in any table
    scan: str | None = None  # None where each subject has one scan, which goes by their name
    label: str | None = None
    visit: Sequence[str] = ()  # besides the cohort file's, where a table has them
    subject_of: Callable[[str], str] = str  # for a study whose scans' names hold the subject's
    days: str | None = None  # the days since the first visit, in a study that has no dates


class Times:
    """Reads when a row was, from the columns of given names."""

    def __init__(self, files: StudyFiles, keys: KeyColumns) -> None:
        self.files = files
        self.keys = keys
        self.columns = cache(self._columns)

    def _columns(self, table: SourceTable, names: tuple[str, ...]) -> VisitColumns:
        settings = self.files.settings
        try:
            return VisitColumns(
                table, names, numbers_are_days=bool(settings.visit) and settings.window_days is not None
            )
        except InputError:
            if table.has(*settings.visit):
                raise
            return VisitColumns(table, ())  # columns that only have a usual name need not make sense

    def names_in(self, table: SourceTable) -> tuple[str, ...]:
        """The cohort file's `visit`, or else the usual names."""
        named = self.files.settings.visit
        return named if table.has(*named) else USUAL_TIMES

    def of(self, row: SourceRow, names: tuple[str, ...]) -> VisitTime:
        time = self.columns(row.table, names).time_of(row)
        if self.keys.days and self.files.follows_up:
            return replace(time, date=row.number(self.keys.days))
        return time


class FurtherTable:
    """A table that does not list the scans. It joins by the scan, by the visit, or else by the subject."""

    def __init__(self, stack: Stack, scans: Mapping[Scan, SourceRow], times: Times) -> None:
        """`scans` has each one's row in the table that lists them."""
        self.stack = stack
        self._times = times
        self._keys = times.keys
        self._listing = next(iter(scans.values())).table
        self.key, self.is_by_scan = self._find_key(scans)
        self._rows = grouped((value_key(row.text(self.key)), row) for row in rows_of(stack) if row.cell(self.key))
        self._by_subject = {}
        self.visit_names: tuple[str, ...] = ()  # of the columns by which it is matched with the scans, if by time
        if not self.is_by_scan:
            self._by_subject = self._subjects_rows(scans)
            self.visit_names = self._find_visit_names()

    def of(self, scan: Scan, listed: SourceRow) -> list[SourceRow]:
        """A scan's rows, in a table that joins by the scan."""
        return self._rows[value_key(listed.text(self._keys.scan or ""))] or self._rows[value_key(scan.name)]

    def visits(self, rank: int) -> Iterator[Visit]:
        """The scanned subjects' rows, in a table that joins by the visit or by the subject."""
        table = self.stack[0]
        files = self._times.files
        names = self.visit_names or self._times.names_in(table)
        columns = self._times.columns(table, names)
        reach = Reach.ALL
        if self.visit_names:
            counts_days = files.settings.window_days is not None or "day" in " ".join(map(column_key, columns.codes))
            reach = Reach.WINDOW if counts_days else Reach.VISIT
        has_times = columns.has_dates or columns.codes or table.has(*filter(None, [self._keys.days]))
        is_timed = self.visit_names or (files.follows_up and has_times)
        for (subject, _), rows in self._by_subject.items():
            for row in rows:
                yield Visit(subject, row, reach, self._times.of(row, names) if is_timed else None, rank=rank)

    def _find_key(self, scans: Mapping[Scan, SourceRow]) -> tuple[str, bool]:
        """The column to join by, and whether it names scans and not subjects."""
        keys = self._keys
        table = self.stack[0]
        subjects = {value_key(scan.subject) for scan in scans}
        names = {value_key(scan.name) for scan in scans if keys.scan}
        if keys.scan and table.has(keys.scan):
            # OASIS-1 calls a scan ID, and a further table may call a subject so.
            values = (value_key(row.text(keys.scan)) for row in table.rows)
            return keys.scan, keys.scan not in keys.subject or subjects.isdisjoint(values)
        named = list(filter(table.has, keys.subject))
        if named:
            return next(filter(self._listing.has, named), named[0]), False
        for part in self.stack:
            by_scan = find_key(part, lambda text: value_key(text) in names and not text.isdecimal())
            column = by_scan or find_key(part, lambda text: value_key(text) in subjects)
            if column:
                return column, bool(by_scan)
        for name in filter(table.has, USUAL_SUBJECTS):
            return name, False  # it names other subjects, which a note will say
        advice = "No other column names a subject or a scan. If one should, add its name to the list under `subject:`."
        raise no_such_column(keys.subject[0], [table], advice)

    def _subjects_rows(self, scans: Mapping[Scan, SourceRow]) -> dict[tuple[str, str], list[SourceRow]]:
        """By the subject, and what this table calls them. The list of scans may give two IDs, as PTID and RID."""
        first_id = next(filter(self._listing.has, self._keys.subject))
        ids = set(map(column_key, (*self._keys.subject, *USUAL_SUBJECTS))) - {column_key(first_id)}
        is_second_id = column_key(self.key) in ids and self._listing.has(self.key)
        called = [(scan.subject, row.text(self.key) if is_second_id else scan.subject) for scan, row in scans.items()]
        return {(subject, value_key(name)): self._rows[value_key(name)] for subject, name in called}

    def _find_visit_names(self) -> tuple[str, ...]:
        files = self._times.files
        table = self.stack[0]
        names = files.settings.visit
        is_named = table.has(*names)
        if not is_named:
            has_several = any(len(rows) > 1 for rows in self._by_subject.values())
            if not (has_several or table.has(*self._keys.visit, *filter(None, [self._keys.label]))):
                return ()
            names += USUAL_TIMES
        own, listed = (self._times.columns(one, names) for one in (table, self._listing))
        for columns in (own, listed):
            if is_named and columns.has_only_years and files.settings.window_days is not None:
                raise files.error(
                    "visit",
                    f"{columns.path} gives only the year of a visit, which cannot be matched within days. Name its "
                    "month and day too, or a column of dates.",
                )
        if own.compares_with(listed):
            return names
        if is_named:
            raise files.error(
                "visit",
                f"the visits in {own.path} cannot be matched with the scans in {listed.path}. Name a column of "
                "dates in both, or a column of visit codes in both.",
            )
        return ()
