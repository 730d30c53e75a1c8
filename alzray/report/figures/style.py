"""The colours and the style of every figure."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE = "#0072B2"
VERMILION = "#D55E00"
SKY = "#56B4E9"
GREY = "#666666"
PALE = "#BBBBBB"
# For lines that share a panel. They differ in shape as well as in colour.
LINE_STYLES = cycler(
    color=[BLUE, VERMILION, "#009E73", "#E69F00", "#CC79A7", SKY],
    marker=list("os^DvP"),
    dashes=[[], [5, 1.5], [5, 1.5, 1, 1.5], [2.5, 1], [8, 2], [3, 1, 1, 1, 1, 1]],
)
BENCHMARK_STYLE: dict[str, Any] = {"color": "black", "linestyle": ":", "marker": "x"}


def figure_style() -> AbstractContextManager[None]:
    """Applies `journal.mplstyle` in place of a user's own matplotlibrc. Both draw and save inside it."""
    return matplotlib.style.context(["default", "alzray.report.figures.journal"])
