"""Where a volume's voxels lie, and resampling from one such grid to another."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

Box = tuple[float, ...]  # left, back, bottom, right, front and top, in millimetres

TOLERANCE = 0.01  # mm. Headers keep their numbers in single precision


@dataclass(frozen=True)
class Grid:
    """A regular grid of voxels, whose axes run to the subject's right, front and top.

    Example:
        >>> grid = Grid.of((60, 70, 60), spacing=(3, 3, 3), origin=(-90, -120, -80))
        >>> print(grid.with_spacing((6, 6, 6)))
        30×35×30 voxels of 6 mm
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]  # mm
    origin: tuple[float, ...]  # the centre of the first voxel, in mm
    in_mni: bool = False

    @classmethod
    def of(cls, shape: Any, spacing: Any, origin: Any, in_mni: bool = False) -> "Grid":
        """Make a grid from arrays. The numbers are rounded, so that a header's last digits change no key."""
        return cls(tuple(map(int, shape)), _rounded(spacing), _rounded(origin), in_mni)

    @classmethod
    def filling(cls, low: np.ndarray, high: np.ndarray, spacing: Any, in_mni: bool) -> "Grid":
        """The grid with the same centre as a box, and as nearly as possible its size."""
        shape = np.maximum(1, np.rint((high - low) / spacing))
        return cls.of(shape, spacing, (low + high) / 2 - (shape - 1) / 2 * spacing, in_mni)

    def __str__(self) -> str:
        sizes = [f"{size:.3g}" for size in self.spacing]
        return f"{'×'.join(map(str, self.shape))} voxels of {sizes[0] if len(set(sizes)) == 1 else '×'.join(sizes)} mm"

    @property
    def voxels(self) -> int:
        return math.prod(self.shape)

    @property
    def affine(self) -> np.ndarray:
        """From a voxel's indices to millimetres, as in a NIfTI header."""
        affine = np.diag([*self.spacing, 1.0])
        affine[:3, 3] = self.origin
        return affine

    @property
    def low(self) -> np.ndarray:
        """The outer corner of the first voxel."""
        return self.origin - np.array(self.spacing) / 2

    @property
    def high(self) -> np.ndarray:
        return self.low + np.multiply(self.shape, self.spacing)

    def centres(self, axis: int) -> np.ndarray:
        return self.origin[axis] + np.arange(self.shape[axis]) * self.spacing[axis]

    def matches(self, other: "Grid") -> bool:
        corners = np.allclose([self.low, self.high], [other.low, other.high], rtol=0, atol=TOLERANCE)
        return self.shape == other.shape and corners

    def within(self, box: Box) -> "Grid | None":
        """The voxels whose centres lie in a box, if there are any."""
        kept = []
        for axis in range(3):
            centres = self.centres(axis)
            kept.append(centres[(centres >= box[axis] - TOLERANCE) & (centres <= box[axis + 3] + TOLERANCE)])
        if not all(map(len, kept)):
            return None
        return Grid.of(map(len, kept), self.spacing, [centres[0] for centres in kept], self.in_mni)

    def with_spacing(self, spacing: Any) -> "Grid":
        return Grid.filling(self.low, self.high, spacing, self.in_mni)

    def share_covered_by(self, other: "Grid") -> float:
        overlap = np.minimum(self.high, other.high) - np.maximum(self.low, other.low)
        return float(np.prod(overlap.clip(0) / (self.high - self.low)))


def resample(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Resample by world coordinates. A voxel that lies outside the source is 0."""
    for axis in range(3):  # each product moves the axis that it has resampled to the end
        voxels = np.tensordot(voxels, _weights(source, target, axis), axes=(0, 1))
    return voxels


def _weights(source: Grid, target: Grid, axis: int) -> np.ndarray:
    """The weights of linear interpolation. They widen with the target's voxels, so that detail does not alias."""
    centres = target.centres(axis)[:, None]
    width = max(source.spacing[axis], target.spacing[axis])
    weights = (1 - np.abs(centres - source.centres(axis)) / width).round(4).clip(0)
    weights *= (centres >= source.low[axis] - TOLERANCE) & (centres <= source.high[axis] + TOLERANCE)
    return (weights / weights.sum(axis=1, keepdims=True).clip(1e-6)).astype(np.float32)


def _rounded(values: Any) -> tuple[float, ...]:
    return tuple(round(float(value), 6) + 0.0 for value in values)  # the sum turns -0.0 into 0.0
