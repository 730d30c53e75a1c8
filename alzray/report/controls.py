"""What each deliberate mistake would have claimed, beside the honest result."""

import math
from typing import Any

import pandas as pd

from alzray.config.recipe import Control, Recipe
from alzray.config.sweep import Metric
from alzray.plan.fits import MEDIAN
from alzray.report import footnotes, prose
from alzray.report.cells import Panel, number, with_interval
from alzray.report.results import UNIT_WORDS, Results, with_note
from alzray.report.sheet import ReportTable
from alzray.runs.folder import Unit
from alzray.tasks.metric_info import METRIC_INFO

MISTAKES = {
    "permute_labels": "labels permuted",
    "split_slices": "slices split at random",
    "label_as_input": "the rating as an input",
}
LEAKED = {"regression": "the target as an input", "progression": "the outcome as an input"}
HONEST = "none"


def controls_frame(results: Results) -> pd.DataFrame:
    """Each honest model, followed by its controls. Empty for a sweep without controls."""
    recipes = {name: recipe for name, record in results.variants.items() if (recipe := record.recipe)}
    twins = {
        name: next(
            (model for model in results.of_kind("model") if _honest(recipes[model]) == _honest(recipes[name])), ""
        )
        for name in results.of_kind("control")
    }
    order = []
    for twin in sorted(dict.fromkeys(twins.values()), key=lambda name: not name):
        if twin:
            order.append(twin)
        order += [name for name in twins if twins[name] == twin]
    if twins and not any(twins.values()):
        order = results.of_kind("model")[:1] + order
    score_columns = [f"{metric}{end}" for metric in results.main_metrics for end in ("", "_low", "_high")]
    columns = ["variant", "label", "mistake", "honest", "split", "state", "unit", *score_columns, *MISTAKES, "note"]
    rows = [_row(results, name, recipes[name].control) | {"honest": twins.get(name, name)} for name in order]
    return pd.DataFrame(rows, columns=columns)


def controls_table(results: Results) -> ReportTable | None:
    data = controls_frame(results)
    if data.empty:
        return None
    metrics = results.main_metrics
    rows = []
    for row in data.to_dict("records"):
        cells = [with_interval(row[m], row[f"{m}_low"], row[f"{m}_high"], results.digits(m)) for m in metrics]
        if row["state"] != "complete":
            cells[0] = row["state"]
        rows.append([control_label(row), row["mistake"], UNIT_WORDS[row["unit"]] + "s", *cells])
    heading = f"{footnotes.mean_heading(results, results.main_split)}, with 95% intervals"
    panel = Panel(heading, ["Model", "Mistake", "Scored", *map(results.heading, metrics)], rows)
    by_chance = [
        f"{number(score, results.digits(metric))} for {METRIC_INFO[metric].word}"
        for metric, score in chance_scores(results).items()
    ]
    notes = [
        "A control makes a mistake on purpose. Its scores are not results.",
        f"Chance is {prose.listed(by_chance)}. Permuted labels leave nothing to learn, so whatever they score "
        "beyond chance comes from recognising subjects.",
        *footnotes.small_classes(results, [results.main_split]),
    ]
    return ReportTable("Controls: what each mistake would have claimed", data, [panel], notes, results.manifest.marks)


def chance_scores(results: Results) -> dict[Metric, float]:
    """What a model scores that has learnt nothing, in the two metrics that controls are drawn with."""
    if results.classes:
        return {"auc": 0.5, "balanced_accuracy": 1 / len(results.counted)}
    median = results.predictions.get((MEDIAN, results.main_split))
    return {"mae": median.mean("mae") if median else math.nan, "correlation": 0}


def control_label(row: dict[str, Any]) -> str:
    label = with_note(row["label"], row["note"])
    return label if row["mistake"] == HONEST else f"Control: {label}"


def _honest(recipe: Recipe) -> Recipe:
    return recipe.model_copy(update={"control": Control()})


def _row(results: Results, name: str, control: Control) -> dict[str, Any]:
    unit: Unit = "slice" if control.split_slices else results.unit
    split = results.main_split
    scores = results.scores_by(name, unit).get((name, split))
    mistakes = MISTAKES | {"label_as_input": LEAKED.get(results.task.kind, MISTAKES["label_as_input"])}
    made = [text for setting, text in mistakes.items() if getattr(control, setting)]
    row = {
        "variant": name,
        "label": results.variants[name].label,
        "mistake": " and ".join(made) or HONEST,
        "split": split,
        "state": "complete" if scores else results.shortfall(name),
        "unit": unit,
        "note": results.note(name, split),
        **control.model_dump(),
    }
    if scores:
        for metric in results.main_metrics:
            row[metric] = scores.mean(metric)
            row[f"{metric}_low"], row[f"{metric}_high"] = scores.interval(metric)
    return row
