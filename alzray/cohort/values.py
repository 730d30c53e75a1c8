"""The values of a study's columns, for each scan."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.features import MOST_BANDS, choose_columns
from alzray.cohort.meanings import feature_called, is_from_baseline, is_known_number, is_lasting, is_recognised
from alzray.cohort.names import column_key, one_spelling, value_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.study import Study, StudyColumn
from alzray.cohort.tables.region_volumes import regions_in
from alzray.cohort.tables.table import Cell
from alzray.errors import InputError

_SEXES = dict.fromkeys(("f", "female", "woman", "w"), "F") | dict.fromkeys(("m", "male", "man"), "M")
_NO_SEX = ("x", "u", "o", "other", "unknown", "diverse")


class ClinicalData:
    """What a study's tables say of the scans that are kept. It takes the arguments of `choose_columns`.

    `scans`, `features`, `values` and `unused_values` are as in a `Cohort`, before any subjects are merged.
    `columns` are those that were read.
    """

    def __init__(self, study: Study, scans: pd.DataFrame, kept: pd.DataFrame) -> None:
        self.study = study
        self.kept = kept
        self._rows_in = cache(lambda table: [record.only_row_in(table) for record in kept.record])
        self.columns, self.notes = choose_columns(study, scans, kept)
        self.scans = pd.DataFrame(
            {
                "subject": _texts(kept.subject),
                "scan": _texts(kept.name),
                "diagnosis": _texts(kept.diagnosis),
                "stage": _texts(kept.stage),
                "age": pd.Series(map(study.age_at, kept.itertuples()), dtype=float),
                "sex": _texts(self._sexes()),
                "site": self._sites(),
            }
        )

        self.features: list[Feature] = []
        values = {}
        meanings = set()
        for column in self.columns:
            feature, values[column.feature.name] = self._read(column)
            if feature.meaning in meanings:
                feature = replace(feature, meaning=feature.name)
            meanings.add(feature.meaning)
            self.features.append(replace(feature, volume=feature.volume or column.fits(*study.settings.volumes)))
        self.values = pd.DataFrame(values, self.scans.index)

        self.unused_values: dict[Feature, pd.Series] = {}
        for column in study.present(sorted(filter(is_recognised, study.tables.headers))):
            if column.feature.meaning not in meanings:
                meanings.add(column.feature.meaning)
                with suppress(InputError):  # no one asked for it
                    self.unused_values.update([self._read(column)])
                    self.columns.append(column)

    def read_as_unused(self, names: Iterable[str]) -> None:
        """Add those of these columns that the tables have, and that are not read yet, to `unused_values`."""
        for name in names:
            if self.study.tables.has(name) and not any(column.goes_by(name) for column in self.columns):
                self.columns.append(self.study.column(name))
                self.unused_values.update([self._read(self.columns[-1])])

    def erase_stale_targets(self) -> None:
        """Take a regression's target from the later scans, where it was measured at baseline or is given once."""
        study = self.study
        feature = study.files.target and feature_called(study.files.target, self.features)
        if not feature:
            return
        target = study.column(feature.name)
        has_repeated_scans = any(study.scans.groupby("subject").session.nunique() > 1)
        by_visit = study.tables_by_visit.union(study.tables.regions)

        def is_given_once(cell: Cell | None) -> bool:
            if not cell or is_lasting(cell.column.name) or study.tables.has(*target.sources):
                return False
            return is_from_baseline(cell.column.name) or (has_repeated_scans and cell.row.table not in by_visit)

        is_later = (self.kept.visit_number > 0) | self.kept.after_baseline
        stale = is_later.to_numpy() & list(map(is_given_once, self._cells(*target.names)))
        if any(stale):
            self.values.loc[stale, feature.name] = None
            self.notes.append(
                f"{feature.name} is given for the first visit alone, so {sum(stale):,} later scans have none."
            )

    def _cells(self, *names: str | None) -> list[Cell | None]:
        return [record.cell(*names) for record in self.kept.record]

    def _read(self, column: StudyColumn) -> tuple[Feature, pd.Series]:
        """A column's feature, as numbers or as categories, and its values."""
        study = self.study
        feature = column.feature
        if study.sex and column.goes_by(*study.sex.names) and self.scans.sex.count():
            return feature, self.scans.sex
        is_listed = column.fits(*study.settings.categories) or column.goes_by(study.settings.site)
        if is_listed or feature.kind == "category":
            return replace(feature, kind="category"), _categories(self._cells(*column.names))
        numbers = self._plain_numbers(column.names)
        is_left = np.isnan(numbers)
        cells = [record.cell(*column.names) for record in self.kept.record[is_left]]
        if is_left.all() and not (column.is_studys or is_known_number(feature)) and _are_categories(cells):
            return replace(feature, kind="category"), _categories(cells)
        if column.derive:
            return feature, pd.Series(map(column.derive, self.kept.itertuples()), dtype=float)
        numbers[is_left] = [cell.number() if cell else np.nan for cell in cells]
        return feature, pd.Series(numbers)

    def _plain_numbers(self, names: Sequence[str]) -> np.ndarray:
        """Where only one column of one table has any of these names, most cells need not be read one by one."""
        keys = set(map(column_key, names))
        found = [table.contents[key] for table in self.study.tables.all for key in keys if key in table.contents]
        if len(found) != 1:
            return np.full(len(self.kept), np.nan)
        return found[0].plain_numbers(self._rows_in(found[0].table))

    def _sexes(self) -> list[str]:
        """F or M. Numbers say nothing until the study or the cohort file gives their meaning."""
        study = self.study
        own = {value_key(code): sex for sex, code in study.settings.sex_codes.items()}
        codes = {**_SEXES, **(own or study.sex_codes)}
        cells = self._cells(*study.sex.names if study.sex else ())
        if codes != _SEXES or not all(cell.is_number for cell in cells if cell):
            for cell in cells:
                if cell and cell.key not in codes and cell.key not in _NO_SEX:
                    raise cell.error("which is neither F nor M. Correct it, or add `sex_codes: {F: …, M: …}`.")
        return [codes.get(cell.key, "") if cell else "" for cell in cells]

    def _sites(self) -> pd.Series:
        named = self.study.settings.site
        self.study.tables.require(named)
        if self.study.site_of and not named:
            return _texts(map(self.study.site_of, self.kept.subject))
        return _categories(self._cells(named))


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
        denied = column.fits(*study.settings.not_volumes)
        if denied and column.goes_by(*study.settings.volumes):
            raise study.files.error("not_volumes", f"{feature.name!r} is under `volumes` too. Keep it in one.")
        marked.append(replace(feature, volume=(feature.volume or by_name) and not denied))
    return tuple(marked)


def _are_categories(cells: Sequence[Cell | None]) -> bool:
    """Whether they hold text alone. But many values such as `72 kg` or `<0.5` are numbers that cannot be read."""
    if not any(cells) or any(cell.is_number for cell in cells if cell):
        return False
    return len({cell.key for cell in cells if cell and re.match(r"\W*\d", cell.text)}) <= MOST_BANDS


def _categories(cells: Sequence[Cell | None]) -> pd.Series:
    return _texts(one_spelling([cell.spelling if cell else "" for cell in cells]))


def _texts(texts: Iterable[str]) -> pd.Series:
    """A column in which an empty text is missing."""
    return pd.Series([text or None for text in texts], dtype="str")
