"""Run an estimator's fit, and try one before any training."""

import math
import socket
import time
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import safetensors.numpy

from alzray.clinical.table import TableTransform
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.input import CLINICAL, IMAGES
from alzray.models.estimator import FittedEstimator, TrainingRows
from alzray.models.estimator_privacy import forget_sample_weights, subjects_kept
from alzray.models.own import OwnCode
from alzray.models.voxel_model import fit_on_voxels, is_linear_on_voxels
from alzray.plan.fits import Plan
from alzray.runs.fit_folder import SavedModel
from alzray.runs.records import Done
from alzray.training.estimator_inputs import BACKBONE, CLASSES, MEAN, SCALE, FeatureScaler, scan_means
from alzray.training.events import FitEvent, Report
from alzray.training.fit_inputs import TARGET, FitInputs, SampleSet
from alzray.training.metadata import card_json
from alzray.training.probe import repeatable, summary
from alzray.training.voxel_inputs import refuse_too_many_pixels, voxel_rows, voxel_scaler

TRIED_SUBJECTS = 20  # of each class
TRIED_COLUMNS = 100  # of the image's


def run_estimator(fit: FitInputs, report: Report) -> Iterator[None]:
    report(FitEvent(fit.key))
    yield
    started = time.monotonic()
    assert fit.train_subjects is not None
    clinical = fit.train.arrays[CLINICAL].values
    features = _image_features(fit, fit.train)
    if fit.recipe.model.backbone == "voxels":
        scaler = voxel_scaler(features, fit.train_subjects, clinical.shape[1])
    else:
        scaler = FeatureScaler.fit(features)
    train = TrainingRows(scaler.rows(clinical, features), fit.train.arrays[TARGET].values, fit.train_subjects)
    fitted = _fit(fit.recipe, fit.own, train, seed=fit.entropy[0])
    seconds = time.monotonic() - started

    held_out = scaler.rows(fit.held_out.arrays[CLINICAL].values, _image_features(fit, fit.held_out))
    # A row per slice, so that `protocol: paper` weighs the scans as it does for a network.
    outputs = fitted.predictions(held_out, fit.task.outputs)[fit.held_out.arrays[TARGET].rows]
    predictions = fit.task.estimator_predictions(outputs)
    forget_sample_weights(fitted.estimator)
    model = _saved_model(fit, fitted, scaler)
    done = Done(
        split=fit.split,
        configuration=fit.configuration,
        epochs=1,
        best_epoch=1,
        seconds=seconds,
        node=socket.gethostname(),
        finished=time.time(),
        keeps_subjects=subjects_kept(fitted.estimator, train) if model else "",
        parts=(*fitted.parts, *fit.backbone_parts),
    )
    fit.folder.finish(done, fit.task.with_predictions(fit.held_out_rows, predictions), votes=fit.votes, model=model)


def try_out_estimator(recipe: Recipe, plan: Plan, own: OwnCode | None, width: int) -> str:
    """Fit it on a few development subjects. Returns a fingerprint of its predictions.

    `width` counts the image's columns. Raises InputError for a bad option, and for a class that cannot be saved.
    """
    name = recipe.model.estimator or ""
    # Volumes have a check of their own, which comes too late for a class that is fitted for its key.
    if recipe.model.backbone == "voxels" and (":" in name or not recipe.uses_volumes):
        refuse_too_many_pixels(len(plan.scans), width)
    # A class that we do not know gets them all, since it may need as many as a fit has.
    rows = _trial_rows(recipe, plan, width, None if ":" in name else TRIED_SUBJECTS)
    try:
        with repeatable(), own.checked() if own else nullcontext():
            fitted = _fit(recipe, own, rows, seed=0)
            predictions = fitted.predictions(rows.values, plan.task.outputs)
            if ":" in name:
                _check_saving(fitted, recipe, own, rows.values, predictions)
    except InputError:
        raise
    except Exception as error:  # each library has its own
        raise InputError(f"{name} does not run with these model.options. {_cause(error)}") from None
    return summary(predictions)


def _fit(recipe: Recipe, own: OwnCode | None, rows: TrainingRows, seed: int) -> FittedEstimator:
    if is_linear_on_voxels(recipe.model):
        return fit_on_voxels(recipe, rows)
    return FittedEstimator.fit(recipe, own, rows, seed)


def _check_saving(
    fitted: FittedEstimator, recipe: Recipe, own: OwnCode | None, values: np.ndarray, predictions: np.ndarray
) -> None:
    from alzray.models.estimator_file import dump_estimator, load_estimator

    name = recipe.model.estimator or ""
    try:
        loaded = load_estimator(dump_estimator(fitted.estimator), name, own)
        again = FittedEstimator(loaded, fitted.classes).predictions(values, predictions.shape[1])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be saved with skops, and alzray writes no pickle. {_cause(error)}") from None
    if not np.allclose(again, predictions, atol=1e-6):
        raise InputError(f"{name} predicts otherwise after saving and loading. Keep all its state in attributes.")


def _trial_rows(recipe: Recipe, plan: Plan, width: int, per_class: int | None) -> TrainingRows:
    """Noise stands in for the image's features, which take long to compute."""
    first = plan.development_scans  # and not a fold's, since the fingerprint must not depend on the seeds
    classes = plan.task.class_indices(plan.task.targets(first["label"]))
    subjects = first.groupby(classes).head(per_class or len(first))["subject"]
    scans = plan.scans[plan.scans["subject"].isin(subjects)]
    values = plan.cohort.values.loc[scans.index]
    features = plan.features(recipe)[: recipe.clinical.select] if recipe.uses_clinical else ()
    clinical = TableTransform.fit(features, values).transform(values)
    if per_class:
        width = min(width, TRIED_COLUMNS)
    noise = np.random.default_rng(0).normal(size=(len(scans), width))
    targets = plan.task.for_training(scans["label"]).targets(scans["label"])
    return TrainingRows(np.hstack([clinical, noise]), targets, scans["subject"].factorize()[0])


def _image_features(fit: FitInputs, samples: SampleSet) -> np.ndarray:
    """A row per scan. Without a backbone it has no column."""
    targets = samples.arrays[TARGET]
    if not fit.recipe.uses_images:
        return np.empty((len(targets.values), 0))
    if fit.recipe.model.backbone == "voxels":
        images = samples.arrays[IMAGES]
        return voxel_rows(fit.inputs[0], images.values, images.rows, targets.rows, math.prod(fit.shape.image))
    return scan_means(samples.values(IMAGES)[:, 0], targets.rows)


def _saved_model(fit: FitInputs, fitted: FittedEstimator, scaler: FeatureScaler) -> SavedModel | None:
    if not fit.metadata:
        return None
    from alzray.models.estimator_file import dump_estimator  # skops takes seconds to import, which a fold is spared

    arrays = {CLASSES: fitted.classes, MEAN: scaler.mean, SCALE: scaler.scale}
    arrays |= {BACKBONE + name: values.copy() for name, values in (fit.pretrained or {}).items()}
    card = card_json(fit.task, fit.metadata.card)
    return SavedModel(card, safetensors.numpy.save(arrays), dump_estimator(fitted.estimator))


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
