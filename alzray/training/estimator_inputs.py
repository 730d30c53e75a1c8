"""What an estimator reads, in training and after it: a row per scan, with its clinical values and then its image's."""

import math
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from alzray.errors import InputError
from alzray.inputs.bag import spread_over
from alzray.inputs.input import CLINICAL, IMAGES, Input
from alzray.machine import usable_memory
from alzray.models.shape import Shape
from alzray.training.fit_inputs import SampleSet

FEWEST_SUBJECTS = 5
PIXEL_BYTES = 16  # four copies in float32, while the rows are scaled and joined to the clinical values
MEMORY_SHARE = 0.5


class FeatureScaler(NamedTuple):
    """Puts an image's columns on the scale of the clinical values, which are standardised already."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of_features(cls, train: np.ndarray) -> Self:
        """Standardises each. What never varied in training has no learnt effect, so it is silenced everywhere."""
        return cls(train.mean(axis=0), np.where(np.ptp(train, axis=0) > 0, train.std(axis=0), np.inf))

    @classmethod
    def of_voxels(cls, train: np.ndarray, subjects: np.ndarray, clinical_width: int) -> Self:
        """One scale for all, at which the image has the variance of all clinical values together, or else 1.

        A scale for each would blow up the edges of the brain. A voxel in which only a few subjects differ from the rest
        is silenced, since its mean and its weight would show those subjects' images.
        """
        first = train[np.unique(subjects, return_index=True)[1]]
        differing = np.minimum((first > first.min(axis=0)).sum(axis=0), (first < first.max(axis=0)).sum(axis=0))
        kept = differing >= min(FEWEST_SUBJECTS, len(first) - 1)
        spread = np.sqrt(train.var(axis=0)[kept].sum() / max(1, clinical_width))
        return cls(train.mean(axis=0) * kept, np.where(kept, spread, np.inf).astype(np.float32))

    def rows(self, clinical: np.ndarray, features: np.ndarray) -> np.ndarray:
        return np.hstack([clinical, (features - self.mean) / self.scale])


def image_features(source: Input, shape: Shape, samples: SampleSet) -> np.ndarray:
    """A row per scan, with the mean of its samples' frozen features or voxels. Without images it has no column.

    A bag's slices lie side by side. If it has more or fewer than `shape` says, some are left out or repeated.
    """
    images = samples.arrays[IMAGES]
    owner = samples.arrays[CLINICAL].rows
    scans = len(samples.arrays[CLINICAL].values)
    if not source.recipe.uses_images:
        return np.empty((scans, 0))
    if source.recipe.model.backbone != "voxels":
        return np.asarray(pd.DataFrame(samples.values(IMAGES)[:, 0], dtype=float).groupby(owner).mean())
    voxels = np.empty((scans, math.prod(shape.image)), np.float32)
    for scan in range(scans):
        image = source.tensor(images.values[images.rows[owner == scan]]).mean(0).numpy()
        if source.recipe.image.input == "bag":
            image = spread_over(image, shape.image[0])
        voxels[scan] = image.ravel()
    return voxels


def refuse_too_many_pixels(scans: int, width: int) -> None:
    needed = PIXEL_BYTES * scans * width
    allowed = MEMORY_SHARE * usable_memory()
    if needed > allowed:
        raise InputError(
            f"an estimator on {width:,} pixels of {scans:,} scans would take {needed / 2**30:.1f} GB, and this "
            f"machine allows {allowed / 2**30:.1f}, or {int(width * allowed / needed):,} pixels. Lower image.size, "
            "or for volumes raise image.resolution."
        )
