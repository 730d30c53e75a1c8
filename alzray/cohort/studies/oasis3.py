"""OASIS-3: a CSV per form or the older ADRC export, and scans that are never on a visit's day."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from alzray.cohort.causes import OTHER_DEMENTIA, Cause, cause_of
from alzray.cohort.cohort import Feature
from alzray.cohort.images.choice import kind_of
from alzray.cohort.images.files import ImageFile
from alzray.cohort.labels import CLASSES
from alzray.cohort.meanings import AGE, CDR, MMSE, SEX, feature_named
from alzray.cohort.studies.first_visit import set_later_visits_aside
from alzray.cohort.studies.oasis import CDR_NOTE
from alzray.cohort.studies.study import ListedScan, StudyColumn, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.studies.units import KG_PER_POUND, apoe4_alleles
from alzray.cohort.tables.joined import JoinedRows
from alzray.cohort.tables.keys import find_key
from alzray.cohort.tables.table import Cell, SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.codes import after_days
from alzray.cohort.visits.times import VisitTime

SUBJECT = "OASISID"
DAY = "days_to_visit"
SESSION = "OASIS_session_label"
RATING = ("CDRTOT", "CDR")
FAQ_ITEMS = ("BILLS", "TAXES", "SHOPPING", "GAMES", "STOVE", "MEALPREP", "EVENTS", "PAYATTN", "REMDATES", "TRAVEL")
SYMPTOMS = ("DEL", "HALL", "AGIT", "DEPD", "ANX", "ELAT", "APA", "DISN", "IRR", "MOT", "NITE", "APP")
COLUMNS = (
    StudyColumn(AGE, ("age at visit",)),
    StudyColumn(SEX, ("GENDER", "M/F")),
    StudyColumn(Feature("Education", "education", unit="years"), ("EDUC",)),
    StudyColumn(feature_named("APOE4"), ("APOE",)),
    StudyColumn(Feature("Weight", "weight", unit="kg")),
    StudyColumn(MMSE),
    StudyColumn(feature_named("FAQ")),
    StudyColumn(feature_named("GDS")),
    StudyColumn(feature_named("NPI-Q")),
    StudyColumn(CDR, ("CDRTOT",)),
)
CREDIT = (
    "Data were provided by OASIS-3: Longitudinal Multimodal Neuroimaging: Principal Investigators: T. Benzinger, "
    "D. Marcus, J. Morris; NIH P30 AG066444, P50 AG00561, P30 NS09857781, P01 AG026276, P01 AG003991, R01 AG043434, "
    "UL1 TR000448, R01 EB009352."
)

_SCAN = re.compile(r"(OAS3\d{4})(?:_MR_|_Freesurfer\d*_|[_/]sess?-)d(\d+)", re.IGNORECASE)
_SUBJECT = re.compile(r"(?:sub-)?(OAS3\d{4})", re.IGNORECASE)
_VISIT = re.compile(r"(?:sub-)?OAS3\d{4}_\w*?[_-]d(-?\d+)(_.*)?", re.IGNORECASE)


@dataclass
class _Oasis3Rows:
    by_scan: dict[float, list[SourceRow]] = field(default_factory=lambda: defaultdict(list))  # by its day
    visits: list[tuple[float, SourceRow]] = field(default_factory=list)
    undated: list[SourceRow] = field(default_factory=list)

    def around(self, day: int, window: float) -> JoinedRows:
        near = JoinedRows.of(self.by_scan[day]) + JoinedRows.around(day, self.visits, window)
        return (near + JoinedRows.of(self.undated)).with_lasting(JoinedRows.around(day, self.visits, math.inf))


def read(files: StudyFiles) -> StudyContents:
    names = [name for column in COLUMNS for name in column.names]
    expected = [SUBJECT, DAY, SESSION, "subject_id", "Subject", "AgeatEntry", "dx1", *names, *FAQ_ITEMS, *SYMPTOMS]
    tables = files.read_tables(expected)
    own_label = files.settings.label.column
    advice = "Add form B4, OASIS3_UDSb4_cdr.csv, under `table:`."
    if files.labelled and own_label:
        files.require(own_label)
    elif files.labelled:
        if not files.has(*RATING):
            files.require(RATING[0], advice)
        files.require("dx1", advice)

    sessions = _sessions(files)
    rows = {subject: _Oasis3Rows() for subject, _ in sessions}
    for table in tables:
        _sort_rows(table, rows)
    window = files.settings.window
    scans = []
    for (subject, day), images in sessions.items():
        name = f"{subject}_MR_d{day:04}"
        record = rows[subject].around(day, window)
        for run in _runs(images):
            kind = kind_of(run[0], subject)
            scan = ListedScan(subject, name, record, run, session=name, kind=kind, left_out=kind.unusable)
            scan.time = VisitTime(code=after_days(day))
            scan.is_after_baseline = day > window
            scans.append(scan)
            if files.wanted([scan]):
                if files.follows_up:
                    visits = {row: VisitTime(code=after_days(when)) for when, row in rows[subject].visits}
                    set_later_visits_aside(files, scan, scan.time, visits, list(filter(None, [own_label])))
                _label(files, scan)
                _derive(files, scan, day)
    notes = [f"A scan takes its label and scores from the nearest visit within {window} days."]
    if not files.grouping:
        notes.append(f"{CDR_NOTE} AD also needs a diagnosis of Alzheimer's in dx1.")
    sex_codes = {"1": "M", "2": "F"}
    return StudyContents(scans, COLUMNS, ("CDRTOT",), CLASSES, sex_codes=sex_codes, notes=notes, credit=CREDIT)


def _sort_rows(table: SourceTable, rows: dict[str, _Oasis3Rows]) -> None:
    """Every export names its columns differently, but a label such as OAS30001_UDSb4_d0129 holds subject and day."""
    session = SESSION if table.has(SESSION) else find_key(table, lambda text: bool(_VISIT.fullmatch(text)))
    subject = SUBJECT if table.has(SUBJECT) else session or find_key(table, lambda text: bool(_SUBJECT.match(text)))
    if not subject:
        raise no_such_column(SUBJECT, [table], "No other column names subjects such as OAS30001.")
    if table.has(*RATING) and not session:
        table.require(DAY)
    table.has_visits = bool(session) or table.has(DAY)
    for row in table.rows:
        found = _SUBJECT.match(row.text(subject))
        own = rows.get(found[1].upper()) if found else None
        if own is None:
            continue
        label = row.text(session) if session else ""
        day = row.number(DAY)
        if day is None and (visit := _VISIT.fullmatch(label)):
            day = float(visit[1])
        if not table.has_visits:
            own.undated.append(row)
        elif day is not None and _SCAN.match(label):
            own.by_scan[day].append(row)
        elif day is not None:
            own.visits.append((day, row))


def _sessions(files: StudyFiles) -> dict[tuple[str, int], list[ImageFile]]:
    sessions = defaultdict(list)
    for image in files.images:
        if found := _SCAN.search(str(image)):
            sessions[found[1].upper(), int(found[2])].append(image)
    if not sessions:
        raise files.error(
            "images",
            f"no path in {files.root} names an OASIS-3 session such as OAS30001_MR_d0129. "
            f"One that is there is {files.images[0]}. Keep the download's own names.",
        )
    return sessions


def _runs(images: list[ImageFile]) -> list[tuple[ImageFile, ...]]:
    """Each volume is a run, and so is each folder of pictures."""
    runs = defaultdict(list)
    for image in images:
        runs[image.parts[:-1] if image.is_picture else image.parts].append(image)
    return [tuple(run) for run in runs.values()]


def _label(files: StudyFiles, scan: ListedScan) -> None:
    rating = files.label_by_rating(scan, *RATING)
    if rating is None:
        scan.unlabelled += f" within {files.settings.window} days"
        return
    is_dementia = scan.stage in ("mild", "moderate") and not files.settings.label.column
    if is_dementia and cause_of(rating, scan.record) is not Cause.ALZHEIMERS:
        scan.remove_label(OTHER_DEMENTIA if rating.row.cell("dx1") else "a dementia with no dx1")


def _derive(files: StudyFiles, scan: ListedScan, day: int) -> None:
    record = scan.record
    if (at_entry := record.number("AgeatEntry")) is not None:
        scan.known["age"] = round(at_entry + day / 365.25, 2)
    if files.has("WEIGHT"):
        pounds = record.number("WEIGHT")
        scan.known["weight"] = None if pounds is None else round(pounds * KG_PER_POUND, 2)
    if files.has("APOE"):
        genotype = record.cell("APOE")
        scan.known["APOE4 alleles"] = apoe4_alleles(genotype) if genotype else None
    if files.has(FAQ_ITEMS[0]):
        scan.known["FAQ"] = _nearest_total(record, FAQ_ITEMS[0], _faq)
    if files.has("DELSEV"):
        scan.known["NPI-Q"] = _nearest_total(record, "DELSEV", _npiq)


def _nearest_total(record: JoinedRows, marker: str, total: Callable[[JoinedRows], float | None]) -> float | None:
    for group in record.groups:
        is_that_form = group.only is None and group.rows[0].table.has(marker)
        if is_that_form and (value := total(JoinedRows((group,)))) is not None:
            return value
    return None


def _item(cell: Cell | None) -> float | None:
    """8 is "does not apply", which adds nothing, and 9 is "unknown"."""
    if cell is None or cell.number() == 9:
        return None
    if cell.number() == 8:
        return 0
    if not 0 <= cell.number() <= 3:
        raise cell.error("but it runs from 0 to 3. Correct it, or list it under `missing:`.")
    return cell.number()


def _total(items: list[float | None]) -> float | None:
    return None if None in items else float(sum(filter(None, items)))


def _faq(visit: JoinedRows) -> float | None:
    visit.all_rows[0].table.require(*FAQ_ITEMS)
    return _total([_item(visit.cell(item)) for item in FAQ_ITEMS])


def _npiq(visit: JoinedRows) -> float | None:
    """The severities of the symptoms that are present."""
    visit.all_rows[0].table.require(*(f"{symptom}SEV" for symptom in SYMPTOMS))
    return _total([0 if visit.number(symptom) == 0 else _item(visit.cell(f"{symptom}SEV")) for symptom in SYMPTOMS])
