"""Each scan's diagnosis and stage: the usual rules that give them, and those that take them away in every study."""

import re
from collections.abc import Callable

import pandas as pd

from alzray.cohort.causes import OTHER_DEMENTIA, cause_in, find_cause
from alzray.cohort.labels import (
    MAX_CLASSES,
    STAGE_OF_CDR,
    Label,
    class_named,
    class_of_rating,
    classed,
    listed_class,
    stage_named,
    stage_of_rating,
)
from alzray.cohort.meanings import CDR, feature_named, is_from_baseline
from alzray.cohort.names import column_key, one_spelling, value_key
from alzray.cohort.selection import number_visits
from alzray.cohort.study import ScanRow, Study
from alzray.cohort.tables.table import Cell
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
            f"{study.label_column} has {len(classes)} different values, and the limit for classes is "
            f"{MAX_CLASSES}. Name another column, or group its values under `classes`.",
        )

    # A diagnosis from screening or baseline labels no later scan.
    by_visit = {key for table in study.tables_by_visit for key in table.columns}
    scans["from_baseline"] = [bool(cell and _is_from_baseline(study, cell, by_visit)) for cell in scans.label_cell]
    concerned = scans[scans.subject.isin(scans.subject[scans.from_baseline])]
    later = [index for index, number in number_visits(study, concerned).items() if number]
    is_stale = scans.from_baseline & (scans.index.isin(later) | scans.after_baseline)
    scans.loc[is_stale, ["diagnosis", "stage", "unlabelled"]] = "", "", ONLY_AT_BASELINE

    # Another dementia is neither AD nor MCI.
    meant = scans.diagnosis.map(_class_meant)
    impaired = zip(meant.isin(["AD", "MCI"]), scans.label_cell, scans.record, strict=True)
    scans["cause_cell"] = [find_cause(cell, record) if cell and asked else None for asked, cell, record in impaired]
    is_other = [name in (cause_in(cell) or ()) for name, cell in zip(meant, scans.cause_cell, strict=True)]
    scans.loc[is_other, ["diagnosis", "stage", "unlabelled"]] = "", "", OTHER_DEMENTIA
    return scans


def label_of(study: Study, cell: Cell | None, usual: Callable[[Cell], str | None], stage: str, why_none: str) -> Label:
    """A cell's class by the cohort file's `label.classes`, or else by the study's usual rule."""
    if not cell:
        return Label(stage=stage, unlabelled=why_none)
    by_value = study.files.class_by_value
    return classed(listed_class(by_value, cell) if by_value else usual(cell), stage, cell.text, cell)


def label_by_column(study: Study, scan: ScanRow) -> Label:
    """Without `label.classes`, a CDR and the usual names give NC, MCI and AD, and any other value is a class."""
    column = study.label_column
    if study.files.labelled or study.files.target:
        study.tables.require(column)
    cell = scan.record.cell(column)
    text = scan.record.text(column)
    lists_ratings = {"0", "0.5"} <= set(study.files.class_by_value) <= set(STAGE_OF_CDR)
    if lists_ratings or feature_named(column).meaning == CDR.meaning:
        return label_of(study, cell, class_of_rating, STAGE_OF_CDR.get(value_key(text), ""), f"no {column}")
    return label_of(study, cell, lambda cell: class_named(text) or cell.spelling, stage_named(text), f"no {column}")


def label_by_rating(study: Study, scan: ScanRow) -> Label:
    """By the study's global CDR, or by the column that the cohort file names instead."""
    own = study.settings.label
    if own.column and not own.classes:
        raise study.files.error(
            "label", "this dataset is labelled by CDR. To use another column, give its `classes` too."
        )
    cell = scan.record.cell(*own.columns or study.column("CDR").names)
    return label_of(study, cell, class_of_rating, stage_of(study, scan), f"no {own.column or 'CDR'}")


def stage_of(study: Study, scan: ScanRow) -> str:
    """By the study's global CDR."""
    return stage_of_rating(scan.record.cell(*study.column("CDR").names))


def _is_from_baseline(study: Study, label: Cell, by_visit: set[str]) -> bool:
    """By its name, or because it is given once for a subject, although it belongs to a visit."""
    table = label.row.table
    belongs_to_visit = column_key(label.column.name) in by_visit or table.has(*USUAL_TIMES)
    return is_from_baseline(label.column.name) or (belongs_to_visit and table not in study.tables_by_visit)


def _class_meant(name: str) -> str | None:
    """A class that the cohort file calls Dementia takes every cause, and so is not AD."""
    if _ALZHEIMERS.fullmatch(column_key(name)):
        return "AD"
    if "dement" in name.casefold():
        return None
    return class_named(name)
