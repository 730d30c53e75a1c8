"""What an estimator reads with `model.backbone: voxels`: a row per scan, with a column for each pixel or voxel."""

import numpy as np
import torch

from alzray.errors import InputError
from alzray.inputs.input import Input
from alzray.machine import usable_memory
from alzray.training.estimator_inputs import FeatureScaler

FEWEST_SUBJECTS = 5
COPIES = 4  # of the rows, while they are scaled and joined to the clinical values
MEMORY_SHARE = 0.5


def voxel_rows(source: Input, array: np.ndarray, rows: np.ndarray, owner: np.ndarray, width: int) -> np.ndarray:
    """A scan's volume, the mean of its slices, or the slices of its bag side by side.

    Args:
        source: The input that made the array.
        array: Its images.
        rows: Each sample's row in the array.
        owner: Each sample's scan, counted from 0.
        width: How many columns a row has. A bag with other than that many slices has some repeated or left out.
    """
    result = np.empty((owner.max(initial=-1) + 1, width), np.float32)
    for scan in range(len(result)):
        image = source.decode(torch.from_numpy(array[rows[owner == scan]])).mean(0).numpy()
        if source.recipe.image.input == "bag":
            image = image[spread_over(image, width // image[0].size)]
        result[scan] = image.ravel()
    return result


def spread_over(bag: np.ndarray, count: int) -> np.ndarray:
    """This many positions, spread evenly over the slices that come before a bag's padding."""
    slices = np.flatnonzero(bag.reshape(len(bag), -1).any(axis=1)).max(initial=0) + 1
    return ((np.arange(count) + 0.5) * slices / count).astype(int)


def voxel_scaler(train: np.ndarray, subjects: np.ndarray, clinical_width: int) -> FeatureScaler:
    """One scale for all voxels, at which the image has the variance of all clinical values together, or else 1.

    A scale for each would blow up the edges of the brain. A voxel in which only a few subjects differ from the rest is
    silenced, since its mean and its weight would show those subjects' images.
    """
    first = train[np.unique(subjects, return_index=True)[1]]
    differing = np.minimum((first > first.min(axis=0)).sum(axis=0), (first < first.max(axis=0)).sum(axis=0))
    kept = differing >= min(FEWEST_SUBJECTS, len(first) - 1)
    spread = np.sqrt(train.var(axis=0)[kept].sum() / max(1, clinical_width))
    return FeatureScaler(train.mean(axis=0) * kept, np.where(kept, spread, np.inf).astype(np.float32))


def refuse_too_many_pixels(scans: int, width: int) -> None:
    needed = COPIES * scans * width * np.dtype(np.float32).itemsize
    allowed = MEMORY_SHARE * usable_memory()
    if needed > allowed:
        raise InputError(
            f"an estimator on {width:,} pixels of {scans:,} scans would take {needed / 2**30:.1f} GB, and this "
            f"machine allows {allowed / 2**30:.1f}, or {int(width * allowed / needed):,} pixels. Lower image.size, "
            "or for volumes raise image.resolution."
        )
