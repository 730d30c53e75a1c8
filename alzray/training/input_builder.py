"""A Fit → its FitInputs. What fits share is made once: pretrained weights, folds, and each input's arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import torch

from alzray.config.recipe import NO_AUGMENTATION, Recipe
from alzray.digest import digest
from alzray.errors import InputError
from alzray.inputs.frozen import FrozenCache, FrozenInput, FrozenVolumeInput, view_count
from alzray.inputs.frozen_bag import FrozenBagInput
from alzray.inputs.input import CLINICAL, IMAGES, Input, has_sample_per_slice, input_kinds
from alzray.inputs.samples import Samples, ScanData, TrainingSet
from alzray.machine import usable_memory
from alzray.models.assets import PretrainedAssets
from alzray.models.frozen import has_fixed_frozen_outputs, is_frozen
from alzray.models.shape import Shape, sides_of
from alzray.models.starting_weights import Weights, starting_weights
from alzray.plan.code import code_digest, modules_borrowed_by
from alzray.plan.fits import SCAN_COLUMNS, Fit, Plan
from alzray.runs.folder import RunFolder
from alzray.training.fit_inputs import TARGET, FitInputs, SampleArray, SampleSet
from alzray.training.metadata import network_metadata
from alzray.training.refit import refit_epochs
from alzray.training.roles import Roles, roles_of, with_given_images
from alzray.training.try_out import ModelSize, refuse_unsuited_slices, try_out_model

# Beyond these, the arrays that were used longest ago are made again when they are needed.
KEPT_FITTED_BYTES = 2 * 2**30
KEPT_SHARED_ARRAYS = 4
FROZEN_SHARE = 1 / 8  # of the memory, for one frozen part's outputs: the driver and Ray each hold them
BEHAVIOUR = "your code's outputs"
FROZEN_INPUTS = {"slice": FrozenInput, "bag": FrozenBagInput, "volume": FrozenVolumeInput}


@dataclass(frozen=True, eq=False)
class Fold:
    key: str
    roles: Roles
    roles_by_input: dict[str, Roles]
    train: TrainingSet
    targets: list[SampleArray]  # for each role
    held_out_rows: pd.DataFrame


@dataclass(frozen=True, eq=False)
class BuiltInput:
    input: Input  # fitted, if it is of a kind that learns
    arrays: list[SampleArray]  # for each role


class InputBuilder:
    def __init__(self, plan: Plan, run: RunFolder) -> None:
        self.plan = plan
        self.run = run
        self._starting_weights = cache(starting_weights)
        self._kinds: dict[str, list[type[Input]]] = {}
        self._assets: dict[str, PretrainedAssets] = {}
        self._sizes: dict[str, ModelSize] = {}
        self._behaviours: dict[str, str] = {}
        self._folds: dict[str, Fold] = {}
        self._fitted: dict[str, BuiltInput] = {}
        self._shared: dict[str, np.ndarray] = {}

    def build(self, fit: Fit, pause_after: int | None = None, compile: bool = False) -> FitInputs:
        assert fit.recipe, "baselines are fitted without a worker"
        recipe = fit.recipe
        split = fit.split
        assets = self.assets(recipe)
        unfitted = self._training_inputs(recipe)
        fold = self._fold(fit, recipe, has_sample_per_slice(unfitted))
        built = [self._fit(one, fold) if one.is_fitted else self._share(one, fold) for one in unfitted]
        inputs = tuple(one.input for one in built)
        train, validation, held_out = (
            SampleSet({one.input.name: one.arrays[role] for one in built} | {TARGET: targets})
            for role, targets in enumerate(fold.targets)
        )
        shape = self._shape(inputs, [train.arrays[one.name].values for one in inputs])
        is_refit = split.kind == "test"
        folds = [done for key in fit.after if (done := self.run.fit(key).done())]
        epochs = recipe.training.epochs
        if folds and not pause_after:
            epochs = refit_epochs([done.best_epoch for done in folds])
        return FitInputs(
            key=fit.key,
            configuration=fit.configuration,
            split=split.kind,
            run=self.run,
            recipe=recipe,
            task=fold.train.task,
            inputs=inputs,
            shape=shape,
            entropy=(split.seed, ("cv", "test", "inner").index(split.kind), split.fold),
            epochs=epochs,
            monitor="accuracy" if fit.protocol == "paper" else "loss",
            train=train,
            validation=validation,
            held_out=held_out,
            held_out_rows=fold.held_out_rows,
            train_subjects=fold.roles.train.scans["subject"].factorize()[0],
            pretrained=self._pretrained(recipe, shape),
            own=assets.own,
            own_loss=assets.own_loss,
            flops=self._size(recipe).flops,
            backbone_parts=self._size(recipe).backbone_parts,
            votes=next((one.state.votes for one in inputs if one.state.votes is not None), None),
            metadata=network_metadata(recipe, shape, inputs, assets) if is_refit else None,
            pause_after=pause_after,
            compile=compile,
            # The papers' validation set is the held-out fold.
            calibrates=recipe.training.calibrate and fit.protocol == "strict",
            slope_of_folds=geometric_mean(done.slope for done in folds) if folds else None,
        )

    def assets(self, recipe: Recipe, download: bool = True) -> PretrainedAssets:
        model = recipe.model
        text_model = recipe.clinical.text_model if recipe.uses_text else None
        key = digest(
            model.backbone,
            model.weights,
            model.network,
            model.estimator,
            model.files,
            text_model,
            recipe.training.own_loss,
        )
        if key not in self._assets:
            code_folders = [self.plan.sweep.path.parent, Path()]
            self._assets[key] = PretrainedAssets.find(recipe, code_folders, download=download)
        return self._assets[key]

    def fingerprints(self, recipe: Recipe, download: bool = True) -> dict[str, str]:
        """Of what a recipe takes from outside the sweep file."""
        assets = self.assets(recipe, download)
        fingerprints = dict(assets.fingerprints)
        fingerprints["input code"] = code_digest(kind.__module__ for kind in self._input_kinds(recipe))
        own_sources = [source for own in (assets.own, assets.own_loss) if own for source in own.sources]
        if borrowed := modules_borrowed_by(own_sources):
            fingerprints["code that yours imports"] = code_digest(borrowed)
        estimator = recipe.model.estimator or ""
        if ":" in estimator and not estimator.startswith("sklearn."):  # scikit-learn's version is no part of a key
            fingerprints[BEHAVIOUR] = self.try_out_estimator(recipe)
        elif own_sources:
            fingerprints[BEHAVIOUR] = self._size(recipe).behaviour
        return fingerprints

    def try_out(self, recipe: Recipe) -> int:
        """Show a bad setting before any training. Returns the FLOPs of the forward pass that a sample costs a step."""
        size = self._size(recipe)
        return size.flops - size.frozen_flops if self._reads_frozen_outputs(recipe) else size.flops

    def try_out_estimator(self, recipe: Recipe) -> str:
        """The same for an estimator. Returns a fingerprint of its predictions."""
        from alzray.training.run_estimator import try_out_estimator

        key = digest(recipe)
        if key not in self._behaviours:
            width = self.frozen_width(recipe)
            self._behaviours[key] = try_out_estimator(recipe, self.plan, self.assets(recipe).own, width)
        return self._behaviours[key]

    def clinical_stand_in(self, recipe: Recipe) -> torch.Tensor:
        """Two samples, as the network gets them."""
        (clinical,) = (one for one in self._inputs(recipe) if one.name == CLINICAL)
        return clinical.decode(torch.from_numpy(clinical.stand_in(self._everyone(recipe))[[0, 0]]))

    def frozen_width(self, recipe: Recipe) -> int:
        """How many numbers the frozen part gives for a sample, or with `voxels` how many the sample has."""
        return self._size(recipe).frozen_bytes // np.dtype(np.float32).itemsize

    def frozen_caches(self, recipes: Iterable[Recipe]) -> list[FrozenCache]:
        """Those that the recipes' fits will read, each once."""
        frozen = (one for recipe in recipes for one in self._training_inputs(recipe) if isinstance(one, FrozenInput))
        distinct = {digest(one.key()): one for one in frozen}
        return [one.cache(self._data(self.plan.cohort.scans)) for one in distinct.values()]

    def expected_samples(self, fit: Fit) -> int:
        """Roughly how many a fit trains on. It is the same for all of a variant's fits."""
        if not fit.recipe:
            return 0
        training = fit.recipe.training
        epochs = min(training.epochs, 1.5 * (training.patience or training.epochs))
        return round(epochs * self.epoch_samples(fit.recipe))

    def epoch_samples(self, recipe: Recipe) -> float:
        training = recipe.training
        scans = self.plan.scans
        slices = scans["slices"].to_numpy().clip(1, training.slices_per_scan).sum()
        samples = slices if has_sample_per_slice(self._inputs(recipe)) else len(scans)
        return float(training.fraction * len(self.plan.splits[0].train) * samples / len(self.plan.first_scans))

    def cost(self, fit: Fit) -> int:
        """Roughly, in FLOPs of the forward pass."""
        return self.expected_samples(fit) * self.try_out(fit.recipe) if fit.recipe else 0

    def _size(self, recipe: Recipe) -> ModelSize:
        training = recipe.training
        loss = (training.loss, training.class_weights, bool(training.label_smoothing))
        key = digest(recipe.model, recipe.clinical, recipe.image, recipe.control, loss, bool(training.backbone_lr))
        if key in self._sizes:
            return self._sizes[key]
        refuse_unsuited_slices(recipe, self.plan.cohort)
        inputs = self._inputs(recipe)
        everyone = self._everyone(recipe)
        try:
            rows = [one.stand_in(everyone)[[0, 0]] for one in inputs]
            arguments = [one.decode(torch.from_numpy(pair)) for one, pair in zip(inputs, rows, strict=True)]
            shape = self._shape(inputs, rows)
            pretrained = self._pretrained(recipe, shape)
            self._sizes[key] = try_out_model(recipe, shape, pretrained, self.assets(recipe), arguments, everyone)
        except InputError:
            raise
        except Exception as error:  # from timm or a weights file
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            name = recipe.model.network or recipe.model.backbone
            layout = inputs[0].state.layout
            size = f"on {layout.grid}" if layout else f"at {recipe.image.size} px"
            raise InputError(f"{name} does not run with these weights {size}. {cause}") from None
        return self._sizes[key]

    def _everyone(self, recipe: Recipe) -> TrainingSet:
        """For trying a model out. Nothing that is learnt from it is kept."""
        features = self.plan.features(recipe) if recipe.uses_clinical else ()
        task = self.plan.task.for_training(self.plan.scans["label"])
        return TrainingSet(self._data(self.plan.scans), features, task, seed=0)

    def _pretrained(self, recipe: Recipe, shape: Shape) -> Weights | None:
        file = self.assets(recipe).weights
        if not file and not is_frozen(recipe):
            return None
        return self._starting_weights(recipe.model.backbone, sides_of(recipe, shape.image), file)

    def _reads_frozen_outputs(self, recipe: Recipe) -> bool:
        """Outputs that memory cannot hold are computed at each step, which gives the same answer."""
        if not has_fixed_frozen_outputs(recipe):
            return False
        if recipe.image.input == "slice" and not has_sample_per_slice(self._inputs(recipe)):
            if recipe.model.estimator:
                raise InputError("an estimator reads a frozen backbone's features of slices, and this input has none.")
            return False
        views = view_count(recipe)
        samples = Samples.of(self.plan.cohort.scans, per_slice=recipe.image.input == "slice")
        needed = self._size(recipe).frozen_bytes * views * len(samples)
        allowed = FROZEN_SHARE * usable_memory()
        if needed > allowed and (views > 1 or recipe.model.estimator):
            smaller = "raise image.resolution" if recipe.uses_volumes else "lower image.size"
            fix = f"Freeze more layers, {smaller}, or set augmentation.views to null."
            if recipe.model.estimator:
                fix = f"{smaller.capitalize()}." if recipe.model.backbone == "voxels" else "Use a narrower backbone."
            raise InputError(
                f"the frozen layers' outputs would take {needed / 2**30:.1f} GB, and this machine allows "
                f"{allowed / 2**30:.1f}. {fix}"
            )
        return bool(needed <= allowed)

    def _training_inputs(self, recipe: Recipe) -> list[Input]:
        inputs = self._inputs(recipe)
        if self._reads_frozen_outputs(recipe):
            frozen = FROZEN_INPUTS[recipe.image.input]
            return [frozen(recipe, one.assets, one.state) if one.name == IMAGES else one for one in inputs]
        if recipe.augmentation.views == 0 and is_frozen(recipe):
            return self._inputs(recipe.model_copy(update={"augmentation": NO_AUGMENTATION}))
        return inputs

    def _inputs(self, recipe: Recipe) -> list[Input]:
        cohort = ScanData.of(self.plan.cohort)
        return [kind(recipe, self.assets(recipe)).for_cohort(cohort) for kind in self._input_kinds(recipe)]

    def _input_kinds(self, recipe: Recipe) -> list[type[Input]]:
        key = recipe.model_dump_json()
        if key not in self._kinds:
            self._kinds[key] = input_kinds(recipe)
        return self._kinds[key]

    def _shape(self, inputs: Sequence[Input], arrays: Sequence[np.ndarray]) -> Shape:
        shapes = {one.name: one.shape(array) for one, array in zip(inputs, arrays, strict=True)}
        is_padded = inputs[0].recipe.image.input == "bag" and self.plan.cohort.scans["slices"].nunique() > 1
        return Shape(self.plan.task.outputs, shapes[IMAGES][-1], shapes[CLINICAL][-1], shapes[IMAGES], is_padded)

    def _data(self, scans: pd.DataFrame) -> ScanData:
        return ScanData.of(self.plan.cohort, scans[scans.columns.intersection(SCAN_COLUMNS)])

    def _fold(self, fit: Fit, recipe: Recipe, per_slice: bool) -> Fold:
        dealing = (recipe.control, recipe.image.given, bool(recipe.model.estimator), per_slice)
        key = digest(fit.split.fingerprint, fit.features, dealing)
        if key not in self._folds:
            roles = roles_of(fit, self.plan.scans, per_slice=per_slice)
            task = self.plan.task.for_training(roles.train.scans["label"])
            train = TrainingSet(self._data(roles.train.scans), fit.features, task, fit.split.seed)
            targets = [SampleArray(task.targets(role.scans["label"]), role.owner) for role in roles]
            by_input = {IMAGES: with_given_images(roles, fit, self.plan.scans), CLINICAL: roles}
            self._folds[key] = Fold(key, roles, by_input, train, targets, roles.held_out.table())
        return self._folds[key]

    def _fit(self, unfitted: Input, fold: Fold) -> BuiltInput:
        key = digest(fold.key, type(unfitted), unfitted.key())
        if key not in self._fitted:
            fitted = unfitted.fit(fold.train)
            arrays = [self._array_of(fitted, role) for role in fold.roles_by_input[unfitted.name]]
            while sum(one.values.nbytes for kept in self._fitted.values() for one in kept.arrays) > KEPT_FITTED_BYTES:
                del self._fitted[next(iter(self._fitted))]
            self._fitted[key] = BuiltInput(fitted, arrays)
        kept = self._fitted[key]
        # It may have been fitted for another variant, whose augmentation is not this one's.
        return BuiltInput(type(unfitted)(unfitted.recipe, unfitted.assets, kept.input.state), kept.arrays)

    def _array_of(self, fitted: Input, samples: Samples) -> SampleArray:
        values = fitted.transform(self._data(samples.scans))
        return SampleArray(values, samples.rows_in(samples.scans, per_slice=fitted.per_slice))

    def _share(self, shared: Input, fold: Fold) -> BuiltInput:
        scans = self.plan.cohort.scans
        key = digest(self.plan.cohort.fingerprint, type(shared), shared.key())
        values = self._shared.pop(key) if key in self._shared else shared.transform(self._data(scans))
        self._shared[key] = values
        if len(self._shared) > KEPT_SHARED_ARRAYS:
            del self._shared[next(iter(self._shared))]
        rows = [role.rows_in(scans, per_slice=shared.per_slice) for role in fold.roles_by_input[shared.name]]
        return BuiltInput(shared, [SampleArray(values, own, key) for own in rows])
