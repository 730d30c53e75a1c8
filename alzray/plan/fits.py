"""The plan: every training that a sweep asks for, each under a key of its content."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import compress, groupby
from typing import get_args

import numpy as np

from alzray.cohort.cohort import OWN_AGE, OWN_COLUMNS, OWN_SITE, Cohort, Feature
from alzray.config.recipe import Recipe
from alzray.config.sweep import AUTOMATIC_ROWS, CONFOUNDS_ONLY, FIRST_SEEDS, MOST_SEEDS, Protocol, Sweep
from alzray.digest import digest
from alzray.errors import InputError, naming
from alzray.plan.code import code_digest, modules_of
from alzray.plan.confounds import column_called, is_label_column, meaning_in, named_columns
from alzray.plan.covariates import covariates_of, refuse_nothing_to_correct
from alzray.plan.features import offered_features
from alzray.plan.splits import (
    NO_EARLIER_SPLITS,
    EarlierSplits,
    Split,
    SplitKind,
    draw_splits,
    draw_test_set,
    inner_splits,
    splits_table,
    with_fewer_subjects,
)
from alzray.tasks.audit.scores import AuditScores
from alzray.tasks.metrics import small_classes
from alzray.tasks.task import make_task

Features = tuple[Feature, ...]
MAX_FITS = 20_000


@dataclass(frozen=True)
class Fit:
    """One training."""

    variant: str
    recipe: Recipe | None  # an automatic baseline has none
    features: Features
    split: Split
    protocol: Protocol
    key_parts: Mapping[str, str] = field(hash=False)
    after: tuple[str, ...] = ()  # a refit takes its number of epochs and its calibration from these fits
    candidate: int | None = None  # its place among a tuned variant's candidates
    # A tuned variant's fold is undecided at first: it is never trained, and one of its options takes its place.
    options: tuple["Fit", ...] = field(default=(), compare=False, repr=False)
    judged_by: tuple["Fit", ...] = field(default=(), compare=False, repr=False)  # an option's inner fits

    @cached_property
    def configuration(self) -> str:
        return digest(self.key_parts)

    @cached_property
    def key(self) -> str:
        if self.options:
            return digest([fit.key for option in self.options for fit in (option, *option.judged_by)])
        return digest(self.configuration, self.split.fingerprint, self.after)

    @property
    def workers(self) -> int:
        return self.recipe.training.workers if self.recipe else 1

    @property
    def name(self) -> str:
        return f"{self.variant}, {place_name(self.split.seed, self.split.kind, self.split.fold, self.candidate)}"


def place_name(seed: int, kind: SplitKind, fold: int, candidate: int | None) -> str:
    """Where a fit lies among its variant's, in words."""
    parts = {"inner": f"inner fold {fold}", "cv": f"fold {fold}", "test": "refit"}
    place = f"seed {seed}, {parts[kind]}"
    return place if candidate is None else f"{place}, candidate {candidate + 1}"


class Plan:
    """A sweep's task, subjects and splits, which give each recipe its fits. Subjects keep their `earlier` places."""

    def __init__(self, sweep: Sweep, cohort: Cohort, earlier: EarlierSplits = NO_EARLIER_SPLITS) -> None:
        self.sweep = sweep
        self.evaluation = evaluation = sweep.settings.evaluation
        self.task = task = make_task(sweep.settings.task, cohort, str(sweep.path))
        features = tuple(replace(one, defines_label=task.gives_label_away(one)) for one in cohort.features)
        if features != cohort.features:
            cohort = replace(cohort, features=features)
        self.cohort = cohort

        self.scans = task.labelled(cohort)
        self.scan_columns = ["subject", "scan", *task.label_columns, "first_slice", "slices"]  # all that a fit is shown
        self.first_scans = self.scans.drop_duplicates("subject")  # by which subjects are stratified and scored
        self.test_subjects = draw_test_set(cohort, evaluation, earlier.in_test)
        in_test = self.first_scans["subject"].isin(self.test_subjects)
        self.development_scans = self.first_scans[~in_test]
        self._strata = task.strata(self.development_scans)

        scored = self.first_scans
        if evaluation.folds == 1:
            scored = scored[in_test]
        elif evaluation.test == "sealed":
            scored = self.development_scans
        self.counted_classes = task.counted_groups(scored)  # in macro scores, as the report will count them

        with naming(sweep.path):
            task.check_folds(self.development_scans, evaluation.folds)
            draw = partial(draw_splits, task, self.first_scans, self._strata, sweep.settings, earlier)
            self.splits = list(draw(evaluation.seeds))
            self.further_splits = list(draw(range(FIRST_SEEDS, MOST_SEEDS))) if sweep.auto_seeds else []
            if evaluation.folds > 1:
                self._refuse_folds_without_score()

        # These take time, and are the same for every variant.
        self._inner_splits = cache(partial(inner_splits, self._strata, evaluation))
        self.covariates = cache(partial(covariates_of, cohort, self._tells_label))  # of a recipe's `clinical`
        self._values_digest = cache(self._digest_of_values)
        self._scans_digest = digest(self.scans[self.scan_columns].drop(columns="first_slice").to_csv(index=False))

    @cached_property
    def audit_scores(self) -> AuditScores:
        small = small_classes(self.task.class_sizes(self.first_scans))
        scans = self.development_scans
        return self.task.audit_scores(scans[~scans["label"].isin(small)])

    @cached_property
    def age_is_an_input(self) -> bool:
        """Whether ages are known, and are not the label in another form."""
        return bool(self.first_scans["age"].notna().any()) and not self.is_target(OWN_AGE)

    def is_target(self, feature: Feature) -> bool:
        """Whether one of the cohort's columns is the label, under any name, or defines it."""
        if self.task.gives_label_away(feature) or is_label_column(feature, self.cohort):
            return True
        values = self.cohort.columns[feature].loc[self.development_scans.index]
        return feature.kind == "number" and bool(self.audit_scores.repeats_label(values.astype(float)))

    @cached_property
    def confounds(self) -> Features:
        """The inputs of `confounds_only`. By default, in a cohort of several sites: age, sex and site."""
        names = self.evaluation.confounds
        if names is not None:
            with naming(self.sweep.path):
                return named_columns("evaluation.confounds", names, self.cohort, self.is_target)
        if self.cohort.scans["site"].nunique() < 2:
            return ()
        found = (column_called(own.name, self.cohort) for own in OWN_COLUMNS)
        return tuple(feature for feature in found if feature and not self.is_target(feature))

    def features(self, recipe: Recipe) -> Features:
        """The features that a recipe is offered, without those that it adjusts for."""
        offered = offered_features(recipe, self.sweep, self.cohort)
        if not recipe.clinical.adjust:
            return offered
        adjusted = [meaning_in(name, self.cohort) for name in recipe.clinical.adjust]
        return tuple(feature for feature in offered if meaning_in(feature.name, self.cohort) not in adjusted)

    def first_fit(self, variant: str, recipe: Recipe, fingerprints: Mapping[str, str]) -> Fit:
        """A recipe's first fit, for `fits_like`. `fingerprints` are those of its weights and of the user's code."""
        if recipe.is_control and self.evaluation.folds == 1:
            raise InputError(f"{self.sweep.path}: the control {variant!r} needs folds. Set evaluation.folds to 5.")
        self._refuse_unsuited_loss(recipe)
        features = self.features(recipe) if recipe.uses_clinical else ()
        parts = {"settings": digest(recipe.effective()), **fingerprints}
        covariates = self.covariates(recipe.clinical)
        if any(covariates):
            if variant not in AUTOMATIC_ROWS:  # the one without images may have nothing left
                refuse_nothing_to_correct(recipe, features)
            parts["covariates"] = digest(covariates, *map(self._values_digest, (*covariates.columns, OWN_SITE)))
            parts["kept by ComBat"] = " and ".join(feature.meaning for feature in covariates.kept)
        if recipe.control.split_slices:  # it ignores the split's roles, and draws its own
            parts["folds of slices"] = digest(self.evaluation.folds, self.evaluation.stop_fraction)
        for name, own in recipe.by_image.items() if recipe.uses_images else ():
            image = self.cohort.image(name)
            of = f" of {name}" if name else ""
            if own.uses_volumes and image.volumes:  # a cohort that lacks them is refused as the model is tried out
                parts["images" + of] = image.volumes.fingerprint
                parts["volume grid" + of] = str(image.volumes.layout(own.image.resolution, own.image.crop).grid)
            else:
                parts["images" + of] = image.images_fingerprint
            if name:
                parts["who has " + name] = digest(image.scans["slices"].tolist())
            if own.image.given == "shuffled":
                parts["sites"] = digest(self.scans["site"].to_csv(index=False))
        return self._first_fit(variant, recipe, features, parts)

    def baselines(self) -> dict[str, list[Fit]]:
        """The fits of each automatic baseline."""
        permitted = offered_features(self.sweep.base, self.sweep, self.cohort)
        without_scan = tuple(feature for feature in permitted if not feature.volume)
        inputs: dict[str, Features] = dict.fromkeys(self.task.constant_baselines, ())
        if self.age_is_an_input:
            inputs["age_only"] = (OWN_AGE,)
        if self.confounds:
            inputs[CONFOUNDS_ONLY] = self.confounds
        if without_scan:
            inputs["clinical_only"] = without_scan
        if permitted != without_scan:
            inputs["clinical_volumes"] = permitted
        return {
            name: self.fits_like([self._first_fit(name, None, inputs[name], {"settings": name})], self.splits)
            for name in inputs
        }

    def fits_like(self, candidates: Sequence[Fit], splits: Sequence[Split]) -> list[Fit]:
        """A variant's fits on some splits, from any one fit of each of its candidates. The inner fits come first."""
        recipe = candidates[0].recipe
        if self.evaluation.test == "sealed" or (recipe and recipe.is_control):
            splits = [split for split in splits if split.kind == "cv"]
        fits: list[Fit] = []
        for _, of_seed in groupby(splits, lambda split: split.seed):
            if len(candidates) > 1:
                fits += self._tuned(candidates, tuple(of_seed))
                continue
            start = len(fits)  # a refit follows its own seed's folds alone, so that adding a seed retrains nothing
            for split in of_seed:
                fits.append(self._on_split(candidates[0], split, fits[start:]))
        return in_order(fits)

    def with_further_seed(self, fits: Sequence[Fit], seed: int) -> list[Fit]:
        """The fits that a variant with these has under a seed of `further_splits`."""
        candidates = {fit.candidate: fit for fit in fits if fit.split.kind == "inner"}
        splits = [split for split in self.further_splits if split.seed == seed]
        return self.fits_like(list(candidates.values()) or fits[:1], splits)

    def _tells_label(self, feature: Feature) -> bool:
        """Whether a column is the label, or all but determines it by the audit's measure."""
        scores = self.audit_scores
        values = self.cohort.columns[feature].loc[scores.scans.index]
        return self.is_target(feature) or bool(scores.leak(feature.name, values, scores.column("", values), False))

    def _refuse_folds_without_score(self) -> None:
        task = self.task
        metric = self.evaluation.metric
        held_out = splits_table(self.splits[: self.evaluation.folds]).query("role == 'score'")
        held_out = held_out.merge(self.development_scans, on="subject")
        targets = task.targets(held_out)
        anything = np.ones((len(targets), len(task.columns)))  # the labels alone decide whether a fold has a score
        scores, _ = task.score_fits(metric, held_out["fold"].to_numpy(), targets, anything, self.counted_classes)
        if np.isnan(scores).all():
            most = np.bincount(task.class_indices(targets))[self.counted_classes].min() // task.fewest_in_fold
            raise InputError(
                f"each fold's subjects are too few or too alike for {metric}. Set evaluation.folds to {most} or fewer, "
                "without evaluation.by_site."
            )

    def _refuse_unsuited_loss(self, recipe: Recipe) -> None:
        """Refuses a loss, or an option of it, that the task lacks."""
        task = self.task
        training = recipe.training
        if "training.loss" in recipe.effective() and not training.own_loss and training.loss not in task.losses:
            raise InputError(
                f"training.loss is {training.loss}, and the task {task.name} takes {' or '.join(task.losses)}."
            )
        for setting, unused in (("class_weights", "none"), ("label_smoothing", 0)):
            if getattr(training, setting) != unused and setting not in task.options:
                raise InputError(f"training.{setting} needs classes, and the task {task.name} has none. Remove it.")

    def _first_fit(self, variant: str, recipe: Recipe | None, features: Features, parts: dict[str, str]) -> Fit:
        protocol = self.sweep.settings.protocol
        parts |= {
            "features": digest(features),
            "subjects or labels": self._scans_digest,
            "task": digest(self.task.record() | {"name": None}),
            "protocol": protocol,
            "training code": code_digest([*modules_of(recipe), type(self.task).__module__]),
        }
        if features:
            parts["clinical values"] = digest(*map(self._values_digest, features))
        return Fit(variant, recipe, features, self.splits[0], protocol, parts)

    def _digest_of_values(self, feature: Feature) -> str:
        values = self.cohort.columns[feature].loc[self.scans.index].tolist()
        # Spreadsheets disturb the last digits.
        return digest([f"{value:.12g}" if isinstance(value, float) else value for value in values])

    def _tuned(self, candidates: Sequence[Fit], splits: tuple[Split, ...]) -> Iterator[Fit]:
        """One seed's inner fits, and an undecided fit for each of its splits."""
        inner = self._inner_splits(splits)
        inner_fits = []
        for place, like in enumerate(candidates):
            inner_fits.append([self._on_split(replace(like, candidate=place), split) for split in inner])
            yield from inner_fits[-1]
        for split in splits:
            is_blind = [one.seen.isdisjoint(split.held_out) for one in inner]
            # A refit follows its candidate's inner fits, since the folds may have chosen other candidates.
            options = [
                replace(self._on_split(own[0], split, own), judged_by=tuple(compress(own, is_blind)))
                for own in inner_fits
            ]
            yield replace(options[0], options=tuple(options), candidate=None)

    def _on_split(self, like: Fit, split: Split, earlier: Iterable[Fit] = ()) -> Fit:
        """The same model's fit on another split. A refit has no validation set, and follows the `earlier` fits."""
        follows = like.recipe and split.kind == "test" and not split.validation
        if like.recipe and like.recipe.training.fraction < 1:
            split = with_fewer_subjects(split, self._strata, like.recipe.training.fraction)
        return replace(like, split=split, after=tuple(fit.key for fit in earlier if follows))


def one_of_each_model(fits: Iterable[Fit]) -> list[Fit]:
    """One fit for each configuration, such as each candidate of a tuned variant."""
    return list({fit.configuration: fit for fit in fits}.values())


def in_order(fits: Iterable[Fit]) -> list[Fit]:
    """The inner fits, the folds, and then the refits."""
    return sorted(fits, key=lambda fit: get_args(SplitKind).index(fit.split.kind))


def refuse_too_many(sweep: Sweep, configurations: int) -> None:
    """Refuses a sweep whose models, seeds and folds would make over `MAX_FITS` fits."""
    evaluation = sweep.settings.evaluation
    seeds = MOST_SEEDS if sweep.auto_seeds else len(evaluation.seeds)
    fits = configurations * seeds * (evaluation.folds + 1)
    if fits > MAX_FITS:
        raise InputError(
            f"{sweep.path} asks for up to {fits:,} fits, and the limit is {MAX_FITS:,}. "
            "Use fewer variants, candidates, seeds or folds."
        )
