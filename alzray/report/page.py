"""report.html: one file that needs nothing else. Its only links lead to the tables and figures beside it."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from alzray.report import footnotes
from alzray.report.cells import Panel
from alzray.report.findings import cautions, evidence, lead_scores, problems
from alzray.report.leaderboard import setting_text
from alzray.report.methods.cohort import study_name
from alzray.report.methods.sections import Section
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.report.verdicts import headline, questions
from alzray.tasks.metric_info import METRIC_INFO

COHORT_SHEETS = ("cohort", "external_cohort", "flow", "audit")
OPENING_FIGURES = ("effects", "differences", "controls", "metrics")  # the first of these that the run has
FIGURE_TITLES = {
    "controls": "Controls",
    "search": "The search",
    "effects": "Main effects and interactions",
    "learning_curve": "Learning curve",
    "differences": "Paired differences",
    "tuning": "Tuning",
    "metrics": "Scores of every variant",
    "predicted": "Predicted against true",
    "confusion": "Confusion matrices",
    "roc": "ROC curves",
    "calibration": "Calibration",
    "loss": "Loss in training",
    "votes": "The feature vote",
}
CELL_PADDING = 2  # in characters
BOLD = 1.2  # how much wider a heading's letters are


@dataclass(frozen=True)
class ShownFigure:
    name: str
    title: str
    caption: str
    png: str  # in Base64
    has_pdf: bool


def page(
    results: Results, sheets: Mapping[str, ReportTable], captions: Mapping[str, str], methods: Sequence[Section]
) -> str:
    """`captions` names the figures to show, which are in the run folder already."""
    environment = Environment(
        loader=PackageLoader("alzray.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    manifest = results.manifest
    figures = _figures(results, captions)
    opening = next((figures.pop(name) for name in OPENING_FIGURES if name in figures), None)
    own_files = dict(zip(manifest.tables, sheets, strict=False))  # the sweep's own tables come first
    return environment.get_template("report.html").render(
        manifest=manifest,
        subtitle=_subtitle(results),
        warnings=[footnotes.MARKS[mark] for mark in manifest.marks],
        problems=problems(results),
        headline=headline(results),
        opening=opening,
        questions=questions(results, own_files),
        measure=_measure(results),
        lead_scores=list(lead_scores(results)),
        cautions=cautions(results),
        evidence=evidence(results),
        notes=dict.fromkeys([*manifest.cohort.notes, *manifest.notes]),
        cohort_sheets={name: sheet for name, sheet in sheets.items() if name in COHORT_SHEETS},
        result_sheets={name: sheet for name, sheet in sheets.items() if name not in (*COHORT_SHEETS, "checklist")},
        checklist=sheets["checklist"],
        figures=list(figures.values()),
        methods=methods,
        settings=list(_settings(results)),
        least_width=least_width,
    )


def least_width(panel: Panel, numeric: Sequence[bool]) -> int:
    """The characters that a panel needs side by side, if text wraps between words and numbers do not wrap."""
    total = 0.0
    for is_number, (heading, *cells) in zip(numeric, zip(panel.columns, *panel.rows, strict=True), strict=True):
        unbroken = cells if is_number else " ".join(cells).split()
        total += CELL_PADDING + max([0, *map(len, unbroken), *(BOLD * len(word) for word in heading.split())])
    return round(total)


def _figures(results: Results, captions: Mapping[str, str]) -> dict[str, ShownFigure]:
    folder = results.run.figures
    files = set(folder.files())
    return {
        name: ShownFigure(
            name,
            FIGURE_TITLES.get(name) or caption.rstrip("."),  # an explanation's caption is a title
            caption,
            base64.b64encode((folder / f"{name}.png").read()).decode(),
            has_pdf=f"{name}.pdf" in files,
        )
        for name, caption in captions.items()
    }


def _subtitle(results: Results) -> str:
    manifest = results.manifest
    task = f"Target: {results.task.description}"
    if results.task.kind == "classification":
        task = f"Classes: {', '.join(results.classes)}"
    study = f"{name}. " if (name := study_name(manifest.cohort)) != manifest.cohort.name else ""
    return f"{study}{task}. {footnotes.mean_heading(results, results.main_split)}."


def _measure(results: Results) -> str:
    direction = "" if METRIC_INFO[results.metric].higher_is_better else ", where lower is better"
    return (
        f"Differences are in {results.heading(results.metric)}{direction}. Brackets hold 95% intervals. A clear "
        "difference has a Holm-adjusted p below 0.05, and “no clear difference” does not mean equal."
    )


def _settings(results: Results) -> Iterator[Panel]:
    manifest = results.manifest
    study = {"task": manifest.task.name, "protocol": manifest.protocol}
    yield _listing("The whole sweep", study | _dotted({"evaluation": manifest.evaluation.model_dump(mode="json")}))
    recipes = {
        name: _dotted(recipe.model_dump(mode="json")) | dict.fromkeys(results.variants[name].tuned, "tuned")
        for name in dict.fromkeys([*results.fused[:1], *results.of_kind("model", "control")])
        if (recipe := results.variants[name].recipe)
    }
    if recipes:
        (first, base), *others = recipes.items()
        yield _listing(f"The variant {first}", {key: value for key, value in base.items() if "control." not in key})
        rows = [
            [name, ", ".join(f"{key}: {setting_text(value)}" for key, value in own.items() if base.get(key) != value)]
            for name, own in others
        ]
        yield Panel(f"How the other variants differ from {first}", ["Variant", "Settings"], rows)
    provenance = {"hardware": results.hardware, "cohort fingerprint": manifest.cohort.fingerprint}
    yield _listing("Provenance", {key: value for key, value in (provenance | manifest.packages).items() if value})


def _dotted(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{section}.{key}": value for section, settings in sections.items() for key, value in settings.items()}


def _listing(heading: str, settings: Mapping[str, Any]) -> Panel:
    return Panel(heading, ["Setting", "Value"], [[key, setting_text(value)] for key, value in settings.items()])
