"""What a study's reader is given: the files that the cohort file points to."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from alzray.cohort.causes import records_cause
from alzray.cohort.cohort import Feature
from alzray.cohort.cohort_file import EVERY_COLUMN, CohortFile
from alzray.cohort.images.files import FoundFiles, ImageFile, find_files, how_to_unpack
from alzray.cohort.images.pixels import CohortCache
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.labels import CLASS_OF_STAGE, Grouping, stage_of_rating
from alzray.cohort.meanings import CDR, feature_named, is_lasting, is_recognised
from alzray.cohort.names import column_key, fits_column, value_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.tables.files import TableRequest, read_table
from alzray.cohort.tables.keys import USUAL_SUBJECTS
from alzray.cohort.tables.ranges import AGES, IDENTIFIERS, ValidRange
from alzray.cohort.tables.region_volumes import erase_failed_measures, file_column
from alzray.cohort.tables.table import MISSING, Cell, SourceTable, no_such_column
from alzray.cohort.visits.times import USUAL_CODES, USUAL_DATES, is_date_part
from alzray.errors import InputError
from alzray.yamlfile import YamlFile

_USUAL_KEYS = (*USUAL_SUBJECTS, *USUAL_DATES, *USUAL_CODES)


@dataclass(eq=False)
class StudyFiles:
    """A study's images and tables, which are read when they are first asked for."""

    source: YamlFile
    settings: CohortFile
    labelled: bool
    cache: CohortCache
    needed: Sequence[Feature] = ()  # by a saved model that is to score this study
    request: LabelRequest | None = None  # None where no task is known yet, and so a study may lack diagnoses
    tables: list[SourceTable] = field(default_factory=list)  # all that have been read
    region_tables: list[SourceTable] = field(default_factory=list)  # those that FreeSurfer, SynthSeg or CAT12 wrote
    optional_tables: list[SourceTable] = field(default_factory=list)  # those that are expected to add something
    failed_segmentations: int = 0
    _columns: set[str] = field(default_factory=set)

    @property
    def target(self) -> str:
        """The column that a regression predicts, if any."""
        return self.request.column if self.request else ""

    @property
    def follows_up(self) -> bool:
        """Whether it is read for progression, so that readers call `set_later_visits_aside`."""
        return bool(self.request and self.request.follow_up)

    @cached_property
    def rating_columns(self) -> list[str]:
        """Those that hold a global CDR. Ask once the clinical tables are read."""
        return sorted(name for name in self.headers if feature_named(name).meaning == CDR.meaning)

    def go_without_diagnoses(self) -> None:
        """For a study that names none. Unless a task needs them, its scans are kept all the same."""
        self.labelled = self.labelled and self.request is not None

    def path(self, written: str) -> Path:
        path = Path(written.replace("\\", "/").replace("\0", ""))
        return path.expanduser() if path.parts[:1] == ("~",) else self.source.path.parent / path

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.source.where(key.split('.'))}: {problem}")

    @cached_property
    def root(self) -> Path:
        return self.path(self.settings.images)

    @cached_property
    def found(self) -> FoundFiles:
        found = find_files(self.root)
        if not found.images:
            fix = how_to_unpack(min(found.packed)) if found.packed else "Check `images:`."
            raise self.error("images", f"{self.root} holds no pictures, volumes or DICOM folders. {fix}")
        return found

    @cached_property
    def images(self) -> list[ImageFile]:
        """Those that fit `files`."""
        pattern = self.settings.files
        if images := [image for image in self.found.images if not pattern or image.fits(pattern)]:
            return images
        raise self.error("files", f"no image fits {pattern!r}. One that is there is {self.found.images[0]}.")

    @cached_property
    def listed(self) -> list[Path]:
        """The files under `table`, where `*` is any text and a folder stands for FreeSurfer's results in it."""
        paths = []
        for written in self.settings.table:
            path = self.path(written)
            if path.is_dir():
                fitting = sorted(path.rglob("aseg.stats"))
            elif "*" in written and not path.exists():
                pattern = glob.escape(str(path)).replace("[*]", "*")
                fitting = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207 - it may be absolute
            else:
                fitting = [path]
            if not fitting:
                raise self.error("table", f"no table or aseg.stats is found at {path}. Correct or remove it.")
            paths += fitting
        return list(dict.fromkeys(paths))

    @cached_property
    def grouping(self) -> Grouping | None:
        classes = self.settings.label.classes
        return Grouping.of(classes, self.source.where(["label", "classes"])) if classes else None

    def read_tables(
        self,
        expected: Iterable[str],
        *,
        paths: Iterable[Path] | None = None,
        missing: Iterable[str] = (),
        day_first: bool | None = None,
    ) -> list[SourceTable]:
        """The cohort file's tables, or else the given ones, in an order that follows from their columns.

        Tables of region volumes are set aside, since they are joined alike in every study.
        """
        settings = self.settings
        if paths is None and not settings.table:
            raise self.error("table", "'table' is missing. Add the path of the clinical table.")
        needs_a_table = paths is None
        paths = list(dict.fromkeys(self.listed if paths is None else paths))
        needed = [*(feature.name for feature in self.needed), *filter(None, [self.target])]
        request = self._request([*expected, *settings.named_columns, *needed])
        tables = []
        for path in paths:
            if path.suffix == ".stats":
                continue
            table = read_table(path, request)
            if not table.rows and path in self.listed:
                raise InputError(f"{table.path} has a header but no rows. Check `table:` in the cohort file.")
            self.add_table(table, missing)
            self.failed_segmentations += len(erase_failed_measures(table))
            table.day_first = settings.dates == "day_first" if settings.dates else day_first
            is_merged_with_more = table.has(*filter(None, (settings.label.column, settings.scan)), *settings.visit)
            if file_column(table) is not None and not is_merged_with_more and len(paths) > 1:
                self.region_tables.append(table)
            else:
                tables.append(table)
            if path in self.listed:
                self.optional_tables.append(table)
        if needs_a_table and not tables:
            raise self.error("table", "only region volumes are listed. Add the clinical table.")
        return sorted(tables, key=lambda table: table.columns)

    def _request(self, expected: Sequence[str]) -> TableRequest:
        usual = {"names", *map(column_key, _USUAL_KEYS)}  # CAT12 lists its scans under "names"

        def may_be_used(name: str) -> bool:
            is_named = column_key(name) in usual or any(fits_column(name, pattern) for pattern in expected)
            return is_named or is_recognised(name) or is_lasting(name) or is_date_part(name) or records_cause(name)

        def is_usual(name: str) -> bool:
            if re.search(r"[,;\t|/\\]", name):  # a path, or a whole line that was read with the wrong delimiter
                return False
            return column_key(name) in usual or is_recognised(name) or is_scan_measure(name)

        return TableRequest(expected, is_usual, may_be_used, self.settings.sheet, self.settings.encoding)

    def add_table(self, table: SourceTable, missing: Iterable[str] = ()) -> None:
        """Tell a table what the cohort file says about its values, and count it among the study's."""
        settings = self.settings
        codes = [*missing, *settings.missing.get(EVERY_COLUMN, ())]
        if table.has("NACCID") or (table.has("RID") and table.has("VISCODE")):
            codes.append("-4")  # in every column of NACC's, ADNI's and AIBL's tables
        table.missing = MISSING | set(map(value_key, codes))
        table.missing_in = {column_key(name): set(map(value_key, own)) for name, own in settings.missing.items()}
        ranges: dict[str, ValidRange | None] = {}
        for name in (*_USUAL_KEYS, *settings.subject, *settings.visit, settings.scan or ""):
            ranges[column_key(name)] = IDENTIFIERS
        if settings.age:
            ranges[column_key(settings.age)] = AGES
        for name in settings.categories:
            ranges[column_key(name)] = None
        table.ranges = ranges
        self.tables.append(table)
        self._columns.update(table.columns)

    def has(self, *names: str) -> bool:
        """Whether some table has a column of any of these names."""
        return not self._columns.isdisjoint(map(column_key, names))

    @property
    def headers(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.header if name))

    def require(self, name: str, otherwise: str = "") -> None:
        if not self.tables:
            raise self.error("table", f"the column {name!r} is named, but there is no table. Add `table:`.")
        if not self.has(name):
            raise no_such_column(name, self.tables, otherwise)

    def wanted(self, scans: Iterable[ListedScan]) -> list[ListedScan]:
        """The scans whose rows matter. A fault in any other's stops nothing."""
        excluded = set(self.settings.exclude)
        usable = (scan for scan in scans if scan.images and not scan.left_out)
        return [scan for scan in usable if excluded.isdisjoint((scan.name, scan.subject))]

    def label(self, scan: ListedScan, cell: Cell | None, usual: Callable[[Cell], str | None]) -> None:
        """Give a scan its class, by the cohort file's grouping or else by the study's usual rule."""
        if cell:
            scan.label_cell = cell
            scan.set_label(self.grouping.class_of(cell) if self.grouping else usual(cell), cell.text)

    def label_by_rating(self, scan: ListedScan, *columns: str) -> Cell | None:
        """Label a scan by its global CDR, or by the column that the cohort file names instead."""
        rating = scan.record.cell(*columns)
        scan.stage = stage_of_rating(rating) if rating else None
        own = self.settings.label.column
        if own and not self.grouping:
            raise self.error("label", "this dataset is labelled by CDR. To use another column, give its `classes` too.")
        scan.unlabelled = f"no {own or 'CDR'}"
        self.label(scan, scan.record.cell(own) if own else rating, lambda cdr: CLASS_OF_STAGE[stage_of_rating(cdr)])
        return rating


Reader = Callable[[StudyFiles], StudyContents]
