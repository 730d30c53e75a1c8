"""Read a cohort, preparing its raw scans on the way."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.console import Console

from alzray.cohort.cohort import Cohort, Feature
from alzray.cohort.label_request import LabelRequest
from alzray.cohort.read import read_cohort
from alzray.engine.start import Engine
from alzray.prepare.batch import slice_volumes


def load_cohort(
    path: Path,
    console: Console,
    *,
    labelled: bool = True,
    write_cache: bool = True,
    engine: Engine | None = None,
    needed: Sequence[Feature] = (),
    request: LabelRequest | None = None,
) -> Cohort:
    slicer = partial(
        slice_volumes,
        parallel_map=(engine or Engine()).parallel_map,
        console=console,
        write_cache=write_cache,
    )
    return read_cohort(path, labelled=labelled, slicer=slicer, write_cache=write_cache, needed=needed, request=request)
