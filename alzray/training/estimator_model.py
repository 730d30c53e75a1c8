"""A scikit-learn estimator on the table, on a frozen backbone's features or on voxels."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import safetensors.numpy
from torch import Tensor

from alzray.clinical.table import TableTransform
from alzray.config.part import Part
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.frozen import FrozenInput
from alzray.inputs.input import CLINICAL, Input
from alzray.inputs.samples import ScanData
from alzray.models.description import backbone_parts, estimator_parts
from alzray.models.estimator import KINDS, FittedEstimator, TrainingRows
from alzray.models.estimator_privacy import forget_sample_weights, subjects_kept
from alzray.models.own import OwnCode, cause_of
from alzray.models.shape import Shape
from alzray.models.starting_weights import is_frozen, make_backbone
from alzray.models.voxel_model import fit_on_voxels
from alzray.runs.fit_folder import SavedModel
from alzray.tasks.task import Task
from alzray.training.device import DeviceStream, best_device
from alzray.training.estimator_inputs import FeatureScaler, image_features, refuse_too_many_pixels
from alzray.training.events import FitEvent, Report
from alzray.training.fit_inputs import TARGET, FitInputs, SampleSet
from alzray.training.fitted_model import FittedModel
from alzray.training.fixed_scan import EstimatorOnScan, FixedScan
from alzray.training.probe import repeatable, summary
from alzray.training.ranks import Ranks
from alzray.training.try_out import ModelSize, Trial
from alzray.training.volume_memory import Step

TRIED_SUBJECTS = 20  # of each class
TRIED_COLUMNS = 100  # of the image's
VOXEL_BYTES = 32  # of a scan, for the copies of its matrix in float64
# In model.safetensors.
CLASSES = "estimator/classes"
MEAN = "estimator/mean"
SCALE = "estimator/scale"
BACKBONE = "backbone/"


@dataclass(frozen=True, eq=False)
class EstimatorModel(FittedModel):
    fitted: FittedEstimator
    scaler: FeatureScaler
    backbone_parts: tuple[Part, ...] = ()  # as the trial built it. A loaded model lacks them

    @staticmethod
    def measure(trial: Trial, shape: Shape, arguments: list[Tensor]) -> ModelSize:
        recipe = trial.recipe
        if recipe.model.backbone == "voxels":
            return ModelSize(frozen_bytes=arguments[0][0].nbytes)
        with trial.probing():
            backbone = make_backbone(recipe, trial.inputs[0].sides, trial.pretrained, trial.assets.own)
            size = trial.size_of_frozen(backbone.eval())
        return replace(size, backbone_parts=tuple(backbone_parts(backbone, recipe.model)))

    @staticmethod
    def try_out(trial: Trial) -> str:
        """Fits it on a few development subjects. Raises InputError for a bad option, and if it cannot be saved."""
        recipe = trial.recipe
        own = trial.assets.own
        name = recipe.model.parts["estimator"]
        width = trial.size.frozen_bytes // np.dtype(np.float32).itemsize
        # Volumes have a check of their own, which comes too late for a class that is fitted for its key.
        if recipe.model.backbone == "voxels" and (":" in name or not recipe.uses_volumes):
            refuse_too_many_pixels(len(trial.plan.scans), width)
        # A class that we do not know gets all subjects and columns, since it may need as many as a fit has.
        rows = _trial_rows(trial, width, is_whole=":" in name)
        task = trial.plan.task
        problem = f"{name} does not run with these model.options."
        with repeatable(), own.checked():
            try:
                fitted = _fit(recipe, task, own, rows, seed=0)
                predictions = again = fitted.predictions(rows.values, task)
                if ":" in name:
                    from alzray.models.estimator_file import dump_estimator, load_estimator

                    problem = f"{name} cannot be saved with skops, and alzray writes no pickle."
                    loaded = load_estimator(dump_estimator(fitted.estimator), name, own)
                    again = replace(fitted, estimator=loaded).predictions(rows.values, task)
            except InputError:
                raise
            except Exception as error:  # each library has its own
                raise InputError(f"{problem} {cause_of(error)}") from None
        if not np.allclose(again, predictions, atol=1e-6):
            raise InputError(f"{name} predicts otherwise after saving and loading. Keep all its state in attributes.")
        return trial.size.backbone_behaviour + summary(predictions)

    @staticmethod
    def step(trial: Trial) -> Step:
        voxels = 0
        if trial.recipe.uses_volumes and trial.recipe.model.backbone == "voxels":
            voxels = math.prod(trial.inputs[0].sides)
        return Step("fitting the estimator", len(trial.plan.scans), VOXEL_BYTES * voxels)

    @staticmethod
    def training_inputs(trial: Trial) -> list[Input]:
        if is_frozen(trial.recipe.model):
            return [trial.frozen_input("Use a narrower backbone."), *trial.inputs[1:]]
        return trial.inputs

    @classmethod
    def fit(cls, fit: FitInputs, stream: DeviceStream, ranks: Ranks, report: Report) -> Iterator[None]:
        report(FitEvent(fit.key))
        yield
        started = time.monotonic()
        clinical = fit.train.arrays[CLINICAL].values
        features = image_features(fit.inputs[0], fit.shape, fit.train)
        if fit.recipe.model.backbone == "voxels":
            scaler = FeatureScaler.of_voxels(features, fit.train_subjects, clinical.shape[1])
        else:
            scaler = FeatureScaler.of_features(features)
        train = TrainingRows(scaler.rows(clinical, features), fit.train.arrays[TARGET].values, fit.train_subjects)
        fitted = _fit(fit.recipe, fit.task, fit.own, train, seed=fit.entropy[0])
        seconds = time.monotonic() - started

        model = cls(fit.task, fit.inputs, fit.shape, fitted, scaler, fit.backbone_parts)
        predictions = model.predictions(fit.held_out)
        saved = None
        kept = ""
        if fit.saves_model:
            forget_sample_weights(fitted.estimator)
            saved = model.save()
            kept = subjects_kept(fitted.estimator, train)
        fit.finish(
            predictions, saved, epochs=1, best_epoch=1, seconds=seconds, keeps_subjects=kept, parts=model.describe()
        )

    def save(self) -> SavedModel:
        from alzray.models.estimator_file import dump_estimator  # skops takes seconds to import, which a fold is spared

        arrays = {CLASSES: self.fitted.classes, MEAN: self.scaler.mean, SCALE: self.scaler.scale}
        arrays |= {BACKBONE + name: values.copy() for name, values in getattr(self.inputs[0], "weights", {}).items()}
        return SavedModel(self.card, safetensors.numpy.save(arrays), dump_estimator(self.fitted.estimator))

    @classmethod
    def load(cls, task: Task, inputs: tuple[Input, ...], shape: Shape, saved: SavedModel) -> Self:
        from alzray.models.estimator_file import load_estimator

        images, clinical = inputs
        recipe = images.recipe
        estimator = load_estimator(saved.estimator or b"", recipe.model.parts["estimator"], images.assets.own)
        arrays = images.state.arrays
        if is_frozen(recipe.model):
            weights = {key.removeprefix(BACKBONE): values for key, values in arrays.items() if key.startswith(BACKBONE)}
            images = FrozenInput(recipe, images.assets, images.state, weights=weights, device=best_device())
        fitted = KINDS[task.estimator_kind](estimator, arrays[CLASSES], estimator_parts(estimator))
        return cls(task, (images, clinical), shape, fitted, FeatureScaler(arrays[MEAN], arrays[SCALE]))

    def predictions(self, samples: SampleSet) -> np.ndarray:
        """A scan's slices each get its prediction, so that `protocol: paper` weighs scans as it does for a network."""
        clinical = samples.arrays[CLINICAL]
        rows = self.scaler.rows(clinical.values, image_features(self.inputs[0], self.shape, samples))
        return self.fitted.predictions(rows, self.task)[clinical.rows]

    def attribute(self, scan: ScanData) -> FixedScan:
        return EstimatorOnScan(self, scan)

    def describe(self) -> tuple[Part, ...]:
        return self.fitted.parts + self.backbone_parts


def _fit(recipe: Recipe, task: Task, own: OwnCode, rows: TrainingRows, seed: int) -> FittedEstimator:
    if recipe.model.is_linear_on_voxels:
        return fit_on_voxels(recipe, task, rows)
    return KINDS[task.estimator_kind].fit(recipe, task, own, rows, seed)


def _trial_rows(trial: Trial, width: int, *, is_whole: bool) -> TrainingRows:
    """Some development subjects' rows. Noise stands in for the image's features, which take long to compute."""
    plan = trial.plan
    first = plan.development_scans  # and not a fold's, since the fingerprint must not depend on the seeds
    if not is_whole:
        first = first.groupby(plan.task.class_indices(plan.task.targets(first))).head(TRIED_SUBJECTS)
        width = min(width, TRIED_COLUMNS)
    scans = plan.scans[plan.scans["subject"].isin(first["subject"])]
    values = plan.cohort.values.loc[scans.index]
    clinical = TableTransform.fit(trial.everyone.features[: trial.recipe.clinical.select], values).transform(values)
    noise = np.random.default_rng(0).normal(size=(len(scans), width))
    targets = plan.task.for_training(scans).targets(scans)
    return TrainingRows(np.hstack([clinical, noise]), targets, scans["subject"].factorize()[0])
