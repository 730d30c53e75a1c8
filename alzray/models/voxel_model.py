"""Ridge, logistic regression or a linear SVM on far more voxels than scans, with its penalty tuned by inner folds.

Under an L2 penalty the weights lie in the span of the training rows. So each fit runs on the rows' coordinates in that
span, of which there are no more than scans, and gives exactly the model that it would give on the voxels.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.svm import SVR, LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from alzray.config.recipe import Model, Recipe
from alzray.errors import InputError
from alzray.models.description import estimator_parts
from alzray.models.estimator import FittedEstimator, TrainingRows
from alzray.models.inner_folds import FOLDS, subject_folds

PENALTIES = np.logspace(3, -3, 13)  # alpha, or 1 / C, for an image whose variances add up to 1
LINEAR = ("ridge", "logistic", "svm")
SMALLEST_VARIANCE = 1e-6  # of a coordinate, as a share of the largest: below it lies the rounding of float32
TEMPERATURES = (0.01, 10.0)  # logits for one standard deviation of the decision values

Folds = list[tuple[np.ndarray, np.ndarray]]


def is_linear_on_voxels(settings: Model) -> bool:
    return settings.backbone == "voxels" and settings.estimator in LINEAR


def fit_on_voxels(recipe: Recipe, rows: TrainingRows) -> FittedEstimator:
    """What it returns holds a weight for each column and an intercept, and nothing else."""
    name = recipe.model.estimator or ""
    penalties = _penalties(recipe.model, rows.has_classes)
    classes = np.empty(0, np.int64)
    targets = rows.targets.astype(float)
    if rows.has_classes:
        rows = rows.without_lone_classes()
        classes, targets = np.unique(rows.targets, return_inverse=True)
    is_balanced = recipe.training.class_weights == "balanced"
    weights = compute_sample_weight("balanced", targets) if is_balanced else np.ones(len(targets))
    coordinates, to_rows = _span(rows.values)
    folds = subject_folds(targets, rows.subjects, FOLDS) if rows.has_classes else _even_folds(targets, rows.subjects)

    def fitted(penalty: float, train: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        model = _model(name, penalty, rows.has_classes)
        model.fit(coordinates[train], targets[train], sample_weight=weights[train])
        return np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)

    def held_out_outputs(penalty: float) -> np.ndarray:
        outputs = np.zeros((len(targets), len(classes) if len(classes) > 2 else 1))
        for train, scored in folds:
            slopes, intercepts = fitted(penalty, train)
            outputs[scored] = coordinates[scored] @ slopes.T + intercepts
        return outputs

    outputs = {penalty: held_out_outputs(penalty) for penalty in penalties}
    best = min(outputs, key=lambda penalty: weights @ _losses(name, outputs[penalty], targets))
    slopes, intercepts = fitted(best, slice(None))
    if rows.has_classes and name != "logistic":
        temperature, offsets = _calibration(outputs[best], targets, weights)
        slopes = temperature * slopes
        intercepts = temperature * intercepts + offsets

    result = LogisticRegression() if rows.has_classes else LinearRegression()
    result.coef_ = (slopes @ to_rows).astype(rows.values.dtype) @ rows.values
    result.intercept_ = intercepts
    result.classes_ = np.arange(len(classes))
    result.n_features_in_ = rows.values.shape[1]
    return FittedEstimator(result, classes, estimator_parts(_model(name, best, rows.has_classes), "on_voxels"))


def _penalties(settings: Model, has_classes: bool) -> list[float]:
    name = settings.estimator or ""
    option = "alpha" if isinstance(_model(name, 1, has_classes), Ridge | RidgeClassifier) else "C"
    if others := sorted(set(settings.options) - {option}):
        raise InputError(
            f"model.options: {name} on voxels takes only {option!r}, and not {others[0]!r}. For all of its options, "
            "name a class in model.estimator, as in sklearn.svm:LinearSVC."
        )
    if option not in settings.options:
        return list(PENALTIES)
    value = settings.options[option]
    if not isinstance(value, int | float) or not value > 0:
        raise InputError(f"model.options.{option} is {value!r}. Give a number above 0, or remove it to have it tuned.")
    return [value if option == "alpha" else 1 / value]


def _model(name: str, penalty: float, has_classes: bool) -> Any:
    if not has_classes:
        return SVR(kernel="linear", C=1 / penalty) if name == "svm" else Ridge(penalty)
    if name == "logistic":
        return LogisticRegression(C=1 / penalty, max_iter=1000)
    return LinearSVC(C=1 / penalty, dual=False) if name == "svm" else RidgeClassifier(penalty)


def _span(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' coordinates in an orthonormal basis of their span, and that basis as sums of the rows."""
    variances, vectors = np.linalg.eigh((values @ values.T).astype(float))
    kept = variances > SMALLEST_VARIANCE * variances[-1]
    if not kept.any():
        raise InputError("the training images are all alike, so there is nothing to fit. Widen image.crop.")
    lengths = np.sqrt(variances[kept])
    return vectors[:, kept] * lengths, (vectors[:, kept] / lengths).T


def _even_folds(targets: np.ndarray, subjects: np.ndarray) -> Folds:
    """Subjects are dealt out in the order of their targets, so that each fold has the whole range."""
    ranks = pd.Series(targets).groupby(subjects).mean().rank(method="first")
    folds = ranks[subjects].to_numpy() % FOLDS
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def _losses(name: str, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each row: a classifier's own loss, or the squared error."""
    if targets.dtype.kind == "f":
        return np.asarray((outputs[:, 0] - targets) ** 2)
    if name == "logistic":
        return _cross_entropy(outputs, targets)
    is_class = np.eye(max(2, outputs.shape[1]))[targets][:, -outputs.shape[1] :]
    shortfalls = 1 - outputs * (2 * is_class - 1)
    return np.asarray(((shortfalls.clip(0) if name == "svm" else shortfalls) ** 2).sum(axis=1))


def _cross_entropy(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if logits.shape[1] == 1:  # that of the second of two classes
        logits = np.hstack([np.zeros_like(logits), logits])
    return np.asarray(-log_softmax(logits, axis=1)[np.arange(len(targets)), targets])


def _calibration(outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """From decision values to logits. Unlike Platt's, the slope stays positive, so the weights keep their signs."""
    spread = outputs.std(axis=0).mean() or 1.0
    centres = outputs.mean(axis=0)

    def loss(numbers: np.ndarray) -> float:
        logits = numbers[0] * (outputs - centres) / spread + numbers[1:]
        return float(np.average(_cross_entropy(logits, targets), weights=weights))

    bounds = [TEMPERATURES, *[(None, None)] * outputs.shape[1]]
    found = minimize(loss, [1, *np.zeros(outputs.shape[1])], bounds=bounds).x
    temperature = found[0] / spread
    return temperature, found[1:] - temperature * centres
