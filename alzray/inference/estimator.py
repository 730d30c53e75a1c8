"""A saved estimator, with its preprocessing and its frozen backbone."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd
import safetensors.numpy

from alzray.clinical.table import TableTransform
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.frozen import Extractor
from alzray.inputs.input import IMAGES, Input, input_kinds
from alzray.inputs.samples import Samples, ScanData
from alzray.models.estimator import FittedEstimator
from alzray.models.own import OwnCode
from alzray.runs.fit_folder import SavedModel
from alzray.tasks.task import Task
from alzray.training.device import best_device
from alzray.training.estimator_inputs import BACKBONE, CLASSES, MEAN, SCALE, FeatureScaler, scan_means
from alzray.training.metadata import NetworkCard
from alzray.training.voxel_inputs import voxel_rows


@dataclass(frozen=True, eq=False)
class LoadedEstimator:
    recipe: Recipe
    task: Task
    table: TableTransform
    fitted: FittedEstimator
    scaler: FeatureScaler
    source: Input | None  # of its images
    extractor: Extractor | None  # unless it reads their voxels

    @classmethod
    def load(cls, card: NetworkCard, task: Task, saved: SavedModel, own: OwnCode | None) -> "LoadedEstimator":
        from alzray.models.estimator_file import load_estimator  # skops takes seconds to import

        recipe = card.recipe
        name = recipe.model.estimator or ""
        try:
            with own.checked() if own else nullcontext():
                estimator = load_estimator(saved.estimator or b"", name, own)
        except InputError:
            raise
        except Exception as error:  # from skops, or from the estimator's library
            raise InputError(
                f"The saved {name} cannot be loaded ({type(error).__name__}: {error}). Install the versions of skops "
                "and of its library that trained it."
            ) from None
        arrays = safetensors.numpy.load(saved.weights)
        source = None
        extractor = None
        if recipe.uses_images:
            (source,) = (kind(recipe, state=card.state()) for kind in input_kinds(recipe) if kind.name == IMAGES)
        if source and recipe.model.backbone != "voxels":
            weights = {key.removeprefix(BACKBONE): values for key, values in arrays.items() if key.startswith(BACKBONE)}
            extractor = Extractor(source, weights)
        fitted = FittedEstimator(estimator, arrays[CLASSES])
        return cls(recipe, task, card.table, fitted, FeatureScaler(arrays[MEAN], arrays[SCALE]), source, extractor)

    def predict(self, data: ScanData) -> pd.DataFrame:
        samples = Samples.of(data.scans, per_slice=not self.source or self.source.per_slice)
        predictions = self.predictions(data.values, self.image_features(data))
        return self.task.with_predictions(samples.table(), predictions[samples.owner])

    def predictions(self, values: pd.DataFrame, features: np.ndarray) -> np.ndarray:
        # In training they were float32, and a tree's threshold may lie between the two precisions.
        clinical = self.table.transform(values).astype(np.float32)
        outputs = self.fitted.predictions(self.scaler.rows(clinical, features), self.task.outputs)
        return self.task.estimator_predictions(outputs)

    def image_features(self, data: ScanData) -> np.ndarray:
        """A row per scan. Without a backbone it has no column."""
        if not self.source:
            return np.empty((len(data.scans), 0))
        owner = Samples.of(data.scans, per_slice=self.source.per_slice).owner
        if not self.extractor:
            images = self.source.transform(data)
            return voxel_rows(self.source, images, np.arange(len(images)), owner, len(self.scaler.mean))
        by_scan = self.extractor.by_scan(data)
        outputs = self.extractor.run({str(number): slices for number, slices in enumerate(by_scan)}, best_device())
        return scan_means(np.concatenate(list(outputs.values()))[:, 0], owner)
