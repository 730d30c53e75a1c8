"""Another dementia is neither AD nor MCI: the columns in which studies record the cause."""

import re
from functools import cache

from alzray.cohort.names import column_key
from alzray.cohort.tables.record import JoinedRows
from alzray.cohort.tables.table import Cell

OTHER_DEMENTIA = "a dementia other than Alzheimer's"


Cause = tuple[str, ...]  # the classes that it rules out
ALZHEIMERS: Cause = ()
NOT_ALZHEIMERS = ("AD",)
ANOTHER_DISEASE = ("AD", "MCI")  # one that leads to another dementia

# By the key of a column, the most telling first: what each code says. Other codes say nothing.
_CODED: dict[str, dict[int, Cause]] = {
    # NACC's primary cause: 2 to 8 are Lewy body, frontotemporal and vascular diseases, 11 Huntington's, 12 prion.
    "naccetpr": {
        1: ALZHEIMERS,
        **dict.fromkeys(range(2, 88), NOT_ALZHEIMERS),
        **dict.fromkeys([*range(2, 9), 11, 12], ANOTHER_DISEASE),
    },
    "naccalzp": {1: ALZHEIMERS, **dict.fromkeys([2, 3, 7], NOT_ALZHEIMERS)},
    "naccalzd": {1: ALZHEIMERS, 0: NOT_ALZHEIMERS},
    "dxddue": {1: ALZHEIMERS, 2: ANOTHER_DISEASE},
    "dxad": {1: ALZHEIMERS},  # ADNI1 has these two in place of DXDDUE
    "dxothdem": {1: ANOTHER_DISEASE},
}
_IN_WORDS = re.compile(
    r"dx1|dxddue|naccetpr|(primary|dementia|dx|diagnosis)?(a?etiology|cause)(ofdementia)?|"
    r"dementia(sub)?type|typeofdementia|primary(dx|diagnosis)"
)
_DIAGNOSIS = re.compile(r"(clinical)?(dx|diagnosis)")  # which may name the disease, where the label is a rating
_SAYS_ALZHEIMERS = re.compile(
    r"((probable|possible) )?(AD\b(?!.*cannot be primary)|DAT\b|Alzheimer)|.*due to (AD\b|Alzheimer)", re.IGNORECASE
)
_DENIED = re.compile(r"\b(not|unlikely) (due to )?(AD\b|Alzheimer)", re.IGNORECASE)
_OTHER = re.compile(
    r"non.?(AD|DAT|Alzheimer)|cannot be primary|\bvascular|fronto|lewy|parkinson|huntington|prion|creutzfeldt|aphasia|"
    r"proaph|corticobasal|supranuclear|semantic|\b(vad|vci|(bv)?ftl?d|dlbd?|lbd|pdd?|ppa|psp|cb[ds]|cjd|nph)\b|"
    r"hydroceph|alcohol|korsakoff|\bpick|multiple system|dementia due to other",
    re.IGNORECASE,
)


def records_cause(column: str) -> bool:
    key = column_key(column)
    return key in _CODED or bool(_IN_WORDS.fullmatch(key) or _DIAGNOSIS.fullmatch(key))


def find_cause(label: Cell, record: JoinedRows) -> Cell | None:
    """The cell that gives the cause in the label's own row, or else in the nearest row that has one."""
    for row in (label.row, *record.rows):
        for key in _keys_of_causes(row.table.columns):
            cell = row.cell(key)
            if key != column_key(label.column.name) and cause_in(cell) is not None:
                return cell
    return None


@cache
def _keys_of_causes(keys: tuple[str, ...]) -> list[str]:
    return [*filter(keys.__contains__, _CODED), *filter(_IN_WORDS.fullmatch, keys), *filter(_DIAGNOSIS.fullmatch, keys)]


def cause_in(cell: Cell | None) -> Cause | None:
    """What a cell says of the cause, or None if it says nothing."""
    if not cell:
        return None
    key = column_key(cell.column.name)
    if key in _CODED and cell.is_number:
        return _CODED[key].get(int(cell.number()))
    names_cause = _IN_WORDS.fullmatch(key)
    is_denied = names_cause and _DENIED.search(cell.text)
    if _SAYS_ALZHEIMERS.match(cell.text) and not is_denied:
        return ALZHEIMERS if names_cause else None
    if _OTHER.search(cell.text):
        return ANOTHER_DISEASE
    if is_denied or (names_cause and re.search(r"\bother\b", cell.text, re.IGNORECASE)):
        return NOT_ALZHEIMERS
    return None
