"""Which of a study's columns become features."""

import re
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from alzray.cohort.accounting import Usage
from alzray.cohort.labels import STAGE_OF_CDR
from alzray.cohort.meanings import CDR, feature_called, feature_named, is_recognised
from alzray.cohort.names import column_key, fits_column, spaced, value_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.selection import usable
from alzray.cohort.study import Column, Study
from alzray.cohort.tables.notation import is_date
from alzray.cohort.tables.ranges import IDENTIFIERS
from alzray.cohort.tables.region_volumes import regions_in
from alzray.cohort.values import MOST_BANDS, cells_of

_KEY_NAME = (
    r"(.* )?(u?id|guid|mrn|dob|path|dir|folder|file|filename|(exam|scan|visit|birth|user)?date( bl)?)|date of .*|"
    r"(subj|subject|pat|patient|participant|case|record|study|image|scan|mri|series|session|visit|row|accession) ?"
    r"(u?id|no|nr|num|number|code|label|name)|(first |last |full |sur)?name|initials|scan|index|unnamed \d+|"
    r".* session label|measure \w+|[lr]h aparc .*|ptdob|loniuid|update stamp|(visit|mri)(mo|day|dy)"
)
_ENDS_LIKE_AN_ID = r"((?<![opcu])id|no|nr|num|number)$"  # not amyloid, lipid, acid or fluid
_ABOUT_THE_TOOL = re.compile(r"surfaceholes|qc$|version|toetiv$")


def choose_columns(study: Study, scans: pd.DataFrame) -> tuple[list[Column], list[str]]:
    """The columns of the features, and a note if a pattern under `features` skips any."""
    settings = study.settings
    kept = usable(scans)
    listed = study.usual_features if settings.features is None else settings.features
    patterns = [name for name in listed or () if "*" in name and not study.tables.has(name)]
    fitting = {pattern: [name for name in study.tables.headers if fits_column(name, pattern)] for pattern in patterns}
    skipped = {name for names in fitting.values() for name in names if _is_key(study, name) or _identifies(name, kept)}
    if listed is None:
        named = {column.feature.meaning: column for column in study.demographics}
        columns = [named.get(column.feature.meaning, column) for column in study.present()] or study.demographics
    else:
        columns = []
        for entry in listed:
            names = [name for name in fitting.get(entry, ()) if name not in skipped] or [entry]
            columns += [_as_listed(study, name) for name in names]

    columns = _with_labels(study, kept, columns)
    if settings.features is None:
        for column in map(study.column, _further(study, scans, Usage(study, scans, columns))):
            if not any(one.goes_by(*column.names) or one.feature.meaning == column.feature.meaning for one in columns):
                columns.append(column)
    columns = _with_target(study, _with_needed(study, columns))
    for key in ("volumes", "not_volumes", "categories"):
        for name in getattr(settings, key):
            if not any(column.goes_by(name) for column in columns):
                raise study.files.error(key, f"{name!r} is not a feature. Add it to `features:` too.")
    names = sorted(skipped - {column.feature.name for column in columns})
    if not names:
        return columns, []
    note = f"A pattern under `features` skips IDs, dates and free text: {', '.join(names)}. List one by name to use it."
    return columns, [note]


def _as_listed(study: Study, name: str) -> Column:
    column = next((column for column in study.demographics if column.goes_by(name)), study.column(name))
    if not study.tables.has(*column.headers):
        study.tables.require(name)
    return column.changed(name=name)


def _is_key(study: Study, name: str) -> bool:
    """Whether a column says whose a row is or when it was. An age is a feature even where it is the `visit`."""
    if name in study.joined_by.values() or study.tables.all[0].ranges.get(column_key(name)) is IDENTIFIERS:
        return not is_recognised(name)
    return bool(re.fullmatch(_KEY_NAME, spaced(name)))


def _identifies(name: str, scans: pd.DataFrame) -> bool:
    """Whether a column holds dates, or else text or serial numbers that few subjects share."""
    if is_recognised(name) or is_scan_measure(name):
        return False
    cells = {subject: cell for subject, cell in zip(scans.subject, cells_of(scans, name), strict=True) if cell}.values()
    if 2 * sum(is_date(cell.text) for cell in cells) > len(cells):
        return True
    keys = {cell.key for cell in cells}
    if len(keys) <= max(MOST_BANDS, len(cells) / 2):
        return False
    if len(keys) < 0.9 * len(cells) or not all(map(str.isdecimal, keys)):
        return 2 * sum(cell.is_number for cell in cells) < len(cells)
    low, *_, high = sorted(map(float, keys))
    return high - low < 1.5 * len(keys) or low > 1e7 or bool(re.search(_ENDS_LIKE_AN_ID, column_key(name)))


def _with_labels(study: Study, scans: pd.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """Carry a numeric label along for `protocol: paper`, mark the label's columns, and keep each column once."""
    labels = [*study.label_columns, *study.settings.label.columns]
    ratings = [column for column in study.columns if column.feature.meaning == CDR.meaning]
    numeric = []
    for column in [*ratings, *map(study.column, labels)]:
        if {cell.is_number for cell in cells_of(scans, *column.names) if cell} == {True}:
            numeric.append(column)
    chosen: list[Column] = []
    for column in [*columns, *numeric]:
        if column.goes_by(*labels):
            stages = [STAGE_OF_CDR.get(value_key(record.text(*column.names)), "") for record in scans.record]
            if any(stages) and stages == list(scans.stage):  # it is the CDR, whatever it is called
                column = column.changed(**vars(CDR) | {"name": column.feature.name})
            column = column.changed(defines_label=True)
        if not any(other.goes_by(*column.names) for other in chosen):
            chosen.append(column)
    return chosen


def _further(study: Study, scans: pd.DataFrame, usage: Usage) -> Iterator[str]:
    """The further tables' columns that hold numbers. Stray text among those is an error later, as in any feature."""
    rows = [row for record in usable(scans).record for row in record.rows]
    for name in dict.fromkeys(_offered(study, {table.columns for table in usage.tables})):
        cells = list(filter(None, (row.cell(name) for row in rows)))
        if 2 * sum(cell.is_number for cell in cells) > len(cells) and not _ABOUT_THE_TOOL.search(column_key(name)):
            yield name


def _offered(study: Study, used: Collection[tuple[str, ...]]) -> Iterator[str]:
    """Region volumes, measures from the scan, and the well-known columns of a table that would otherwise add nothing.

    Their order does not follow from the order of the tables.
    """
    for table in sorted(study.tables.regions, key=lambda table: table.columns):
        yield from regions_in(table)
    for table in sorted(study.tables.optional, key=lambda table: table.columns):
        is_idle = table.columns not in used and table not in study.tables.regions
        is_further = (study.columns or table in study.joined_by) and not table.has(*study.label_columns)
        for name in table.header:
            is_usual = is_idle and study.columns and is_recognised(name) and not feature_named(name).defines_label
            is_wanted = is_idle or is_further or re.match(r"ST\d", name)  # ADNI's code of a FreeSurfer measure
            if is_usual or (is_wanted and is_scan_measure(name)):
                yield name


def _with_needed(study: Study, chosen: Sequence[Column]) -> list[Column]:
    """A saved model's features are found by name, or else by meaning. Its categories may be written as numbers."""
    columns = list(chosen)
    others = [*study.demographics, *study.present(study.tables.headers)]
    for feature in study.files.needed:
        named = [column for column in columns + others if column.goes_by(feature.name)]
        alike = [column for column in columns + others if column.feature.meaning == feature.meaning]
        for column in (named or alike)[:1]:
            if column in columns:
                columns.remove(column)
            if feature.kind == "category":
                column = column.changed(kind="category")
            if named:
                column = column.changed(name=feature.name)
            columns.append(column)
    return columns


def _with_target(study: Study, chosen: list[Column]) -> list[Column]:
    """A regression's target is read as a feature is. It is found by its header, or else by its meaning."""
    name = study.files.target
    if not name or column_key(name) in (column_key(column.feature.name) for column in chosen):
        return chosen
    known = [*chosen, *study.demographics, *study.present(study.tables.headers)]
    features = [column.feature for column in known]
    alike = feature_called(name, features)
    if study.tables.has(name) or not alike:
        return [*chosen, _as_listed(study, name)]
    if features.index(alike) < len(chosen):
        return chosen
    return [*chosen, known[features.index(alike)]]
