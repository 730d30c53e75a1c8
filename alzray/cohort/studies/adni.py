"""ADNI as the LONI archive gives it: folders of images, a table per form, lists of scans, and ADNIMERGE."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from alzray.cohort.images.choice import OTHER_KIND, kind_described
from alzray.cohort.images.files import ImageFile
from alzray.cohort.labelling import label_of, stage_of
from alzray.cohort.labels import CLASSES, Label, class_named, class_of_cell, classed
from alzray.cohort.meanings import is_from_baseline
from alzray.cohort.names import column_key, grouped, value_key
from alzray.cohort.study import KG_PER_POUND, Reach, Scan, ScanRow, Study, Visit, apoe4_alleles, frames, known_column
from alzray.cohort.study_files import StudyFiles, Tables
from alzray.cohort.tables.keys import find_key
from alzray.cohort.tables.notation import parse_day
from alzray.cohort.tables.record import JoinedRows, Rows
from alzray.cohort.tables.table import Cell, HasCells, SourceRow, SourceTable, no_such_column
from alzray.cohort.visits.codes import visit_code
from alzray.cohort.visits.times import VisitTime, visit_name
from alzray.errors import InputError

CREDIT = (
    "Data were obtained from the Alzheimer's Disease Neuroimaging Initiative (ADNI), adni.loni.usc.edu. Its data use "
    "agreement gives the acknowledgement that a publication must carry."
)

SUBJECT = ("Subject", "Subject ID", "PTID", "ParticipantID", "RID")
IMAGE = ("Image Data ID", "Image ID", "LONIImage")  # in lists of scans
ANY_IMAGE = (*IMAGE, "IMAGEUID")  # which is in tables of what was measured from a scan, and in the older lists
DESCRIPTION = ("Description", "Series Description", "Image Description", "Sequence", "series_type")
DATE = ("Acq Date", "Study Date", "image_date", "Scan Date", "Series Date", "EXAMDATE", "VISDATE")
VISIT = ("Visit", "image_visit", "VISCODE2", "VISCODE")
DIAGNOSIS = ("DX", "DIAGNOSIS", "DXCURREN", "DXCHANGE")  # each study phase has its own
ENROLMENT = ("DX_bl", "Research Group", "Group", "entry_research_group")

_SEARCH_SCORES = ("Weight", "APOE A1", "Global CDR", "MMSE Total Score", "FAQ Total Score", "GDSCALE Total Score")
_SUBJECT = re.compile(r"(?:\d{3}_s_)?(\d{1,6})")
_BASELINE = re.compile(r"^((4_)?(sc|scmri|bl)|m0+|v0[123]|[12]|.*(screening|baseline).*)$")
_KG_PER_UNIT = {"1": KG_PER_POUND, "pounds": KG_PER_POUND, "2": 1.0, "kilograms": 1.0}

# DXCHANGE's 4 to 9 are conversions and reversions, and count as where they lead.
_CODES = {"1": "CN", "2": "MCI", "3": "AD", "4": "MCI", "5": "AD", "6": "AD", "7": "CN", "8": "MCI", "9": "CN"}
_SYNONYMS = {"NC": ("cn", "nl", "nc"), "MCI": ("mci",), "AD": ("ad", "dementia")}
_FINER = {"smc", "emci", "lmci"}


def read(files: StudyFiles) -> Study:
    columns = (
        known_column("Age", derive=_age, sources=["PTDOB", "PTDOBYY"]),
        known_column("Sex", "PTGENDER"),
        known_column("Education", "PTEDUCAT", unit="years"),
        known_column("APOE4", derive=_apoe4, sources=["GENOTYPE", "APOE A1", "APGEN1"]),
        known_column("Weight", unit="kg", derive=_weight, sources=["VSWEIGHT"]),
        known_column("MMSE", "MMSE Total Score", "MMSCORE"),
        known_column("FAQ", "FAQ Total Score", "FAQTOTAL"),
        known_column("GDS", "GDSCALE Total Score", "GDTOTAL"),
        known_column("NPI-Q", "NPI-Q Total Score", "NPISCORE"),
        *(known_column(name, unit="mm³") for name in ("Hippocampus", "WholeBrain", "Ventricles", "ICV")),
        known_column("CDR", "Global CDR", "CDGLOBAL"),
    )
    names = [name for column in columns for name in column.headers]
    further = ["PTDOBMM", "Years_bl", "VSWTUNIT", "APOE A2", "APGEN2"]  # beside those that the columns name
    keys = ANY_IMAGE + SUBJECT + DATE + VISIT + DESCRIPTION
    tables = files.read_tables([*keys, *DIAGNOSIS, *ENROLMENT, *names, *further], as_adni=True)
    _check_diagnoses(tables)
    roster_ids: dict[SourceRow, int] = {}
    for table in tables.clinical:
        roster_ids |= _roster_ids(table, files.settings.subject)
    rows = [row for table in tables.clinical for row in table.rows if _image_in(row)]
    by_image = grouped((_image_in(row), row) for row in sorted(rows, key=lambda row: row.content))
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
    visits = [_visit_of(subject, row) for subject, number in numbers.items() for row in by_subject[number]]
    if files.has_images:
        for name in sorted(by_image.keys() - {scan.name for scan in scans}):
            by_image[name] = [row for row in by_image[name] if _lists_scans(row.table)]
            scans += [Scan(row.text(*SUBJECT), name) for row in by_image[name][:1]]
    else:
        scans, visits = _without_images(tables, by_subject)
    for scan in scans:
        for row in by_image[scan.name]:
            if row not in roster_ids or not scan.images:
                visits.append(Visit(scan.subject, row, Reach.NONE, scan=scan.name, codes=_codes_of(row)))
    notes = [
        f"A scan's label is the diagnosis at the nearest visit within {files.settings.window} days. The group given "
        "at enrolment labels only a baseline scan.",
        "ADNI's diagnostic criteria include MMSE, so a model that is given it partly reads the label.",
    ]
    study = Study(
        tables,
        *frames(scans, visits),
        _label_by_column,
        "DX",
        columns,
        also_read=[ANY_IMAGE, ENROLMENT],
        classes=CLASSES,
        sex_codes={"1": "M", "2": "F"},
        site_of=lambda subject: subject[:3] if "_" in subject else "",
        notes=notes,
        credit=CREDIT,
        is_baseline=_is_baseline,
    )
    if column_key(files.settings.label.column or "DX") in map(column_key, DIAGNOSIS + ENROLMENT):
        return replace(study, label=_label_by_diagnosis, diagnoses=DIAGNOSIS, class_of=_visit_class)
    return study


def _check_diagnoses(tables: Tables) -> None:
    named = tables.files.settings.label.column
    if tables.files.labelled and (named or not tables.has(*DIAGNOSIS, *ENROLMENT)):
        tables.require(named or "DIAGNOSIS", otherwise="Add DXSUM, ADNIMERGE, or a CSV with the research group.")
    scans_have_codes = any(_lists_scans(table) and table.has(*VISIT) for table in tables.clinical)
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
    if files.has_images and not found:
        raise files.misnamed("002_S_0295/…/I45108, with an ADNI subject and image ID")
    return grouped(found)


def _without_images(tables: Tables, by_subject: dict[int, list[SourceRow]]) -> tuple[list[Scan], list[Visit]]:
    """Each visit in the table of diagnoses stands for a scan. A subject goes by their PTID if a table has it."""
    main = max(tables.clinical, key=lambda one: (one.has(*DIAGNOSIS), one.has(*ENROLMENT), len(one.rows)))
    scans = {}
    visits = []
    for number, rows in by_subject.items():
        subject = max([str(number), *(row.text(*SUBJECT).upper() for row in rows)], key=lambda name: "_" in name)
        for row in rows:
            visit = _visit_of(subject, row)
            if row.table.columns == main.columns:
                time = _time_of(row.day(*DATE), row)
                visit = visit._replace(scan=visit_name(subject, time, row.text(*VISIT)))
                scans[visit.scan] = Scan(subject, visit.scan, time=time)
            visits.append(visit)
    return list(scans.values()), visits


def _described(scan: Scan, rows: Rows) -> Scan:
    """The scan with its time and its kind, by the lists of scans, or else by its folders, or else by other tables."""
    listed = JoinedRows([[row] for row in rows if _lists_scans(row.table)])
    folders = re.search(r"([^/]+)/(\d{4}-\d\d-\d\d)", str(scan.images[0]))
    day = listed.day(*DATE)
    if not day:
        day = parse_day(folders[2], day_first=False) if folders else JoinedRows([[row] for row in rows]).day(*DATE)
    in_folder = folders[1] if folders and folders[1] != scan.subject else ""
    description = listed.text(*DESCRIPTION[:-1]) or in_folder or listed.text("series_type")
    kind = kind_described(description)
    scan = scan._replace(time=_time_of(day, listed), session=str(day or listed.text(*VISIT)), kind=kind)
    if listed.text("Modality").upper() not in ("", "MRI", "MR"):
        return scan._replace(left_out="not an MRI")
    if kind.unusable or (description and kind.unnamed and listed.text("series_type").casefold() not in ("t1", "t1w")):
        return scan._replace(left_out=kind.unusable or OTHER_KIND, problem=description[:60])
    return scan


def _lists_scans(table: SourceTable) -> bool:
    return table.has(*IMAGE) or (table.has(*ANY_IMAGE) and table.has(*DESCRIPTION))


def _image_in(row: SourceRow) -> str:
    """The name of the scan whose ID a row gives, if any."""
    image = row.text(*ANY_IMAGE)
    return image and "I" + value_key(image.lstrip("IiDd"))


def _roster_ids(table: SourceTable, aliases: Sequence[str]) -> dict[SourceRow, int]:
    """The number of each row's subject, where it names one."""
    names = [*SUBJECT, *aliases]
    if not table.has(*names):
        names = [find_key(table, re.compile(r"(?i)\d{3}_S_\d+").fullmatch)]
    if not table.has(*names, *ANY_IMAGE):
        raise no_such_column("PTID", [table], "No other column names subjects such as 002_S_0295.")
    matches = {cell: _SUBJECT.fullmatch(cell.key) for cell in table.cells(*names)}
    if matches and not any(matches.values()):
        raise next(iter(matches)).error("which is not an ADNI subject such as 002_S_0295. Correct it.")
    return {cell.row: int(found[1]) for cell, found in matches.items() if found}


def _codes_of(row: HasCells) -> list[str]:
    """Screening and baseline are one visit, on day 0: the scan is taken at the first, and many forms at the second.

    The codes are matched as text. `y1` is not `m12`, since it counts from the start of a later phase.
    """
    return [_BASELINE.sub("bl", text.casefold()) for text in map(row.text, VISIT) if text]


def _is_baseline(rows: Rows) -> bool:
    """Whether the first of these rows that has a visit's code is of screening or baseline."""
    return next((code for row in rows for code in _codes_of(row)), "") == "bl"


def _time_of(day: float | None, row: HasCells) -> VisitTime:
    return VisitTime(day, next(map(visit_code, _codes_of(row)), None))


def _visit_of(subject: str, row: SourceRow) -> Visit:
    table = row.table
    is_list = _lists_scans(table)
    # ADNIMERGE has a row for each visit, whatever its image.
    scan = _image_in(row) if is_list or not table.has(*DIAGNOSIS) else ""
    visit = Visit(subject, row, scan=scan, codes=_codes_of(row))
    if is_list and not table.has(*_SEARCH_SCORES, *DIAGNOSIS):  # it says nothing about other scans
        return visit._replace(reach=Reach.NONE)
    if table.has(*DATE) or visit.codes:
        day = row.day(*DATE)
        return visit._replace(reach=Reach.DATE if day else Reach.VISIT, time=_time_of(day, row))
    return visit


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


def _age(scan: ScanRow) -> float | None:
    """ADNIMERGE's AGE is the age at baseline, in every row."""
    at_baseline = [cell for cell in scan.record.cells("AGE") if not _lists_scans(cell.row.table)]
    for cell in at_baseline:
        years = cell.row.number("Years_bl")
        if years is not None:
            return round(cell.number() + years, 6)
        if _is_baseline([cell.row]):
            return cell.number()
    born = scan.time.date and _birthday(scan.record)
    if born and 0 < (scan.time.date - born) / 365.25 <= 120:
        return round((scan.time.date - born) / 365.25, 2)
    lists = [row for row in scan.record.rows if _lists_scans(row.table)]
    own = JoinedRows([[row] for row in lists if _image_in(row) == scan.name or not scan.images])
    if at_baseline and not own.cell("Age"):
        at_baseline[0].row.table.require("Years_bl")
    return own.number("Age")


def _birthday(record: JoinedRows) -> float | None:
    """ADNI withholds the day, and sometimes the month, so the middle of what it gives is taken."""
    cell = record.cell("PTDOB") or record.cell("PTDOBYY")
    if not cell:
        return None
    text = re.sub(r"^(\w{1,3})\W(?:19)?(\d\d)$", r"\1/19\2", cell.text)  # a spreadsheet writes Jan-50
    if not record.cell("PTDOB"):
        month = record.cell("PTDOBMM")
        text = f"{text[:4]}-{month.key}" if month else text[:4]
    if re.fullmatch(r"(19|20)\d\d([.,]0+)?", text):
        return date(int(text[:4]), 7, 1).toordinal()
    born = date.fromordinal(int(replace(cell, text=text).day()))
    year = born.year - 100 if born.year > 2000 else born.year  # from two digits
    return date(year, born.month, 15).toordinal()


def _weight(scan: ScanRow) -> float | None:
    """In kilograms. A weight without its unit says nothing."""
    for cell in scan.record.cells("Weight", "VSWEIGHT"):
        if cell.column.name.casefold() == "weight":
            return cell.number()
        cell.row.table.require("VSWTUNIT")
        unit = cell.row.cell("VSWTUNIT")
        if unit:
            if unit.key not in _KG_PER_UNIT:
                raise unit.error("but it is 1 for pounds or 2 for kilograms. Correct it, or list it under `missing:`.")
            return round(cell.number() * _KG_PER_UNIT[unit.key], 2)
    return None


def _apoe4(scan: ScanRow) -> float | None:
    genotype = scan.record.cell("GENOTYPE")
    if genotype:
        return apoe4_alleles(genotype)
    for columns in (("APOE A1", "APOE A2"), ("APGEN1", "APGEN2")):
        alleles = list(map(scan.record.number, columns))
        if all(alleles):
            return alleles.count(4)
    return scan.record.number("APOE4")
