"""A run folder, read once, as the scores and comparisons that every table and figure is made from."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property
from typing import cast

import numpy as np
from pandas import DataFrame

from alzray.config.sweep import Metric, TableSettings, fused_models, leading_fused_model
from alzray.evaluation.comparisons import Verdict, comparisons_frame
from alzray.evaluation.design import Arm, Design, Pair
from alzray.evaluation.predictions import ByPlace, Predictions, label_scale
from alzray.evaluation.scores import scores_frame
from alzray.evaluation.training_state import DID_NOT_TRAIN, judge_fit, summarise_fits
from alzray.evaluation.tuning import has_diverged, inner_score
from alzray.plan.variants import UNTRAINABLE
from alzray.report.cells import Row, decimals
from alzray.report.prose import count
from alzray.runs.fit_folder import FitFolder
from alzray.runs.folder import RunFolder, Unit
from alzray.runs.records import REPORTED, Done, Manifest
from alzray.runs.winners import with_winners
from alzray.tasks.metric_info import METRIC_INFO

SPLIT_NAMES = {"cv": "Cross-validation", "test": "Test", "external": "External"}
SMALLEST_SHOWN = 3  # subjects that any score needs: that of one or two is as good as their own values


class Results:
    def __init__(self, run: RunFolder, manifest: Manifest | None = None) -> None:
        self.run = run
        self.manifest = manifest = with_winners(run.as_reported(manifest or run.manifest()))
        evaluation = manifest.evaluation
        self.task = manifest.task.load()
        self.classes = self.task.classes
        self.metric = evaluation.metric
        self.info = METRIC_INFO[self.metric]
        self.main_metrics = [metric for metric in self.task.metrics if metric in self.task.main_metrics]
        self.unit: Unit = "slice" if manifest.protocol == "paper" else "person"
        self.seeds = len(evaluation.seeds)

        is_scored = {"cv": evaluation.folds > 1, "test": evaluation.test == "open", "external": manifest.external}
        self.splits = [split for split in is_scored if is_scored[split]]
        self.own_splits = [split for split in self.splits if split != "external"]
        self.main_split = self.splits[0]  # it has the most subjects

        self.variants = manifest.variants
        self.labels = {name: record.label for name, record in self.variants.items()}
        self.ordinary = self.of_kind(*REPORTED)  # those that tables show: no control and no candidate of a search
        self.cells = manifest.factorial.cells if manifest.factorial else ()
        recipes = {name: self.variants[name].recipe for name in self.of_kind("model")}
        self.leading_fused = leading_fused_model(recipes, manifest.factorial)  # the run asks what the MRI adds to it
        self.fused = sorted(fused_models(recipes), key=lambda name: name != self.leading_fused)
        self.best_constant = self.task.best_constant(self.metric)

        self.scores_by = cache(lambda variant, unit: self._read([variant], unit))  # `predictions` of any one variant
        self._done = cache(lambda key: run.fit(key).done())

    def heading(self, metric: Metric) -> str:
        """A metric's name, with the label's unit where it has one."""
        info = METRIC_INFO[metric]
        return f"{info.name} ({self.task.unit})" if info.in_label_units and self.task.unit else info.name

    def digits(self, metric: Metric | None = None) -> int:
        """The decimals that a metric's values are shown with; by default the tested one's."""
        return self._label_digits if METRIC_INFO[metric or self.metric].in_label_units else 3

    @cached_property
    def _label_digits(self) -> int:
        return decimals(label_scale(self.subjects.label.to_numpy(float)))

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for kind in kinds for name, variant in self.variants.items() if variant.kind == kind]

    @cached_property
    def predictions(self) -> ByPlace:
        """By variant and split, for those that are complete.

        From the fits and not from predictions.parquet, which is an earlier sweep's until the present one ends.
        """
        return self._read(self.ordinary, self.unit)

    @cached_property
    def scores(self) -> DataFrame:
        """A row per complete variant, split and metric. See `evaluation/scores.py`."""
        return scores_frame(self.predictions)

    @cached_property
    def comparisons(self) -> DataFrame:
        """A row per planned pair or effect, and split, in the sweep's metric. See `evaluation/comparisons.py`."""
        return self.compare(self.splits, self.metric)

    def compare(self, splits: Iterable[str], metric: Metric, further: Iterable[Pair] = ()) -> DataFrame:
        """Like `comparisons`, in any metric, and with further pairs that no table of the run has."""
        return comparisons_frame(self.design, self.predictions, splits, metric, further)

    @cached_property
    def design(self) -> Design:
        """What the sweep compares."""
        arms = {name: self._arm(name) for name in self.ordinary}
        own = self.manifest.tables.values()
        tables = {"cv": own, "test": own, "external": [self.external_table]}
        return Design(arms, tables, self.fused, self.leading_fused, self.manifest.factorial)

    @property
    def external_table(self) -> TableSettings:
        """Every variant, against the first reference that was scored on the external cohort."""
        references = [*(table.against for table in self.manifest.tables.values()), "clinical_only", self.best_constant]
        return TableSettings(rows=self.ordinary, against=self._first_complete(references, "external"))

    def _arm(self, name: str) -> Arm:
        record = self.variants[name]
        recipe = record.recipe
        sees_images = bool(recipe and recipe.uses_images and recipe.image.given == "own")
        # `age_only` reads the cohort's age, which a feature may hold under another name.
        age = [one.name for one in self.manifest.cohort.features if one.meaning == "age" and name == "age_only"]
        features = age[:1] or record.features
        return Arm(
            record.kind, sees_images, features, record.note != UNTRAINABLE, record.selected, self.states.get(name)
        )

    def _read(self, variants: Iterable[str], unit: Unit) -> ByPlace:
        rows = self.run.collect(self.manifest, variants, unit)
        rows = rows[self.task.read_labels(rows.label).notna()]
        papers_test = self.manifest.protocol == "paper"
        found: ByPlace = {}
        for (variant, split), own in rows.groupby(["variant", "split"]):  # sorted, so `cv` comes first
            counted = self.task.counted_groups(own.drop_duplicates("subject")) if split == "external" else self.counted
            found[variant, split] = Predictions.of(own, self.task, counted, papers_test, found.get((variant, "cv")))
        return found

    @cached_property
    def counted(self) -> list[int]:
        """The classes in macro scores, on the run's own cohort."""
        scored = self.subjects if "cv" in self.splits else self.subjects[self.subjects.test.astype(bool)]
        return self.task.counted_groups(scored)

    def complete(self, split: str) -> dict[str, Predictions]:
        return {name: self.predictions[name, split] for name in self.ordinary if (name, split) in self.predictions}

    def any_complete(self, split: str) -> Predictions | None:
        """One variant's predictions, for what all share: the subjects and their folds."""
        return next(iter(self.complete(split).values()), None)

    def left_out(self, split: str) -> list[str]:
        """The classes that a split's subjects have, and its macro scores leave out."""
        scored = self.any_complete(split)
        if not scored:
            return []
        return [
            name for index, name in enumerate(self.classes) if scored.class_sizes[index] and index not in scored.counted
        ]

    def state(self, variant: str, split: str) -> str:
        if (variant, split) in self.predictions:
            return "complete"
        return "incomplete" if self.finished(variant) or self.has_failed(variant) else "not run"

    def has_failed(self, variant: str) -> bool:
        return any(self.run.fit(fit.key).failure() for fit in self.variants[variant].fits)

    def finished(self, variant: str) -> list[Done]:
        return list(filter(None, (self._done(fit.key) for fit in self.variants[variant].fits)))

    def unfinished(self, state: str) -> list[str]:
        """The variants that are "incomplete" or "not run" in one of the run's own splits, and could be trained."""
        last = self.own_splits[-1]  # a variant that is complete there is so in both
        return [
            name
            for name in self.ordinary
            if self.variants[name].note != UNTRAINABLE and self.state(name, last) == state
        ]

    @cached_property
    def hardware(self) -> str:
        """What trained the networks, by the word of the finished fits themselves."""
        keys = {fit.key for record in self.variants.values() if record.recipe for fit in record.fits}
        devices = Counter(done.device for done in map(self._done, sorted(keys)) if done)
        if len(devices) == 1:
            return next(iter(devices))
        return ", ".join(f"{name} ({count(fits, 'fit')})" for name, fits in devices.most_common())

    def history(self, variant: str) -> DataFrame:
        return self.run.per_fit(self.variants[variant], FitFolder.history)

    def votes(self, variant: str) -> DataFrame:
        return self.run.per_fit(self.variants[variant], FitFolder.votes)

    def main_fits(self, variant: str) -> list[tuple[Done, DataFrame]]:
        """A complete model's fits in the main split, each with its history. That of an estimator is empty."""
        record = self.variants[variant]
        keys = [fit.key for fit in record.fits if fit.split == self.main_split and record.recipe]
        return [(cast(Done, self._done(key)), self.run.fit(key).history()) for key in keys]

    @cached_property
    def training(self) -> dict[str, Row]:
        """How each complete network trained. See `evaluation/training_state.py`."""
        summaries = {}
        for name in self.complete(self.main_split):
            recipe = self.variants[name].recipe
            fits = []
            for done, history in self.main_fits(name):
                if recipe and len(history):
                    guessing, linear = np.array([done.guessing_loss, done.linear_loss], float)
                    patience = recipe.training.patience or math.inf
                    fits.append(judge_fit(history, guessing, linear, done.epochs - done.best_epoch >= patience))
            if fits:
                summaries[name] = summarise_fits(fits)
        return summaries

    @cached_property
    def states(self) -> dict[str, str]:
        """How each model's training ended. An image control may have nothing to learn, and is exempt."""
        return {name: self.training[name]["state"] for name in self.of_kind("model") if name in self.training}

    def in_state(self, state: str) -> list[str]:
        return [name for name, own in self.states.items() if own == state]

    @cached_property
    def inner_scores(self) -> dict[str, list[float | None]]:
        """By tuned variant whose inner fits are done, each candidate's score in them. None for one that diverged."""
        done = self.run.done_keys()
        scores: dict[str, list[float | None]] = {}
        for name, record in self.variants.items():
            inner = [fit for fit in record.fits if fit.split == "inner"]
            if not inner or not all(fit.key in done for fit in inner):
                continue
            scores[name] = [None] * len(record.candidates)
            for place in range(len(record.candidates)):
                rows = self.run.predictions_of(name, [fit for fit in inner if fit.candidate == place])
                if not has_diverged(rows, self.task):
                    scores[name][place] = inner_score(rows, self.task, self.counted, self.metric)
        return scores

    def note(self, variant: str, split: str) -> str:
        record = self.variants[variant]
        notes = [record.note]
        if record.selected and split == "cv":
            notes.append(Verdict.SELECTED)
        if self.states.get(variant) == DID_NOT_TRAIN:
            notes.append(DID_NOT_TRAIN)
        return "; ".join(filter(None, notes))

    def label(self, variant: str, split: str) -> str:
        """A variant's text in a figure or a sentence."""
        return with_note(self.labels[variant], self.note(variant, split))

    @cached_property
    def subjects(self) -> DataFrame:
        """The task's subjects, without those of a sealed test."""
        subjects = self.run.subjects().dropna(subset="label")
        return subjects if "test" in self.splits else subjects[~subjects.test.astype(bool)]

    @property
    def lead(self) -> str | None:
        """The complete model that detailed figures show. Its name and place choose it, never its score.

        A factorial's combinations have none, since none of them stands for the others.
        """
        names = [name for name in (*self.fused, *self.of_kind("model")) if name not in self.cells]
        return self._first_complete(names, self.main_split)

    @property
    def benchmark(self) -> str | None:
        """The baseline that a model has to beat to be worth a scan."""
        return self._first_complete(["clinical_only", self.best_constant], self.main_split)

    @property
    def chance_scores(self) -> dict[Metric, float]:
        """What the best constant scores, in the metrics that controls are drawn with."""
        scores = {}
        for metric in self.task.control_metrics:
            constant = self.predictions.get((self.task.best_constant(metric), self.main_split))
            scores[metric] = constant.mean(metric) if constant else math.nan
        return scores

    def _first_complete(self, names: Iterable[str | None], split: str) -> str | None:
        return next((name for name in names if (name, split) in self.predictions), None)


def with_note(label: str, note: str) -> str:
    return f"{label} ({note})" if note else label
