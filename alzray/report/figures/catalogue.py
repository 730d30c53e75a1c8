"""Every figure that a run can have, by file name."""

from alzray.report.figures import bars, forest, predicted, predictions, selection, training
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import figure_style
from alzray.report.results import Results

# A run has these only if its `Task.figures` names them.
OF_SOME_TASKS = {
    "predicted": predicted.predicted_against_true,
    "confusion": predictions.confusion_matrices,
    "roc": predictions.roc,
    "calibration": predictions.calibration,
}
FIGURES = {
    "controls": bars.controls,
    "search": selection.search,
    "effects": forest.effects,
    "learning_curve": training.learning_curves,
    "differences": forest.differences,
    "tuning": selection.tuning,
    "metrics": bars.metrics,
    **OF_SOME_TASKS,
    "loss": training.loss_curves,
    "votes": bars.feature_votes,
}


def draw(results: Results, name: str) -> Drawing | None:
    """Draws one of `FIGURES`, unless the run has nothing to show in it."""
    drawing = Drawing(results, name)
    if name not in OF_SOME_TASKS or name in results.task.figures:
        with figure_style():
            FIGURES[name](drawing)
    return drawing if drawing.figure.axes else None
