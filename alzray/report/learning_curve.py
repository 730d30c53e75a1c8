"""A model's score against the number of subjects that it learnt from."""

from statistics import fmean

import pandas as pd

from alzray.report import footnotes
from alzray.report.cells import Panel, number, span
from alzray.report.results import Results, with_note
from alzray.report.sheet import ReportTable

TITLE = "Learning curve"
MEANING = (
    "A fit's subjects are its training and validation sets together, which shrink alike. A smaller part lies inside "
    "each larger one, and all are scored on the same subjects."
)


def curves(results: Results) -> dict[str, dict[float, str]]:
    """Models that differ in `training.fraction` alone, by rising fraction, under the name of the one with the most."""
    groups: dict[str, dict[float, str]] = {}
    for name in results.of_kind("model"):
        if recipe := results.variants[name].recipe:
            others = recipe.model_dump_json(exclude={"training": {"fraction"}})
            groups.setdefault(others, {}).setdefault(recipe.training.fraction, name)
    return {group[max(group)]: dict(sorted(group.items())) for group in groups.values() if len(group) > 1}


def curve_frame(results: Results, split: str) -> pd.DataFrame:
    """A row per complete point."""
    metric = results.metric
    trained_for = "cv" if split == "cv" else "test"
    rows = []
    for curve, points in curves(results).items():
        for fraction, name in points.items():
            if scores := results.predictions.get((name, split)):
                record = results.variants[name]
                trained_on = fmean(fit.subjects for fit in record.fits if fit.split == trained_for)
                described = (curve, name, record.label, split, fraction, trained_on, metric)
                rows.append((*described, scores.mean(metric), *scores.interval(metric), results.note(name, split)))
    columns = ["curve", "variant", "label", "split", "fraction", "subjects_per_fit", "metric"]
    return pd.DataFrame(rows, columns=[*columns, "score", "score_low", "score_high", "note"])


def learning_curve_table(results: Results) -> ReportTable | None:
    frames = {split: frame for split in results.splits if len(frame := curve_frame(results, split))}
    if not frames:
        return None
    columns = ["Model", "Fraction", "Subjects per fit", results.heading(results.metric), "95% interval"]
    panels = []
    for split, frame in frames.items():
        rows = [
            [
                with_note(row.label, row.note),
                f"{row.fraction:g}",
                number(row.subjects_per_fit, 0),
                number(row.score, results.digits()),
                span(row.score_low, row.score_high, results.digits()),
            ]
            for row in frame.itertuples()
        ]
        panels.append(Panel(footnotes.mean_heading(results, split), columns, rows))
    notes = [MEANING, *footnotes.inference(results, list(frames), paired=False)]
    return ReportTable(TITLE, pd.concat(frames.values(), ignore_index=True), panels, notes, results.manifest.marks)
