"""A figure → its files. Other processes do this, so it imports nothing but matplotlib."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf  # noqa: F401  (slow to import, so ahead of the first figure)
from matplotlib.figure import Figure


def figure_bytes(
    figure: Figure, formats: Iterable[str], style: Mapping[str, Any], png_metadata: Mapping[str, str]
) -> dict[str, bytes]:
    """By format."""
    options: dict[str, dict[str, Any]] = {
        "png": {"metadata": dict(png_metadata), "pil_kwargs": {"compress_level": 3}},
        "pdf": {"metadata": {"CreationDate": None}},  # so that equal figures are equal files
    }
    files = {}
    with matplotlib.style.context(["default", dict(style)]):
        FigureCanvasAgg(figure)
        if engine := figure.get_layout_engine():
            engine.execute(figure)  # once, and not again for each format
            figure.set_layout_engine(None)
        for suffix in formats:
            content = io.BytesIO()
            figure.savefig(content, format=suffix, **options[suffix])
            files[suffix] = content.getvalue()
    return files
