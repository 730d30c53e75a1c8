"""Tables that a user describes → a study: one table lists the scans, and the others add to it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from alzray.cohort.grouped import grouped
from alzray.cohort.images.choice import kind_described, kind_of
from alzray.cohort.images.files import images_by_name
from alzray.cohort.labelling import label_by_column
from alzray.cohort.names import value_key
from alzray.cohort.studies.further_tables import FurtherTable, KeyColumns, Stack, Times, rows_of
from alzray.cohort.study import Reach, Scan, Study, Visit, frames
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.cohort.tables.record import Rows, contradiction
from alzray.cohort.tables.table import MISSING, SourceRow
from alzray.cohort.visits.times import USUAL_TIMES, VisitTime
from alzray.errors import InputError


def read_listed(tables: Tables, keys: KeyColumns) -> Study:
    """A scan for each name in the table that lists them, and a visit for each row of its subject in any table."""
    files = tables.files
    tables.require(*filter(None, (keys.scan, *keys.subject, *files.settings.visit)))
    stacks = list(grouped((table.columns, table) for table in tables.clinical).values())
    listing = max(stacks, key=lambda stack: _lists_scans(files, keys, stack))
    listed = _described(_named_scans(files, keys, listing))
    wanted = {}  # the scans whose rows matter. A fault in any other's stops nothing.
    repeats: set[SourceRow] = set()
    for scan, (row, *others) in listed.items():
        if scan.images and not scan.left_out and not files.excludes(scan.name, scan.subject):
            _refuse_disagreement(files, keys, scan, row, others)
            wanted[scan] = row
            repeats.update(others)

    times = Times(files, keys)
    further = [FurtherTable(stack, wanted, times) for stack in stacks if wanted and stack is not listing]
    # Columns that only have a usual name are read beside the named ones if a further table is matched by them.
    names = max([times.names_in(listing[0]), *(table.visit_names for table in further)], key=len)
    by_subject = grouped((scan.subject, scan) for scan in wanted)
    scans = []
    visits = []
    for scan, rows in listed.items():
        row = rows[0]
        is_wanted = scan in wanted
        has_sessions = is_wanted and len(by_subject[scan.subject]) > 1 and row.table.has(*files.settings.visit)
        time = VisitTime()
        if has_sessions or (is_wanted and (files.follows_up or any(table.visit_names for table in further))):
            time = times.of(row, names)
        elif by_subject[scan.subject]:
            with suppress(InputError):  # little depends on it
                time = times.of(row, names)
        scans.append(_in_session(scan, row, times) if has_sessions else scan)
        scans[-1] = scans[-1]._replace(time=time)
        visits += [Visit(scan.subject, row, Reach.NONE, time, scan.name) for row in rows if row not in repeats]
        for rank, table in enumerate(further, start=1):
            if table.is_by_scan and (is_wanted or files.follows_up):
                visits += [Visit(scan.subject, own, Reach.NONE, time, scan.name, rank) for own in table.of(scan, row)]
    for rank, table in enumerate(further, start=1):
        visits += table.visits(rank)
    if files.follows_up:
        by_scan = [listing, *(table.stack for table in further if table.is_by_scan)]
        taken = repeats.union(visit.row for visit in visits)
        visits += _without_scans([row for stack in by_scan for row in rows_of(stack) if row not in taken], scans, times)
    return Study(
        tables,
        *frames(scans, visits),
        label_by_column,
        list(filter(None, [keys.label])),
        also_read=[keys.subject],
        joined_by={part: table.key for table in further for part in table.stack},
        repeats=repeats,
        names_give_order=not files.settings.visit,
    )


def _lists_scans(files: StudyFiles, keys: KeyColumns, stack: Stack) -> tuple[bool, ...]:
    """The greatest is the table that does."""
    table = stack[0]
    has_subject = table.has(*keys.subject)
    has_label = table.has(*filter(None, [keys.label]))
    if keys.scan:
        return table.has(keys.scan), has_subject, has_label
    if not files.follows_up:
        return has_subject, has_label
    # The table with the labels has a row for each visit.
    names = [value_key(row.text(*keys.subject)) for row in rows_of(stack) if row.cell(*keys.subject)]
    return has_subject, len(set(names)) == len(names), table.has(*files.settings.visit or USUAL_TIMES), has_label


def _named_scans(files: StudyFiles, keys: KeyColumns, listing: Stack) -> dict[Scan, Rows]:
    """Each scan with its images, and the rows that name it."""
    subject = next(filter(listing[0].has, keys.subject), keys.subject[0])
    listing[0].require(subject)
    column = keys.scan or subject
    by_name = grouped((row.text(column).casefold(), row) for row in rows_of(listing) if row.cell(column))
    named = {rows[0].text(column): rows for rows in by_name.values()}
    images = images_by_name(files.images, named, files.root)
    spellings = {}
    if subject != column:
        spellings = _spellings(subject, [rows[0] for rows in named.values()], [named[name][0] for name in images])
    scans: dict[Scan, Rows] = {}
    for name, rows in named.items():
        scan = Scan("", images[name].name, images[name].images) if name in images else Scan("", name)
        owner = scan.name if subject == column else spellings.get(rows[0].text(subject).casefold(), "")
        if scan.images and not owner:
            raise InputError(f"{rows[0]}: {subject} is empty, so the scan {scan.name!r} is no one's. Fill it in.")
        scans[scan._replace(subject=keys.subject_of(owner))] = rows
    return scans


def _spellings(subject: str, rows: Rows, with_images: Rows) -> dict[str, str]:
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


def _refuse_disagreement(files: StudyFiles, keys: KeyColumns, scan: Scan, first: SourceRow, others: Rows) -> None:
    """Rows that list the same scan must agree, or the result would depend on their order."""
    times = files.settings.visit or USUAL_TIMES
    for row in others:
        if files.follows_up and not keys.scan and any(row.text(name) != first.text(name) for name in times):
            raise InputError(
                f"{first}: {scan.name!r} has several visits, and nothing says at which the scan was taken. Add a "
                "column with the scan's name in that visit's row alone, and name it with `scan:`; or add a table with "
                "a row for each subject and the scan's date or visit."
            )
        for key in first.table.columns:
            values = {value_key(one.written(key)) for one in (first, row)}
            if len(values) > 1 and not values <= MISSING and not re.fullmatch(r"unnamed:\d+|index", key):
                raise contradiction(first, row, f"the scan {scan.name!r}", key)


def _described(scans: dict[Scan, Rows]) -> dict[Scan, Rows]:
    """With the kinds that an archive's list describes. A study in which none is a plain T1 is taken as it is."""
    kinds = {scan: kind_described(_description(rows[0])) for scan, rows in scans.items() if _description(rows[0])}
    has_plain = not all(kinds.get(scan, scan.kind).unusable for scan in scans if scan.images)
    described = {}
    for scan, rows in scans.items():
        scan = scan._replace(kind=kinds.get(scan, scan.kind))
        if has_plain and scan.images:
            scan = scan._replace(left_out=scan.kind.unusable)
        described[scan] = rows
    return described


def _description(row: SourceRow) -> str:
    if row.table.has("Image Data ID", "Image ID"):  # elsewhere, a Description may be of the subject
        return row.text("Series Description", "Description")
    return row.text("Series Description")


def _in_session(scan: Scan, row: SourceRow, times: Times) -> Scan:
    """Scans of one visit are its versions. Lone pictures are not, since a table may have a row for each slice."""
    columns = times.columns(row.table, times.files.settings.visit)
    time = columns.time_of(row)
    is_lone_picture = len(scan.images) == 1 and scan.images[0].is_picture
    if is_lone_picture or columns.has_only_years or time == VisitTime():
        return scan
    scan = scan._replace(session=str(time.date or time.code))
    if _description(row):
        return scan
    return scan._replace(kind=min(kind_of(image, scan.subject) for image in scan.images))


def _without_scans(rows: Rows, scans: Sequence[Scan], times: Times) -> Iterator[Visit]:
    """For progression: the visits at which a scanned subject had no scan."""
    subjects = {value_key(scan.subject): scan.subject for scan in scans if scan.images}
    for row in rows:
        subject = subjects.get(value_key(times.keys.subject_of(row.text(*times.keys.subject))))
        if subject and not times.files.excludes(subject):
            yield Visit(subject, row, Reach.NONE, times.of(row, times.names_in(row.table)))
