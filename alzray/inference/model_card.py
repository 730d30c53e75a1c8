"""An export's model card: what the model is, what it needs, how it scored, and its limits."""

import json
from collections.abc import Iterator

import pandas as pd

from alzray.clinical.table import Column
from alzray.config.recipe import Recipe
from alzray.inference.predict import SeedModels
from alzray.inference.withheld import is_withheld
from alzray.report import footnotes, prose
from alzray.report.cells import Panel, marked, with_interval
from alzray.report.cohort_text import outcome, participants
from alzray.report.methods import partitions
from alzray.report.results import Results
from alzray.report.sheet import ReportTable, markdown_text

USE = """```sh
alzray predict THIS_FOLDER --cohort cohort.yaml --out scores.csv
```"""
LIMITS = (
    "This is a research model, not a medical device. Do not use it to diagnose anyone. Its scores hold for subjects "
    "like those that it was trained on, and may be far worse at another site or in another population."
)
TRAINED_ON = (
    "An export holds no record of its training subjects, so it cannot know whether it was trained on a scan that you "
    "give it. Such a scan's score is too good. `alzray predict` marks them only from the run folder."
)
CODE = "This model runs the Python source in code/. Read it first, as you would any program that you are given."


def model_card(results: Results, variant: str, recipe: Recipe | None, models: SeedModels, *, has_code: bool) -> str:
    """As Markdown. `recipe` is the exported one, which names no path."""
    manifest = results.manifest
    title = marked(results.label(variant, "test"), manifest.marks)
    about = [
        _outputs(results),
        *(
            [f"A prediction is the mean of {len(models.by_seed)} models, one for each seed."]
            if len(models.by_seed) > 1
            else []
        ),
        *([] if recipe else ["It is one of the run's automatic baselines."]),
    ]
    limits = [LIMITS, TRAINED_ON, *(footnotes.MARKS[mark] for mark in manifest.marks), *([CODE] if has_code else [])]
    data = [participants(results), outcome(results), partitions(results), manifest.cohort.credit]
    software = ", ".join(f"{name} {version}" for name, version in manifest.packages.items())
    blocks = [
        f"# {markdown_text(title)}",
        markdown_text(" ".join(about)),
        USE,
        "### Limits",
        *map(markdown_text, limits),
        _inputs(recipe, models),
        _scores(results, variant),
        "### Training data",
        markdown_text(" ".join(data)),
        *([_table("Settings", [Panel("", ["Setting", "Value"], list(_settings(recipe)))], [])] if recipe else []),
        "### Software",
        markdown_text(f"It was trained with {software}."),
    ]
    return "\n\n".join(block.strip() for block in blocks) + "\n"


def _outputs(results: Results) -> str:
    task = results.task
    if task.classes:
        return f"It gives the probabilities of {prose.listed(task.classes)}."
    return f"It predicts {task.description}."


def _inputs(recipe: Recipe | None, models: SeedModels) -> str:
    columns = {column.feature.name: column for model in models.by_seed.values() for column in model.table.columns}
    rows = [[name, column.feature.unit, _in_training(column)] for name, column in columns.items()]
    notes = ["A missing value is imputed with the training median or mode."] if rows else []
    if recipe and recipe.uses_volumes:
        notes.append("It reads MRI volumes, which must be prepared as the training cohort's were, in the same space.")
    elif recipe and recipe.uses_images:
        notes.append("It reads MRI slices, which must be cut and prepared as the training cohort's were.")
    else:
        notes.append("It reads no image.")
    return _table("Inputs", [Panel("", ["Feature", "Unit", "In training"], rows)], notes)


def _in_training(column: Column) -> str:
    if not any(column.scale):
        return "did not vary, so it has no effect"
    if column.categories:
        return ", ".join(name for name in column.categories if not is_withheld(name))
    return f"mean {column.mean[0]:.5g}, SD {column.scale[0]:.4g}"


def _scores(results: Results, variant: str) -> str:
    names = list(dict.fromkeys([variant, *results.of_kind("baseline")]))
    metrics = results.task.main_metrics
    panels = []
    for split in results.splits:
        if (variant, split) not in results.predictions:
            continue
        rows = []
        for name in names:
            if scores := results.predictions.get((name, split)):
                cells = [
                    with_interval(scores.mean(metric), *scores.interval(metric), results.digits(metric))
                    for metric in metrics
                ]
                rows.append([results.label(name, split), *cells])
        headings = ["Model", *map(results.heading, metrics)]
        panels.append(Panel(footnotes.mean_heading(results, split), headings, rows))
    tested = prose.count(results.run.configurations_tested(), "configuration")
    notes = [
        "In brackets are 95% intervals. The other rows are the run's automatic baselines.",
        f"The run has scored {tested} on its test set. If this model was chosen by those scores, they are optimistic.",
        *footnotes.scoring(results, results.splits),
        *footnotes.states(results, [variant]),
    ]
    return _table("Scores", panels, notes)


def _settings(recipe: Recipe) -> Iterator[list[str]]:
    for section, settings in recipe.effective().items():
        if section != "control":
            for name, value in settings.items():
                if value not in (None, {}, []):
                    yield [f"{section}.{name}", value if isinstance(value, str) else json.dumps(value)]


def _table(title: str, panels: list[Panel], notes: list[str]) -> str:
    return ReportTable(title, pd.DataFrame(), panels, notes).markdown()
