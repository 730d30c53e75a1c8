"""`alzray explain`, top to bottom: a run's variant → its figures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track

from alzray.errors import InputError
from alzray.explain import NotApplicableError
from alzray.explain.figures import FigureText, Tile, heat_grid, importance_bars, waterfall
from alzray.explain.gradcam import GradCam
from alzray.explain.shapley import Attribution, Shapley
from alzray.explain.subjects import RefitSubjects, ScoredSubject, cohort_of, evenly
from alzray.inference.estimator import LoadedEstimator
from alzray.inference.predict import refitted
from alzray.inference.predictor import LoadedNetwork
from alzray.report.cells import marked, one_line
from alzray.report.explanations import fits_stamp
from alzray.report.results import SMALLEST_GROUP, SMALLEST_SHOWN
from alzray.report.style import figure_style, save_figure
from alzray.report.write import write_report
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.runs.store import Store

MOST_SLICES = 10
UNEXPLAINED = {
    "baseline": "an automatic baseline, which has no network",
    "control": "a control, which is never refitted",
    "candidate": "a search's candidate, and only the winner is refitted",
}


def explain_variant(
    run: RunFolder,
    variant: str,
    console: Console,
    cohort: Path | None = None,
    subject: str | None = None,
    *,
    shap: bool = True,
) -> None:
    manifest = run.manifest()
    _refuse_unsuitable(run, manifest, variant)
    seed = manifest.evaluation.seeds[0]
    model = refitted(run, variant)[seed].model
    assert isinstance(model, LoadedNetwork | LoadedEstimator)
    subjects = RefitSubjects.of(run, cohort_of(run, cohort, console), seed)
    explainer = VariantExplainer(run, manifest, variant, seed, model, subjects, subjects.chosen(subject, run), console)

    explainer.say(marked(f"Explaining {explainer.label} on {len(subjects.test)} test subjects", manifest.marks))
    reasons = []
    methods = [explainer.gradcam, explainer.shap] if shap else [explainer.gradcam]
    with figure_style():
        for explain in methods:
            try:
                explain()
            except NotApplicableError as reason:
                reasons.append(str(reason))
    if len(reasons) == len(methods):
        raise InputError(f"{run}: {variant!r} cannot be explained. {' '.join(reasons)}")
    for sentence in reasons:
        explainer.say(sentence)
    write_report(run)
    explainer.say(f"What is under {run.subject_files} shows single subjects: keep it with the cohort.")
    explainer.say(f"Report: {run.report}")


def refitted_network(run: RunFolder, variant: str, seed: int) -> LoadedNetwork:
    model = refitted(run, variant)[seed].model
    assert isinstance(model, LoadedNetwork)
    return model


@dataclass(frozen=True, eq=False)
class VariantExplainer:
    run: RunFolder
    manifest: Manifest
    variant: str
    seed: int
    model: LoadedNetwork | LoadedEstimator
    subjects: RefitSubjects
    subject: ScoredSubject
    console: Console

    def gradcam(self) -> None:
        if isinstance(self.model, LoadedEstimator):
            raise NotApplicableError("No Grad-CAM: an estimator has no gradient.")
        own = GradCam.of(self.model, self.subject)
        cams = self._with_twin(own)
        notes = [own.resolution]
        if len(cams) == 2:
            notes.append(f"The rows are {' and '.join(f'“{self.manifest.variants[name].label}”' for name in cams)}.")
        rows = {self._row_name(cam, paired=len(cams) == 2): cam for cam in cams.values()}

        if self._can_share(self.subjects.test):
            anatomy = np.mean([self._slices(subject).mean(0) for subject in self.subjects.test], axis=0)
            grid = [(name, list(self._class_tiles(cam, anatomy))) for name, cam in rows.items()]
            about = (
                "Evidence for each test subject's own class, averaged over slices and subjects, on their mean slice."
            )
            figure = heat_grid(grid, "Share of panel's peak", self._figure_text("Mean Grad-CAM", about, *notes))
            self._share(figure, "gradcam_mean")

        target = self._predicted()
        slices = self._slices(self.subject)
        shown = evenly(len(slices), MOST_SLICES)
        grid = []
        for name, cam in rows.items():
            maps = cam.maps(self.subject, target)
            grid.append((name, [Tile(f"Slice {index + 1}", slices[index], maps[index]) for index in shown]))
        about = f"Evidence for {self.classes[target]}, the predicted class, in {len(shown)} of {len(slices)} slices."
        figure = heat_grid(grid, "Share of peak", self._figure_text(self._subject_title("Grad-CAM"), about, *notes))
        self._keep_private(figure, "gradcam")

    def shap(self) -> None:
        shapley = Shapley.of(self.model, self.subjects)
        read = set(shapley.background.columns)
        dropped = [name for name in self.manifest.variants[self.variant].features if name not in read]
        notes = [shapley.method]
        if dropped:
            notes.append(f"Dropped by the vote, so without effect: {', '.join(dropped)}.")
        about = f"Over {len(shapley.subjects)} of {len(self.subjects.test)} test subjects."
        self.say(f"SHAP. {about} {' '.join(notes)}")
        found = {
            subject: shapley.explain(subject)
            for subject in self._track(list(dict.fromkeys([*shapley.subjects, self.subject])), "SHAP")
        }

        if self._can_share(shapley.subjects):
            importance = mean_absolute([found[subject] for subject in shapley.subjects]).set_axis(self.classes, axis=1)
            self._share(importance_bars(importance, self._figure_text("SHAP", about, *notes)), "shap")

        target = self._predicted()
        figure_text = self._figure_text(self._subject_title("SHAP"), *notes)
        self._keep_private(waterfall(found[self.subject], target, self.classes[target], figure_text), "shap")
        file = self.run.subject_files / f"shap_{quote(self.variant, safe='')}.parquet"
        file.write_table(_table(found.values(), self.classes).assign(marks=", ".join(self.manifest.marks)))
        self.say(f"Wrote {file}")

    @property
    def classes(self) -> list[str]:
        return list(self.manifest.task.classes)

    @property
    def label(self) -> str:
        return self.manifest.variants[self.variant].label

    def say(self, text: str) -> None:
        self.console.print(one_line(text), soft_wrap=True)

    def _with_twin(self, own: GradCam) -> dict[str, GradCam]:
        """By variant, with CBAM first."""
        recipe = self.manifest.variants[self.variant].recipe
        cams = {self.variant: own}
        if not recipe or recipe.model.network:
            return cams
        cbam = recipe.model.cbam
        wanted = recipe.model_copy(update={"model": recipe.model.model_copy(update={"cbam": not cbam})})
        twins = [name for name, v in self.manifest.variants.items() if v.kind == "model" and v.recipe == wanted]
        for name in twins:
            refits = [fit for fit in self.manifest.variants[name].fits if fit.split == "test"]
            if refits and all(self.run.fit(fit.key).done() for fit in refits):
                twin = {name: GradCam.of(refitted_network(self.run, name, self.seed), self.subject)}
                return cams | twin if cbam else twin | cams
        how = (
            f"add a variant that differs only in `model.cbam: {str(not cbam).lower()}` (ResNets only), and sweep again"
        )
        how = f"sweep again with --only {twins[0]}" if twins else how
        self.say(f"To see Grad-CAM with and without CBAM side by side, {how}.")
        return cams

    def _class_tiles(self, cam: GradCam, anatomy: np.ndarray) -> Iterator[Tile]:
        sums = np.zeros((len(self.classes), *anatomy.shape))
        counts = np.zeros(len(self.classes), dtype=int)
        for subject in self._track(self.subjects.test, "Grad-CAM"):
            target = self.classes.index(subject.label)
            sums[target] += cam.maps(subject, target).mean(0)
            counts[target] += 1
        for name, total, count in zip(self.classes, sums, counts, strict=True):
            heat = total / (total.max() or 1) if count >= SMALLEST_SHOWN else None
            yield Tile(f"{name} (n = {count})", anatomy, heat)

    def _predicted(self) -> int:
        fits = self.manifest.variants[self.variant].fits
        key = next(fit.key for fit in fits if (fit.split, fit.seed) == ("test", self.seed))
        rows = self.run.fit(key).predictions().set_index("subject")
        return int(np.argmax(rows.loc[self.subject.name, self.model.task.columns]))

    def _slices(self, subject: ScoredSubject) -> np.ndarray:
        assert isinstance(self.model, LoadedNetwork)
        return self.model.images(subject.pixels)[:, 0].cpu().numpy()

    def _row_name(self, cam: GradCam, paired: bool) -> str:
        if not paired:
            return ""
        return "With CBAM" if cam.model.recipe.model.cbam else "Without CBAM"

    def _subject_title(self, kind: str) -> str:
        return f"{kind} for {self.subject.name} (diagnosis: {self.subject.label})"

    def _figure_text(self, title: str, *notes: str) -> FigureText:
        sentences = list(notes)
        if note := self.manifest.variants[self.variant].note:
            sentences.append(f"Training began with: {note}.")
        if len(self.manifest.evaluation.seeds) > 1:
            sentences.append(f"The model is that of seed {self.seed}.")
        return FigureText(f"{title}: {self.label}", self.manifest.marks, sentences)

    def _track(self, subjects: Sequence[ScoredSubject], description: str) -> Iterable[ScoredSubject]:
        return track(subjects, description, console=self.console, transient=True, disable=not self.console.is_terminal)

    def _can_share(self, subjects: Sequence[ScoredSubject]) -> bool:
        if len(subjects) < SMALLEST_GROUP:
            self.say(f"No figure of the mean: one of fewer than {SMALLEST_GROUP} subjects would give them away.")
        return len(subjects) >= SMALLEST_GROUP

    def _share(self, figure: Figure, kind: str) -> None:
        self._save(figure, self.run.figures, f"{kind}_{self.variant}")

    def _keep_private(self, figure: Figure, kind: str) -> None:
        self._save(figure, self.run.subject_files, quote(f"{kind}_{self.variant}_{self.subject.name}", safe=""))

    def _save(self, figure: Figure, folder: Store, name: str) -> None:
        save_figure(figure, folder, name, fits_stamp(self.manifest, self.variant))
        self.say(f"Wrote {folder / name}.png and .pdf")


def mean_absolute(attributions: Sequence[Attribution]) -> pd.DataFrame:
    """A row per column, the weightiest first, and a column per class."""
    mean = pd.concat([one.values.abs() for one in attributions]).groupby(level=0).mean()
    return mean.loc[mean.sum(axis=1).sort_values(ascending=False, kind="stable").index]


def _table(attributions: Iterable[Attribution], classes: Sequence[str]) -> pd.DataFrame:
    rows = [
        (one.subject.name, name, column, value, one.base[index], one.prediction[index])
        for one in attributions
        for index, name in enumerate(classes)
        for column, value in one.values[index].items()
    ]
    return pd.DataFrame(rows, columns=["subject", "class", "column", "shap", "base", "prediction"])


def _refuse_unsuitable(run: RunFolder, manifest: Manifest, variant: str) -> None:
    record = manifest.variants.get(variant)
    if record and record.kind != "model":
        models = ", ".join(name for name, other in manifest.variants.items() if other.kind == "model")
        raise InputError(f"{run}: {variant!r} is {UNEXPLAINED[record.kind]}. Explain one of: {models}.")
    # The report finds a figure by its variant's very name, so a slash in that makes a folder below figures/.
    if record and ({"", ".", ".."} & set(variant.split("/")[1:]) or not variant.isprintable()):
        raise InputError(f"{run}: {variant!r} cannot name a file. Rename the variant; it will not be trained again.")
