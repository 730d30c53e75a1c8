"""Where each scan's slices and volume come from: its picture files, or its 3-D scan by way of the slicer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from alzray.cohort.cohort_file import CohortFile
from alzray.cohort.images.brightness import Scale, are_signed, choose_scale, scale_in_words, scaled_slices
from alzray.cohort.images.cohort_volumes import Volumes
from alzray.cohort.images.pixels import CohortCache
from alzray.cohort.images.prepared import MNI, read_record
from alzray.cohort.images.scan_files import NOT_PREPARED, ScanFiles, choose_images
from alzray.cohort.images.slices import read_slices
from alzray.cohort.images.volume_files import VolumeFile
from alzray.cohort.images.volumes import AlignedHeader, ScanQuality, ScanSource, Slicer, Volume
from alzray.errors import InputError

SettingError = Callable[[str, str], InputError]  # from a key of the cohort file, and what is wrong with it

_SAME_DIRECTION = 1e-3


@dataclass(frozen=True)
class ImageSources:
    """What became of each scan's images."""

    scans: list[ScanFiles]  # all that were given, in their order
    usable: list[ScanSource]  # of those that are not left out
    scale: Scale = "t1"
    signed: bool = False

    def volumes(self, order: Iterable[int], cache: CohortCache) -> Volumes | None:
        """The usable scans' volumes in this order, if each has one."""
        volumes = [source.volume for source in self.usable if source.volume]
        if len(volumes) < len(self.usable):
            return None
        skulls = {source.verdict.shows_skull for source in self.usable} - {None}
        has_skull = skulls.pop() if len(skulls) == 1 else None
        return Volumes([volumes[index] for index in order], self.scale, cache, has_skull, self.planes, self.signed)

    @property
    def planes(self) -> tuple[str, ...]:
        """The plane of each of a scan's slices, if all scans have the same."""
        planes = {source.planes for source in self.usable}
        return planes.pop() if len(planes) == 1 else ()

    @property
    def oriented(self) -> bool:
        return all(source.verdict.oriented for source in self.usable)

    @property
    def notes(self) -> list[str]:
        if self.scale == "t1":
            return []
        return [f"The aligned volumes are {scale_in_words(self.scale)}. The cohort file's `brightness` changes that."]


def image_sources(
    scans: Sequence[ScanFiles],
    settings: CohortFile,
    preferred: Sequence[str],
    slicer: Slicer | None,
    error: SettingError,
) -> ImageSources:
    """Choose each scan's images, and slice those that are volumes.

    Args:
        scans: Each with at least one image.
        settings: Its `space`, `files`, `slices` and `brightness` are used.
        preferred: The study's patterns, for a scan with several volumes.
        slicer: Pictures need none.
        error: Words an error in the cohort file.
    """
    scans = choose_images(scans, settings.space, preferred, by_pattern=bool(settings.files))
    sources = {}
    volumes = {}
    for scan in scans:
        if scan.left_out:
            continue
        paths = [image.path for image in scan.images]
        if scan.given_as == "slices":
            sources[scan] = _of_pictures(paths)
        else:
            volumes[scan] = Volume(scan.name, paths[0], scan.given_as)
    if volumes:
        asked = list(volumes.values())
        if slicer is None:
            raise InputError(f"{asked[0].path} is a 3-D scan, and nothing was given to slice it. Pass a `slicer`.")
        sources.update(zip(volumes, slicer(asked, settings.slices), strict=True))

    usable = []
    headers = {}
    for index, scan in enumerate(scans):
        if scan.left_out:
            continue
        verdict = sources[scan].verdict
        if verdict.problem and scan in volumes:
            scans[index] = replace(scan, left_out=NOT_PREPARED, problem=verdict.problem)
        else:
            usable.append(sources[scan])
        if verdict.aligned:
            headers[volumes[scan].path] = verdict.aligned
    if not headers:
        return ImageSources(scans, usable)

    _refuse_other_grids(headers, error)
    intensities = [header.intensities for header in headers.values()]
    scale = choose_scale(intensities) if settings.brightness == "auto" else settings.brightness
    signed = are_signed(intensities)
    return ImageSources(scans, [_scaled(source, scale, signed) for source in usable], scale, signed)


def _of_pictures(paths: list[Path]) -> ScanSource:
    """The source of slices that came as files. Those of `alzray prepare` have their volume and record beside them."""
    source = ScanSource(ScanQuality(oriented=False), partial(read_slices, paths), pictures=paths)
    folder = paths[0].parent.parent.absolute()
    record = read_record(folder)
    if not record:
        return source
    if (folder / MNI).exists():
        source = replace(source, volume=VolumeFile(folder / MNI))
    if len(record.planes) == len(paths):
        source = replace(source, planes=record.planes)
    return replace(source, verdict=record.verdict)


def _scaled(source: ScanSource, scale: Scale, signed: bool) -> ScanSource:
    """A source in a cohort of aligned volumes, with slices from 0 to 1."""
    header = source.verdict.aligned
    if not header:
        return replace(source, volume=None)  # a picture's is on another grid
    return replace(source, load=lambda: scaled_slices(source.load(), scale, header.intensities.bright, signed=signed))


def _refuse_other_grids(headers: dict[Path, AlignedHeader], error: SettingError) -> None:
    def alike(one: AlignedHeader, other: AlignedHeader) -> bool:
        return one.grid.matches(other.grid) and np.allclose(one.directions, other.directions, atol=_SAME_DIRECTION)

    def unlike(usual: Path) -> list[Path]:
        return [path for path in headers if not alike(headers[usual], headers[path])]

    paths = list(headers)
    # Three tries find the grid that most volumes have, where the odd ones are few.
    usual = min(paths[0], paths[len(paths) // 2], paths[-1], key=lambda path: len(unlike(path)))
    odd = unlike(usual)
    if not odd:
        return
    first = str(headers[usual].grid)
    second = str(headers[odd[0]].grid)
    difference = f"has {second}, and {usual} has {first}"
    if first == second:
        difference = f"is shifted or tilted against {usual}, by their headers"
    raise error(
        "space",
        f"aligned volumes must share one grid, and {len(odd):,} of {len(paths):,} do not: {odd[0]} {difference}. "
        "Resample them to one grid or `exclude` them. For T1 scans, `space: mni` takes any grid in MNI space, and "
        "`space: native` registers them.",
    )
