"""What a column measures, whichever study names it and however."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from alzray.cohort.cohort import Feature
from alzray.cohort.names import column_key, spaced, words_of

AGE = Feature("Age", "age", unit="years")
SEX = Feature("Sex", "sex", kind="category")
CDR = Feature("CDR", "CDR", cognitive=True, defines_label=True)
MMSE = Feature("MMSE", "MMSE", cognitive=True)

# Patterns are for whole column keys: lower case, without spaces, dots, hyphens and underscores.
_SCORE = r"(total|tot|sum)?(score)?(bl)?"
_KNOWN = {
    r"age(atvisit|atscan|atmri|years|yrs)?": AGE,
    r"sex|gender|ptgender|m/f": SEX,
    r"(global)?cdr(global|glob|tot|total)?(score)?|cdglobal|clinicaldementiarating": CDR,
    rf"(mmse|mms|mmscore|naccmmse){_SCORE}": MMSE,
    r"pteducat|(educ|education)(years|yrs)|yearsofeducation": Feature("", "education", unit="years"),
    r"educ|education(level)?": Feature("", "education"),
    r"ses": Feature("", "socioeconomic status"),
    r"weight": Feature("", "weight"),
    r"apoe4": Feature("", "APOE4 alleles"),
    r"etiv|icv|tiv": Feature("", "intracranial volume", volume=True),
    r"nwbv": Feature("", "brain volume", unit="fraction of intracranial volume", volume=True),
    r"asf": Feature("", "atlas scaling factor", volume=True),
    r"wholebrain": Feature("", "brain volume", volume=True),
    r"hippocampus": Feature("", "hippocampal volume", volume=True),
    r"ventricles": Feature("", "ventricular volume", volume=True),
    rf"faq{_SCORE}": Feature("", "FAQ", cognitive=True),
    rf"moca{_SCORE}": Feature("", "MoCA", cognitive=True),
    rf"(gds|gdscale|gdtotal){_SCORE}": Feature("", "depression score"),
    rf"npiq{_SCORE}": Feature("", "NPI-Q"),
}
# These two are for a name with spaces between its words. A test's name begins where a word does.
_OTHER_COGNITIVE = re.compile(
    r"\b(nacc|total|[ksm])?(mmse|mo ?ca|adas|ravlt|cvlt|pacc|ldel ?total|limm ?total|logical ?memory|digitscor|cerad|"
    r"boston ?naming|clock ?draw|rbans|fcsrt|hvlt|camcog|logimem|memunits|craft ?(vrs|urs|dvr|dre)|av ?(del|tot)|"
    r"uds ?(ver|ben)|dig ?(for|bac)|digi[fb](len)?\b|mint ?tot|catanim|(wais|wms)(r|iii|iv)?(?![a-z])|"
    r"dsst|sdmt|bvrt|stroop)|(?<!english )(?<!language )fluency|^(animals|veg|boston)$|"
    r"^(avlt|e ?cog(?! ps| perf| status)|trab ?(scor|err)|trail|tmt|ace ?(r|iii|3)(\b|total)|adni ?(mem|ef)|bnt(?!162))"
)
_PART_OF_CDR = re.compile(
    r"cdr( |s[ou]?[bm]|mem|ori|jud|com|hom|care|pers|lang|beh|box|glob|tot|score|ftld|plus|bl|base).*|"
    r"cd ?(sob|memory|orient|judge|commun|home|care)|sum ?(of)? ?box(es)?"
)
_BASELINE_WORDS = {"bl", "sc", "scr", "base", "m0", "m00", "m000", "entry", "initial", "first", "intake"}
_BASELINE_KEY = re.compile(r"baseline|screen|enrol|atentry|(?<!l)bl$|^bldx|dxsc$")
_LASTING = re.compile(
    r"sex|(pt)?gender|m/f|pteducat|educ(ation)?(years|yrs|level)?|yearsofeducation|ptrac(cat|e)|ptethcat|pthand|"
    r"apoe4?|apoea[12]|apgen[12]|genotype|nacc(apoe|ne4s)|ptdob(mm|yy)?|ageatentry"
)


@lru_cache(maxsize=16384)
def feature_named(name: str) -> Feature:
    """All that a column's name tells. An unknown one means its own words: BrainVolume is "brain volume"."""
    key = column_key(name)
    for pattern, feature in _KNOWN.items():
        if re.fullmatch(pattern, key):
            return replace(feature, name=name)
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).replace("_", " ").split()
    meaning = " ".join(word.lower() if word.istitle() else word for word in words)
    return Feature(name, meaning, cognitive=bool(_OTHER_COGNITIVE.search(spaced(name))) or is_part_of_cdr(name))


def measure_the_same(feature: Feature, name: str) -> bool:
    """Whether a column of this name would hold what the feature does, as `MMSCORE` and `MMSE_bl` hold MMSE."""
    meanings = map(column_key, (feature.name, feature.meaning, feature_named(feature.name).meaning))
    return not {column_key(name), column_key(feature_named(name).meaning)}.isdisjoint(meanings)


def feature_called(name: str, features: Iterable[Feature]) -> Feature | None:
    """The one of this name, or else the first of this meaning. `MMSE_bl` does not stand for `MMSE`, nor the reverse."""

    def is_of_that_time(feature: Feature) -> bool:
        # From Clinica's age_bl, the reader works out the age at the scan.
        return feature.meaning == AGE.meaning or is_from_baseline(feature.name) == is_from_baseline(name)

    alike = [feature for feature in features if measure_the_same(feature, name) and is_of_that_time(feature)]
    return min(alike, key=lambda feature: column_key(feature.name) != column_key(name), default=None)


def is_recognised(name: str) -> bool:
    return any(re.fullmatch(pattern, column_key(name)) for pattern in _KNOWN)


def is_part_of_cdr(name: str) -> bool:
    """The sum of boxes, or a box: what the global rating is worked out from."""
    return bool(_PART_OF_CDR.fullmatch(spaced(name))) and not is_recognised(name)


def is_known_number(feature: Feature) -> bool:
    """Whether text in this column is a mistake, even if there is no number beside it."""
    return feature.volume or feature.meaning in ("age", "MMSE", "MoCA", "FAQ", "CDR", "weight")


def is_from_baseline(name: str) -> bool:
    """Whether a column's name says that it was filled in at screening or baseline, as `DX_bl` does."""
    return bool(_BASELINE_WORDS.intersection(words_of(name)) or _BASELINE_KEY.search(column_key(name)))


@lru_cache(maxsize=16384)
def is_lasting(name: str | None) -> bool:
    """Whether a column is true of a subject at every visit, whenever it was filled in."""
    return bool(_LASTING.fullmatch(column_key(name)))
