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
from alzray.machine import gpu_memory, usable_memory
from alzray.models.factory import build_model
from alzray.models.frozen import has_fixed_frozen_outputs
from alzray.models.shape import Shape
from alzray.training.input_builder import InputBuilder

DATA_SHARE = 0.25  # of the memory. The volumes lie in Ray's object store, which gets 30%
STEP_SHARE = 0.6  # of a machine's or a card's memory, beside the volumes
BACKWARD = 1.5  # a step's peak, over the activations that it keeps
AUGMENTATION_BYTES = 28  # a voxel, for the batch's copies and its sampling grid
ESTIMATOR_BYTES = 32  # a voxel of a scan, for the copies of its matrix in float64
PROBE_SIDE = 64
# No usual network needs more for a voxel, so a step that would be small even then is not measured.
MOST_BYTES = 2000
SMALL_STEP = 2**30


def refuse_too_large(recipe: Recipe, builder: InputBuilder, *, trains_here: bool) -> None:
    """On a cluster this machine's memory says nothing of a step, so only the volumes are checked."""
    if recipe.image.input == "bag" and trains_here:
        _refuse_large_bags(recipe, builder)
    if not recipe.uses_volumes:
        return
    layout = _layout(recipe, builder, recipe.image.resolution)
    scans = len(builder.plan.cohort.scans)
    card = gpu_memory() if trains_here and not recipe.model.estimator else None
    data_limit = DATA_SHARE * usable_memory()
    step_limit = STEP_SHARE * (card or usable_memory()) if trains_here else math.inf
    per_voxel = _bytes_per_voxel(recipe, builder, layout) if trains_here else 0
    if card:  # each worker has its own card, and keeps its activations in half precision
        per_voxel /= recipe.training.workers * (2 if recipe.training.precision == "auto" else 1)
    batch = _batch(recipe, builder)

    def fits(other: VolumeLayout) -> bool:
        return scans * other.bytes_per_volume <= data_limit and batch * other.grid.voxels * per_voxel <= step_limit

    if fits(layout):
        return
    fixes = _coarser(recipe, builder, layout, fits)
    if (needed := scans * layout.bytes_per_volume) > data_limit:
        problem = f"{scans:,} volumes of {layout.grid} would take {_size(needed)}"
        limit = f"this machine allows {_size(data_limit)} for them"
    else:
        sample = layout.grid.voxels * per_voxel
        work = "fitting the estimator" if recipe.model.estimator else "a training step"
        problem = f"{work} on {batch:,} volumes of {layout.grid} would take about {_size(batch * sample)}"
        limit = f"this {'GPU' if card else 'machine'} allows {_size(step_limit)}"
        if not recipe.model.estimator and step_limit // sample >= 2 * recipe.training.workers:
            fixes.append(f"`training.batch_size: {step_limit // sample:.0f}`")
    raise InputError(f"{problem}, and {limit}. Set {', or '.join([*fixes, 'a smaller `image.crop`'])}.")


def step_bytes(recipe: Recipe, builder: InputBuilder) -> float:
    """What volumes or bags add to the memory of a worker on a CPU."""
    if recipe.image.input == "bag":
        return _batch(recipe, builder) * _bytes_per_bag(recipe, builder) / recipe.training.workers
    if not recipe.uses_volumes:
        return 0
    layout = _layout(recipe, builder, recipe.image.resolution)
    voxels = _batch(recipe, builder) * layout.grid.voxels / recipe.training.workers
    return voxels * _bytes_per_voxel(recipe, builder, layout)


def _refuse_large_bags(recipe: Recipe, builder: InputBuilder) -> None:
    card = gpu_memory()
    limit = STEP_SHARE * (card or usable_memory())
    bag = _bytes_per_bag(recipe, builder)
    if card:
        bag /= recipe.training.workers * (2 if recipe.training.precision == "auto" else 1)
    if (batch := _batch(recipe, builder)) * bag <= limit:
        return
    fixes = ["a smaller `image.size`"]
    if limit // bag >= 2 * recipe.training.workers:
        fixes.insert(0, f"`training.batch_size: {limit // bag:.0f}`")
    raise InputError(
        f"a training step on {batch:,} bags of slices would take about {_size(batch * bag)}, and this "
        f"{'GPU' if card else 'machine'} allows {_size(limit)}. Set {', or '.join(fixes)}."
    )


def _bytes_per_bag(recipe: Recipe, builder: InputBuilder) -> float:
    """It is measured on a bag of two slices. Frozen layers that run once leave a step little to hold."""
    if not recipe.uses_images or recipe.model.estimator or has_fixed_frozen_outputs(recipe):
        return 0
    size = recipe.image.size
    slices = int(builder.plan.cohort.scans["slices"].max())
    if _batch(recipe, builder) * slices * size**2 * MOST_BYTES < min(SMALL_STEP, usable_memory() / 8):
        return 0
    for count in (2, slices):  # a user's network may take no other number than the real one
        with suppress(Exception):  # trying the model out, which follows, reports it
            return BACKWARD * _activation_bytes(recipe, builder, (count, 1, size, size)) / count * slices
    return 0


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


def _bytes_per_voxel(recipe: Recipe, builder: InputBuilder, layout: VolumeLayout) -> float:
    """For one sample of a step. It is measured on a small volume, since the real one may not fit."""
    if recipe.model.estimator:
        return ESTIMATOR_BYTES if recipe.model.backbone == "voxels" else 0
    if _batch(recipe, builder) * layout.grid.voxels * MOST_BYTES < min(SMALL_STEP, usable_memory() / 8):
        return 0
    small = tuple(min(side, PROBE_SIDE) for side in layout.grid.shape)
    for sides in (small, layout.grid.shape):  # a user's network may take no other size than the real one
        with suppress(Exception):  # trying the model out, which follows, reports it
            return BACKWARD * _activation_bytes(recipe, builder, (1, *sides)) / math.prod(sides) + AUGMENTATION_BYTES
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
