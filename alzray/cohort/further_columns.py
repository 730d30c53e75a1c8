"""The features that further tables bring when the cohort file lists none."""

import re
from collections.abc import Iterator, Sequence

from alzray.cohort.meanings import feature_named, is_recognised
from alzray.cohort.names import column_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.region_volumes import regions_in

_ABOUT_THE_TOOL = re.compile(r"surfaceholes|qc$|version|toetiv$")


def further_columns(files: StudyFiles, study: StudyContents, scans: Sequence[ListedScan]) -> list[str]:
    """Those that hold numbers for these scans, in an order that does not follow from the order of the tables."""
    names = []
    for name in dict.fromkeys(_candidates(files, study)):
        rows = (row for scan in scans for row in scan.record if row.table.has(name))
        cells = [cell for row in rows if (cell := row.cell(name))]
        # Stray text among numbers is an error later, as in any feature.
        if 2 * sum(cell.is_number for cell in cells) > len(cells):
            names.append(name)
    return names


def _candidates(files: StudyFiles, study: StudyContents) -> Iterator[str]:
    for table in sorted(files.region_tables, key=lambda table: table.columns):
        yield from (name for name in regions_in(table) if not _ABOUT_THE_TOOL.search(column_key(name)))
    used = {table.columns for table in files.tables if table.is_used or table in files.region_tables}
    for table in sorted(files.optional_tables, key=lambda table: table.columns):
        is_idle = table.columns not in used
        is_further = (study.columns or table.joined_by) and not table.has(*study.label_columns)
        for name in table.header:
            is_usual = is_idle and study.columns and is_recognised(name) and not feature_named(name).defines_label
            is_wanted = is_idle or is_further or re.match(r"ST\d", name)  # ADNI's code of a FreeSurfer measure
            if is_usual or (is_wanted and is_scan_measure(name) and not _ABOUT_THE_TOOL.search(column_key(name))):
                yield name


def region_columns(files: StudyFiles) -> set[str]:
    """The keys of the regions in tables of them, where CSF is a volume and not a laboratory's value."""
    tables = [*files.region_tables, *(table for table in files.tables if table.has("Brain-Stem"))]
    return {column_key(name) for table in tables for name in regions_in(table)}
