"""Where each scan's slices and volume come from: its picture files, or its 3-D scan by way of the slicer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from alzray.cohort.aligned import are_signed, refuse_other_grids, scale_of
from alzray.cohort.images.brightness import Scale, scale_in_words, scaled_slices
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
_SAYS_MNI = re.compile(r"mni|(?<!un)(registered|normali[sz]ed)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ImageSources:
    """A scan whose volume fails is marked as left out, and is not in here."""

    slices: dict[ListedScan, SliceSource] = field(default_factory=dict)
    volumes: dict[ListedScan, VolumeSource] = field(default_factory=dict)
    scale: Scale = "t1"
    planes: tuple[str, ...] = ()  # of a scan's slices, if all are cut here
    oriented: bool = False  # every scan's header settles left and right

    def volumes_of(self, scans: Sequence[ListedScan], cache: CohortCache) -> Volumes | None:
        if not all(scan in self.volumes for scan in scans):
            return None
        return Volumes([self.volumes[scan] for scan in scans], self.scale, cache)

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

    pictures = ImageSources()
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
            pictures.slices[scan] = SliceSource.of_files([image.path for image in scan.images])
            if (prepared := image.path.parent.parent / PREPARED).exists():
                pictures.volumes[scan] = PreparedVolume(prepared.with_name(PREPARED_VOLUME))
    if not volumes:
        return pictures
    if slicer is None:
        first = next(iter(volumes.values())).path
        raise InputError(f"{first} is a 3-D scan, and nothing was given to slice it. Pass a `slicer` to read_cohort.")
    return _with_volumes(files, pictures, volumes, slicer(list(volumes.values()), files.settings.slices))


def _with_volumes(
    files: StudyFiles, pictures: ImageSources, volumes: Mapping[ListedScan, Volume], answers: Sequence[Sliced]
) -> ImageSources:
    """An answer's slices are asked for again when needed, so that a slicer may keep them out of memory."""
    found: dict[ListedScan, tuple[int, Sliced]] = {}
    for index, scan in enumerate(volumes):
        if (sliced := answers[index]).problem or sliced.slices is None:
            scan.left_out = NOT_PREPARED
            scan.problem = sliced.problem
        else:
            found[scan] = index, replace(sliced, slices=None)

    sources = ImageSources(dict(pictures.slices), dict(pictures.volumes))
    signed = False
    if headers := {volumes[scan].path: sliced.aligned for scan, (_, sliced) in found.items() if sliced.aligned}:
        refuse_other_grids(files, headers)
        sources = ImageSources(dict(pictures.slices), scale=scale_of(files, headers))
        signed = are_signed(headers)
    for scan, (index, sliced) in found.items():
        load = partial(_slices_at, answers, index, sources.scale, signed)
        sources.slices[scan] = SliceSource.of_array(load, even_out=not sliced.aligned)
        if sliced.volume:
            sources.volumes[scan] = sliced.volume
    if pictures.slices or not found:
        return sources
    cut = [sliced for _, sliced in found.values()]
    return replace(sources, planes=cut[0].planes, oriented=all(sliced.oriented for sliced in cut))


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
    if files.settings.space == "aligned":  # where maps are meant
        return
    reasons = {scan: kind_of(scan.images[0], _own_name(scan)).unusable for scan in scans}
    has_plain = not all(reasons.values())
    for scan, reason in reasons.items():
        if has_plain or (reason == LABEL_MAP and not files.settings.files):
            scan.left_out = reason


def _own_name(scan: ListedScan) -> str:
    return scan.name if scan.name.casefold() in str(scan.images[0]).casefold() else scan.subject.rpartition("/")[2]
