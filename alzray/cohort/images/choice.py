"""Which of a session's images is the plain T1-weighted scan, by what their names or descriptions say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from alzray.cohort.images.files import ImageFile, without_suffix
from alzray.cohort.names import grouped

LABEL_MAP = "a label map or a mask"
OTHER_KIND = "not a T1-weighted scan"
ENHANCED = "a scan with a contrast agent"

# The copies of the T1 in FreeSurfer's mri/ folder, from least to most processed.
_FREESURFER_T1 = ("orig", "rawavg", "001", "orig_nu", "nu", "t1", "brainmask", "norm", "brain")
_FREESURFER_MAPS = re.compile(r"(wm|filled|ctrl_pts|[lr]h)(\..*)?")

# Patterns for whole words.
_LABEL_MAP = r"(brain)?masks?|aparc|wmparc|parc|[adf]?seg|probseg|synthseg|segment\w+|labels?|rois?|ribbon|lesions?"
_OTHER_KIND = (
    r"t2(w|star|\*)?|flair|pdw|dwi|dti|bold|fmri|p?c?asl|swi|minip|angio|tof|pet|fdg|av45|pib|field ?map\w*|"
    r"fmap|ph|inv ?[12]|t1 ?map\w*|calibration|locali[sz]er|\w*scout|survey|"
    r"phase(?! (a ?p|p ?a|r ?l|l ?r|enc\w*)\b)|"  # "Phase A-P" is the direction in which a T1 was encoded
    r"(pd|adc)($| (to|in|space))|"
    r"gm|wm|csf|pve|pveseg|m?w?c[1-6]t1\w*|mwp[12]\w*|bias ?field|jacobian"  # maps that FSL, SPM and CAT12 write
)
_OTHER_UNLESS_T1 = r"flash|gre|pd|adc"  # sequences of any weighting; PD and ADC also name a group or a site
_ENHANCED = r"ce|gd|gad(o\w*)?|t1w?(c|ce|gd|post)|post ?(contrast|gad\w*|gd)|t1w? post|contrast|km"
_WITHOUT_AGENT = r"(pre|non?|without|wo) ?(contrast|gad\w*|gd)|ce (none|no|pre|native)"
_T1 = r"\w*(mpr|mp ?2?rage|spgr|t1|bravo)\w*|tfe"
_STRIPPED = r"masked|brain|bet|(skull ?)?stripped|spatially normali[sz]ed"
_REFORMAT = r"mpr (cor|tra|sag|ax)\w*|reformat\w*|rfmt"
_UNCORRECTED = r"nd|nodc|uncorrected"
_CORRECTION = r"gradwarp|b1|n3m?|n4|scaled|rec norm"
_NUMBERED_REPEAT = re.compile(r"\b(?:run|mpr|repeat|rep|echo) ?(\d+)\b")
_REPEAT = r"repeat\w*|rpt|mpr r"


@dataclass(frozen=True, order=True)
class ImageKind:
    """What a name tells of an image. Of a session's images, the least in this order is used."""

    unusable: str = ""  # why
    stripped: bool = False
    reformatted: bool = False
    uncorrected: bool = False
    corrections: int = 0  # negative, so that the most corrected comes first
    unnamed: bool = False  # nothing says that it is T1-weighted
    processing: int = 0  # in a FreeSurfer folder
    repeat: int = 0


def kind_described(description: str) -> ImageKind:
    """The kind of a series, by its description or by the part of its path that is not its subject's name.

    >>> kind_described("Accelerated Sagittal MPRAGE") < kind_described("Accelerated_Sagittal_MPRAGE_ND")
    True
    """
    marked = re.sub(r"\+ ?c\b", " contrast", description.casefold())
    words = " ".join(re.findall(r"[a-z0-9]+", marked))

    def says(pattern: str) -> bool:
        return bool(re.search(rf"\b({pattern})\b", words))

    unusable = ""
    if says(_LABEL_MAP):
        unusable = LABEL_MAP
    elif says(_OTHER_KIND) or (says(_OTHER_UNLESS_T1) and not says(_T1)):
        unusable = OTHER_KIND
    elif says(_ENHANCED) and not says(_WITHOUT_AGENT):
        unusable = ENHANCED
    run = _NUMBERED_REPEAT.search(words)
    return ImageKind(
        unusable=unusable,
        stripped=says(_STRIPPED),
        reformatted=says(_REFORMAT),
        uncorrected=says(_UNCORRECTED),
        corrections=-len(set(re.findall(rf"\b({_CORRECTION})\b", words))),
        unnamed=not says(_T1),
        repeat=int(run[1] if run else says(_REPEAT)),
    )


def kind_of(image: ImageFile, own_name: str = "") -> ImageKind:
    """The kind of an image, by its path after `own_name`, which is its scan's or subject's and says nothing of it."""
    stem = image.stem.casefold()
    if image.path.suffix.lower() in (".mgz", ".mgh"):
        if stem in _FREESURFER_T1:
            return ImageKind(processing=1 + _FREESURFER_T1.index(stem))
        if _FREESURFER_MAPS.fullmatch(stem):
            return ImageKind(unusable=LABEL_MAP)
        if image.path.with_name("orig.mgz").exists():  # a module's result, such as ThalamicNuclei.v13.T1.mgz
            return replace(kind_described(stem), processing=1 + len(_FREESURFER_T1))
    path = without_suffix(str(image))
    if own_name:
        pattern = rf"(?<![a-z0-9]){re.escape(without_suffix(own_name))}(?![a-z0-9])"
        parts = re.split(pattern, path, flags=re.IGNORECASE)
        path = " ".join(parts[1:] or parts)
    path = re.sub(r"\b(sub|sess?)-[a-zA-Z0-9]+", " ", path.replace("_", " "))
    if not image.is_picture:
        return kind_described(path)
    # A picture's last number counts its slices, and its name often says no more than what the slice shows.
    kind = kind_described(re.sub(r"(?<![-\d])\d+$", "", path))
    return replace(kind, stripped=False, corrections=0, unnamed=False)


def best_images(images: Sequence[ImageFile], own_name: str) -> tuple[ImageKind, list[ImageFile]]:
    """The best kind among a scan's images, and those that are of it."""
    by_kind = grouped((kind_of(image, own_name), image) for image in images)
    best = min(by_kind)
    return best, by_kind[best]
