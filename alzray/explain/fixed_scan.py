"""A model as a function of the clinical columns alone, with one subject's slices held fixed."""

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

# At once: rows of the table, and slices through an image network.
MOST_ROWS = 256
MOST_SLICES = 128


class FixedScan:
    """What the clinical values cannot change is computed once, and not again for each row."""

    def __init__(self, model: LoadedNetwork, pixels: np.ndarray) -> None:
        self.model = model
        self.images = model.images(pixels)

    @torch.no_grad()
    def probabilities(self, values: pd.DataFrame) -> np.ndarray:
        """(rows, classes): the mean over the slices, were each row this subject's."""
        parts = (self.model.clinical(values.iloc[row : row + MOST_ROWS]) for row in range(0, len(values), MOST_ROWS))
        logits = torch.cat([self._logits(clinical) for clinical in parts])
        return self.model.task.predictions(logits).unflatten(0, (len(values), -1)).mean(1).cpu().numpy()

    def _logits(self, clinical: Tensor) -> Tensor:
        """For each row in turn, those of every slice."""
        network = self.model.network
        images = self.images
        batches = clinical.split(max(1, MOST_SLICES // len(images)))
        if not (isinstance(network, MultimodalNetwork) and network.encoder and network.fusion):
            pairs = ((images.repeat(len(rows), 1, 1, 1), rows.repeat_interleave(len(images), 0)) for rows in batches)
            return torch.cat([network(*pair) for pair in pairs])
        guided = type(network.fusion).guide is not Fusion.guide
        logits = []
        for rows in batches if guided else [clinical]:
            tokens = Tokens(*(part.repeat_interleave(len(images), 0) for part in network.encoder(rows)))
            if guided:
                guide = partial(_guide_copies, network.fusion, tokens, len(rows))
                pooled = network.backbone.pool(network.backbone.forward_features(images, guide))
            else:
                pooled = self._pooled.repeat(len(rows), 1)
            logits.append(network.classify(pooled, tokens))
        return torch.cat(logits)

    @cached_property
    def _pooled(self) -> Tensor:
        network = self.model.network
        assert isinstance(network, MultimodalNetwork)
        return network.backbone.pool(network.backbone.forward_features(self.images))


class FixedFeatures:
    """The same for an estimator."""

    def __init__(self, model: LoadedEstimator, pixels: np.ndarray) -> None:
        self.model = model
        scan = pd.DataFrame({"first_slice": [0], "slices": [len(pixels)]})
        self.frozen = model.frozen_features(ScanData(scan, pixels))

    def probabilities(self, values: pd.DataFrame) -> np.ndarray:
        return self.model.predictions(values, self.frozen.repeat(len(values), axis=0))


def with_fixed_scan(model: LoadedNetwork | LoadedEstimator, pixels: np.ndarray) -> FixedScan | FixedFeatures:
    return FixedScan(model, pixels) if isinstance(model, LoadedNetwork) else FixedFeatures(model, pixels)


def _guide_copies(fusion: Fusion, tokens: Tokens, copies: int, features: Tensor) -> Tensor:
    return fusion.guide(features.repeat(copies, 1, 1, 1), tokens)
