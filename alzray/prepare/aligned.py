"""An aligned volume → its grid, its range of values and some slices. Nothing is registered or normalised."""

from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

from alzray.cohort.images.brightness import Intensities
from alzray.cohort.images.grid import Grid, resample
from alzray.cohort.images.pixels import MAX_SIDE
from alzray.cohort.images.volumes import NORMAL_AXIS, AlignedHeader, Slicing
from alzray.prepare.entry import ScanCacheEntry, ScanQuality, ScanResult
from alzray.prepare.reading import read_scan
from alzray.prepare.scan import ScanError, make_upright
from alzray.prepare.work import refusal

_SLICED_SHARE = 0.6  # of a whole brain's volume, about its middle. The rest is mostly background
_SLAB = 0.5  # a volume is a slab where one side is under this share of both others


def slice_aligned(path: Path, entry: ScanCacheEntry, slicing: Slicing, *, write_cache: bool) -> ScanResult:
    """The slices keep the volume's values, in floats, so they stay on disk where there is a cache."""
    verdict = entry.verdict()
    voxels = None
    if not verdict or (verdict.aligned and not entry.has_slices(_for_grid(slicing, verdict.aligned.grid))):
        verdict, voxels = _read(path)
        if write_cache:
            entry.save_verdict(verdict)
    if not verdict.aligned:
        return ScanResult(verdict)
    grid = verdict.aligned.grid
    slicing = _for_grid(slicing, grid)
    planes = tuple(plane for plane in slicing.planes for _ in _positions(grid, NORMAL_AXIS[plane], slicing.count))
    if voxels is not None:
        slices = _cut(voxels, grid, slicing)
        if not write_cache:
            return ScanResult(verdict, entry, planes=planes, aligned_slices=lambda: slices)
        entry.save_slices(slicing, slices)
    return ScanResult(verdict, entry, planes=planes, aligned_slices=partial(entry.slices, slicing))


def _read(path: Path) -> tuple[ScanQuality, np.ndarray | None]:
    try:
        scan = read_scan(path)
    except ScanError as error:
        return refusal(error), None
    upright = make_upright(scan)
    spacing = nib.affines.voxel_sizes(upright.affine)
    grid = Grid.of(upright.voxels.shape, spacing, upright.affine[:3, 3], scan.says_mni)
    directions = tuple((upright.affine[:3, :3] / spacing).ravel().tolist())
    header = AlignedHeader(grid, directions, Intensities.of(scan.voxels))
    return ScanQuality(oriented=scan.oriented, aligned=header), upright.voxels


def _slab_axis(grid: Grid) -> int | None:
    extent = grid.high - grid.low
    thinnest, second, _ = np.argsort(extent, kind="stable")
    return int(thinnest) if extent[thinnest] < _SLAB * extent[second] else None


def _for_grid(slicing: Slicing, grid: Grid) -> Slicing:
    """A slab is cut in its own plane, unless the cohort file names another."""
    own = [plane for plane, axis in NORMAL_AXIS.items() if axis == _slab_axis(grid)]
    return slicing.model_copy(update={"plane": own[0]}) if own and "plane" not in slicing.model_fields_set else slicing


def _cut(voxels: np.ndarray, grid: Grid, slicing: Slicing) -> np.ndarray:
    """float32 (slices, side, side), with square pixels, and turned as the slices of a scan in MNI space are."""
    extent = grid.high - grid.low
    normals = [NORMAL_AXIS[plane] for plane in slicing.planes]
    shown = [axis for axis in range(3) if normals != [axis]]
    pixel = max(min(grid.spacing[axis] for axis in shown), extent[shown].max() / MAX_SIDE)
    side = round(extent[shown].max() / pixel)

    slices = []
    for normal in normals:
        positions = _positions(grid, normal, slicing.count)
        is_normal = np.arange(3) == normal
        chosen = Grid.of(np.where(is_normal, len(positions), grid.shape), grid.spacing, grid.origin)
        spacing = np.where(is_normal, grid.spacing, pixel)
        shape = np.where(is_normal, len(positions), side)
        # By whole pixels, so that voxels which are square already are not blurred.
        margin = np.where(is_normal, 0, (side - np.rint(extent / pixel)) // 2 * pixel)
        squares = Grid.of(shape, spacing, chosen.low - margin + spacing / 2)
        stack = np.moveaxis(resample(voxels.take(positions, normal), chosen, squares), normal, 0)
        slices.append(np.rot90(stack, axes=(1, 2)))
    return np.concatenate(slices)


def _positions(grid: Grid, axis: int, count: int) -> np.ndarray:
    """Spread evenly over the middle of an axis, or all through a slab. No slice is taken twice."""
    length = grid.shape[axis]
    count = min(count, length)
    span = length if axis == _slab_axis(grid) else max(count, length * _SLICED_SHARE)
    return np.floor((length - span) / 2 + (np.arange(count) + 0.5) * span / count).astype(int)
