"""Build and fit a scikit-learn estimator, built-in or the user's."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from alzray.config.part import Part
from alzray.config.recipe import Model, Recipe
from alzray.errors import InputError, suggest
from alzray.models import estimators
from alzray.models.description import estimator_parts
from alzray.models.inner_folds import folds_by_subject, has_inner_folds
from alzray.models.own import OwnCode


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A row per training scan."""

    values: np.ndarray
    targets: np.ndarray  # class indices, or a regression's standardised values
    subjects: np.ndarray  # numbers that are equal for one subject's scans

    @property
    def has_classes(self) -> bool:
        return self.targets.dtype.kind != "f"

    def without_lone_classes(self) -> "TrainingRows":
        """A class of one subject cannot be on both sides of an inner split."""
        kept = pd.Series(self.subjects).groupby(self.targets).transform("nunique").to_numpy() > 1
        return TrainingRows(self.values[kept], self.targets[kept], self.subjects[kept])


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    estimator: Any
    classes: np.ndarray  # the task's output for each of the estimator's, since a training set may lack a class
    parts: tuple[Part, ...] = ()  # what was fitted; a loaded one has none

    @property
    def is_regressor(self) -> bool:
        return not len(self.classes)

    @classmethod
    def fit(cls, recipe: Recipe, own: OwnCode | None, rows: TrainingRows, seed: int) -> "FittedEstimator":
        estimator = build_estimator(recipe.model, own, seed, has_classes=rows.has_classes)
        if rows.has_classes:
            if has_inner_folds(estimator):
                rows = rows.without_lone_classes()
            classes, targets = np.unique(rows.targets, return_inverse=True)
            strata = targets
        else:
            classes = np.empty(0, np.int64)
            targets = rows.targets.astype(float)
            strata = np.zeros(len(targets), int)
        arguments: dict[str, np.ndarray] = {}
        if recipe.training.class_weights == "balanced":
            arguments |= _balance(estimator, targets)
        if has_fit_parameter(estimator, "groups"):
            arguments["groups"] = rows.subjects
        with folds_by_subject(estimator, strata, rows.subjects):
            estimator.fit(rows.values, targets, **arguments)
        return cls(estimator, classes, estimator_parts(estimator))

    def predictions(self, values: np.ndarray, outputs: int) -> np.ndarray:
        """Probabilities, or a regressor's standardised values, for `Task.estimator_predictions`."""
        predictions = np.zeros((len(values), outputs))
        if self.is_regressor:
            predictions[:, 0] = np.ravel(self.estimator.predict(values))
        else:
            predictions[:, self.classes] = self.estimator.predict_proba(values)
        if not np.isfinite(predictions).all():
            what = "predictions" if self.is_regressor else "probabilities"
            raise InputError(f"{type(self.estimator).__name__} gives {what} that are not numbers.")
        return predictions


def build_estimator(settings: Model, own: OwnCode | None, seed: int, *, has_classes: bool = True) -> Any:
    """Unfitted and seeded. One that gives only decision values gets Platt's scaling, to give probabilities."""
    name = settings.estimator or ""
    options = dict(settings.options)
    if isinstance(weights := options.get("class_weight"), dict):  # a sweep file's keys are all text
        options["class_weight"] = {int(key) if str(key).isdecimal() else key: value for key, value in weights.items()}
    estimator = named_class(name, own)(**options) if ":" in name else _built_in(name, options, has_classes)
    gives_probabilities = hasattr(estimator, "predict_proba")
    is_estimator = isinstance(estimator, BaseEstimator)
    if not has_classes:
        if not is_estimator or not hasattr(estimator, "predict") or is_classifier(estimator):
            raise InputError(
                f"{name} is not a scikit-learn regressor, which this task needs: a BaseEstimator with `fit` and "
                "`predict`, such as sklearn.linear_model:ElasticNet."
            )
    elif not is_estimator or not (gives_probabilities or hasattr(estimator, "decision_function")):
        raise InputError(
            f"{name} is not a scikit-learn classifier. It needs to be a BaseEstimator with `fit`, and with "
            "`predict_proba` or `decision_function`."
        )
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    return estimator if gives_probabilities or not has_classes else CalibratedClassifierCV(estimator, ensemble=False)


def named_class(path: str, own: OwnCode | None) -> Any:
    """The user's class, from the copy of their files, or an installed one."""
    if own:
        return own.load()
    module, _, name = path.partition(":")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"{path} cannot be imported ({error}). Correct model.estimator, or install it.") from None


def _built_in(name: str, options: dict[str, Any], has_classes: bool) -> Any:
    names = [module.name for module in pkgutil.iter_modules(estimators.__path__)]
    if name not in names:
        raise InputError(
            f"model.estimator is {name!r}, which is not built in, nor module:Class. {suggest(name, names)}"
        )
    module = import_module(f"{estimators.__name__}.{name}")
    estimator = module.classifier() if has_classes else module.regressor()
    known = {option: option for option in estimator.get_params()}
    if hasattr(module, "further_options"):
        known = module.further_options(options) | known
    for option in options:  # XGBoost and LightGBM would ignore a misspelt one
        if option not in known:
            raise InputError(f"model.options: {name} has no option {option!r}. {suggest(option, known)}")
    renamed = {known[option]: value for option, value in options.items()}
    if len(renamed) < len(options):
        raise InputError(f"model.options: two of {', '.join(options)} are names for one option of {name}. Keep one.")
    return estimator.set_params(**renamed)


def _balance(estimator: Any, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Give each class the same total weight. Returns the arguments that `fit` needs for that."""
    weighted = {key: value for key, value in estimator.get_params().items() if key.endswith("class_weight")}
    if any(weighted.values()):
        raise InputError("`class_weight` in model.options and training.class_weights would both apply. Keep one.")
    if has_fit_parameter(estimator, "sample_weight"):
        return {"sample_weight": compute_sample_weight("balanced", targets)}
    if not weighted:
        raise InputError(
            f"{type(estimator).__name__} takes no weights. Remove training.class_weights from this variant."
        )
    estimator.set_params(**dict.fromkeys(weighted, "balanced"))
    return {}
