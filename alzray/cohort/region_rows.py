"""Giving each scan the region volumes that were measured from it, by the file or folder that a row names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from alzray.cohort.images.files import without_suffix
from alzray.cohort.names import grouped
from alzray.cohort.study import ScanRow, Study
from alzray.cohort.study_files import StudyFiles
from alzray.cohort.tables.region_volumes import file_column, read_aseg_stats
from alzray.cohort.visits.codes import visit_code, visit_in_path

Words = tuple[str, ...]

_ADDED_BY_TOOLS = {"t1", "t1w", "mprage", "synthseg", "resampled", "vol", "volumes", "seg", "fs", "freesurfer"}
_SAY_NOTHING = _ADDED_BY_TOOLS | {"stats", "aseg", "mri", "orig", "anat", "nifti", "csv"}
_APART_FROM_SCANS = {"derivatives", "sourcedata", "freesurfer_cross_sectional", "freesurfer_longitudinal"}


def add_region_volumes(study: Study, scans: pd.DataFrame) -> tuple[Study, pd.DataFrame]:
    """The study with its aseg.stats files among its tables, and the joined scans with their region volumes."""
    files = study.files
    tables = study.tables
    stats = [path for path in files.listed if path.suffix == ".stats"]
    if not stats and not tables.regions:  # a pipeline's results beside the scans are read only if they are listed
        found = sorted(files.found.aseg_stats)
        stats = [path for path in found if _APART_FROM_SCANS.isdisjoint(path.relative_to(files.root).parts)]
    if not stats and not tables.regions:
        return study, scans
    names = _ScanNames(scans)
    matches = []
    for table in tables.regions:
        position = file_column(table) or 0
        for row in table.rows:
            match = names.find(row.texts[position])
            if not match and len(table.rows) == 1:  # a file for each scan
                match = names.find(_inner_path(files, table.path))
            if match:
                matches.append((*match, row))
    read = []
    for path in stats:
        match = names.find(_inner_path(files, path.parent.parent if path.parent.name == "stats" else path))
        if match and not match[0].left_out:
            read.append(files.adopt(read_aseg_stats(path)))
            matches.append((*match, read[-1].rows[0]))

    matches.sort(key=lambda match: (match[0].kind, match[0].name, match[1], match[2].table.columns))
    by_scan = grouped((scan.Index, ((spare, row.table.columns), row)) for scan, spare, row in matches)
    first_versions = {_session(scan): scan.Index for scan, _, _ in reversed(matches)}
    records = []
    for scan in scans.itertuples():
        # The closest name comes first. The volumes of one version of a scan hold for those that have none.
        rows = by_scan[scan.Index] or by_scan[first_versions.get(_session(scan))]
        records.append(replace(scan.record, groups=[*scan.record.groups, *grouped(rows).values()]))
    tables = replace(tables, all=[*tables.all, *read], regions=[*tables.regions, *read])
    return replace(study, tables=tables), scans.assign(record=records)


def _session(scan: ScanRow) -> tuple[str, str]:
    return scan.subject, scan.session


def _inner_path(files: StudyFiles, path: Path) -> str:
    """Without the folders above the cohort file, whose names mean nothing here."""
    folder = files.source.path.parent
    if path.is_relative_to(folder):
        path = path.relative_to(folder)
    return str(path)


def _words(name: str) -> Words:
    """The same for `ses-M00` and `ses_m000`."""
    words = re.findall(r"[^\W_]+", without_suffix(name.strip()).casefold())
    return tuple(re.sub(r"(?<!\d)0+(?=\d)", "", word) for word in words)


class _ScanNames:
    """Finds the scan that a name or a path speaks of."""

    def __init__(self, scans: pd.DataFrame) -> None:
        ranked = sorted(scans.itertuples(), key=lambda scan: (not scan.images, scan.kind))
        volumes = [(_words(image.stem), scan) for scan in ranked for image in scan.images if not image.is_picture]
        self._by_file = _unique((words, scan) for words, scan in volumes if not "".join(words).isdecimal())
        self._by_name = _unique((_words(scan.name), scan) for scan in ranked)
        self._by_subject = _unique((_words(scan.subject), scan) for scan in ranked)

    def find(self, path: str) -> tuple[ScanRow, int] | None:
        """The scan, and how many words the path's part has beyond its name."""
        every_part = map(_words, re.split(r"[/\\]", path))
        parts = [part for part in every_part if not _SAY_NOTHING.issuperset(part)][-2:]
        trimmed = [(name, 0) for part in reversed(parts) for name in _trimmed(part)]
        searches = [(self._by_file, trimmed), (self._by_name, _names_in(parts))]
        if not visit_in_path("/".join(map("-".join, parts))):  # or it is of a visit that has no scan
            searches.append((self._by_subject, trimmed))
        return next(((index[name], spare) for index, names in searches for name, spare in names if name in index), None)


def _unique(pairs: Iterable[tuple[Words, ScanRow]]) -> dict[Words, ScanRow]:
    """The first scan of each name that stands for just one session."""
    return {name: scans[0] for name, scans in grouped(pairs).items() if len(set(map(_session, scans))) == 1}


def _trimmed(part: Words) -> list[Words]:
    """A name, and what is left of it without each ending that a tool adds."""
    names = [part]
    while len(names[-1]) > 1 and names[-1][-1] in _ADDED_BY_TOOLS:
        names.append(names[-1][:-1])
    return names


def _names_later_visit(rest: Words) -> bool:
    """The volumes of `P7_m24` are not those of the scan `P7`."""
    code = visit_code(next((word for word in rest if word != "ses"), "baseline"))
    return code.is_follow_up or bool(code.elapsed)


def _names_in(parts: Sequence[Words]) -> Iterator[tuple[Words, int]]:
    """What may be a scan's name, the longest first: how a part begins, alone or with the next, or an ADNI image ID."""
    joined = [(*part, *following) for part, following in zip(parts, [*parts[1:], ()], strict=False)]
    for length in range(max(map(len, joined), default=0), 0, -1):
        for part, both in reversed(list(zip(parts, joined, strict=True))):
            if length <= len(both) and not _names_later_visit(both[length:]):
                yield both[:length], max(len(part) - length, 0)
    yield from (((word,), 0) for part in parts for word in part if re.fullmatch(r"i\d+", word))
