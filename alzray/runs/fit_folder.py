"""`fits/<key>/`: everything that one fit leaves behind."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from alzray.digest import content_digest
from alzray.runs.damage import DamagedFileError, check_safetensors, read_checked, read_parquet
from alzray.runs.migration import upgrade_model
from alzray.runs.records import Done, Epoch, Failure, Progress, Record
from alzray.runs.store import Store

R = TypeVar("R", bound=Record)
DONE = "done.json"
FAILED = "failed.json"
PROGRESS = "progress.json"
VOTES = "votes.parquet"
CARD = "model.json"
WEIGHTS = "model.safetensors"
ESTIMATOR = "estimator.skops"
CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class SavedModel:
    description: str  # JSON: the settings, the classes and the preprocessing
    weights: bytes  # safetensors
    estimator: bytes | None = None  # skops

    def files(self) -> dict[str, bytes]:
        files = {CARD: self.description.encode(), WEIGHTS: self.weights}
        if self.estimator:
            files[ESTIMATOR] = self.estimator
        return files


class FitFolder:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.checkpoint = store / CHECKPOINT

    def done(self) -> Done | None:
        return self._record(DONE, Done)

    def failure(self) -> Failure | None:
        return self._record(FAILED, Failure)

    def progress(self) -> Progress | None:
        return self._record(PROGRESS, Progress)

    def predictions(self) -> pd.DataFrame:
        """Reads a row per scored subject: `subject`, `scan`, `label` and the task's columns."""
        return self._table("predictions.parquet")

    def slice_predictions(self) -> pd.DataFrame:
        """Reads the same with a row per sample, and its position in the scan as `slice`."""
        return self._table("slices.parquet")

    def external_slice_predictions(self, cohort_fingerprint: str) -> pd.DataFrame | None:
        """Reads them, or gives None if they are missing or damaged: the saved model can score that cohort again."""
        try:
            return read_parquet(self.external(cohort_fingerprint))
        except DamagedFileError:
            return None

    def external(self, cohort_fingerprint: str) -> Store:
        """Gives the file of a refit's slice predictions on an external cohort."""
        return self.store / f"external-{cohort_fingerprint[:16]}.parquet"

    def interim(self, epochs: int) -> Store:
        """Gives the file of its slice predictions at a search's rung. A fit that ended before the rung has none."""
        return self.store / f"after-{epochs}-epochs.parquet"

    def history(self) -> pd.DataFrame:
        """Reads a row per epoch, with the fields of `Epoch`. A baseline's is empty."""
        return self._table("history.parquet")

    def votes(self) -> pd.DataFrame | None:
        """Reads the feature vote, where there was one: `feature`, `vote` and `kept`."""
        return self._table(VOTES) if (self.store / VOTES).exists() else None

    def model(self) -> SavedModel:
        check_safetensors(self.store / WEIGHTS)
        description = self._read(CARD).decode()
        estimator = None
        if json.loads(description).get("model", {}).get("recipe", {}).get("model", {}).get("estimator"):
            estimator = self._read(ESTIMATOR)
        return SavedModel(*upgrade_model(description, self._read(WEIGHTS)), estimator)

    def check(self, files: Collection[str], *, needs_model: bool) -> None:
        """Raises DamagedFileError for a file that a finished fit lacks, or that cannot be read.

        `files` is the folder's listing. A damaged checkpoint is left to the worker that reads it.
        """
        names = {name for name in files if name.startswith("after-")}
        if DONE in files:
            names.update(self._digests, ["predictions.parquet", "slices.parquet", "history.parquet"])
        for name in sorted(names):
            if name.endswith(".parquet"):
                self._table(name)
            elif needs_model and name == WEIGHTS and not self.store.is_local:
                check_safetensors(self.store / name)  # their digest is checked when they are loaded
            elif needs_model:
                self._read(name)

    def write_progress(self, progress: Progress) -> None:
        (self.store / PROGRESS).write(progress.model_dump_json())

    def write_failure(self, failure: Failure) -> None:
        (self.store / FAILED).write(failure.model_dump_json(indent=1))

    def write_model(self, model: SavedModel) -> None:
        for name, content in model.files().items():
            (self.store / name).write(content)

    def forget_attempt(self) -> None:
        """Removes the last attempt's failure and progress, which would be shown as the present."""
        for name in (FAILED, PROGRESS):
            (self.store / name).remove()

    def finish(
        self,
        done: Done,
        slices: pd.DataFrame,
        history: tuple[Epoch, ...] = (),
        votes: pd.DataFrame | None = None,
        model: SavedModel | None = None,
    ) -> None:
        """Writes a fit's result, unless it has one."""
        if self.done():
            return
        epochs = pd.DataFrame([epoch.model_dump() for epoch in history], columns=list(Epoch.model_fields), dtype=float)
        tables = {
            "slices.parquet": slices,
            "predictions.parquet": per_scan(slices),
            "history.parquet": epochs.astype({"epoch": int}),
            VOTES: votes,
        }
        files = {name: table.to_parquet(index=False) for name, table in tables.items() if table is not None}
        if model:
            files |= model.files()
        done = done.model_copy(update={"digests": {name: content_digest(content) for name, content in files.items()}})
        self._write_result(files, done.model_dump_json(indent=1))

    def copy_from(self, finished: Store) -> None:
        """Takes the result of the same fit in another run folder."""
        names = [name for name in finished.files() if name.endswith(".parquet") or name in (CARD, WEIGHTS, ESTIMATOR)]
        self._write_result({name: (finished / name).read() for name in names}, (finished / DONE).read())

    def _write_result(self, files: dict[str, bytes], done: bytes | str) -> None:
        """Writes `done.json` last, so that a result which breaks off does not count."""
        if CARD in files:
            for name in self.store.files():
                if name.startswith("external-"):  # an earlier model's, whose done.json was lost
                    (self.store / name).remove()
        for name, content in files.items():
            (self.store / name).write(content)
        (self.store / DONE).write(done)
        self.forget_attempt()
        self.checkpoint.remove()

    @cached_property
    def _digests(self) -> dict[str, str]:
        """Of a finished fit's files. An export has none."""
        file = self.store / DONE
        try:
            return Done.model_validate_json(file.read()).digests
        except FileNotFoundError:
            return {}
        except ValidationError:
            raise DamagedFileError(file) from None

    def _read(self, name: str) -> bytes:
        return read_checked(self.store / name, self._digests.get(name))

    def _table(self, name: str) -> pd.DataFrame:
        return read_parquet(self.store / name, self._digests.get(name), is_plain=True)

    def _record(self, name: str, kind: type[R]) -> R | None:
        try:
            return kind.model_validate_json((self.store / name).read())
        except (FileNotFoundError, ValidationError):
            return None


def per_scan(slices: pd.DataFrame) -> pd.DataFrame:
    """Averages the predictions of each scan's samples."""
    scan, names = pd.factorize(slices["scan"])
    if len(names) == len(slices):
        return slices.drop(columns="slice").reset_index(drop=True)
    first = np.unique(scan, return_index=True)[1]
    scans = slices.iloc[first].drop(columns="slice").reset_index(drop=True)
    columns = [column for column in scans.select_dtypes("floating") if column != "label"]
    values = slices[columns].to_numpy()
    # Equal slices must give exactly their value, or rounding would rank tied scans by their number of slices.
    offsets = np.zeros((len(first), len(columns)))
    np.add.at(offsets, scan, values - values[first][scan])
    scans[columns] = values[first] + offsets / np.bincount(scan)[:, None]
    return scans
