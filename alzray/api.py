"""For notebooks and scripts: read a cohort, run a sweep. `open_run` opens a finished one."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from alzray import launch
from alzray.cohort.cohort import Cohort
from alzray.load import load_cohort
from alzray.report.run import Run, open_run
from alzray.runs.folder import RunFolder
from alzray.terminal import make_console


class FitsFailedError(Exception):
    """Some fits of `run_sweep` failed. The others are in the run folder, and the same call tries these again.

    Attributes:
        run: The run, as `open_run` gives it.
        failures: Each cause, by the fit's name.

    Example:
        >>> try:
        ...     run = alzray.run_sweep("sweeps/ablation.yaml", "cohort.yaml")
        ... except alzray.FitsFailedError as error:
        ...     run = error.run
    """

    def __init__(self, run: Run, failures: dict[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {cause}" for name, cause in failures.items()))
        self.run = run
        self.failures = failures


def read_cohort(path: str | Path, *, labelled: bool = True) -> Cohort:
    """Read a cohort, and prepare its raw scans if it has any.

    Args:
        path: A cohort file, or a folder that holds cohort.yaml.
        labelled: With False, scans without a diagnosis are kept, as for `alzray predict`.

    Returns:
        The cohort: `scans` has a row per usable scan, `values` their features, `pixels` their slices and, where
        all are 3-D, `volumes` their volumes.

    Raises:
        InputError: A file is missing or cannot be understood. The message names it, and the fix.

    Example:
        >>> cohort = alzray.read_cohort("cohort.yaml")
        >>> cohort.scans["diagnosis"].value_counts()
    """
    return load_cohort(path, make_console(), labelled=labelled)


def run_sweep(
    sweep: str | Path | Mapping[str, Any],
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
    """Train every variant on every fold and write the report, as `alzray sweep` does. Calling it again resumes.

    Args:
        sweep: The sweep file, or a dict of what it would hold. A dict's paths are relative to the working directory,
            and its name is `sweep`. A changed dict counts as an edit of that file, and its tables replace the
            last one's, so give each experiment its own `out`.
        cohort: A cohort file or its folder, if not the sweep file's. With neither, a synthetic cohort is used.
        out: The run folder or an `s3://` URI. By default `runs/<sweep>-<cohort>-<task>`.
        only: The variants to train, beside the baselines. By default, all.
        settings: Overrides by dotted name, as with `--set`.
        quick: At most 64 px and three epochs, coarse volumes, and a small text encoder.
        external: A second cohort, on which the refitted models are scored too.
        address: A Ray cluster to join, as `HOST:PORT` or `auto`. By default a private Ray is started.
        quiet: Print nothing.

    Returns:
        The finished run, as `open_run` gives it.

    Raises:
        InputError: For bad input. The message names the file and the fix.
        FitsFailedError: Some fits failed. It holds the run.

    Example:
        >>> run = alzray.run_sweep("sweeps/ablation.yaml", "cohort.yaml", settings={"training.lr": 1e-4})
        >>> run.summary()
        >>> alzray.run_sweep({"factors": {"model.cbam": [False, True]}}, "cohort.yaml").table("effects")
    """
    if isinstance(only, str):
        only = [only]
    request = launch.Request(
        sweep=sweep if isinstance(sweep, Mapping) else Path(sweep),
        cohort=Path(cohort) if cohort else None,
        out=str(out) if out else None,
        only=only,
        overrides=[f"{key}={json.dumps(value, default=str)}" for key, value in (settings or {}).items()],
        quick=quick,
        external=external,
        address=address,
    )
    result = launch.run_sweep(request, make_console(quiet=quiet))
    run = open_run(str(result.run))
    if result.failures:
        raise FitsFailedError(run, result.failures)
    return run


def explain_variant(run: str | Path, variant: str, *, shap: bool = True, quiet: bool = False) -> None:
    """Draw a refitted model's explanations into its run folder, as `alzray explain` does.

    Args:
        run: A run folder whose test set is open.
        variant: The variant's name.
        shap: With False only those of the image are drawn, which takes much less time.
        quiet: Print nothing.

    Raises:
        InputError: The variant has no refitted model, or no explanation applies to it.

    Example:
        >>> alzray.explain_variant("runs/ablation", "full", shap=False)
    """
    from alzray.explain import variant as explained  # it imports PyTorch

    explained.explain_variant(RunFolder.at(run), variant, make_console(quiet=quiet), shap=shap)
