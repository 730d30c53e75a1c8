"""Draws predictions against the truth: confusion matrices, ROC curves, calibration, and a regression's values."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib import colormaps

from alzray.evaluation.predictions import Predictions
from alzray.report.cells import number
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import BENCHMARK_STYLE, BLUE, GREY, LINE_STYLES, PALE, wrapped
from alzray.report.results import SMALLEST_SHOWN
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.tasks.metrics import brier_score, confusion

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
SHADES = colormaps["Blues"].with_extremes(bad="#E8E8E8")
SUBJECTS_PER_BIN = 30
MOST_BINS = 10
MOST_GROUPS = 15

Curve = tuple[np.ndarray, np.ndarray]


def confusion_matrices(drawing: Drawing) -> None:
    classes = [wrapped(name, 10, 2) for name in drawing.results.task.classes]
    places = range(len(classes))
    for name, axes in drawing.add_panels(drawing.featured).items():
        scores = drawing.featured[name]
        seeds = scores.layout.seeds
        counts = confusion(scores.labels, scores.predictions) / seeds
        counts[scores.class_sizes < SMALLEST_SHOWN] = np.nan
        shares = counts / counts.sum(axis=1, keepdims=True)
        axes.pcolormesh(places, places, shares, cmap=SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
        for (row, column), share in np.ndenumerate(shares):
            text = number(counts[row, column], int(seeds > 1))
            axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
        axes.set(xticks=places, xticklabels=classes, yticks=places, yticklabels=classes, frame_on=False, box_aspect=1)
        axes.invert_yaxis()
        axes.tick_params(length=0, labelsize=7, labelleft=bool(axes.get_ylabel()))


def roc(drawing: Drawing) -> None:
    _draw_curves(drawing, mean_roc, lambda scores: f"AUC {number(scores.mean('auc'))}", markersize=0)


def calibration(drawing: Drawing) -> None:
    def brier(scores: Predictions) -> str:
        return f"Brier score {number(brier_score(scores.labels, scores.predictions))}"

    _draw_curves(drawing, reliability, brier, fewest_subjects=2 * SMALLEST_SHOWN)


def _draw_curves(
    drawing: Drawing,
    curve: Callable[[Predictions], Curve],
    score_text: Callable[[Predictions], str],
    markersize: int = 4,
    fewest_subjects: int = 0,
) -> None:
    """Draws a curve in the unit square for each featured model. A model has the same style in every figure."""
    shown = drawing.featured
    if all(scores.size < fewest_subjects for scores in shown.values()):
        return
    axes = drawing.add_chart()
    axes.plot([0, 1], [0, 1], color=PALE)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), box_aspect=1, anchor="W")
    styles = dict(zip(shown, LINE_STYLES, strict=False)) | {drawing.results.benchmark: BENCHMARK_STYLE}
    for name, scores in shown.items():
        label = f"{wrapped(drawing.label(name), 40)}\n{score_text(scores)}"
        axes.plot(*curve(scores), label=label, markersize=markersize, clip_on=False, **styles[name])
    # Named outright, or matplotlib would skip a label that starts with an underscore.
    axes.legend(handles=axes.lines[1:], loc="center left", bbox_to_anchor=(1.02, 0.5))


def mean_roc(scores: Predictions) -> Curve:
    """The false positive rates, and the sensitivity at each: the mean over classes and then over fits, as AUC is."""
    by_fit = []
    for fit in scores.each(scores.layout.fit_of_row):
        curves = []
        for k in [1] if len(scores.class_sizes) == 2 else scores.counted:
            positive = fit.labels == k
            if positive.any() and not positive.all():
                # Subjects with equal probabilities pass a threshold together.
                _, level = np.unique(-fit.predictions[:, k], return_inverse=True)
                found, false = (np.r_[0, np.bincount(level, rows).cumsum()] for rows in (positive, ~positive))
                curves.append(np.interp(FALSE_POSITIVE_RATES, false / false[-1], found / found[-1]))
        if curves:
            by_fit.append(np.mean(curves, axis=0))
    sensitivities = np.mean(by_fit or [FALSE_POSITIVE_RATES * np.nan], axis=0)
    return np.r_[0, FALSE_POSITIVE_RATES], np.r_[0, sensitivities]


def reliability(scores: Predictions) -> Curve:
    """The mean stated probability and the observed share, in bins of about equally many predictions."""
    stated = scores.predictions.max(axis=1)
    happened = scores.predictions.argmax(axis=1) == scores.labels
    if len(scores.class_sizes) == 2:
        stated = scores.predictions[:, 1]
        happened = scores.labels == 1
    count = np.clip(scores.size // SUBJECTS_PER_BIN, 2, MOST_BINS)
    # Equal probabilities share a bin: cut apart in the order of the rows, they would sort subjects by label.
    bins = np.searchsorted(np.sort(stated), stated) * count // len(stated)
    groups = [bins == value for value in range(count) if len(set(scores.subjects[bins == value])) >= SMALLEST_SHOWN]
    return np.array([stated[rows].mean() for rows in groups]), np.array([happened[rows].mean() for rows in groups])


def predicted_against_true(drawing: Drawing) -> None:
    """Draws groups of subjects. A point for each would show their values."""
    shown = drawing.featured
    if all(scores.size < 2 * SMALLEST_GROUP for scores in shown.values()):
        return
    for name, axes in drawing.add_panels(shown).items():
        points = grouped_predictions(shown[name])
        colour = GREY if name == drawing.results.benchmark else BLUE
        axes.plot(points.true, points.true, color=PALE)
        axes.sharey(drawing.figure.axes[0])
        axes.errorbar(points.true, points.predicted, points.sd, fmt="o", color=colour)
        scores = "MAE {mae_text}\nR² {r2_text}".format_map(drawing.split.variants[name])
        axes.text(0.04, 0.96, scores, va="top", fontsize=7, transform=axes.transAxes)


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
