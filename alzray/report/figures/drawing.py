"""One of a run's figures, and the two layouts that they have: rows, or a grid of panels."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alzray.evaluation.predictions import Predictions
from alzray.report.figures.style import LINE_STYLES, PAGE_WIDTH, add_rows, wrapped
from alzray.report.results import Results

MOST_ROWS = 40
MOST_COLUMNS = 3  # of panels
LABEL_WIDTH = 38  # characters
PANEL_LETTERS = 31  # in a line of its title
PANEL_SIDE = 2.4  # inches
NARROWEST_FIGURE = 5.4


class Drawing:
    """What a figure's function draws on. One that has nothing to show adds no axes."""

    def __init__(self, results: Results, name: str) -> None:
        self.results = results
        self.name = name
        self.split = results.main
        self.figure = Figure(layout="constrained")
        self.notes: list[str] = []  # for the caption

    @cached_property
    def words(self) -> Any:
        """`templates/figures/NAME.jinja`, which sets the `title` and the axes' labels. Its text is the caption."""
        return self.results.words(f"figures/{self.name}.jinja", heading=self.results.heading())

    @property
    def caption(self) -> str:
        return " ".join([*str(self.words).split(), *self.notes])

    def label(self, variant: str) -> str:
        return self.results.label(variant, self.split.name)

    @property
    def models(self) -> list[str]:
        """The complete models, the leading one first."""
        names = [name for name in self.results.models if name in self.split.predictions]
        return sorted(names, key=lambda name: (name != self.results.lead, name != "image_only"))

    def first(self, items: Any, noun: str, most: int = MOST_ROWS) -> Any:
        """Cuts a list or a table to what a figure has room for, and notes that in the caption."""
        if len(items) > most:
            self.notes.append(f"Shown are the first {most} of {len(items)} {noun}.")
        return items[:most]

    @cached_property
    def featured(self) -> dict[str, Predictions]:
        """The predictions of as many models as can be told apart, the leading one first, then the benchmark's."""
        models = self.first(self.models, "models, by their place in the sweep and not by score", len(LINE_STYLES))
        names = filter(None, [*models, self.results.benchmark])
        return {name: self.split.predictions[name] for name in names}

    def add_rows(self, labels: Sequence[str], count: int = 1) -> list[Axes]:
        """Adds `count` panels side by side, with a row for each label."""
        texts = ["\n".join(wrapped(line, LABEL_WIDTH) for line in label.split("\n")) for label in labels]
        lines = max(text.count("\n") + 1 for text in texts)
        self.figure.set_size_inches(PAGE_WIDTH, len(texts) * (0.08 + 0.12 * lines) + 1.25)
        return add_rows(self.figure, texts, count)

    def add_panels(self, names: Collection[str]) -> dict[str, Axes]:
        """Adds a grid with a panel for each variant or setting."""
        if not names:
            return {}
        rows = math.ceil(len(names) / MOST_COLUMNS)
        columns = math.ceil(len(names) / rows)
        self.figure.set_size_inches(max(PANEL_SIDE * columns, NARROWEST_FIGURE), PANEL_SIDE * rows + 0.75)
        grid = self.figure.add_gridspec(rows, columns, hspace=0.08, wspace=0.05)
        panels = {}
        for at, name in enumerate(names):
            panels[name] = axes = self.figure.add_subplot(grid[at])
            axes.grid(axis="y")
            if name in self.results.variants:
                axes.set_title(wrapped(self.label(name), PANEL_LETTERS, 4))
            if at % columns == 0:
                axes.set_ylabel(wrapped(self.words.ylabel, PANEL_LETTERS))
            if at + columns >= len(names):
                axes.set_xlabel(wrapped(self.words.xlabel, PANEL_LETTERS))
        return panels

    def add_chart(self) -> Axes:
        """Adds a single panel, for lines."""
        self.figure.set_size_inches(6.6, 3.6)
        return self.figure.add_subplot(xlabel=wrapped(self.words.xlabel, 50), ylabel=wrapped(self.words.ylabel, 50))

    def add_legend(self) -> None:
        """Adds a line below the panels, with each label that anything on them has."""
        keys = {key.get_label(): key for axes in self.figure.axes for key in axes.get_legend_handles_labels()[0]}
        if keys:
            self.figure.legend(handles=keys.values(), loc="outside lower right", ncols=len(keys))
