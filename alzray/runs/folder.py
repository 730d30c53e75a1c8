"""The run folder: its files, and the views of them that reports are made from."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from alzray.errors import InputError
from alzray.runs.damage import DamagedFileError, read_parquet
from alzray.runs.finished_seeds import on_finished_seeds
from alzray.runs.fit_folder import CHECKPOINT, DONE, FAILED, FitFolder, per_scan
from alzray.runs.migration import upgrade_manifest, upgrade_status
from alzray.runs.records import FORMAT, REPORTED, FitRecord, Manifest, Status, VariantRecord
from alzray.runs.store import Store

Unit = Literal["person", "slice"]  # what is scored, as the column `unit` of a table says it
ROW_COLUMNS = ["variant", "seed", "split", "fold", "subject", "scan", "label"]  # a task's own follow them
READERS = {"person": FitFolder.predictions, "slice": FitFolder.slice_predictions}


@dataclass(frozen=True)
class RunFolder:
    store: Store

    @classmethod
    def at(cls, location: str | Path) -> "RunFolder":
        return cls(Store.at(location))

    def __str__(self) -> str:
        return str(self.store)

    def fit(self, key: str) -> FitFolder:
        return FitFolder(self.store / "fits" / key)

    def has_manifest(self) -> bool:
        return (self.store / "run.json").exists()

    def would_overwrite(self) -> bool:
        """Whether files that no sweep wrote stand where a sweep writes."""
        names: tuple[str, ...] = ("splits.parquet", "predictions.parquet", "report.html", "tables", "figures")
        names += ("people/people.parquet", "winner.yaml", "status.json", "ray.log")
        return any((self.store / name).exists() for name in names) and not self.has_manifest() and not self.done_keys()

    def owns(self, file: Path) -> bool:
        """Whether a file below this folder is one of a sweep's results."""
        top = file.resolve().relative_to(self.store.root).parts[0]
        return self.has_manifest() and (
            top in ("splits.parquet", "predictions.parquet", "fits", "damaged", "outdated") or file.stem == "people"
        )

    def manifest(self) -> Manifest:
        file = self.store / "run.json"
        if not file.exists():
            raise InputError(f"{self} is not a run folder: it has no run.json. Name the folder that a sweep wrote.")
        try:
            content = json.loads(file.read())
            if content["format"] > FORMAT:
                raise InputError(
                    f"{self} has format {content['format']}, and this alzray reads up to format {FORMAT}. "
                    "Upgrade alzray to open it."
                )
            return Manifest.model_validate(upgrade_manifest(content))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{file} is damaged ({cause}). Remove it and run the sweep again.") from None

    def as_reported(self, manifest: Manifest) -> Manifest:
        """Without the automatic seeds that are still in training."""
        if not manifest.auto_seeds:
            return manifest
        return on_finished_seeds(manifest, self.done_keys())

    def splits(self) -> pd.DataFrame:
        """`seed`, `split`, `fold`, `subject`, `role`."""
        return read_parquet(self.store / "splits.parquet")

    def subjects(self) -> pd.DataFrame:
        """A row per subject: `subject`, `label` (missing outside the task), `test`, `age`, `sex`, `site`."""
        return read_parquet(self.store / "people" / "people.parquet")

    def predictions(self) -> pd.DataFrame:
        """`predictions.parquet`: every complete variant, without controls and a search's candidates."""
        return read_parquet(self.store / "predictions.parquet")

    def status(self) -> Status | None:
        try:
            return Status.model_validate(upgrade_status(json.loads((self.store / "status.json").read())))
        except (FileNotFoundError, ValueError):
            return None

    def done_keys(self) -> set[str]:
        return self.keys_by_state()["done"]

    def keys_by_state(self) -> dict[Literal["done", "failed", "paused"], set[str]]:
        """From one listing, which matters in a bucket."""
        files = [name.partition("/") for name in (self.store / "fits").files()]
        done, failed, paused = ({key for key, _, name in files if name == sign} for sign in (DONE, FAILED, CHECKPOINT))
        return {"done": done, "failed": failed, "paused": paused}

    def has_lost_fits(self, manifest: Manifest) -> bool:
        """Whether the last report or `predictions.parquet` holds results that no fit can give again."""
        done = self.done_keys()
        if not done and self.report.exists():
            return True
        try:
            stored = self.predictions()
        except DamagedFileError:
            return False
        fits = {(name, f.seed, f.split, f.fold): f.key for name, v in manifest.variants.items() for f in v.fits}
        places = stored[stored["split"] != "external"].groupby(["variant", "seed", "split", "fold"])
        unexplained = {_as_bytes(rows) for place, rows in places if fits.get(place) not in done}
        for key in done:  # after an interrupted sweep they are those of earlier settings, whose fits remain
            if not unexplained:
                break
            unexplained.discard(_as_bytes(self.fit(key).predictions()))
        return bool(unexplained)

    def refuse_lost_fits(self, manifest: Manifest) -> None:
        if self.has_lost_fits(manifest):
            raise InputError(
                f"{self.store / 'fits'} lacks fits that the tables and predictions.parquet were made from, so they "
                "are left as they are. Copy all of fits/ here, or run the sweep again."
            )

    def collect(self, manifest: Manifest, variants: Iterable[str], unit: Unit = "person") -> pd.DataFrame:
        """Predictions from the fits themselves. A variant's split is there whole or not at all."""
        done = self.done_keys()
        read = READERS[unit]
        parts = []
        for name in variants:
            for split in ("cv", "test"):
                fits = [fit for fit in manifest.variants[name].fits if fit.split == split]
                if not all(fit.key in done for fit in fits):
                    break
                if fits:
                    parts.append(_placed([read(self.fit(fit.key)) for fit in fits], name, fits))
                if fits and split == "test" and manifest.external:
                    parts += self._external(name, fits, manifest.external.fingerprint, unit)
        if not parts:
            return pd.DataFrame(columns=[*ROW_COLUMNS, *manifest.task.load().columns])
        return pd.concat(parts, ignore_index=True)

    def predictions_of(self, variant: str, fits: list[FitRecord]) -> pd.DataFrame:
        """Those of some finished fits, laid out like predictions.parquet."""
        return _placed([self.fit(fit.key).predictions() for fit in fits], variant, fits)

    def per_fit(self, variant: VariantRecord, read: Callable[[FitFolder], pd.DataFrame | None]) -> pd.DataFrame:
        """One kind of table (`FitFolder.history`, `FitFolder.votes`) of a variant's finished folds and refits."""
        fits = (fit for fit in variant.fits if fit.split != "inner")
        tables = ((fit, read(self.fit(fit.key))) for fit in fits if self.fit(fit.key).done())
        parts = [rows.assign(seed=fit.seed, split=fit.split, fold=fit.fold) for fit, rows in tables if rows is not None]
        return pd.concat(parts or [pd.DataFrame()], ignore_index=True)

    def configurations_tested(self) -> int:
        """How many networks were ever scored on this folder's test subjects, by this sweep or an earlier one."""
        finished = (self.fit(key).done() for key in self.done_keys())
        return len({done.configuration for done in finished if done and done.split == "test" and done.epochs})

    def write_manifest(self, manifest: Manifest) -> None:
        (self.store / "run.json").write(manifest.model_dump_json(indent=1))

    def write_status(self, status: Status) -> None:
        (self.store / "status.json").write(status.model_dump_json())

    def write_splits(self, splits: pd.DataFrame, subjects: pd.DataFrame) -> None:
        (self.store / "splits.parquet").write_table(splits)
        (self.store / "people" / "people.parquet").write_table(subjects)

    def write_predictions(self, manifest: Manifest) -> None:
        self.refuse_lost_fits(manifest)
        shown = [name for name, variant in manifest.variants.items() if variant.kind in REPORTED]
        (self.store / "predictions.parquet").write_table(self.collect(self.as_reported(manifest), shown))

    @property
    def tables(self) -> Store:
        return self.store / "tables"

    @property
    def figures(self) -> Store:
        return self.store / "figures"

    @property
    def subject_files(self) -> Store:
        """For outputs that show one subject, which must not be passed around."""
        return self.store / "people"

    @property
    def report(self) -> Store:
        return self.store / "report.html"

    @property
    def winner(self) -> Store:
        return self.store / "winner.yaml"

    @property
    def tune_storage(self) -> Store:
        return self.store / "tune"

    @property
    def tensorboard(self) -> Store:
        return self.store / "tensorboard"

    @property
    def pause_request(self) -> Store:
        """While this file exists, fits save themselves after their epoch and end."""
        return self.store / ".pause"

    @property
    def ray_log(self) -> Store:
        return self.store / "ray.log"

    @property
    def lock_file(self) -> Store:
        return self.store / ".lock"

    def _external(self, name: str, fits: list[FitRecord], fingerprint: str, unit: Unit) -> list[pd.DataFrame]:
        """The refits' predictions on the external cohort, if all have them."""
        parts = [self.fit(fit.key).external_slice_predictions(fingerprint) for fit in fits]
        if any(rows is None for rows in parts):
            return []
        if unit == "person":
            parts = list(map(per_scan, parts))
        return [_placed(parts, name, fits).assign(split="external")]


def _as_bytes(rows: pd.DataFrame) -> bytes:
    return bytes(rows.drop(columns=ROW_COLUMNS, errors="ignore").to_numpy(dtype=float).tobytes())


def _placed(tables: list[pd.DataFrame], variant: str, fits: list[FitRecord]) -> pd.DataFrame:
    """The fits' tables, stacked, with each row's place in front."""
    places = pd.DataFrame([{"variant": variant, "seed": f.seed, "split": f.split, "fold": f.fold} for f in fits])
    repeated = places.loc[places.index.repeat([len(table) for table in tables])].reset_index(drop=True)
    return pd.concat([repeated, pd.concat(tables, ignore_index=True)], axis=1)
