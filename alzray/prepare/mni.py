"""A volume in MNI space, to normalised slices through the hippocampi. Everything goes by world coordinates."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image
from scipy import ndimage

from alzray.cohort.images.reading import read_scan
from alzray.cohort.images.scan import ScanError, ScanVolume
from alzray.cohort.images.slices import encode_picture
from alzray.cohort.images.volumes import NORMAL_AXIS, ScanQuality, Slicing

# In MNI millimetres: right, anterior, superior.
HIPPOCAMPI = ((20.0, 32.0), (-34.0, -10.0), (-24.0, -4.0))  # where slices cross the right one; the left mirrors it
_BRAIN_CENTRE = np.array([0, -17, 8])
_DEEP_RADII = np.array([55, 70, 45])  # an ellipsoid about that centre which holds no skull or scalp
# Muscle and bone on the right that no brain mask reaches: at the temple, and below the temporal lobe.
_BESIDE_BRAIN = (((62, 72), (28, 45), (-32, -12)), ((35, 60), (-5, 15), (-68, -60)))

_SIDE = {"sagittal": 192, "coronal": 176, "axial": 192, "all": 192}  # pixels of 1 mm
_THUMBNAIL_SIZE = (144, 144)
_WHITE_MATTER = 0.9
_AIR = 0.08


def read_normalised(path: Path) -> ScanVolume:
    return normalise(read_scan(path))


def normalise(scan: ScanVolume) -> ScanVolume:
    """Scale a scan from 0 for the background to 1, with the brightest white matter at 0.9, with or without skull."""
    corners = scan.voxels[np.ix_([0, -1], [0, -1], [0, -1])]
    background = np.sort(corners, axis=None)[3]
    offsets = np.mgrid[-1:1:40j, -1:1:40j, -1:1:40j].reshape(3, -1).T
    deep = _sample(scan, _BRAIN_CENTRE + offsets[np.linalg.norm(offsets, axis=1) <= 1] * _DEEP_RADII)
    deep = deep[np.isfinite(deep) & (deep != background)]
    if not deep.size:
        raise _misplaced()
    darkest, brightest = np.percentile(deep, [0.5, 99])
    black = min(background, darkest)  # in standardised scans, fluid is darker than the background
    if brightest <= black:
        raise _misplaced()
    voxels = (scan.voxels - np.float32(black)) * np.float32(_WHITE_MATTER / (brightest - black))
    voxels[scan.voxels == background] = 0
    return replace(scan, voxels=voxels.clip(0, 1, out=voxels))


def examine(normalised: ScanVolume) -> ScanQuality:
    """Check that a scan covers both hippocampi, and look for a skull: tissue beside the brain."""
    for side in _on_both_sides(HIPPOCAMPI):
        values = _sample(normalised, side)
        if np.isnan(values).any() or (values > _AIR).mean() < 0.5:
            raise _misplaced()
    beside = _sample(normalised, np.stack([_on_both_sides(box) for box in _BESIDE_BRAIN]))
    beside = beside[np.isfinite(beside)]  # none, where the volume is cropped too closely to tell
    has_skull = bool((beside > _AIR).mean() > 0.3) if beside.size else None
    return ScanQuality(oriented=normalised.oriented, has_skull=has_skull, thumbnail=thumbnail(normalised))


def thumbnail(normalised: ScanVolume) -> str:
    """The middle slice of each plane, side by side."""
    middles = (cut(normalised, Slicing.model_validate({"plane": plane, "count": 1}))[0] for plane in NORMAL_AXIS)
    strip = np.hstack([np.asarray(Image.fromarray(picture).resize(_THUMBNAIL_SIZE)) for picture in middles])
    return base64.b64encode(encode_picture(strip, "JPEG")).decode()


def _on_both_sides(box: Sequence[tuple[float, float]]) -> np.ndarray:
    """A grid of points in a box on the right, and its mirror image."""
    right = np.stack(np.meshgrid(*(np.linspace(*span, 7) for span in box)), axis=-1)
    return np.stack([right, right * [-1, 1, 1]])


def positions(plane: str, count: int) -> np.ndarray:
    """The MNI coordinate of each slice, rising. Sagittal slices are shared between the two sides."""

    def spread(count: int) -> np.ndarray:
        return np.linspace(*HIPPOCAMPI[NORMAL_AXIS[plane]], 2 * count + 1)[1::2]

    if plane == "sagittal":
        return np.concatenate([-spread((count + 1) // 2)[::-1], spread(count // 2)])
    return spread(count)


def cut(scan: ScanVolume, slicing: Slicing) -> np.ndarray:
    """Cut a normalised scan, to bytes. The subject's right, or in a sagittal slice their nose, is on the right."""
    side = _SIDE[slicing.plane]
    steps = np.arange(side) - side // 2
    slices = []
    for plane in slicing.planes:
        normal = NORMAL_AXIS[plane]
        across, up = np.delete(range(3), normal)
        points = np.empty((side, side, 3))
        points[..., up] = _BRAIN_CENTRE[up] + steps[::-1, None]
        points[..., across] = _BRAIN_CENTRE[across] + steps
        for position in positions(plane, slicing.count):
            points[..., normal] = position
            picture = np.nan_to_num(_sample(scan, points, order=1))
            slices.append(picture * ndimage.binary_fill_holes(picture > _AIR))
    return np.rint(np.stack(slices) * 255).astype(np.uint8)


def _sample(scan: ScanVolume, points: np.ndarray, *, order: int = 0) -> np.ndarray:
    """The values at points in millimetres, by default the nearest voxel's. NaN outside the volume."""
    indices = nib.affines.apply_affine(np.linalg.inv(scan.affine), points)
    values = ndimage.map_coordinates(scan.voxels, np.moveaxis(indices, -1, 0), order=order, mode="nearest")
    inside = ((indices >= -0.5) & (indices <= np.array(scan.shape) - 0.5)).all(axis=-1)
    return np.where(inside, values, np.nan)


def _misplaced() -> ScanError:
    return ScanError(
        "not in MNI space",
        "its header puts no brain where the template has the hippocampi. Give it as a raw scan, to be registered.",
    )
