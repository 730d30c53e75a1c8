"""Progression: whether a subject will be worse within some days of their first scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from alzray.cohort.label_request import LabelRequest
from alzray.errors import InputError
from alzray.tasks.classification import Classification
from alzray.tasks.metrics import SMALLEST_CLASS, small_classes

if TYPE_CHECKING:
    from alzray.cohort.cohort import Cohort

SETTING = "worsens_within_days"
STABLE = "stable"
WORSE = "worse"
HAS_DEMENTIA = "dementia, or the last class, at the first scan"
NOT_FOLLOWED = "no later visit with a rating"
TOO_BRIEF = "followed too briefly to know"
UNKNOWN_WHEN = "worse later, and perhaps not within the period"


@dataclass(frozen=True)
class Progression(Classification):
    kind = "progression"
    names = ()

    days: int = 0

    @classmethod
    def within(cls, days: int) -> Self:
        return cls(f"worse_within_{days}_days", {STABLE: [STABLE], WORSE: [WORSE]}, days=days)

    @classmethod
    def request_for(cls, setting: Any) -> LabelRequest | None:
        is_asked_for = isinstance(setting, Mapping) and isinstance(setting.get(SETTING), int)
        return LabelRequest(follow_up=True) if is_asked_for else None

    @classmethod
    def from_setting(cls, setting: Any, cohort: Cohort, origin: str) -> Self | None:
        if not cls.request_for(setting):
            return None
        if cohort.follow_up is None:
            raise InputError(f"{origin}: `{SETTING}` needs later visits, and {cohort.name} has none. Add --cohort.")
        task = cls.within(setting[SETTING])
        sizes = task.class_sizes(task.labelled(cohort))
        if small_classes(sizes):
            left_out = "".join(f"; {count} are left out ({why})" for why, count in task.left_out(cohort).items())
            longest = cohort.follow_up["last_day"].max()
            advice = "Choose another number of days."
            if longest < task.days:
                advice = f"The last visit is on day {longest:g}. Choose fewer days, or check `visit`."
            raise InputError(
                f"{origin}: the task {task.name} needs {SMALLEST_CLASS} subjects of each class. In {cohort.name}, "
                f"{sizes[STABLE]} are stable and {sizes[WORSE]} worse{left_out}. {advice}"
            )
        return task

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls.within(record["days"])

    def record(self) -> dict[str, Any]:
        return super().record() | {"days": self.days}

    @property
    def request(self) -> LabelRequest:
        return LabelRequest(follow_up=True)

    @property
    def description(self) -> str:
        return f"whether a subject is worse within {self.days:,} days"

    @property
    def rule(self) -> str:
        """The classes, for a methods section."""
        return (
            f"A subject without dementia at their first scan is worse if a visit within {self.days:,} days gave a "
            "higher CDR or, without one, a later class, and stable if none did, nor their first visit from that day on."
        )

    def labelled(self, cohort: Cohort) -> pd.DataFrame:
        outcomes = self._outcomes(cohort)
        return cohort.first_scans.assign(label=outcomes)[outcomes.isin(self.classes)]

    def left_out(self, cohort: Cohort) -> dict[str, int]:
        counts = self._outcomes(cohort).value_counts()
        return {why: int(counts[why]) for why in (HAS_DEMENTIA, NOT_FOLLOWED, TOO_BRIEF, UNKNOWN_WHEN) if why in counts}

    def _outcomes(self, cohort: Cohort) -> pd.Series:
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
        return pd.Series(TOO_BRIEF, later.index, dtype="str").case_when(cases)
