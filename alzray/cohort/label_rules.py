"""The rules that take a label away again, alike in every study."""

import re
from collections.abc import Sequence

from alzray.cohort.causes import OTHER_DEMENTIA, Cause, cause_of
from alzray.cohort.labels import class_named
from alzray.cohort.meanings import is_from_baseline, is_lasting
from alzray.cohort.names import column_key
from alzray.cohort.studies.study import ListedScan, StudyColumn, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.table import Cell
from alzray.cohort.visit_order import Ages, number_visits
from alzray.cohort.visits.times import USUAL_CODES, USUAL_DATES

ONLY_AT_BASELINE = "the label from enrolment holds for the first scan only"
_ALZHEIMERS = re.compile(r"(probable)?(ad|alzheimer\W?s?(disease)?)(dementia)?")


def remove_stale_labels(files: StudyFiles, study: StudyContents, ages: Ages) -> None:
    """A diagnosis from screening or baseline labels no later scan."""
    scans = files.wanted(study.scans)
    by_visit = {column for table in files.tables if table.has_visits for column in table.columns}
    for scan in scans:
        scan.label_is_from_baseline = bool(scan.label_cell and _is_from_baseline(scan.label_cell, by_visit))
    subjects = {scan.subject for scan in scans if scan.label_is_from_baseline}
    number_visits(files, study, [scan for scan in scans if scan.subject in subjects], ages)
    for scan in scans:
        if scan.label_is_from_baseline and (scan.visit_number > 0 or scan.is_after_baseline):
            scan.remove_label(ONLY_AT_BASELINE)


def _is_from_baseline(label: Cell, by_visit: set[str]) -> bool:
    """By its name, or because it is given once for a subject, although it belongs to a visit."""
    if is_from_baseline(label.column):
        return True
    table = label.row.table
    return not table.has_visits and (column_key(label.column) in by_visit or table.has(*USUAL_CODES, *USUAL_DATES))


def stale_targets(
    files: StudyFiles, study: StudyContents, scans: Sequence[ListedScan], target: StudyColumn
) -> list[bool]:
    """For each scan, whether it is a later one and a regression's target was measured at baseline, or given once."""
    visits = {(scan.subject, scan.session or scan.name) for scan in study.scans}
    has_repeated_scans = len(visits) > len({scan.subject for scan in study.scans})
    region_tables = set(files.region_tables)  # their rows are each of one scan

    def is_stale(scan: ListedScan) -> bool:
        is_worked_out = target.is_studys and target.feature.meaning in scan.known
        if is_worked_out or not (cell := scan.record.cell(*target.names)) or is_lasting(cell.column):
            return False
        is_by_subject = not (cell.row.table.has_visits or cell.row.table in region_tables)
        is_given_once = is_from_baseline(cell.column) or (has_repeated_scans and is_by_subject)
        return is_given_once and (scan.visit_number > 0 or scan.is_after_baseline)

    return list(map(is_stale, scans))


def remove_other_dementias(files: StudyFiles, study: StudyContents) -> None:
    """From the classes AD and MCI. A class that the cohort file calls Dementia takes every cause."""
    for scan in files.wanted(study.scans):
        if not scan.label_cell or not scan.diagnosis:
            continue
        usual = _class_meant(scan.diagnosis)
        if usual in ("AD", "MCI"):
            cause = cause_of(scan.label_cell, scan.record)
            if cause is Cause.OTHER_DEMENTIA or (cause is Cause.NOT_ALZHEIMERS and usual == "AD"):
                scan.remove_label(OTHER_DEMENTIA)


def _class_meant(name: str) -> str | None:
    if _ALZHEIMERS.fullmatch(column_key(name)):
        return "AD"
    return None if "dement" in name.casefold() else class_named(name)
