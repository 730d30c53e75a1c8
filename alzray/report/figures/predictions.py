"""Figures of the predictions themselves: confusion matrices, ROC curves and calibration."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alzray.evaluation.scores import Scores
from alzray.report import footnotes
from alzray.report.cells import ABSENT, number
from alzray.report.figures.drawing import Drawing, add_panels, featured, grid_shape, left_out
from alzray.report.results import SMALLEST_SHOWN, Results
from alzray.report.style import COLOURS, DASHES, MARKERS, PAGE_WIDTH, PALE, new_figure, wrapped
from alzray.tasks.metrics import brier_score, confusion, ratio

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
SHADES = colormaps["Blues"].with_extremes(bad="#E8E8E8")
SUBJECTS_PER_BIN = 30
MOST_BINS = 10


def confusion_matrices(results: Results) -> Drawing | None:
    split = results.main_split
    names = list(_curves(results))
    if not names or not results.classes:
        return None
    classes = [wrapped(name, 10, 2) for name in results.classes]
    rows, columns = grid_shape(len(names), 4 if len(classes) < 4 else 3)
    counted = "subjects" if results.unit == "person" else "slices"
    side = min(PAGE_WIDTH / columns, 2.2)
    heading = footnotes.pooled_heading(results, split)
    figure = new_figure(
        f"Confusion matrices, in {counted}. {heading}",
        results.manifest.marks,
        side * rows + 0.75,
        max(side * columns, 4),
    )
    for index, (axes, name) in enumerate(zip(add_panels(figure, len(names), columns), names, strict=True)):
        scores = results.scores[name, split]
        seeds = len(np.unique(scores.seeds))
        counts = confusion(scores.labels, scores.predictions) / seeds
        shares = ratio(counts, np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape))
        shares[scores.class_sizes < SMALLEST_SHOWN] = np.nan
        edges = np.arange(len(classes) + 1) - 0.5
        axes.pcolormesh(edges, edges, shares, cmap=SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
        for (row, column), share in np.ndenumerate(shares):
            text = ABSENT if np.isnan(share) else f"{counts[row, column]:.{int(seeds > 1)}f}"
            axes.text(column, row, text, ha="center", va="center", color="white" if share > 0.6 else "black")
        title = wrapped(results.label(name, split), int(side * 12), lines=4)
        axes.set(title=title, ylim=edges[[-1, 0]], frame_on=False)
        axes.set_xticks(range(len(classes)), classes, fontsize=7)
        axes.set_yticks(*((range(len(classes)), classes) if index % columns == 0 else ([], [])), fontsize=7)
        axes.tick_params(length=0)
    figure.supxlabel("Predicted class")
    figure.supylabel("True class")
    hidden = f" A class of under {SMALLEST_SHOWN} subjects is greyed out." if np.isnan(shares).any() else ""
    return Drawing(figure, f"Counts of {counted}, shaded by their share of the true class.{hidden}{left_out(results)}")


def roc(results: Results) -> Drawing | None:
    split = results.main_split
    curves = _curves(results)
    if not curves or not results.classes:
        return None
    figure, axes = _square(
        results, f"ROC curves. {footnotes.mean_heading(results, split)}", "1 − specificity", "Sensitivity"
    )
    for name, look in curves.items():
        scores = results.scores[name, split]
        label = f"{wrapped(results.label(name, split), 40)}\nAUC {number(scores.mean('auc'))}"
        axes.plot([0, *FALSE_POSITIVE_RATES], [0, *mean_roc(scores)], label=label, markersize=0, **look)
    _legend(axes)
    what = "The mean of each class's curve against the rest."
    if len(results.classes) == 2:
        what = f"The positive class is {results.classes[1]}."
    return Drawing(figure, what + left_out(results))


def calibration(results: Results) -> Drawing | None:
    split = results.main_split
    curves = _curves(results)
    if not curves or not results.classes or results.scores[next(iter(curves)), split].size < 2 * SMALLEST_SHOWN:
        return None
    axis_names = ("Confidence in the predicted class", "Share predicted correctly")
    if len(results.classes) == 2:
        ill = wrapped(results.classes[1], 25, 2)
        axis_names = (f"Predicted probability of {ill}", f"Observed share of {ill}")
    figure, axes = _square(results, f"Calibration. {footnotes.pooled_heading(results, split)}", *axis_names)
    for name, look in curves.items():
        scores = results.scores[name, split]
        brier = brier_score(scores.labels, scores.predictions)
        label = f"{wrapped(results.label(name, split), 40)}\nBrier score {number(brier)}"
        axes.plot(*reliability(scores), label=label, clip_on=False, **look)
    _legend(axes)
    caption = "Each point is a group of equally many predictions. On the diagonal, a probability means what it says."
    return Drawing(figure, caption + left_out(results))


def mean_roc(scores: Scores) -> np.ndarray:
    """Sensitivity at FALSE_POSITIVE_RATES: the mean over classes and then over fits, as AUC is."""
    by_fit = []
    for fit in scores.each_fit():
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
    return np.mean(by_fit, axis=0) if by_fit else np.full(len(FALSE_POSITIVE_RATES), np.nan)


def reliability(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """The mean stated probability and the observed share, in bins of about equally many predictions."""
    stated = scores.predictions.max(axis=1)
    happened = scores.predictions.argmax(axis=1) == scores.labels
    if len(scores.class_sizes) == 2:
        stated = scores.predictions[:, 1]
        happened = scores.labels == 1
    count = int(np.clip(scores.size // SUBJECTS_PER_BIN, 2, MOST_BINS))
    # Equal probabilities share a bin: cut apart in the order of the rows, they would sort subjects by label.
    bins = np.searchsorted(np.sort(stated), stated) * count // len(stated)
    groups = [bins == value for value in np.unique(bins) if len(set(scores.subjects[bins == value])) >= SMALLEST_SHOWN]
    return np.array([stated[rows].mean() for rows in groups]), np.array([happened[rows].mean() for rows in groups])


def _curves(results: Results) -> dict[str, dict[str, Any]]:
    """The featured models and the benchmark, each with its look, which is the same in every figure."""
    looks = zip(featured(results), COLOURS, DASHES, MARKERS, strict=False)
    curves = {name: {"color": colour, "linestyle": dash, "marker": marker} for name, colour, dash, marker in looks}
    if results.benchmark:
        curves[results.benchmark] = {"color": "black", "linestyle": ":", "marker": "x"}
    return curves


def _square(results: Results, title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = new_figure(title, results.manifest.marks, height=3.7, width=6.2)
    axes = figure.add_axes((0.085, 0.115, 0.47, 0.47 * 6.2 / 3.7))
    figure.set_layout_engine(None)
    axes.plot([0, 1], [0, 1], color=PALE, linewidth=0.8)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    return figure, axes


def _legend(axes: Axes) -> None:
    # Named outright, or matplotlib would skip a label that starts with an underscore.
    lines = axes.get_lines()[1:]
    labels = [str(line.get_label()) for line in lines]
    axes.legend(
        lines, labels, loc="center left", bbox_to_anchor=(1.02, 0.5), handlelength=3, fontsize=7, labelspacing=0.7
    )
