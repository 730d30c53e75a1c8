"""How a model's volumes are made, and whether another cohort's can be made in the same way."""

from dataclasses import dataclass

import numpy as np

from alzray.cohort.images.brightness import Scale, scale_in_words
from alzray.cohort.images.grid import Grid
from alzray.errors import InputError

LEAST_COVERED = 0.9  # of a model's grid, by the scans that it is to score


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

    def check(self, grid: Grid, scale: Scale, has_skull: bool | None) -> None:
        """Refuse a cohort whose volumes cannot be made like the model's."""
        if self.scale != "per_scan" or scale == "t1":  # any aligned volume can be scaled by its own brightness
            _check_scale(self.scale, scale)
        covered = self.grid.share_covered_by(grid)
        if not (self.source.in_mni and grid.in_mni):
            _check_grid(self.source, grid, "Their headers do not both name MNI space, so nothing relates the two.")
        elif covered < LEAST_COVERED:
            raise InputError(
                f"These volumes are cropped: only {covered:.0%} of what the model was trained on lies in all of "
                "them. Give whole scans, or train with an `image.crop` that they all cover."
            )
        _check_skull(self.has_skull, has_skull)


@dataclass(frozen=True)
class SliceOrigin:
    """The volumes from which a cohort's slices were cut. A saved model keeps it."""

    scale: Scale
    planes: tuple[str, ...] = ()  # each once; none where they are unknown
    has_skull: bool | None = None
    grid: Grid | None = None  # of aligned volumes
    signed: bool = False

    def check(self, other: "SliceOrigin") -> None:
        """Refuse a cohort whose slices are not like these."""
        _check_scale(self.scale, other.scale)
        if self.grid and other.grid:
            _check_grid(self.grid, other.grid, "Their slices would show other places.")
        if other.signed != self.signed:
            raise InputError(
                "Only one of the two cohorts' maps goes well below zero, so their slices differ. Use whole volumes."
            )
        if self.planes and other.planes and other.planes != self.planes:
            plane = self.planes[0] if len(self.planes) == 1 else "all"
            raise InputError(
                f"The model's slices were {', '.join(self.planes)}, and these are {', '.join(other.planes)}. Set "
                f"`slices: {{plane: {plane}}}` in their cohort file, or give `alzray prepare` --plane {plane}."
            )
        _check_skull(self.has_skull, other.has_skull)


def _check_scale(trained: Scale, given: Scale) -> None:
    if trained == given:
        return
    if trained == "t1":
        raise InputError(
            "The model was trained on T1 scans in MNI space, and these volumes are `space: aligned`. Set `space: mni` "
            "in their cohort file if they are registered T1 scans, and `space: native` if raw."
        )
    if given == "t1":
        raise InputError(
            "The model was trained on aligned volumes. Give it volumes that were made in the same way, with "
            "`space: aligned`. To score raw T1 scans, train on a cohort with `space: mni`."
        )
    setting = trained if isinstance(trained, str) else f"{trained:g}"
    raise InputError(
        f"The model's volumes were {scale_in_words(trained)}, and these would be {scale_in_words(given)}. If they are "
        f"of the same kind and unit, set `brightness: {setting}` in their cohort file. T1 scans need "
        "`brightness: per_scan` in both cohorts."
    )


def _check_grid(trained: Grid, given: Grid, why: str) -> None:
    if not given.matches(trained):
        raise InputError(
            f"The model was trained on volumes of {trained} from {trained.origin} mm, and these have {given} from "
            f"{given.origin} mm. {why} Give it volumes on that grid."
        )


def _check_skull(trained: bool | None, given: bool | None) -> None:
    if given and trained is False:
        raise InputError(
            "The model's scans had no skull, and these have one. Give them as raw scans, so that they lose it."
        )
    if trained and given is False:
        raise InputError(
            "The model's scans had their skull, and these have none, or lose it as raw scans do. Give it scans that "
            "were registered as its own were, or train on scans from `alzray prepare`."
        )
