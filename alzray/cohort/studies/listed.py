"""Tables that a user describes → a study: one table lists the scans, and the others add to it."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache

from alzray.cohort.cohort_file import EVERY_COLUMN
from alzray.cohort.images.choice import kind_described, kind_of
from alzray.cohort.images.files import NamedImages, images_by_name
from alzray.cohort.labelling import label_by_column
from alzray.cohort.names import column_key, grouped, value_key
from alzray.cohort.study import Reach, Scan, Study, Visit, frames
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.cohort.tables.keys import USUAL_SUBJECTS, find_key
from alzray.cohort.tables.record import Rows, contradiction
from alzray.cohort.tables.table import MISSING, SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.times import USUAL_TIMES, VisitColumns, VisitTime, visit_name
from alzray.errors import InputError

Names = tuple[str, ...]
Stack = list[SourceTable]  # tables with the same columns, which are read as one


def read(files: StudyFiles) -> Study:
    """Any study whose cohort file names the columns itself."""
    settings = files.settings
    if not settings.subject:
        raise files.error(
            "subject",
            "'subject' is missing. Name the column of subjects, or a known `dataset`. A table without IDs needs such a "
            "column: it keeps a subject's rows together, and on one side of the test split when the table changes.",
        )
    if files.labelled and files.has_task and not settings.label.column:
        raise files.error(
            "label",
            "'label' is missing. Name the column of diagnoses: `label: {column: NAME}`. Only a task that names its "
            "own columns, such as `task: {predict: COLUMN}`, needs none.",
        )
    study = ListedStudy(scan=None if settings.scan in settings.subject else settings.scan).read(files.read_tables([]))
    if files.has_images or files.needed:
        return study
    return replace(study, usual_features=[EVERY_COLUMN])


@dataclass
class ListedStudy:
    """A reader for such tables, given the columns that join them. The cohort file may name further ones."""

    scan: str | None  # None where each subject has one scan, which goes by their name
    subject: Names = ()  # its name in any table
    label: str = ""
    visit: str = ""  # a further table that has it joins by it, like one that has the cohort file's
    subject_of: Callable[[str], str] = str  # for a study whose scans' names hold the subject's
    days: str = ""  # the days since the first visit, in a study that has no dates

    def read(self, tables: Tables) -> Study:
        """A scan for each name in the table that lists them, and a visit for each row of its subject in any table."""
        self.files = tables.files
        self.settings = self.files.settings
        self.subject += self.settings.subject
        self.label = self.settings.label.column or self.label
        self.time_columns = cache(self._time_columns)
        tables.require(self.scan, *self.subject, *self.settings.visit)
        stacks = list(grouped((table.columns, table) for table in tables.clinical).values())
        listing = max(stacks, key=self._lists_scans)
        stacks.remove(listing)
        self.listing = listing[0]
        self.listed_subject = max(self.subject, key=self.listing.has)  # the name that the listing has for it
        listed = self._named_scans(listing)
        wanted = {scan: rows[0] for scan, rows in listed.items() if self.files.wants(scan)}
        repeats = {self._checked_repeat(scan, wanted[scan], row) for scan in wanted for row in listed[scan][1:]}

        # Each further table joins by the scan, or else by the subject and perhaps the visit.
        visits: list[Visit] = []
        joined_by = {}
        matched_by: Names = ()
        ranks = dict.fromkeys(listing, 0)  # of the tables whose rows describe scans
        scan_of = {row: scan for scan in listed for row in listed[scan]}
        for rank, stack in enumerate(stacks if wanted else (), start=1):
            column, is_by_scan = self._join_column(stack, wanted)
            joined_by.update(dict.fromkeys(stack, column))
            rows = _by_name(stack, column, value_key)
            if is_by_scan:
                ranks |= dict.fromkeys(stack, rank)
                for scan in listed if self.files.follows_up else wanted:
                    own = rows[value_key(listed[scan][0].text(self.scan))] or rows[value_key(scan.name)]
                    scan_of |= dict.fromkeys(own, scan)
            else:
                ids = {(scan.subject, self._id_in(column, scan, row)) for scan, row in wanted.items()}
                owned = [(subject, row) for subject, name in sorted(ids) for row in rows[value_key(name)]]
                names = self._matching_names(stack[0], has_several=len(dict(owned)) < len(owned))
                matched_by = max(matched_by, names, key=len)
                visits += [self._subjects_visit(subject, row, names, rank) for subject, row in owned]

        # The rows that describe a scan take its time.
        counts = Counter(scan.subject for scan in wanted)
        scans = {scan: self._timed(scan, rows[0], matched_by, counts[scan.subject]) for scan, rows in listed.items()}
        subjects = {value_key(subject): subject for subject in counts}
        for row in (row for table in ranks for row in table.rows if row not in repeats):
            if row in scan_of:
                scan = scans[scan_of[row]]
                visits.append(Visit(scan.subject, row, Reach.NONE, scan.time, scan.name, ranks[row.table]))
            elif self.files.follows_up:  # a visit without a scan
                subject = subjects.get(value_key(self.subject_of(row.text(*self.subject))))
                if subject:
                    visits.append(Visit(subject, row, Reach.NONE, self._time_of(row)))
        return Study(
            tables,
            *frames(scans.values(), visits),
            label_by_column,
            self.label,
            also_read=[self.subject],
            joined_by=joined_by,
            repeats=repeats,
            lasting_from="any",
            names_give_order=not self.settings.visit,
        )

    def _lists_scans(self, stack: Stack) -> tuple[bool, ...]:
        """A sort key, whose greatest is the table that lists the scans."""
        has = stack[0].has
        if not (self.scan or self.files.has_images):
            return has(*self.subject), has(self.label), has(*self.settings.visit or USUAL_TIMES)
        if self.scan or not self.files.follows_up:
            return has(self.scan), has(*self.subject), has(self.label)
        # The table with the labels has a row for each visit.
        is_by_subject = all(len(rows) == 1 for rows in _by_name(stack, max(self.subject, key=has), value_key).values())
        return has(*self.subject), is_by_subject, has(*self.settings.visit or USUAL_TIMES), has(self.label)

    def _named_scans(self, listing: Stack) -> dict[Scan, Rows]:
        """Each scan with its images and the kind that its description gives, and the rows that name it."""
        subject = self.listed_subject
        self.listing.require(subject)
        column = self.scan or subject
        by_name = {rows[0].text(column): rows for rows in _by_name(listing, column, str.casefold).values()}
        if not (self.scan or self.files.has_images):
            return self._scans_of_visits(by_name)
        images = images_by_name(self.files.images, by_name, self.files.root)
        by_subject = grouped((value_key(rows[0].text(subject)), rows[0]) for rows in by_name.values())
        # A study in which no series is a plain T1 is taken as it is.
        has_plain = not all(kind_described(_description(by_name[name][0])).unusable for name in images)
        scans: dict[Scan, Rows] = {}
        for name, rows in by_name.items():
            found = images.get(name, NamedImages(name, ()))
            owner = found.name
            if subject != column:
                alike = by_subject[value_key(rows[0].text(subject))]
                owner = min(row.text(subject) for row in alike)
                if not self.files.lacks_image(found):
                    _check_owner(rows[0], subject, alike)
            kind = kind_described(_description(rows[0]))
            left_out = kind.unusable if has_plain and found.images else ""
            scans[Scan(self.subject_of(owner), found.name, found.images, kind=kind, left_out=left_out)] = rows
        return scans

    def _scans_of_visits(self, by_subject: dict[str, list[SourceRow]]) -> dict[Scan, Rows]:
        """In a table alone each visit stands for a scan. Where a subject has several, their names hold their times."""
        scans = []
        for subject, rows in by_subject.items():
            for row in rows:
                name = subject
                if len(rows) > 1:
                    columns = self.time_columns(row.table, ())
                    name = visit_name(subject, columns.time_of(row), row.text(*columns.codes))
                scans.append((Scan(subject, name), row))
        return dict(grouped(scans))

    def _checked_repeat(self, scan: Scan, first: SourceRow, row: SourceRow) -> SourceRow:
        """A further row that lists a scan. It must agree with the first, or the result would depend on their order."""
        times = self.settings.visit or USUAL_TIMES
        if self.files.follows_up and not self.scan and any(row.text(name) != first.text(name) for name in times):
            raise InputError(
                f"{first}: {scan.name!r} has several visits, and nothing says at which the scan was taken. Add a "
                "column with the scan's name in that visit's row alone, and name it with `scan:`; or add a table with "
                "a row for each subject and the scan's date or visit."
            )
        for key in first.table.columns:
            values = {value_key(one.written(key)) for one in (first, row)}
            if len(values) > 1 and not values <= MISSING and not re.fullmatch(r"unnamed:\d+|index", key):
                if not (self.scan or self.files.has_images or row.text(*times)):
                    raise InputError(
                        f"{row}: {scan.subject!r} is on line {first.line} too, with other values. If they are two "
                        "visits, name the column of their dates, numbers or ages with `visit:` in the cohort file."
                    )
                raise contradiction(first, row, f"the scan {scan.name!r}", key)
        return row

    def _join_column(self, stack: Stack, scans: Collection[Scan]) -> tuple[str, bool]:
        """The column by which further tables join, and whether it names scans and not subjects."""
        table = stack[0]
        subjects = {value_key(scan.subject) for scan in scans}
        names = {value_key(scan.name) for scan in scans if self.scan}
        if self.scan and table.has(self.scan):
            # OASIS-1 calls a scan ID, and a further table may call a subject so.
            return self.scan, self.scan not in self.subject or subjects.isdisjoint(
                _by_name(stack, self.scan, value_key)
            )
        if table.has(*self.subject):
            return max(filter(table.has, self.subject), key=self.listing.has), False
        for part in stack:
            by_scan = find_key(part, lambda text: value_key(text) in names and not text.isdecimal())
            column = by_scan or find_key(part, lambda text: value_key(text) in subjects)
            if column:
                return column, bool(by_scan)
        if table.has(*USUAL_SUBJECTS):  # it names other subjects, which a note will say
            return max(USUAL_SUBJECTS, key=table.has), False
        advice = "No other column names a subject or a scan. If one should, add its name to the list under `subject:`."
        raise no_such_column(self.subject[0], [table], advice)

    def _id_in(self, column: str, scan: Scan, row: SourceRow) -> str:
        """What a further table's column calls a scan's subject. The list of scans may give RID beside PTID."""
        others = set(map(column_key, self.subject + USUAL_SUBJECTS)) - {column_key(self.listed_subject)}
        return row.text(column) if row.table.has(column) and column_key(column) in others else scan.subject

    def _matching_names(self, table: SourceTable, *, has_several: bool) -> Names:
        """The columns by which a further table's visits are matched with the scans; none to join it by subject."""
        named = self.settings.visit
        if not table.has(*named):
            names = named + USUAL_TIMES
            may_be_timed = has_several or table.has(self.visit, self.label)
            if may_be_timed and self.time_columns(table, names).compares_with(self.time_columns(self.listing, names)):
                return names
            return ()
        own = self.time_columns(table, named)
        is_too_coarse = own.has_only_years and self.settings.window_days is not None
        if is_too_coarse or not own.compares_with(self.time_columns(self.listing, named)):
            raise self.files.error(
                "visit",
                f"the visits in {table.path} cannot be matched with the scans in {self.listing.path}. Name a column of "
                "dates in both, or a column of visit codes in both. Where a table gives only the year of a visit, name "
                "its month and day too.",
            )
        return named

    def _subjects_visit(self, subject: str, row: SourceRow, names: Names, rank: int) -> Visit:
        """A row of a table that joins by the subject, and by the visit too if there are `names` to match."""
        columns = self.time_columns(row.table, names)
        if names:
            counts_days = self.settings.window_days is not None or "day" in " ".join(map(column_key, columns.codes))
            reach = Reach.WINDOW if counts_days else Reach.VISIT
            return Visit(subject, row, reach, self._time_of(row, names), rank=rank)
        if self.files.follows_up and (columns.has_dates or columns.codes or row.table.has(self.days)):
            return Visit(subject, row, time=self._time_of(row), rank=rank)
        return Visit(subject, row, rank=rank)

    def _timed(self, scan: Scan, row: SourceRow, matched_by: Names, subjects_scans: int) -> Scan:
        """The scan with its time, read from the columns by which further tables are matched too, and its session.

        Scans of one visit are its versions. Lone pictures are not, since a table may have a row for each slice.
        """
        is_wanted = self.files.wants(scan)
        has_sessions = is_wanted and subjects_scans > 1 and row.table.has(*self.settings.visit)
        try:
            scan = scan._replace(time=self._time_of(row, matched_by))
        except InputError:
            if has_sessions or (is_wanted and (matched_by or self.files.follows_up)):  # or little depends on it
                raise
        if not has_sessions or (len(scan.images) == 1 and scan.images[0].is_picture):
            return scan
        columns = self.time_columns(row.table, ())
        time = columns.time_of(row)
        if time == VisitTime() or columns.has_only_years:
            return scan
        if scan.images and not _description(row):
            scan = scan._replace(kind=min(kind_of(image, scan.subject) for image in scan.images))
        return scan._replace(session=str(time.date or time.code))

    def _time_columns(self, table: SourceTable, names: Names) -> VisitColumns:
        """Without `names`, the cohort file's `visit`, or else the usual ones."""
        named = self.settings.visit
        numbers_are_days = bool(named) and self.settings.window_days is not None
        if table.has(*named):
            return VisitColumns(table, names or named, numbers_are_days)
        try:
            return VisitColumns(table, names or USUAL_TIMES, numbers_are_days)
        except InputError:
            return VisitColumns(table, ())  # columns that only have a usual name need not make sense

    def _time_of(self, row: SourceRow, names: Names = ()) -> VisitTime:
        time = self.time_columns(row.table, names).time_of(row)
        if self.days and self.files.follows_up:
            return replace(time, date=row.number(self.days))
        return time


def _by_name(stack: Stack, column: str, key: Callable[[str], str]) -> dict[str, list[SourceRow]]:
    """The rows that have a value in this column, by its key."""
    return grouped((key(cell.text), cell.row) for table in stack for cell in table.cells(column))


def _check_owner(row: SourceRow, subject: str, alike: Rows) -> None:
    """Refuse a scan that has no subject, or one whose name differs only in zeros from that in the `alike` rows."""
    name = row.text(subject)
    if not name:
        raise InputError(f"{row}: {subject} is empty, so its scan is no one's. Fill it in.")
    for other in alike:
        if other.text(subject).casefold() != name.casefold():
            raise InputError(
                f"{row}: {subject} is {name!r}, and {other.text(subject)!r} on line {other.line}. "
                "If they are one subject, spell them alike; if not, make them differ by more than zeros."
            )


def _description(row: SourceRow) -> str:
    if row.table.has("Image Data ID", "Image ID"):  # elsewhere, a Description may be of the subject
        return row.text("Series Description", "Description")
    return row.text("Series Description")
