"""A volume's file as a `VolumeSource`: upright, and on a grid whose axes are the world's."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage

from alzray.cohort.images.grid import TOLERANCE, Grid
from alzray.cohort.images.pixels import file_digest
from alzray.cohort.images.reading import read_geometry, read_scan
from alzray.cohort.images.scan import ScanError, ScanVolume, make_upright
from alzray.cohort.images.volumes import AlignedHeader
from alzray.errors import InputError


@dataclass(eq=False)
class VolumeFile:
    """An aligned volume, or a T1 scan in MNI space, such as the `mni.nii.gz` that `alzray prepare` writes."""

    path: Path
    read: Callable[[Path], ScanVolume] = read_scan
    known_key: str = ""  # the cache names its entries by their content, which saves hashing the file
    aligned: AlignedHeader | None = None

    @cached_property
    def key(self) -> str:
        return self.known_key or file_digest(self.path)

    @cached_property
    def grid(self) -> Grid:
        """The volume's own grid made upright or, if it is oblique and in MNI space, the one that encloses it."""
        if self.aligned:
            return self.aligned.grid
        shape, affine = self._read_with(read_geometry)
        corners = nib.affines.apply_affine(affine, list(itertools.product(*((0, side - 1) for side in shape))))
        spacing = nib.affines.voxel_sizes(affine)[np.argsort(nib.io_orientation(affine)[:, 0])]
        return Grid.of(np.rint(np.ptp(corners, axis=0) / spacing) + 1, spacing, corners.min(axis=0), in_mni=True)

    def voxels(self) -> np.ndarray:
        scan = make_upright(self._read_with(self.read))
        grid = self.grid
        tolerance = TOLERANCE / max(grid.shape)
        if self.aligned or np.allclose(scan.affine[:3, :3], np.diag(grid.spacing), rtol=0, atol=tolerance):
            return scan.voxels
        # Oblique, as when SPM has registered it by changing its header alone.
        to_scan = np.linalg.inv(scan.affine) @ grid.affine
        return ndimage.affine_transform(scan.voxels, to_scan, output_shape=grid.shape, order=1)

    def _read_with(self, read: Callable[[Path], Any]) -> Any:
        try:
            return read(self.path)
        except (ScanError, OSError) as error:
            raise InputError(
                f"{self.path} is damaged, or has changed since the cohort was read ({error}). If alzray prepared it, "
                "delete its folder and prepare it anew. Then run the command again."
            ) from None
