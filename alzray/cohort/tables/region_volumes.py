"""Region volumes as FreeSurfer, SynthSeg and CAT12 write them."""

import re
from pathlib import Path

from alzray.cohort.names import column_key
from alzray.cohort.scan_measures import is_scan_measure
from alzray.cohort.tables.files import MAX_BYTES
from alzray.cohort.tables.table import SourceRow, SourceTable
from alzray.errors import InputError
from alzray.yamlfile import read_bytes

_FREESURFER_CORNER = re.compile(r"Measure:\w+|[lr]h\.aparc\.[\w.]+", re.IGNORECASE)
_SYNTHSEG_REGION = re.compile(r"(left|right) [a-z]+.*|total intracranial", re.IGNORECASE)
_OF_CORTEX = r"(temp|front|par|insula|occ)qc"  # ADNI's
# The keys of checks of a segmentation, and of the measures that each erases where it failed.
_CHECKS = {
    rf"(?!{_OF_CORTEX}|csf|plasma|blood|geno).*qc.*": r".*",
    _OF_CORTEX: r"st(?!10cv)\d+(cv|sa|ta|ts)",  # ST10CV is the intracranial volume
}
_FAILED = re.compile(r"(qc.)?(fail|bad|poor|exclu|reject|discard|unus|hippocampus only)", re.IGNORECASE)
_NOT_ASEG_STATS = (
    "this file is cut off, or is not FreeSurfer's aseg.stats. Copy it again, or remove it. "
    "Give other statistics as the table that aparcstats2table writes."
)


def file_column(table: SourceTable) -> int | None:
    """In a table of asegstats2table, aparcstats2table, SynthSeg or CAT12: the column that names a file or folder."""
    if _is_from_cat12(table):
        return 0
    for position, name in enumerate(table.header):
        if _FREESURFER_CORNER.fullmatch(name):
            return position
    if not any(map(_SYNTHSEG_REGION.fullmatch, table.header)) or 2 * len(regions_in(table)) < len(table.header):
        return None
    keys = list(map(column_key, table.header))
    return next((keys.index(key) for key in ("subject", "") if key in keys), None)


def regions_in(table: SourceTable) -> list[str]:
    """The columns that are regions. Beside other regions, CSF is one too."""
    if _is_from_cat12(table):
        return table.header[1:]
    names = [name for name in table.header if not _FREESURFER_CORNER.fullmatch(name)]
    return [name for name in names if is_scan_measure(name) or column_key(name) == "csf"]


def _is_from_cat12(table: SourceTable) -> bool:
    """Whether CAT12 wrote a table. Its atlases name regions in their own ways, but most begin with the side."""
    header = table.header
    return header[0].lower() == "names" and 2 * sum(name[:1] in "lrLR" for name in header) >= len(header)


def erase_failed_measures(table: SourceTable) -> set[SourceRow]:
    """Erase the measures that failed quality control, and return their rows."""
    failed = set()
    for check, erased in _CHECKS.items():
        for column in filter(re.compile(check).fullmatch, table.columns):
            rows = [row for row in table.rows if _FAILED.match(row.text(column))]
            for position, name in enumerate(table.header):
                if is_scan_measure(name) and re.fullmatch(erased, column_key(name)):
                    for row in rows:
                        row.texts[position] = ""
                        failed.add(row)
    return failed


def read_aseg_stats(path: Path) -> SourceTable:
    """One row, with the columns that asegstats2table would give it."""
    volumes = {}
    columns: list[str] = []
    missing = 1  # regions that the file has announced and not yet given
    for number, line in enumerate(read_bytes(path, MAX_BYTES).decode(errors="replace").splitlines(), start=1):
        words = line.split()
        if line.startswith("# Measure ") and line.count(",") >= 3:
            structure, name, *_, value, _ = map(str.strip, line.removeprefix("# Measure ").split(","))
            volumes[structure if name in ("eTIV", "sTIV", "ICV") else name.split(" ")[0]] = value
        elif line.startswith("# NRows") and words[-1].isdecimal():
            missing = max(int(words[-1]), 1)
        elif line.startswith("# ColHeaders"):
            columns = words[2:]
        elif words and not line.startswith("#"):
            try:
                cells = dict(zip(columns, words, strict=True))
                volumes[cells["StructName"]] = cells["Volume_mm3"]
            except (ValueError, KeyError):
                raise InputError(f"{path}, line {number}: {_NOT_ASEG_STATS}") from None
            missing -= 1
    if missing > 0:
        raise InputError(f"{path}: {_NOT_ASEG_STATS}")
    table = SourceTable(path, ["Measure:volume", *volumes])
    table.rows.append(SourceRow(table, 1, [str(path), *volumes.values()]))
    return table
