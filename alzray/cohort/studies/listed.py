"""Tables that a user describes → a study: one table lists the scans, and the others add to it."""

import re
from collections import Counter
from collections.abc import Mapping

from alzray.cohort.images.choice import kind_described, kind_of
from alzray.cohort.images.files import NamedImages, images_by_name
from alzray.cohort.labelling import label_by_column
from alzray.cohort.names import column_key, grouped, value_key
from alzray.cohort.studies.listed_keys import Keys, Names
from alzray.cohort.study import Reach, Scan, Study, Visit, frames
from alzray.cohort.study_files import Tables
from alzray.cohort.tables.record import Rows, contradiction
from alzray.cohort.tables.table import MISSING, SourceRow, SourceTable
from alzray.cohort.visits.times import USUAL_TIMES, VisitTime
from alzray.errors import InputError

Stack = list[SourceTable]  # tables with the same columns, which are read as one


def read_listed(tables: Tables, keys: Keys) -> Study:
    """A scan for each name in the table that lists them, and a visit for each row of its subject in any table."""
    files = keys.files
    tables.require(keys.scan, *keys.subject, *keys.settings.visit)
    stacks = list(grouped((table.columns, table) for table in tables.clinical).values())
    listing = max(stacks, key=lambda stack: _lists_scans(keys, stack))
    listed = _named_scans(keys, listing)
    wanted = {scan: rows[0] for scan, rows in listed.items() if files.wants(scan)}
    repeats = {_checked_repeat(keys, scan, wanted[scan], row) for scan in wanted for row in listed[scan][1:]}

    visits: list[Visit] = []
    joined_by = {}
    matched_by: Names = ()
    ranks = dict.fromkeys(listing, 0)  # of the tables whose rows describe scans
    scan_of = {row: scan for scan in listed for row in listed[scan]}
    for rank, stack in enumerate((stack for stack in stacks if wanted and stack is not listing), start=1):
        column, is_by_scan = keys.join_column(stack, listing[0], list(wanted))
        joined_by.update(dict.fromkeys(stack, column))
        rows = grouped((value_key(row.text(column)), row) for table in stack for row in table.rows if row.cell(column))
        if is_by_scan:
            ranks |= dict.fromkeys(stack, rank)
            for scan in listed if files.follows_up else wanted:
                own = rows[value_key(listed[scan][0].text(keys.scan))] or rows[value_key(scan.name)]
                scan_of |= dict.fromkeys(own, scan)
        else:
            is_second = keys.is_second_id(column, listing[0])
            ids = {(scan.subject, row.text(column) if is_second else scan.subject) for scan, row in wanted.items()}
            owned = [(subject, row) for subject, name in sorted(ids) for row in rows[value_key(name)]]
            names = keys.matching_names(stack[0], listing[0], has_several=len(dict(owned)) < len(owned))
            matched_by = max(matched_by, names, key=len)
            visits += [_subjects_visit(keys, subject, row, names, rank) for subject, row in owned]

    scans = _with_times(keys, listed, wanted, matched_by)
    subjects = {value_key(scan.subject): scan.subject for scan in wanted}
    for row in (row for table in ranks for row in table.rows if row not in repeats):
        if row in scan_of:
            scan = scans[scan_of[row]]
            visits.append(Visit(scan.subject, row, Reach.NONE, scan.time, scan.name, ranks[row.table]))
        elif files.follows_up:  # a visit without a scan
            subject = subjects.get(value_key(keys.subject_of(row.text(*keys.subject))))
            if subject:
                visits.append(Visit(subject, row, Reach.NONE, keys.time_of(row)))
    return Study(
        tables,
        *frames(scans.values(), visits),
        label_by_column,
        list(filter(None, [keys.label])),
        also_read=[keys.subject],
        joined_by=joined_by,
        repeats=repeats,
        lasting_from="any",
        names_give_order=not keys.settings.visit,
    )


def _lists_scans(keys: Keys, stack: Stack) -> tuple[bool, ...]:
    """The greatest is the table that does."""
    has = stack[0].has
    if keys.scan or not keys.files.follows_up:
        return has(keys.scan), has(*keys.subject), has(keys.label)
    # The table with the labels has a row for each visit.
    names = [value_key(row.text(*keys.subject)) for table in stack for row in table.rows if row.cell(*keys.subject)]
    return has(*keys.subject), len(set(names)) == len(names), has(*keys.settings.visit or USUAL_TIMES), has(keys.label)


def _named_scans(keys: Keys, listing: Stack) -> dict[Scan, Rows]:
    """Each scan with its images and the kind that its description gives, and the rows that name it."""
    subject = max(keys.subject, key=listing[0].has)
    listing[0].require(subject)
    column = keys.scan or subject
    by_name = grouped((row.text(column).casefold(), row) for table in listing for row in table.rows if row.cell(column))
    firsts = {rows[0].text(column): rows[0] for rows in by_name.values()}
    images = images_by_name(keys.files.images, firsts, keys.files.root)
    spellings = {}
    if subject != column:
        spellings = _spellings(subject, list(firsts.values()), [firsts[name] for name in images])
    # A study in which no series is a plain T1 is taken as it is.
    has_plain = not all(kind_described(_description(firsts[name])).unusable for name in images)
    scans: dict[Scan, Rows] = {}
    for name, row in firsts.items():
        found = images.get(name, NamedImages(name, ()))
        owner = found.name if subject == column else spellings.get(row.text(subject).casefold(), "")
        if found.images and not owner:
            raise InputError(f"{row}: {subject} is empty, so the scan {found.name!r} is no one's. Fill it in.")
        scan = Scan(keys.subject_of(owner), found.name, found.images, kind=kind_described(_description(row)))
        if has_plain and found.images:
            scan = scan._replace(left_out=scan.kind.unusable)
        scans[scan] = by_name[name.casefold()]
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


def _description(row: SourceRow) -> str:
    if row.table.has("Image Data ID", "Image ID"):  # elsewhere, a Description may be of the subject
        return row.text("Series Description", "Description")
    return row.text("Series Description")


def _checked_repeat(keys: Keys, scan: Scan, first: SourceRow, row: SourceRow) -> SourceRow:
    """A further row that lists a scan. It must agree with the first, or the result would depend on their order."""
    times = keys.settings.visit or USUAL_TIMES
    if keys.files.follows_up and not keys.scan and any(row.text(name) != first.text(name) for name in times):
        raise InputError(
            f"{first}: {scan.name!r} has several visits, and nothing says at which the scan was taken. Add a column "
            "with the scan's name in that visit's row alone, and name it with `scan:`; or add a table with a row for "
            "each subject and the scan's date or visit."
        )
    for key in first.table.columns:
        values = {value_key(one.written(key)) for one in (first, row)}
        if len(values) > 1 and not values <= MISSING and not re.fullmatch(r"unnamed:\d+|index", key):
            raise contradiction(first, row, f"the scan {scan.name!r}", key)
    return row


def _subjects_visit(keys: Keys, subject: str, row: SourceRow, names: Names, rank: int) -> Visit:
    """A row of a table that joins by the subject, and by the visit too if there are `names` to match."""
    columns = keys.columns(row.table, names or keys.time_names(row.table))
    if names:
        counts_days = keys.settings.window_days is not None or "day" in " ".join(map(column_key, columns.codes))
        return Visit(subject, row, Reach.WINDOW if counts_days else Reach.VISIT, keys.time_of(row, names), rank=rank)
    if keys.files.follows_up and (columns.has_dates or columns.codes or row.table.has(keys.days)):
        return Visit(subject, row, time=keys.time_of(row), rank=rank)
    return Visit(subject, row, rank=rank)


def _with_times(
    keys: Keys, listed: Mapping[Scan, Rows], wanted: Mapping[Scan, SourceRow], matched_by: Names
) -> dict[Scan, Scan]:
    """Each scan with its time, read from the columns by which further tables are matched too, and its session."""
    counts = Counter(scan.subject for scan in wanted)
    scans = {}
    for scan, (row, *_) in listed.items():
        has_sessions = counts[scan.subject] > 1 and row.table.has(*keys.settings.visit)
        try:
            time = keys.time_of(row, max(keys.time_names(row.table), matched_by, key=len))
        except InputError:
            if scan in wanted and (has_sessions or matched_by or keys.files.follows_up):
                raise
            time = VisitTime()  # little depends on it
        scans[scan] = scan._replace(time=time)
        if has_sessions and scan in wanted:
            scans[scan] = _in_session(keys, scans[scan], row)
    return scans


def _in_session(keys: Keys, scan: Scan, row: SourceRow) -> Scan:
    """Scans of one visit are its versions. Lone pictures are not, since a table may have a row for each slice."""
    columns = keys.columns(row.table, keys.settings.visit)
    time = columns.time_of(row)
    when = time.date or time.code
    if not when or columns.has_only_years or (len(scan.images) == 1 and scan.images[0].is_picture):
        return scan
    if not _description(row):
        scan = scan._replace(kind=min(kind_of(image, scan.subject) for image in scan.images))
    return scan._replace(session=str(when))
