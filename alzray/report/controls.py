"""What each deliberate mistake would have claimed, beside the honest result."""

import math

import pandas as pd

from alzray.config.recipe import Control
from alzray.config.sweep import Metric
from alzray.report import footnotes
from alzray.report.cells import Panel, Row, number
from alzray.report.prose import task_words
from alzray.report.results import Results
from alzray.report.rows import described, score_cells
from alzray.report.sheet import ReportTable
from alzray.tasks.metric_info import METRIC_INFO

TITLE = "Controls: what each mistake would have claimed"
HONEST = "none"


def control_rows(results: Results) -> list[Row]:
    """Each honest model, followed by its controls. Those whose model the sweep lacks come last."""
    recipes = {name: record.recipe for name, record in results.variants.items() if record.recipe}
    models = results.of_kind("model")
    by_twin: dict[str, list[str]] = {}
    for name in results.of_kind("control"):
        honest = recipes[name].model_copy(update={"control": Control()})
        twin = next((model for model in models if recipes[model] == honest), "")
        by_twin.setdefault(twin, []).append(name)
    alone = by_twin.pop("", [])
    if alone and models and not by_twin:
        by_twin[models[0]] = []
    order = [(name, twin) for twin, controls in by_twin.items() for name in (twin, *controls)]
    order += [(name, "") for name in alone]
    return [_row(results, name, recipes[name].control) | {"honest": twin} for name, twin in order]


def controls_frame(results: Results) -> pd.DataFrame:
    scores = [metric + end for metric in results.main_metrics for end in ("", "_low", "_high")]
    columns = [
        "variant",
        "label",
        "mistake",
        "honest",
        "split",
        "state",
        "unit",
        *scores,
        *Control.model_fields,
        "note",
    ]
    return pd.DataFrame(control_rows(results), columns=columns)


def controls_table(results: Results) -> ReportTable | None:
    rows = control_rows(results)
    if not rows:
        return None
    shown = {"name": "Model", "mistake": "Mistake", "scored": "Scored"}
    shown |= footnotes.metric_columns(results, results.main_metrics, "with_interval")
    panel = Panel.select(f"{footnotes.mean_heading(results, results.main_split)}, with 95% intervals", rows, shown)
    by_chance = [
        f"{number(score, results.digits(metric))} for {METRIC_INFO[metric].word}"
        for metric, score in chance_scores(results).items()
    ]
    return ReportTable(TITLE, controls_frame(results), [panel], footnotes.notes(results, "controls", by_chance))


def chance_scores(results: Results) -> dict[Metric, float]:
    """What a model scores that has learnt nothing, in the metrics that controls are drawn with."""
    scores = {}
    for metric, chance in results.task.chance_scores(results.counted).items():
        if chance is None:
            constant = results.predictions.get((results.task.best_constant(metric), results.main_split))
            chance = constant.mean(metric) if constant else math.nan
        scores[metric] = chance
    return scores


def _row(results: Results, name: str, control: Control) -> Row:
    split = results.main_split
    row = described(results, name, split) | control.model_dump()
    mistakes = {
        "permute_labels": "labels permuted",
        "split_slices": "slices split at random",
        "label_as_input": task_words(results.task).leaked_label,
    }
    row["mistake"] = " and ".join(text for setting, text in mistakes.items() if row[setting]) or HONEST
    if row["mistake"] != HONEST:
        row["name"] = f"Control: {row['name']}"
    if control.split_slices:
        row["unit"] = "slice"
    row["scored"] = "slices" if row["unit"] == "slice" else "subjects"
    scored = results.scores_by(name, row["unit"]).get((name, split))
    if scored:
        for metric in results.main_metrics:
            row |= score_cells(results, scored.score(metric))
    else:
        row["state"] = row["shortfall"] = results.state(name, split)
    return row
