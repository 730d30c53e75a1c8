"""Draws the predictions of classes: confusion matrices, ROC curves and calibration."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps

from alzray.evaluation.predictions import Predictions
from alzray.report.cells import number
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.layout import wrapped
from alzray.report.figures.style import BENCHMARK_STYLE, LINE_STYLES, PALE
from alzray.report.results import SMALLEST_SHOWN
from alzray.tasks.metrics import brier_score, confusion

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
SHADES = colormaps["Blues"].with_extremes(bad="#E8E8E8")
SUBJECTS_PER_BIN = 30
MOST_BINS = 10

Curve = tuple[np.ndarray, np.ndarray]


def confusion_matrices(drawing: Drawing) -> None:
    classes = [wrapped(name, 10, 2) for name in drawing.results.task.classes]
    places = range(len(classes))
    for name, axes in drawing.add_panels(drawing.featured, 1, most_columns=4 if len(classes) < 4 else 3).items():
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
    axes = drawing.add_chart(3.7, 6.2)
    axes.plot([0, 1], [0, 1], color=PALE, linewidth=0.8)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), box_aspect=1, anchor="W")
    styles = dict(zip(shown, LINE_STYLES, strict=False)) | {drawing.results.benchmark: BENCHMARK_STYLE}
    for name, scores in shown.items():
        label = f"{wrapped(drawing.label(name), 40)}\n{score_text(scores)}"
        axes.plot(*curve(scores), label=label, markersize=markersize, clip_on=False, **styles[name])
    # Named outright, or matplotlib would skip a label that starts with an underscore.
    axes.legend(handles=axes.lines[1:], loc="center left", bbox_to_anchor=(1.02, 0.5), fontsize=7)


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
