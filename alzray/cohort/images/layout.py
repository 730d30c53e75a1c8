"""How a model's volumes are made, and whether another cohort's can be made in the same way."""

from dataclasses import dataclass

import numpy as np

from alzray.cohort.images.brightness import Scale, scale_in_words
from alzray.cohort.images.grid import Grid

LEAST_COVERED = 0.9  # of a model's grid, by the scans that it is to score
_NOT_T1 = (
    "The model was trained on T1 scans in MNI space, and these volumes are `space: aligned`. Set `space: mni` in "
    "their cohort file if they are registered T1 scans, and `space: native` if raw."
)


@dataclass(frozen=True)
class VolumeLayout:
    """The grid and the scaling of a model's volumes. A saved model keeps it."""

    grid: Grid
    source: Grid  # what the training cohort's volumes have in common
    scale: Scale
    has_skull: bool | None = None  # None where it is unknown

    @property
    def dtype(self) -> np.dtype:
        """A map's values have no upper limit, and its small differences matter."""
        return np.dtype(np.uint8 if isinstance(self.scale, str) else np.float16)

    @property
    def bytes_per_volume(self) -> int:
        return self.grid.voxels * self.dtype.itemsize

    def mismatch(self, grid: Grid, scale: Scale, has_skull: bool | None) -> str | None:
        """Why a cohort with such volumes cannot be given to the model."""
        if self.scale == "t1" and scale != "t1":
            return _NOT_T1
        if self.scale != "t1" and scale == "t1":
            return (
                f"The model was trained on aligned volumes of {self.source}. Give it volumes that were made in the "
                "same way, with `space: aligned`. To score raw T1 scans, train on a cohort with `space: mni`."
            )
        if self.source.in_mni and grid.in_mni:
            if (covered := self.grid.share_covered_by(grid)) < LEAST_COVERED:
                return (
                    f"These volumes are cropped: only {covered:.0%} of what the model was trained on lies in all of "
                    "them. Give whole scans, or train with an `image.crop` that they all cover."
                )
        elif not grid.matches(self.source):
            return (
                f"The model was trained on volumes of {_placed(self.source)}, and these have {_placed(grid)}. Their "
                "headers do not both name MNI space, so nothing relates the two. Resample them to the first grid."
            )
        if not isinstance(self.scale, str) and scale != self.scale:
            return (
                f"The model's volumes were {scale_in_words(self.scale)}, and these would be {scale_in_words(scale)}. "
                f"If they are in the same unit, set `brightness: {self.scale:g}` in their cohort file. If they are T1 "
                "scans, set `brightness: per_scan` for both cohorts and train again."
            )
        return _skull_mismatch(self.has_skull, has_skull)


@dataclass(frozen=True)
class SliceOrigin:
    """The volumes from which a cohort's slices were cut. A saved model keeps it."""

    scale: Scale
    planes: tuple[str, ...] = ()  # each once; none where they are unknown
    has_skull: bool | None = None
    grid: Grid | None = None  # of aligned volumes
    signed: bool = False

    def mismatch(self, other: "SliceOrigin") -> str | None:
        """Why another cohort's slices are not like these."""
        if other.grid and not self.grid:
            return _NOT_T1
        if self.grid and not (other.grid and other.grid.matches(self.grid)):
            return (
                f"The model's slices were cut from aligned volumes of {_placed(self.grid)}. Give it volumes on that "
                "grid, with `space: aligned`."
            )
        if other.scale != self.scale:
            setting = self.scale if isinstance(self.scale, str) else f"{self.scale:g}"
            return (
                f"The model's volumes were {scale_in_words(self.scale)}, and these would be "
                f"{scale_in_words(other.scale)}. If they are of the same kind, set `brightness: {setting}` in their "
                "cohort file."
            )
        if other.signed != self.signed:
            return "Only one of the two cohorts' maps goes well below zero, so their slices differ. Use whole volumes."
        if self.planes and other.planes and other.planes != self.planes:
            plane = self.planes[0] if len(self.planes) == 1 else "all"
            return (
                f"The model's slices were {', '.join(self.planes)}, and these are {', '.join(other.planes)}. Set "
                f"`slices: {{plane: {plane}}}` in their cohort file, or give `alzray prepare` --plane {plane}."
            )
        return _skull_mismatch(self.has_skull, other.has_skull)


def _skull_mismatch(trained: bool | None, given: bool | None) -> str | None:
    if trained is None or given is None or trained == given:
        return None
    if given:
        return "The model's scans had no skull, and these have one. Give them as raw scans, so that they lose it."
    return (
        "The model's scans had their skull, and these have none, or lose it as raw scans do. Give it scans that were "
        "registered as its own were, or train on scans from `alzray prepare`."
    )


def _placed(grid: Grid) -> str:
    return f"{grid} from ({', '.join(f'{at:g}' for at in grid.origin)}) mm"
