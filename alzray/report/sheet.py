"""A table for people, and its text as CSV, Markdown and LaTeX. Users' names stay text in each."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from pandas.api.types import is_numeric_dtype

from alzray.runs.store import Store

ABSENT = "–"
SHEET_FORMATS = ("csv", "md", "tex")
PROSE_FROM = 70  # characters; a panel with a longer cell wraps its lines


@dataclass(frozen=True)
class Panel:
    """A grid of text. A table too wide for a page is several of these."""

    heading: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, frame: pd.DataFrame, heading: str = "") -> "Panel":
        return cls(heading, [str(name) for name in frame], [list(map(_cell, row)) for row in frame.itertuples(False)])

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold figures, and so align right."""
        figures = re.compile(r"[-+−<–]?\s?[\d.,]*\d|–$")
        return [i > 0 and any(figures.match(row[i]) for row in self.rows) and w < 40 for i, w in enumerate(self.widths)]

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(self.columns, *self.rows, strict=True)]

    @property
    def is_prose(self) -> bool:
        return max(self.widths[1:], default=0) > PROSE_FROM


@dataclass(frozen=True, eq=False)
class Sheet:
    title: str
    data: pd.DataFrame  # unrounded, for the CSV file
    panels: Sequence[Panel]
    notes: Sequence[str] = ()
    marks: Sequence[str] = ()

    @property
    def filled_panels(self) -> list[Panel]:
        return [panel for panel in self.panels if panel.rows]

    @property
    def caption(self) -> str:
        return marked(self.title, self.marks)

    def csv(self) -> str:
        data = self.data.assign(marks=", ".join(self.marks)) if self.marks else self.data.copy()
        for name in data.columns:
            if not is_numeric_dtype(data[name]):
                data[name] = data[name].map(_spreadsheet_text)
        return str(data.rename(columns=_spreadsheet_text).to_csv(index=False, float_format="%.8g", lineterminator="\n"))

    def markdown(self) -> str:
        blocks = [f"### {markdown_text(self.caption)}"]
        for panel in self.filled_panels:
            rule = ["---:" if numeric else "---" for numeric in panel.numeric]
            header, *rows = ([markdown_text(cell) for cell in row] for row in (panel.columns, *panel.rows))
            blocks += [f"*{markdown_text(panel.heading)}*"] * bool(panel.heading)
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)))
        return "\n\n".join([*blocks, *map(markdown_text, self.notes)]) + "\n"

    def latex(self) -> str:
        caption, notes = rf"\caption{{{latex_text(self.caption)}}}", " ".join(map(latex_text, self.notes))
        if any(panel.is_prose for panel in self.panels):
            parts = [_long_table(panel, caption if i == 0 else "") for i, panel in enumerate(self.filled_panels)]
            lines = [r"\begingroup\footnotesize", *parts, rf"\noindent {notes}\par\endgroup"]
        else:
            lines = [r"\begin{table}[htbp]", r"\centering\footnotesize", caption, *map(_tabular, self.filled_panels)]
            lines += [rf"\parbox{{\linewidth}}{{\scriptsize {notes}}}", r"\end{table}"]
        return "\n".join([r"% Needs \usepackage{booktabs,graphicx,longtable} and \usepackage[T1]{fontenc}", *lines, ""])

    def write(self, folder: Store, name: str) -> None:
        for suffix, text in zip(SHEET_FORMATS, (self.csv(), self.markdown(), self.latex()), strict=True):
            (folder / f"{name}.{suffix}").write(text)


def marked(title: str, marks: Sequence[str]) -> str:
    return f"{title} [{', '.join(marks)}]" if marks else title


def number(value: float, digits: int = 3) -> str:
    return ABSENT if math.isnan(value) else f"{value:.{digits}f}"


def signed(value: float) -> str:
    return ABSENT if math.isnan(value) else f"{value:+z.3f}".replace("-", "−")


def span(low: float, high: float) -> str:
    return ABSENT if math.isnan(low) else f"{low:.3f} to {high:.3f}"


def with_interval(value: float, low: float, high: float) -> str:
    return number(value) if math.isnan(low) else f"{value:.3f} ({span(low, high)})"


def signed_span(low: float, high: float) -> str:
    return ABSENT if math.isnan(low) else f"{signed(low)} to {signed(high)}"


def mean_and_sd(mean: float, sd: float, digits: int = 3) -> str:
    return number(mean, digits) if math.isnan(sd) else f"{mean:.{digits}f} ± {sd:.{digits}f}"


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p)


def one_line(text: str) -> str:
    """Without line breaks and control characters, which would break a row or command a terminal."""
    return re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]|^[#+-](?=\s)", r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", escaped)  # doubled, these would merge into one sign


_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "→": r"$\rightarrow$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "λ": r"$\lambda$",
}


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    name = unicodedata.name(character, "").split(" ")[-1]
    if character in "αβγδεζηθικμνξπρστυφχψω":
        return f"$\\{name.lower()}$"
    if character in "ΓΔΘΞΠΣΦΨΩ":
        return f"$\\{name.title()}$"
    accented = character < "\u0180" and unicodedata.normalize("NFD", character)[0].isascii()
    # pdflatex stops at a letter that its fonts lack.
    return character if character <= "ÿ" or accented or character in "łŁœŒ‘’“”…" else f"(U+{ord(character):04X})"


def _latex_rows(panel: Panel) -> list[str]:
    header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in (panel.columns, *panel.rows))
    return [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]


def _tabular(panel: Panel) -> str:
    columns = "".join("r" if numeric else "l" for numeric in panel.numeric)
    heading = [rf"\textit{{{latex_text(panel.heading)}}}\par\smallskip"] * bool(panel.heading)
    shrunk = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return "\n".join(
        [*heading, shrunk, rf"\begin{{tabular}}{{{columns}}}", *_latex_rows(panel), r"\end{tabular}}\par\medskip"]
    )


def _long_table(panel: Panel, caption: str) -> str:
    shares = [math.sqrt(width) for width in panel.widths]
    columns = "".join(rf"p{{\dimexpr{share / sum(shares):.3f}\linewidth-2\tabcolsep}}" for share in shares)
    heading = [rf"\multicolumn{{{len(shares)}}}{{l}}{{\textit{{{latex_text(panel.heading)}}}}} \\"] * bool(
        panel.heading
    )
    top = [rf"\begin{{longtable}}{{{columns}}}", *[caption + r" \\"] * bool(caption), *heading]
    return "\n".join([*top, *_latex_rows(panel), r"\end{longtable}"])


def _spreadsheet_text(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _cell(value: object) -> str:
    if pd.isna(value):
        return ABSENT
    return number(value) if isinstance(value, float) else str(value)
