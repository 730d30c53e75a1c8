"""Tables as CSV and Markdown. Users' names stay text in each."""

import re

from pandas import DataFrame

from alzray.report.cells import Panel, one_line


def csv_text(data: DataFrame) -> str:
    data = data.copy()
    for name in data.select_dtypes(exclude="number"):
        data[name] = data[name].map(_spreadsheet_text)
    return data.rename(columns=_spreadsheet_text).to_csv(index=False, float_format="%.8g", lineterminator="\n")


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
