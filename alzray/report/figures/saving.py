"""Turns a figure into its files, by our style sheet. Other processes do this, so it imports nothing but matplotlib."""

import io
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf  # noqa: F401  (slow to import, so ahead of the first figure)
from matplotlib.figure import Figure

from alzray.report.figures import FORMATS, STAMP

if TYPE_CHECKING:
    from alzray.runs.store import Store


def figure_style() -> AbstractContextManager[None]:
    """Applies `journal.mplstyle` in place of a user's own matplotlibrc. Both draw and save inside it."""
    return matplotlib.style.context(["default", "alzray.report.figures.journal"])


def render(figure: Figure, stamp: str = "") -> dict[str, bytes]:
    """Renders a figure in each of `FORMATS`."""
    options: dict[str, Any] = {
        "png": {"metadata": {STAMP: stamp}, "pil_kwargs": {"compress_level": 3}},
        "pdf": {"metadata": {"CreationDate": None}},  # so that equal figures are equal files
    }
    files = {}
    with figure_style():
        FigureCanvasAgg(figure)
        if engine := figure.get_layout_engine():
            engine.execute(figure)  # once, and not again for each format
            figure.set_layout_engine(None)
        for suffix in FORMATS:
            content = io.BytesIO()
            figure.savefig(content, format=suffix, **options[suffix])
            files[suffix] = content.getvalue()
    return files


def save_figure(figure: Figure, folder: "Store", name: str, stamp: str = "") -> None:
    """Writes `name`.png and `name`.pdf. With a stamp from `fits_stamp`, the report knows when they are out of date."""
    for suffix, content in render(figure, stamp).items():
        (folder / f"{name}.{suffix}").write(content)
