"""A saved model: JSON, safetensors and skops, with its preprocessing, and never a pickle."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from alzray.clinical.table import TableTransform
from alzray.clinical.text import TextEncoder
from alzray.cohort.images.cohort_volumes import Volumes
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inference.estimator import LoadedEstimator
from alzray.inference.exported import ExportFolder
from alzray.inputs.input import CLINICAL, IMAGES, Input, has_sample_per_slice, input_kinds
from alzray.inputs.samples import Samples, ScanData
from alzray.inputs.sentence import SentenceInput
from alzray.models.assets import PretrainedAssets
from alzray.models.factory import build_model
from alzray.models.own import OwnCode
from alzray.models.pretrained import fingerprint, text_folder
from alzray.runs.fit_folder import SavedModel
from alzray.tasks.task import Task, load_task
from alzray.training.baselines import predict_baseline
from alzray.training.device import best_device
from alzray.training.metadata import ModelCard, NetworkCard

BATCH = 64
BATCH_PIXELS = BATCH * 256**2  # so that a batch of bags or volumes is no larger than one of slices
OWN_METHODS = ("forward", "forward_features", "forward_head")
WEIGHTS = "model/"  # the prefix of the network's tensors; the others are the inputs' state


@dataclass(frozen=True, eq=False)
class LoadedNetwork:
    recipe: Recipe
    task: Task
    network: nn.Module  # in evaluation mode, on `device`
    inputs: dict[str, Input]  # by name, in the order of the network's arguments
    device: torch.device

    @classmethod
    def load(cls, card: NetworkCard, task: Task, saved: bytes, export: ExportFolder | None = None) -> "LoadedNetwork":
        recipe = card.recipe
        own = unchanged_code(card, export)
        assets = PretrainedAssets(text=_unchanged_text_model(card, export) if recipe.uses_text else None)
        with own.checked() if own else nullcontext():
            network = build_model(recipe, card.shape, own=own)
        for method in OWN_METHODS:
            if own and hasattr(network, method):
                setattr(network, method, own.refusing_exit()(getattr(network, method)))

        tensors = safetensors.torch.load(saved)
        weights = {name.removeprefix(WEIGHTS): values for name, values in tensors.items() if name.startswith(WEIGHTS)}
        network.load_state_dict(weights)

        arrays = {name: values.numpy() for name, values in tensors.items() if not name.startswith(WEIGHTS)}
        inputs = {kind.name: kind(recipe, assets, card.state(arrays)) for kind in input_kinds(recipe)}
        device = best_device()
        return cls(recipe, task, network.to(device).eval(), inputs, device)

    @property
    def table(self) -> TableTransform:
        return self.inputs[CLINICAL].state.table

    @property
    def text(self) -> TextEncoder | None:
        clinical = self.inputs[CLINICAL]
        return clinical.encoder if isinstance(clinical, SentenceInput) else None

    def images_of(self, data: ScanData) -> Tensor:
        """The samples of some scans, as the network gets them."""
        return self._decoded(IMAGES, self.inputs[IMAGES].transform(data))

    def clinical(self, values: pd.DataFrame) -> Tensor:
        """Rows of the clinical table, as the network gets them."""
        rows = values.reset_index(drop=True)
        return self._decoded(CLINICAL, self.inputs[CLINICAL].transform(ScanData(rows[[]], table=rows)))

    @torch.no_grad()
    def predict(self, data: ScanData) -> pd.DataFrame:
        samples = Samples.of(data.scans, per_slice=has_sample_per_slice(list(self.inputs.values())))
        arrays = {name: one.transform(data) for name, one in self.inputs.items()}
        rows = {name: samples.rows_in(data.scans, per_slice=one.per_slice) for name, one in self.inputs.items()}
        outputs = []
        size = int(np.clip(BATCH_PIXELS // arrays[IMAGES][0].size, 1, BATCH))
        for start in range(0, len(samples), size):
            arguments = [self._decoded(name, arrays[name][rows[name][start : start + size]]) for name in arrays]
            outputs.append(self.network(*arguments))
        predictions = self.task.predictions(torch.cat(outputs)).cpu().numpy()
        return self.task.with_predictions(samples.table(), predictions)

    def _decoded(self, name: str, rows: np.ndarray) -> Tensor:
        return self.inputs[name].decode(torch.tensor(rows, device=self.device))


@dataclass(frozen=True, eq=False)
class Predictor:
    task: Task
    model: LoadedNetwork | LoadedEstimator | TableTransform  # the last is an automatic baseline

    @classmethod
    def load(cls, saved: SavedModel, export: ExportFolder | None = None) -> "Predictor":
        """`export` is the folder that it comes from, if that is not a run's."""
        try:
            card = ModelCard.model_validate_json(saved.description)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise InputError(
                f"model.json is damaged, or from a newer alzray ({cause}). Upgrade, or restore it."
            ) from None
        task = replace(load_task(card.task), calibration=card.calibration)
        if isinstance(card.model, TableTransform):
            return cls(task, card.model)
        if card.model.recipe.model.estimator:
            return cls(task, LoadedEstimator.load(card.model, task, saved, unchanged_code(card.model, export)))
        return cls(task, LoadedNetwork.load(card.model, task, saved.weights, export))

    @property
    def table(self) -> TableTransform:
        return self.model if isinstance(self.model, TableTransform) else self.model.table

    def predict(
        self, pixels: np.ndarray, scans: pd.DataFrame, values: pd.DataFrame, volumes: Volumes | None = None
    ) -> pd.DataFrame:
        """A row per sample of the scans. `values` has their rows, under the names of `table.features`."""
        if isinstance(self.model, TableTransform):
            return predict_baseline(self.model, self.task, scans, values)
        return self.model.predict(ScanData(scans, pixels, values, volumes))


def _unchanged_text_model(card: NetworkCard, export: ExportFolder | None) -> Path | None:
    name = card.recipe.clinical.text_model
    folder = export.text_model if export and export.text_model.is_dir() else text_folder(name)
    if fingerprint(folder) != card.fingerprints["text encoder"]:
        raise InputError(f"{name} is not the text encoder that this model was trained with.")
    return folder


def unchanged_code(card: NetworkCard, export: ExportFolder | None = None) -> OwnCode | None:
    """The user's code and data, if they are what the model was trained with. None for a model that has none."""
    settings = card.recipe.model
    path = settings.network or (card.code_digests and settings.estimator)
    if not path:
        return None
    folders = [Path(), Path(card.code_folder or "")]
    if export:
        # An export runs no other code than that which its recipient can read in it.
        folders = [(export.path / (card.code_folder or "")).resolve()]
        module = folders[0].joinpath(*path.partition(":")[0].split("."))
        is_there = module.with_suffix(".py").is_file() or (module / "__init__.py").is_file()
        if not is_there or not folders[0].is_relative_to(export.code):
            raise InputError(f"{export.code} lacks the source of {path}. Copy the folder again, or export it anew.")
    advice = "since this model was trained. Restore it, or sweep again."
    if card.code_digests is None:
        released = OwnCode.find_as_released(path, folders, card.fingerprints["model code"])
        if not released:
            raise InputError(f"{path} has changed {advice}")
        return released
    own = OwnCode.find_again(path, folders, card.code_data)
    if own.digests != card.code_digests:
        names = sorted({name for name, _ in set(own.digests) ^ set(card.code_digests)})
        raise InputError(f"{path}: {', '.join(names)} has changed, or is no longer found, {advice}")
    return own
