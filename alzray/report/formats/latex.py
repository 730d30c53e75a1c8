"""Tables as LaTeX that pdflatex compiles, whatever the names in them."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from alzray.report.cells import Panel, one_line
from alzray.report.prose import words

PROSE_FROM = 70  # characters; a table with a longer cell wraps its lines
PAGE_LINES = 46  # what a float may hold beside its notes
PANEL_LINES = 4  # what a panel's head takes of that
OWN_NUMBER = re.compile(r"^\s*Table\s+([A-Z]?\d+(\.\d+)*[a-z]?|[IVX]+)\s*[:.–—-]\s+(?=[^\s\[])", re.IGNORECASE)


def latex_table(name: str, caption: str, panels: Sequence[Panel], notes: Sequence[str]) -> str:
    """Its label is `tab:` and the name."""
    text = words(
        "table.tex.jinja",
        label=re.sub(r"[^A-Za-z0-9_.-]", lambda sign: f"+{ord(sign[0]):X}", name),  # any other sign by its code point
        caption=_without_number(caption),
        notes=" ".join(map(latex_text, notes)),
        panels=panels,
        pages=_pages(panels),
        is_prose=any(len(cell) > PROSE_FROM for panel in panels for column in panel.by_column[1:] for cell in column),
        braced=lambda text: f"{{{latex_text(str(text))}}}",
        line=lambda cells: " & ".join(map(latex_text, cells)) + r" \\",
        wrapping_columns=_wrapping_columns,
    )
    return "".join(f"{line}\n" for line in str(text).splitlines() if line)


def _without_number(caption: str) -> str:
    """LaTeX numbers it. What follows gains a capital if it is a plain word, and no name such as nWBV or p-tau."""
    rest, found = OWN_NUMBER.subn("", caption)
    return re.sub(r"^[a-z]+(?![\w-])", lambda word: word[0].capitalize(), rest) if found else caption


def _wrapping_columns(panel: Panel) -> str:
    shares = [math.sqrt(max(map(len, column))) for column in panel.by_column]
    columns = "".join(rf"p{{\dimexpr{share / sum(shares):.3f}\linewidth-2\tabcolsep}}" for share in shares)
    return f"{{{columns}}}"


def _pages(panels: Sequence[Panel]) -> Iterator[list[Panel]]:
    """A float that is taller than the page loses its last rows, so a long table becomes several."""
    page: list[Panel] = []
    most = PAGE_LINES - PANEL_LINES
    for panel in panels:
        for start in range(0, len(panel.rows), most):
            part = panel._replace(rows=panel.rows[start : start + most])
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
