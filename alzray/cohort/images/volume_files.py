"""A volume's file as a `VolumeSource`: upright, and on a grid whose axes are the world's."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from alzray.cohort.images.grid import Grid
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.volumes import VolumeSource
from alzray.errors import InputError


@dataclass(frozen=True, eq=False)
class PreparedVolume(VolumeSource):
    """The `mni.nii.gz` that `alzray prepare` writes: upright, from 0 to 1, on the template's grid."""

    path: Path
    known_key: str = ""  # the cache names its entries by their content, which saves hashing the file

    @cached_property
    def key(self) -> str:
        return self.known_key or file_digest(self.path)

    @cached_property
    def grid(self) -> Grid:
        try:
            image: Any = nib.load(self.path)
        except Exception as error:  # each format's decoder has errors of its own
            raise self._damaged(error) from None
        return grid_around(image.shape, image.affine)

    def voxels(self) -> np.ndarray:
        try:
            image: Any = nib.load(self.path)
            return np.asarray(nib.as_closest_canonical(image).get_fdata(dtype=np.float32))
        except Exception as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> InputError:
        cause = type(error).__name__
        return InputError(f"{self.path} cannot be read ({cause}). Delete its folder and prepare it anew.")


def grid_around(shape: tuple[int, ...], affine: np.ndarray) -> Grid:
    """In MNI space: the volume's own grid made upright or, if it is oblique, the one that encloses it."""
    corners = nib.affines.apply_affine(affine, list(itertools.product(*((0, side - 1) for side in shape[:3]))))
    spacing = nib.affines.voxel_sizes(affine)[np.argsort(nib.io_orientation(affine)[:, 0])]
    low = corners.min(axis=0)
    return Grid.of(np.rint((corners.max(axis=0) - low) / spacing) + 1, spacing, low, in_mni=True)
