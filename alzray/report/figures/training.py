"""Draws how the models learnt: the loss by epoch, and the score by the number of subjects."""

import pandas as pd

from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import BLUE, GREY, LINE_STYLES, VERMILION, wrapped
from alzray.report.tables.training import curve_rows


def loss_curves(drawing: Drawing) -> None:
    networks = [name for name in drawing.featured if name in drawing.results.training]
    lines = [("train_loss", "-", BLUE, "Training set"), ("stop_loss", "--", VERMILION, drawing.words.watched)]
    for name, axes in drawing.add_panels(networks).items():
        history = drawing.results.history(name)
        for _, fit in history[history.split == drawing.split.name].groupby(["seed", "fold"]):
            for loss, dashes, colour, label in lines:
                shape = dashes if len(fit) > 1 else "."
                axes.plot(fit.epoch, fit[loss], shape, color=colour, label=label, alpha=0.8)
        axes.set_ylim(0)
        axes.locator_params("x", integer=True, min_n_ticks=1)
    drawing.add_legend()


def learning_curves(drawing: Drawing) -> None:
    results = drawing.results
    frame = pd.DataFrame(curve_rows(drawing.split))
    if frame.empty:
        return
    curves = [(name, points) for name, points in frame.groupby("curve", sort=False) if len(points) > 1]
    if not curves:
        return
    axes = drawing.add_chart()
    for (name, points), style in zip(drawing.first(curves, "curves", len(LINE_STYLES)), LINE_STYLES, strict=False):
        subjects = points.subjects_per_fit
        axes.plot(subjects, points.score, label=wrapped(drawing.label(name), 32), **style)
        axes.fill_between(subjects, points.score_low, points.score_high, color=style["color"], alpha=0.12, linewidth=0)
    if results.benchmark:
        score = drawing.split.variants[results.benchmark][results.metric]
        axes.axhline(score, color=GREY, linestyle=":", label=f"{drawing.label(results.benchmark)},\nwith all subjects")
    axes.set(title=drawing.split.heading(), xlim=(0, None))
    axes.locator_params("x", integer=True)
    axes.grid(axis="y")
    drawing.figure.legend(handles=axes.lines, loc="outside right center")
