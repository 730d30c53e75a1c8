"""The variant that is being explained, and where its figures go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console

from alzray.explain.figures import FigureText
from alzray.explain.progress import with_progress
from alzray.explain.subjects import RefitSubjects, ScoredSubject
from alzray.explain.tiles import SliceView, VolumeView
from alzray.inference.predict import refits
from alzray.report.cells import one_line
from alzray.report.explanations import fits_stamp
from alzray.report.figures.saving import save_figure
from alzray.report.prose import task_words
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.runs.store import Store
from alzray.tasks.task import Evidence
from alzray.training.fitted_model import FittedModel


@dataclass(frozen=True, eq=False)
class Explained:
    run: RunFolder
    manifest: Manifest
    variant: str
    seed: int
    model: FittedModel
    view: SliceView | VolumeView
    subjects: RefitSubjects
    subject: ScoredSubject  # the one who gets figures of their own
    console: Console

    @property
    def words(self) -> Any:
        return task_words(self.model.task)

    @cached_property
    def evidence(self) -> list[Evidence]:
        """What a map can be evidence for, each with its test subjects."""
        task = self.model.task
        return task.evidence(task.targets(pd.concat(subject.scan.scans for subject in self.subjects.test)))

    @property
    def groups(self) -> dict[str, Evidence]:
        """The same, by the heading of its subjects."""
        return {f"{one.group} (n = {len(one.members)})": one for one in self.evidence}

    @property
    def has_attention(self) -> bool:
        return self.model.recipe.in_use().get("model.pooling") == "attention"

    @cached_property
    def prediction(self) -> np.ndarray:
        """The run's own, for the subject."""
        rows = refits(self.run, self.variant)[self.seed].predictions().set_index("subject")
        return np.asarray(rows.loc[self.subject.name, self.model.task.columns], float)

    def images(self, subject: ScoredSubject) -> np.ndarray:
        """(slices, size, size) or (1, X, Y, Z), as the model gets them."""
        source = self.model.images
        return source.tensor(source.transform(subject.scan)).reshape(-1, *source.sides).numpy()

    def say(self, text: str) -> None:
        self.console.print(one_line(text), soft_wrap=True)

    def each(self, subjects: Sequence[ScoredSubject], title: str) -> Iterator[ScoredSubject]:
        return with_progress(subjects, title, self.console)

    def text(self, title: str, *notes: str) -> FigureText:
        record = self.manifest.variants[self.variant]
        if record.note:
            notes += (f"Training began with: {record.note}.",)
        if len(self.manifest.evaluation.seeds) > 1:
            notes += (f"The model is that of seed {self.seed}.",)
        return FigureText(f"{title}: {record.label}", self.manifest.marks, notes)

    def subject_text(self, kind: str, *notes: str) -> FigureText:
        truth = self.words.truth(self.subject.label, self.prediction)
        return self.text(f"{kind} for {self.subject.name} ({truth})", *notes)

    def can_share(self, subjects: Sequence[ScoredSubject]) -> bool:
        if len(subjects) < SMALLEST_GROUP:
            self.say(f"No figure of the mean: one of fewer than {SMALLEST_GROUP} subjects would give them away.")
        return len(subjects) >= SMALLEST_GROUP

    def share(self, figure: Figure, kind: str) -> None:
        self._save(figure, self.run.figures, f"{kind}_{self.variant}")

    def keep_private(self, figure: Figure, kind: str) -> None:
        self._save(figure, self.run.subject_files, quote(f"{kind}_{self.variant}_{self.subject.name}", safe=""))

    def _save(self, figure: Figure, folder: Store, name: str) -> None:
        save_figure(figure, folder, name, fits_stamp(self.manifest, self.variant))
        self.say(f"Wrote {folder / name}.png and .pdf")
