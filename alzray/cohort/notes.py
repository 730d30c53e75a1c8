"""What the user should know about a reading, in sentences that name no subject and quote no cell."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.images.scan_files import NOT_PREPARED
from alzray.cohort.meanings import measure_the_same
from alzray.cohort.names import column_key
from alzray.cohort.selection import usable
from alzray.cohort.studies.study import StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.ranges import IDENTIFIERS
from alzray.cohort.tables.table import SourceTable
from alzray.cohort.visits.times import is_date_part

_SHOWN = 6
_COLUMNS_SHOWN = 20


def reading_notes(files: StudyFiles, study: StudyContents, features: Sequence[Feature]) -> Iterator[str]:
    yield from study.notes
    yield from _label_notes(files, features)
    counts = Counter(column for table in files.tables for column, lines in table.impossible.items() for _ in lines)
    for column, count in sorted(counts.items()):
        yield f"{column} cannot be what the table gives, so {count:,} of its values are read as missing."
    if files.failed_segmentations:
        yield f"In {files.failed_segmentations:,} rows, measures failed their quality control and are read as missing."
    yield from _idle_tables(files, study)
    yield from _idle_columns(files, study, features)
    if failed := sum(scan.left_out == NOT_PREPARED for scan in study.scans):
        yield f"{failed} of the 3-D scans could not be prepared and were left out. `alzray cohort` lists them and why."
    if any(image.path.suffix == ".hdr" for scan in usable(study) for image in scan.images):
        yield "An Analyze header does not settle left and right, so these scans may be mirrored."


def _label_notes(files: StudyFiles, features: Sequence[Feature]) -> Iterator[str]:
    if not files.labelled and not files.request and not (files.settings.label.column or files.settings.dataset):
        yield "The cohort file names no `label`, so a sweep can only predict a number: `task: {predict: COLUMN}`."
    defining = [feature for feature in features if feature.defines_label]
    if files.target:
        ratings = [feature.name for feature in defining if not measure_the_same(feature, files.target)]
        others = f", and neither is {', '.join(ratings)}, which defines the diagnosis" if ratings else ""
        yield f"{files.target} is the target, so it is no input under any name{others}."
        return
    if files.follows_up:
        yield "Each subject's first scan is used, with what was known by then. Later visits give only the label."
        yield from (
            f"{feature.name} may tell of later visits, so it is left out of the inputs." for feature in defining
        )
        return
    if any(feature.meaning == "CDR" for feature in defining) or files.has("CDRSB"):
        yield (
            "CDR defines the label, or nearly so, so it and its relatives are left out of the inputs, "
            "unless `protocol: paper` or `allow` lets them in."
        )
    listed = set(map(column_key, files.settings.features or ()))
    for feature in defining:
        if feature.meaning != "CDR":
            yield f"{feature.name} defines the label, so it is left out of the inputs."
        if column_key(feature.name) in listed:
            yield f"{feature.name} is listed under `features`, but is an input only under `protocol: paper`."


def _name_of(table: SourceTable, files: StudyFiles, study: StudyContents) -> str:
    """Name a table by its pattern in the cohort file, since one subject's file may be named after them."""
    patterns = (Path(written).name or "*" for written in files.settings.table)
    name = next(filter(table.path.match, patterns), table.path.name)
    for scan in study.scans:
        if len(scan.subject) > 2:  # a shorter ID is found in any name
            name = name.replace(scan.subject, "*")
    return name


def _idle_tables(files: StudyFiles, study: StudyContents) -> Iterator[str]:
    joined = {row.table for scan in usable(study) for row in scan.record.all_rows}
    folders = defaultdict(list)  # many files of one name, a file for each scan, are spoken of together
    for table in dict.fromkeys(files.optional_tables):
        folders[table.columns].append(table)
    for stack in folders.values():
        if any(table.is_used for table in stack) and len(stack) > _SHOWN:
            continue
        if idle := [table for table in stack if not table.is_used]:
            names = _some(sorted({_name_of(table, files, study) for table in idle}))
            if joined.isdisjoint(idle):
                yield f"{names} adds nothing: none of its rows belongs to a scan that is used."
            else:
                yield f"{names} adds nothing: no value of it is used. List the columns that you want under `features`."
    has_volumes = any(table.is_used for table in files.region_tables)
    if not has_volumes and any(path.suffix == ".stats" for path in files.listed):
        yield "The aseg.stats files add nothing: their folders name no scan, or `features` lists none of their regions."
    elif not files.region_tables and files.found.aseg_stats:
        yield "There are aseg.stats files among the images. To use their volumes, list their folder under `table`."


def _idle_columns(files: StudyFiles, study: StudyContents, features: Sequence[Feature]) -> Iterator[str]:
    """Of the joined tables that do add something."""
    used = {column_key(feature.name) for feature in features}.union(*(table.used_columns for table in files.tables))
    for table in {table.columns: table for table in files.tables if table.joined_by and table.is_used}.values():
        keys = {column_key(table.joined_by or ""), *(key for key, kind in table.ranges.items() if kind is IDENTIFIERS)}
        names = [name for name in table.all_names or table.header if name and not is_date_part(name)]
        if idle := [name for name in names if column_key(name) not in used | keys]:
            yield (
                f"Nothing uses these columns of {_name_of(table, files, study)}: {_some(idle, _COLUMNS_SHOWN)}. "
                "List those that you want under `features`."
            )


def _some(names: Sequence[str], most: int = _SHOWN) -> str:
    return ", ".join(names[:most]) + (" and so on" if len(names) > most else "")


def merge_notes(scans: pd.DataFrame, same_brain: Sequence[Sequence[str]]) -> Iterator[str]:
    if not same_brain:
        return
    yield (
        f"The images or the table show that {sum(map(len, same_brain))} names belong to {len(same_brain)} "
        f"{'subject' if len(same_brain) == 1 else 'subjects'}. A subject stays on one side of every split."
    )
    merged = scans[scans["subject"].isin([names[0] for names in same_brain])]
    if disputed := int((merged.groupby("subject")["diagnosis"].nunique() > 1).sum()):
        yield f"For {disputed} of them the diagnoses differ. Check that this is a change over time, and not a mix-up."
