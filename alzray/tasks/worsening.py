"""Time to worsening: the days from a subject's first scan to the first visit at which they are worse."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, Self

from alzray.cohort.label_request import LabelRequest
from alzray.errors import InputError
from alzray.tasks.progression import HAS_DEMENTIA, NOT_FOLLOWED
from alzray.tasks.survival import Survival, read_horizons

if TYPE_CHECKING:
    from pandas import DataFrame

    from alzray.cohort.cohort import Cohort

SETTING = "time_to_worsening"
HORIZON = 730  # days


@dataclass(frozen=True)
class Worsening(Survival):
    kind = "worsening"
    names = keys = (SETTING,)
    request = LabelRequest(follow_up=True)
    description = "the days until a subject is worse"

    @classmethod
    def read_setting(cls, setting: Any) -> LabelRequest:
        if setting != SETTING:
            read_horizons(setting[SETTING])
        return cls.request

    @classmethod
    def from_setting(cls, setting: Any, cohort: Cohort, origin: str) -> Self:
        horizons = HORIZON if setting == SETTING else setting[SETTING]
        return cls(SETTING, unit="days").with_horizons(horizons, cohort, origin)

    def outcomes(self, cohort: Cohort) -> DataFrame:
        if cohort.follow_up is None:
            raise InputError(f"`{SETTING}` needs later visits, and {cohort.name} has none.")
        scans = cohort.first_scans.assign(why="")
        later = cohort.follow_up.loc[scans.index]
        times = later["worse_from"].fillna(later["stable_until"])
        cases = [
            (later["has_dementia"], HAS_DEMENTIA),
            (times == inf, "worse at a visit without a date"),
            (~(times > 0), NOT_FOLLOWED),
        ]
        return scans.assign(time=times, event=later["worse_from"].notna(), why=scans["why"].case_when(cases))
