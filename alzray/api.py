"""For notebooks and scripts: read a cohort, run a sweep. `open_run` opens a finished one."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from alzray import pipeline
from alzray.cohort.cohort import Cohort
from alzray.report.run import Run, open_run
from alzray.steps.cohorts import load_cohort
from alzray.terminal import make_console


class FitsFailedError(Exception):
    """Some fits failed. The others are in the run folder."""

    def __init__(self, run: Run, failures: dict[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {cause}" for name, cause in failures.items()))
        self.run, self.failures = run, failures


def read_cohort(path: str | Path, *, labelled: bool = True) -> Cohort:
    """Read a cohort file, or a folder that holds cohort.yaml."""
    return load_cohort(Path(path), make_console(), labelled=labelled)


def run_sweep(
    sweep: str | Path,
    cohort: str | Path | None = None,
    *,
    out: str | Path | None = None,
    only: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    quick: bool = False,
    external: str | Path | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Run:
    """The same as `alzray sweep`. `settings` is its --set, as in `{"training.lr": 1e-4}`."""
    request = pipeline.Request(
        sweep=Path(sweep),
        cohort=Path(cohort) if cohort else None,
        out=str(out) if out else None,
        only=(only,) if isinstance(only, str) else tuple(only),
        overrides=tuple(f"{key}={json.dumps(value, default=str)}" for key, value in (settings or {}).items()),
        quick=quick,
        external=Path(external) if external else None,
        address=address,
    )
    outcome = pipeline.run_sweep(request, make_console(quiet=quiet))
    run = open_run(str(outcome.run))
    if outcome.failures:
        raise FitsFailedError(run, outcome.failures)
    return run
