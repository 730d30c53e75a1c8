"""Draws a regression's predictions against the true values. A point for each subject would show their values."""

import pandas as pd

from alzray.evaluation.predictions import Predictions
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import BLUE, GREY, PALE
from alzray.runs.demographics import SMALLEST_GROUP

MOST_GROUPS = 15


def predicted_against_true(drawing: Drawing) -> None:
    shown = drawing.featured
    if all(scores.size < 2 * SMALLEST_GROUP for scores in shown.values()):
        return
    groups = {name: grouped_predictions(scores) for name, scores in shown.items()}
    every = pd.concat(groups)
    ends = pd.concat([every.true, every.predicted - every.sd, every.predicted + every.sd])
    diagonal = [ends.min(), ends.max()]  # it spans all points, so all panels get the same limits
    for name, axes in drawing.add_panels(shown, 1.1).items():
        points = groups[name]
        colour = GREY if name == drawing.results.benchmark else BLUE
        axes.plot(diagonal, diagonal, color=PALE, linewidth=0.8)
        axes.errorbar(points.true, points.predicted, points.sd, fmt="o", color=colour, markersize=3, linewidth=0.8)
        scores = "MAE {mae_text}\nR² {r2_text}".format_map(drawing.split.variants[name])
        axes.text(0.04, 0.96, scores, va="top", fontsize=7, transform=axes.transAxes)
        axes.set_box_aspect(1)
        axes.locator_params(nbins=5)


def grouped_predictions(scores: Predictions) -> pd.DataFrame:
    """Groups subjects by rising true value, equal values together. Each has `true`, `predicted`, `sd`, `subjects`."""
    rows = pd.DataFrame({"subject": scores.subjects, "true": scores.labels, "predicted": scores.predictions[:, 0]})
    least = max(SMALLEST_GROUP, scores.size // MOST_GROUPS)
    group_of = {}
    group = members = placed = 0
    for value, count in rows.groupby("true").subject.nunique().items():
        if members >= least and scores.size - placed >= SMALLEST_GROUP:
            group += 1
            members = 0
        group_of[value] = group
        members += count
        placed += count
    return rows.groupby(rows.true.map(group_of).rename("group")).agg(
        true=("true", "mean"), predicted=("predicted", "mean"), sd=("predicted", "std"), subjects=("subject", "nunique")
    )
