"""Progression: whether a subject will be worse within some days of their first scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from alzray.cohort.label_request import LabelRequest
from alzray.errors import InputError
from alzray.tasks.classification import Classification
from alzray.tasks.metrics import SMALLEST_CLASS, small_classes

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from alzray.cohort.cohort import Cohort

SETTING = "worsens_within_days"
MOST_DAYS = 36_500
STABLE = "stable"
WORSE = "worse"
HAS_DEMENTIA = "dementia, or the last class, at the first scan"
NOT_FOLLOWED = "no later visit with a rating"
TOO_BRIEF = "followed too briefly to know"
UNKNOWN_WHEN = "worse later, and perhaps not within the period"


@dataclass(frozen=True)
class Progression(Classification):
    kind = "progression"
    keys = (SETTING,)
    protocols = ("strict",)
    request = LabelRequest(follow_up=True)

    days: int = 0

    @classmethod
    def read_setting(cls, setting: Any) -> LabelRequest:
        days = setting[SETTING]
        if type(days) is not int or not 0 < days <= MOST_DAYS:
            raise ValueError(f"`{SETTING}` is {days!r}. Give a whole number from 1 to {MOST_DAYS:,}, such as 730.")
        return cls.request

    @classmethod
    def from_setting(cls, setting: Any, cohort: Cohort, origin: str) -> Self:
        if cohort.follow_up is None:
            raise InputError(f"{origin}: `{SETTING}` needs later visits, and {cohort.name} has none. Add --cohort.")
        days = setting[SETTING]
        task = cls(f"worse_within_{days}_days", {STABLE: [STABLE], WORSE: [WORSE]}, days)
        sizes = task.class_sizes(task.labelled(cohort))
        if small_classes(sizes):
            left_out = "".join(f"; {count} are left out ({why})" for why, count in task.left_out(cohort).items())
            longest = cohort.follow_up["last_day"].max()
            advice = "Choose another number of days."
            if longest < days:
                advice = f"The last visit is on day {longest:g}. Choose fewer days, or check `visit`."
            raise InputError(
                f"{origin}: the task {task.name} needs {SMALLEST_CLASS} subjects of each class. In {cohort.name}, "
                f"{sizes[STABLE]} are stable and {sizes[WORSE]} worse{left_out}. {advice}"
            )
        return task

    @property
    def description(self) -> str:
        return f"whether a subject is worse within {self.days:,} days"

    def labelled(self, cohort: Cohort) -> DataFrame:
        outcomes = self._outcomes(cohort)
        return cohort.first_scans.assign(label=outcomes)[outcomes.isin(self.classes)]

    def left_out(self, cohort: Cohort) -> dict[str, int]:
        counts = self._outcomes(cohort).value_counts()
        return {why: int(counts[why]) for why in (HAS_DEMENTIA, NOT_FOLLOWED, TOO_BRIEF, UNKNOWN_WHEN) if why in counts}

    def _outcomes(self, cohort: Cohort) -> Series:
        """For each subject's first scan: a class, or why it has none."""
        assert cohort.follow_up is not None, "the cohort is read with `request`"
        later = cohort.follow_up.loc[cohort.first_scans.index]
        cases = [
            (later["has_dementia"], HAS_DEMENTIA),
            (later["worse_from"] <= self.days, WORSE),
            (later["stable_until"] >= self.days, STABLE),
            (later["worse_from"].notna(), UNKNOWN_WHEN),
            (later["stable_until"].isna(), NOT_FOLLOWED),
        ]
        return later.assign(outcome=TOO_BRIEF)["outcome"].case_when(cases)
