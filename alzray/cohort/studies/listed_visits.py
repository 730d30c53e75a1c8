"""For progression: every visit in the tables that a user describes, with a scan or without."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from alzray.cohort.names import value_key
from alzray.cohort.studies.first_visit import set_later_visits_aside
from alzray.cohort.studies.further_tables import key_of, subject_in
from alzray.cohort.studies.key_columns import KeyColumns, visit_columns
from alzray.cohort.studies.study import ListedScan
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.table import SourceRow, SourceTable
from alzray.cohort.visits.times import USUAL_CODES, USUAL_DATES, VisitColumns, VisitTime

Stack = list[SourceTable]  # tables with the same columns


def set_listed_visits_aside(
    files: StudyFiles, listing: Stack, others: Sequence[Stack], keys: KeyColumns, scans: dict[ListedScan, SourceRow]
) -> None:
    """`scans` has each one's row in the listing."""
    if not scans:
        return
    times = _Times(files, keys)
    listed = _by_subject(listing, keys)
    further = [_FurtherVisits(stack, keys, scans, times) for stack in others]
    for scan, own in scans.items():
        visits = {row: times.of(row) for row in listed[_subject_key(own, keys)]}
        of_scans = list(visits.items())
        for table in further:
            visits.update(table.visits(scan, own, of_scans))
        time = visits.pop(own)
        set_later_visits_aside(files, scan, time, visits, list(filter(None, [keys.label])))


class _Times:
    def __init__(self, files: StudyFiles, keys: KeyColumns) -> None:
        self.files = files
        self.keys = keys
        self._columns: dict[SourceTable, VisitColumns] = {}

    def columns(self, table: SourceTable) -> VisitColumns:
        if table not in self._columns:
            named = self.files.settings.visit
            names = named if table.has(*named) else (*self.keys.visit, *USUAL_DATES, *USUAL_CODES)
            self._columns[table] = visit_columns(self.files, table, names)
        return self._columns[table]

    def are_in(self, table: SourceTable) -> bool:
        columns = self.columns(table)
        return bool(columns.has_dates or columns.codes or (self.keys.days and table.has(self.keys.days)))

    def of(self, row: SourceRow) -> VisitTime:
        time = self.columns(row.table).time_of(row)
        return replace(time, date=row.number(self.keys.days)) if self.keys.days else time


class _FurtherVisits:
    def __init__(self, stack: Stack, keys: KeyColumns, scans: dict[ListedScan, SourceRow], times: _Times) -> None:
        self.keys = keys
        self.times = times
        self.column, self.is_by_scan = key_of(stack, keys, scans)
        self.is_timed = times.are_in(stack[0])
        self.by_subject = _by_subject(stack, keys)
        self.rows: dict[str, list[SourceRow]] = defaultdict(list)
        for row in (row for table in stack for row in table.rows if row.cell(self.column)):
            self.rows[value_key(row.text(self.column))].append(row)

    def visits(
        self, scan: ListedScan, own: SourceRow, listed: Sequence[tuple[SourceRow, VisitTime]]
    ) -> Iterator[tuple[SourceRow, VisitTime]]:
        """`listed` are the subject's rows in the listing."""
        if not self.is_by_scan:
            rows = self.rows[value_key(subject_in(self.column, scan, own, self.keys))]
            yield from ((row, self.times.of(row)) for row in rows if self.is_timed)
            return
        of_this_scan = set(scan.record)
        of_scans = {
            row: time for listing, time in listed for row in self.rows[value_key(listing.text(self.keys.scan or ""))]
        }
        for row in dict.fromkeys([*of_scans, *self.by_subject[_subject_key(own, self.keys)]]):
            if row not in of_this_scan:
                yield row, of_scans.get(row) or self.times.of(row)


def _by_subject(stack: Stack, keys: KeyColumns) -> dict[str, list[SourceRow]]:
    rows = defaultdict(list)
    for table in stack:
        for row in table.rows:
            if row not in table.repeats:
                rows[_subject_key(row, keys)].append(row)
    return rows


def _subject_key(row: SourceRow, keys: KeyColumns) -> str:
    name = row.text(*keys.subject)
    return value_key(keys.subject_of(name) if keys.subject_of else name)
