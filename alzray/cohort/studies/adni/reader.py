"""ADNI's image folders → scans, each labelled by the nearest visit."""

import re
from collections import defaultdict

from alzray.cohort.images.choice import OTHER_KIND, kind_described
from alzray.cohort.images.files import ImageFile
from alzray.cohort.labels import CLASSES, class_named, stage_of_rating
from alzray.cohort.meanings import is_from_baseline
from alzray.cohort.names import column_key
from alzray.cohort.studies.adni.tables import (
    DATE,
    DESCRIPTION,
    DIAGNOSIS,
    ENROLMENT,
    IMAGE,
    MEASURED_IMAGE,
    SUBJECT,
    VISIT,
    AdniTables,
    code_of,
    is_baseline,
    lists_scans,
)
from alzray.cohort.studies.adni.values import COLUMNS, RATING, SOURCES, derive_values
from alzray.cohort.studies.first_visit import set_later_visits_aside
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.joined import JoinedRows
from alzray.cohort.tables.notation import parse_day
from alzray.cohort.tables.table import Cell, SourceRow, SourceTable
from alzray.cohort.visits.codes import visit_code
from alzray.cohort.visits.times import VisitTime
from alzray.errors import InputError

CREDIT = (
    "Data were obtained from the Alzheimer's Disease Neuroimaging Initiative (ADNI), adni.loni.usc.edu. Its data use "
    "agreement gives the acknowledgement that a publication must carry."
)

# DXCHANGE's 4 to 9 are conversions and reversions, and count as where they lead.
_CODES = {"1": "CN", "2": "MCI", "3": "AD", "4": "MCI", "5": "AD", "6": "AD", "7": "CN", "8": "MCI", "9": "CN"}
_SYNONYMS = {"NC": ("cn", "nl", "nc"), "MCI": ("mci",), "AD": ("ad", "dementia")}
_FINER = {"smc", "emci", "lmci"}


def read(files: StudyFiles) -> StudyContents:
    names = [name for column in COLUMNS for name in column.names]
    expected = [*IMAGE, *SUBJECT, *DATE, *DIAGNOSIS, *ENROLMENT, *names, *SOURCES, *VISIT, *DESCRIPTION, MEASURED_IMAGE]
    tables = files.read_tables(expected, missing=("-1", "-4"), day_first=False)
    _check_diagnoses(files, tables)
    images = _images(files)
    index = AdniTables(tables, {_roster_id(subject) for subject, _ in images}, files.settings.subject)
    scans = [_scan(files, index, subject, name, own) for (subject, name), own in images.items()]
    found = {scan.name for scan in scans}
    for name, rows in index.by_image.items():
        if name not in found and (listing := [row for row in rows if lists_scans(row.table)]):
            scans.append(ListedScan(listing[0].text(*SUBJECT), name, JoinedRows.of(listing)))
    notes = [
        f"A scan's label is the diagnosis at the nearest visit within {files.settings.window} days. The group given "
        "at enrolment labels only a baseline scan.",
        "ADNI's diagnostic criteria include MMSE, so a model that is given it partly reads the label.",
    ]
    return StudyContents(
        scans,
        COLUMNS,
        ("DX",),
        CLASSES,
        sex_codes={"1": "M", "2": "F"},
        notes=notes,
        credit=CREDIT,
        visit_diagnosis=(DIAGNOSIS, _visit_class) if _has_usual_label(files) else None,
    )


def _has_usual_label(files: StudyFiles) -> bool:
    named = files.settings.label.column
    return not named or column_key(named) in map(column_key, (*DIAGNOSIS, *ENROLMENT))


def _check_diagnoses(files: StudyFiles, tables: list[SourceTable]) -> None:
    named = files.settings.label.column
    if files.labelled and (named or not files.has(*DIAGNOSIS, *ENROLMENT)):
        files.require(named or "DIAGNOSIS", "Add DXSUM, ADNIMERGE, or a CSV with the research group.")
    scans_have_codes = any(lists_scans(table) and table.has(*VISIT) for table in tables)
    for table in tables:
        if table.has(*DIAGNOSIS) and table.has(*VISIT) and not table.has(*DATE, *IMAGE) and not scans_have_codes:
            table.require("EXAMDATE")


def _images(files: StudyFiles) -> dict[tuple[str, str], list[ImageFile]]:
    """By subject and image ID."""
    images = defaultdict(list)
    for image in files.images:
        subject = re.search(r"\d{3}_S_\d{4,5}", str(image))
        if subject and (name := _image_id(image)):
            images[subject[0], name].append(image)
    if not images:
        raise files.error(
            "images",
            f"no path in {files.root} holds an ADNI subject and image ID, as in 002_S_0295/…/I45108. "
            f"One that is there is {files.images[0]}. Keep the download's own names.",
        )
    return images


def _roster_id(subject: str) -> int:
    return int(subject.rsplit("_", 1)[1])


def _image_id(image: ImageFile) -> str | None:
    """Older downloads name a DICOM folder after the series, and only its files after the image."""
    inner = min((file.name for file in image.path.glob("*_I[0-9]*")), default="") if image.is_dicom else ""
    path = f"{image}/{inner}"
    found = re.findall(r"(?<![^_/])I\d+(?![^_/.])", path) or re.findall(r"(?<![^_/])S\d+(?![^_/.])", path)
    return found[-1] if found else None


def _scan(files: StudyFiles, index: AdniTables, subject: str, name: str, images: list[ImageFile]) -> ListedScan:
    roster_id = _roster_id(subject)
    rows = index.by_image.get(name, [])
    own = index.own_rows(name)
    scan = ListedScan(subject, name, own, tuple(images))
    if not files.wanted([scan]):
        return scan
    for row in rows:
        if index.subject_of.get(row, roster_id) != roster_id:
            raise InputError(f"{row} gives the image {name} to {row.text(*SUBJECT)}, but it lies at {images[0].path}.")

    listed = JoinedRows.one_by_one(row for row in own if lists_scans(row.table))
    folders = re.search(r"([^/]+)/(\d{4}-\d\d-\d\d)", str(images[0]))
    day: float | None = None
    if date := listed.cell(*DATE):
        day = date.day()
    elif folders:
        day = parse_day(folders[2], day_first=False)
    elif date := JoinedRows.one_by_one(rows).cell(*DATE):
        day = date.day()
    visit = listed.text(*VISIT)
    scan.record = index.record(roster_id, own, day, files.settings.window)
    scan.time = VisitTime(day, visit_code(visit) if visit and day is None else None)
    scan.session = visit if day is None else f"day {day}"
    if files.follows_up:
        _set_later_visits_aside(files, scan, VisitTime(day, code_of(visit)), index.visits(roster_id), own)
    nearest_visit = next((row.text(*VISIT) for row in scan.record if row.cell(*VISIT)), "")
    scan.is_after_baseline = not is_baseline(nearest_visit)

    in_folder = folders[1] if folders and folders[1] != subject else ""
    description = listed.text(*DESCRIPTION[:-1]) or in_folder or listed.text(DESCRIPTION[-1])
    scan.kind = kind_described(description)
    is_listed_as_t1 = listed.text("series_type").casefold() in ("t1", "t1w")
    if listed.text("Modality").upper() not in ("", "MRI", "MR"):
        scan.left_out = "not an MRI"
    elif scan.kind.unusable or (description and scan.kind.unnamed and not is_listed_as_t1):
        scan.left_out = scan.kind.unusable or OTHER_KIND
        scan.problem = description[:60]
    else:
        _label(files, scan)
        derive_values(files, scan, listed)
    return scan


def _set_later_visits_aside(
    files: StudyFiles, scan: ListedScan, time: VisitTime, visits: dict[SourceRow, VisitTime], own: JoinedRows
) -> None:
    """The first scan is taken at screening, and many of its forms are filled in at baseline, some weeks later."""
    of_image = set(own)
    others = {row: visit for row, visit in visits.items() if row not in of_image}
    baseline = [row for row, visit in others.items() if visit.elapsed == 0]
    labels = DIAGNOSIS if _has_usual_label(files) else [files.settings.label.column or ""]
    set_later_visits_aside(files, scan, time, others, labels, baseline)


def _label(files: StudyFiles, scan: ListedScan) -> None:
    record = scan.record
    named = files.settings.label.column or ""
    no_visit = f"within {files.settings.window} days"
    if (rating := record.cell(*RATING.names)) is not None:
        scan.stage = stage_of_rating(rating)
    enrolment_only = column_key(named) in map(column_key, ENROLMENT)
    if named and not enrolment_only and column_key(named) not in map(column_key, DIAGNOSIS):
        scan.unlabelled = f"no {named} {no_visit}"
        if not (is_from_baseline(named) and scan.is_after_baseline):
            files.label(scan, record.cell(named), lambda cell: class_named(cell.text))
        return

    group = record.cell(named) if enrolment_only else record.cell(*ENROLMENT)
    at_visit = None if enrolment_only else record.cell(*DIAGNOSIS)
    cell = at_visit or (None if scan.is_after_baseline else group)
    if cell is None:
        scan.unlabelled = f"no diagnosis {no_visit}"
        if enrolment_only or not files.has(*DIAGNOSIS):
            scan.unlabelled = "the group at enrolment labels only the baseline scan"
        return
    diagnosis = _visit_class(at_visit) if at_visit else class_named(cell.text)
    scan.label_cell = cell
    if grouping := files.grouping:
        spellings = [cell.key, *_SYNONYMS.get(diagnosis or "", ())]
        # Classes that name any of the finer groups are after those, for as long as the diagnosis agrees.
        if group and group.key in _FINER and _FINER & set(grouping.by_value) and class_named(group.text) == diagnosis:
            spellings = [group.key]
            cell = group
        diagnosis = next((grouping.by_value[key] for key in spellings if key in grouping.by_value), None)
    scan.set_label(diagnosis, cell.text)


def _visit_class(cell: Cell) -> str:
    if found := class_named(_CODES.get(cell.key) or cell.key.split(" to ")[-1]):
        return found
    raise cell.error("but ADNI's diagnoses are CN, MCI and Dementia. Correct it, or list it under `missing:`.")
