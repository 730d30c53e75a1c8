"""Draws predicted risks against the observed incidence, in groups of subjects and at a few round times."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from alzray.evaluation.predictions import Predictions
from alzray.report.figures.drawing import Drawing
from alzray.report.figures.style import LINE_STYLES, PALE
from alzray.runs.demographics import SMALLEST_GROUP
from alzray.tasks.survival_metrics import incidence

THIRDS = ("Lowest third", "Middle third", "Highest third")
SUBJECTS_PER_GROUP = 40
MOST_GROUPS = 10
LINE = 9  # points
BELOW_AXIS: dict = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "ha": "center", "size": 7}


def incidence_by_risk(drawing: Drawing) -> None:
    for name, axes in drawing.add_panels(drawing.featured).items():
        axes.sharey(drawing.figure.axes[0])
        scores = drawing.featured[name]
        last = np.quantile(scores.labels[:, 0], 0.9)
        times = MaxNLocator(5).tick_values(0, last)[:-1]
        groups = _by_risk(scores, 0, len(THIRDS))
        for row, (style, (third, group)) in enumerate(zip(LINE_STYLES, groups.items(), strict=False)):
            axes.plot(times, [_observed(time, group) for time in times], label=THIRDS[third], markersize=3, **style)
            for time in times:
                at_risk = sum(group.time >= time)
                text = f"<{SMALLEST_GROUP}" if at_risk < SMALLEST_GROUP else str(at_risk)
                axes.annotate(text, (time, 0), (0, -LINE * (row + 2.6)), color=style["color"], **BELOW_AXIS)
        axes.set_xticks(times)
        axes.xaxis.labelpad = LINE * (len(THIRDS) + 0.5)
    drawing.add_legend()


def calibration(drawing: Drawing) -> None:
    for name, axes in drawing.add_panels(drawing.featured).items():
        axes.sharex(drawing.figure.axes[0])
        axes.sharey(drawing.figure.axes[0])
        scores = drawing.featured[name]
        count = np.clip(scores.size // SUBJECTS_PER_GROUP, 2, MOST_GROUPS)
        axes.axline((0, 0), slope=1, color=PALE)
        for column, (horizon, style) in enumerate(zip(vars(scores.task)["horizons"], LINE_STYLES, strict=False), 1):
            groups = _by_risk(scores, column, count).values()
            observed = [_observed(horizon, group) for group in groups]
            axes.plot([group.risk.mean() for group in groups], observed, label=f"By {horizon:g}", markersize=3, **style)
    drawing.add_legend()


def _by_risk(scores: Predictions, column: int, count: int) -> dict[int, pd.DataFrame]:
    """Equal groups by one prediction's mean over the seeds. Equal predictions stay together."""
    rows = pd.DataFrame(scores.labels, columns=["time", "event"]).assign(risk=scores.predictions[:, column])
    subjects = rows.groupby(scores.subjects).agg({"time": "first", "event": "first", "risk": "mean"})
    groups = subjects.groupby((subjects.risk.rank() - 0.5) * count // len(subjects))
    return {int(place): group for place, group in groups if len(group) >= SMALLEST_GROUP}


def _observed(time: float, group: pd.DataFrame) -> float:
    """NaN where so few are still at risk that it would show their outcomes."""
    if sum(group.time >= time) < SMALLEST_GROUP:
        return np.nan
    return incidence(time, group[["time", "event"]].to_numpy())
