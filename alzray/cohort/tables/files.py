"""CSV, TSV, XLS and XLSX files → tables, wherever in the file the header is."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from alzray.cohort.names import column_key, grouped, tidy
from alzray.cohort.tables.table import SourceRow, SourceTable
from alzray.errors import InputError, suggest
from alzray.yamlfile import decode_text, read_bytes

MAX_BYTES = 2_000_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 5_000
MAX_CELLS = 20_000_000  # that are kept
HEADER_WITHIN = 50  # rows
_SLACK = 4  # line ends and delimiters are counted before a text is split, which takes memory, and some may be quoted
_DELIMITERS = ",;\t|"
_FREESURFER_WITH_SPACES = re.compile(r"(Measure:\w+|[lr]h\.aparc[\w.]+) +\w")

Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class _Reading:
    """One way to see rows in a file: a sheet, or a delimiter."""

    lines: Callable[[], Lines]
    sheet: str = ""
    ends_abruptly: bool = False
    height: int = 0  # about how many lines it has


@dataclass(frozen=True)
class TableRequest:
    """What is looked for in a table file."""

    expected: Collection[str]  # the header is the row that holds most of these names
    is_usual: Callable[[str], bool] = lambda name: False  # or most of such names, if no row holds any of those
    may_be_used: Callable[[str], bool] = lambda name: True  # of a very large table, only such columns are kept
    sheet: str | None = None
    encoding: str | None = None


def read_table(path: Path, request: TableRequest, text: str | None = None) -> SourceTable:
    """Read the rows below the header, with the sheet or delimiter under which a row is most like a header.

    With `text`, that is read in place of the file.
    """
    readings = _readings(path, request) if text is None else _delimited(path, text)
    reading, start, names = _find_header(path, readings, request)
    header = list(map(tidy, names))
    while not header[-1]:
        header.pop()
    width = len(header)
    _check_limit(path, width, MAX_COLUMNS, "columns")
    is_small = reading.height * width <= MAX_CELLS
    kept = [is_small or position == 0 or request.may_be_used(name) for position, name in enumerate(header)]
    table = SourceTable(path, list(compress(header, kept)), list(filter(None, header)))

    short = []
    writes_empty_ends = False
    for line, cells in reading.lines():
        joined = "".join(cells)
        if line < start or cells == names or not joined.strip():
            continue
        row = SourceRow(table, line, list(compress(cells + [""] * (width - len(cells)), kept)))
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{row} has {len(cells)} cells, but the header has {len(names)}. Put quotes around values that hold "
                "the delimiter, such as numbers with decimal commas."
            )
        if ("\n" in joined or "\r" in joined) and _swallows_rows(cells, width):
            raise InputError(f"{row}: a quote opens here and runs on into the next rows. Close or remove it.")
        if 1 < len(cells) < width:
            short.append(row)
        if not cells[-1]:
            writes_empty_ends = True
        table.rows.append(row)
        _check_limit(path, len(table.rows), MAX_ROWS, "rows")
        _check_limit(path, len(table.rows) * len(table.header), MAX_CELLS, "cells")

    # Some programs drop a row's empty last cells. In any other file, a short row has lost something.
    for row in short:
        if writes_empty_ends or (reading.ends_abruptly and row is table.rows[-1]):
            raise InputError(
                f"{row} has fewer cells than the header: the file is cut off, a cell is lost or a quote is never "
                "closed. Mend the line, or save the table again."
            )
    return table


def _check_limit(path: Path, size: float, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"{path} has over {limit:,} {unit}, the limit for a table. Save only the rows and columns that you need."
        )


def _swallows_rows(cells: list[str], width: int) -> bool:
    """Whether a quoted cell spans lines that have as many cells as the header. A note may span others."""
    later_lines = [line for text in cells[:width] for line in text.splitlines()[1:]]
    return any(line.count(mark) >= max(width - 1, 1) for line in later_lines for mark in _DELIMITERS)


def _readings(path: Path, request: TableRequest) -> list[_Reading]:
    """Each sheet of a workbook, or a text under each delimiter."""
    content = read_bytes(path, MAX_BYTES)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _sheets(path, content, request.sheet)
    try:
        text = decode_text(content, request.encoding)
    except UnicodeError:
        raise InputError(
            f"{path} is neither text nor a workbook, or is not in "
            f"{request.encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as CSV or XLSX, or name its `encoding:` in the cohort file."
        ) from None
    return _delimited(path, text)


def _delimited(path: Path, text: str) -> list[_Reading]:
    height = max(map(text.count, "\n\r"))
    _check_limit(path, height / _SLACK, MAX_ROWS, "rows")

    def checked_lines(delimiter: str) -> Iterator[str]:
        for line in re.finditer(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text):
            _check_limit(path, line[0].count(delimiter) / _SLACK, MAX_COLUMNS, "columns")
            yield line[0]

    def lines(delimiter: str) -> Lines:
        reader = csv.reader(checked_lines(delimiter), delimiter=delimiter, skipinitialspace=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, line {start}: {error}. Look for a quote that is never closed.") from None

    marks = " " if _FREESURFER_WITH_SPACES.match(text) else _DELIMITERS
    ends_abruptly = not text.endswith(("\n", "\r"))
    return [_Reading(partial(lines, mark), ends_abruptly=ends_abruptly, height=height) for mark in marks]


def _sheets(path: Path, content: bytes, wanted: str | None) -> list[_Reading]:
    def lines(sheet: CalamineSheet) -> Lines:
        if sheet.height:
            for line, cells in enumerate(sheet.iter_rows(), start=1):
                yield line, [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells]

    try:
        if content.startswith(b"PK"):
            _check_unpacked_size(path, zipfile.ZipFile(io.BytesIO(content)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        if wanted in names:
            names = [wanted]
        elif wanted and len(names) > 1:
            raise InputError(f"{path} has no sheet {wanted!r}. {suggest(wanted, names)}")
        return [_Reading(partial(lines, book.get_sheet_by_name(name, load_merged_cells=False)), name) for name in names]
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is a damaged, cut-off or locked workbook ({error}). Save it again.") from None


def _check_unpacked_size(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse a workbook that unpacks to gigabytes, or whose far-off cell makes the reader allocate all between."""
    if "content.xml" in archive.namelist():
        raise InputError(f"{path} is an OpenDocument file. Save it as XLSX or CSV.")
    _check_limit(path, sum(member.file_size for member in archive.filelist), MAX_UNPACKED_BYTES, "bytes once unpacked")
    cells = 0
    for name in archive.namelist():
        if "worksheets/" in name:
            rows = columns = 0
            for cell in re.finditer(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d{1,9})"[^>/]*>', archive.read(name)):
                columns = max(columns, sum((letter - 64) * 26**place for place, letter in enumerate(cell[1][::-1])))
                rows = max(rows, int(cell[2]))
            cells += rows * columns
    _check_limit(path, cells, MAX_CELLS, "cells")


def _find_header(path: Path, readings: list[_Reading], request: TableRequest) -> tuple[_Reading, int, list[str]]:
    """The reading, line and cells of the row that has most names, then most filled cells, and then comes first."""
    rows: list[tuple[_Reading, int, list[str]]] = []
    failures = []
    for reading in readings:
        try:
            rows += islice(((reading, line, cells) for line, cells in reading.lines() if any(cells)), HEADER_WITHIN)
        except InputError as error:  # under the wrong delimiter it means nothing; under the right one it recurs
            failures.append(error)
    rows.sort(key=lambda row: (-sum(map(bool, row[2])), row[1]))

    keys = set(map(column_key, request.expected))
    for is_name in (lambda name: column_key(name) in keys, request.is_usual):
        by_count = grouped((len({column_key(cell) for cell in row[2] if is_name(cell)}), row) for row in rows)
        most = max(by_count, default=0)
        if most:
            best = by_count[most]
            sheets = sorted({reading.sheet for reading, _, _ in best})
            if len(sheets) > 1:
                raise InputError(
                    f"{path}: the sheets {sheets} fit equally well. Name one with `sheet:` in the cohort file."
                )
            return best[0]
    if failures:
        raise failures[0]
    if not rows:
        raise InputError(f"{path} is empty. Check `table:` in the cohort file.")
    _, line, cells = rows[0]
    examples = list(dict.fromkeys(request.expected))[:6]
    raise InputError(
        f"{path} has no header: none of its first rows names a column such as {', '.join(examples)}. "
        f"Line {line} reads {', '.join(cells)[:80]!r}. Add a row of column names, or correct them in the cohort file."
    )
