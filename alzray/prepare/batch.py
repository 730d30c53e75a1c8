"""The two ways in: `alzray prepare`, and a cohort whose scans are volumes."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from alzray.cache import cache_folder, is_intact, write_cached
from alzray.cohort.images.volume_files import PreparedVolume
from alzray.cohort.images.volumes import Sliced, Slicing, Volume, VolumeSource
from alzray.errors import InputError
from alzray.prepare import output
from alzray.prepare.entry import MNI, ScanResult
from alzray.prepare.quality import CheckedScan, render_page
from alzray.prepare.reading import scans_at, source_files
from alzray.prepare.schedule import ParallelMap, process
from alzray.prepare.volume_sources import AlignedVolume, MniVolume


@dataclass(frozen=True)
class PreparedBatch:
    prepared: tuple[CheckedScan, ...]
    failed: tuple[CheckedScan, ...]
    page: Path

    @property
    def exit_status(self) -> int:
        """2 if a file was bad input, 1 if a readable scan could not be prepared, and 0 when all are done."""
        return max((2 if scan.verdict.bad_input else 1 for scan in self.failed), default=0)


def prepare_scans(
    paths: Sequence[Path], out: Path, slicing: Slicing, parallel_map: ParallelMap, console: Console
) -> PreparedBatch:
    """Prepare raw scans, and print how each failure came about. One bad scan does not stop the rest.

    Args:
        paths: NIfTI, MGZ or Analyze files, or folders of them or of DICOM files.
        out: The folder that gets a subfolder for each scan, and the quality-control page.
        slicing: The plane and the number of slices.
        parallel_map: Runs the registrations.
        console: Where progress and failures are printed.

    Returns:
        The scans that were prepared and those that failed.

    Example:
        `prepare_scans([Path("t1.nii.gz")], Path("prepared"), Slicing(), parallel_map, Console()).exit_status`
    """
    sources = _distinct_scans(paths)
    volumes = [Volume(name, path, in_mni=False) for name, path in zip(output.name_scans(sources), sources, strict=True)]
    for volume in volumes:
        output.check_free(out / volume.scan, volume.path)
    try:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold patient data
    except OSError as error:
        raise InputError(f"{out}: this folder cannot be made: {error.strerror}. Choose another --out.") from error

    results = process(volumes, slicing, parallel_map, console, write_cache=True)
    for volume, result in zip(volumes, results, strict=True):
        output.write_scan(out / volume.scan, volume.path, result)
    scans = _checked(volumes, results)
    page = output.write_page(out)
    _report(scans, page, console)
    return PreparedBatch(
        prepared=tuple(scan for scan in scans if not scan.verdict.problem),
        failed=tuple(scan for scan in scans if scan.verdict.problem),
        page=page,
    )


def slice_volumes(
    volumes: Sequence[Volume],
    slicing: Slicing,
    *,
    parallel_map: ParallelMap,
    console: Console,
    write_cache: bool = True,
) -> Sequence[Sliced]:
    """Slice a cohort's volumes. Raw scans are prepared first; the others are only sliced.

    Args:
        volumes: The scans.
        slicing: The plane and the number of slices.
        parallel_map: Runs the registrations.
        console: Where progress and failures are printed.
        write_cache: If False, no file is written, so raw scans must have been prepared before.

    Returns:
        Each volume's slices or its problem, in the order asked.

    Example:
        `read_cohort(path, slicer=partial(slice_volumes, parallel_map=parallel_map, console=Console()))`
    """
    if not volumes:
        return []
    results = process(volumes, slicing, parallel_map, console, write_cache=write_cache)
    scans = _checked(volumes, results)
    page = None
    if write_cache and not volumes[0].aligned:  # those have no registration to check
        content = render_page(scans)
        page = cache_folder("prepared") / f"qc-{hashlib.sha256(content).hexdigest()[:12]}.html"
        if not is_intact(page):
            write_cached(page, content)
    _report(scans, page, console)
    return _AsFloats(volumes, results)


@dataclass(frozen=True)
class _AsFloats(Sequence[Sliced]):
    """Converts a scan when it is asked for, since thousands of them in floats would take gigabytes."""

    volumes: Sequence[Volume]
    results: Sequence[ScanResult]

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _AsFloats(self.volumes[index], self.results[index])
        result = self.results[index]
        verdict = result.verdict
        if verdict.problem:
            return Sliced(None, verdict.problem)
        slices = result.aligned_slices() if result.aligned_slices else np.asarray(result.slices) / np.float32(255)
        source = _source(self.volumes[index], result)
        has_skull = False if self.volumes[index].is_raw else verdict.has_skull
        return Sliced(slices, "", source, result.planes, verdict.oriented, verdict.aligned, has_skull)


def _source(volume: Volume, result: ScanResult) -> VolumeSource:
    assert result.entry, "a usable scan has one"
    folder = result.entry.folder  # named after the scan's content and the method
    if header := result.verdict.aligned:
        return AlignedVolume(volume.path.absolute(), folder.name, header.grid)
    if volume.in_mni:
        return MniVolume(volume.path.absolute(), folder.name)
    return PreparedVolume(folder / MNI, folder.name)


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


def _checked(volumes: Sequence[Volume], results: Sequence[ScanResult]) -> list[CheckedScan]:
    return [
        CheckedScan(volume.scan, str(volume.path), result.verdict)
        for volume, result in zip(volumes, results, strict=True)
    ]


def _report(scans: Sequence[CheckedScan], page: Path | None, console: Console) -> None:
    usable = [scan for scan in scans if not scan.verdict.problem]
    for scan in scans:
        if scan.verdict.problem:
            _say(console, f"Left out {scan.message}")
    if unsure := [scan for scan in usable if not scan.verdict.oriented]:
        _say(
            console,
            f"The headers of {len(unsure)} scan(s), such as {unsure[0].source}, do not settle left and right, as "
            "Analyze headers never do. The usual radiological order was assumed, so these may be mirrored.",
        )
    _say(console, f"{len(usable)} of {len(scans)} scans are usable." + (f" Quality control: {page}" if page else ""))


def _say(console: Console, text: str) -> None:
    """File names stay text: no markup, and no control character reaches the terminal."""
    printable = "".join(character if character.isprintable() else "?" for character in text)
    console.print(printable, markup=False, highlight=False, emoji=False, soft_wrap=True)
