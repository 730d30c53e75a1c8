"""The values of a study's columns, for each scan."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.meanings import AGE, is_from_baseline, is_known_number, is_lasting, is_recognised
from alzray.cohort.names import column_key, one_spelling, value_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.study import Column, Study
from alzray.cohort.tables.region_volumes import regions_in
from alzray.cohort.tables.table import Cell
from alzray.errors import InputError

MOST_BANDS = 10  # categories such as 60-69 or 3/4
_SEXES = dict.fromkeys(("f", "female", "woman", "w"), "F") | dict.fromkeys(("m", "male", "man"), "M")
_NO_SEX = ("x", "u", "o", "other", "unknown", "diverse")


def cells_of(scans: pd.DataFrame, *names: str) -> list[Cell | None]:
    return [record.cell(*names) for record in scans.record]


def read_scans(study: Study, scans: pd.DataFrame) -> pd.DataFrame:
    """The columns of `Cohort.scans` that the tables give."""
    sites: Iterable[str] = ()
    if study.settings.site:
        study.tables.require(study.settings.site)
        sites = _categories(cells_of(scans, study.settings.site))
    elif study.site_of:
        sites = map(study.site_of, scans.subject)
    return pd.DataFrame(
        {
            "subject": scans.subject.astype("str"),
            "scan": _texts(scans, scans.name),
            "diagnosis": _texts(scans, scans.diagnosis),
            "stage": _texts(scans, scans.stage),
            "age": pd.Series(map(study.age_at, scans.itertuples()), scans.index, float),
            "sex": _texts(scans, _sexes(study, scans)),
            "site": _texts(scans, sites),
        }
    )


def read_features(study: Study, scans: pd.DataFrame, columns: Sequence[Column]) -> tuple[list[Feature], pd.DataFrame]:
    """Each column's feature, and their values."""
    features: list[Feature] = []
    values = {}
    for column in columns:
        feature, found = _read(study, scans, column)
        if any(feature.meaning == other.meaning for other in features):
            feature = replace(feature, meaning=feature.name)
        features.append(replace(feature, volume=feature.volume or column.goes_by(*study.settings.volumes)))
        values[feature.name] = found
    return features, pd.DataFrame(values, scans.index)


def read_unused(study: Study, scans: pd.DataFrame, features: Sequence[Feature]) -> dict[Feature, pd.Series]:
    """The well-known columns that are not among the features. One that cannot be read is passed over."""
    meanings = {feature.meaning for feature in features}
    unused: dict[Feature, pd.Series] = {}
    for column in study.present(sorted(filter(is_recognised, study.tables.headers))):
        if column.feature.meaning not in meanings:
            meanings.add(column.feature.meaning)
            with suppress(InputError):
                unused.update([_read(study, scans, column)])
    return unused


def mark_scan_measures(study: Study, features: Sequence[Feature]) -> tuple[Feature, ...]:
    """The features, with `volume` set wherever a name shows it, and unset where the cohort file says so."""
    # In a table of regions, CSF is a volume and not a laboratory's value.
    tables = [*study.tables.regions, *(table for table in study.tables.all if table.has("Brain-Stem"))]
    regions = {column_key(name) for table in tables for name in regions_in(table)}
    marked = []
    for feature in features:
        column = study.column(feature.name)
        is_measure = is_scan_measure(feature.name) or column_key(feature.name) in regions
        by_name = is_measure and not (feature.cognitive or feature.defines_label)
        denied = column.goes_by(*study.settings.not_volumes)
        if denied and column.goes_by(*study.settings.volumes):
            raise study.files.error("not_volumes", f"{feature.name!r} is under `volumes` too. Keep it in one.")
        marked.append(replace(feature, volume=(feature.volume or by_name) and not denied))
    return tuple(marked)


def is_stale_target(study: Study, scans: pd.DataFrame, target: Column) -> pd.Series:
    """Whether each scan is a later one, and a regression's target was measured at baseline or is given once."""
    has_repeated_scans = any(study.scans.groupby("subject").session.nunique() > 1)
    by_visit = study.tables_by_visit.union(study.tables.regions)

    def is_given_once(cell: Cell | None) -> bool:
        if not cell or is_lasting(cell.column.name) or study.tables.has(*target.sources):
            return False
        return is_from_baseline(cell.column.name) or (has_repeated_scans and cell.row.table not in by_visit)

    is_later = (scans.visit_number > 0) | scans.after_baseline
    return is_later & pd.Series(map(is_given_once, cells_of(scans, *target.names)), scans.index)


def _read(study: Study, scans: pd.DataFrame, column: Column) -> tuple[Feature, pd.Series]:
    feature = column.feature
    if study.sex and column.goes_by(*study.sex.names) and any(_sexes(study, scans)):
        return feature, _texts(scans, _sexes(study, scans))
    cells = cells_of(scans, *column.names)
    is_known = column.is_studys or is_known_number(feature.name) or feature.meaning == AGE.meaning
    is_listed = column.goes_by(*study.settings.categories, study.settings.site)
    if is_listed or feature.kind == "category" or (not is_known and _are_categories(list(filter(None, cells)))):
        return replace(feature, kind="category"), _texts(scans, _categories(cells))
    if column.derive:
        return feature, pd.Series(map(column.derive, scans.itertuples()), scans.index, float)
    return feature, pd.Series([cell and cell.number() for cell in cells], scans.index, float)


def _sexes(study: Study, scans: pd.DataFrame) -> list[str]:
    """F or M. Numbers say nothing until the study or the cohort file gives their meaning."""
    if not study.sex:
        return []
    own = {value_key(code): sex for sex, code in study.settings.sex_codes.items()}
    codes = {**_SEXES, **(own or study.sex_codes)}
    cells = cells_of(scans, *study.sex.names)
    if codes == _SEXES and all(cell.is_number for cell in cells if cell):
        return []
    for cell in cells:
        if cell and cell.key not in codes and cell.key not in _NO_SEX:
            raise cell.error("which is neither F nor M. Correct it, or add `sex_codes: {F: …, M: …}`.")
    return [codes.get(cell.key, "") if cell else "" for cell in cells]


def _are_categories(cells: Sequence[Cell]) -> bool:
    """Many values such as `72 kg` or `<0.5` are numbers that cannot be read."""
    with_number = {cell.key for cell in cells if re.match(r"\W*\d", cell.text)}
    return {cell.is_number for cell in cells} == {False} and len(with_number) <= MOST_BANDS


def _categories(cells: Sequence[Cell | None]) -> list[str]:
    return one_spelling([cell.spelling if cell else "" for cell in cells])


def _texts(scans: pd.DataFrame, texts: Iterable[str]) -> pd.Series:
    """A column in which an empty text is missing, and so are all if none is given."""
    return pd.Series([text or None for text in texts] or [None] * len(scans), scans.index, "str")
