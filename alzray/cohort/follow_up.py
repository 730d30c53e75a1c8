"""What each subject's later visits show, for progression. Nothing here reaches a model's inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.labels import CLASSES, STAGE_OF_CDR, STAGES, class_named, listed_class, stage_of_rating
from alzray.cohort.later_columns import is_from_later_visits
from alzray.cohort.meanings import CDR, is_from_baseline
from alzray.cohort.names import column_key
from alzray.cohort.study import ScanRow, Study
from alzray.cohort.tables.table import Cell
from alzray.cohort.visits.times import UNKNOWN

ONE_VISIT = 60  # days, within which a diagnosis and a CDR were given at the same visit


class LaterVisit(NamedTuple):
    days: float
    is_worse: bool | None  # None for a class that has no place in the order
    cell: Cell


class FollowUp:
    """The course of each subject's first scan. Worse is a higher CDR or, at a visit without one, a later class.

    `table` has a row per scan, in days after it:

    - `has_dementia`: at the scan already, by CDR or diagnosis; without a CDR, also the last class
    - `worse_from`: the first visit that is worse; infinite if its day is not known; missing without one
    - `stable_until`: the last visit before any that is or may be worse; missing without one
    - `visits`, `last_day`: how many later visits have a rating, and the last of them, for the audit
    """

    def __init__(self, study: Study, scans: pd.DataFrame) -> None:
        """Raises InputError unless the later visits can be told in days, and put in order."""
        self._study = study
        self._by_value = {} if study.diagnoses else study.files.class_by_value
        self._order = self._order_of_classes()
        firsts = list(scans.itertuples())
        self._ratings = list(study.tables.ratings)
        if all(scan.label_cell and STAGE_OF_CDR.get(scan.label_cell.key) == scan.stage for scan in firsts):
            self._ratings += study.diagnosis_columns  # the label is a CDR, whatever it is called
        self._diagnoses = [
            name for name in study.diagnosis_columns if not is_from_baseline(name) and name not in self._ratings
        ]
        is_constant = all(visit.is_worse is False for scan in firsts for visit in self._by_class(scan))
        if is_constant and any(map(self._by_rating, firsts)):  # given once and repeated, it would call everyone stable
            self._diagnoses = []
        courses = list(map(self._course, firsts))
        self._check([visit for visits in courses for visit in visits])
        self.table = pd.DataFrame(map(self._summary, firsts, courses), scans.index)
        self.rating_columns = self._ratings + self._diagnoses

    def _summary(self, scan: ScanRow, visits: Sequence[LaterVisit]) -> dict[str, float]:
        doubts = [visit.days for visit in visits if visit.is_worse is not False]
        first_doubt = 0 if UNKNOWN in doubts else min(doubts, default=math.inf)
        days = {visit.days for visit in visits} - {UNKNOWN}
        return {
            "has_dementia": self._has_dementia(scan),
            "worse_from": min((visit.days for visit in visits if visit.is_worse), default=math.nan),
            "stable_until": max((day for day in days if day < first_doubt), default=math.nan),
            "visits": len(days),
            "last_day": max(days, default=0),
        }

    def _course(self, scan: ScanRow) -> list[LaterVisit]:
        """The later CDRs, and the diagnoses of the visits that have none."""
        rated = self._by_rating(scan)
        return rated + [
            visit
            for visit in self._by_class(scan)
            if not any(one.cell.row is visit.cell.row or abs(one.days - visit.days) <= ONE_VISIT for one in rated)
        ]

    def _by_rating(self, scan: ScanRow) -> list[LaterVisit]:
        first = scan.record.cell(*self._ratings)
        if not first:
            return []
        return [LaterVisit(day, _severity(cell) > _severity(first), cell) for day, cell in _later(scan, self._ratings)]

    def _by_class(self, scan: ScanRow) -> list[LaterVisit]:
        if scan.record.cell(*self._ratings) and self._is_in_last_class(scan):  # only a CDR can show them worse
            return []
        later = _later(scan, self._diagnoses)
        return [LaterVisit(day, self._is_later(scan.label_cell, cell), cell) for day, cell in later if scan.label_cell]

    def _is_later(self, *cells: Cell) -> bool | None:
        """Whether the second has a later class than the first: by `label.classes`, or else by their usual names."""
        listed = [listed_class(self._by_value, cell) or "" for cell in cells if self._by_value]
        if listed and all(listed):
            return self._order.index(listed[1]) > self._order.index(listed[0])
        before, after = map(self._study.class_of, cells)
        if before and after:
            return CLASSES.index(after) > CLASSES.index(before)
        return False if cells[0].key == cells[1].key else None

    def _has_dementia(self, scan: ScanRow) -> bool:
        rating = scan.record.cell(*self._ratings)
        if not rating:
            return self._is_in_last_class(scan)
        if _severity(rating) >= STAGES.index("mild"):
            return True
        label = scan.label_cell
        if not label or column_key(label.column.name) in map(column_key, self._ratings):
            return False
        return (self._study.class_of(label) or class_named(scan.diagnosis)) == "AD"

    def _is_in_last_class(self, scan: ScanRow) -> bool:
        usual = scan.label_cell and self._study.class_of(scan.label_cell)
        # Classes that end at MCI choose who takes part, and those subjects can still come to AD.
        if usual and "AD" not in map(class_named, self._by_value):
            return usual == "AD"
        return usual == "AD" or scan.diagnosis in self._order[-1:]

    def _order_of_classes(self) -> list[str]:
        """From least to most impaired: by what their names or values mean, and otherwise as they are listed."""
        classes = list(dict.fromkeys(self._by_value.values()))
        ranks = {}
        for name in classes:
            by_values = {class_named(value) for value, own in self._by_value.items() if own == name}
            usual = class_named(name) or next(filter(by_values.__contains__, CLASSES), None)
            if usual:
                ranks[name] = CLASSES.index(usual)
        if len(ranks) == len(classes):
            return sorted(ranks, key=ranks.__getitem__)
        if list(ranks.values()) != sorted(ranks.values()) or ranks.get(classes[-1]) == 0:
            raise self._study.files.error(
                "label.classes",
                f"progression takes a later class for a worse one, and these are listed as {', '.join(classes)}. "
                "List them from least to most impaired.",
            )
        return classes

    def _check(self, visits: Sequence[LaterVisit]) -> None:
        error = self._study.files.error
        if not visits:
            raise error(
                "table",
                "progression needs a CDR or a diagnosis from visits after the first scan, and no table has one. Add "
                "a table with a row for each visit, and name its dates or days with `visit:`.",
            )
        undated = [visit.cell.row for visit in visits if visit.days == UNKNOWN]
        if 2 * len(undated) > len(visits):
            raise error(
                "visit",
                f"progression counts days, and nothing says how many lie between a first scan and the visit in "
                f"{undated[0]}. Name a column of dates with `visit:`, in the scans' table too; or one of "
                "days since baseline, and set `window_days`. A visit's number or its year will not do. A spreadsheet's "
                "day numbers are read as dates in a column whose name ends in Date.",
            )
        unordered = [visit.cell for visit in visits if visit.is_worse is None]
        if len(unordered) > sum(visit.is_worse is True for visit in visits):
            raise error(
                "label",
                f"progression needs the order of the classes, and {unordered[0].text[:40]!r}, in {unordered[0].row}, "
                "has no place in it. List all classes under `label.classes`, from least to most impaired.",
            )


def refuse_changing_outcome(column: str, scans: pd.DataFrame) -> None:
    """Refuses a column that should say how follow-up ended, and differs between a subject's selected visits."""
    first: dict[str, Cell] = {}
    for scan in scans.dropna(subset="visit_number").itertuples():
        cell = scan.record.cell(column)
        if cell and cell.key != first.setdefault(scan.subject, cell).key:
            raise cell.error(
                f"but {first[scan.subject].text!r} at this subject's first visit, which alone is used. Give every row "
                "of a subject how their whole follow-up ended, or keep only their first."
            )


def as_at_first_visit(features: Sequence[Feature], values: pd.DataFrame, ratings: Sequence[str]) -> list[Feature]:
    """The first visit's rating becomes an input, and what was filled in from the later ones defines the label."""
    rated = set(map(column_key, ratings))
    marked = []
    for feature in features:
        is_first_rating = feature.meaning == CDR.meaning or column_key(feature.name) in rated
        is_later = is_from_later_visits(feature.name, values[feature.name])
        marked.append(replace(feature, defines_label=is_later or (feature.defines_label and not is_first_rating)))
    return marked


def _severity(rating: Cell) -> int:
    return STAGES.index(stage_of_rating(rating))


def _later(scan: ScanRow, columns: Sequence[str]) -> list[tuple[float, Cell]]:
    """The later visits' values, with their days."""
    return [(days, cell) for row, days in scan.later.items() if (cell := row.cell(*columns))]
