"""Columns that stand in a first visit's row, but were filled in from the later ones."""

import re

import pandas as pd

from alzray.cohort.names import column_key, spaced, words_of
from alzray.cohort.visits.codes import visit_code

# NACC repeats these in every row of a subject: the number and span of visits, incident diagnoses, dropout and death.
_NACC = re.compile(r"nacc([an]vst|days|idem|mcii|norm|died|[ym]od|dage|int|autp|actv|nurp|novs|nmri|ds(yr|mo|dy))")
# Values such as those of OASIS-2's Group, but no converting enzyme and no progressive aphasia.
_COURSE = re.compile(
    r"convert(?!ing)|progress(?!ive (?!mci))|decline(r|$)|^[sp][ _-]?mci$|^mci[ _-]?n?c$", re.IGNORECASE
)
_IN_WORDS = re.compile(
    r"conver(t(?!ing)|sion)|progress(?!ive)|follow ?up|outcome|incident(?!al)|drop ?out|survival|"
    r"(visit|scan|session) ?(s|count)$|\b(last|latest|final|future|next(?! of kin)|fu|change|delta|slope|decline|death|"
    r"age ?(at ?)?dem(entia)?|died|visits|(time|days|months|years) (to|until)(?! visit| scan| complete))\b"
)


def is_from_later_visits(name: str, values: pd.Series) -> bool:
    """Where there is no doubt."""
    texts = () if pd.api.types.is_numeric_dtype(values) else values.dropna().unique()
    return bool(_NACC.fullmatch(column_key(name))) or any(map(_COURSE.search, texts))


def sounds_like_later_visits(name: str) -> bool:
    """By its name alone, which may mislead.

    >>> [sounds_like_later_visits(name) for name in ("n_visits", "MMSE_m24", "last_CDR", "MMSE_bl", "scan_site")]
    [True, True, True, False, False]
    """
    words = words_of(name)
    is_timed = len(words) > 1 and bool(visit_code(words[-1]).elapsed)
    return is_timed or bool(_IN_WORDS.search(spaced(name)))
