"""A recipe on a plan's cohort. Its model is built and called before any training, so a bad setting shows at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from alzray.config.part import Part
from alzray.config.recipe import Recipe
from alzray.digest import digest
from alzray.errors import InputError
from alzray.inputs.frozen import FrozenInput
from alzray.inputs.input import Input, input_kinds
from alzray.inputs.samples import Samples, ScanData, TrainingSet
from alzray.machine import usable_memory
from alzray.models.assets import Assets
from alzray.models.factory import flops_of
from alzray.models.frozen import FrozenBackbone
from alzray.models.own import cause_of
from alzray.models.parts import options_for
from alzray.models.shape import Shape
from alzray.models.starting_weights import Weights, is_frozen, starting_weights
from alzray.plan.fits import Plan
from alzray.training.fitted_model import model_class
from alzray.training.probe import repeatable, summary

T = TypeVar("T")
FROZEN_SHARE = 1 / 8  # of the memory, for one frozen part's outputs: the driver and Ray each hold them


class ModelSize(NamedTuple):
    """What running a model on one sample shows."""

    shape: Shape  # a fold's clinical values may have another width
    flops: int = 0  # of the forward pass
    frozen_flops: int = 0  # its frozen part's share
    frozen_bytes: int = 0  # of that part's outputs
    behaviour: str = ""  # a fingerprint of what the user's parts and loss compute
    backbone_behaviour: str = ""  # the same for their frozen backbone alone, with its code and options
    backbone_parts: tuple[Part, ...] = ()  # of an estimator


class Trial:
    """What a recipe needs of a plan, whatever the fold. Each thing is made when it is first asked for.

    Args:
        recipe: The variant's settings.
        plan: The sweep's.
        shared: What all of the plan's trials have made, so that recipes which differ little share most of it.
        download: Whether weights that this machine lacks may be fetched.
    """

    def __init__(self, recipe: Recipe, plan: Plan, shared: dict[str, Any], download: bool) -> None:
        self.recipe = recipe
        self.plan = plan
        self.shared = shared
        model = recipe.model
        named = (model.parts, model.weights, model.files, recipe.uses_text, recipe.clinical.text_model)
        find = partial(Assets.find, recipe, plan.sweep.path.parent, download=download)
        self.assets = self._once(find, named, recipe.training.own_loss)

    @cached_property
    def behaviour(self) -> str:
        return model_class(self.recipe).try_out(self)

    @cached_property
    def size(self) -> ModelSize:
        recipe = self.recipe
        training = recipe.training
        loss = (training.loss, training.class_weights, bool(training.label_smoothing), bool(training.backbone_lr))
        return self._once(self._measure, recipe.model, recipe.clinical, recipe.image, recipe.control, loss)

    @cached_property
    def inputs(self) -> list[Input]:
        return [
            kind(self.recipe, self.assets).for_cohort(ScanData.of(self.plan.cohort))
            for kind in input_kinds(self.recipe)
        ]

    @property
    def images(self) -> Input:
        return self.inputs[0]

    @cached_property
    def training_images(self) -> Input:
        return model_class(self.recipe).training_images(self)

    @cached_property
    def everyone(self) -> TrainingSet:
        """All of the plan's scans, to make stand-ins from. Nothing that is learnt from them is kept."""
        plan = self.plan
        features = plan.features(self.recipe) if self.recipe.uses_clinical else ()
        task = plan.task.for_training(plan.scans)
        return TrainingSet(ScanData.of(plan.cohort, plan.scans), features, task, seed=0)

    def stand_in(self, one: Input) -> Tensor:
        """Two samples of an input, as a network gets them. A bag is as long as the cohort's longest."""
        cohort = self.plan.cohort
        if one.is_fitted:
            rows = one.stand_in(self.everyone)
        else:
            rows = one.transform(ScanData.of(cohort, cohort.scans.nlargest(1, "slices")))
        return one.tensor(rows[[0, 0]])

    @contextmanager
    def probing(self) -> Iterator[None]:
        """Surrounds what may run the user's code, to check it and to make it repeatable."""
        own = self.assets.own
        with repeatable() if own.parts else nullcontext(), own.checked():  # a built-in model keeps all threads
            yield

    @cached_property
    def pretrained(self) -> Weights:
        """The backbone's starting weights, where its fits do not each draw their own."""
        settings = self.recipe.model
        file = self.assets.weights
        if not file and not is_frozen(settings):
            return {}
        sides = self.images.sides
        with self.probing() if ":" in settings.backbone else nullcontext():
            make = partial(starting_weights, settings, sides, file, self.assets.own)
            return self._once(make, settings.backbone, sides, file, self._backbone_code)

    def size_of_frozen(self, shape: Shape, backbone: nn.Module | None) -> ModelSize:
        """Runs a backbone's frozen part on one sample of noise, if it has one."""
        if not isinstance(backbone, FrozenBackbone):
            return ModelSize(shape)
        images = torch.rand(shape.image, generator=torch.Generator()).view(-1, 1, *backbone.sides)
        with torch.no_grad():
            outputs = backbone.frozen_outputs(images)
        flops = flops_of(backbone.frozen_outputs, images)
        behaviour = self._backbone_code + summary(outputs) if self._backbone_code else ""
        return ModelSize(shape, flops, flops, outputs.nbytes, backbone_behaviour=behaviour)

    @property
    def frozen_excess(self) -> str:
        """By how much the frozen layers' outputs exceed the memory, as a sentence. Empty if they fit."""
        samples = Samples.of(self.plan.cohort.scans, per_slice=self.images.per_slice)
        needed = self.size.frozen_bytes * self.recipe.augmentation.view_count * len(samples.owner) / 2**30
        allowed = FROZEN_SHARE * usable_memory() / 2**30
        if needed <= allowed:
            return ""
        return f"the frozen layers' outputs would take {needed:.1f} GB, and this machine allows {allowed:.1f}."

    def frozen_input(self, fix: str) -> FrozenInput:
        """The frozen layers' outputs, in the images' place. Raises InputError with `fix` if they exceed the memory."""
        if self.frozen_excess:
            raise InputError(f"{self.frozen_excess} {fix}")
        behaviour = self.size.backbone_behaviour
        return FrozenInput(self.recipe, self.assets, source=self.images, weights=self.pretrained, behaviour=behaviour)

    @property
    def _backbone_code(self) -> str:
        """A fingerprint of the code and the options of a user's backbone. Empty for ours."""
        settings = self.recipe.model
        own = self.assets.own
        if settings.backbone not in own.parts:
            return ""
        return digest(own.only([settings.backbone]).digests, options_for("backbone", settings, own))

    def _once(self, make: Callable[[], T], *key: object) -> T:
        name = digest(key)
        if name not in self.shared:
            self.shared[name] = make()
        return self.shared[name]

    def _measure(self) -> ModelSize:
        recipe = self.recipe
        self._refuse_unsuited_slices()
        layout = self.images.layout
        try:
            arguments = [self.stand_in(one) for one in self.inputs]
            image, clinical = (batch.shape[1:] for batch in arguments)
            is_padded = recipe.image.input == "bag" and self.plan.cohort.scans["slices"].nunique() > 1
            shape = Shape(self.plan.task.outputs, image[-1], clinical[-1], image, is_padded)
            return model_class(recipe)(self.everyone.task, self.inputs, shape).measure(self, arguments)
        except InputError:
            raise
        except Exception as error:  # from timm or a weights file
            size = f"on {layout.grid}" if layout else f"at {recipe.image.size} px"
            raise InputError(
                f"{recipe.model.backbone} does not run with these weights {size}. {cause_of(error)}"
            ) from None

    def _refuse_unsuited_slices(self) -> None:
        """A model with a weight for each place needs slices in which a place means one thing."""
        backbone = self.recipe.model.stock_backbone
        cohort = self.plan.cohort
        if len(set(cohort.slice_planes)) > 1:
            if backbone == "voxels" and self.recipe.image.input == "slice":
                raise InputError("`voxels` would average slices of different planes. Set image.input to bag or volume.")
            if backbone == "grey_matter":
                raise InputError(
                    "`grey_matter` has one map for all slices. Name one plane in the cohort file's `slices`."
                )
        if backbone == "grey_matter" and cohort.volumes and cohort.volumes.scale not in ("t1", "per_scan"):
            raise InputError(
                "`grey_matter` finds tissue by its brightness, and these aligned volumes keep their own. Use `voxels`, "
                "or for T1 scans set `brightness: per_scan` in the cohort file."
            )
