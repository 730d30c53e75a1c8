"""Read a cohort, preparing its raw scans on the way."""

from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from alzray.cohort.cohort import Cohort
from alzray.cohort.read import read_cohort
from alzray.engine.start import Engine
from alzray.prepare.batch import slice_volumes


def load_cohort(
    path: str | Path, console: Console, engine: Engine | None = None, *, write_cache: bool = True, **options: Any
) -> Cohort:
    """Reads a cohort, with the `options` of `read_cohort`. Raw scans are prepared on a private Ray."""
    parallel_map = (engine or Engine()).parallel_map
    slicer = partial(slice_volumes, parallel_map=parallel_map, console=console, write_cache=write_cache)
    return read_cohort(Path(path), slicer=slicer, write_cache=write_cache, **options)
