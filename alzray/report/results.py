"""A run folder, read once, as the scores that every table and figure is made from."""

from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from alzray.plan.sweep import Metric
from alzray.report.scores import Scores
from alzray.runs.fit_folder import FitFolder
from alzray.runs.folder import RunFolder, Unit
from alzray.runs.records import Done, Manifest

SPLIT_NAMES = {"cv": "Cross-validation", "test": "Test", "external": "External"}
SELECTED = "selected, optimistic"
SMALLEST_GROUP = 5  # people that a subgroup or a mean age needs
SMALLEST_SHOWN = 3  # people that any figure needs: that of one or two is as good as their own values


class Results:
    def __init__(self, run: RunFolder, manifest: Manifest | None = None) -> None:
        self.run = run
        self.manifest = manifest or run.manifest()
        self.variants = self.manifest.variants
        self.metric: Metric = self.manifest.evaluation.metric
        self.classes = list(self.manifest.task.classes)
        self.counted = [index for index, name in enumerate(self.classes) if name not in self.manifest.task.small]
        self.unit: Unit = "slice" if self.manifest.protocol == "paper" else "person"
        self._done: dict[str, Done | None] = {}
        self._others: dict[tuple[str, Unit], dict[tuple[str, str], Scores]] = {}

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for kind in kinds for name, variant in self.variants.items() if variant.kind == kind]

    @property
    def ordinary(self) -> list[str]:
        """The variants that tables show: no control and no candidate of a search."""
        return self.of_kind("model", "baseline")

    @property
    def own_splits(self) -> list[str]:
        evaluation = self.manifest.evaluation
        return ["cv"] * (evaluation.folds > 1) + ["test"] * (evaluation.test == "open")

    @property
    def splits(self) -> list[str]:
        return self.own_splits + ["external"] * bool(self.manifest.external)

    @property
    def main_split(self) -> str:
        """The split with the most people."""
        return self.own_splits[0]

    @cached_property
    def scores(self) -> dict[tuple[str, str], Scores]:
        """By variant and split, for those that are complete.

        From the fits and not from predictions.parquet, which is an earlier sweep's until the present one ends.
        """
        return self._read_scores(self.ordinary, self.unit)

    def scores_by(self, variant: str, unit: Unit) -> dict[tuple[str, str], Scores]:
        """The same for any one variant, a control too, and in either unit."""
        if (variant, unit) not in self._others:
            self._others[variant, unit] = self._read_scores([variant], unit)
        return self._others[variant, unit]

    def _read_scores(self, variants: Iterable[str], unit: Unit) -> dict[tuple[str, str], Scores]:
        rows = self.run.collect(self.manifest, variants, unit)
        rows = rows[rows.label.isin(self.classes)]
        return {
            (str(variant), str(split)): Scores.of(part, self.classes, self.counted, self.manifest.protocol == "strict")
            for (variant, split), part in rows.groupby(["variant", "split"])
        }

    def complete(self, split: str) -> dict[str, Scores]:
        return {name: self.scores[name, split] for name in self.ordinary if (name, split) in self.scores}

    def state(self, variant: str, split: str) -> str:
        if (variant, split) in self.scores:
            return "complete"
        return self.shortfall(variant)

    def shortfall(self, variant: str) -> str:
        """Why a variant has no figure."""
        failed = (self.run.fit(fit.key).failure() for fit in self.variants[variant].fits)
        return "incomplete" if self.finished(variant) or any(failed) else "not run"

    def finished(self, variant: str, split: str | None = None) -> list[Done]:
        keys = [fit.key for fit in self.variants[variant].fits if split in (None, fit.split)]
        self._done |= {key: self.run.fit(key).done() for key in keys if key not in self._done}
        return [done for key in keys if (done := self._done[key])]

    def history(self, variant: str) -> pd.DataFrame:
        return self.run.per_fit(self.variants[variant], FitFolder.history)

    def votes(self, variant: str) -> pd.DataFrame:
        return self.run.per_fit(self.variants[variant], FitFolder.votes)

    def note(self, variant: str, split: str) -> str:
        record = self.variants[variant]
        return "; ".join(filter(None, [record.note, SELECTED if record.selected and split == "cv" else ""]))

    def label(self, variant: str, split: str) -> str:
        """A variant's text in a figure or a sentence."""
        return with_note(self.variants[variant].label, self.note(variant, split))

    @cached_property
    def people(self) -> pd.DataFrame:
        """The task's people, without those of a sealed test."""
        people = self.run.people().dropna(subset="label")
        return people if self.manifest.evaluation.test == "open" else people[~people.test.astype(bool)]

    @property
    def fused(self) -> list[str]:
        """The models that see both images and clinical values, the leading one first."""
        recipes = {name: self.variants[name].recipe for name in self.of_kind("model")}
        names = [name for name, recipe in recipes.items() if recipe and recipe.uses_images and recipe.uses_clinical]
        return sorted(names, key=lambda name: (name != "full", name != "best_fused"))

    @property
    def lead(self) -> str | None:
        """The complete model that detailed figures show. Its name and place choose it, never its score."""
        names = [*self.fused, *self.of_kind("model")]
        return next((name for name in names if (name, self.main_split) in self.scores), None)

    @property
    def benchmark(self) -> str | None:
        """The baseline that a model has to beat to be worth a scan."""
        return next((name for name in ("clinical_only", "majority") if (name, self.main_split) in self.scores), None)


def with_note(label: str, note: str) -> str:
    return f"{label} ({note})" if note else label
