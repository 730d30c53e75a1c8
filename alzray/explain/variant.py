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
from alzray.explain.figures import Tile, Wording, heat_grid, importance_bars, waterfall
from alzray.explain.gradcam import GradCam
from alzray.explain.people import People, Person, cohort_of, evenly
from alzray.explain.shapley import Attribution, Shapley
from alzray.report.cells import marked, one_line
from alzray.report.explanations import fits_stamp
from alzray.report.results import SMALLEST_GROUP, SMALLEST_SHOWN
from alzray.report.style import figure_style, save_figure
from alzray.report.write import write_report
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.runs.store import Store
from alzray.steps.predict import refitted
from alzray.training.saved import LoadedNetwork

MOST_SLICES = 10
UNEXPLAINED = {
    "baseline": "an automatic baseline, which has no network",
    "control": "a control, which is never refitted",
    "candidate": "a search's candidate, and only the winner is refitted",
}


def explain_variant(
    run: RunFolder, variant: str, console: Console, cohort: Path | None = None, person: str | None = None
) -> None:
    manifest = run.manifest()
    _refuse_unsuitable(run, manifest, variant)
    seed = manifest.evaluation.seeds[0]
    model = refitted_network(run, variant, seed)
    people = People.of(run, cohort_of(run, cohort, console), seed)
    job = Explaining(run, manifest, variant, seed, model, people, people.chosen(person, run), console)

    job.say(marked(f"Explaining {job.label} on {len(people.test)} test people", manifest.marks))
    reasons = []
    with figure_style():
        for explain in (job.gradcam, job.shap):
            try:
                explain()
            except NotApplicableError as reason:
                reasons.append(str(reason))
    if len(reasons) == 2:
        raise InputError(f"{run}: {variant!r} cannot be explained. {' '.join(reasons)}")
    for sentence in reasons:
        job.say(sentence)
    write_report(run)
    job.say(f"What is under {run.personal} shows single people: keep it with the cohort.")
    job.say(f"Report: {run.report}")


def refitted_network(run: RunFolder, variant: str, seed: int) -> LoadedNetwork:
    model = refitted(run, variant)[seed].model
    assert isinstance(model, LoadedNetwork)
    return model


@dataclass(frozen=True, eq=False)
class Explaining:
    run: RunFolder
    manifest: Manifest
    variant: str
    seed: int
    model: LoadedNetwork
    people: People
    person: Person
    console: Console

    def gradcam(self) -> None:
        own = GradCam.of(self.model, self.person)
        cams, notes = self._with_twin(own), [own.resolution]
        if len(cams) == 2:
            notes.append(f"The rows are {' and '.join(f'“{self.manifest.variants[name].label}”' for name in cams)}.")
        rows = {self._row_name(cam, paired=len(cams) == 2): cam for cam in cams.values()}

        if self._can_share(self.people.test):
            anatomy = np.mean([self._slices(person).mean(0) for person in self.people.test], axis=0)
            grid = [(name, list(self._class_tiles(cam, anatomy))) for name, cam in rows.items()]
            about = "Evidence for each test person's own class, averaged over slices and people, on their mean slice."
            figure = heat_grid(grid, "Share of panel's peak", self._wording("Mean Grad-CAM", about, *notes))
            self._share(figure, "gradcam_mean")

        target, slices = self._predicted(), self._slices(self.person)
        shown, grid = evenly(len(slices), MOST_SLICES), []
        for name, cam in rows.items():
            maps = cam.maps(self.person, target)
            grid.append((name, [Tile(f"Slice {index + 1}", slices[index], maps[index]) for index in shown]))
        about = f"Evidence for {self.classes[target]}, the predicted class, in {len(shown)} of {len(slices)} slices."
        figure = heat_grid(grid, "Share of peak", self._wording(self._personal("Grad-CAM"), about, *notes))
        self._keep_private(figure, "gradcam")

    def shap(self) -> None:
        shapley = Shapley.of(self.model, self.people)
        read = set(shapley.background.columns)
        dropped = [name for name in self.manifest.variants[self.variant].features if name not in read]
        notes = [shapley.method, *[f"Dropped by the vote, so without effect: {', '.join(dropped)}."] * bool(dropped)]
        about = f"Over {len(shapley.people)} of {len(self.people.test)} test people."
        self.say(f"SHAP. {about} {' '.join(notes)}")
        found = {
            person: shapley.explain(person)
            for person in self._track(list(dict.fromkeys([*shapley.people, self.person])), "SHAP")
        }

        if self._can_share(shapley.people):
            importance = mean_absolute([found[person] for person in shapley.people]).set_axis(self.classes, axis=1)
            self._share(importance_bars(importance, self._wording("SHAP", about, *notes)), "shap")

        target, wording = self._predicted(), self._wording(self._personal("SHAP"), *notes)
        self._keep_private(waterfall(found[self.person], target, self.classes[target], wording), "shap")
        file = self.run.personal / f"shap_{quote(self.variant, safe='')}.parquet"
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
        recipe, cams = self.manifest.variants[self.variant].recipe, {self.variant: own}
        if not recipe or recipe.model.network:
            return cams
        cbam = recipe.model.cbam
        wanted = recipe.model_copy(update={"model": recipe.model.model_copy(update={"cbam": not cbam})})
        twins = [name for name, v in self.manifest.variants.items() if v.kind == "model" and v.recipe == wanted]
        for name in twins:
            refits = [fit for fit in self.manifest.variants[name].fits if fit.split == "test"]
            if refits and all(self.run.fit(fit.key).done() for fit in refits):
                twin = {name: GradCam.of(refitted_network(self.run, name, self.seed), self.person)}
                return cams | twin if cbam else twin | cams
        how = (
            f"add a variant that differs only in `model.cbam: {str(not cbam).lower()}` (ResNets only), and sweep again"
        )
        how = f"sweep again with --only {twins[0]}" if twins else how
        self.say(f"To see Grad-CAM with and without CBAM side by side, {how}.")
        return cams

    def _class_tiles(self, cam: GradCam, anatomy: np.ndarray) -> Iterator[Tile]:
        sums, counts = np.zeros((len(self.classes), *anatomy.shape)), np.zeros(len(self.classes), dtype=int)
        for person in self._track(self.people.test, "Grad-CAM"):
            target = self.classes.index(person.label)
            sums[target] += cam.maps(person, target).mean(0)
            counts[target] += 1
        for name, total, count in zip(self.classes, sums, counts, strict=True):
            heat = total / (total.max() or 1) if count >= SMALLEST_SHOWN else None
            yield Tile(f"{name} (n = {count})", anatomy, heat)

    def _predicted(self) -> int:
        fits = self.manifest.variants[self.variant].fits
        key = next(fit.key for fit in fits if (fit.split, fit.seed) == ("test", self.seed))
        rows = self.run.fit(key).predictions().set_index("subject")
        return int(np.argmax(rows.loc[self.person.subject, [f"p_{name}" for name in self.classes]]))

    def _slices(self, person: Person) -> np.ndarray:
        return self.model.images(person.pixels)[:, 0].cpu().numpy()

    def _row_name(self, cam: GradCam, paired: bool) -> str:
        return ("With CBAM" if cam.model.recipe.model.cbam else "Without CBAM") * paired

    def _personal(self, kind: str) -> str:
        return f"{kind} for {self.person.subject} (diagnosis: {self.person.label})"

    def _wording(self, title: str, *notes: str) -> Wording:
        seed = [f"The model is that of seed {self.seed}."] * (len(self.manifest.evaluation.seeds) > 1)
        note = self.manifest.variants[self.variant].note
        start = [f"Training began with: {note}."] * bool(note)
        return Wording(f"{title}: {self.label}", self.manifest.marks, [*notes, *start, *seed])

    def _track(self, people: Sequence[Person], description: str) -> Iterable[Person]:
        return track(people, description, console=self.console, transient=True, disable=not self.console.is_terminal)

    def _can_share(self, people: Sequence[Person]) -> bool:
        if len(people) < SMALLEST_GROUP:
            self.say(f"No overall figure: a mean of fewer than {SMALLEST_GROUP} people would give them away.")
        return len(people) >= SMALLEST_GROUP

    def _share(self, figure: Figure, kind: str) -> None:
        self._save(figure, self.run.figures, f"{kind}_{self.variant}")

    def _keep_private(self, figure: Figure, kind: str) -> None:
        self._save(figure, self.run.personal, quote(f"{kind}_{self.variant}_{self.person.subject}", safe=""))

    def _save(self, figure: Figure, folder: Store, name: str) -> None:
        save_figure(figure, folder, name, fits_stamp(self.manifest, self.variant))
        self.say(f"Wrote {folder / name}.png and .pdf")


def mean_absolute(attributions: Sequence[Attribution]) -> pd.DataFrame:
    """A row per column, the weightiest first, and a column per class."""
    mean = pd.concat([one.values.abs() for one in attributions]).groupby(level=0).mean()
    return mean.loc[mean.sum(axis=1).sort_values(ascending=False, kind="stable").index]


def _table(attributions: Iterable[Attribution], classes: Sequence[str]) -> pd.DataFrame:
    rows = [
        (one.person.subject, name, column, value, one.base[index], one.prediction[index])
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
