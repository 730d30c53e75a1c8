"""What each deliberate mistake would have claimed, beside the honest result."""

from collections import defaultdict

from alzray.config.recipe import Control
from alzray.evaluation.scores import scores_frame
from alzray.report.cells import Rows
from alzray.report.results import Results
from alzray.report.tables.layout import ReportTable, lay_out, score_headings, with_ends

TITLE = "Controls: what each mistake would have claimed"
HONEST = "none"


def control_rows(results: Results) -> Rows:
    """Each honest model, followed by its controls. Those whose model the sweep lacks come last."""
    recipes = {name: record.recipe for name, record in results.variants.items() if record.recipe}
    models = results.models
    by_twin = defaultdict(list)
    for name in results.of_kind("control"):
        honest = recipes[name].model_copy(update={"control": Control()})
        by_twin[next((model for model in models if recipes[model] == honest), "")].append(name)
    if list(by_twin) == [""] and models:
        by_twin[models[0]] = []
    mistakes = {"permute_labels": "labels permuted", "split_slices": "slices split at random"}
    mistakes["label_as_input"] = results.phrases.leaked_label
    rows = []
    for twin in sorted(by_twin, key=lambda twin: not twin):
        for name in filter(None, [twin, *by_twin[twin]]):
            control = recipes[name].control
            unit = "slice" if control.split_slices else results.unit
            row = results.main.row(name, scores_frame(results.scores_by(name, unit))) | dict(control)
            row["panel"] += ", with 95% intervals"
            row["mistake"] = " and ".join(text for setting, text in mistakes.items() if row[setting]) or HONEST
            if name != twin:
                row["name"] = f"Control: {row['name']}"
            rows.append(row | {"honest": twin, "unit": unit, "scored": "slices" if unit == "slice" else "subjects"})
    return rows


def controls_table(results: Results) -> ReportTable:
    metrics = results.main_metrics
    values = ["variant", "label", "mistake", "honest", "split", "state", "unit", *with_ends(*metrics)]
    shown = {"name": "Model", "mistake": "Mistake", "scored": "Scored"} | score_headings(
        results, metrics, "with_interval"
    )
    return lay_out(results, "controls", TITLE, control_rows(results), [*values, *Control.model_fields, "note"], shown)
