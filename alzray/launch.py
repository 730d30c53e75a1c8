"""The first moments of a sweep. It imports little, so that Ray starts beside the other imports and the reading."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alzray.config.sweep import Sweep
from alzray.config.sweep_file import read_sweep
from alzray.engine.start import Engine
from alzray.plan.code import refuse_edited_source


@dataclass(frozen=True)
class Request:
    """The options of `alzray sweep`."""

    sweep: Path | Mapping[str, Any]
    cohort: Path | None = None
    out: str | None = None
    only: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    quick: bool = False
    external: Path | None = None
    address: str | None = None
    dry_run: bool = False
    ray_dashboard: bool = False


@contextmanager
def launched(request: Request) -> Iterator[tuple[Sweep, Engine]]:
    refuse_edited_source()
    sweep = read_sweep(request.sweep, quick=request.quick, overrides=request.overrides, cohort=request.cohort)
    with closing(Engine(request.address, dashboard=request.ray_dashboard)) as engine:
        if not request.dry_run and not _may_be_finished(request, sweep):
            engine.start_early(sweep, request.only)
        yield sweep, engine


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)


def _may_be_finished(request: Request, sweep: Sweep) -> bool:
    """A guess, since the keys are not known yet. If it is wrong, Ray starts later."""
    if request.out:
        return "://" in request.out or Path(request.out, "report.html").expanduser().exists()
    return any(Path("runs").glob(f"{folder_name(sweep.name)}-*/report.html"))
