"""Every figure that a run can have, by file name."""

from alzray.report.figures import bars, forest, predictions, selection, survival, training
from alzray.report.figures.decision_curve import decision_curve
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.saving import figure_style
from alzray.report.figures.style import add_title
from alzray.report.results import Results

# A run has these only if its `Task.figures` names them.
OF_SOME_TASKS = {
    "predicted": predictions.predicted_against_true,
    "confusion": predictions.confusion_matrices,
    "roc": predictions.roc,
    "calibration": predictions.calibration,
    "decision_curve": decision_curve,
    "incidence": survival.incidence_by_risk,
    "risk_calibration": survival.calibration,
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
    if name in OF_SOME_TASKS and name not in results.task.figures:
        return None
    with figure_style():
        drawing = Drawing(results, name)
        FIGURES[name](drawing)
        if not drawing.figure.axes:
            return None
        add_title(drawing.figure, drawing.words.title, results.manifest.marks)
    return drawing
