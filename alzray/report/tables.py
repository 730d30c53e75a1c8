"""The summary, and the tables that the sweep file names."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from alzray.config.sweep import Metric, TableSettings
from alzray.report import footnotes
from alzray.report.cells import ABSENT, Panel, mean_and_sd, number, p_text, signed, signed_span, span
from alzray.report.comparison import comparisons_of, verdict_text
from alzray.report.lines import TableRow, external_layout, lines_of
from alzray.report.results import Results, with_note
from alzray.report.sheet import ReportTable
from alzray.tasks.metrics import brier_score, calibration_error

# For each extra column: its heading, its unit and its decimals.
EXTRAS = {
    "flops": ("GFLOPs", 1e9, 3),
    "parameters": ("Parameters (M)", 1e6, 2),
    "training_accuracy": ("Training accuracy", 1, 3),
    "training_time": ("Seconds per fit", 1, 1),
}
PAIRED_COLUMNS = ["metric", "against", "difference", "difference_low", "difference_high", "p", "p_holm", "verdict"]
# The summary's further columns, for a task that gives probabilities.
CALIBRATION = {"brier": ("Brier score", brier_score), "calibration_error": ("Calibration error", calibration_error)}


def summary(results: Results) -> ReportTable:
    metrics = results.task.metrics
    calibration = CALIBRATION if results.classes else {}
    rows = []
    shown = []
    for variant in results.ordinary:
        for split in results.splits:
            record = results.variants[variant]
            state = results.state(variant, split)
            row: dict[str, Any] = {"variant": variant, "split": split, "state": state, "unit": results.unit}
            cells = [state, *[ABSENT] * (len(metrics) + len(calibration))]
            if scores := results.predictions.get((variant, split)):
                row["subjects"] = scores.size
                cells = [str(scores.size)]
                for metric in metrics:
                    row |= {metric: scores.mean(metric), f"pooled_{metric}": scores.pooled(metric)}
                    cells.append(number(row[metric], results.digits(metric)))
                for name, (_, measure) in calibration.items():
                    row[name] = float(np.mean([measure(s.labels, s.predictions) for s in scores.each_seed()]))
                    cells.append(number(row[name]))
            rows.append(
                row | {"figure": _averaging(split), "label": record.label, "note": results.note(variant, split)}
            )
            shown.append((split, [results.label(variant, split), *cells]))
    columns = ["variant", "split", "subjects", *metrics, *calibration, "state", "unit", "figure", "label", "note"]
    data = pd.DataFrame(rows, columns=[*columns, *(f"pooled_{metric}" for metric in metrics)])
    headings = ["Model", "Subjects", *map(results.heading, metrics), *(heading for heading, _ in calibration.values())]
    panels = [
        Panel(footnotes.mean_heading(results, split), headings, [cells for own, cells in shown if own == split])
        for split in results.splits
    ]
    notes = [
        *footnotes.scoring(results, results.splits),
        *([footnotes.CALIBRATION] if calibration else []),
        *footnotes.states(results, results.ordinary),
    ]
    return ReportTable("Every variant", data.astype({"subjects": "Int64"}), panels, notes, results.manifest.marks)


def _averaging(split: str) -> str:
    return "mean over folds" if split == "cv" else "pooled"


def sweep_table(results: Results, name: str) -> ReportTable:
    table = results.manifest.tables[name]
    return variant_table(results, table.title or name, table, results.own_splits)


def external_table(results: Results) -> ReportTable | None:
    if not (external := results.manifest.external):
        return None
    return variant_table(results, f"External validation on {external.name}", external_layout(results), ["external"])


def variant_table(results: Results, title: str, table: TableSettings, splits: Sequence[str]) -> ReportTable:
    lines = lines_of(results, table)
    parts = [split_frame(results, lines, split, table.extras) for split in splits]
    panels = []
    for split, part in zip(splits, parts, strict=True):
        panels.append(_metrics_panel(results, part, split, table.extras if split == splits[0] else ()))
        panels.append(_paired_panel(results, part, split))
    variants = [line.variant for line in lines]
    data = pd.concat(parts, ignore_index=True)
    notes = [
        *footnotes.scoring(results, splits),
        *footnotes.inference(results, splits, any(line.against for line in lines)),
        *footnotes.other_inputs(results, data),
        *(footnotes.extra(results, extra) for extra in table.extras),
        *footnotes.states(results, variants),
    ]
    return ReportTable(title, data, panels, notes, results.manifest.marks)


def split_frame(
    results: Results, lines: Sequence[TableRow], split: str, extras: Sequence[str] = (), tested: Metric | None = None
) -> pd.DataFrame:
    """A row per line, with every score of one split."""
    rows = []
    for line, comparison in zip(lines, comparisons_of(results, lines, split, tested), strict=True):
        row: dict[str, Any] = {
            "variant": line.variant,
            "label": line.label,
            "split": split,
            "state": results.state(line.variant, split),
            "unit": results.unit,
            "figure": _averaging(split),
            "metric": tested or results.metric,
            "note": results.note(line.variant, split),
            "inputs": "",
        }
        if scores := results.predictions.get((line.variant, split)):
            row["subjects"] = scores.size
            for metric in results.task.metrics:
                row |= {metric: scores.mean(metric), f"{metric}_sd": scores.spread(metric)}
                row[f"{metric}_low"], row[f"{metric}_high"] = scores.interval(metric)
            row |= {extra: _extra(results, line.variant, extra) for extra in extras}
        rows.append(row | (comparison.fields() if comparison else {}))
    of_metrics = [f"{metric}{part}" for metric in results.task.metrics for part in ("", "_sd", "_low", "_high")]
    columns = ["variant", "label", "split", "state", "subjects", "unit", "figure", *of_metrics, *PAIRED_COLUMNS]
    columns += [*extras, "note", "family", "inputs", "withheld"]
    return pd.DataFrame(rows, columns=columns).astype({"subjects": "Int64"})


def extra_heading(results: Results, extra: str) -> str:
    return f"Training {results.task.epoch_score_name}" if extra == "training_accuracy" else EXTRAS[extra][0]


def extra_text(extra: str, value: float) -> str:
    _, unit, digits = EXTRAS[extra]
    return number(value / unit, digits)


def _extra(results: Results, variant: str, extra: str) -> float:
    """The mean over the fits of the main split. Baselines and estimators are not networks, and lack these."""
    recipe = results.variants[variant].recipe
    if not recipe or (recipe.model.estimator and extra != "training_time"):
        return math.nan
    finished = results.finished(variant, results.main_split)
    if extra != "training_accuracy":
        return float(np.mean([getattr(done, "seconds" if extra == "training_time" else extra) for done in finished]))
    fits = [fit for fit in results.variants[variant].fits if fit.split == results.main_split]
    histories = [results.run.fit(fit.key).history().set_index("epoch").train_accuracy for fit in fits]
    return float(np.mean([h.get(done.best_epoch, math.nan) for h, done in zip(histories, finished, strict=True)]))


def _metrics_panel(results: Results, part: pd.DataFrame, split: str, extras: Sequence[str]) -> Panel:
    metrics = results.task.metrics
    rows = []
    for row in part.to_dict("records"):
        cells = [mean_and_sd(row[metric], row[f"{metric}_sd"], results.digits(metric)) for metric in metrics]
        if row["state"] != "complete":
            cells[0] = row["state"]
        rows.append([with_note(row["label"], row["note"]), *cells, *(extra_text(e, row[e]) for e in extras)])
    columns = ["Model", *map(results.heading, metrics), *(extra_heading(results, extra) for extra in extras)]
    return Panel(footnotes.table_heading(results, split), columns, rows)


def _paired_panel(results: Results, part: pd.DataFrame, split: str) -> Panel:
    metric = results.metric
    name = results.heading(metric)
    digits = results.digits()
    labels = {key: record.label for key, record in results.variants.items()}
    labels |= dict(zip(part.variant, part.label, strict=True))
    references = set(part.against.dropna())
    rows = []
    for row in part.to_dict("records"):
        score = number(row[metric], digits) if row["state"] == "complete" else row["state"]
        paired = [ABSENT] * 4 + ["reference" if row["variant"] in references else ""]
        if isinstance(row["against"], str):
            interval = signed_span(row["difference_low"], row["difference_high"], digits)
            paired = [
                labels[row["against"]],
                signed(row["difference"], digits),
                interval,
                p_text(row["p_holm"]),
                verdict_text(row["verdict"], row["inputs"]),
            ]
        own = [with_note(row["label"], row["note"]), score, span(row[f"{metric}_low"], row[f"{metric}_high"], digits)]
        rows.append(own + paired)
    columns = ["Model", name, "95% interval", "Against", "Difference", "95% interval", "p (Holm)", "Verdict"]
    heading = f"{footnotes.split_name(results, split)}: {name}"
    kept = list(range(len(columns) if references else 3))
    if len(references) == 1:
        heading += f", against {labels[references.pop()]}"
        kept.remove(columns.index("Against"))
    return Panel(heading, [columns[i] for i in kept], [[row[i] for i in kept] for row in rows])
