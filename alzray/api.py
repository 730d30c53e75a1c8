"""For notebooks and scripts: read a cohort, run a sweep, use its models. `open_run` opens a finished sweep."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from alzray import launch
from alzray.cohort.cohort import Cohort, Provenance
from alzray.cohort.frame import source_of_frame, source_of_rows
from alzray.errors import InputError
from alzray.garbage import rare_collections
from alzray.load import load_cohort
from alzray.report.run import Run
from alzray.runs.folder import RunFolder
from alzray.sides.files import place_of
from alzray.terminal import make_console
from alzray.yamlfile import as_list

A_COHORT = "a path, or what `alzray.read_cohort(frame, subject=…, label=…)` returns"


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


class Model:
    """A variant's refitted models, as `load_model` gives them."""

    def __init__(self, path: str, variant: str | None) -> None:
        from alzray.inference.predict import SeedModels  # it is slow to import

        self._models = SeedModels.at(path, variant)

    @rare_collections()
    def predict(self, data: pd.DataFrame | Cohort, impute: Sequence[str] = ()) -> pd.DataFrame:
        """Score new subjects, as `alzray predict` does.

        Args:
            data: A DataFrame whose columns are named and coded as in the training table, or a cohort. A model that
                reads images needs a cohort, and so does the column `trained_on`.
            impute: Features that it lacks, to treat as missing.

        Returns:
            A row for each of the frame's, or of `cohort.scans`, in their order and with their index.

        Raises:
            InputError: A feature is missing, or has other codes or units than in training.

        Example:
            >>> frame.join(model.predict(frame))
        """
        _require("a DataFrame, or what `alzray.read_cohort` returns", pd.DataFrame | Cohort, data=data)
        models = self._models
        impute = as_list(impute)
        if isinstance(data, Cohort):
            cohort = load_cohort(data, make_console(), **models.reading(impute))
            return data.scans[["scan"]].merge(models.predict(cohort, impute), "left")

        # A few rows may well lack all values of a column, which in a cohort would be a mistake.
        impute = [*impute, *data.columns[data.isna().all()]]
        source = source_of_rows(data, models.provenance or Provenance())
        cohort = load_cohort(source, make_console(), write_cache=False, **models.reading(impute))
        table = replace(models, run=None).predict(cohort, impute)  # rows without names are not found in the run
        return table.sort_values("scan", key=pd.to_numeric).drop(columns=["subject", "scan"]).set_axis(data.index)


@rare_collections()
def load_model(path: str | Path, variant: str | None = None) -> Model:
    """Load a refitted or an exported model.

    Args:
        path: A run folder whose test set is open, or the folder of `alzray export`.
        variant: Which of a run's variants.

    Returns:
        The model, whose `predict` takes a DataFrame or a cohort.

    Example:
        >>> alzray.load_model("runs/table", "logistic").predict(frame)
    """
    return Model(str(path), variant)


@rare_collections()
def read_cohort(path: str | Path | pd.DataFrame, *, labelled: bool = True, **keys: Any) -> Cohort:
    """Read a cohort, and prepare its raw scans if it has any.

    Args:
        path: A cohort file, a folder that holds cohort.yaml, or a DataFrame, which is read as its CSV file would be.
        labelled: With False, scans without a diagnosis are kept, as for `alzray predict`.
        **keys: With a DataFrame, the cohort file's keys. `subject` is by default the index, if that holds IDs.

    Returns:
        The cohort: `scans` has a row per usable scan, `values` their features, `pixels` their slices and, where
        all are 3-D, `volumes` their volumes.

    Raises:
        InputError: A file is missing or cannot be understood. The message names it, and the fix.

    Example:
        >>> cohort = alzray.read_cohort("cohort.yaml")
        >>> cohort.scans["diagnosis"].value_counts()
        >>> alzray.read_cohort(frame, subject="ID", label="DX", features=["Age", "*_thickness"])
    """
    if isinstance(path, pd.DataFrame):
        return load_cohort(source_of_frame(path, keys), make_console(), labelled=labelled)
    _require("a path or a DataFrame", str | PathLike, path=path)
    if keys:
        raise InputError(f"{', '.join(keys)}: only a DataFrame takes such arguments. Write them in {path}.")
    return load_cohort(path, make_console(), labelled=labelled)


@rare_collections()
def run_sweep(
    sweep: str | Path | Mapping[str, Any],
    cohort: str | Path | Cohort | None = None,
    *,
    out: str | Path | None = None,
    only: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    quick: bool = False,
    external: str | Path | Cohort | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> Run:
    """Train every variant on every fold and write the report, as `alzray sweep` does. Calling it again resumes.

    Args:
        sweep: The sweep file, or a dict of what it would hold. A dict's paths are relative to the working directory,
            and its name is `sweep`. A changed dict counts as an edit of that file, and its tables replace the
            last one's, so give each experiment its own `out`.
        cohort: A cohort file, its folder, or what `read_cohort` has returned, which is read again for the task. By
            default the sweep file's, or else a synthetic cohort.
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
    _require("a path or a dict", str | PathLike | Mapping, sweep=sweep)
    _require(A_COHORT, str | PathLike | Cohort | None, cohort=cohort, external=external)
    _require("a dict", Mapping | None, settings=settings)
    _require("a list of names", Iterable, only=only)
    if isinstance(only, str):
        only = [only]
    given = None
    if isinstance(cohort, Cohort):
        given, cohort = cohort, place_of(cohort)
    request = launch.Request(
        sweep=sweep if isinstance(sweep, Mapping) else Path(sweep),
        cohort=Path(cohort) if cohort else None,
        out=str(out) if out else None,
        only=only,
        overrides=[f"{key}={json.dumps(value, default=str)}" for key, value in (settings or {}).items()],
        quick=quick,
        external=external,
        address=address,
        given=given,
    )
    result = launch.run_sweep(request, make_console(quiet=quiet))
    run = Run(result.run)
    if result.failures:
        raise FitsFailedError(run, result.failures)
    return run


def explain_variant(
    run: str | Path, variant: str, *, cohort: str | Path | Cohort | None = None, shap: bool = True, quiet: bool = False
) -> None:
    """Draw a refitted model's explanations into its run folder, as `alzray explain` does.

    Args:
        run: A run folder whose test set is open.
        variant: The variant's name.
        cohort: The run's cohort, if it came from a DataFrame or has moved.
        shap: With False only those of the image are drawn, which takes much less time.
        quiet: Print nothing.

    Raises:
        InputError: The variant has no refitted model, or no explanation applies to it.

    Example:
        >>> alzray.explain_variant("runs/ablation", "full", shap=False)
    """
    _require(A_COHORT, str | PathLike | Cohort | None, cohort=cohort)
    from alzray.explain import variant as explained  # it imports PyTorch

    explained.explain_variant(RunFolder.at(run), variant, make_console(quiet=quiet), cohort, shap=shap)


def _require(what: str, kinds: Any, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kinds):
            raise InputError(f"`{name}` is of the type {type(value).__name__}. Give {what}.")
