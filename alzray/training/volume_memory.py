"""Refuse volumes and bags that memory cannot hold, before any is decoded, and say what would fit."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress

import torch
from torch import Tensor, nn

from alzray.cohort.images.layout import VolumeLayout
from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.inputs.samples import ScanData
from alzray.inputs.volume import volumes_of
from alzray.machine import gpu_properties, usable_memory
from alzray.models.factory import build_model
from alzray.models.frozen import has_fixed_frozen_outputs
from alzray.models.shape import Shape
from alzray.training.input_builder import InputBuilder
from alzray.training.probe import MOST_BYTES

DATA_SHARE = 0.25  # of the memory. The volumes lie in Ray's object store, which gets 30%
STEP_SHARE = 0.6  # of a machine's or a card's memory, beside the volumes
BACKWARD = 1.5  # a step's peak, over the activations that it keeps
AUGMENTATION_BYTES = 28  # a voxel, for the batch's copies and its sampling grid
ESTIMATOR_BYTES = 32  # a voxel of a scan, for the copies of its matrix in float64
PROBE_SIDE = 64
SMALL_STEP = 2**30  # a step that would be no larger even at MOST_BYTES is not measured


def refuse_too_large(recipe: Recipe, builder: InputBuilder, *, trains_here: bool) -> None:
    """On a cluster this machine's memory says nothing of a step, so only the volumes are checked."""
    batch = _batch(recipe, builder)
    sample = _sample_bytes(recipe, builder) if trains_here else 0
    limit = math.inf
    if sample:
        device, limit, share = _room(recipe)
        sample *= share
    samples = "bags of slices"
    fixes = ["a smaller `image.size`"]
    if recipe.uses_volumes:
        layout = _layout(recipe, builder, recipe.image.resolution)
        scans = len(builder.plan.cohort.scans)
        data_limit = DATA_SHARE * usable_memory()

        def fits(other: VolumeLayout) -> bool:
            step = batch * sample * other.grid.voxels / layout.grid.voxels
            return scans * other.bytes_per_volume <= data_limit and step <= limit

        if fits(layout):
            return
        samples = f"volumes of {layout.grid}"
        fixes = [*_coarser(recipe, builder, layout, fits), "a smaller `image.crop`"]
        if (needed := scans * layout.bytes_per_volume) > data_limit:
            raise InputError(
                f"{scans:,} {samples} would take {_size(needed)}, and this machine allows {_size(data_limit)} for "
                f"them. Set {', or '.join(fixes)}."
            )
    if batch * sample > limit:
        work = "fitting the estimator" if recipe.model.estimator else "a training step"
        if not recipe.model.estimator and limit // sample >= 2 * recipe.training.workers:
            fixes.insert(-1, f"`training.batch_size: {limit // sample:.0f}`")
        raise InputError(
            f"{work} on {batch:,} {samples} would take about {_size(batch * sample)}, and this {device} allows "
            f"{_size(limit)}. Set {', or '.join(fixes)}."
        )


def step_bytes(recipe: Recipe, builder: InputBuilder) -> float:
    """What volumes or bags add to the memory of a worker on a CPU."""
    return _batch(recipe, builder) * _sample_bytes(recipe, builder) / recipe.training.workers


def _room(recipe: Recipe) -> tuple[str, float, float]:
    """Where a step runs, the bytes that it may take there, and the share of its float32 activations that it holds."""
    cards = not recipe.model.estimator and gpu_properties()
    if not cards:
        return "machine", STEP_SHARE * usable_memory(), 1
    share = 1 / recipe.training.workers  # each has its own card
    if recipe.training.precision == "auto" and all(card.major >= 8 for card in cards):  # earlier ones lack bfloat16
        share /= 2
    return "GPU", STEP_SHARE * min(card.total_memory for card in cards), share


def _layout(recipe: Recipe, builder: InputBuilder, resolution: float | None) -> VolumeLayout:
    return volumes_of(ScanData.of(builder.plan.cohort)).layout(resolution, recipe.image.crop)


def _batch(recipe: Recipe, builder: InputBuilder) -> int:
    scans = len(builder.plan.scans)
    return scans if recipe.model.estimator else min(scans, recipe.training.batch_size)


def _coarser(
    recipe: Recipe, builder: InputBuilder, layout: VolumeLayout, fits: Callable[[VolumeLayout], bool]
) -> list[str]:
    """The finest resolution that fits, in half millimetres, if there is one."""
    for halves in range(math.floor(2 * min(layout.grid.spacing)) + 1, 65):
        if fits(coarser := _layout(recipe, builder, halves / 2)):
            return [f"`image.resolution: {halves / 2:g}`, which gives {coarser.grid}"]
    return []


def _sample_bytes(recipe: Recipe, builder: InputBuilder) -> float:
    """What one volume or bag takes of a step. It is measured on a small one, since the real one may not fit."""
    if recipe.uses_volumes:
        image = (1, *_layout(recipe, builder, recipe.image.resolution).grid.shape)
        small = tuple(min(side, PROBE_SIDE) for side in image)
        if recipe.model.estimator:
            return ESTIMATOR_BYTES * math.prod(image) if recipe.model.backbone == "voxels" else 0
    elif recipe.image.input == "bag" and recipe.uses_images and not recipe.model.estimator:
        if has_fixed_frozen_outputs(recipe):  # frozen layers that run once leave a step little to hold
            return 0
        small = (2, 1, recipe.image.size, recipe.image.size)
        image = (int(builder.plan.cohort.scans["slices"].max()), *small[1:])
    else:
        return 0
    voxels = math.prod(image)
    if _batch(recipe, builder) * voxels * MOST_BYTES < min(SMALL_STEP, usable_memory() / 8):
        return 0
    for tried in (small, image):  # a user's network may take no other size than the real one
        with suppress(Exception):  # trying the model out, which follows, reports it
            activations = _activation_bytes(recipe, builder, tried) / math.prod(tried)
            return voxels * (BACKWARD * activations + AUGMENTATION_BYTES)
    return 0


def _activation_bytes(recipe: Recipe, builder: InputBuilder, image: tuple[int, ...]) -> float:
    """What a sample keeps for the backward pass or, with frozen layers, the most that it holds on its way."""
    own = builder.assets(recipe).own
    clinical = builder.clinical_stand_in(recipe)
    shape = Shape(builder.plan.task.outputs, image[-1], clinical.shape[-1], image)
    kept = {}
    outputs = [0]

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    def note(module: nn.Module, arguments: object, output: object) -> None:
        if isinstance(output, Tensor):
            outputs.append(output.nbytes)

    with own.checked() if own else nullcontext(), torch.random.fork_rng(devices=[]):
        model = build_model(recipe, shape, own=own).train()
        for module in model.modules():
            module.register_forward_hook(note)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            model(torch.ones(len(clinical), *shape.image), clinical)
    for weight in model.parameters():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    return max(sum(kept.values()), 2 * max(outputs)) / len(clinical)


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GB"
