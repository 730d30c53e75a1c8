"""`fits/<key>/`: everything that one fit leaves behind."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from alzray.runs.damage import DamagedFileError, check_safetensors, content_digest, read_checked, read_parquet
from alzray.runs.migration import upgrade_model
from alzray.runs.records import Done, Epoch, Failure, Progress, Record
from alzray.runs.store import Store

R = TypeVar("R", bound=Record)
DONE = "done.json"
FAILED = "failed.json"
PROGRESS = "progress.json"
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


@dataclass(frozen=True)
class FitFolder:
    store: Store

    def done(self) -> Done | None:
        return self._record(DONE, Done)

    def failure(self) -> Failure | None:
        return self._record(FAILED, Failure)

    def progress(self) -> Progress | None:
        return self._record(PROGRESS, Progress)

    def predictions(self) -> pd.DataFrame:
        """A row per scored subject: `subject`, `scan`, `label` and the task's columns."""
        return self._table("predictions.parquet")

    def slice_predictions(self) -> pd.DataFrame:
        """The same with a row per sample, and its position in the scan as `slice`."""
        return self._table("slices.parquet")

    def external_slice_predictions(self, cohort_fingerprint: str) -> pd.DataFrame | None:
        """None if they are missing or damaged: the saved model can score that cohort again."""
        try:
            return read_parquet(self._external(cohort_fingerprint))
        except DamagedFileError:
            return None

    def has_interim_predictions(self, epochs: int) -> bool:
        return self._interim(epochs).exists() or self.done() is not None

    def interim_predictions(self, epochs: int) -> pd.DataFrame:
        """Slice predictions at a search's rung. A fit that stopped before the rung has its final ones."""
        if self._interim(epochs).exists():
            return read_parquet(self._interim(epochs))
        return self.slice_predictions()

    def ran_past(self, epochs: int) -> bool:
        """Whether it was trained beyond a rung without being scored there."""
        done = self.done()
        return bool(done and done.epochs > epochs and not self._interim(epochs).exists())

    def history(self) -> pd.DataFrame:
        """A row per epoch, with the fields of `Epoch`. A baseline's is empty."""
        return self._table("history.parquet")

    def votes(self) -> pd.DataFrame | None:
        """The feature vote, where there was one: `feature`, `vote` and `kept`."""
        if not (self.store / "votes.parquet").exists():
            return None
        return self._table("votes.parquet")

    def model(self, *, with_weights: bool = True) -> SavedModel:
        """Reads the saved model. Without its weights, only their length is checked."""
        check_safetensors(self.store / WEIGHTS)
        description = self._read(CARD).decode()
        estimator = None
        if json.loads(description).get("model", {}).get("recipe", {}).get("model", {}).get("estimator"):
            estimator = self._read(ESTIMATOR)
        if not with_weights:
            return SavedModel(description, b"", estimator)
        return SavedModel(*upgrade_model(description, self._read(WEIGHTS)), estimator)

    def check(self, files: Collection[str], *, needs_votes: bool, needs_model: bool) -> None:
        """Raises DamagedFileError for a file that a finished fit lacks, or that cannot be read.

        `files` is the folder's listing. A damaged checkpoint is left to the worker that reads it.
        """
        tables = {name for name in files if name.startswith("after-")}
        if DONE in files:
            done = self.done()
            if not done:
                raise DamagedFileError(self.store / DONE)
            tables |= {"predictions.parquet", "slices.parquet", "history.parquet"}
            if needs_votes or "votes.parquet" in files:
                tables.add("votes.parquet")
            if needs_model and done.split == "test":
                self.model(with_weights=self.store.is_local)  # in a bucket, they are checked when they are loaded
        for name in sorted(tables):
            self._table(name)

    @property
    def checkpoint(self) -> Store:
        return self.store / CHECKPOINT

    def write_progress(self, progress: Progress) -> None:
        (self.store / PROGRESS).write(progress.model_dump_json())

    def write_failure(self, failure: Failure) -> None:
        (self.store / FAILED).write(failure.model_dump_json(indent=1))

    def write_interim(self, epochs: int, slices: pd.DataFrame) -> None:
        self._interim(epochs).write_table(slices)

    def write_external(self, cohort_fingerprint: str, slices: pd.DataFrame) -> None:
        self._external(cohort_fingerprint).write_table(slices)

    def write_model(self, model: SavedModel) -> None:
        for name, content in model.files().items():
            (self.store / name).write(content)

    def forget_attempt(self) -> None:
        """Before a new attempt, so that the last one's failure or progress is not shown as the present."""
        for name in (FAILED, PROGRESS):
            (self.store / name).remove()

    def drop_checkpoint(self) -> None:
        self.checkpoint.remove()

    def finish(
        self,
        done: Done,
        slices: pd.DataFrame,
        history: tuple[Epoch, ...] = (),
        votes: pd.DataFrame | None = None,
        model: SavedModel | None = None,
    ) -> None:
        if self.done():
            return
        tables = {"slices.parquet": slices, "predictions.parquet": per_scan(slices), "votes.parquet": votes}
        files = {name: table.to_parquet(index=False) for name, table in tables.items() if table is not None}
        files["history.parquet"] = _history_file(history)
        if model:
            self._remove_external_predictions()
            files |= model.files()
        for name, content in files.items():
            (self.store / name).write(content)
        done = done.model_copy(update={"digests": {name: content_digest(content) for name, content in files.items()}})
        (self.store / DONE).write(done.model_dump_json(indent=1))
        self.forget_attempt()
        self.drop_checkpoint()

    def copy_to(self, other: "FitFolder") -> None:
        """A finished fit. `done.json` goes last, so that a copy which breaks off does not count."""
        other._remove_external_predictions()
        results = [
            name for name in self.store.files() if name.endswith(".parquet") or name in (CARD, WEIGHTS, ESTIMATOR)
        ]
        for name in [*results, DONE]:
            (other.store / name).write((self.store / name).read())
        other.forget_attempt()
        other.drop_checkpoint()

    def _remove_external_predictions(self) -> None:
        """They are an earlier model's, whose done.json was lost."""
        for name in self.store.files():
            if name.startswith("external-"):
                (self.store / name).remove()

    @cached_property
    def _digests(self) -> dict[str, str]:
        """Of a finished fit's files. An export has none."""
        done = self.done()
        if not done:
            return {}
        return done.digests

    def _read(self, name: str) -> bytes:
        return read_checked(self.store / name, self._digests.get(name))

    def _table(self, name: str) -> pd.DataFrame:
        return read_parquet(self.store / name, self._digests.get(name))

    def _interim(self, epochs: int) -> Store:
        return self.store / f"after-{epochs}-epochs.parquet"

    def _external(self, cohort_fingerprint: str) -> Store:
        return self.store / f"external-{cohort_fingerprint[:16]}.parquet"

    def _record(self, name: str, kind: type[R]) -> R | None:
        try:
            return kind.model_validate_json((self.store / name).read())
        except (FileNotFoundError, ValidationError):
            return None


@lru_cache(maxsize=1)  # every baseline's is the empty one
def _history_file(history: tuple[Epoch, ...]) -> bytes:
    epochs = pd.DataFrame([epoch.model_dump() for epoch in history], columns=list(Epoch.model_fields), dtype=float)
    return bytes(epochs.astype({"epoch": int}).to_parquet(index=False))


def per_scan(slices: pd.DataFrame) -> pd.DataFrame:
    """A scan's predictions are the mean of its samples'."""
    scan, _ = pd.factorize(slices["scan"])
    first = np.unique(scan, return_index=True)[1]
    scans = slices.iloc[first].drop(columns="slice").reset_index(drop=True)
    columns = [column for column in scans if column not in ("subject", "scan", "label")]
    values = slices[columns].to_numpy()
    # Equal slices must give exactly their value, or rounding would rank tied scans by their number of slices.
    offsets = np.zeros((len(first), len(columns)))
    np.add.at(offsets, scan, values - values[first][scan])
    scans[columns] = values[first] + offsets / np.bincount(scan)[:, None]
    return scans
