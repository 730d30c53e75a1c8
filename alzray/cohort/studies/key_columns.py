"""The columns that say whose a row is, and when."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.table import SourceTable
from alzray.cohort.visits.times import VisitColumns
from alzray.errors import InputError


@dataclass(frozen=True)
class KeyColumns:
    """The columns by which a study's tables are joined."""

    subject: Sequence[str]  # its name in any table
    scan: str | None = None  # None where each subject has one scan, which goes by their name
    label: str | None = None
    visit: Sequence[str] = ()  # besides the cohort file's, where a table has them
    subject_of: Callable[[str], str] | None = None  # for a study whose scans' names hold the subject's
    days: str | None = None  # the days since the first visit, in a study that has no dates


def visit_columns(files: StudyFiles, table: SourceTable, names: Sequence[str]) -> VisitColumns:
    settings = files.settings
    try:
        return VisitColumns(table, names, numbers_are_days=bool(settings.visit) and settings.window_days is not None)
    except InputError:
        if table.has(*settings.visit):
            raise
        return VisitColumns(table, ())  # columns that only have a usual name need not make sense
