"""The synthetic cohort's volumes, in MNI space. Disease widens one dark cavity, at the left hippocampus."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alzray.cohort.images.grid import Grid
from alzray.cohort.images.pixels import array_digest

# In MNI millimetres.
CAVITY = (-30, -22, -14)
LARGEST_RADIUS = 30
_CENTRE = (0, -17, 8)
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
        def ellipsoid(centre: Sequence[int], radii: np.ndarray) -> np.ndarray:
            x, y, z = np.ix_(*((self.grid.centres(axis) - centre[axis]) / radii[axis] for axis in range(3)))
            outside = (np.sqrt(x**2 + y**2 + z**2) - 1) * radii.min()
            return (0.5 - outside / self.grid.spacing[0]).clip(0, 1)

        tissue = 0.55 + 0.3 * ellipsoid(_CENTRE, 0.85 * self.head * _BRAIN_RADII)
        for centre in _VENTRICLES:
            tissue *= 1 - 0.85 * ellipsoid(centre, np.array([6, 24, 12]))
        tissue *= 1 - 0.85 * ellipsoid(CAVITY, np.full(3, 14 + 4 * self.atrophy).clip(3, LARGEST_RADIUS))
        tissue += np.random.default_rng(self.seed).normal(0, 0.03, self.grid.shape)
        return (tissue * ellipsoid(_CENTRE, self.head * _BRAIN_RADII)).clip(0, 1).astype(np.float32)
