"""A Fit → its FitInputs. What fits share is made once: pretrained weights, folds, and each input's arrays."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import numpy as np
import pandas as pd

from alzray.config.recipe import Recipe
from alzray.digest import digest
from alzray.inputs.cached import CachedStep
from alzray.inputs.corrections import Corrections
from alzray.inputs.frozen import FrozenInput
from alzray.inputs.input import (
    CLINICAL,
    IMAGES,
    Input,
    has_sample_per_slice,
    image_inputs,
    inputs_of,
    with_sample_counts,
)
from alzray.inputs.samples import ScanData, TrainingSet
from alzray.inputs.table import TableInput
from alzray.models.assets import Assets
from alzray.plan.code import code_digest, modules_borrowed_by
from alzray.plan.covariates import Covariates
from alzray.plan.fits import Fit, Plan
from alzray.runs.folder import RunFolder
from alzray.tasks.task import Task
from alzray.training.fit_inputs import TARGET, FitInputs, SampleArray, SampleSet
from alzray.training.fitted_model import model_class
from alzray.training.refit import refit_epochs
from alzray.training.roles import Roles, needs_validation_scores, roles_of, with_given_images
from alzray.training.try_out import Memo, Trial

# Beyond these, the arrays that were used longest ago are made again when they are needed.
KEPT_FITTED_BYTES = 2 * 2**30
KEPT_SHARED_ARRAYS = 4
OWN_OUTPUTS = "your code's outputs"  # a part of the key

Built = tuple[Input, list[SampleArray]]  # an input, fitted if it learns, and its array for each role


class Fold:
    """A fit's samples by role, which all variants with the same subjects and features share."""

    def __init__(self, fit: Fit, plan: Plan, inputs: list[Input], *, validates: bool, covariates: Covariates) -> None:
        cohort = ScanData.of(plan.cohort)
        slices = with_sample_counts(inputs, cohort)["slices"]
        self.roles = roles = roles_of(
            fit, plan, per_slice=has_sample_per_slice(inputs), validates=validates, slices=slices
        )
        scans = roles.train.scans
        task = plan.task.for_training(scans)
        self.dealt = {  # by array, where its samples lie elsewhere than in their own scans' rows
            one.array_name: with_given_images(
                roles, fit, one.recipe.image.given, cohort.image(name).scans[["first_slice", "slices"]], plan.scans
            )
            for name, one in image_inputs(inputs).items()
            if name or one.recipe.image.given != "own"
        }
        self.covariates = covariates
        self.with_sites = [ScanData.of(plan.cohort, plan.scans.loc[role.scans.index]) for role in roles]
        self.corrections = Corrections.fit(fit.features, self.with_sites[0], covariates)
        self.data = self.corrections.table(cohort)
        self.train = TrainingSet(self.data._replace(scans=scans), fit.features, task, fit.split.seed)
        self.targets = [SampleArray(task.targets(role.scans), role.owner) for role in roles]
        self.held_out_rows = roles.held_out.table(task)

    def samples_of(self, one: Input) -> Roles:
        return self.dealt.get(one.array_name, self.roles)

    def correct_images(self, built: list[Built]) -> Corrections:
        """Replaces each role's frozen features by corrected ones. Returns the corrections, with those of these."""
        corrections = self.corrections
        roles = self.roles  # a subject's covariates are their own, whoever's image they are given
        for one, arrays in built:
            if one.name == IMAGES and one.recipe.corrects_images:
                values, rows, _ = arrays[0]
                train = self.with_sites[0]
                corrections = corrections.with_image(one.image, values[rows], roles[0].owner, train, self.covariates)
                for place, data in enumerate(self.with_sites):
                    factors = corrections.image_factors(one.image, data)
                    arrays[place] = arrays[place].corrected(factors, roles[place].owner)
        return corrections


class InputBuilder:
    def __init__(self, plan: Plan, run: RunFolder) -> None:
        self.plan = plan
        self.run = run
        self._cohort = ScanData.of(plan.cohort, plan.cohort.scans.filter(plan.scan_columns))
        self._made = Memo()
        self._fitted: dict[str, Built] = {}
        self._shared: dict[str, np.ndarray] = {}

    def build(
        self, fit: Fit, pause_after: int | None = None, compile: bool = False, *, validates: bool = False
    ) -> FitInputs:
        """With `validates`, a model without epochs keeps its validation set apart too."""
        assert fit.recipe, "baselines are fitted without a worker"
        recipe = fit.recipe
        split = fit.split
        trial = self.trial(recipe)
        fold = self._fold(fit, trial, validates or model_class(recipe).has_epochs)
        unfitted = [*trial.images_in_training, *trial.inputs[len(trial.by_image) :]]
        built = [self._fit(one, fold) if one.is_fitted else self._share(one, fold) for one in unfitted]
        corrections = fold.correct_images(built)
        *others, clinical = (one for one, _ in built)
        train, validation, held_out = (
            SampleSet({one.array_name: arrays[role] for one, arrays in built} | {TARGET: targets})
            for role, targets in enumerate(fold.targets)
        )
        folds = list(filter(None, (self.run.fit(key).done() for key in fit.after)))
        epochs = recipe.training.epochs
        if folds and not pause_after:
            epochs = refit_epochs([done.best_epoch for done in folds])
        has_calibration = type(self.plan.task).calibrated is not Task.calibrated
        needs_scores = needs_validation_scores(fit, self.plan.task)
        linear_outputs = None
        if model_class(recipe).has_epochs and not (recipe.uses_images or recipe.uses_text):
            make = partial(_linear_outputs, fold.train.task, train)  # once for all variants, and no worker imports it
            linear_outputs = self._made.once(make, "linear", id(fold), type(clinical), clinical.key())
        return FitInputs(
            key=fit.key,
            configuration=fit.configuration,
            split=split.kind,
            run=self.run,
            recipe=recipe,
            task=fold.train.task,
            inputs=(*others, replace(clinical, corrections=corrections)),
            shape=replace(trial.size.shape, clinical=train.arrays[CLINICAL].values.shape[-1]),
            entropy=(split.seed, ("cv", "test", "inner").index(split.kind), split.fold),
            epochs=epochs,
            monitor="accuracy" if fit.protocol == "paper" else "loss",
            train=train,
            validation=validation,
            held_out=held_out,
            held_out_rows=fold.held_out_rows,
            train_subjects=fold.train.data.scans["subject"].factorize()[0],
            site_stays=corrections.site_stays(fold.with_sites[-1].scans),
            pretrained=trial.starting_weights,
            linear_outputs=linear_outputs,
            flops=trial.size.flops,
            backbone_parts=trial.size.backbone_parts,
            saves_model=split.kind == "test",
            pause_after=pause_after,
            pauses_at_rung=bool(self.plan.sweep.settings.search) and split.kind != "test",
            compile=compile,
            # The papers' validation set is the held-out fold.
            calibrates=has_calibration and recipe.training.calibrate and fit.protocol == "strict",
            slope_of_folds=geometric_mean(done.slope for done in folds) if folds else None,
            needs_validation_scores=needs_scores,
            threshold_fit=self.build(fit, validates=True) if needs_scores and not len(validation) else None,
        )

    def trial(self, recipe: Recipe, download: bool = True) -> Trial:
        """`download` says whether weights that this machine lacks may be fetched."""

        def make() -> Trial:
            model = recipe.model
            images = (recipe.image.use, recipe.images)
            named = (model.parts, model.weights, model.files, images, recipe.uses_text, recipe.clinical.text_model)
            find = partial(Assets.find, recipe, self.plan.sweep.path.parent, download=download)
            return Trial(recipe, self.plan, self._made, self._made.once(find, named, recipe.training.own_loss))

        return self._made.once(make, recipe.model_dump_json())

    def fingerprints(self, recipe: Recipe, download: bool = True) -> dict[str, str]:
        """For the fits' keys: those of what a recipe takes from outside the sweep file."""
        trial = self.trial(recipe, download)
        own = trial.assets.own
        input_code = code_digest(type(one).__module__ for one in inputs_of(recipe))
        fingerprints = trial.assets.fingerprints | {"input code": input_code}
        borrowed = modules_borrowed_by(own.source)
        if borrowed:
            fingerprints["code that yours imports"] = code_digest(borrowed)
        # scikit-learn's version is no part of a key.
        if own.parts or not all(name.startswith("sklearn.") for name in recipe.own_parts.values()):
            fingerprints[OWN_OUTPUTS] = trial.behaviour
        return fingerprints

    def try_out(self, recipe: Recipe) -> tuple[str, list[Input]]:
        """Makes what the recipe's fits will need of its trial, so that a bad setting is refused before any training."""
        trial = self.trial(recipe)
        return trial.behaviour, trial.images_in_training

    def slow_steps(self, fit: Fit) -> Iterator[tuple[str, Iterator[CachedStep]]]:
        """Yields what `build` would have to compute for each input, with a key that is equal where fits share it."""
        assert fit.recipe, "baselines are not queued"
        trial = self.trial(fit.recipe)
        for one in trial.images_in_training:
            if isinstance(one, FrozenInput):
                yield digest(one.image, one.key()), one.slow_steps(self._cohort.image(one.image))
        clinical = trial.inputs[-1]
        if isinstance(clinical, TableInput):
            has_epochs = model_class(fit.recipe).has_epochs
            for validates in {has_epochs, has_epochs or needs_validation_scores(fit, self.plan.task)}:
                fold = self._fold(fit, trial, validates)
                data = fold.data._replace(scans=pd.concat(role.scans for role in fold.roles))
                yield digest(id(fold), type(clinical), clinical.key()), clinical.slow_steps(fold.train, data)

    def expected_samples(self, fit: Fit) -> int:
        """Roughly how many a fit trains on. It is the same for all of a variant's fits."""
        assert fit.recipe, "baselines are not queued"
        plan = self.plan
        training = fit.recipe.training
        samples = len(plan.scans)
        if has_sample_per_slice(self.trial(fit.recipe).inputs):
            samples = plan.scans["slices"].to_numpy().clip(1, training.slices_per_scan).sum()
        epochs = min(training.epochs, 1.5 * (training.patience or training.epochs))
        return round(epochs * training.fraction * len(plan.splits[0].train) * samples / len(plan.first_scans))

    def cost(self, fit: Fit) -> int:
        """Roughly the FLOPs of a fit's forward passes."""
        assert fit.recipe, "baselines are not queued"
        trial = self.trial(fit.recipe)
        flops = trial.size.flops
        for one in trial.by_image.values():
            if isinstance(one.training_images, FrozenInput):
                flops = max(0, flops - one.size.frozen_flops)
        return self.expected_samples(fit) * flops

    def _fold(self, fit: Fit, trial: Trial, validates: bool) -> Fold:
        recipe = trial.recipe
        covariates = self.plan.covariates(recipe.clinical)
        make = partial(Fold, fit, self.plan, trial.inputs, validates=validates, covariates=covariates)
        images = [(name, one.per_slice, one.recipe.image.given) for name, one in image_inputs(trial.inputs).items()]
        return self._made.once(make, fit.split.fingerprint, fit.features, recipe.control, images, make.keywords)

    def _fit(self, unfitted: Input, fold: Fold) -> Built:
        """Fits an input on the fold's training set, and makes an array for each role."""
        key = digest(id(fold), type(unfitted), unfitted.image, unfitted.key())
        if key not in self._fitted:
            fitted = unfitted.fit(fold.train)
            while sum(one.values.nbytes for _, kept in self._fitted.values() for one in kept) > KEPT_FITTED_BYTES:
                del self._fitted[next(iter(self._fitted))]
            arrays = [SampleArray.of(fitted, fold.data, role) for role in fold.samples_of(fitted)]
            self._fitted[key] = (fitted, arrays)
        fitted, arrays = self._fitted[key]
        return replace(fitted, recipe=unfitted.recipe, assets=unfitted.assets), arrays  # it may be another variant's

    def _share(self, shared: Input, fold: Fold) -> Built:
        """Makes one array of the whole cohort, and finds each role's rows in it."""
        key = digest(self.plan.cohort.fingerprint, type(shared), shared.image, shared.key())
        data = self._cohort.image(shared.image)
        values = self._shared.pop(key) if key in self._shared else shared.transform(data)
        self._shared[key] = values
        if len(self._shared) > KEPT_SHARED_ARRAYS * (1 + len(self._cohort.images)):
            del self._shared[next(iter(self._shared))]
        rows = [role.rows_in(data.scans, per_slice=shared.per_slice) for role in fold.samples_of(shared)]
        return shared, [SampleArray(values, own, key) for own in rows]


def _linear_outputs(task: Task, train: SampleSet) -> np.ndarray:
    values = train.values(CLINICAL)
    weights, intercepts = task.fit_linear(values, train.values(TARGET))
    return values @ weights.T + intercepts
