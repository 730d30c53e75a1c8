"""A table for readers, and its text as CSV, Markdown and LaTeX. Users' names stay text in each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from alzray.report.cells import Panel, marked, one_line
from alzray.report.formats.latex import latex_table
from alzray.runs.store import Store


class ReportTable(NamedTuple):
    title: str
    data: pd.DataFrame  # unrounded, for the CSV file
    panels: Sequence[Panel]
    notes: Sequence[str] = ()
    marks: Sequence[str] = ()

    @property
    def caption(self) -> str:
        return marked(self.title, self.marks)

    def csv(self) -> str:
        data = self.data.assign(marks=", ".join(self.marks)) if self.marks else self.data.copy()
        for name in data.select_dtypes(exclude="number"):
            data[name] = data[name].map(_spreadsheet_text)
        return data.rename(columns=_spreadsheet_text).to_csv(index=False, float_format="%.8g", lineterminator="\n")

    def texts(self, name: str) -> dict[str, str]:
        """The content of its files, by their names."""
        panels = [panel for panel in self.panels if panel.rows]
        blocks = [f"### {markdown_text(self.caption)}", *map(markdown_table, panels), *map(markdown_text, self.notes)]
        return {
            f"{name}.csv": self.csv(),
            f"{name}.md": "\n\n".join(blocks) + "\n",
            f"{name}.tex": latex_table(name, self.caption, panels, self.notes),
        }

    def write(self, folder: Store, name: str) -> None:
        for file, text in self.texts(name).items():
            (folder / file).write(text)


def markdown_table(panel: Panel) -> str:
    rule = ["---:" if numeric else "---" for numeric in panel.numeric]
    header, *rows = ([markdown_text(cell) for cell in row] for row in (panel.columns, *panel.rows))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    if panel.heading:
        return f"*{markdown_text(panel.heading)}*\n\n{grid}"
    return grid


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]|^[#+-](?=\s)", r"\\\g<0>", one_line(text))


def _spreadsheet_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
