"""Build and call a recipe's model before any training, so that a bad setting shows at once."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from alzray.cohort.cohort import Cohort
from alzray.config.part import Part
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.samples import TrainingSet
from alzray.models.assets import PretrainedAssets
from alzray.models.description import backbone_parts
from alzray.models.factory import build_model, count_flops, flops_of
from alzray.models.frozen import FrozenBackbone
from alzray.models.own import OwnCode
from alzray.models.shape import Shape, sides_of
from alzray.models.starting_weights import Weights, make_backbone
from alzray.training.loss import TrainingLoss
from alzray.training.optimizer import backbone_weights
from alzray.training.probe import probe_network, repeatable, summary


@dataclass(frozen=True)
class ModelSize:
    """For one sample."""

    flops: int  # of the forward pass
    frozen_flops: int = 0  # its frozen part's share
    frozen_bytes: int = 0  # of that part's outputs
    behaviour: str = ""  # a fingerprint of what the user's network and loss compute
    backbone_parts: tuple[Part, ...] = ()  # of an estimator


def refuse_unsuited_slices(recipe: Recipe, cohort: Cohort) -> None:
    """A model with a weight for each place needs slices in which a place means one thing."""
    backbone = None if recipe.model.network else recipe.model.backbone
    if len(set(cohort.slice_planes)) > 1:
        if backbone == "voxels" and recipe.image.input == "slice":
            raise InputError("`voxels` would average slices of different planes. Set image.input to bag or volume.")
        if backbone == "grey_matter":
            raise InputError("`grey_matter` has one map for all slices. Name one plane in the cohort file's `slices`.")
    if backbone == "grey_matter" and cohort.volumes and cohort.volumes.scale not in ("t1", "per_scan"):
        raise InputError(
            "`grey_matter` finds tissue by its brightness, and these aligned volumes keep their own. Use `voxels`, or "
            "for T1 scans set `brightness: per_scan` in the cohort file."
        )


def try_out_model(
    recipe: Recipe,
    shape: Shape,
    pretrained: Weights | None,
    assets: PretrainedAssets,
    arguments: Sequence[Tensor],
    train: TrainingSet,
) -> ModelSize:
    """`arguments` hold two samples."""
    images = arguments[0][0] if recipe.image.input == "bag" else arguments[0][:1]  # those of one sample
    if recipe.model.estimator and recipe.model.backbone == "voxels":
        return ModelSize(0, frozen_bytes=images.nbytes)
    if recipe.model.estimator:  # only its backbone is tried here
        backbone = make_backbone(recipe, sides_of(recipe, shape.image), pretrained)
        frozen = _size(backbone, sys.maxsize, images)
        return replace(frozen, flops=frozen.frozen_flops, backbone_parts=tuple(backbone_parts(backbone, recipe.model)))
    behaviour = ""
    with _probing(assets.own):
        model = build_model(recipe, shape, pretrained, assets.own)
        flops = count_flops(model, *arguments)
        with torch.no_grad():
            outputs = model(*arguments)
        if getattr(outputs, "shape", None) != (2, shape.classes):
            raise InputError(f"{recipe.model.network} must return logits of the shape (batch, {shape.classes}).")
        if assets.own:
            behaviour = probe_network(model, assets.own.path, arguments)
    if recipe.training.backbone_lr:
        backbone_weights(model)
    with _probing(assets.own_loss):
        loss = TrainingLoss(recipe.training, train.task, train.targets, outputs.device, assets.own_loss)
        logits = torch.randn(len(train.targets), shape.classes, generator=torch.Generator())
        total = loss.summed(logits, torch.from_numpy(train.targets))
    if assets.own_loss:
        behaviour += summary(total.detach())
    return replace(_size(getattr(model, "backbone", None), flops, images), behaviour=behaviour)


@contextmanager
def _probing(own: OwnCode | None) -> Iterator[None]:
    if not own:  # a built-in model keeps all threads
        yield
        return
    with repeatable(), own.checked():
        yield


def _size(backbone: nn.Module | None, flops: int, images: Tensor) -> ModelSize:
    if not isinstance(backbone, FrozenBackbone):
        return ModelSize(flops)
    with torch.no_grad():
        outputs = backbone.frozen_outputs(images)
    return ModelSize(flops, min(flops, flops_of(backbone.frozen_outputs, images)), outputs.nbytes)
