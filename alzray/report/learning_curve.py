"""A model's score against the number of subjects that it learnt from."""

from statistics import fmean

import pandas as pd

from alzray.report import footnotes
from alzray.report.cells import Row, number
from alzray.report.results import Results
from alzray.report.rows import described, score_cells
from alzray.report.sheet import ReportTable

DESCRIBED = ["curve", "variant", "label", "split", "fraction", "subjects_per_fit", "metric"]


def curves(results: Results) -> dict[str, dict[float, str]]:
    """Models that differ in `training.fraction` alone, by rising fraction, under the name of the one with the most."""
    groups: dict[str, dict[float, str]] = {}
    for name, record in results.variants.items():
        if record.kind == "model" and record.recipe:
            others = record.recipe.model_dump_json(exclude={"training": {"fraction"}})
            groups.setdefault(others, {}).setdefault(record.recipe.training.fraction, name)
    return {group[max(group)]: dict(sorted(group.items())) for group in groups.values() if len(group) > 1}


def curve_rows(results: Results, split: str) -> list[Row]:
    """A row per complete point."""
    trained_for = "cv" if split == "cv" else "test"
    complete = results.complete(split)
    rows = []
    for curve, points in curves(results).items():
        for fraction, name in points.items():
            if name in complete:
                subjects = fmean(fit.subjects for fit in results.variants[name].fits if fit.split == trained_for)
                row = described(results, name, split) | score_cells(
                    results, complete[name].score(results.metric), "score"
                )
                row |= {"curve": curve, "fraction": fraction, "subjects_per_fit": subjects}
                rows.append(row | {"fraction_text": f"{fraction:g}", "subjects_text": number(subjects, 0)})
    return rows


def learning_curve_table(results: Results) -> ReportTable | None:
    rows = [row for split in results.splits for row in curve_rows(results, split)]
    if not rows:
        return None
    data = pd.DataFrame(rows, columns=[*DESCRIBED, "score", "score_low", "score_high", "note"])
    shown = {"name": "Model", "fraction_text": "Fraction", "subjects_text": "Subjects per fit"}
    shown |= {"score": results.heading(results.metric), "score_interval": "95% interval"}
    panels = footnotes.split_panels(results, rows, shown)
    return ReportTable("Learning curve", data, panels, footnotes.notes(results, "learning_curve"))
