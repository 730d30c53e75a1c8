"""A regression's predictions against the true values. A point for each subject would show their values, so none has."""

import numpy as np
import pandas as pd

from alzray.evaluation.scores import Scores
from alzray.report import footnotes
from alzray.report.cells import number
from alzray.report.figures.drawing import Drawing, add_panels, featured, grid_shape, left_out
from alzray.report.results import Results
from alzray.report.style import BLUE, GREY, PAGE_WIDTH, PALE, new_figure, wrapped
from alzray.runs.demographics import SMALLEST_GROUP

MOST_GROUPS = 15
MOST_COLUMNS = 3


def predicted_against_true(results: Results) -> Drawing | None:
    split = results.main_split
    names = [] if results.classes else [*featured(results), *filter(None, [results.benchmark])]
    if not names or results.scores[names[0], split].size < 2 * SMALLEST_GROUP:
        return None
    groups = {name: grouped_predictions(results.scores[name, split]) for name in names}
    every = pd.concat(groups.values())
    ends = np.concatenate([every["true"], every["predicted"] - every["sd"], every["predicted"] + every["sd"]])
    limits = np.array([ends.min(), ends.max()]) + np.array([-0.06, 0.06]) * (np.ptp(ends) or 1)

    rows, columns = grid_shape(len(names), MOST_COLUMNS)
    side = PAGE_WIDTH / MOST_COLUMNS
    title = f"Predicted against true. {footnotes.pooled_heading(results, split)}"
    figure = new_figure(title, results.manifest.marks, (side + 0.3) * rows + 0.6, max(side * columns, 5))
    for axes, (name, points) in zip(add_panels(figure, len(names), MOST_COLUMNS), groups.items(), strict=True):
        scores = results.scores[name, split]
        colour = GREY if results.variants[name].kind == "baseline" else BLUE
        axes.plot(limits, limits, color=PALE, linewidth=0.8)
        axes.errorbar(points["true"], points["predicted"], points["sd"], fmt="o", color=colour, markersize=3, lw=0.8)
        text = f"MAE {number(scores.mean('mae'), results.digits('mae'))}\nR² {number(scores.mean('r2'), 2)}"
        axes.text(0.04, 0.96, text, va="top", fontsize=7, transform=axes.transAxes)
        axes.set(title=wrapped(results.label(name, split), 30), xlim=limits, ylim=limits, box_aspect=1)
        axes.locator_params(nbins=5)
    target = wrapped(results.task.description, 40, 1)
    figure.supxlabel(f"True {target}")
    figure.supylabel(f"Predicted {target}")
    caption = (
        f"Each point is a group of at least {SMALLEST_GROUP} subjects with neighbouring true values: their mean, and "
        "the mean and standard deviation of their predictions. A slope flatter than the diagonal is a pull towards "
        "the average."
    )
    return Drawing(figure, caption + left_out(results))


def grouped_predictions(scores: Scores) -> pd.DataFrame:
    """`true`, `predicted`, `sd` and `subjects` of each group, by rising true value. Equal values share a group."""
    rows = pd.DataFrame({"subject": scores.subjects, "true": scores.labels, "predicted": scores.predictions[:, 0]})
    least = max(SMALLEST_GROUP, scores.size // MOST_GROUPS)
    group_of = {}
    group = members = placed = 0
    for value, count in rows.groupby("true")["subject"].nunique().items():
        if members >= least and scores.size - placed >= SMALLEST_GROUP:
            group += 1
            members = 0
        group_of[value] = group
        members += count
        placed += count
    return rows.groupby(rows["true"].map(group_of).to_numpy()).agg(
        true=("true", "mean"), predicted=("predicted", "mean"), sd=("predicted", "std"), subjects=("subject", "nunique")
    )
