"""OASIS-3: a CSV per form or the older ADRC export, and scans that are never on a visit's day."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from alzray.cohort.causes import ALZHEIMERS, OTHER_DEMENTIA, cause_in, find_cause
from alzray.cohort.images.choice import kind_of
from alzray.cohort.labelling import label_by_rating
from alzray.cohort.labels import CDR_NOTE, CLASSES, Label
from alzray.cohort.names import grouped
from alzray.cohort.study import (
    KG_PER_POUND,
    Reach,
    Scan,
    ScanRow,
    Study,
    Visit,
    VisitRow,
    apoe4_alleles,
    frames,
    known_column,
)
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.tables.keys import find_key
from alzray.cohort.tables.record import JoinedRows
from alzray.cohort.tables.table import Cell, SourceTable, no_such_column
from alzray.cohort.visits.codes import after_days
from alzray.cohort.visits.times import VisitTime

SUBJECT = "OASISID"
DAY = "days_to_visit"
SESSION = "OASIS_session_label"
RATING = ("CDRTOT", "CDR")
FAQ_ITEMS = ("BILLS", "TAXES", "SHOPPING", "GAMES", "STOVE", "MEALPREP", "EVENTS", "PAYATTN", "REMDATES", "TRAVEL")
SYMPTOMS = ("DEL", "HALL", "AGIT", "DEPD", "ANX", "ELAT", "APA", "DISN", "IRR", "MOT", "NITE", "APP")
CREDIT = (
    "Data were provided by OASIS-3: Longitudinal Multimodal Neuroimaging: Principal Investigators: T. Benzinger, "
    "D. Marcus, J. Morris; NIH P30 AG066444, P50 AG00561, P30 NS09857781, P01 AG026276, P01 AG003991, R01 AG043434, "
    "UL1 TR000448, R01 EB009352."
)

_SCAN = re.compile(r"(?i)(OAS3\d{4})(?:_MR_|_Freesurfer\d*_|[_/]sess?-)d(\d+)")
_SCAN_NAME = "{}_MR_d{:04g}"
_SUBJECT = re.compile(r"(?i)(?:sub-)?(OAS3\d{4})")
_VISIT = re.compile(r"(?i)(?:sub-)?OAS3\d{4}_\w*?[_-]d(-?\d+)(_.*)?")


def read(files: StudyFiles) -> Study:
    columns = [
        known_column("Age", "age at visit", derive=_age, sources=["AgeatEntry"]),
        known_column("Sex", "GENDER", "M/F"),
        known_column("Education", "EDUC", unit="years"),
        known_column("APOE4", "APOE", derive=_apoe4, sources=["APOE"]),
        known_column("Weight", unit="kg", derive=_weight, sources=["WEIGHT"]),
        known_column("MMSE"),
        known_column("FAQ", derive=partial(_total, FAQ_ITEMS), sources=["BILLS"]),
        known_column("GDS"),
        known_column("NPI-Q", derive=partial(_total, [f"{name}SEV" for name in SYMPTOMS]), sources=["DELSEV"]),
        known_column("CDR", "CDRTOT"),
    ]
    names = [name for column in columns for name in column.headers]
    tables = files.read_tables([SUBJECT, DAY, SESSION, "subject_id", "Subject", "dx1", *names, *FAQ_ITEMS, *SYMPTOMS])
    columns = [column if tables.has(*column.sources) else replace(column, derive=None) for column in columns]
    settings = files.settings
    if files.labelled:
        needed = settings.label.columns or [next(filter(tables.has, RATING), "CDRTOT"), "dx1"]
        tables.require(*needed, otherwise="Add form B4, OASIS3_UDSb4_cdr.csv, under `table:`.")
    scans = list(_scans(files))
    subjects = {scan.subject for scan in scans}
    visits = [visit for table in tables.clinical for visit in _visits(table, subjects)]
    notes = [f"A scan takes its label and scores from the nearest visit within {settings.window} days."]
    if not settings.label.classes:
        notes.append(f"{CDR_NOTE} AD also needs a diagnosis of Alzheimer's in dx1.")
    return Study(
        tables,
        *frames(scans or _without_images(visits), visits),
        _label,
        "CDRTOT",
        columns,
        classes=CLASSES,
        sex_codes={"1": "M", "2": "F"},
        notes=notes,
        credit=CREDIT,
    )


def _scans(files: StudyFiles) -> Iterator[Scan]:
    """A scan for each run of a session: each volume is one, and so is each folder of pictures."""
    runs = grouped(
        ((subject.upper(), int(day), image.parts[:-1] if image.is_picture else image.parts), image)
        for image in files.images
        for subject, day in _SCAN.findall(str(image))[:1]
    )
    if files.has_images and not runs:
        raise files.misnamed("OAS30001_MR_d0129")
    for (subject, day, _), images in runs.items():
        kind = kind_of(images[0], subject)
        time = VisitTime(code=after_days(day))
        yield Scan(subject, _SCAN_NAME.format(subject, day), images, time, kind=kind, left_out=kind.unusable)


def _without_images(visits: Sequence[VisitRow]) -> list[Scan]:
    """The MR sessions that a table of measures names or, without one, the visits with a CDR, or else all visits."""
    days = {visit.scan: int(visit.scan.rpartition("d")[2]) for visit in visits if visit.scan}
    scans = [Scan(name.partition("_")[0], name, time=VisitTime(code=after_days(days[name]))) for name in days]
    timed = [visit for visit in visits if visit.time]
    rated = [visit for visit in timed if visit.row.table.has(*RATING)] or timed
    return scans or sorted({Scan(v.subject, f"{v.subject}_d{v.time.elapsed:04g}", time=v.time) for v in rated})


def _visits(table: SourceTable, scanned: Collection[str]) -> Iterator[Visit]:
    """Every export names its columns differently, but a label such as OAS30001_UDSb4_d0129 holds subject and day."""
    session = SESSION if table.has(SESSION) else find_key(table, _VISIT.fullmatch)
    key = SUBJECT if table.has(SUBJECT) else session or find_key(table, _SUBJECT.match)
    if not key:
        raise no_such_column(SUBJECT, [table], "No other column names subjects such as OAS30001.")
    if table.has(*RATING) and not session:
        table.require(DAY)
    for row in table.rows:
        found = _SUBJECT.match(row.text(key))
        if not found or (scanned and found[1].upper() not in scanned):
            continue
        subject = found[1].upper()
        label = row.text(session)
        day = row.number(DAY)
        in_label = _VISIT.fullmatch(label)
        if day is None and in_label:
            day = float(in_label[1])
        if not session and not table.has(DAY):
            yield Visit(subject, row)
        elif day is not None and _SCAN.match(label):
            yield Visit(subject, row, Reach.NONE, scan=_SCAN_NAME.format(subject, day))
        elif day is not None:
            yield Visit(subject, row, Reach.WINDOW, VisitTime(code=after_days(day)))


def _label(study: Study, scan: ScanRow) -> Label:
    label = label_by_rating(study, scan)
    rating = scan.record.cell(*RATING)
    if not rating and not label.label_cell:
        return label._replace(unlabelled=f"{label.unlabelled} within {study.settings.window} days")
    is_dementia = label.stage in ("mild", "moderate") and not study.settings.label.column
    if is_dementia and cause_in(find_cause(rating, scan.record)) != ALZHEIMERS:
        return Label("", "", rating, OTHER_DEMENTIA if rating.row.cell("dx1") else "a dementia with no dx1")
    return label


def _age(scan: ScanRow) -> float | None:
    at_entry = scan.record.number("AgeatEntry")
    if at_entry is None:
        return scan.record.number("Age", "age at visit")
    return round(at_entry + scan.time.elapsed / 365.25, 2)


def _weight(scan: ScanRow) -> float | None:
    pounds = scan.record.number("WEIGHT")
    return pounds and round(pounds * KG_PER_POUND, 2)


def _apoe4(scan: ScanRow) -> float | None:
    genotype = scan.record.cell("APOE")
    return genotype and apoe4_alleles(genotype)


def _total(items: Sequence[str], scan: ScanRow) -> float | None:
    """The sum of a form's items at the nearest visit that has them all. A symptom that is absent needs no severity."""
    for rows, _ in scan.record.places(items[:1]):
        for item in items:
            rows[0].table.require(item)
        visit = JoinedRows([rows])
        scores = [_score(visit.cell(item)) for item in items if visit.number(item.removesuffix("SEV")) != 0]
        if None not in scores:
            return sum(filter(None, scores))
    return None


def _score(item: Cell | None) -> float | None:
    """8 is "does not apply", which adds nothing, and 9 is "unknown"."""
    if not item or item.number() == 9:
        return None
    if item.number() == 8:
        return 0
    if not 0 <= item.number() <= 3:
        raise item.error("but it runs from 0 to 3. Correct it, or list it under `missing:`.")
    return item.number()
