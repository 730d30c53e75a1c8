"""What a table or a folder's name says → a class and a stage."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from alzray.cohort.tables.table import Cell

CDR_NOTE = "CDR 0 is read as NC, 0.5 as MCI and 1 or more as AD. CDR 0.5 is not ADNI's clinical diagnosis of MCI."
MAX_CLASSES = 20
CLASSES = ("NC", "MCI", "AD")
STAGES = ("none", "very_mild", "mild", "moderate")
STAGE_OF_CDR = {"0": "none", "0.5": "very_mild", "1": "mild", "2": "moderate", "3": "moderate"}
CLASS_OF_STAGE = {"none": "NC", "very_mild": "MCI", "mild": "AD", "moderate": "AD"}

_STAGE_WORDS = {"non": "none", "no": "none", "verymild": "very_mild", "mild": "mild", "moderate": "moderate"}
_CLASS_WORDS = {
    "NC": r"nc|cn|nl|hc|smc|normal|(healthy|normal)?controls?|healthy|cognitivelynormal",
    "MCI": r"[el]?mci|mildcognitiveimpairment",
    "AD": r"ad|dementia|alzheimers?(disease)?",
}


class Label(NamedTuple):
    """What a study's rule makes of a scan."""

    diagnosis: str = ""
    stage: str = ""
    label_cell: Cell | None = None
    unlabelled: str = ""  # why, if there is no diagnosis
    problem: str = ""  # the detail, for the terminal alone


def classed(diagnosis: str | None, stage: str, written: str, cell: Cell | None = None) -> Label:
    """The label of a scan whose written value has this class, or has none."""
    if diagnosis:
        return Label(diagnosis, stage, cell)
    return Label("", stage, cell, "the label is in no class", repr(written[:40]))


def stage_named(name: str) -> str:
    """The stage that a name such as `VeryMildDemented` gives, if any."""
    words = re.fullmatch(r"(\w+?)(demented|dementia|impairment)", re.sub(r"[\W_]", "", name.casefold()))
    return _STAGE_WORDS.get(words[1], "") if words else ""


def class_named(name: str) -> str | None:
    """NC, MCI or AD, for the usual names of these."""
    word = re.sub(r"[\W_]", "", name.casefold())
    usual = (label for label, pattern in _CLASS_WORDS.items() if re.fullmatch(pattern, word))
    return next(usual, CLASS_OF_STAGE.get(stage_named(name)))


def class_of_cell(cell: Cell) -> str | None:
    return class_named(cell.text)


def class_of_rating(cdr: Cell) -> str:
    return CLASS_OF_STAGE[stage_of_rating(cdr)]


def stage_of_rating(cdr: Cell | None) -> str:
    if not cdr:
        return ""
    stage = STAGE_OF_CDR.get(f"{cdr.number():g}")
    if not stage:
        raise cdr.error("but a global CDR is 0, 0.5, 1, 2 or 3. Correct it, or list it under `missing:`.")
    return stage


def listed_class(by_value: Mapping[str, str], cell: Cell) -> str | None:
    """A value's class by `label.classes`. Where those list only numbers, text is an error."""
    if cell.key not in by_value and all(re.fullmatch(r"-?[\d.]+", value) for value in by_value):
        return by_value.get(f"{cell.number():g}")
    return by_value.get(cell.key)


def in_order(found: Iterable[str], declared: Iterable[str]) -> tuple[str, ...]:
    """From least to most impaired where that is known, and otherwise as declared."""
    if set(declared) - set(CLASSES):
        return tuple(declared)
    return tuple(sorted(set(declared or found), key=lambda name: ({"NC": 0, "AD": 2}.get(name, 1), name)))
