"""A run folder's tables, figures and report.html."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from joblib.externals.loky import ProcessPoolExecutor

from alzray.digest import digest
from alzray.machine import usable_cpus
from alzray.report.explanations import explanations
from alzray.report.methods.sections import as_markdown, methods
from alzray.report.page import page
from alzray.report.results import Results
from alzray.report.tables.catalogue import all_sheets
from alzray.report.written_files import WrittenFiles
from alzray.runs.folder import RunFolder

PACKAGE = Path(__file__).parents[1]
MOST_RENDERERS = 4


class DrawnFigure(NamedTuple):
    caption: str
    files: Callable[[], dict[str, bytes]]  # renders them, or waits for them; by format


def write_report(run: RunFolder) -> Results:
    """No file changes until all tables and figures are made, so bad input leaves the last report as it was."""
    results = Results(run)
    written_files = WrittenFiles(run)
    run.refuse_lost_fits(results.manifest)
    drawn_from = _digest(results)
    captions = written_files.last.captions
    figures = {}
    if not written_files.has_figures(drawn_from):
        figures = _draw_figures(results)  # first, so that they are rendered while the tables are made
        captions = {name: figure.caption for name, figure in figures.items()}

    sheets = all_sheets(results)
    files = {"tables/methods.md": as_markdown(methods(results)).encode()}
    for name, sheet in sheets.items():
        files |= {f"tables/{file}": text.encode() for file, text in sheet.texts(name).items()}
    for name, figure in figures.items():
        files |= {f"figures/{name}.{suffix}": content for suffix, content in figure.files().items()}
    written_files.replace(files, captions, drawn_from)

    explained = explanations(run, results.manifest, set_aside=True)
    run.report.write(page(results, sheets, captions | explained))
    return results


def _draw_figures(results: Results) -> dict[str, DrawnFigure]:
    # Rendering takes longer than all else in a report, so the other cores help. They import while this one draws.
    others = min(MOST_RENDERERS, usable_cpus() - 1)
    renderers = None
    if others:
        renderers = ProcessPoolExecutor(others, initializer=import_module, initargs=("alzray.report.figures.saving",))
        renderers.submit(int)  # the first task starts them

    # Imported here because a rerun has nothing to draw.
    from alzray.report.figures.catalogue import FIGURES, draw
    from alzray.report.figures.saving import render

    # This process also makes the tables, so it renders half as many figures as each of the others.
    turns = cycle([None, *[renderers] * 2 * others])
    figures = {}
    try:
        for name in FIGURES:
            if drawing := draw(results, name):
                files = partial(render, drawing.figure)
                renderer = next(turns)
                figures[name] = DrawnFigure(drawing.caption, renderer.submit(files).result if renderer else files)
    finally:
        if renderers:
            renderers.shutdown(wait=False)  # they end once they have rendered these
    return figures


def _digest(results: Results) -> str:
    """Of all that the figures depend on: the sweep, its finished fits and the code that computes and draws them."""
    files = sorted(file for name in ("report", "evaluation", "tasks") for file in (PACKAGE / name).rglob("*"))
    sources = [file.read_bytes() for file in files if file.suffix in (".py", ".jinja", ".mplstyle")]
    return digest(results.manifest.model_dump_json(), sorted(results.run.done_keys()), sources)
