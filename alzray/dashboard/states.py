"""What a sweep and each of its fits are doing, from one listing of the run folder."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from alzray.plan.fits import place_name
from alzray.runs.folder import RunFolder
from alzray.runs.records import FitRecord, Manifest, Status

State = Literal["done", "running", "paused", "stopped", "failed", "waiting", "left-out"]
SILENT_SECONDS = 120  # far above the seconds between a sweep's writes, since two machines' clocks may differ


@dataclass(frozen=True)
class ListedRun(RunFolder):
    """A run folder as one listing found it. In a bucket, each further listing would take seconds."""

    listing: dict[Literal["done", "failed", "paused"], set[str]]

    def keys_by_state(self) -> dict[Literal["done", "failed", "paused"], set[str]]:
        return self.listing


@dataclass(frozen=True)
class Snapshot:
    run: ListedRun
    manifest: Manifest
    status: Status | None
    silence: float  # seconds since the status was written

    @classmethod
    def of(cls, run: RunFolder) -> "Snapshot":
        # The status first: what is read after it can only be newer, so an ended sweep lacks no fit.
        status = run.status()
        silence = time.time() - status.updated if status else 0
        manifest = run.manifest()
        return cls(ListedRun(run.store, run.keys_by_state()), manifest, status, silence)

    @property
    def live_status(self) -> Status | None:
        """While its command runs."""
        return self.status if self.status and not self.status.ended and self.silence <= SILENT_SECONDS else None

    @cached_property
    def left_out(self) -> list[str]:
        """The variants that --only leaves alone."""
        return [name for name in self.manifest.variants if self.status and name in self.status.left_out]

    @property
    def is_searching(self) -> bool:
        search = self.manifest.search
        return bool(search and not search.winner and search.settings.variant not in self.left_out)

    @cached_property
    def wanted(self) -> set[str]:
        """The keys of this command's fits. As in the terminal, the baselines' are not among them."""
        search = self.manifest.search
        skipped = set(self.left_out)
        if search and search.settings.variant in skipped:
            skipped.update(candidate.name for candidate in search.candidates)
        variants = (one for name, one in self.manifest.variants.items() if one.recipe and name not in skipped)
        return {fit.key for variant in variants for fit in variant.fits}

    @cached_property
    def states(self) -> dict[str, State]:
        """By fit key."""
        stored = self.run.listing
        live = self.live_status
        running = set(live.running if live else ())
        failed = stored["failed"] if not live or live.failed_keys is None else set(live.failed_keys)
        stopped = self._given_up(failed)

        def state(key: str) -> State:
            signs: dict[State, bool] = {
                "done": key in stored["done"],
                "left-out": key not in self.wanted,
                "failed": key in failed,
                "running": key in running,
                "paused": key in stored["paused"],
                "stopped": key in stopped,
            }
            return next((name for name, holds in signs.items() if holds), "waiting")

        return {fit.key: state(fit.key) for variant in self.manifest.variants.values() for fit in variant.fits}

    @cached_property
    def counts(self) -> Counter[State]:
        """Of this command's fits. One that several variants share counts once."""
        return Counter(self.states[key] for key in self.wanted)

    def fit_names(self, keys: tuple[str, ...]) -> list[str]:
        names: dict[str, str] = {}
        for name, variant in self.manifest.variants.items():
            for fit in variant.fits:
                names.setdefault(fit.key, f"{name}, {fit_name(fit)}")
        return [names[key] for key in keys if key in names]

    def _given_up(self, failed: set[str]) -> set[str]:
        """The fits of candidates that the search has dropped, and the refits of failed folds."""
        variants = self.manifest.variants
        candidates = self.manifest.search.candidates if self.manifest.search else ()
        keys = {fit.key for one in candidates if one.state == "stopped" for fit in variants[one.name].fits}
        for variant in variants.values():
            seeds = {fit.seed for fit in variant.fits if fit.split == "cv" and fit.key in failed}
            keys.update(fit.key for fit in variant.fits if fit.split == "test" and fit.seed in seeds)
        return keys


def fit_name(fit: FitRecord) -> str:
    return place_name(fit.seed, fit.split, fit.fold, fit.candidate)
