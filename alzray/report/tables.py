"""The tables with a row per variant: the summary, those that the sweep file names, and the external cohort's."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import pandas as pd

from alzray.config.sweep import TableSettings
from alzray.report import footnotes
from alzray.report.cells import Panel, Row, number
from alzray.report.results import Results
from alzray.report.rows import table_rows, variant_rows
from alzray.report.sheet import ReportTable

# For each extra column: its heading, its unit and its decimals.
EXTRAS = {
    "flops": ("GFLOPs", 1e9, 3),
    "parameters": ("Parameters (M)", 1e6, 2),
    "training_accuracy": ("Training {}", 1, 3),
    "training_time": ("Seconds per fit", 1, 1),
}
TEST = {
    "difference_text": "Difference",
    "interval_text": "95% interval",
    "p_text": "p (Holm)",
    "verdict_text": "Verdict",
}
TEST_VALUES = ["difference", "difference_low", "difference_high", "p", "p_holm", "verdict"]


def summary(results: Results) -> ReportTable:
    metrics = results.task.metrics
    further = results.task.further_scores
    by_split = [variant_rows(results, split) for split in results.splits]
    rows = [own[name] for name in results.ordinary for own in by_split]
    for row in rows:
        scored = results.predictions.get((row["variant"], row["split"]))
        if scored:
            row |= {f"pooled_{metric}": scored.pooled(metric) for metric in metrics}
            for name, (_, measure) in further.items():
                row[name] = fmean(measure(seed.labels, seed.predictions) for seed in scored.each_seed())
    columns = ["variant", "split", "subjects", *metrics, *further, "state", "unit", "figure", "label", "note"]
    data = pd.DataFrame(rows, columns=[*columns, *(f"pooled_{metric}" for metric in metrics)])
    shown = {"name": "Model", "subjects": "Subjects"} | footnotes.metric_columns(results, metrics, "text")
    shown |= {name: heading for name, (heading, _) in further.items()}
    panels = footnotes.split_panels(results, rows, shown)
    return ReportTable("Every variant", data.astype({"subjects": "Int64"}), panels, footnotes.notes(results, "summary"))


def external_table(results: Results) -> ReportTable | None:
    external = results.manifest.external
    if not external:
        return None
    return variant_table(results, f"External validation on {external.name}", results.external_table, ["external"])


def variant_table(results: Results, title: str, table: TableSettings, splits: Sequence[str]) -> ReportTable:
    """Each split has a panel of scores and one of differences."""
    rows = []
    panels = []
    scores = {"name": "Model"} | footnotes.metric_columns(results, results.task.metrics, "with_sd")
    for split in splits:
        own = table_rows(results, table, split)
        extras = add_extras(results, own, table.extras)
        shown = scores if rows else scores | extras
        panels += [Panel.select(footnotes.table_heading(results, split), own, shown), _differences(results, own, split)]
        rows += own
    notes = footnotes.notes(results, "variant_table", rows, splits, table.extras, [row["variant"] for row in rows])
    return ReportTable(title, variant_frame(results, rows, table.extras), panels, notes)


def variant_frame(results: Results, rows: Sequence[Row], extras: Iterable[str]) -> pd.DataFrame:
    """The columns of a table's CSV file."""
    scores = [metric + part for metric in results.task.metrics for part in ("", "_sd", "_low", "_high")]
    columns = ["variant", "label", "split", "state", "subjects", "unit", "figure", *scores, "metric", "against"]
    columns += [*TEST_VALUES, *extras, "note", "family", "inputs", "withheld"]
    return pd.DataFrame(rows, columns=columns).astype({"subjects": "Int64"})


def add_extras(results: Results, rows: Iterable[Row], extras: Sequence[str]) -> dict[str, str]:
    """Adds the extra columns to the complete rows, as means over the main split's fits. Returns their headings."""
    for row in rows:
        if extras and "shortfall" not in row and row["kind"] != "baseline":
            means = _of_each_fit(results, row["variant"]).mean(skipna=False)
            for extra, (_, unit, digits) in EXTRAS.items():
                row |= {extra: means[extra], f"{extra}_text": number(means[extra] / unit, digits)}
    return {f"{extra}_text": EXTRAS[extra][0].format(results.task.epoch_score_name) for extra in extras}


def _of_each_fit(results: Results, variant: str) -> pd.DataFrame:
    """A fit without epochs is no network, and has only its time."""
    fits = []
    for done, history in results.main_fits(variant):
        fits.append({"training_time": done.seconds})
        if len(history):
            accuracy = history.set_index("epoch").train_accuracy.get(done.best_epoch)
            fits[-1] |= {"flops": done.flops, "parameters": done.parameters, "training_accuracy": accuracy}
    return pd.DataFrame(fits, columns=list(EXTRAS), dtype=float)


def _differences(results: Results, rows: Sequence[Row], split: str) -> Panel:
    metric = results.metric
    heading = f"{footnotes.split_name(results, split)}: {results.heading(metric)}"
    columns = {"name": "Model", f"{metric}_text": results.heading(metric), f"{metric}_interval": "95% interval"}
    references = {row["against"]: row["against_label"] for row in rows if "against" in row}
    if len(references) == 1:
        heading += f", against {next(iter(references.values()))}"
        columns |= TEST
    elif references:
        columns |= {"against_label": "Against"} | TEST
    for row in rows:
        if "against" not in row:
            row |= {"against_label": None, "verdict_text": "reference" if row["variant"] in references else ""}
    return Panel.select(heading, rows, columns)
