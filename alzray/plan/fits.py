"""The plan: every training that a sweep asks for, each under a key of its content."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

import pandas as pd

from alzray.cohort.cohort import IMAGE_COLUMNS, Cohort, Feature
from alzray.config.recipe import Recipe
from alzray.config.sweep import FIRST_SEEDS, MOST_SEEDS, Evaluation, Protocol, Sweep
from alzray.digest import digest
from alzray.errors import InputError, suggest
from alzray.plan.chosen_features import chosen_features
from alzray.plan.code import code_digest, modules_of
from alzray.plan.splits import (
    EarlierSplits,
    Split,
    SplitKind,
    draw_splits,
    draw_test_set,
    inner_splits,
    splits_table,
    with_fewer_subjects,
)
from alzray.plan.suitability import check_folds_suit, check_recipe_suits, check_sweep_suits
from alzray.tasks.audit.scores import AuditScores
from alzray.tasks.task import Strata, Task, make_task

MAX_FITS = 20_000
SCAN_COLUMNS = ["subject", "scan", "label", "first_slice", "slices"]  # all that a fit is shown of `Cohort.scans`
AGE = Feature("age", "age", unit="years")  # the cohort's own age column, which need not be one of its features
MEDIAN = "training_median"
BASELINE_LABELS = {
    "majority": "Majority class",
    "training_mean": "Training mean",
    MEDIAN: "Training median",
    "age_only": "Age alone",
    "clinical_only": "Clinical only",
    "clinical_volumes": "Clinical + volumes",
}


@dataclass(frozen=True)
class Fit:
    """One training."""

    variant: str
    recipe: Recipe | None  # an automatic baseline has none
    features: tuple[Feature, ...]
    split: Split
    protocol: Protocol
    evaluation: Evaluation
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
        # A slice split ignores the split's roles and draws its own, from the numbers of folds and validation slices.
        own_draw = self.recipe and self.recipe.control.split_slices
        draw = (self.evaluation.folds, self.evaluation.stop_fraction) if own_draw else ()
        return digest(self.configuration, self.split.fingerprint, self.after, draw)

    @property
    def workers(self) -> int:
        return self.recipe.training.workers if self.recipe else 1

    @property
    def name(self) -> str:
        return f"{self.variant}, {place_name(self.split.seed, self.split.kind, self.split.fold, self.candidate)}"


def place_name(seed: int, kind: SplitKind, fold: int, candidate: int | None) -> str:
    parts = {"inner": f"inner fold {fold}", "cv": f"fold {fold}", "test": "refit"}
    if candidate is None:
        return f"seed {seed}, {parts[kind]}"
    return f"seed {seed}, {parts[kind]}, candidate {candidate + 1}"


@dataclass(frozen=True, eq=False)
class Plan:
    sweep: Sweep
    cohort: Cohort
    task: Task
    scans: pd.DataFrame  # the cohort's that take part in the task, with `label`
    test_subjects: frozenset[str]
    splits: list[Split]
    further_splits: Sequence[Split] = ()  # of the seeds that `evaluation.seeds: auto` may add

    @cached_property
    def first_scans(self) -> pd.DataFrame:
        """Each subject's first scan in the task, by which they are stratified and scored."""
        return self.scans.drop_duplicates("subject")

    @cached_property
    def development_scans(self) -> pd.DataFrame:
        """The first scans outside the test set."""
        return self.first_scans[~self.first_scans["subject"].isin(self.test_subjects)]

    @cached_property
    def audit_scores(self) -> AuditScores:
        return self.task.audit_scores(self.development_scans, self.first_scans)

    @cached_property
    def age_is_an_input(self) -> bool:
        """Whether ages are known, and are not the label in another form."""
        if self.audit_scores.repeats_label(self.development_scans["age"].astype(float)):
            return False
        return bool(self.first_scans["age"].notna().any()) and not self.task.gives_label_away(AGE)

    @cached_property
    def class_sizes(self) -> dict[str, int]:
        return self.task.class_sizes(self.first_scans)

    @cached_property
    def counted_classes(self) -> list[int]:
        """Those in macro scores, as the report will count them."""
        evaluation = self.sweep.settings.evaluation
        scored = self.first_scans
        in_test = scored["subject"].isin(self.test_subjects)
        if evaluation.folds == 1:
            scored = scored[in_test]
        elif evaluation.test == "sealed":
            scored = scored[~in_test]
        return self.task.counted_groups(scored)

    @cached_property
    def _strata(self) -> Strata:
        return self.task.strata(self.development_scans)

    def fits(self, variant: str, recipe: Recipe, fingerprints: Mapping[str, str], *, refit: bool = True) -> list[Fit]:
        """Those of one recipe. `fingerprints` are those of its pretrained weights and of the user's code."""
        splits = [split for split in self.splits if refit or split.kind == "cv"]
        return self.fits_like([self.first_fit(variant, recipe, fingerprints)], splits)

    def first_fit(self, variant: str, recipe: Recipe, fingerprints: Mapping[str, str]) -> Fit:
        if recipe.is_control and self.sweep.settings.evaluation.folds == 1:
            raise InputError(f"{self.sweep.path}: the control {variant!r} needs folds. Set evaluation.folds to 5.")
        check_recipe_suits(recipe, self.task, f"{self.sweep.path}, variant {variant!r}")
        features = self.features(recipe) if recipe.uses_clinical else ()
        return self._first_fit(variant, recipe, features, {"settings": digest(recipe.effective()), **fingerprints})

    def fits_like(self, candidates: Sequence[Fit], splits: Sequence[Split]) -> list[Fit]:
        """A variant's fits on some splits, from any one fit of each of its candidates. The inner fits come first."""
        recipe = candidates[0].recipe
        if candidates[0].evaluation.test == "sealed" or (recipe and recipe.is_control):
            splits = [split for split in splits if split.kind == "cv"]
        fits = []
        for seed in dict.fromkeys(split.seed for split in splits):
            of_seed = [split for split in splits if split.seed == seed]
            fits += self._tuned(candidates, of_seed) if len(candidates) > 1 else self._untuned(candidates[0], of_seed)
        return in_order(fits)

    def with_further_seed(self, fits: Sequence[Fit], seed: int) -> list[Fit]:
        """The fits that a variant with these has under a seed of `further_splits`."""
        candidates = {fit.candidate: fit for fit in fits if fit.split.kind == "inner"}
        splits = [split for split in self.further_splits if split.seed == seed]
        return self.fits_like(list(candidates.values()) or fits[:1], splits)

    def baselines(self) -> dict[str, list[Fit]]:
        permitted = self.features(self.sweep.base)
        without_scan = tuple(feature for feature in permitted if not feature.volume)
        inputs: dict[str, tuple[Feature, ...]] = dict.fromkeys(self.task.constant_baselines, ())
        if self.age_is_an_input:
            inputs["age_only"] = (AGE,)
        if without_scan:
            inputs["clinical_only"] = without_scan
        if permitted != without_scan:
            inputs["clinical_volumes"] = permitted
        first = {name: self._first_fit(name, None, used, {"settings": name}) for name, used in inputs.items()}
        return {name: self.fits_like([fit], self.splits) for name, fit in first.items()}

    def features(self, recipe: Recipe) -> tuple[Feature, ...]:
        """The features that a recipe is offered, in an order that does not depend on the table's."""
        names = [feature.name for feature in self.cohort.features]
        for name in (*recipe.clinical.drop, *sorted(set(self.sweep.settings.allow) - set(IMAGE_COLUMNS))):
            if name not in names:
                raise InputError(
                    f"{self.sweep.path}: {name!r} is no feature of {self.cohort.name}. {suggest(name, names)}"
                )
        if recipe.control.label_as_input and not any(feature.defines_label for feature in self.cohort.features):
            return ()
        with_label = self.sweep.settings.protocol == "paper" or recipe.control.label_as_input
        chosen = chosen_features(recipe, self.cohort, str(self.sweep.path), with_label=with_label)
        offered = [
            feature
            for feature in chosen
            if feature.name not in recipe.clinical.drop
            and (with_label or not feature.defines_label)
            and (recipe.clinical.cognitive or not feature.cognitive)
        ]
        return tuple(sorted(offered, key=lambda feature: (feature.meaning.lower(), feature.name)))

    def can_train(self, recipe: Recipe) -> bool:
        return not recipe.uses_clinical or bool(self.features(recipe))

    @cached_property
    def _scans_digest(self) -> str:
        return digest(self.scans[SCAN_COLUMNS].drop(columns="first_slice").to_csv(index=False))

    @cached_property
    def _value_digests(self) -> dict[Feature, str]:
        return {}

    def _values_digest(self, feature: Feature) -> str:
        if feature not in self._value_digests:
            values = values_for((feature,), self.cohort)[feature.name].loc[self.scans.index]
            # Twelve digits, because spreadsheets disturb the last ones.
            self._value_digests[feature] = digest(values.to_csv(index=False, float_format="%.12g"))
        return self._value_digests[feature]

    def _first_fit(
        self, variant: str, recipe: Recipe | None, features: tuple[Feature, ...], parts: dict[str, str]
    ) -> Fit:
        settings = self.sweep.settings
        parts = parts | {
            "features": digest(features),
            "subjects or labels": self._scans_digest,
            "task": digest(self.task.record() | {"name": None}),
            "protocol": settings.protocol,
            "training code": code_digest([*modules_of(recipe), type(self.task).__module__]),
        }
        if features:
            parts["clinical values"] = digest([self._values_digest(feature) for feature in features])
        if recipe and recipe.uses_images:
            parts |= self._image_parts(variant, recipe)
            if recipe.image.given == "shuffled":
                parts["sites"] = digest(self.scans["site"].to_csv(index=False))
        return Fit(variant, recipe, features, self.splits[0], settings.protocol, settings.evaluation, parts)

    def _image_parts(self, variant: str, recipe: Recipe) -> dict[str, str]:
        volumes = self.cohort.volumes
        if not recipe.uses_volumes or not volumes:  # a cohort that lacks them is refused as the model is tried out
            return {"images": self.cohort.images_fingerprint}
        try:
            layout = volumes.layout(recipe.image.resolution, recipe.image.crop)
        except InputError as error:
            raise InputError(f"{self.sweep.path}, variant {variant!r}: {error}") from None
        return {"images": volumes.fingerprint, "volume grid": str(layout.grid)}  # the report quotes the second

    def _untuned(self, like: Fit, splits: Sequence[Split]) -> list[Fit]:
        """A seed's refit follows that seed's folds, so that adding a seed retrains nothing."""
        folds = [self._on_split(like, split) for split in splits if split.kind == "cv"]
        after = tuple(fold.key for fold in folds if like.recipe)
        return folds + [replace(self._on_split(like, split), after=after) for split in splits if split.kind == "test"]

    def _tuned(self, candidates: Sequence[Fit], splits: Sequence[Split]) -> list[Fit]:
        """One seed's inner fits, and an undecided fit for each of its splits."""
        candidates = [replace(like, candidate=place) for place, like in enumerate(candidates)]
        inner = self._inner_splits(splits)
        inner_fits = [[self._on_split(like, split) for split in inner] for like in candidates]
        undecided = []
        for split in splits:
            blind = [place for place, one in enumerate(inner) if one.never_saw(split.held_out)]
            options = []
            for like, own in zip(candidates, inner_fits, strict=True):
                option = replace(self._on_split(like, split), judged_by=tuple(own[place] for place in blind))
                if split.kind == "test" and not split.validation:  # the folds may have chosen other candidates
                    option = replace(option, after=tuple(fit.key for fit in own))
                options.append(option)
            undecided.append(replace(options[0], options=tuple(options), candidate=None))
        return [fit for own in inner_fits for fit in own] + undecided

    @cached_property
    def _inner_by_seed(self) -> dict[int, list[Split]]:
        return {}

    def _inner_splits(self, splits: Sequence[Split]) -> list[Split]:
        seed = splits[0].seed
        if seed not in self._inner_by_seed:
            self._inner_by_seed[seed] = inner_splits(splits, self._strata, self.sweep.settings.evaluation.stop_fraction)
        return self._inner_by_seed[seed]

    def _on_split(self, like: Fit, split: Split) -> Fit:
        if like.recipe and like.recipe.training.fraction < 1:
            split = with_fewer_subjects(split, self._strata, like.recipe.training.fraction)
        return replace(like, split=split, after=())


def one_of_each_model(fits: Iterable[Fit]) -> list[Fit]:
    """One fit for each configuration, such as each candidate of a tuned variant."""
    return list({fit.configuration: fit for fit in fits}.values())


def in_order(fits: Iterable[Fit]) -> list[Fit]:
    """The inner fits, the folds, and then the refits."""
    return sorted(fits, key=lambda fit: get_args(SplitKind).index(fit.split.kind))


def make_plan(sweep: Sweep, cohort: Cohort, earlier: EarlierSplits | None = None) -> Plan:
    evaluation = sweep.settings.evaluation
    task = make_task(sweep.settings.task, cohort, str(sweep.path))
    check_sweep_suits(sweep, task)
    features = tuple(replace(feature, defines_label=task.gives_label_away(feature)) for feature in cohort.features)
    if features != cohort.features:
        cohort = replace(cohort, features=features)
    scans = task.labelled(cohort)
    in_test = earlier.in_test if earlier else {}
    test_subjects = draw_test_set(cohort, evaluation.test_fraction, in_test, evaluation.test_draw)
    first_scans = scans.drop_duplicates("subject")
    further_seeds = range(FIRST_SEEDS, MOST_SEEDS) if sweep.auto_seeds else ()
    try:
        splits, further_splits = (
            draw_splits(task, first_scans, test_subjects, evaluation, sweep.settings.protocol, seeds, earlier)
            for seeds in (evaluation.seeds, further_seeds)
        )
    except InputError as error:
        raise InputError(f"{sweep.path}: {error}") from None
    plan = Plan(sweep, cohort, task, scans, test_subjects, splits, further_splits)
    if evaluation.folds > 1:
        held_out = splits_table(splits[: evaluation.folds]).query("role == 'score'")
        check_folds_suit(sweep, task, held_out.merge(first_scans, on="subject"), plan.counted_classes)
    return plan


def values_for(features: tuple[Feature, ...], cohort: Cohort) -> pd.DataFrame:
    """The table that a model with these features reads."""
    if features == (AGE,) and AGE not in cohort.features:
        return cohort.scans[["age"]].astype(float)
    return cohort.values


def refuse_too_many(sweep: Sweep, configurations: int) -> None:
    evaluation = sweep.settings.evaluation
    seeds = MOST_SEEDS if sweep.auto_seeds else len(evaluation.seeds)
    fits = configurations * seeds * (evaluation.folds + 1)
    if fits > MAX_FITS:
        raise InputError(
            f"{sweep.path} asks for up to {fits:,} fits, and the limit is {MAX_FITS:,}. "
            "Use fewer variants, candidates, seeds or folds."
        )
