"""Tables as LaTeX that pdflatex compiles, whatever the names in them."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

from alzray.report.cells import Panel, one_line

PREAMBLE = r"\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx,longtable}"
PAGE_LINES = 46  # what a float may hold beside its notes
PANEL_LINES = 4  # what a panel's head takes of that
OWN_NUMBER = re.compile(r"^\s*Table\s+([A-Z]?\d+(\.\d+)*[a-z]?|[IVX]+)\s*[:.–—-]\s+(?=[^\s\[])", re.IGNORECASE)


def latex_table(name: str, caption: str, panels: Sequence[Panel], notes: Sequence[str]) -> str:
    """Its label is `tab:` and the name."""
    caption = latex_text(_without_number(caption))
    heading = rf"\caption{{{caption}}}\label{{tab:{_label(name)}}}"
    note = " ".join(map(latex_text, notes))
    lines = [f"% Needs {PREAMBLE}"]
    if any(panel.is_prose for panel in panels):
        parts = [_long_table(panels[0], heading), *(_long_table(panel) for panel in panels[1:])]
        return "\n".join(
            [
                *lines,
                r"\begingroup\footnotesize",
                "\n\\addtocounter{table}{-1}\n".join(parts),
                rf"\noindent {note}\par\endgroup",
                "",
            ]
        )
    pages = list(_pages(panels))
    for index, page in enumerate(pages):
        lines += [r"\begin{table}[htbp]", r"\centering\footnotesize"]
        if index == 0:
            lines.append(heading)
        else:
            lines += [r"\addtocounter{table}{-1}", rf"\caption{{{caption} (continued)}}"]
        lines += [r"\smallskip", *map(_tabular, page)]
        if index == len(pages) - 1:
            lines.append(rf"\parbox{{\linewidth}}{{\scriptsize {note}}}")
        lines.append(r"\end{table}")
    return "\n".join([*lines, ""])


def _without_number(caption: str) -> str:
    """LaTeX numbers it. What follows gains a capital if it is a plain word, and no name such as nWBV or p-tau."""
    if not (number := OWN_NUMBER.match(caption)):
        return caption
    return re.sub(r"^[a-z]+(?![\w-])", lambda word: word[0].capitalize(), caption[number.end() :])


def _label(name: str) -> str:
    """A sign that a label cannot hold becomes its code point."""
    return re.sub(r"[^A-Za-z0-9_.-]", lambda sign: f"+{ord(sign[0]):X}", name)


def _pages(panels: Sequence[Panel]) -> Iterator[list[Panel]]:
    """A float that is taller than the page loses its last rows, so a long table becomes several."""
    page: list[Panel] = []
    most = PAGE_LINES - PANEL_LINES
    for panel in panels:
        for start in range(0, len(panel.rows), most):
            part = replace(panel, rows=panel.rows[start : start + most])
            if sum(len(one.rows) + PANEL_LINES for one in (*page, part)) > PAGE_LINES:
                yield page
                page = []
            page.append(part)
    yield page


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
    "†": r"\dag{}",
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
    heading = [rf"\textit{{{latex_text(panel.heading)}}}\par\smallskip"] if panel.heading else []
    shrunk = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return "\n".join(
        [*heading, shrunk, rf"\begin{{tabular}}{{{columns}}}", *_latex_rows(panel), r"\end{tabular}}\par\medskip"]
    )


def _long_table(panel: Panel, heading: str = "") -> str:
    shares = [math.sqrt(width) for width in panel.widths]
    columns = "".join(rf"p{{\dimexpr{share / sum(shares):.3f}\linewidth-2\tabcolsep}}" for share in shares)
    top = [rf"\begin{{longtable}}{{{columns}}}"]
    if heading:
        top.append(rf"{heading} \\")
    if panel.heading:
        top.append(rf"\multicolumn{{{len(shares)}}}{{l}}{{\textit{{{latex_text(panel.heading)}}}}} \\")
    return "\n".join([*top, *_latex_rows(panel), r"\end{longtable}"])
