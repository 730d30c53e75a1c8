"""Which column of a further table names the subject or the scan, where the cohort file does not say."""

from collections.abc import Callable

from alzray.cohort.names import column_key
from alzray.cohort.tables.table import SourceTable
from alzray.errors import InputError

# A bare ID is not among them, since it often just numbers the rows.
USUAL_SUBJECTS = (
    *("Subject", "Subject ID", "participant_id", "Participant", "PTID", "RID", "NACCID", "OASISID"),
    *("Patient", "Patient ID", "Subj", "Subj ID"),
)
_FIRST_COLUMNS = 8  # where a column of any other name is looked for


def find_key(table: SourceTable, is_name: Callable[[str], object]) -> str:
    """The column that holds the most names; empty if none holds any.

    Plain numbers, which any column may hold, count only in a usual one.
    """
    usual = set(map(column_key, USUAL_SUBJECTS))
    if not table.has(*USUAL_SUBJECTS):
        usual.add("id")
    hits = {}
    for key, column in table.contents.items():
        if key in usual or key == "id" or column.position < _FIRST_COLUMNS:
            texts = enumerate(column.texts)
            hits[column.name] = {row for row, text in texts if (key in usual or not text.isdecimal()) and is_name(text)}
    if not any(hits.values()):
        return ""
    best = max(hits, key=lambda column: len(hits[column]))
    for name, rows in hits.items():
        if rows != hits[best] and len(rows) == len(hits[best]):
            raise InputError(
                f"{table.path}: both {best} and {name} could name the subject. List the right one under `subject:`."
            )
    return best
