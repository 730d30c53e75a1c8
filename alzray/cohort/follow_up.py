"""What each subject's later visits show, for progression. Nothing here reaches a model's inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.labels import CLASSES, STAGE_OF_CDR, STAGES, Grouping, class_named, stage_of_rating
from alzray.cohort.later_columns import is_from_later_visits
from alzray.cohort.meanings import CDR, is_from_baseline
from alzray.cohort.names import column_key
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.table import Cell

DEMENTIA = STAGES.index("mild")  # CDR 1
ONE_VISIT = 60  # days, within which a diagnosis and a CDR were given at the same visit


@dataclass(frozen=True)
class LaterVisit:
    days: float  # NaN where they are not known
    is_worse: bool | None  # None for a class that has no place in the order
    cell: Cell


class FollowUp:
    """Worse is a higher CDR or, at a visit without one, a later class."""

    def __init__(self, files: StudyFiles, study: StudyContents, scans: Sequence[ListedScan]) -> None:
        """Raises InputError unless the first scans' later visits can be told in days."""
        self._files = files
        self._grouping = None if study.visit_diagnosis else files.grouping
        self._order = _order_of_classes(files, self._grouping) if self._grouping else []
        own = [files.settings.label.column] if files.settings.label.column else study.label_columns
        diagnoses, self._usual_class = study.visit_diagnosis or (own, lambda cell: class_named(cell.text))
        self._ratings = [*files.rating_columns, *(own if _are_rated_by_label(scans) else ())]
        self._diagnoses = [name for name in diagnoses if not is_from_baseline(name) and name not in self._ratings]
        by_class = {scan: self._by_class(scan) for scan in scans}
        by_rating = {scan: self._by_rating(scan) for scan in scans}
        is_constant = all(visit.is_worse is False for visits in by_class.values() for visit in visits)
        if is_constant and any(by_rating.values()):  # given once and repeated, it would call everyone stable
            self._diagnoses = []
            by_class = {scan: [] for scan in scans}
        self._visits = {scan: _merged(by_rating[scan], by_class[scan]) for scan in scans}
        self._check([visit for visits in self._visits.values() for visit in visits])

    def table(self, scans: Sequence[ListedScan]) -> pd.DataFrame:
        """A row per scan, in days after it.

        - `has_dementia`: at the scan already, by CDR or diagnosis; without a CDR, also the last class
        - `worse_from`: the first visit that is worse; infinite if its day is not known; missing without one
        - `stable_until`: the last visit before any that is or may be worse; missing without one
        - `visits`, `last_day`: how many later visits have a rating, and the last of them, for the audit
        """
        return pd.DataFrame([self._row(scan) for scan in scans])

    def inputs(self, features: Sequence[Feature], values: pd.DataFrame) -> tuple[Feature, ...]:
        """The first visit's rating becomes an input, and what was filled in from the later ones defines the label."""
        rated = set(map(column_key, [*self._ratings, *self._diagnoses]))
        marked = []
        for feature in features:
            is_first_rating = feature.meaning == CDR.meaning or column_key(feature.name) in rated
            is_later = is_from_later_visits(feature.name, values[feature.name])
            marked.append(replace(feature, defines_label=is_later or (feature.defines_label and not is_first_rating)))
        return tuple(marked)

    def _row(self, scan: ListedScan) -> dict[str, float]:
        visits = self._visits[scan]
        worse = [math.inf if math.isnan(visit.days) else visit.days for visit in visits if visit.is_worse]
        doubts = [0 if math.isnan(visit.days) else visit.days for visit in visits if visit.is_worse is not False]
        first_doubt = min(doubts, default=math.inf)
        days = {visit.days for visit in visits if not math.isnan(visit.days)}
        return {
            "has_dementia": self._has_dementia(scan),
            "worse_from": min(worse, default=math.nan),
            "stable_until": max((day for day in days if day < first_doubt), default=math.nan),
            "visits": len(days),
            "last_day": max(days, default=0),
        }

    def _by_rating(self, scan: ListedScan) -> list[LaterVisit]:
        if not (first := scan.record.cell(*self._ratings)):
            return []
        later = _later_cells(scan, self._ratings)
        return [LaterVisit(days, _severity(cell) > _severity(first), cell) for days, cell in later]

    def _by_class(self, scan: ListedScan) -> list[LaterVisit]:
        if not (first := scan.label_cell):
            return []
        if scan.record.cell(*self._ratings) and self._is_in_last_class(scan):  # only a CDR can show them worse
            return []
        return [
            LaterVisit(days, self._is_later(first, cell), cell) for days, cell in _later_cells(scan, self._diagnoses)
        ]

    def _is_later(self, first: Cell, cell: Cell) -> bool | None:
        grouping = self._grouping
        if grouping and (before := grouping.class_of(first)) and (after := grouping.class_of(cell)):
            return self._order.index(after) > self._order.index(before)
        if (before := self._usual_class(first)) and (after := self._usual_class(cell)):
            return CLASSES.index(after) > CLASSES.index(before)
        return False if cell.key == first.key else None

    def _has_dementia(self, scan: ListedScan) -> bool:
        if not (rating := scan.record.cell(*self._ratings)):
            return self._is_in_last_class(scan)
        if _severity(rating) >= DEMENTIA:
            return True
        label = scan.label_cell
        if not label or column_key(label.column) in map(column_key, self._ratings):
            return False
        return (self._usual_class(label) or class_named(scan.diagnosis or "")) == "AD"

    def _is_in_last_class(self, scan: ListedScan) -> bool:
        usual = self._usual_class(scan.label_cell) if scan.label_cell else None
        grouping = self._grouping
        # Classes that end at MCI choose who takes part, and those subjects can still come to AD.
        if not grouping or (usual and "AD" not in map(class_named, grouping.by_value)):
            return usual == "AD"
        return usual == "AD" or scan.diagnosis == self._order[-1]

    def _check(self, visits: Sequence[LaterVisit]) -> None:
        if not visits:
            raise self._files.error(
                "table",
                "progression needs a CDR or a diagnosis from visits after the first scan, and no table has one. Add "
                "a table with a row for each visit, and name its dates or days with `visit:`.",
            )
        undated = [visit for visit in visits if math.isnan(visit.days)]
        if 2 * len(undated) > len(visits):
            raise self._files.error(
                "visit",
                f"progression counts days, and nothing says how many lie between a first scan and the visit in "
                f"{undated[0].cell.row}. Name a column of dates with `visit:`, in the scans' table too; or one of "
                "days since baseline, and set `window_days`. A visit's number or its year will not do. A spreadsheet's "
                "day numbers are read as dates in a column whose name ends in Date.",
            )
        unordered = [visit for visit in visits if visit.is_worse is None]
        if len(unordered) > sum(visit.is_worse is True for visit in visits):
            cell = unordered[0].cell
            raise self._files.error(
                "label",
                f"progression needs the order of the classes, and {cell.text[:40]!r}, in {cell.row}, has no place in "
                "it. List all classes under `label.classes`, from least to most impaired.",
            )


def _order_of_classes(files: StudyFiles, grouping: Grouping) -> list[str]:
    """From least to most impaired: by what their names or values mean, and otherwise as they are listed."""
    ranks = {}
    for name in grouping.classes:
        by_values = {class_named(value) for value, own in grouping.by_value.items() if own == name}
        if usual := class_named(name) or next((one for one in CLASSES if one in by_values), None):
            ranks[name] = CLASSES.index(usual)
    if len(ranks) == len(grouping.classes):
        return sorted(ranks, key=ranks.__getitem__)
    if list(ranks.values()) != sorted(ranks.values()) or ranks.get(grouping.classes[-1]) == 0:
        raise files.error(
            "label.classes",
            f"progression takes a later class for a worse one, and these are listed as {', '.join(grouping.classes)}. "
            "List them from least to most impaired.",
        )
    return list(grouping.classes)


def _are_rated_by_label(scans: Sequence[ListedScan]) -> bool:
    """Whether the label's column is a CDR, whatever it is called."""
    return all(scan.stage and scan.label_cell and STAGE_OF_CDR.get(scan.label_cell.key) == scan.stage for scan in scans)


def _severity(rating: Cell) -> int:
    return STAGES.index(stage_of_rating(rating))


def _later_cells(scan: ListedScan, columns: Sequence[str]) -> list[tuple[float, Cell]]:
    """In whole days, so that the visit of month 24 is on day 730."""
    cells = []
    for row, days in scan.later_visits.items():
        if cell := row.cell(*columns):
            row.table.is_used = True
            row.table.used_columns.add(column_key(cell.column))
            cells.append((round(days, 2) // 1, cell))
    return cells


def _merged(by_rating: Sequence[LaterVisit], by_class: Sequence[LaterVisit]) -> list[LaterVisit]:
    def has_rating(visit: LaterVisit) -> bool:
        return any(one.cell.row is visit.cell.row or abs(one.days - visit.days) <= ONE_VISIT for one in by_rating)

    return [*by_rating, *(visit for visit in by_class if not has_rating(visit))]
