"""A backbone as a fit starts with it: with its pretrained weights, and its frozen part."""

import copy
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.models.backbones import Backbone, Sides, backbone_class
from alzray.models.frozen import FrozenBackbone, has_fixed_frozen_outputs, is_frozen
from alzray.models.pretrained import fingerprint
from alzray.models.weights_file import load_weights

Weights = Mapping[str, np.ndarray]


def make_backbone(recipe: Recipe, sides: Sides, pretrained: Weights | None) -> Backbone:
    settings = recipe.model
    if settings.backbone == "voxels":
        raise InputError("`model.backbone: voxels` is read by an estimator. Set model.estimator: ridge, or another.")
    if pretrained:
        backbone = copy.deepcopy(_seeded(settings.backbone, sides))  # drawing weights takes longer than copying them
        backbone.load_state_dict({name: torch.tensor(values) for name, values in pretrained.items()})
    else:
        backbone = backbone_class(settings.backbone)(settings.backbone, sides)
    if settings.freeze and is_frozen(recipe):
        return FrozenBackbone(backbone, settings.freeze, in_float32=has_fixed_frozen_outputs(recipe))
    return backbone


def starting_weights(backbone: str, sides: Sides, file: Path | None) -> Weights:
    """Without a file they are random, and the same each time: all fits share a frozen part's."""
    return _starting_weights(backbone, sides, file, fingerprint(file))


@lru_cache(maxsize=2)
def _starting_weights(backbone: str, sides: Sides, file: Path | None, content: str) -> Weights:
    """By content too, since a notebook outlives a change to the file."""
    module = _seeded(backbone, sides)
    if file:
        module = copy.deepcopy(module)
        load_weights(module, file)
    return {name: values.numpy() for name, values in module.state_dict().items()}


@lru_cache(maxsize=1)
def _seeded(backbone: str, sides: Sides) -> Backbone:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return backbone_class(backbone)(backbone, sides)
