"""Where each scan's slices and volume come from: its picture files, or its 3-D scan by way of the slicer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import mode

from alzray.cohort.images.brightness import (
    AlignedHeader,
    Scale,
    are_signed,
    choose_scale,
    scale_in_words,
    scaled_slices,
)
from alzray.cohort.images.cohort_volumes import Volumes
from alzray.cohort.images.pixels import CohortCache
from alzray.cohort.images.reading import VolumeFile
from alzray.cohort.images.scan_files import NOT_PREPARED, ScanFiles, choose_images
from alzray.cohort.images.slices import read_slices
from alzray.cohort.images.volumes import MNI, ScanQuality, ScanSource, Slicer, Volume, read_record
from alzray.cohort.study import Study
from alzray.errors import InputError


@dataclass(frozen=True)
class ImageSources:
    """What became of each scan's images."""

    scans: Sequence[ScanFiles]  # all that were given, in their order
    usable: list[ScanSource]  # of those that are not left out
    scale: Scale = "t1"
    signed: bool = False

    def volumes(self, order: Iterable[int], cache: CohortCache) -> Volumes | None:
        """The usable scans' volumes in this order, if each has one."""
        volumes = [source.volume for source in self.usable if source.volume]
        if not volumes or len(volumes) < len(self.usable):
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
    def notes(self) -> Iterator[str]:
        failed = sum(scan.left_out == NOT_PREPARED for scan in self.scans)
        if failed:
            yield (
                f"{failed} of the 3-D scans could not be prepared and were left out. "
                "`alzray cohort` lists them and why."
            )
        if any(image.path.suffix == ".hdr" for scan in self.scans if not scan.left_out for image in scan.images):
            yield "An Analyze header does not settle left and right, so these scans may be mirrored."
        if self.scale != "t1":
            yield f"The aligned volumes are {scale_in_words(self.scale)}. The cohort file's `brightness` changes that."


def image_sources(study: Study, scans: Sequence[ScanFiles], slicer: Slicer | None) -> ImageSources:
    """Choose each scan's images, and slice those that are volumes.

    Args:
        study: Its cohort file's `space`, `files`, `slices` and `brightness` are used.
        scans: Each with at least one image. They are completed in place.
        slicer: Pictures need none.
    """
    settings = study.settings
    choose_images(scans, settings.space, study.preferred_files, by_pattern=bool(settings.files))
    wanted = [scan for scan in scans if not scan.left_out]
    volumes = {
        scan: Volume(scan.name, scan.images[0].path, scan.given_as) for scan in wanted if scan.given_as != "slices"
    }
    sliced = {}
    if volumes:
        if slicer is None:
            raise InputError("Some scans are 3-D, and nothing was given to slice them. Pass a `slicer`.")
        sliced = dict(zip(volumes, slicer(list(volumes.values()), settings.slices), strict=True))

    usable = []
    headers = {}
    for scan in wanted:
        source = sliced.get(scan) or _of_pictures(scan)
        verdict = source.verdict
        if verdict.problem:
            scan.left_out = NOT_PREPARED
            scan.problem = verdict.problem
            continue
        usable.append(source)
        if verdict.aligned:
            headers[scan.images[0].path] = verdict.aligned
    if not headers:
        return ImageSources(scans, usable)

    _refuse_other_grids(study, headers)
    scale = choose_scale(headers.values()) if settings.brightness == "auto" else settings.brightness
    signed = are_signed(headers.values())
    return ImageSources(scans, [_scaled(source, scale, signed) for source in usable], scale, signed)


def _of_pictures(scan: ScanFiles) -> ScanSource:
    """The source of slices that came as files. Those of `alzray prepare` have their volume and record beside them."""
    paths = [image.path for image in scan.images]
    load = partial(read_slices, paths)
    folder = paths[0].parent.parent.absolute()
    record = read_record(folder)
    if not record:
        return ScanSource(ScanQuality(oriented=False), load, pictures=paths)
    volume = VolumeFile(folder / MNI) if (folder / MNI).exists() else None
    planes = record.planes if len(record.planes) == len(paths) else ()
    return ScanSource(record.verdict, load, volume, planes, paths)


def _scaled(source: ScanSource, scale: Scale, signed: bool) -> ScanSource:
    """A source in a cohort of aligned volumes, with slices from 0 to 1."""
    header = source.verdict.aligned
    if not header:
        return replace(source, volume=None)  # a picture's is on another grid
    return replace(source, load=lambda: scaled_slices(source.load(), scale, header.bright, signed=signed))


def _refuse_other_grids(study: Study, headers: dict[Path, AlignedHeader]) -> None:
    common = mode(header.grid for header in headers.values())
    usual = next(path for path in headers if headers[path].grid == common)
    odd = [path for path in headers if not headers[usual].matches(headers[path])]
    if not odd:
        return
    other = headers[odd[0]].grid
    difference = f"has {other}, and {usual} has {common}"
    if str(other) == str(common):
        difference = f"is shifted or tilted against {usual}, by their headers"
    raise study.files.error(
        "space",
        f"aligned volumes must share one grid, and {len(odd):,} of {len(headers):,} do not: {odd[0]} {difference}. "
        "Resample them to one grid or `exclude` them. For T1 scans, `space: mni` takes any grid in MNI space, and "
        "`space: native` registers them.",
    )
