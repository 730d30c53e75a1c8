"""Every figure that a run has, by file name. Draw and save them inside `figure_style()`."""

from collections.abc import Callable

from alzray.report.figures.comparisons import controls, differences, metric_bars
from alzray.report.figures.designs import effect_sizes, learning_curves
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.predicted import predicted_against_true
from alzray.report.figures.predictions import calibration, confusion_matrices, roc
from alzray.report.figures.training import feature_votes, loss_curves, search
from alzray.report.figures.tuning import tuning
from alzray.report.results import Results

# Each gives None for a run that has nothing to draw in it.
FIGURES: dict[str, Callable[[Results], Drawing | None]] = {
    "controls": controls,
    "search": search,
    "effects": effect_sizes,
    "learning_curve": learning_curves,
    "differences": differences,
    "tuning": tuning,
    "metrics": metric_bars,
    "predicted": predicted_against_true,
    "confusion": confusion_matrices,
    "roc": roc,
    "calibration": calibration,
    "loss": loss_curves,
    "votes": feature_votes,
}
