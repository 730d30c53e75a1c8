"""ADNI as the LONI archive gives it: folders of images, a table per form, lists of scans, and ADNIMERGE."""

import re
from dataclasses import replace

from alzray.cohort.grouped import grouped
from alzray.cohort.images.choice import OTHER_KIND, kind_described
from alzray.cohort.images.files import ImageFile
from alzray.cohort.labels import CLASSES, Label, class_named, class_of_cell, listed_class, stage_of_rating
from alzray.cohort.meanings import is_from_baseline
from alzray.cohort.names import column_key
from alzray.cohort.studies import adni_tables as adni
from alzray.cohort.studies.adni_tables import DATE, DESCRIPTION, DIAGNOSIS, ENROLMENT, IMAGE, SUBJECT, VISIT
from alzray.cohort.studies.adni_values import COLUMNS, FURTHER_SOURCES
from alzray.cohort.study import Reach, Scan, ScanRow, Study, Visit, frames
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.cohort.tables.notation import parse_day
from alzray.cohort.tables.record import Record, Rows
from alzray.cohort.tables.table import Cell, SourceRow
from alzray.errors import InputError

CREDIT = (
    "Data were obtained from the Alzheimer's Disease Neuroimaging Initiative (ADNI), adni.loni.usc.edu. Its data use "
    "agreement gives the acknowledgement that a publication must carry."
)

# DXCHANGE's 4 to 9 are conversions and reversions, and count as where they lead.
_CODES = {"1": "CN", "2": "MCI", "3": "AD", "4": "MCI", "5": "AD", "6": "AD", "7": "CN", "8": "MCI", "9": "CN"}
_SYNONYMS: dict[str | None, tuple[str, ...]] = {"NC": ("cn", "nl", "nc"), "MCI": ("mci",), "AD": ("ad", "dementia")}
_FINER = {"smc", "emci", "lmci"}


def read(files: StudyFiles) -> Study:
    names = [name for column in COLUMNS for name in column.headers]
    keys = [*adni.ANY_IMAGE, *SUBJECT, *DATE, *VISIT, *DESCRIPTION]
    tables = files.read_tables([*keys, *DIAGNOSIS, *ENROLMENT, *names, *FURTHER_SOURCES], as_adni=True)
    _check_diagnoses(tables)
    roster_ids: dict[SourceRow, int] = {}
    for table in tables.clinical:
        roster_ids |= adni.roster_ids(table, files.settings.subject)
    rows = [row for table in tables.clinical for row in table.rows]
    image_rows = sorted(filter(adni.image_in, rows), key=lambda row: row.content)
    by_image = grouped((adni.image_in(row), row) for row in image_rows)
    by_subject = grouped((roster_ids.get(row), row) for row in rows)

    scans = []
    visits: list[Visit] = []
    for subject, images in _images(files).items():
        roster_id = int(subject.rpartition("_")[2])
        own = by_subject[roster_id]
        for name in images:
            scan = Scan(subject, name, images[name])
            if not files.excludes(subject, name):
                for row in by_image[name]:
                    if roster_ids.get(row, roster_id) != roster_id:
                        owner = row.text(*SUBJECT)
                        raise InputError(
                            f"{row} gives the image {name} to {owner}, but it lies at {scan.images[0].path}."
                        )
                scan = _described(scan, by_image[name])
            scans.append(scan)
            visits += [Visit(subject, row, Reach.NONE, scan=name) for row in by_image[name] if row not in roster_ids]
        visits += adni.visits_of(subject, own)

    found = {scan.name for scan in scans}
    for name, own in by_image.items():
        listed = [row for row in own if adni.lists_scans(row.table)]
        if listed and name not in found:
            scans.append(Scan(listed[0].text(*SUBJECT), name))
            visits += [Visit(scans[-1].subject, row, Reach.NONE, scan=name) for row in listed]
    notes = [
        f"A scan's label is the diagnosis at the nearest visit within {files.settings.window} days. The group given "
        "at enrolment labels only a baseline scan.",
        "ADNI's diagnostic criteria include MMSE, so a model that is given it partly reads the label.",
    ]
    study = Study(
        tables,
        *frames(scans, visits),
        _label_by_column,
        ["DX"],
        COLUMNS,
        also_read=[adni.ANY_IMAGE, ENROLMENT],
        classes=CLASSES,
        sex_codes={"1": "M", "2": "F"},
        site_of=lambda subject: subject[:3],
        notes=notes,
        credit=CREDIT,
        starts_at_baseline=True,
    )
    if _names_one_of(study, *DIAGNOSIS, *ENROLMENT) or not files.settings.label.column:
        return replace(study, label=_label_by_diagnosis, diagnoses=DIAGNOSIS, class_of=_visit_class)
    return study


def _check_diagnoses(tables: Tables) -> None:
    named = tables.files.settings.label.column
    if tables.files.labelled and (named or not tables.has(*DIAGNOSIS, *ENROLMENT)):
        tables.require(named or "DIAGNOSIS", otherwise="Add DXSUM, ADNIMERGE, or a CSV with the research group.")
    scans_have_codes = any(adni.lists_scans(table) and table.has(*VISIT) for table in tables.clinical)
    for table in tables.clinical:
        if table.has(*DIAGNOSIS) and table.has(*VISIT) and not table.has(*DATE, *IMAGE) and not scans_have_codes:
            table.require("EXAMDATE")


def _images(files: StudyFiles) -> dict[str, dict[str, list[ImageFile]]]:
    """By subject, and then by image ID."""
    found = []
    for image in files.images:
        for subject in re.findall(r"\d{3}_S_\d{4,5}", str(image))[:1]:
            found += [(subject, (name, image)) for name in _image_ids(image)[-1:]]
    if not found:
        raise files.misnamed("holds an ADNI subject and image ID, as in 002_S_0295/…/I45108")
    return {subject: grouped(images) for subject, images in grouped(found).items()}


def _image_ids(image: ImageFile) -> list[str]:
    """Older downloads name a DICOM folder after the series, and only its files after the image."""
    path = str(image)
    if image.is_dicom:
        path += "/" + min((file.name for file in image.path.glob("*_I[0-9]*")), default="")
    return re.findall(r"(?<![^_/])I\d+(?![^_/.])", path) or re.findall(r"(?<![^_/])S\d+(?![^_/.])", path)


def _described(scan: Scan, rows: Rows) -> Scan:
    """The scan with its time and its kind, by the lists of scans, or else by its folders, or else by other tables."""
    listed = Record([[row] for row in rows if adni.lists_scans(row.table)])
    folders = re.search(r"([^/]+)/(\d{4}-\d\d-\d\d)", str(scan.images[0]))
    day = listed.day(*DATE)
    if not day:
        day = parse_day(folders[2], day_first=False) if folders else Record([[row] for row in rows]).day(*DATE)
    visit = listed.text(*VISIT)
    in_folder = folders[1] if folders and folders[1] != scan.subject else ""
    description = listed.text(*DESCRIPTION[:-1]) or in_folder or listed.text("series_type")
    kind = kind_described(description)
    scan = scan._replace(time=adni.time_of(day, listed), session=str(day or visit), kind=kind)
    if listed.text("Modality").upper() not in ("", "MRI", "MR"):
        return scan._replace(left_out="not an MRI")
    if kind.unusable or (description and kind.unnamed and listed.text("series_type").casefold() not in ("t1", "t1w")):
        return scan._replace(left_out=kind.unusable or OTHER_KIND, problem=description[:60])
    return scan


def _names_one_of(study: Study, *columns: str) -> bool:
    """Whether the cohort file's label is one of these columns."""
    return column_key(study.settings.label.column or "") in map(column_key, columns)


def _is_at_baseline(scan: ScanRow) -> bool:
    """By the code of the nearest row that has one."""
    codes = filter(None, (row.text(*VISIT) for row in scan.record.rows))
    return bool(adni.BASELINE.fullmatch(next(codes, "")))


def _unlabelled(study: Study, scan: ScanRow, column: str) -> Label:
    stage = stage_of_rating(scan.record.cell(*study.column("CDR").names))
    return Label(stage=stage, unlabelled=f"no {column} within {study.settings.window} days")


def _label_by_column(study: Study, scan: ScanRow) -> Label:
    """By another column than ADNI's diagnoses."""
    (column,) = study.settings.label.columns
    label = _unlabelled(study, scan, column)
    cell = scan.record.cell(column)
    if not cell or (is_from_baseline(column) and not _is_at_baseline(scan)):
        return label
    by_value = study.files.class_by_value
    return label.classed(listed_class(by_value, cell) if by_value else class_of_cell(cell), cell)


def _label_by_diagnosis(study: Study, scan: ScanRow) -> Label:
    """By the diagnosis at the nearest visit, or else, at baseline, by the group at enrolment."""
    label = _unlabelled(study, scan, "diagnosis")
    if _names_one_of(study, *ENROLMENT):
        group = scan.record.cell(*study.settings.label.columns)
        at_visit = None
    else:
        group = scan.record.cell(*ENROLMENT)
        at_visit = scan.record.cell(*DIAGNOSIS)
    if not at_visit and not (group and _is_at_baseline(scan)):
        if _names_one_of(study, *ENROLMENT) or not study.tables.has(*DIAGNOSIS):
            return label._replace(unlabelled="the group at enrolment labels only the baseline scan")
        return label
    cell = at_visit or group
    diagnosis = _visit_class(cell) if at_visit else class_of_cell(cell)
    by_value = study.files.class_by_value
    if not by_value:
        return label.classed(diagnosis, cell)
    # Classes that name any of the finer groups are after those, for as long as the diagnosis agrees.
    if group and group.key in _FINER and _FINER & set(by_value) and class_of_cell(group) == diagnosis:
        return label.classed(by_value.get(group.key), group)._replace(label_cell=cell)
    spellings = [cell.key, *_SYNONYMS.get(diagnosis, ())]
    return label.classed(next(filter(None, map(by_value.get, spellings)), None), cell)


def _visit_class(cell: Cell) -> str:
    found = class_named(_CODES.get(cell.key) or cell.key.split(" to ")[-1])
    if found:
        return found
    raise cell.error("but ADNI's diagnoses are CN, MCI and Dementia. Correct it, or list it under `missing:`.")
