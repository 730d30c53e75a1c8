"""The variant that is being explained, and where its figures go."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console

from alzray.explain.figures import FigureText
from alzray.explain.progress import with_progress
from alzray.explain.subjects import RefitSubjects, ScoredSubject, cohort_of
from alzray.explain.tiles import SliceView, VolumeView
from alzray.inference.predict import refits, refitted
from alzray.report.cells import one_line
from alzray.report.explanations import fits_stamp
from alzray.report.figures.saving import save_figure
from alzray.report.prose import task_words
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.runs.folder import RunFolder
from alzray.runs.store import Store


class Explained:
    """A variant's first refitted model, on its test subjects.

    Attributes:
        subject: The one who gets figures of their own.
        predictions: The run's own, by test subject.
        prediction: That of `subject`.
        evidence: What a map can be evidence for, each with its test subjects.
        groups: The same, by the heading of those subjects.
        view: How the model's images lie in the head.
    """

    def __init__(
        self, run: RunFolder, variant: str, console: Console, moved_to: Path | None, subject: str | None
    ) -> None:
        self.run = run
        self.variant = variant
        self.console = console
        self.each = partial(with_progress, console=console)
        self.manifest = run.manifest()
        self.seed = self.manifest.evaluation.seeds[0]
        self.model = model = refitted(run, variant)[self.seed]
        self.record = self.manifest.variants[variant]
        self.words = task_words(model.task)
        self.has_attention = model.recipe.in_use().get("model.pooling") == "attention"

        cohort = cohort_of(run, moved_to, console)
        self.view: SliceView | VolumeView = SliceView(model.recipe.image, cohort.slice_planes, cohort.left_is_known)
        if model.images.layout:
            self.view = VolumeView(model.images.layout.grid, cohort.left_is_known)
        self.subjects = RefitSubjects.of(run, cohort, self.seed)
        self.test = self.subjects.test
        self.subject = self.subjects.chosen(subject, run)
        self.evidence = model.task.evidence(model.task.targets(pd.concat(one.scan.scans for one in self.test)))
        self.groups = {f"{one.group} (n = {len(one.members)})": one for one in self.evidence}
        self.predictions = refits(run, variant)[self.seed].predictions().set_index("subject")[model.task.columns]
        self.prediction = self.predictions.loc[self.subject.name].to_numpy()

    def images(self, subject: ScoredSubject) -> np.ndarray:
        """(slices, size, size) or (1, X, Y, Z), as the model gets them."""
        source = self.model.images
        return source.tensor(source.transform(subject.scan)).reshape(-1, *source.sides).numpy()

    def say(self, text: str) -> None:
        self.console.print(one_line(text), soft_wrap=True)

    def text(self, title: str, *notes: str) -> FigureText:
        if self.record.note:
            notes += (f"Training began with: {self.record.note}.",)
        if len(self.manifest.evaluation.seeds) > 1:
            notes += (f"The model is that of seed {self.seed}.",)
        return FigureText(f"{title}: {self.record.label}", self.manifest.marks, notes)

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
