"""Where each scan's slices and volume come from: its picture files, or its 3-D scan by way of the slicer."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from alzray.cohort.aligned import refuse_other_grids, scale_of
from alzray.cohort.images.brightness import Scale, are_signed, scale_in_words, scaled_slices
from alzray.cohort.images.choice import LABEL_MAP, best_images, kind_of
from alzray.cohort.images.cohort_volumes import Volumes
from alzray.cohort.images.files import ImageFile
from alzray.cohort.images.pixels import CohortCache, SliceSource
from alzray.cohort.images.slices import is_volume
from alzray.cohort.images.volume_files import PreparedVolume
from alzray.cohort.images.volumes import Sliced, Slicer, Volume, VolumeSource
from alzray.cohort.studies.study import ListedScan, StudyContents
from alzray.cohort.studies.study_files import StudyFiles
from alzray.cohort.visits.codes import visit_code, visit_in_path
from alzray.errors import InputError

PREPARED = "prepared.json"
PREPARED_VOLUME = "mni.nii.gz"
NOT_PREPARED = "the volume could not be prepared"
_SAYS_MASK = re.compile(r"mask(?!ed)", re.IGNORECASE)
_SAYS_MNI = re.compile(r"mni|(?<!un)(registered|normali[sz]ed)", re.IGNORECASE)


@dataclass(frozen=True)
class ScanSource:
    slices: SliceSource
    volume: VolumeSource | None = None
    planes: tuple[str, ...] = ()  # of each slice, where that is known
    oriented: bool = False  # a header settles left and right
    has_skull: bool | None = None


@dataclass(frozen=True, eq=False)
class ImageSources:
    by_scan: dict[ListedScan, ScanSource]  # a scan whose volume fails is marked as left out, and is not in here
    scale: Scale = "t1"
    signed: bool = False

    def volumes(self, scans: Sequence[ListedScan], cache: CohortCache) -> Volumes | None:
        volumes = [volume for scan in scans if (volume := self.by_scan[scan].volume)]
        if len(volumes) < len(scans):
            return None
        skulls = {source.has_skull for source in self.by_scan.values()} - {None}
        has_skull = skulls.pop() if len(skulls) == 1 else None
        return Volumes(volumes, self.scale, cache, has_skull, self.planes, self.signed)

    @property
    def planes(self) -> tuple[str, ...]:
        planes = {source.planes for source in self.by_scan.values()}
        return planes.pop() if len(planes) == 1 else ()

    @property
    def oriented(self) -> bool:
        return all(source.oriented for source in self.by_scan.values())

    @property
    def notes(self) -> list[str]:
        if self.scale == "t1":
            return []
        return [f"The aligned volumes are {scale_in_words(self.scale)}. The cohort file's `brightness` changes that."]


def image_sources(
    files: StudyFiles, study: StudyContents, scans: Sequence[ListedScan], slicer: Slicer | None
) -> ImageSources:
    three_d = {image: is_volume(image) for scan in scans for image in scan.images}
    if any(three_d.values()):  # among volumes, a file with a broken header is one too, and fails alone
        three_d = {image: answer is not False for image, answer in three_d.items()}
    space = files.settings.space
    for scan in scans:
        _choose_images(scan, three_d, study.preferred_files, space)
    _leave_out_other_kinds(files, [scan for scan in scans if scan.images and three_d[scan.images[0]]])

    pictures: dict[ListedScan, ScanSource] = {}
    volumes: dict[ListedScan, Volume] = {}
    for scan in scans:
        if scan.left_out:
            continue
        image = scan.images[0]
        if three_d[image]:
            in_mni = scan.in_mni or space == "mni" or "space-mni" in image.stem.casefold()
            scan.given_as = "mni" if in_mni and space != "aligned" else space
            volumes[scan] = Volume(scan.name, image.path, scan.given_as == "mni", aligned=space == "aligned")
        else:
            pictures[scan] = _of_pictures([image.path for image in scan.images])
    if not volumes:
        return ImageSources(pictures)
    if slicer is None:
        first = next(iter(volumes.values())).path
        raise InputError(f"{first} is a 3-D scan, and nothing was given to slice it. Pass a `slicer` to read_cohort.")
    return _with_volumes(files, pictures, volumes, slicer(list(volumes.values()), files.settings.slices))


def _of_pictures(paths: list[Path]) -> ScanSource:
    """Those that `alzray prepare` wrote have their volume and their record beside them."""
    slices = SliceSource.of_files(paths)
    folder = paths[0].parent.parent
    try:
        record = json.loads((folder / PREPARED).read_bytes())
        planes = tuple(record.get("planes", ()))  # 0.1.0 did not record them
        oriented = record["verdict"]["oriented"]
    except (OSError, ValueError, LookupError, AttributeError):
        return ScanSource(slices)
    volume = PreparedVolume(folder.absolute() / PREPARED_VOLUME) if (folder / PREPARED_VOLUME).exists() else None
    return ScanSource(slices, volume, planes if len(planes) == len(paths) else (), oriented, has_skull=False)


def _with_volumes(
    files: StudyFiles,
    pictures: dict[ListedScan, ScanSource],
    volumes: Mapping[ListedScan, Volume],
    answers: Sequence[Sliced],
) -> ImageSources:
    """An answer's slices are asked for again when needed, so that a slicer may keep them out of memory."""
    found: dict[ListedScan, tuple[int, Sliced]] = {}
    for index, scan in enumerate(volumes):
        if (sliced := answers[index]).problem or sliced.slices is None:
            scan.left_out = NOT_PREPARED
            scan.problem = sliced.problem
        else:
            found[scan] = index, replace(sliced, slices=None)

    sources = dict(pictures)
    scale: Scale = "t1"
    signed = False
    if headers := {volumes[scan].path: sliced.aligned for scan, (_, sliced) in found.items() if sliced.aligned}:
        refuse_other_grids(files, headers)
        sources = {scan: replace(source, volume=None) for scan, source in pictures.items()}  # on another grid
        scale = scale_of(files, headers)
        signed = are_signed([header.intensities for header in headers.values()])
    for scan, (index, sliced) in found.items():
        slices = SliceSource.of_array(partial(_slices_at, answers, index, scale, signed), even_out=not sliced.aligned)
        sources[scan] = ScanSource(slices, sliced.volume, sliced.planes, sliced.oriented, sliced.has_skull)
    return ImageSources(sources, scale, signed)


def _slices_at(answers: Sequence[Sliced], index: int, scale: Scale, signed: bool) -> np.ndarray:
    sliced = answers[index]
    slices = np.asarray(sliced.slices, np.float32)
    if sliced.aligned:
        return scaled_slices(slices, scale, sliced.aligned.intensities.bright, signed=signed)
    return slices


def _choose_images(
    scan: ListedScan, three_d: Mapping[ImageFile, bool | None], preferred: Sequence[str], space: str
) -> None:
    """Leave a scan with one volume, or with the slices of one series."""
    # `alzray prepare` writes its volume and its mask beside the slices, and only the slices are meant.
    images = [image for image in scan.images if not (three_d[image] and image.path.with_name(PREPARED).exists())]
    scan.images = tuple(images)
    if not images:
        scan.left_out = NOT_PREPARED
        return
    volumes = [image for image in images if three_d[image]]
    chosen = [image for pattern in preferred for image in volumes if image.fits(pattern)][:1]
    if not chosen:
        pictures = [image for image in images if image not in volumes]
        if space == "mni":  # the raw scan may lie beside its registered copy
            usable = [image for image in volumes if not kind_of(image, scan.name).unusable]
            volumes = [image for image in usable if _SAYS_MNI.search(str(image))] or volumes
        if space == "aligned":
            volumes = [image for image in volumes if not _SAYS_MASK.search(image.stem)] or volumes
        if volumes:
            chosen = _best_volume(scan, volumes, pictures, aligned=space == "aligned")
        else:
            chosen = best_images(pictures, scan.name)[1]
    scan.images = tuple(chosen)
    scan.other_images += tuple(image for image in images if image not in chosen)


def _best_volume(
    scan: ListedScan, volumes: list[ImageFile], pictures: list[ImageFile], *, aligned: bool
) -> list[ImageFile]:
    """Images that may be of different visits are never chosen between. Nor are a scan's T1 and its aligned maps."""
    kind, best = best_images(volumes, scan.name)
    if pictures and kind.unusable:
        return best_images(pictures, scan.name)[1]
    visits = {visit_in_path(str(image)): image for image in volumes if visit_in_path(str(image))}
    differ_in_numbers_only = len({re.sub(r"\d+", "#", str(image)) for image in best}) == 1
    are_repeats = differ_in_numbers_only and not kind.unnamed and scan.name != scan.subject
    if len(set(map(visit_code, visits))) > 1:
        rivals = list(visits.values())
    elif aligned and len(volumes) > 1:
        rivals = volumes
    elif len(best) > 1 and not are_repeats and not kind.unusable:
        rivals = best
    elif pictures and kind.unnamed:
        rivals = [best[0], pictures[0]]
    else:
        return best[:1]
    raise InputError(
        f"{rivals[0].path} and {rivals[1].path} are both images of the scan {scan.name!r}. Say which to use with a "
        "pattern in the cohort file, such as `files: '*_T1w.nii.gz'`. If they are two visits, give each its own row."
    )


def _leave_out_other_kinds(files: StudyFiles, scans: Sequence[ListedScan]) -> None:
    """A study in which no volume is called a plain T1 is taken as it is, but label maps must be asked for."""
    reasons = {scan: kind_of(scan.images[0], _own_name(scan)).unusable for scan in scans}
    has_plain = not all(reasons.values())
    asked_for = files.settings.files or (files.settings.space == "aligned" and set(reasons.values()) == {LABEL_MAP})
    for scan, reason in reasons.items():
        if has_plain or (reason == LABEL_MAP and not asked_for):
            scan.left_out = reason


def _own_name(scan: ListedScan) -> str:
    return scan.name if scan.name.casefold() in str(scan.images[0]).casefold() else scan.subject.rpartition("/")[2]
