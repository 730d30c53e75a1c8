"""The variant that is being explained, and where its figures go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import numpy as np
from matplotlib.figure import Figure
from rich.console import Console

from alzray.explain.figures import FigureText
from alzray.explain.outcomes import Outcome, outcomes_of
from alzray.explain.progress import with_progress
from alzray.explain.subjects import RefitSubjects, ScoredSubject
from alzray.inference.estimator import LoadedEstimator
from alzray.inference.predictor import LoadedNetwork
from alzray.report.cells import one_line
from alzray.report.explanations import fits_stamp
from alzray.report.figures.saving import save_figure
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.runs.store import Store


@dataclass(frozen=True, eq=False)
class Explained:
    run: RunFolder
    manifest: Manifest
    variant: str
    seed: int
    model: LoadedNetwork | LoadedEstimator
    subjects: RefitSubjects
    subject: ScoredSubject  # the one who gets figures of their own
    console: Console

    @property
    def label(self) -> str:
        return self.manifest.variants[self.variant].label

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return outcomes_of(self.model.task, self.subjects)

    @cached_property
    def prediction(self) -> np.ndarray:
        """The run's own, for the subject."""
        fits = self.manifest.variants[self.variant].fits
        key = next(fit.key for fit in fits if (fit.split, fit.seed) == ("test", self.seed))
        rows = self.run.fit(key).predictions().set_index("subject")
        return np.asarray(rows.loc[self.subject.name, self.model.task.columns], float)

    @property
    def predicted(self) -> Outcome:
        """The likeliest class, or the side of the training mean on which the predicted value lies."""
        return self.outcomes[self.model.task.predicted_evidence(self.prediction)]

    def say(self, text: str) -> None:
        self.console.print(one_line(text), soft_wrap=True)

    def each(self, subjects: Sequence[ScoredSubject], title: str) -> Iterator[ScoredSubject]:
        return with_progress(subjects, title, self.console)

    def text(self, title: str, *notes: str) -> FigureText:
        sentences = list(notes)
        if note := self.manifest.variants[self.variant].note:
            sentences.append(f"Training began with: {note}.")
        if len(self.manifest.evaluation.seeds) > 1:
            sentences.append(f"The model is that of seed {self.seed}.")
        return FigureText(f"{title}: {self.label}", self.manifest.marks, sentences)

    def subject_text(self, kind: str, *notes: str) -> FigureText:
        label = self.subject.label
        truth = f"true class: {label}"
        if not self.model.task.classes:
            truth = f"true value: {label:.4g}, predicted: {self.prediction[0]:.4g}"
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
