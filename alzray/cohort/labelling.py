"""Each scan's diagnosis and stage: the usual rules that give them, and those that take them away in every study."""

import re

import pandas as pd

from alzray.cohort.causes import OTHER_DEMENTIA, Cause, cause_in, find_cause
from alzray.cohort.labels import (
    CLASS_OF_STAGE,
    MAX_CLASSES,
    STAGE_OF_CDR,
    Label,
    class_named,
    listed_class,
    stage_named,
    stage_of_rating,
)
from alzray.cohort.meanings import CDR, feature_named, is_from_baseline
from alzray.cohort.names import column_key, one_spelling
from alzray.cohort.study import ScanRow, Study
from alzray.cohort.tables.table import Cell
from alzray.cohort.visit_order import number_visits
from alzray.cohort.visits.times import USUAL_TIMES

ONLY_AT_BASELINE = "the label from enrolment holds for the first scan only"
_ALZHEIMERS = re.compile(r"(probable)?(ad|alzheimer\W?s?(disease)?)(dementia)?")


def add_labels(study: Study, scans: pd.DataFrame) -> pd.DataFrame:
    """Add the fields of `Label` to joined scans, and `from_baseline` and `cause_cell`."""
    labels = pd.DataFrame(Label() if scan.left_out else study.label(study, scan) for scan in scans.itertuples())
    labels["problem"] += scans.problem
    scans = scans.assign(**labels).assign(diagnosis=one_spelling(list(labels.diagnosis)))
    classes = set(scans.diagnosis) - {""}
    if len(classes) > MAX_CLASSES and not study.files.class_by_value:
        raise study.files.error(
            "label",
            f"{study.label_columns[0]} has {len(classes)} different values, and the limit for classes is "
            f"{MAX_CLASSES}. Name another column, or group its values under `classes`.",
        )

    # A diagnosis from screening or baseline labels no later scan.
    by_visit = {key for table in study.tables_by_visit for key in table.columns}
    scans["from_baseline"] = [bool(cell and _is_from_baseline(study, cell, by_visit)) for cell in scans.label_cell]
    concerned = scans[scans.subject.isin(scans.subject[scans.from_baseline])]
    later = [index for index, number in number_visits(study, concerned).items() if number]
    is_stale = scans.from_baseline & (scans.index.isin(later) | scans.after_baseline)
    scans.loc[is_stale, ["diagnosis", "stage", "unlabelled"]] = "", "", ONLY_AT_BASELINE

    scans["cause_cell"] = list(map(_cause_cell, scans.itertuples()))
    is_other = list(map(_has_other_dementia, scans.itertuples()))
    scans.loc[is_other, ["diagnosis", "stage", "unlabelled"]] = "", "", OTHER_DEMENTIA
    return scans


def label_by_column(study: Study, scan: ScanRow) -> Label:
    """Without `label.classes`, a CDR and the usual names give NC, MCI and AD, and any other value is a class."""
    cell = scan.record.cell(*study.label_columns)
    if not cell:
        if study.files.labelled or study.files.target:
            study.tables.require(*study.label_columns)
        return Label(unlabelled=f"no {''.join(study.label_columns)}")
    by_value = study.files.class_by_value
    is_rating = feature_named(cell.column.name).meaning == CDR.meaning
    stage = stage_named(cell.text)
    if is_rating or {"0", "0.5"} <= set(by_value) <= set(STAGE_OF_CDR):
        stage = STAGE_OF_CDR.get(cell.key, "")
    if by_value:
        diagnosis = listed_class(by_value, cell)
    elif is_rating:
        diagnosis = CLASS_OF_STAGE[stage_of_rating(cell)]
    else:
        diagnosis = class_named(cell.text) or cell.spelling
    return Label(stage=stage).classed(diagnosis, cell)


def label_by_rating(study: Study, scan: ScanRow) -> Label:
    """By the study's global CDR, or by the column that the cohort file names instead."""
    by_value = study.files.class_by_value
    own = study.settings.label.column
    if own and not by_value:
        raise study.files.error(
            "label", "this dataset is labelled by CDR. To use another column, give its `classes` too."
        )
    cell = scan.record.cell(*study.column("CDR").names)
    stage = stage_of_rating(cell)
    if own:
        cell = scan.record.cell(own)
    label = Label(stage=stage, unlabelled=f"no {own or 'CDR'}")
    if not cell:
        return label
    return label.classed(listed_class(by_value, cell) if by_value else CLASS_OF_STAGE[stage], cell)


def _is_from_baseline(study: Study, label: Cell, by_visit: set[str]) -> bool:
    """By its name, or because it is given once for a subject, although it belongs to a visit."""
    table = label.row.table
    belongs_to_visit = column_key(label.column.name) in by_visit or table.has(*USUAL_TIMES)
    return is_from_baseline(label.column.name) or (belongs_to_visit and table not in study.tables_by_visit)


def _cause_cell(scan: ScanRow) -> Cell | None:
    if scan.label_cell and _class_meant(scan.diagnosis) in ("AD", "MCI"):
        return find_cause(scan.label_cell, scan.record)
    return None


def _has_other_dementia(scan: ScanRow) -> bool:
    cause = cause_in(scan.cause_cell)
    return cause is Cause.OTHER_DEMENTIA or (cause is Cause.NOT_ALZHEIMERS and _class_meant(scan.diagnosis) == "AD")


def _class_meant(name: str) -> str | None:
    """A class that the cohort file calls Dementia takes every cause, and so is not AD."""
    if _ALZHEIMERS.fullmatch(column_key(name)):
        return "AD"
    if "dement" in name.casefold():
        return None
    return class_named(name)
