"""The values that a well-known measure can take. Any other number in its column is a code for "not known"."""

import math
import re
from dataclasses import dataclass

from alzray.cohort.names import column_key, spaced
from alzray.cohort.scan_measures import is_scan_measure


@dataclass(frozen=True)
class ValidRange:
    """A measure's real values. They count even if the cohort file lists them as missing for all columns."""

    low: float
    high: float
    codes: tuple[float, ...] = ()  # missing, wherever they lie
    is_complete: bool = True  # no number outside it is real

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high and value not in self.codes

    def rules_out(self, value: float) -> bool:
        return value in self.codes or (self.is_complete and not self.holds(value))


def _only_codes(*codes: float) -> ValidRange:
    return ValidRange(math.inf, -math.inf, codes, is_complete=False)


AGES = ValidRange(0, 120, codes=(0,))
IDENTIFIERS = ValidRange(0, math.inf, is_complete=False)  # subject 88 and day 99 are real

NEGATIVE_CODES = (-1, -4, -9, -99, -999, -9999)
# Patterns are for whole column keys, less a study's prefix and a suffix such as "total score".
_RANGES = {
    r"age(b|at(visit|scan|mri|entry|baseline)|years|yrs)?|(entry|baseline|scan|mri|visit)age": AGES,
    r"educ(at|ation)?(level|years|yrs)?|(years|yrs)(of)?(educ|education|schooling)|edu(years|yrs)?": ValidRange(0, 40),
    r"[ks]?mmse|mms?|moca(tots)?|faq|gds|gdscale|gd": ValidRange(0, 30),
    r"npiq|npiscore": ValidRange(0, 36),
    r"npi": ValidRange(0, 144),
    r"adas(cog)?(11|13|14)?": ValidRange(0, 90),
    r"cdr(sb|sob|sum|sumofboxes)|cdsob": ValidRange(0, 18),
    r"logimem|memunits|ldel|limm": ValidRange(0, 25),
    r"animals|veg": ValidRange(0, 77),
    r"boston|bnt": ValidRange(0, 60),
    r"trail[ab]|tra[ab]scor": ValidRange(0, 600),
    r"apoee?4(count|alleles)?|ne4s": ValidRange(0, 2),
    r"weight(kg|lbs?)?": ValidRange(0, 700, codes=(0,)),
    r"height(cm|in)?": ValidRange(0, 250, codes=(0, 88.8, 99.9)),
    r"bmi": ValidRange(0, 100, codes=(0,)),
    r"bp(sys|dias?)|hrate": ValidRange(20, 300),
    # A wrong rating or sex that is no code stops the reading, where it is read.
    r"(global)?cdr(global|glob)?|cdglobal": ValidRange(0, 3, (*NEGATIVE_CODES, 9, 88, 99, 999), is_complete=False),
    r"sex|gender": _only_codes(-4, -9, 8, 9, 88, 99, 999),
    r"apoe": _only_codes(*NEGATIVE_CODES, 9, 88, 99, 999),
    r"ses": _only_codes(-4, -9, -99, 999),
    r"etiv|icv|tiv|nwbv|asf|wholebrain|hippocampus|ventricles": _only_codes(0, *NEGATIVE_CODES),
    r"(visit|mri|scan|exam)(mo|month|dy|day)": ValidRange(1, 31, is_complete=False),
}
_PREFIX = r"(nacc|pt|vs|gdscale|baseline|total)?"
_SUFFIX = r"(total|tot|sum)?(score)?(bl|baseline|sc)?"
_USUAL_UNIT = re.compile(r"[(\[](y|yrs?|years|kg|lbs?|cm|total|score|points|(0|/|max)\d\d)[)\]]$")  # as in MMSE (0-30)
_WITH_SIGN = r"\b(changes?|chg|delta|diff(erence)?|slope|[zw](score)?|loss|gap|resid(ual)?|asym(metry)?|centiloids?)\b"


def range_named(name: str) -> ValidRange | None:
    """The range of a column, by its name.

    >>> range_named("NACCMMSE").rules_out(96), range_named("Age").rules_out(96)
    (True, False)
    """
    key = _USUAL_UNIT.sub("", column_key(name))
    if key in ("mm", "gd"):  # tests only as MMSCORE and GDTOTAL
        return None
    for pattern, valid in _RANGES.items():
        if re.fullmatch(f"{_PREFIX}({pattern}){_SUFFIX}", key):
            return valid
    if not is_scan_measure(name):
        return None
    if has_sign(name):
        return _only_codes(-999, -9999)
    return _only_codes(*NEGATIVE_CODES)


def has_sign(name: str) -> bool:
    """Whether a column's name says that its values may be negative."""
    return bool(re.search(_WITH_SIGN, spaced(name)))
