"""What the user should know about a reading, in sentences that name no subject and quote no cell."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from alzray.cohort.accounting import Usage
from alzray.cohort.cohort import Feature
from alzray.cohort.images.scan_files import NOT_PREPARED
from alzray.cohort.meanings import measure_the_same
from alzray.cohort.names import column_key, grouped
from alzray.cohort.selection import usable
from alzray.cohort.study import Study
from alzray.cohort.tables.ranges import IDENTIFIERS
from alzray.cohort.tables.table import SourceTable
from alzray.cohort.visits.times import is_date_part

_SHOWN = 6
_COLUMNS_SHOWN = 20


def reading_notes(study: Study, scans: pd.DataFrame, features: Sequence[Feature], usage: Usage) -> Iterator[str]:
    yield from study.notes
    yield from _label_notes(study, features)
    for column, count in sorted(usage.impossible.items()):
        yield f"{column} cannot be what the table gives, so {count:,} of its values are read as missing."
    failed = study.tables.failed_segmentations
    if failed:
        yield f"In {failed:,} rows, measures failed their quality control and are read as missing."
    yield from _idle_tables(study, scans, usage)
    yield from _idle_columns(study, features, usage)
    failed = sum(scans.left_out == NOT_PREPARED)
    if failed:
        yield f"{failed} of the 3-D scans could not be prepared and were left out. `alzray cohort` lists them and why."
    if any(image.path.suffix == ".hdr" for images in usable(scans).images for image in images):
        yield "An Analyze header does not settle left and right, so these scans may be mirrored."


def _label_notes(study: Study, features: Sequence[Feature]) -> Iterator[str]:
    files = study.files
    if not (study.needs_labels or files.request or files.settings.label.column or files.settings.dataset):
        yield "The cohort file names no `label`, so a sweep can only predict a number: `task: {predict: COLUMN}`."
    defining = [feature for feature in features if feature.defines_label]
    if files.target:
        ratings = ", ".join(feature.name for feature in defining if not measure_the_same(feature, files.target))
        others = f", and neither is {ratings}, which defines the diagnosis" if ratings else ""
        yield f"{files.target} is the target, so it is no input under any name{others}."
        return
    if files.follows_up:
        yield "Each subject's first scan is used, with what was known by then. Later visits give only the label."
        for feature in defining:
            yield f"{feature.name} may tell of later visits, so it is left out of the inputs."
        return
    if any(feature.meaning == "CDR" for feature in defining) or study.tables.has("CDRSB"):
        yield (
            "CDR defines the label, or nearly so, so it and its relatives are left out of the inputs, "
            "unless `protocol: paper` or `allow` lets them in."
        )
    for feature in defining:
        if feature.meaning != "CDR":
            yield f"{feature.name} defines the label, so it is left out of the inputs."
        if column_key(feature.name) in map(column_key, files.settings.features or ()):
            yield f"{feature.name} is listed under `features`, but is an input only under `protocol: paper`."


def _name_of(table: SourceTable, study: Study) -> str:
    """Name a table by its pattern in the cohort file, since one subject's file may be named after them."""
    patterns = (Path(written).name or "*" for written in study.settings.table)
    name = next(filter(table.path.match, patterns), table.path.name)
    for subject in study.scans.subject:
        if len(subject) > 2:  # a shorter ID is found in any name
            name = name.replace(subject, "*")
    return name


def _idle_tables(study: Study, scans: pd.DataFrame, usage: Usage) -> Iterator[str]:
    joined = {row.table for record in usable(scans).record for row in record.all_rows}
    # Many files of one name, a file for each scan, are spoken of together.
    for stack in grouped((table.columns, table) for table in study.tables.optional).values():
        idle = set(stack) - usage.tables
        if not idle or len(stack) > max(len(idle), _SHOWN):
            continue
        names = _some(sorted({_name_of(table, study) for table in idle}))
        if idle & joined:
            yield f"{names} adds nothing: no value of it is used. List the columns that you want under `features`."
        else:
            yield f"{names} adds nothing: none of its rows belongs to a scan that is used."
    if usage.tables.isdisjoint(study.tables.regions) and any(path.suffix == ".stats" for path in study.files.listed):
        yield "The aseg.stats files add nothing: their folders name no scan, or `features` lists none of their regions."
    elif not study.tables.regions and study.files.found.aseg_stats:
        yield "There are aseg.stats files among the images. To use their volumes, list their folder under `table`."


def _idle_columns(study: Study, features: Sequence[Feature], usage: Usage) -> Iterator[str]:
    """Of the joined tables that do add something."""
    used = {column_key(column.name) for column in usage.columns} | {column_key(feature.name) for feature in features}
    adding = [table for table in study.tables.all if table in study.joined_by and table in usage.tables]
    for table in {table.columns: table for table in adding}.values():
        keys = {column_key(study.joined_by[table]), *(key for key, kind in table.ranges.items() if kind is IDENTIFIERS)}
        names = [name for name in table.all_names if name and not is_date_part(name)]
        idle = [name for name in names if column_key(name) not in used | keys]
        if idle:
            yield (
                f"Nothing uses these columns of {_name_of(table, study)}: {_some(idle, _COLUMNS_SHOWN)}. "
                "List those that you want under `features`."
            )


def _some(names: Sequence[str], most: int = _SHOWN) -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and so on"
    return ", ".join(names)


def merge_notes(scans: pd.DataFrame, same_brain: Sequence[Sequence[str]]) -> Iterator[str]:
    if not same_brain:
        return
    subjects = "1 subject" if len(same_brain) == 1 else f"{len(same_brain)} subjects"
    yield (
        f"The images or the table show that {sum(map(len, same_brain))} names belong to {subjects}. "
        "A subject stays on one side of every split."
    )
    diagnoses = scans.groupby("subject").diagnosis.nunique()
    disputed = sum(diagnoses[names[0]] > 1 for names in same_brain)
    if disputed:
        yield f"For {disputed} of them the diagnoses differ. Check that this is a change over time, and not a mix-up."
