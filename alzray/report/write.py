"""Everything that a run folder holds for people: tables, figures and report.html."""

import hashlib
from pathlib import Path

from pydantic import ValidationError

from alzray.report.catalogue import all_sheets
from alzray.report.explanations import FORMATS, explanations, set_aside
from alzray.report.methods import methods
from alzray.report.page import page
from alzray.report.results import Results
from alzray.report.sheet import SHEET_FORMATS, markdown_text
from alzray.runs.folder import RunFolder
from alzray.runs.records import Record

LEDGER, METHODS = ".written.json", "methods.md"


class Ledger(Record):
    """What the last report wrote, so that the next can remove what is out of date and nothing of the user's."""

    tables: tuple[str, ...] = ()
    captions: dict[str, str] = {}  # noqa: RUF012  (by figure)
    drawn_from: str = ""


def write_report(run: RunFolder) -> None:
    results = Results(run)
    sheets, earlier = all_sheets(results), _read_ledger(run)
    outdated = {f"{name}.{suffix}" for name in earlier.tables if name not in sheets for suffix in SHEET_FORMATS}
    for file in outdated.intersection(run.tables.files()):
        (run.tables / file).remove()
    # Written before the files too, so that those of an interrupted report are known to the next.
    (run.tables / LEDGER).write(Ledger(tables=tuple(sheets), captions=earlier.captions).model_dump_json())
    for name, sheet in sheets.items():
        sheet.write(run.tables, name)
    (run.tables / METHODS).write(markdown_text(methods(results)) + "\n")

    drawn_from, captions = _digest(results), earlier.captions
    expected = {f"{name}.{suffix}" for name in captions for suffix in FORMATS}
    if drawn_from != earlier.drawn_from or not expected.issubset(run.figures.files()):
        captions = _draw_figures(results)
        for file in expected - {f"{name}.{suffix}" for name in captions for suffix in FORMATS}:
            (run.figures / file).remove()
    ledger = Ledger(tables=tuple(sheets), captions=captions, drawn_from=drawn_from)
    (run.tables / LEDGER).write(ledger.model_dump_json())

    for explanation in explanations(run, results.manifest):
        if explanation.current:
            captions = captions | {explanation.name: explanation.caption}
        else:
            set_aside(run, explanation.name)
    run.report.write(page(results, sheets, captions))


def _draw_figures(results: Results) -> dict[str, str]:
    # Imported here because matplotlib is most of a report's cost, and a rerun has nothing to draw.
    from alzray.report.figures import FIGURES
    from alzray.report.style import figure_style, save_figure

    captions = {}
    with figure_style():
        for name, draw in FIGURES.items():
            if drawing := draw(results):
                save_figure(drawing.figure, results.run.figures, name)
                captions[name] = drawing.caption
    return captions


def _digest(results: Results) -> str:
    """Of all that the figures depend on: the sweep, its finished fits and the code that draws them."""
    digest = hashlib.sha256(results.manifest.model_dump_json().encode())
    digest.update(" ".join(sorted(results.run.done_keys())).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _read_ledger(run: RunFolder) -> Ledger:
    try:
        return Ledger.model_validate_json((run.tables / LEDGER).read())
    except (FileNotFoundError, ValidationError):
        return Ledger()
