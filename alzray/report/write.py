"""A run folder's tables, figures and report.html."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from alzray.report.catalogue import all_sheets
from alzray.report.explanations import explanations, set_aside
from alzray.report.methods import methods
from alzray.report.page import page
from alzray.report.results import Results
from alzray.report.sheet import markdown_text
from alzray.report.written_files import METHODS, WrittenFiles, figure_files
from alzray.runs.folder import RunFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class DrawnFigure:
    caption: str
    files: dict[str, bytes]  # by path in the run folder


def write_report(run: RunFolder) -> Results:
    """No file changes until all tables and figures are made, so bad input leaves the last report as it was."""
    results = Results(run)
    written_files = WrittenFiles(run)
    run.refuse_lost_fits(results.manifest)
    sheets = all_sheets(results)
    files = {METHODS: (markdown_text(methods(results)) + "\n").encode()}
    for name, sheet in sheets.items():
        files |= {f"tables/{name}.{suffix}": text.encode() for suffix, text in sheet.texts().items()}
    earlier_files = [name for name in written_files.files if name.startswith("tables/")]

    drawn_from = _digest(results)
    captions = written_files.captions
    if drawn_from != written_files.drawn_from or not all(
        (run.store / name).exists() for name in figure_files(captions)
    ):
        figures = _draw_figures(results)
        captions = {name: figure.caption for name, figure in figures.items()}
        for figure in figures.values():
            files |= figure.files
        earlier_files += [name for name in written_files.files if name.startswith("figures/")]
    written_files.replace(files, remove=earlier_files)
    written_files.save(captions, drawn_from)

    shown = dict(captions)
    for explanation in explanations(run, results.manifest):
        if explanation.current:
            shown[explanation.name] = explanation.caption
        else:
            set_aside(run, explanation.name)
    run.report.write(page(results, sheets, shown))
    return results


def _draw_figures(results: Results) -> dict[str, DrawnFigure]:
    # Imported here because matplotlib is most of a report's cost, and a rerun has nothing to draw.
    from alzray.report.figures import FIGURES
    from alzray.report.style import figure_style, render_figures

    captions = {}

    def drawn() -> Iterator["Figure"]:
        """One at a time, so that the first is being rendered while the next is drawn."""
        for name, draw in FIGURES.items():
            if drawing := draw(results):
                captions[name] = drawing.caption
                yield drawing.figure

    with figure_style():
        rendered = render_figures(drawn())
    return {
        name: DrawnFigure(caption, {f"figures/{name}.{suffix}": content for suffix, content in files.items()})
        for (name, caption), files in zip(captions.items(), rendered, strict=True)
    }


def _digest(results: Results) -> str:
    """Of all that the figures depend on: the sweep, its finished fits and the code that computes and draws them."""
    digest = hashlib.sha256(results.manifest.model_dump_json().encode())
    digest.update(" ".join(sorted(results.run.done_keys())).encode())
    for source in sorted(file for name in ("report", "evaluation", "tasks") for file in (PACKAGE / name).rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
