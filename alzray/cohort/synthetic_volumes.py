"""The synthetic cohort's volumes, in MNI space. Disease widens one dark cavity, at the left hippocampus."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alzray.cohort.images.grid import Grid
from alzray.cohort.images.pixels import array_digest

# In MNI millimetres.
CAVITY = (-30, -22, -14)
_LARGEST_RADIUS = 30
_CENTRE = np.array([0, -17, 8])
_EXTENT = np.array([144, 168, 144])
_BRAIN_RADII = np.array([68, 80, 66])
_VENTRICLES = ((-9, -10, 24), (9, -10, 24))


@dataclass(frozen=True, eq=False)
class SyntheticVolume:
    side: int  # voxels from left to right
    head: float
    atrophy: float
    seed: tuple[int, ...]

    @cached_property
    def key(self) -> str:
        return array_digest(self.voxels())

    @cached_property
    def grid(self) -> Grid:
        return Grid.filling(_CENTRE - _EXTENT / 2, _CENTRE + _EXTENT / 2, [_EXTENT[0] / self.side] * 3, in_mni=True)

    def voxels(self) -> np.ndarray:
        def ellipsoid(centre: tuple[int, ...], radii: np.ndarray) -> np.ndarray:
            outside = (_distance(self.grid, centre, radii) - 1) * radii.min()
            return np.asarray((0.5 - outside / self.grid.spacing[0]).clip(0, 1))

        middle = tuple(_CENTRE)
        tissue = 0.55 + 0.3 * ellipsoid(middle, 0.85 * self.head * _BRAIN_RADII)
        radius = np.clip(14 + 4 * self.atrophy, 3, _LARGEST_RADIUS)
        ventricles = [ellipsoid(centre, np.array([6, 24, 12])) for centre in _VENTRICLES]
        for fluid in (*ventricles, ellipsoid(CAVITY, np.full(3, radius))):
            tissue = tissue * (1 - 0.85 * fluid)
        noise = np.random.default_rng(self.seed).normal(0, 0.03, self.grid.shape)
        return ((tissue + noise) * ellipsoid(middle, self.head * _BRAIN_RADII)).clip(0, 1).astype(np.float32)


def planted_region_3d(grid: Grid) -> np.ndarray:
    """The voxels of a grid that carry the signal."""
    return _distance(grid, CAVITY, np.full(3, _LARGEST_RADIUS)) < 1


def _distance(grid: Grid, centre: tuple[int, ...], radii: np.ndarray) -> np.ndarray:
    """Of each voxel, in radii."""
    x, y, z = np.ix_(*((grid.centres(axis) - centre[axis]) / radii[axis] for axis in range(3)))
    return np.asarray(np.sqrt(x**2 + y**2 + z**2))
