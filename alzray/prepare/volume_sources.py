"""The user's own volumes, in MNI space or aligned, as a 3-D model's input reads them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from alzray.cohort.images.grid import TOLERANCE, Grid
from alzray.cohort.images.volume_files import grid_around
from alzray.cohort.images.volumes import VolumeSource
from alzray.errors import InputError
from alzray.prepare.reading import read_geometry, read_scan
from alzray.prepare.scan import ScanError, ScanVolume, make_upright
from alzray.prepare.slicing import normalise


@dataclass(frozen=True, eq=False)
class MniVolume(VolumeSource):
    """A T1 scan that came registered. It is normalised as its slices are."""

    path: Path
    known_key: str

    @property
    def key(self) -> str:
        return self.known_key

    @cached_property
    def grid(self) -> Grid:
        return grid_around(*read_geometry(self.path))

    def voxels(self) -> np.ndarray:
        scan = make_upright(normalise(_read_again(self.path)))
        if np.allclose(scan.affine[:3, :3], self.grid.affine[:3, :3], rtol=0, atol=TOLERANCE / max(self.grid.shape)):
            return scan.voxels
        # Oblique, as when SPM has registered it by changing its header alone.
        to_scan = np.linalg.inv(scan.affine) @ self.grid.affine
        return np.asarray(ndimage.affine_transform(scan.voxels, to_scan, output_shape=self.grid.shape, order=1))


@dataclass(frozen=True, eq=False)
class AlignedVolume(VolumeSource):
    path: Path
    known_key: str
    known_grid: Grid

    @property
    def key(self) -> str:
        return self.known_key

    @property
    def grid(self) -> Grid:
        return self.known_grid

    def voxels(self) -> np.ndarray:
        return make_upright(_read_again(self.path)).voxels


def _read_again(path: Path) -> ScanVolume:
    try:
        return read_scan(path)
    except (ScanError, OSError) as error:
        raise InputError(f"{path} has changed since the cohort was read ({error}). Run the command again.") from None
