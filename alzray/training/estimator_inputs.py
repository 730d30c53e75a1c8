"""What an estimator reads: a row per scan, with its clinical values and its image's features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# In a saved model's model.safetensors.
CLASSES = "estimator/classes"
MEAN = "estimator/mean"
SCALE = "estimator/scale"
BACKBONE = "backbone/"


@dataclass(frozen=True, eq=False)
class FeatureScaler:
    """Puts frozen features on the scale of the clinical values, which are standardised already."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, train: np.ndarray) -> "FeatureScaler":
        # What never varied in training has no learnt effect, so it is silenced everywhere.
        varies = np.ptp(train, axis=0) > 0
        return cls(train.mean(axis=0), np.where(varies, train.std(axis=0), np.inf))

    def rows(self, clinical: np.ndarray, frozen: np.ndarray) -> np.ndarray:
        return np.hstack([clinical, (frozen - self.mean) / self.scale])


def scan_means(slices: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """From (slices, width) to (scans, width). `owner` has each slice's scan."""
    return np.asarray(pd.DataFrame(slices, dtype=float).groupby(owner).mean())
