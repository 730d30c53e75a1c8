"""What the explanations' figures have in common. Draw and save them inside `figure_style`."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from alzray.report.cells import one_line
from alzray.report.figures.layout import new_figure
from alzray.report.figures.style import GREY

NOTE_WIDTH = 19  # characters per inch
NOTE_LINE = 0.115  # inches per line


@dataclass(frozen=True)
class FigureText:
    title: str
    marks: Sequence[str]
    notes: Sequence[str]

    def figure(self, height: float, width: float = 5.4, more_notes: str = "") -> Figure:
        """Makes a figure with the notes on it, because it gets passed around without a caption."""
        lines = textwrap.wrap(one_line(" ".join([*self.notes, more_notes])), int(width * NOTE_WIDTH))
        figure = new_figure(self.title, self.marks, height + NOTE_LINE * len(lines), width)
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", size=6.5, color=GREY)
        return figure
