"""Which of each scan's image files are used: one volume, or the slices of one series."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from alzray.cohort.images.choice import LABEL_MAP, best_images, kind_of
from alzray.cohort.images.files import ImageFile
from alzray.cohort.images.slices import is_volume
from alzray.cohort.images.volumes import RECORD
from alzray.cohort.visits.codes import visit_code, visit_in_path
from alzray.errors import InputError

NOT_PREPARED = "the volume could not be prepared"
_SAYS_MASK = re.compile(r"mask(?!ed)", re.IGNORECASE)
_SAYS_MNI = re.compile(r"mni|(?<!un)(registered|normali[sz]ed)", re.IGNORECASE)


@dataclass(eq=False)
class ScanFiles:
    """A scan's image files. A study gives the first four fields, and `image_sources` fills in the others."""

    name: str
    subject: str
    images: Sequence[ImageFile]
    other_images: list[ImageFile]  # masks, repeats and the like, which lost to `images`

    given_as: str = "slices"  # or a volume: "native", "mni" or "aligned"
    left_out: str = ""  # why; the report shows it, so it quotes no path
    problem: str = ""  # the detail, for the terminal alone


def choose_images(scans: Sequence[ScanFiles], space: str, preferred: Sequence[str], *, by_pattern: bool) -> None:
    """Leave each scan its best images, and leave out those whose volume is of another kind than the study's.

    Args:
        scans: Each with all of its images.
        space: The cohort file's.
        preferred: Patterns that choose among a scan's volumes.
        by_pattern: The cohort file's `files` has chosen the images.
    """
    answers = {image: is_volume(image) for scan in scans for image in scan.images}
    three_d = {image for image in answers if answers[image]}
    if three_d:  # among volumes, a file with a broken header is one too, and fails alone
        three_d.update(image for image in answers if answers[image] is None)
    for scan in scans:
        _keep_best_images(scan, three_d, preferred, space)

    # A study in which no volume is called a plain T1 is taken as it is, but label maps must be asked for.
    reasons = {scan: _why_unusable(scan) for scan in scans if scan.given_as != "slices"}
    if all(reasons.values()):
        asked_for = by_pattern or (space == "aligned" and set(reasons.values()) == {LABEL_MAP})
        reasons = {scan: reason for scan, reason in reasons.items() if reason == LABEL_MAP and not asked_for}
    for scan, reason in reasons.items():
        scan.left_out = reason


def _keep_best_images(scan: ScanFiles, three_d: Collection[ImageFile], preferred: Sequence[str], space: str) -> None:
    # `alzray prepare` writes its volume and its mask beside the slices, and only the slices are meant.
    images = [image for image in scan.images if not (image in three_d and image.path.with_name(RECORD).exists())]
    if not images:
        scan.images = ()
        scan.left_out = NOT_PREPARED
        return
    volumes = [image for image in images if image in three_d]
    pictures = [image for image in images if image not in three_d]
    fitting = [image for pattern in preferred for image in volumes if image.fits(pattern)]
    scan.images = chosen = fitting[:1] or _best_of(scan, volumes, pictures, space)
    scan.other_images += [image for image in images if image not in chosen]
    if chosen[0] in three_d:
        scan.given_as = "mni" if space == "native" and "space-mni" in chosen[0].stem.casefold() else space


def _best_of(scan: ScanFiles, volumes: list[ImageFile], pictures: list[ImageFile], space: str) -> list[ImageFile]:
    """Choose by name, but never between images that may be of different visits, or among aligned maps."""
    if not volumes:
        return best_images(pictures, scan.name)[1]
    if space == "mni":  # the raw scan may lie beside its registered copy
        usable = [image for image in volumes if not kind_of(image, scan.name).unusable]
        volumes = [image for image in usable if _SAYS_MNI.search(str(image))] or volumes
    if space == "aligned":
        volumes = [image for image in volumes if not _SAYS_MASK.search(image.stem)] or volumes
    kind, best = best_images(volumes, scan.name)
    if pictures and kind.unusable:
        return best_images(pictures, scan.name)[1]

    visits = {visit_in_path(str(image)): image for image in volumes if visit_in_path(str(image))}
    differ_in_numbers_only = len({re.sub(r"\d+", "#", str(image)) for image in best}) == 1
    are_repeats = differ_in_numbers_only and not kind.unnamed and scan.name != scan.subject
    if len(set(map(visit_code, visits))) > 1:
        rivals = list(visits.values())
    elif space == "aligned" and len(volumes) > 1:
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


def _why_unusable(scan: ScanFiles) -> str:
    (volume,) = scan.images
    if scan.name.casefold() in str(volume).casefold():
        return kind_of(volume, scan.name).unusable
    return kind_of(volume, scan.subject.rpartition("/")[2]).unusable
