"""`model.json`: what a refit saves beside its weights, so that it can score new scans."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from alzray.clinical.table import TableTransform
from alzray.cohort.images.layout import SliceOrigin, VolumeLayout
from alzray.config.recipe import Recipe
from alzray.inputs.input import CLINICAL, IMAGES, Input, InputState
from alzray.models.assets import PretrainedAssets
from alzray.models.shape import Shape
from alzray.runs.records import FORMAT
from alzray.tasks.task import Calibration, Task


class NetworkCard(BaseModel, frozen=True):
    recipe: Recipe
    shape: Shape
    table: TableTransform
    fingerprints: dict[str, str]
    code_folder: str | None = None  # of a user's model, relative to where the sweep was run
    code_digests: tuple[tuple[str, str], ...] | None = None  # of each of its modules and data files; 0.1.0 has none
    code_data: tuple[str, ...] = ()  # where `model.files` were found: absolute, or relative to `code_folder`
    volumes: VolumeLayout | None = None
    cut_from: SliceOrigin | None = None

    def state(self, arrays: dict[str, np.ndarray] | None = None) -> InputState:
        """For each of its inputs. `arrays` are those of model.safetensors."""
        return InputState(self.table, arrays or {}, layout=self.volumes, cut_from=self.cut_from)


class ModelCard(BaseModel, frozen=True):
    """A network, or an automatic baseline as the transform that gives its outputs."""

    format: int = FORMAT
    classes: tuple[str, ...]
    task: dict[str, Any]
    calibration: Calibration | None = None
    model: NetworkCard | TableTransform


@dataclass(frozen=True, eq=False)
class ModelMetadata:
    card: NetworkCard
    arrays: dict[str, np.ndarray]  # the inputs' state, which goes into model.safetensors


def card_json(task: Task, model: NetworkCard | TableTransform) -> str:
    card = ModelCard(classes=task.classes, task=task.record(), calibration=task.calibration, model=model)
    return card.model_dump_json(indent=1)


def network_metadata(recipe: Recipe, shape: Shape, inputs: Sequence[Input], assets: PretrainedAssets) -> ModelMetadata:
    (table,) = (one.state.table for one in inputs if one.name == CLINICAL)
    (images,) = (one.state for one in inputs if one.name == IMAGES)
    network = NetworkCard(
        recipe=recipe,
        shape=shape,
        table=table,
        fingerprints=dict(assets.fingerprints),
        volumes=images.layout,
        cut_from=images.cut_from,
    )
    if own := assets.own:
        data = []
        for name, found in zip(recipe.model.files, own.listed, strict=True):
            data.append(name if name.startswith(("/", "~")) else os.path.relpath(found, own.root))
        places = {"code_folder": os.path.relpath(own.root), "code_digests": own.digests, "code_data": tuple(data)}
        network = network.model_copy(update=places)
    arrays = {name: values for one in inputs for name, values in one.state.arrays.items()}
    return ModelMetadata(network, arrays)
