"""Adding a further table to the scans that another lists."""

from collections import defaultdict
from collections.abc import Sequence

from alzray.cohort.names import column_key, value_key
from alzray.cohort.studies.key_columns import KeyColumns, visit_columns
from alzray.cohort.studies.study import ListedScan
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.joined import JoinedRows
from alzray.cohort.tables.keys import USUAL_SUBJECTS, find_key
from alzray.cohort.tables.table import SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.times import USUAL_CODES, USUAL_DATES, VisitTime, rows_around


def join_table(
    files: StudyFiles,
    stack: list[SourceTable],
    keys: KeyColumns,
    scans: dict[ListedScan, SourceRow],
    visits: dict[str, list[VisitTime]],
) -> None:
    """Add a further table's rows to the scans: by the scan, by the visit, or else by the subject."""
    if not scans:
        return
    column, is_by_scan = key_of(stack, keys, scans)
    rows: dict[str, list[SourceRow]] = defaultdict(list)
    for table in stack:
        table.joined_by = column
        for row in table.rows:
            if name := row.text(column):
                rows[value_key(name)].append(row)
    if is_by_scan:
        for scan, row in scans.items():
            own = rows.get(value_key(row.text(keys.scan or ""))) or rows.get(value_key(scan.name), [])
            scan.record += JoinedRows.of(own)
        for table in stack:
            table.has_visits = True
        return

    own_rows = {scan: rows.get(value_key(subject_in(column, scan, row, keys)), []) for scan, row in scans.items()}
    listing = {row.table for row in scans.values()}
    has_several = any(len(own) > 1 for own in own_rows.values())
    names = _visit_names(files, stack[0], next(iter(listing)), keys, has_several=has_several)
    if not names:
        for scan, own in own_rows.items():
            scan.record += JoinedRows.of(own)
        return

    columns = {table: visit_columns(files, table, names) for table in (*listing, *stack)}
    by_elapsed = files.settings.window_days is not None or columns[stack[0]].counts_days
    for table in stack:
        table.has_visits = True
    for scan, row in scans.items():
        timed = [(columns[other.table].time_of(other), other) for other in own_rows[scan]]
        time = columns[row.table].time_of(row)
        scan.record += rows_around(time, timed, files.settings.window, by_elapsed=by_elapsed)
        scan.record = scan.record.with_lasting(JoinedRows.one_by_one(own_rows[scan]))
        visits[scan.subject] += [visit for visit, _ in timed]


def key_of(stack: list[SourceTable], keys: KeyColumns, scans: dict[ListedScan, SourceRow]) -> tuple[str, bool]:
    """The column to join by, and whether it names scans and not subjects."""
    table = stack[0]
    subjects = {value_key(scan.subject) for scan in scans}
    names = {value_key(scan.name) for scan in scans}
    if keys.scan and table.has(keys.scan):
        # OASIS-1 calls a scan ID, and a further table may call a subject so.
        is_of_subjects = keys.subject_of and any(value_key(row.text(keys.scan)) in subjects for row in table.rows)
        return keys.scan, not is_of_subjects
    if named := [name for name in keys.subject if table.has(name)]:
        listing = next(iter(scans.values())).table
        return next(filter(listing.has, named), named[0]), False
    for part in stack:
        by_scan = find_key(part, lambda text: value_key(text) in names and not text.isdecimal()) if keys.scan else None
        if column := by_scan or find_key(part, lambda text: value_key(text) in subjects):
            return column, bool(by_scan)
    if usual := [name for name in USUAL_SUBJECTS if table.has(name) and name != "ID"]:
        return usual[0], False  # it names other subjects, which a note will say
    advice = "No other column names a subject or a scan. If one should, add its name to the list under `subject:`."
    raise no_such_column(keys.subject[0], [table], advice)


def subject_in(column: str, scan: ListedScan, row: SourceRow, keys: KeyColumns) -> str:
    """What a further table's column calls a scan's subject. The list of scans may give two IDs, as PTID and RID."""
    first_id = next(filter(row.table.has, keys.subject))
    ids = {column_key(name) for name in (*keys.subject, *USUAL_SUBJECTS) if name != "ID" or name in keys.subject}
    is_second_id = column_key(column) in ids - {column_key(first_id)} and row.table.has(column)
    return row.text(column) if is_second_id else scan.subject


def _visit_names(
    files: StudyFiles, table: SourceTable, listing: SourceTable, keys: KeyColumns, *, has_several: bool
) -> Sequence[str]:
    """The columns by which a table's visits are matched with the scans; none to join it by subject."""
    named = files.settings.visit
    if table.has(*named):
        own = visit_columns(files, table, named)
        listed = visit_columns(files, listing, named)
        if files.settings.window_days is not None and (own.has_only_years or listed.has_only_years):
            raise files.error(
                "visit",
                f"{table.path if own.has_only_years else listing.path} gives only the year of a visit, which cannot be "
                "matched within days. Name its month and day too, or a column of dates.",
            )
        if not own.compares_with(listed):
            raise files.error(
                "visit",
                f"the visits in {table.path} cannot be matched with the scans in {listing.path}. Name a column of "
                "dates in both, or a column of visit codes in both.",
            )
        return named
    candidates = [keys.visit]
    if has_several or (keys.label and table.has(keys.label)):
        candidates.append((*named, *USUAL_DATES, *USUAL_CODES))
    for names in candidates:
        if visit_columns(files, table, names).compares_with(visit_columns(files, listing, names)):
            return names
    return ()
