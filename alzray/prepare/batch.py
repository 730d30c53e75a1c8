"""The two ways in: `alzray prepare`, and a cohort whose scans are volumes."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from alzray.cache import cache_folder, is_intact, write_cached
from alzray.cohort.images.prepared import ScanRecord
from alzray.cohort.images.reading import scans_at, source_files
from alzray.cohort.images.volumes import ScanSource, Slicing, Volume
from alzray.errors import InputError
from alzray.prepare import output
from alzray.prepare.quality import render_page
from alzray.prepare.schedule import ParallelMap, process


def prepare_scans(
    paths: Sequence[Path], out: Path, slicing: Slicing, parallel_map: ParallelMap, console: Console
) -> int:
    """Prepare raw scans, and print how each failure came about. One bad scan does not stop the rest.

    Args:
        paths: NIfTI, MGZ or Analyze files, or folders of them or of DICOM files.
        out: The folder that gets a subfolder for each scan, and the quality-control page.
        slicing: The plane and the number of slices.
        parallel_map: Runs the registrations.
        console: Where progress and failures are printed.

    Returns:
        The exit status: 2 if a file was bad input, 1 if a readable scan could not be prepared, and otherwise 0.

    Example:
        `prepare_scans([Path("t1.nii.gz")], Path("prepared"), Slicing(), parallel_map, Console())`
    """
    paths = _distinct_scans(paths)
    volumes = list(map(Volume, output.name_scans(paths), paths))
    for volume in volumes:
        output.check_free(out / volume.scan, volume.path)
    try:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold patient data
    except OSError as error:
        raise InputError(f"{out}: this folder cannot be made: {error.strerror}. Choose another --out.") from error

    sources = process(volumes, slicing, parallel_map, console, write_cache=True)
    for volume, source in sources.items():
        output.write_scan(out / volume.scan, volume.path, source)
    _report(sources, f" Quality control: {output.write_page(out)}", console)
    if any(source.verdict.bad_input for source in sources.values()):
        return 2
    return int(any(source.verdict.problem for source in sources.values()))


def slice_volumes(
    volumes: Sequence[Volume],
    slicing: Slicing,
    *,
    parallel_map: ParallelMap,
    console: Console,
    write_cache: bool = True,
) -> list[ScanSource]:
    """Slice a cohort's volumes. Raw scans are prepared first; the others are only sliced.

    Args:
        volumes: The scans, at least one.
        slicing: The plane and the number of slices.
        parallel_map: Runs the registrations.
        console: Where progress and failures are printed.
        write_cache: If False, no file is written, so raw scans must have been prepared before.

    Returns:
        Each volume's slices or its problem, in the order asked.

    Example:
        `read_cohort(path, slicer=partial(slice_volumes, parallel_map=parallel_map, console=Console()))`
    """
    sources = process(volumes, slicing, parallel_map, console, write_cache=write_cache)
    ending = ""
    if write_cache and volumes[0].space != "aligned":  # those have no registration to check
        content = render_page(
            {volume.scan: ScanRecord(source=str(volume.path), verdict=sources[volume].verdict) for volume in volumes}
        )
        page = cache_folder("prepared") / f"qc-{hashlib.sha256(content).hexdigest()[:12]}.html"
        if not is_intact(page):
            write_cached(page, content)
        ending = f" Quality control: {page}"
    _report(sources, ending, console)
    return [sources[volume] for volume in volumes]


def _distinct_scans(paths: Sequence[Path]) -> list[Path]:
    """Absolute paths, with a scan named twice, or by both its .hdr and its .img, counted once."""
    if not paths:
        raise InputError("No scan was given. Name NIfTI, MGZ or Analyze files, or folders of them or of DICOM files.")
    distinct: dict[tuple[Path, ...], Path] = {}
    for given in paths:
        if not given.exists():
            raise InputError(f"{given}: there is no such file or folder. Check the path.")
        # A link keeps its own name, which resolve() would lose.
        for path in scans_at(Path(os.path.abspath(given))):  # noqa: PTH100
            distinct.setdefault((path,) if path.is_dir() else tuple(source_files(path)), path)
    return list(distinct.values())


def _report(sources: dict[Volume, ScanSource], ending: str, console: Console) -> None:
    """Print each scan that is left out, and how many are usable."""
    lines = []
    unsure = []
    for volume, source in sources.items():
        verdict = source.verdict
        if verdict.problem:
            lines.append(f"Left out {volume.path}: {verdict.problem}: {verdict.detail}")
        elif not verdict.oriented:
            unsure.append(volume.path)
    usable = len(sources) - len(lines)
    if unsure:
        lines.append(
            f"The headers of {len(unsure)} scan(s), such as {unsure[0]}, do not settle left and right, as "
            "Analyze headers never do. The usual radiological order was assumed, so these may be mirrored."
        )
    lines.append(f"{usable} of {len(sources)} scans are usable.{ending}")
    for line in lines:
        # File names stay text: no markup, and no control character reaches the terminal.
        printable = "".join(character if character.isprintable() else "?" for character in line)
        console.print(printable, markup=False, highlight=False, emoji=False, soft_wrap=True)
