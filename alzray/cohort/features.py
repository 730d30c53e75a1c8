"""Which columns become features, and their values for each scan."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from alzray.cohort.cohort import Feature
from alzray.cohort.further_columns import further_columns, region_columns
from alzray.cohort.labels import STAGE_OF_CDR
from alzray.cohort.meanings import AGE, CDR, SEX, feature_called, feature_named, is_known_number, is_recognised
from alzray.cohort.names import column_key, fits_column, spaced, value_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.studies.study import ListedScan, StudyColumn, StudyContents, Value
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.tables.notation import is_date
from alzray.cohort.tables.ranges import IDENTIFIERS
from alzray.cohort.tables.table import Cell
from alzray.errors import InputError

_SEXES = dict.fromkeys(("f", "female", "woman", "w"), "F") | dict.fromkeys(("m", "male", "man"), "M")
_NO_SEX = ("x", "u", "o", "other", "unknown", "diverse")
_KEY_NAME = (
    r"(.* )?(u?id|guid|mrn|dob|path|dir|folder|file|filename|(exam|scan|visit|birth|user)?date( bl)?)|date of .*|"
    r"(subj|subject|pat|patient|participant|case|record|study|image|scan|mri|series|session|visit|row|accession) ?"
    r"(u?id|no|nr|num|number|code|label|name)|(first |last |full |sur)?name|initials|scan|index|unnamed \d+|"
    r".* session label|measure \w+|[lr]h aparc .*|ptdob|loniuid|update stamp|(visit|mri)(mo|day|dy)"
)
_ENDS_LIKE_AN_ID = r"((?<![opcu])id|no|nr|num|number)$"  # not amyloid, lipid, acid or fluid
_MOST_BANDS = 10  # categories such as 60-69 or 3/4


@dataclass(eq=False)
class ClinicalColumns:
    """A study's columns, as the cohort file asks for them."""

    files: StudyFiles
    study: StudyContents
    skipped: set[str] = field(default_factory=set)  # by patterns
    _further: list[StudyColumn] | None = None

    def column(self, name: str) -> StudyColumn:
        """The study's own column of this name, or else what the name tells."""
        for column in self.study.columns:
            if column_key(name) in map(column_key, column.names):
                return column
        return StudyColumn(feature_named(name), is_studys=False)

    def _as_listed(self, name: str, demographics: Sequence[StudyColumn]) -> StudyColumn:
        column = next((column for column in demographics if _goes_by(column, [name])), None) or self.column(name)
        if not self._is_there(column):
            self.files.require(name)
        return replace(column, feature=replace(column.feature, name=name), also=column.names)

    def _fitting(self, pattern: str, scans: Sequence[ListedScan]) -> list[str]:
        if "*" not in pattern or self.files.has(pattern):
            return [pattern]
        fitting = [name for name in self.files.headers if fits_column(name, pattern)]
        self.skipped.update(name for name in fitting if self._is_key(name) or _identifies(name, scans))
        return [name for name in fitting if name not in self.skipped] or [pattern]

    def _is_key(self, name: str) -> bool:
        """Whether a column says whose a row is or when it was. An age is a feature even where it is the `visit`."""
        for table in self.files.tables:
            if table.joined_by == name or table.ranges.get(column_key(name)) is IDENTIFIERS:
                return not is_recognised(name)
        return bool(re.fullmatch(_KEY_NAME, spaced(name)))

    def _is_there(self, column: StudyColumn) -> bool:
        meaning = column.feature.meaning
        return self.files.has(*column.names) or any(meaning in scan.known for scan in self.study.scans)

    def _about_subject(self, kind: Feature, named: str | None) -> StudyColumn | None:
        if named:
            self.files.require(named)
            column = self.column(named)
            if column.feature.meaning == kind.meaning:
                return column
            return StudyColumn(replace(kind, name=named), is_studys=False)
        names = [*(self.files.settings.features or ()), *sorted(self.files.headers)]
        columns = [*self.study.columns, *map(self.column, names)]
        return next((c for c in columns if c.feature.meaning == kind.meaning and self._is_there(c)), None)

    @cached_property
    def age(self) -> StudyColumn | None:
        return self._about_subject(AGE, self.files.settings.age)

    @cached_property
    def sex(self) -> StudyColumn | None:
        return self._about_subject(SEX, self.files.settings.sex)

    def ages(self, scans: Sequence[ListedScan]) -> list[Value]:
        return self._numbers(column, scans) if (column := self.age) else [None] * len(scans)

    def sexes(self, scans: Sequence[ListedScan]) -> list[Value]:
        """F or M. Numbers say nothing until the cohort file gives their meaning."""
        column = self.sex
        own = {value_key(code): str(sex) for sex, code in self.files.settings.sex_codes.items()}
        codes = _SEXES | (own or self.study.sex_codes)
        cells = [scan.record.cell(*column.names) if column else None for scan in scans]
        if codes == _SEXES and all(cell.is_number for cell in cells if cell):
            return [None] * len(scans)
        for cell in cells:
            if cell and cell.key not in codes and cell.key not in _NO_SEX:
                raise cell.error("which is neither F nor M. Correct it, or add `sex_codes: {F: …, M: …}`.")
        return [codes.get(cell.key) if cell else None for cell in cells]

    def sites(self, scans: Sequence[ListedScan]) -> list[Value]:
        if site := self.files.settings.site:
            self.files.require(site)
            return _categories([scan.record.cell(site) for scan in scans])
        return [scan.known.get("site") for scan in scans]

    def features(self, scans: Sequence[ListedScan]) -> tuple[tuple[Feature, ...], pd.DataFrame]:
        settings = self.files.settings
        columns = self._chosen(scans)
        if settings.features is None:
            columns += self._from_further_tables(scans, columns)
        columns = self._with_target(self._with_needed(columns))
        listed = {"volumes": settings.volumes, "not_volumes": settings.not_volumes, "categories": settings.categories}
        for key, names in listed.items():
            for name in names:
                if not any(_goes_by(column, [name]) for column in columns):
                    raise self.files.error(key, f"{name!r} is not a feature. Add it to `features:` too.")
        features: list[Feature] = []
        values = {}
        for column in columns:
            feature, found = self._read(column, scans)
            if any(feature.meaning == other.meaning for other in features):
                feature = replace(feature, meaning=feature.name)
            features.append(replace(feature, volume=feature.volume or _goes_by(column, settings.volumes)))
            values[feature.name] = pd.Series(found, dtype=float if feature.kind == "number" else "str")
        return tuple(features), pd.DataFrame(values, index=range(len(scans)))

    def _with_needed(self, chosen: Sequence[StudyColumn]) -> list[StudyColumn]:
        """A saved model's features are found by name, or else by meaning. Its categories may be written as numbers."""
        columns = list(chosen)
        if not self.files.needed:
            return columns
        known = [*filter(None, (self.age, self.sex)), *self.study.columns, *map(self.column, self.files.headers)]
        others = [column for column in known if self._is_there(column)]
        for feature in self.files.needed:
            there = [*columns, *others]
            named = [column for column in there if _goes_by(column, [feature.name])]
            alike = [column for column in there if column.feature.meaning == feature.meaning]
            if not (column := next(iter(named or alike), None)):
                continue
            if column in columns:
                columns.remove(column)
            if feature.kind == "category":
                column = replace(column, feature=replace(column.feature, kind="category"))
            if named:
                column = replace(column, feature=replace(column.feature, name=feature.name), also=column.names)
            columns.append(column)
        return columns

    def _with_target(self, chosen: list[StudyColumn]) -> list[StudyColumn]:
        """A regression's target is read as a feature is. It is found by its header, or else by its meaning."""
        name = self.files.target
        if not name or any(column_key(column.feature.name) == column_key(name) for column in chosen):
            return chosen
        demographics = [column for column in (self.age, self.sex) if column]
        if not self.files.has(name):
            known = [*chosen, *demographics, *self.study.columns, *map(self.column, self.files.headers)]
            there = {column.feature: column for column in reversed(known) if self._is_there(column)}
            if alike := feature_called(name, reversed(there)):
                return chosen if there[alike] in chosen else [*chosen, there[alike]]
        return [*chosen, self._as_listed(name, demographics)]

    def _from_further_tables(self, scans: Sequence[ListedScan], chosen: Sequence[StudyColumn]) -> list[StudyColumn]:
        """Region volumes, and the well-known columns of a table that would otherwise add nothing."""
        if self._further is None:
            for column in chosen:  # reading shows which tables are used
                self._read(column, scans)
            self.sites(scans)
            names = further_columns(self.files, self.study, scans)
            self._further = []
            for column in map(self.column, names):
                others = [*chosen, *self._further]
                if not any(_goes_by(o, column.names) or o.feature.meaning == column.feature.meaning for o in others):
                    self._further.append(column)
        return self._further

    def with_scan_measures(self, features: Sequence[Feature]) -> tuple[Feature, ...]:
        """The features, with `volume` set wherever a name shows it, and unset where the cohort file says so."""
        settings = self.files.settings
        regions = region_columns(self.files)
        marked = []
        for feature in features:
            column = self.column(feature.name)
            is_measure = is_scan_measure(feature.name) or column_key(feature.name) in regions
            by_name = is_measure and not (feature.cognitive or feature.defines_label)
            denied = _goes_by(column, settings.not_volumes)
            if denied and _goes_by(column, settings.volumes):
                raise self.files.error("not_volumes", f"{feature.name!r} is under `volumes` too. Keep it in one.")
            marked.append(replace(feature, volume=(feature.volume or by_name) and not denied))
        return tuple(marked)

    def unused_values(self, scans: Sequence[ListedScan], features: Sequence[Feature]) -> dict[Feature, pd.Series]:
        """The well-known columns that are not among the features. One that cannot be read is passed over."""
        headers = sorted(filter(is_recognised, self.files.headers))
        meanings = {feature.meaning for feature in features}
        unused = {}
        for column in [*self.study.columns, *map(self.column, headers)]:
            if column.feature.meaning not in meanings and self._is_there(column):
                meanings.add(column.feature.meaning)
                with suppress(InputError):
                    feature, found = self._read(column, scans)
                    unused[feature] = pd.Series(found, dtype=float if feature.kind == "number" else "str")
        return unused

    def _chosen(self, scans: Sequence[ListedScan]) -> list[StudyColumn]:
        settings = self.files.settings
        demographics = [column for column in (self.age, self.sex) if column]
        listed = self.study.usual_features if settings.features is None else settings.features
        if listed is None:
            usual = [column for column in self.study.columns if self._is_there(column)]
            replacing = {column.feature.meaning: column for column in demographics}
            columns = [replacing.get(column.feature.meaning, column) for column in usual] or demographics
        else:
            names = [name for pattern in listed for name in self._fitting(pattern, scans)]
            columns = [self._as_listed(name, demographics) for name in names]
        labels = [*self.study.label_columns, *filter(None, [settings.label.column])]
        # A numeric label is carried along for `protocol: paper`, which feeds it to the model as the papers did.
        ratings = [column for column in self.study.columns if column.feature.meaning == CDR.meaning]
        for column in [*ratings, *map(self.column, labels)]:
            cells = [cell for scan in scans if (cell := scan.record.cell(*column.names))]
            if cells and all(cell.is_number for cell in cells):
                columns.append(column)
        chosen: list[StudyColumn] = []
        for column in columns:
            if _goes_by(column, labels):
                feature = replace(CDR, name=column.feature.name) if _is_rating(column, scans) else column.feature
                column = replace(column, feature=replace(feature, defines_label=True))
            if not any(_goes_by(other, column.names) for other in chosen):
                chosen.append(column)
        return chosen

    def _read(self, column: StudyColumn, scans: Sequence[ListedScan]) -> tuple[Feature, list[Value]]:
        feature = column.feature
        if (sex := self.sex) and _goes_by(column, sex.names) and any(sexes := self.sexes(scans)):
            return feature, sexes
        cells = [scan.record.cell(*column.names) for scan in scans]
        is_known = column.is_studys or is_known_number(feature.name) or feature.meaning == AGE.meaning
        is_text = not is_known and _are_categories(list(filter(None, cells)))
        settings = self.files.settings
        is_listed = _goes_by(column, [*settings.categories, *filter(None, [settings.site])])
        if is_text or feature.kind == "category" or is_listed:
            return replace(feature, kind="category"), _categories(cells)
        return feature, self._numbers(column, scans)

    def _numbers(self, column: StudyColumn, scans: Sequence[ListedScan]) -> list[Value]:
        meaning = column.feature.meaning if column.is_studys else None
        return [scan.known[meaning] if meaning in scan.known else scan.record.number(*column.names) for scan in scans]


def _identifies(name: str, scans: Sequence[ListedScan]) -> bool:
    """Whether a column holds dates, or else text or serial numbers that few subjects share."""
    if is_recognised(name) or is_scan_measure(name):
        return False
    cells = list({scan.subject: cell for scan in scans if (cell := scan.record.cell(name))}.values())
    if 2 * sum(is_date(cell.text) for cell in cells) > len(cells):
        return True
    keys = {cell.key for cell in cells}
    if len(keys) <= max(_MOST_BANDS, len(cells) / 2):
        return False
    if len(keys) < 0.9 * len(cells) or not all(map(str.isdecimal, keys)):
        return 2 * sum(cell.is_number for cell in cells) < len(cells)
    low, *_, high = sorted(map(float, keys))
    return high - low < 1.5 * len(keys) or low > 1e7 or bool(re.search(_ENDS_LIKE_AN_ID, column_key(name)))


def _are_categories(cells: Sequence[Cell]) -> bool:
    """Many values such as `72 kg` or `<0.5` are numbers that cannot be read."""
    with_number = {cell.key for cell in cells if re.match(r"\W*\d", cell.text)}
    return bool(cells) and len(with_number) <= _MOST_BANDS and not any(cell.is_number for cell in cells)


def _is_rating(column: StudyColumn, scans: Sequence[ListedScan]) -> bool:
    """Whether the column is the CDR that the stages came from, whatever it is called."""
    stages = [STAGE_OF_CDR.get(value_key(scan.record.text(*column.names))) for scan in scans]
    return any(stages) and stages == [scan.stage for scan in scans]


def _goes_by(column: StudyColumn, names: Sequence[str]) -> bool:
    return not set(map(column_key, column.names)).isdisjoint(map(column_key, names))


def _categories(cells: Sequence[Cell | None]) -> list[Value]:
    """Values that differ only in case are one category, in its commonest spelling."""
    counts = Counter((cell.key, cell.key if cell.is_number else cell.text) for cell in cells if cell)
    spellings = dict(sorted(counts, key=lambda pair: (counts[pair], pair)))
    return [spellings[cell.key] if cell else None for cell in cells]
