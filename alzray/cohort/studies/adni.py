"""ADNI as the LONI archive gives it: folders of images, a table per form, lists of scans, and ADNIMERGE."""

import re
from dataclasses import replace

from alzray.cohort.images.choice import OTHER_KIND, kind_described
from alzray.cohort.images.files import ImageFile
from alzray.cohort.labelling import label_of, stage_of
from alzray.cohort.labels import CLASSES, Label, class_named, class_of_cell, classed
from alzray.cohort.meanings import is_from_baseline
from alzray.cohort.names import column_key, grouped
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
_SYNONYMS = {"NC": ("cn", "nl", "nc"), "MCI": ("mci",), "AD": ("ad", "dementia")}
_FINER = {"smc", "emci", "lmci"}


def read(files: StudyFiles) -> Study:
    names = [name for column in COLUMNS for name in column.headers]
    keys = adni.ANY_IMAGE + SUBJECT + DATE + VISIT + DESCRIPTION
    tables = files.read_tables([*keys, *DIAGNOSIS, *ENROLMENT, *names, *FURTHER_SOURCES], as_adni=True)
    _check_diagnoses(tables)
    roster_ids: dict[SourceRow, int] = {}
    for table in tables.clinical:
        roster_ids |= adni.roster_ids(table, files.settings.subject)
    rows = [row for table in tables.clinical for row in table.rows if adni.image_in(row)]
    by_image = grouped((adni.image_in(row), row) for row in sorted(rows, key=lambda row: row.content))
    by_subject = grouped((number, row) for row, number in roster_ids.items())

    scans = []
    numbers = {}
    for (subject, name), images in _images(files).items():
        numbers[subject] = int(subject.rpartition("_")[2])
        scan = Scan(subject, name, images)
        if files.wants(scan):
            scan = _described(scan, by_image[name])
            for row in by_image[name]:
                if roster_ids.get(row, numbers[subject]) != numbers[subject]:
                    raise InputError(
                        f"{row} gives the image {name} to {row.text(*SUBJECT)}, but it lies at {images[0].path}."
                    )
        scans.append(scan)
    visits = [adni.visit_of(subject, row) for subject, number in numbers.items() for row in by_subject[number]]
    for name in sorted(by_image.keys() - {scan.name for scan in scans}):
        by_image[name] = [row for row in by_image[name] if adni.lists_scans(row.table)]
        scans += [Scan(row.text(*SUBJECT), name) for row in by_image[name][:1]]
    for scan in scans:
        for row in by_image[scan.name]:
            if row not in roster_ids or not scan.images:
                visits.append(Visit(scan.subject, row, Reach.NONE, scan=scan.name, codes=adni.codes_of(row)))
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
        is_baseline=adni.is_baseline,
    )
    if column_key(files.settings.label.column or "DX") in map(column_key, DIAGNOSIS + ENROLMENT):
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


def _images(files: StudyFiles) -> dict[tuple[str, str], list[ImageFile]]:
    """By subject and image ID. Older downloads name a DICOM folder after the series, and only its files after that."""
    found = []
    for image in files.images:
        path = str(image)
        subject = re.search(r"\d{3}_S_\d{4,5}", path)
        if image.is_dicom:
            path += "/" + min((file.name for file in image.path.glob("*_I[0-9]*")), default="")
        names = re.findall(r"(?<![^_/])I\d+(?![^_/.])", path) or re.findall(r"(?<![^_/])S\d+(?![^_/.])", path)
        if subject and names:
            found.append(((subject[0], names[-1]), image))
    if not found:
        raise files.misnamed("002_S_0295/…/I45108, with an ADNI subject and image ID")
    return grouped(found)


def _described(scan: Scan, rows: Rows) -> Scan:
    """The scan with its time and its kind, by the lists of scans, or else by its folders, or else by other tables."""
    listed = Record([[row] for row in rows if adni.lists_scans(row.table)])
    folders = re.search(r"([^/]+)/(\d{4}-\d\d-\d\d)", str(scan.images[0]))
    day = listed.day(*DATE)
    if not day:
        day = parse_day(folders[2], day_first=False) if folders else Record([[row] for row in rows]).day(*DATE)
    in_folder = folders[1] if folders and folders[1] != scan.subject else ""
    description = listed.text(*DESCRIPTION[:-1]) or in_folder or listed.text("series_type")
    kind = kind_described(description)
    scan = scan._replace(time=adni.time_of(day, listed), session=str(day or listed.text(*VISIT)), kind=kind)
    if listed.text("Modality").upper() not in ("", "MRI", "MR"):
        return scan._replace(left_out="not an MRI")
    if kind.unusable or (description and kind.unnamed and listed.text("series_type").casefold() not in ("t1", "t1w")):
        return scan._replace(left_out=kind.unusable or OTHER_KIND, problem=description[:60])
    return scan


def _label_by_column(study: Study, scan: ScanRow) -> Label:
    """By another column than ADNI's diagnoses."""
    (column,) = study.settings.label.columns
    cell = scan.record.cell(column)
    if is_from_baseline(column) and scan.after_baseline:
        cell = None
    why_none = f"no {column} within {study.settings.window} days"
    return label_of(study, cell, class_of_cell, stage_of(study, scan), why_none)


def _label_by_diagnosis(study: Study, scan: ScanRow) -> Label:
    """By the diagnosis at the nearest visit, or else, at baseline, by the group at enrolment."""
    named = [name for name in ENROLMENT if column_key(name) == column_key(study.settings.label.column)]
    at_visits = () if named else DIAGNOSIS
    group = scan.record.cell(*named or ENROLMENT)
    cell = scan.record.cell(*at_visits)
    usual = _visit_class if cell else class_of_cell
    if not cell and not scan.after_baseline:
        cell = group
    why_none = "the group at enrolment labels only the baseline scan"
    if study.tables.has(*at_visits):
        why_none = f"no diagnosis within {study.settings.window} days"
    by_value = study.files.class_by_value
    if not (cell and by_value):
        return label_of(study, cell, usual, stage_of(study, scan), why_none)
    written = cell.text
    keys = [cell.key, *_SYNONYMS.get(usual(cell) or "", ())]
    # Classes that name any of the finer groups are after those, for as long as the diagnosis agrees.
    if group and group.key in _FINER and _FINER & set(by_value) and class_of_cell(group) == usual(cell):
        written = group.text
        keys = [group.key]
    return classed(next(filter(None, map(by_value.get, keys)), None), stage_of(study, scan), written, cell)


def _visit_class(cell: Cell) -> str:
    found = class_named(_CODES.get(cell.key) or cell.key.split(" to ")[-1])
    if found:
        return found
    raise cell.error("but ADNI's diagnoses are CN, MCI and Dementia. Correct it, or list it under `missing:`.")
