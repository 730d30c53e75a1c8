"""How a user's tables say whose a row is, and when."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from alzray.cohort.names import column_key, value_key
from alzray.cohort.study import Scan
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.tables.keys import USUAL_SUBJECTS, find_key
from alzray.cohort.tables.table import SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.times import USUAL_TIMES, VisitColumns, VisitTime
from alzray.errors import InputError

Names = tuple[str, ...]


@dataclass
class Keys:
    """The columns by which a study's tables are joined."""

    files: StudyFiles
    subject: Sequence[str]  # its name in any table
    scan: str | None  # None where each subject has one scan, which goes by their name
    label: str | None
    visit: str = ""  # a further table that has it joins by it, like one that has the cohort file's
    subject_of: Callable[[str], str] = str  # for a study whose scans' names hold the subject's
    days: str = ""  # the days since the first visit, in a study that has no dates

    def __post_init__(self) -> None:
        self.settings = self.files.settings
        self.columns = cache(self._columns)

    def _columns(self, table: SourceTable, names: Names) -> VisitColumns:
        numbers_are_days = bool(self.settings.visit) and self.settings.window_days is not None
        try:
            return VisitColumns(table, names, numbers_are_days)
        except InputError:
            if table.has(*self.settings.visit):
                raise
            return VisitColumns(table, ())  # columns that only have a usual name need not make sense

    def time_names(self, table: SourceTable) -> Names:
        """The cohort file's `visit`, or else the usual names."""
        return self.settings.visit if table.has(*self.settings.visit) else USUAL_TIMES

    def time_of(self, row: SourceRow, names: Names = ()) -> VisitTime:
        time = self.columns(row.table, names or self.time_names(row.table)).time_of(row)
        if self.days and self.files.follows_up:
            return replace(time, date=row.number(self.days))
        return time

    def join_column(
        self, stack: Sequence[SourceTable], listing: SourceTable, scans: Sequence[Scan]
    ) -> tuple[str, bool]:
        """The column by which further tables join, and whether it names scans and not subjects."""
        table = stack[0]
        subjects = {value_key(scan.subject) for scan in scans}
        names = {value_key(scan.name) for scan in scans if self.scan}
        if self.scan and table.has(self.scan):
            # OASIS-1 calls a scan ID, and a further table may call a subject so.
            values = (value_key(row.text(self.scan)) for row in table.rows)
            return self.scan, self.scan not in self.subject or subjects.isdisjoint(values)
        if table.has(*self.subject):
            return max(filter(table.has, self.subject), key=listing.has), False
        for part in stack:
            by_scan = find_key(part, lambda text: value_key(text) in names and not text.isdecimal())
            column = by_scan or find_key(part, lambda text: value_key(text) in subjects)
            if column:
                return column, bool(by_scan)
        if table.has(*USUAL_SUBJECTS):  # it names other subjects, which a note will say
            return next(filter(table.has, USUAL_SUBJECTS)), False
        advice = "No other column names a subject or a scan. If one should, add its name to the list under `subject:`."
        raise no_such_column(self.subject[0], [table], advice)

    def is_second_id(self, column: str, listing: SourceTable) -> bool:
        """Whether the list of scans gives this ID beside its first one, as RID beside PTID."""
        first = next(filter(listing.has, self.subject))
        others = set(map(column_key, (*self.subject, *USUAL_SUBJECTS))) - {column_key(first)}
        return listing.has(column) and column_key(column) in others

    def matching_names(self, table: SourceTable, listing: SourceTable, *, has_several: bool) -> Names:
        """The columns by which a further table's visits are matched with the scans; none to join it by subject."""
        named = self.settings.visit
        if not table.has(*named):
            names = named + USUAL_TIMES
            may_be_timed = has_several or table.has(self.visit, self.label)
            if may_be_timed and self.columns(table, names).compares_with(self.columns(listing, names)):
                return names
            return ()
        for one in (table, listing):
            if self.columns(one, named).has_only_years and self.settings.window_days is not None:
                raise self.files.error(
                    "visit",
                    f"{one.path} gives only the year of a visit, which cannot be matched within days. Name its month "
                    "and day too, or a column of dates.",
                )
        if not self.columns(table, named).compares_with(self.columns(listing, named)):
            raise self.files.error(
                "visit",
                f"the visits in {table.path} cannot be matched with the scans in {listing.path}. Name a column of "
                "dates in both, or a column of visit codes in both.",
            )
        return named
