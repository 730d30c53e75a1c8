"""A linear model's weights, laid out as its image: for `voxels` and `grey_matter`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate

from alzray.config.recipe import Recipe
from alzray.explain import NotApplicableError
from alzray.explain.outcomes import Outcome
from alzray.explain.subjects import ScoredSubject
from alzray.inference.estimator import LoadedEstimator
from alzray.inference.predictor import LoadedNetwork
from alzray.models.backbones.grey_matter import CELLS


def has_weight_map(recipe: Recipe) -> bool:
    return recipe.model.backbone in ("voxels", "grey_matter") and not recipe.model.network


def estimator_weights(model: LoadedEstimator, outcomes: Sequence[Outcome], sides: tuple[int, ...]) -> np.ndarray:
    """(outcomes, images, *sides): for each outcome, those of the values as the estimator gets them."""
    width = len(model.scaler.mean)
    slopes = _slopes(model)[:, -width:]
    by_output = np.zeros((model.task.outputs, width))
    # Of two classes, only the second has weights.
    by_output[[0] if model.fitted.is_regressor else model.fitted.classes[-len(slopes) :]] = slopes
    weights = np.stack([outcome.direction @ by_output for outcome in outcomes])
    if model.recipe.model.backbone == "grey_matter":
        return _at_image_size(weights.reshape(len(outcomes), 1, *CELLS), sides)
    return weights.reshape(len(outcomes), -1, *sides)


def network_weights(
    model: LoadedNetwork, outcomes: Sequence[Outcome], subjects: Iterable[ScoredSubject], sides: tuple[int, ...]
) -> np.ndarray:
    """The same for `grey_matter`, as the mean gradient over some subjects. A linear head's is its weights."""
    network: Any = model.network
    directions = torch.tensor(np.stack([outcome.direction for outcome in outcomes]), dtype=torch.float32)
    gradients = []
    for subject in subjects:
        images = model.images_of(subject.scan)
        clinical = model.clinical(subject.values).repeat_interleave(len(images), 0)
        features = network.forward_features(images, clinical).detach().requires_grad_()
        scores = directions.to(model.device) @ network.forward_head(features, clinical).mean(0)
        by_outcome = torch.stack([torch.autograd.grad(score, features, retain_graph=True)[0] for score in scores])
        gradients.append(by_outcome.reshape(len(outcomes), -1, *CELLS).sum(1, keepdim=True).cpu().numpy())
    return _at_image_size(np.mean(gradients, axis=0), sides)


def _at_image_size(weights: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    return interpolate(torch.from_numpy(weights), sides, mode="nearest-exact").numpy()


def _slopes(model: LoadedEstimator) -> np.ndarray:
    estimator = model.fitted.estimator
    if hasattr(estimator, "calibrated_classifiers_"):
        estimator = estimator.calibrated_classifiers_[0].estimator
    estimator = getattr(estimator, "best_estimator_", estimator)
    is_pairwise = hasattr(estimator, "support_vectors_") and len(model.fitted.classes) > 2
    if is_pairwise or not hasattr(estimator, "coef_"):
        raise NotApplicableError(f"No map of weights: {model.recipe.model.estimator} has no weight for each voxel.")
    return np.atleast_2d(estimator.coef_)
