"""What the name of a visit or session says about its time: `bl`, `ses-M012`, `V2`, `retest`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from alzray.cohort.names import value_key
from alzray.cohort.tables.notation import is_date, parse_day

DAYS_IN = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}

_UNITS = {"day": "d|days?", "week": "w|wk|weeks?", "month": "m|mo|mon|mth|months?", "year": "y|yr|years?"}
_SCREENING = re.compile(r"sc|scr|scmri|screen(ing)?")
_BASELINE = re.compile(r"bl|bsl|base(line)?")
_BEFORE = re.compile(r"pre[a-z]*|before|test|initial|first")
_AFTER = re.compile(r"post[a-z]*|after|retest|rescan|fu|fup|followup|second|final|end")
_ORDINALS = {"second": 2, "third": 3, "fourth": 4}
_NUMBER = r"\d+(?:\.\d+)?"
_NUMBERED = re.compile(rf"(?:v|vis|visit|ses|session|tp|timepoint)?({_NUMBER})")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?|\d\d?[-.]\d\d?[-.]\d{4}|(?<!\d)(?:19|20)\d\d[01]\d[0-3]\d(?!\d)")
_YEAR_MAY_BE_LAST = re.compile(r"\d[^\d.]+(19|20)\d\d(?!\d)|^(\d/|\d\d[/-]|q\d\W)\d\d$")  # Q3 2016, 11/16
# In a path, only what cannot be the number of a slice.
_IN_PATH = re.compile(
    r"(?<![a-z0-9])(ses-[a-z0-9]+|(v|visit|tp|timepoint|session|month|week|year)[ _-]?\d+|m\d{2,3}|"
    rf"bl|baseline|screening|follow[ _-]?up\d*|retest|{_DATE.pattern})(?![a-z0-9])",
    re.IGNORECASE,
)


class Phase(IntEnum):
    SCREENING = 0
    BASELINE = 1
    LATER = 2


@dataclass(frozen=True)
class VisitCode:
    """Equal for two spellings of one visit, such as `ses-M00`, `m000` and `baseline`."""

    scale: str  # in one phase, only codes on the same scale can be put in order
    position: tuple[float, ...] = ()
    phase: Phase = Phase.LATER

    @property
    def elapsed(self) -> float | None:
        """Days since baseline."""
        return self.position[0] if self.scale == "days" else None

    @property
    def date(self) -> float | None:
        return self.position[0] if self.scale == "date" else None

    @property
    def is_follow_up(self) -> bool:
        return bool(_AFTER.fullmatch(self.scale))


def after_days(days: float) -> VisitCode:
    return VisitCode("days", (round(days, 3),), Phase.LATER if days > 0 else Phase.BASELINE)


@lru_cache(maxsize=65536)
def visit_code(name: str) -> VisitCode:
    """Read the name of a visit.

    >>> visit_code("ses-M06") == visit_code("6 months"), visit_code("V01") == visit_code("1")
    (True, True)
    """
    name = re.sub(r"^sess?-", "", name.casefold())
    days = {parse_day(name, day_first) or 0 for day_first in (True, False) if is_date(name)} - {0}
    if len(days) == 1:
        return VisitCode("date", tuple(days))
    if days or _YEAR_MAY_BE_LAST.search(name):  # a date that has no one reading orders nothing
        return VisitCode(name)
    key = re.sub(r"(?<!\d)[ _-]+|[ _-]+(?!\d)", "", name)
    if _SCREENING.fullmatch(key):
        return VisitCode("screening", phase=Phase.SCREENING)
    if _BASELINE.fullmatch(key):
        return after_days(0)
    numbered = re.fullmatch(rf"(-?{_NUMBER})", value_key(name)) or _NUMBERED.fullmatch(key)
    if numbered:
        return VisitCode("number", (float(numbered[1]),))
    for unit, spellings in _UNITS.items():
        if timed := re.fullmatch(rf"(?:fu|followup)?(?:(?:{spellings})({_NUMBER})|({_NUMBER})(?:{spellings}))", key):
            return after_days(float(timed[1] or timed[2]) * DAYS_IN[unit])
    if key in _ORDINALS:
        return VisitCode("second", (_ORDINALS[key],))
    numbers = tuple(map(float, re.findall(r"\d+", key)))
    word = key.rstrip("0123456789")
    if _BEFORE.fullmatch(word):
        return VisitCode(word, numbers, Phase.BASELINE)
    if _AFTER.fullmatch(word):
        return VisitCode(re.sub("^fup?$", "followup", word), numbers)
    return VisitCode(re.sub(r"\d+", "#", key), numbers)


def sort_keys(codes: Sequence[VisitCode | None]) -> list[tuple[float, ...]]:
    """A key for each code that puts them in order of time. Empty if one is missing, or their order cannot be known."""
    known = list(filter(None, codes))
    if len(known) < len(codes) or len({(code.phase, code.scale) for code in known}) > len({c.phase for c in known}):
        return []
    return [(code.phase, *code.position) for code in known]


def codes_in_names(names: Sequence[str], subject: str) -> list[VisitCode]:
    """What tells the names of one subject's scans apart, read as visits. A name without any such part is the first."""
    dates = [date for name in names for date in _DATE.findall(name)[:1]]
    if len(dates) == len(names) and len(set(dates)) > 1:
        return list(map(visit_code, dates))
    parts = [re.findall(r"[^\W_]+", name.casefold().removeprefix(subject.casefold())) for name in names]
    for end in (0, -1):
        while all(parts) and len({own[end] for own in parts}) == 1 and min(map(len, parts)) > 1:
            for own in parts:
                del own[end]
    return [visit_code("-".join(own) or "baseline") for own in parts]


def visit_in_path(path: str) -> str:
    """The part of a file's path that names a visit, if any does."""
    found = _IN_PATH.search(path)
    return found[0] if found else ""
