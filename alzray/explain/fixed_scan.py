"""A model as a function of the clinical columns alone, with one subject's scan held fixed."""

import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from alzray.inference.estimator import LoadedEstimator
from alzray.inference.predictor import LoadedNetwork
from alzray.inputs.samples import ScanData
from alzray.models.encoders import Tokens
from alzray.models.fusions import Fusion
from alzray.models.network import MultimodalNetwork
from alzray.models.padding import real_slices
from alzray.models.voxel_model import is_linear_on_voxels

# At once: rows of the table, and pixels or voxels through an image network.
MOST_ROWS = 256
MOST_PIXELS = 128 * 224**2


class FixedScan:
    """What the clinical values cannot change is computed once, and not again for each row."""

    def __init__(self, model: LoadedNetwork, scan: ScanData) -> None:
        self.model = model
        self.images = model.images_of(scan)

    @torch.no_grad()
    def predictions(self, values: pd.DataFrame) -> np.ndarray:
        """(rows, outputs): the mean over the scan's samples, were each row this subject's."""
        logits = torch.cat([self._logits(self.model.clinical(part)) for part in _parts(values, MOST_ROWS)])
        return self.model.task.predictions(logits).unflatten(0, (len(values), -1)).mean(1).cpu().numpy()

    def _logits(self, clinical: Tensor) -> Tensor:
        """For each row in turn, those of every sample."""
        network = self.model.network
        images = self.images
        batches = clinical.split(max(1, MOST_PIXELS // images.numel()))
        if not (isinstance(network, MultimodalNetwork) and network.encoder and network.fusion):
            pairs = ((torch.cat([images] * len(rows)), rows.repeat_interleave(len(images), 0)) for rows in batches)
            return torch.cat([network(*pair) for pair in pairs])
        guided = type(network.fusion).guide is not Fusion.guide
        logits = []
        for rows in batches if guided else [clinical]:
            tokens = network.encoder(rows).repeated(len(images))
            pooled = self._guided(network, tokens, len(rows)) if guided else self._pooled.repeat(len(rows), 1)
            logits.append(network.classify(pooled, tokens))
        return torch.cat(logits)

    def _guided(self, network: MultimodalNetwork, tokens: Tokens, copies: int) -> Tensor:
        """The layers before the fusion's run once for all copies."""
        assert network.fusion
        images = self.images
        if network.pooling:
            tokens = tokens.repeated(images.shape[1])
        guide = partial(_guide_copies, network.fusion, tokens, copies)
        vectors = network.backbone.pool(
            network.backbone.forward_features(images[0] if network.pooling else images, guide)
        )
        if not network.pooling:
            return vectors
        return network.pooling(vectors.unflatten(0, (copies, -1)), real_slices(images).expand(copies, -1))

    @cached_property
    def _pooled(self) -> Tensor:
        network = self.model.network
        assert isinstance(network, MultimodalNetwork)
        return network.image_vector(self.images, None)


class FixedFeatures:
    """The same for an estimator."""

    def __init__(self, model: LoadedEstimator, scan: ScanData) -> None:
        self.model = model
        self.features = model.image_features(scan)
        if is_linear_on_voxels(model.recipe.model):
            self.model = _with_image_in_intercept(model, self.features)
            self.features = self.features[:, :0]

    def predictions(self, values: pd.DataFrame) -> np.ndarray:
        parts = _parts(values, max(1, MOST_PIXELS // max(1, self.features.size)))
        return np.concatenate([self.model.predictions(part, self.features.repeat(len(part), axis=0)) for part in parts])


def with_fixed_scan(model: LoadedNetwork | LoadedEstimator, scan: ScanData) -> FixedScan | FixedFeatures:
    return FixedScan(model, scan) if isinstance(model, LoadedNetwork) else FixedFeatures(model, scan)


def _with_image_in_intercept(model: LoadedEstimator, voxels: np.ndarray) -> LoadedEstimator:
    """A linear model of the clinical values alone, which gives the same for this scan."""
    scaler = model.scaler
    linear = copy.copy(model.fitted.estimator)
    linear.coef_, of_voxels = np.split(linear.coef_, [-voxels.shape[1]], axis=1)
    linear.intercept_ = linear.intercept_ + of_voxels @ ((voxels[0] - scaler.mean) / scaler.scale)
    linear.n_features_in_ = linear.coef_.shape[1]
    no_voxels = replace(scaler, mean=scaler.mean[:0], scale=scaler.scale[:0])
    return replace(model, fitted=replace(model.fitted, estimator=linear), scaler=no_voxels)


def _parts(values: pd.DataFrame, rows: int) -> list[pd.DataFrame]:
    return [values.iloc[start : start + rows] for start in range(0, len(values), rows)]


def _guide_copies(fusion: Fusion, tokens: Tokens, copies: int, features: Tensor) -> Tensor:
    return fusion.guide(torch.cat([features] * copies), tokens)
