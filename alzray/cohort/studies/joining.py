"""Tables that a user describes → scans: one table lists them, and the others add to it."""

from collections import defaultdict
from contextlib import suppress

from alzray.cohort.images.choice import kind_described, kind_of
from alzray.cohort.images.files import images_by_name
from alzray.cohort.names import value_key
from alzray.cohort.studies.further_tables import join_table
from alzray.cohort.studies.key_columns import KeyColumns, visit_columns
from alzray.cohort.studies.listed_visits import set_listed_visits_aside
from alzray.cohort.studies.study import ListedScan
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.joined import JoinedRows, only_row
from alzray.cohort.tables.table import SourceRow, SourceTable
from alzray.cohort.visits.times import USUAL_CODES, USUAL_DATES, VisitColumns, VisitTime
from alzray.errors import InputError


def listed_scans(files: StudyFiles, tables: list[SourceTable], keys: KeyColumns) -> list[ListedScan]:
    """A scan for each row of the table that lists them, with its images, its time and the other tables' rows."""
    for name in (keys.scan, *keys.subject, *files.settings.visit):
        if name:
            files.require(name)
    stacks: dict[tuple[str, ...], list[SourceTable]] = defaultdict(list)  # tables with the same columns are one
    for table in tables:
        stacks[table.columns].append(table)

    def lists_scans(stack: list[SourceTable]) -> tuple[bool, ...]:
        table = stack[0]
        has_subject = table.has(*keys.subject)
        has_scan = table.has(keys.scan) if keys.scan else has_subject
        has_label = bool(keys.label and table.has(keys.label))
        if files.follows_up and not keys.scan:  # the table with the labels has a row for each visit
            names = [value_key(row.text(*keys.subject)) for part in stack for row in part.rows]
            is_timed = table.has(*(files.settings.visit or (*USUAL_DATES, *USUAL_CODES)))
            return has_subject, len(set(filter(None, names))) == sum(map(bool, names)), is_timed, has_label
        return has_scan, has_subject, has_label

    listing = max(stacks.values(), key=lists_scans)
    rows = _scans_with_rows(files, listing, keys)
    _read_descriptions(rows)
    wanted = {scan: rows[scan] for scan in files.wanted(rows)}
    visits = _set_times(files, listing, rows, wanted)
    others = [stack for stack in stacks.values() if stack is not listing]
    for stack in others:
        join_table(files, stack, keys, wanted, visits)
    if files.follows_up:
        set_listed_visits_aside(files, listing, others, keys, wanted)
    for scan in wanted:
        scan.is_after_baseline = scan.time.is_after_baseline(visits[scan.subject], files.settings.window)
    return list(rows)


def _scans_with_rows(files: StudyFiles, listing: list[SourceTable], keys: KeyColumns) -> dict[ListedScan, SourceRow]:
    subject = next((name for name in keys.subject if listing[0].has(name)), keys.subject[0])
    listing[0].require(subject)
    column = keys.scan or subject
    by_name: dict[str, list[SourceRow]] = defaultdict(list)
    for table in listing:
        table.is_used = True
        table.has_visits = True
        for row in table.rows:
            if name := row.text(column):
                by_name[name.casefold()].append(row)
    images = images_by_name(files.images, [rows[0].text(column) for rows in by_name.values()], files.root)
    first_rows = [rows[0] for rows in by_name.values()]
    spellings = {}
    if subject != column:
        spellings = _spellings(first_rows, subject, {row for row in first_rows if row.text(column) in images})

    scans = {}
    for rows in by_name.values():
        row = rows[0]
        found = images.get(row.text(column))
        name = found.name if found else row.text(column)
        owner = name if subject == column else spellings.get(row.text(subject).casefold(), "")
        if found and not owner:
            raise InputError(f"{row}: {subject} is empty, so the scan {name!r} is no one's. Fill it in.")
        if keys.subject_of:
            owner = keys.subject_of(owner)
        scan = ListedScan(owner, name, JoinedRows.of(rows), found.images if found else ())
        if files.wanted([scan]):
            if files.follows_up and not keys.scan:
                _refuse_several_visits(files, rows, name)
            scan.record = JoinedRows.of([only_row(rows, f"the scan {name!r}")])
        scans[scan] = row
    return scans


def _refuse_several_visits(files: StudyFiles, rows: list[SourceRow], subject: str) -> None:
    names = files.settings.visit or (*USUAL_DATES, *USUAL_CODES)
    if len({tuple(row.text(name) for name in names) for row in rows}) > 1:
        raise InputError(
            f"{rows[0]}: {subject!r} has several visits, and nothing says at which the scan was taken. Add a column "
            "with the scan's name in that visit's row alone, and name it with `scan:`; or add a table with a row for "
            "each subject and the scan's date or visit."
        )


def _read_descriptions(rows: dict[ListedScan, SourceRow]) -> None:
    """An archive's list describes each series. A study in which none is a plain T1 is taken as it is."""
    for scan, row in rows.items():
        if description := _description(row):
            scan.kind = kind_described(description)
    scans = [scan for scan in rows if scan.images]
    if not all(scan.kind.unusable for scan in scans):
        for scan in scans:
            scan.left_out = scan.kind.unusable


def _description(row: SourceRow) -> str:
    is_from_archive = row.table.has("Image Data ID", "Image ID")  # elsewhere, a Description may be of the subject
    return row.text("Series Description") or (row.text("Description") if is_from_archive else "")


def _spellings(rows: list[SourceRow], subject: str, with_images: set[SourceRow]) -> dict[str, str]:
    """One spelling for each subject."""
    scanned = {value_key(row.text(subject)) for row in with_images}
    first: dict[str, SourceRow] = {}
    for row in sorted(rows, key=lambda row: row.text(subject)):
        name = row.text(subject)
        other = first.setdefault(value_key(name), row)
        if other.text(subject).casefold() != name.casefold() and value_key(name) in scanned:
            raise InputError(
                f"{row}: {subject} is {name!r}, and {other.text(subject)!r} on line {other.line}. "
                "If they are one subject, spell them alike; if not, make them differ by more than zeros."
            )
    return {row.text(subject).casefold(): row.text(subject) for row in first.values()}


def _set_times(
    files: StudyFiles,
    listing: list[SourceTable],
    rows: dict[ListedScan, SourceRow],
    wanted: dict[ListedScan, SourceRow],
) -> dict[str, list[VisitTime]]:
    """Returns the times of each scanned subject's listed visits, with a scan or without."""
    named = files.settings.visit
    columns = {table: visit_columns(files, table, named or (*USUAL_DATES, *USUAL_CODES)) for table in listing}
    by_subject: dict[str, list[ListedScan]] = {scan.subject: [] for scan in wanted}
    for scan in rows:
        if scan.subject in by_subject:
            by_subject[scan.subject].append(scan)
    for own in by_subject.values():
        has_several = sum(scan in wanted for scan in own) > 1
        for scan in own:
            row = rows[scan]
            if named and has_several and scan in wanted:
                scan.time = columns[row.table].time_of(row)
                _set_session(scan, row, columns[row.table])
            else:
                with suppress(InputError):  # little depends on it
                    scan.time = columns[row.table].time_of(row)
    return {subject: [scan.time for scan in own] for subject, own in by_subject.items()}


def _set_session(scan: ListedScan, row: SourceRow, columns: VisitColumns) -> None:
    """Scans of one visit are its versions. Lone pictures are not, since a table may have a row for each slice."""
    if len(scan.images) == 1 and scan.images[0].is_picture:
        return
    if scan.time.date is not None:
        scan.session = f"day {scan.time.date}"
    elif scan.time.code and not columns.has_only_years:
        scan.session = str(scan.time.code)
    if scan.session and not _description(row):
        scan.kind = min(kind_of(image, scan.subject) for image in scan.images)
