"""BIDS, and Clinica's CAPS, which keeps BIDS's names for scans that are already in MNI space."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from alzray.cohort.images.choice import ImageKind, kind_of
from alzray.cohort.images.files import ImageFile
from alzray.cohort.meanings import AGE, feature_named, is_recognised
from alzray.cohort.names import column_key, value_key
from alzray.cohort.studies.first_visit import set_later_visits_aside
from alzray.cohort.studies.own_study import label_by_column
from alzray.cohort.studies.study import ListedScan, StudyColumn, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.files import TableRequest, read_table
from alzray.cohort.tables.joined import JoinedRows
from alzray.cohort.tables.keys import find_key
from alzray.cohort.tables.table import SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.codes import VisitCode, visit_code
from alzray.cohort.visits.times import VisitColumns, VisitTime, rows_around

SUBJECT = "participant_id"
SESSION = ("session_id", "session", "visit_id", "visit", "VISCODE")
DATE = ("acq_time", "examination_date", "date")
AGE_AT_BASELINE = "age_bl"  # Clinica's
# The first that is there.
LABELS = ("diagnosis", "dx", "label", "cdr_global", "cdr", "group", "diagnosis_bl", "diagnosis_sc")

_BIDS = re.compile(r"(sub-[^/]+)/(?:(ses-[^/]+)/)?anat/[^/]*_T1w\.nii(\.gz)?")
_CAPS = re.compile(r"(?:subjects/)?(sub-[^/]+)/(ses-[^/]+)/t1_linear/[^/]*space-MNI[^/]*_T1w\.nii(\.gz)?")


@dataclass(frozen=True)
class _Layout:
    pattern: re.Pattern[str]
    example: str
    in_mni: bool


@dataclass
class _Subject:
    # A subject without sessions has the session None.
    images: dict[VisitCode | None, list[ImageFile]] = field(default_factory=lambda: defaultdict(list))
    by_session: dict[VisitCode | None, list[SourceRow]] = field(default_factory=lambda: defaultdict(list))
    dated: list[SourceRow] = field(default_factory=list)  # with a date, but no session
    undated: list[SourceRow] = field(default_factory=list)


def read_bids(files: StudyFiles) -> StudyContents:
    layout = _Layout(_BIDS, "sub-01/ses-1/anat/sub-01_ses-1_T1w.nii.gz", in_mni=False)
    return _read(files, layout, list(_tables_in(files.root)))


def read_caps(files: StudyFiles) -> StudyContents:
    example = "subjects/sub-01/ses-M000/t1_linear/…_space-MNI152NLin2009cSym_desc-Crop_res-1x1x1_T1w.nii.gz"
    return _read(files, _Layout(_CAPS, example, in_mni=True), list(files.root.glob("participants.tsv")))


def _tables_in(folder: Path) -> Iterator[Path]:
    for pattern in ("participants.tsv", "sessions.tsv", "sub-*/sub-*_sessions.tsv", "phenotype/*.tsv"):
        yield from sorted(folder.glob(pattern))


def _read(files: StudyFiles, layout: _Layout, paths: list[Path]) -> StudyContents:
    subjects: dict[str, _Subject] = defaultdict(_Subject)
    for image in files.images:
        if found := layout.pattern.fullmatch(str(image)):
            subjects[found[1]].images[visit_code(found[2]) if found[2] else None].append(image)
    if not subjects:
        raise files.error("images", f"{files.root} holds no scan such as {layout.example}. Check `images:`.")

    for path in files.listed:
        # A listed participants.tsv brings its other tables along, as when CAPS borrows them from its BIDS folder.
        paths += [path, *_tables_in(path.parent)] if path.name == "participants.tsv" else [path]
    tables = files.read_tables([SUBJECT, SESSION[0]], paths=paths) if paths or not files.labelled else None
    if tables is None:
        raise files.error("table", f"{files.root} has no participants.tsv, and 'table' is missing. Add a table.")
    files.optional_tables += filter(_is_phenotype, tables)
    main = [table for table in tables if not _is_phenotype(table) or table.path in files.listed]
    label = files.settings.label.column or _usual_label(main) or _usual_label(tables)
    if not label:
        files.go_without_diagnoses()
    if files.labelled and not label:
        files.require(LABELS[0], "Name the column of diagnoses with `label:` in the cohort file.")

    by_key: dict[str, list[_Subject]] = defaultdict(list)
    for name, subject in subjects.items():
        by_key[_subject_key(name)].append(subject)
    numbers_are_days = files.settings.window_days is not None
    visit_names = files.settings.visit or DATE
    columns = {table: VisitColumns(table, visit_names, numbers_are_days=numbers_are_days) for table in tables}
    for table in tables:
        _sort_rows(files, columns[table], by_key)

    headers = {column_key(name): name for table in tables for name in table.header if is_recognised(name)}
    usual = {feature_named(name).meaning: name for _, name in sorted(headers.items(), reverse=True)}
    own_columns = []
    if AGE.meaning not in usual and files.has(AGE_AT_BASELINE):
        usual[AGE.meaning] = AGE_AT_BASELINE
        own_columns.append(StudyColumn(replace(AGE, name=AGE_AT_BASELINE)))
    scans = []
    for name, subject in subjects.items():
        scans += _scans(files, layout, name, subject, columns, label, needs_age=bool(own_columns))
    return StudyContents(
        scans,
        own_columns,
        label_by_column(files, scans, label),
        usual_features=[usual[meaning] for meaning in sorted(usual)],
    )


def _is_phenotype(table: SourceTable) -> bool:
    return table.path.parent.name == "phenotype"


def _usual_label(tables: list[SourceTable]) -> str | None:
    return next((name for name in LABELS if any(table.has(name) for table in tables)), None)


def _subject_key(name: str) -> str:
    return value_key(re.sub(r"^sub-", "", name, flags=re.IGNORECASE))


def _sort_rows(files: StudyFiles, columns: VisitColumns, subjects: dict[str, list[_Subject]]) -> None:
    table = columns.table
    folder = table.path.parent.name
    owner = folder if table.path.name.endswith("_sessions.tsv") and folder.startswith("sub-") else ""
    key = next((name for name in (SUBJECT, *files.settings.subject) if table.has(name)), None)
    if owner:
        table.require(SESSION[0])
    elif not key:
        key = find_key(table, lambda text: _subject_key(text) in subjects)
        if not key and not _is_phenotype(table):
            raise no_such_column(SUBJECT, [table])
    sessions = SESSION[:1] if table.path.name == "participants.tsv" else SESSION
    is_dated = columns.has_dates and table.path.name != "participants.tsv"
    table.has_visits = table.has(*sessions) or is_dated
    for row in table.rows:
        name = (row.text(key) if key else "") or owner
        for subject in subjects.get(_subject_key(name), ()):
            if session := row.text(*sessions):
                subject.by_session[visit_code(session)].append(row)
            elif is_dated:
                subject.dated.append(row)
            else:
                subject.undated.append(row)


def _scans(
    files: StudyFiles,
    layout: _Layout,
    name: str,
    subject: _Subject,
    columns: dict[SourceTable, VisitColumns],
    label: str | None,
    *,
    needs_age: bool,
) -> list[ListedScan]:
    """A scan for each image. Those of one session are versions of one scan."""
    times = {}
    for session in dict.fromkeys([*subject.images, *subject.by_session]):
        rows = JoinedRows.of(subject.by_session.get(session, []))
        times[session] = _time(session, [columns[row.table].time_of(row) for row in rows])
    visits = [(times[session], row) for session, rows in subject.by_session.items() for row in rows]
    dated = [(columns[row.table].time_of(row), row) for row in subject.dated]

    window = files.settings.window
    scans = []
    for session, images in subject.images.items():
        time = times[session]
        if time.date is None and (dated or len(subject.images) > 1):
            time = replace(time, date=_acquired(images[0]))
        own_rows = subject.by_session.get(session, [])
        if session is None:  # scans without sessions, and a table with them: only one visit can be meant
            own_rows = [row for _, row in visits] if len(subject.by_session) == 1 else []
        record = JoinedRows.of(own_rows) + rows_around(time, visits + dated, window, by_elapsed=True)
        if time.date is None and len(subject.images) == 1:
            record += JoinedRows.of(subject.dated)
        record += JoinedRows.of(row for row in subject.undated if not _is_phenotype(row.table))
        record += JoinedRows.of(subject.undated)  # a test's own `age` gives way to that of participants.tsv

        folders = layout.pattern.fullmatch(str(images[0]))
        scan_name = f"{name}_{folders[2]}" if folders and folders[2] else name
        for image in images:
            kind = _kind(image, layout)
            scan = ListedScan(name, scan_name, record, (image,), in_mni=layout.in_mni, time=time, kind=kind)
            scan.session = scan_name
            scan.left_out = kind.unusable
            scan.is_after_baseline = time.is_after_baseline(times.values(), window)
            if files.follows_up and files.wanted([scan]):
                others = {row: visit for visit, row in visits + dated if row not in own_rows}
                set_later_visits_aside(files, scan, time, others, list(filter(None, [label])))
            if needs_age and files.wanted([scan]):
                scan.known[AGE.meaning] = _age(scan, list(times.values()))
            scans.append(scan)
    return scans


def _time(session: VisitCode | None, in_tables: list[VisitTime]) -> VisitTime:
    """What the tables say comes before the session's name."""
    date = next((time.date for time in in_tables if time.date is not None), session.date if session else None)
    return VisitTime(date, next((time.code for time in in_tables if time.code), session))


def _acquired(image: ImageFile) -> float | None:
    """The date that the session's scans.tsv gives."""
    for path in sorted(image.path.parents[1].glob("sub-*_scans.tsv")):
        if b"acq_time" in path.read_bytes():
            rows = read_table(path, TableRequest(["filename", "acq_time"])).rows
            return min((cell.day() for row in rows if (cell := row.cell("acq_time"))), default=None)
    return None


def _kind(image: ImageFile, layout: _Layout) -> ImageKind:
    kind = kind_of(image)
    if layout.in_mni and "desc-Crop" in image.stem:  # Clinica writes each scan twice, and means this one for models
        return replace(kind, corrections=kind.corrections - 1)
    return kind


def _age(scan: ListedScan, visits: list[VisitTime]) -> float | None:
    """The age at baseline, and the time since."""
    age = scan.record.number(AGE_AT_BASELINE)
    time = scan.time
    if age is None:
        return None
    if time.elapsed is not None:
        return round(age + time.elapsed / 365.25, 2)
    if not any(visit.precedes(time) for visit in visits):
        return None if scan.is_after_baseline else age
    dates = [visit.date for visit in visits if visit.date is not None]
    return round(age + (time.date - min(dates)) / 365.25, 2) if time.date is not None and dates else None
