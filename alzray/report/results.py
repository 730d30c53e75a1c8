"""A run folder, read once, as the scores that every table and figure is made from."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

import pandas as pd

from alzray.config.sweep import Metric, TableSettings, fused_models, leading_fused_model
from alzray.evaluation.comparisons import comparisons_frame
from alzray.evaluation.design import Arm, Design, Pair
from alzray.evaluation.difference import Difference
from alzray.evaluation.predictions import Predictions, counted_in, label_scale
from alzray.evaluation.scores import scores_frame
from alzray.evaluation.training_state import DID_NOT_TRAIN, FitLosses, TrainingSummary
from alzray.evaluation.tuning import has_diverged, inner_score
from alzray.plan.variants import UNTRAINABLE
from alzray.report.cells import decimals
from alzray.runs.fit_folder import FitFolder
from alzray.runs.folder import RunFolder, Unit
from alzray.runs.records import REPORTED, Done, Manifest, SearchRecord
from alzray.runs.winners import with_winners
from alzray.tasks.metric_info import METRIC_INFO

SPLIT_NAMES = {"cv": "Cross-validation", "test": "Test", "external": "External"}
UNIT_WORDS = {"person": "subject", "slice": "slice"}
SELECTED = "selected, optimistic"
SMALLEST_SHOWN = 3  # subjects that any score needs: that of one or two is as good as their own values


class Results:
    def __init__(self, run: RunFolder, manifest: Manifest | None = None) -> None:
        self.run = run
        self.manifest = with_winners(run.as_reported(manifest or run.manifest()))
        self.variants = self.manifest.variants
        self.metric: Metric = self.manifest.evaluation.metric
        self.task = self.manifest.task.load()
        self.classes = list(self.task.classes)
        self.unit: Unit = "slice" if self.manifest.protocol == "paper" else "person"
        self._done: dict[str, Done | None] = {}
        self._others: dict[tuple[str, Unit], dict[tuple[str, str], Predictions]] = {}
        self._differences: dict[tuple[str, str, str, Metric], Difference] = {}
        self._contrasts: dict[tuple[str, frozenset[tuple[str, float]]], Difference] = {}

    @property
    def main_metrics(self) -> list[Metric]:
        """In the order of a table's columns."""
        return [metric for metric in self.task.metrics if metric in self.task.main_metrics]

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

    @property
    def ordinary(self) -> list[str]:
        """The variants that tables show: no control and no candidate of a search."""
        return self.of_kind(*REPORTED)

    @property
    def own_splits(self) -> list[str]:
        evaluation = self.manifest.evaluation
        splits = []
        if evaluation.folds > 1:
            splits.append("cv")
        if evaluation.test == "open":
            splits.append("test")
        return splits

    @property
    def splits(self) -> list[str]:
        return [*self.own_splits, "external"] if self.manifest.external else self.own_splits

    @property
    def main_split(self) -> str:
        """The split with the most subjects."""
        return self.own_splits[0]

    @cached_property
    def predictions(self) -> dict[tuple[str, str], Predictions]:
        """By variant and split, for those that are complete.

        From the fits and not from predictions.parquet, which is an earlier sweep's until the present one ends.
        """
        return self._read_scores(self.ordinary, self.unit)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per complete variant, split and metric. See `evaluation/scores.py`."""
        return scores_frame(self.predictions)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row per planned pair or effect, and split, in the sweep's metric. See `evaluation/comparisons.py`."""
        return self.compare(self.splits, self.metric)

    def compare(self, splits: Iterable[str], metric: Metric, further: Iterable[Pair] = ()) -> pd.DataFrame:
        """Like `comparisons`, in any metric, and with further pairs that no table of the run has."""
        return comparisons_frame(self.design, self.predictions, splits, metric, further)

    @cached_property
    def design(self) -> Design:
        """What the sweep compares."""
        states = {name: summary.state for name, summary in self.training.items() if self.variants[name].kind == "model"}
        arms = {}
        for name in self.ordinary:
            record = self.variants[name]
            recipe = record.recipe
            arms[name] = Arm(
                kind=record.kind,
                sees_images=bool(recipe and recipe.uses_images and recipe.image.given == "own"),
                features=self._features(name),
                is_possible=record.note != UNTRAINABLE,
                selected=record.selected,
                training=states.get(name),
            )
        tables = dict.fromkeys(self.own_splits, tuple(self.manifest.tables.values()))
        tables["external"] = (self.external_table,)
        return Design(arms, tables, self.fused, self.leading_fused, self.manifest.factorial)

    @property
    def external_table(self) -> TableSettings:
        """Every variant, against the first reference that was scored on the external cohort."""
        references = [*(table.against for table in self.manifest.tables.values()), "clinical_only", self.best_constant]
        against = next((name for name in references if (name, "external") in self.predictions), None)
        return TableSettings(rows=self.ordinary, against=against)

    def _features(self, variant: str) -> tuple[str, ...]:
        """`age_only` reads the cohort's age, which a feature may hold under another name."""
        for feature in self.manifest.cohort.features:
            if variant == "age_only" and feature.meaning == "age":
                return (feature.name,)
        return self.variants[variant].features

    def scores_by(self, variant: str, unit: Unit) -> dict[tuple[str, str], Predictions]:
        """The same for any one variant, a control too, and in either unit."""
        if (variant, unit) not in self._others:
            self._others[variant, unit] = self._read_scores([variant], unit)
        return self._others[variant, unit]

    def _read_scores(self, variants: Iterable[str], unit: Unit) -> dict[tuple[str, str], Predictions]:
        rows = self.run.collect(self.manifest, variants, unit)
        rows = rows[self.task.read_labels(rows.label).notna()]
        outside = counted_in(rows[rows.split == "external"], self.task)
        papers_test = self.manifest.protocol == "paper"
        scores: dict[tuple[str, str], Predictions] = {}
        for (variant, split), part in rows.groupby(["variant", "split"]):  # sorted, so `cv` comes first
            counted = outside if split == "external" else self.counted
            scores[variant, split] = Predictions.of(part, self.task, counted, papers_test, scores.get((variant, "cv")))
        return scores

    @cached_property
    def counted(self) -> list[int]:
        """The classes in macro scores, on the run's own cohort."""
        scored = self.subjects if "cv" in self.own_splits else self.subjects[self.subjects.test.astype(bool)]
        return counted_in(scored, self.task)

    def left_out(self, split: str) -> list[str]:
        """The classes that a split's subjects have, and its macro scores leave out."""
        if not (scores := next(iter(self.complete(split).values()), None)):
            return []
        return [self.classes[index] for index in scores.left_out]

    def difference(self, variant: str, against: str, split: str, metric: Metric) -> Difference:
        key = (variant, against, split, metric)
        if key not in self._differences:
            self._differences[key] = self.predictions[variant, split].minus(self.predictions[against, split], metric)
        return self._differences[key]

    def contrast(self, weights: Mapping[str, float], split: str) -> Difference:
        """A weighted sum of some variants' scores, in the sweep's metric."""
        key = (split, frozenset(weights.items()))
        if key not in self._contrasts:
            terms = [(weight, self.predictions[variant, split]) for variant, weight in weights.items()]
            self._contrasts[key] = Predictions.contrast(terms, self.metric)
        return self._contrasts[key]

    @cached_property
    def search(self) -> SearchRecord | None:
        """The search, with each complete candidate's last score as the tables would give it."""
        if not (search := self.manifest.search):
            return None
        complete = [one.name for one in search.candidates if one.state == "complete" and one.name in self.variants]
        scores = self._read_scores(complete, self.unit)
        candidates = []
        for candidate in search.candidates:
            if own := scores.get((candidate.name, "cv")):
                last = {max(candidate.scores): own.mean(self.metric)}
                candidate = candidate.model_copy(update={"scores": candidate.scores | last})
            candidates.append(candidate)
        return search.model_copy(update={"candidates": tuple(candidates)})

    def complete(self, split: str) -> dict[str, Predictions]:
        return {name: self.predictions[name, split] for name in self.ordinary if (name, split) in self.predictions}

    def state(self, variant: str, split: str) -> str:
        if (variant, split) in self.predictions:
            return "complete"
        return self.shortfall(variant)

    def shortfall(self, variant: str) -> str:
        """Why a variant has no score."""
        failed = (self.run.fit(fit.key).failure() for fit in self.variants[variant].fits)
        return "incomplete" if self.finished(variant) or any(failed) else "not run"

    def finished(self, variant: str, split: str | None = None) -> list[Done]:
        keys = [fit.key for fit in self.variants[variant].fits if split in (None, fit.split)]
        self._done |= {key: self.run.fit(key).done() for key in keys if key not in self._done}
        return [done for key in keys if (done := self._done[key])]

    @cached_property
    def hardware(self) -> str:
        """What trained the networks, by the word of the finished fits themselves."""
        names = [name for name, record in self.variants.items() if record.kind != "baseline"]
        for name in names:
            self.finished(name)
        keys = {fit.key for name in names for fit in self.variants[name].fits}
        devices = Counter(done.device for key in sorted(keys) if (done := self._done[key]))
        if len(devices) == 1:
            return next(iter(devices))
        return ", ".join(f"{name} ({fits} {'fit' if fits == 1 else 'fits'})" for name, fits in devices.most_common())

    def history(self, variant: str) -> pd.DataFrame:
        return self.run.per_fit(self.variants[variant], FitFolder.history)

    @cached_property
    def training(self) -> dict[str, TrainingSummary]:
        """Of each complete network, by the fits of the main split."""
        summaries = {}
        for name in self.of_kind("model", "image_control"):
            record = self.variants[name]
            if not record.recipe or (name, self.main_split) not in self.predictions:
                continue
            patience = record.recipe.training.patience or math.inf
            keys = [fit.key for fit in record.fits if fit.split == self.main_split]
            fits = []
            for key, done in zip(keys, self.finished(name, self.main_split), strict=True):
                history = self.run.fit(key).history()
                if len(history):  # an estimator has none
                    losses = (history.train_loss.to_numpy(), history.stop_loss.to_numpy())
                    guessing = math.nan if done.guessing_loss is None else done.guessing_loss
                    fits.append(
                        FitLosses(*losses, guessing, done.epochs - done.best_epoch >= patience, done.linear_loss)
                    )
            if fits:
                summaries[name] = TrainingSummary.of(fits)
        return summaries

    def in_state(self, state: str) -> list[str]:
        """The models whose training ended so. An image control may have nothing to learn, and is never among them."""
        names = (name for name, summary in self.training.items() if summary.state == state)
        return [name for name in names if self.variants[name].kind == "model"]

    @cached_property
    def inner_scores(self) -> dict[str, list[float | None]]:
        """By tuned variant whose inner fits are done, each candidate's score in them. None for one that diverged."""
        done = self.run.done_keys()
        scores: dict[str, list[float | None]] = {}
        for name, record in self.variants.items():
            inner = [fit for fit in record.fits if fit.split == "inner"]
            if not inner or not all(fit.key in done for fit in inner):
                continue
            scores[name] = []
            for place in range(len(record.candidates)):
                rows = self.run.predictions_of(name, [fit for fit in inner if fit.candidate == place])
                score = None
                if not has_diverged(rows, self.task):
                    score = inner_score(rows, self.task, self.counted, self.metric)
                scores[name].append(score)
        return scores

    def votes(self, variant: str) -> pd.DataFrame:
        return self.run.per_fit(self.variants[variant], FitFolder.votes)

    def note(self, variant: str, split: str) -> str:
        record = self.variants[variant]
        notes = [record.note]
        if record.selected and split == "cv":
            notes.append(SELECTED)
        if variant in self.in_state(DID_NOT_TRAIN):
            notes.append(DID_NOT_TRAIN)
        return "; ".join(filter(None, notes))

    def label(self, variant: str, split: str) -> str:
        """A variant's text in a figure or a sentence."""
        return with_note(self.variants[variant].label, self.note(variant, split))

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """The task's subjects, without those of a sealed test."""
        subjects = self.run.subjects().dropna(subset="label")
        return subjects if self.manifest.evaluation.test == "open" else subjects[~subjects.test.astype(bool)]

    @property
    def fused(self) -> list[str]:
        """The models that see both images and clinical values, the leading one first."""
        names = fused_models({name: self.variants[name].recipe for name in self.of_kind("model")})
        return sorted(names, key=lambda name: name != self.leading_fused)

    @cached_property
    def leading_fused(self) -> str | None:
        """The model of which the run asks what the MRI adds."""
        recipes = {name: self.variants[name].recipe for name in self.of_kind("model")}
        return leading_fused_model(recipes, self.manifest.factorial)

    @property
    def cells(self) -> tuple[str, ...]:
        """A factorial's combinations."""
        return self.manifest.factorial.cells if self.manifest.factorial else ()

    @property
    def lead(self) -> str | None:
        """The complete model that detailed figures show. Its name and place choose it, never its score.

        A factorial's combinations have none, since none of them stands for the others.
        """
        names = [name for name in (*self.fused, *self.of_kind("model")) if name not in self.cells]
        return next((name for name in names if (name, self.main_split) in self.predictions), None)

    @property
    def benchmark(self) -> str | None:
        """The baseline that a model has to beat to be worth a scan."""
        names = ("clinical_only", self.best_constant)
        return next((name for name in names if (name, self.main_split) in self.predictions), None)

    @property
    def best_constant(self) -> str:
        return self.task.best_constant(self.metric)


def with_note(label: str, note: str) -> str:
    return f"{label} ({note})" if note else label
