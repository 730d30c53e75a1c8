"""What a sweep and each of its fits are doing, from one listing of the run folder."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from alzray.plan.fits import place_name
from alzray.runs.folder import RunFolder
from alzray.runs.records import FitRecord

SILENT_SECONDS = 120  # far above the seconds between a sweep's writes, since two machines' clocks may differ


@dataclass(frozen=True)
class ListedRun(RunFolder):
    """A run folder as one listing found it. In a bucket, each further listing would take seconds."""

    listing: dict[Any, set[str]]

    def keys_by_state(self) -> dict[Any, set[str]]:
        return self.listing


class Snapshot:
    """A run folder at one moment."""

    def __init__(self, run: RunFolder) -> None:
        # The status first: what is read after it can only be newer, so an ended sweep lacks no fit.
        self.status = run.status()
        self.manifest = run.manifest()
        self.run = ListedRun(run.store, run.keys_by_state())
        self.variants = self.manifest.variants

        self.silence = 0.0  # seconds since the status was written
        self.live = None  # the status, while its command runs
        self.left_out = set()  # the variants that --only leaves alone
        if self.status:
            self.silence = time.time() - self.status.updated
            self.left_out = self.variants.keys() & self.status.left_out
            if not self.status.ended and self.silence <= SILENT_SECONDS:
                self.live = self.status
        search = self.manifest.search
        self.is_searching = search and not search.winner and search.settings.variant not in self.left_out

    @cached_property
    def fits(self) -> dict[str, tuple[str, FitRecord]]:
        """Each fit by its key, with the first variant that has it."""
        return {fit.key: (name, fit) for name, variant in reversed(self.variants.items()) for fit in variant.fits}

    @cached_property
    def wanted(self) -> set[str]:
        """The keys of this command's fits. As in the terminal, the baselines' are not among them."""
        search = self.manifest.search
        skipped = set(self.left_out)
        if search and search.settings.variant in skipped:
            skipped.update(candidate.name for candidate in search.candidates)
        variants = (one for name, one in self.variants.items() if one.recipe and name not in skipped)
        return {fit.key for variant in variants for fit in variant.fits}

    @cached_property
    def states(self) -> dict[str, str]:
        """Each fit's state, by its key."""
        stored = self.run.listing
        failed = stored["failed"]
        if self.live and self.live.failed_keys is not None:
            failed = set(self.live.failed_keys)
        # Of two states that hold for a fit, the later one counts.
        keys_by_state: dict[str, Any] = {
            "waiting": self.wanted,
            "stopped": self._given_up(failed),
            "paused": stored["paused"],
            "running": self.live.running if self.live else (),
            "failed": failed,
            "left-out": self.fits.keys() - self.wanted,
            "done": stored["done"],
        }
        return {key: state for state, keys in keys_by_state.items() for key in keys}

    @cached_property
    def counts(self) -> Counter[str]:
        """The states of this command's fits. One that several variants share counts once."""
        return Counter(self.states[key] for key in self.wanted)

    @property
    def progress(self) -> float:
        """From 0 to 1. Only the sweep itself knows how much of a search is still to come."""
        if self.is_searching and self.status:
            return (self.status.done + self.status.failed) / max(1, self.status.total)
        return sum(self.counts[state] for state in ("done", "stopped", "failed")) / max(1, len(self.wanted))

    def fits_in(self, state: str, variant: str) -> list[FitRecord]:
        return [fit for fit in self.variants[variant].fits if self.states[fit.key] == state]

    def _given_up(self, failed: set[str]) -> set[str]:
        """The fits of candidates that the search has dropped, and the refits of failed folds."""
        candidates = self.manifest.search.candidates if self.manifest.search else ()
        keys = {fit.key for one in candidates if one.state == "stopped" for fit in self.variants[one.name].fits}
        for variant in self.variants.values():
            seeds = {fit.seed for fit in variant.fits if fit.split == "cv" and fit.key in failed}
            keys.update(fit.key for fit in variant.fits if fit.split == "test" and fit.seed in seeds)
        return keys


def fit_name(fit: FitRecord) -> str:
    return place_name(fit.seed, fit.split, fit.fold, fit.candidate)
