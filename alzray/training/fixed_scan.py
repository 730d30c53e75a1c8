"""A fitted model on one scan: what Grad-CAM, SHAP and the maps of weights and of attention are computed from."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from alzray.inputs.samples import Samples, ScanData
from alzray.models.fusions import Fusion
from alzray.models.padding import real_slices
from alzray.training.estimator_inputs import image_features

if TYPE_CHECKING:
    from alzray.training.estimator_model import EstimatorModel
    from alzray.training.network_model import NetworkModel

# At once: rows of the table, and pixels or voxels through an image network.
MOST_ROWS = 256
MOST_PIXELS = 128 * 224**2


class NotApplicableError(Exception):
    """One kind of explanation does not suit a model. The message is a sentence that says why."""


class FixedScan(ABC):
    """What the clinical values cannot change is computed once, and not again for each row."""

    def __init__(self, model: Any, scan: ScanData) -> None:
        self.model = model
        self.scan = scan

    @abstractmethod
    def predictions(self, values: pd.DataFrame) -> np.ndarray:
        """(rows, columns): the scan's predictions, were each row of the table this subject's."""

    @abstractmethod
    def weights(self, directions: np.ndarray) -> np.ndarray:
        """(directions, cells): for each weighting of the outputs, its slope in each voxel or cell of the image."""

    @property
    def network(self) -> Any:
        """The module, whose gradients Grad-CAM needs."""
        raise NotApplicableError("No Grad-CAM: an estimator has no gradient.")

    @cached_property
    def images(self) -> Tensor:
        """The scan's samples, as a network gets them."""
        source = self.model.inputs[0].source
        return source.tensor(source.transform(self.scan), getattr(self.model, "device", None))

    @cached_property
    def clinical(self) -> Tensor:
        """The subject's own values, once for each of `images`."""
        return self._tensor(self.scan.values).repeat_interleave(len(self.images), 0)

    def _array(self, values: pd.DataFrame) -> np.ndarray:
        rows = values.reset_index(drop=True)
        return self.model.inputs[-1].transform(ScanData(rows[[]], table=rows))

    def _tensor(self, values: pd.DataFrame) -> Tensor:
        return self.model.inputs[-1].tensor(self._array(values), self.images.device)

    @torch.no_grad()
    def attention(self) -> np.ndarray:
        """Each slice's share of a bag."""
        network = self.network
        vectors = network.backbone.pool(network.forward_features(self.images, self.clinical)[0])
        return network.pooling.shares(vectors[None], real_slices(self.images))[0].cpu().numpy()


class NetworkOnScan(FixedScan):
    model: NetworkModel

    @property
    def network(self) -> Any:
        return self.model.network

    @torch.no_grad()
    def predictions(self, values: pd.DataFrame) -> np.ndarray:
        logits = torch.cat([self._logits(self._tensor(part)) for part in _parts(values, MOST_ROWS)])
        return self.model.task.predictions(logits).unflatten(0, (len(values), -1)).mean(1).cpu().numpy()

    def weights(self, directions: np.ndarray) -> np.ndarray:
        features = self.network.forward_features(self.images, self.clinical).detach().requires_grad_()
        scores = features.new_tensor(directions) @ self.network.forward_head(features, self.clinical).mean(0)
        slopes = torch.stack([torch.autograd.grad(score, features, retain_graph=True)[0] for score in scores])
        return slopes.flatten(-2).flatten(1, -2).sum(1).cpu().numpy()

    def _logits(self, clinical: Tensor) -> Tensor:
        """For each row in turn, those of every sample."""
        network = self.network
        images = self.images
        batches = clinical.split(max(1, MOST_PIXELS // images.numel()))
        if self.model.recipe.model.network:  # the user's, of which nothing can be computed once
            pairs = ((torch.cat([images] * len(rows)), rows.repeat_interleave(len(images), 0)) for rows in batches)
            return torch.cat([network(*pair) for pair in pairs])
        if type(network.fusion).guide is Fusion.guide:
            return network.classify(
                self._pooled.repeat(len(clinical), 1), network.tokens(clinical).repeated(len(images))
            )
        tokens = (network.tokens(rows).repeated(len(images)) for rows in batches)
        return torch.cat([network.classify(network.image_vector(images, some), some) for some in tokens])

    @cached_property
    def _pooled(self) -> Tensor:
        return self.network.image_vector(self.images, None)


class EstimatorOnScan(FixedScan):
    model: EstimatorModel

    def predictions(self, values: pd.DataFrame) -> np.ndarray:
        fitted, features = self._with_features
        predictions = []
        for part in _parts(values, max(1, MOST_PIXELS // max(1, features.size))):
            rows = np.hstack([self._array(part), features.repeat(len(part), axis=0)])
            predictions.append(fitted.predictions(rows, self.model.task))
        return np.concatenate(predictions)

    def weights(self, directions: np.ndarray) -> np.ndarray:
        fitted = self.model.fitted
        estimator = fitted.estimator
        if hasattr(estimator, "calibrated_classifiers_"):
            estimator = estimator.calibrated_classifiers_[0].estimator
        estimator = getattr(estimator, "best_estimator_", estimator)
        is_pairwise = hasattr(estimator, "support_vectors_") and len(fitted.classes) > 2
        if is_pairwise or not hasattr(estimator, "coef_"):
            name = self.model.recipe.model.parts["estimator"]
            raise NotApplicableError(f"No map of weights: {name} has no weight for each voxel.")
        slopes = np.atleast_2d(estimator.coef_)[:, -len(self.model.scaler.mean) :]
        outputs = list(fitted.classes[-len(slopes) :]) or [0]  # of two classes, only the second has weights
        return directions[:, outputs] @ slopes

    @cached_property
    def _with_features(self) -> tuple[Any, np.ndarray]:
        """The estimator, and the scan's scaled columns. A linear one takes the voxels into its intercept instead."""
        model = self.model
        samples = Samples.of(self.scan.scans, per_slice=model.inputs[0].per_slice)
        features = image_features(model.inputs[0], model.shape, model.arrays(self.scan, samples))
        features = model.scaler.rows(features[:, :0], features)
        if not model.recipe.model.is_linear_on_voxels:
            return model.fitted, features
        linear = copy.copy(model.fitted.estimator)
        linear.coef_, of_voxels = np.split(linear.coef_, [-features.size], axis=1)
        linear.intercept_ = linear.intercept_ + of_voxels @ features[0]
        linear.n_features_in_ = linear.coef_.shape[1]
        return replace(model.fitted, estimator=linear), features[:, :0]


def _parts(values: pd.DataFrame, rows: int) -> list[pd.DataFrame]:
    return [values.iloc[start : start + rows] for start in range(0, len(values), rows)]
