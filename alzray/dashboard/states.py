"""What a sweep and each of its fits are doing, from one listing of the run folder."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest, Status

State = Literal["done", "running", "paused", "stopped", "failed", "waiting"]
SILENT_SECONDS = 120  # a sweep writes its status every few seconds, but not while it encodes a fit's sentences


@dataclass(frozen=True)
class Snapshot:
    manifest: Manifest
    status: Status | None
    silence: float  # seconds since the status was written
    states: dict[str, State]  # by fit key

    @classmethod
    def of(cls, run: RunFolder) -> "Snapshot":
        manifest = run.manifest()
        status = run.status()
        silence = time.time() - status.updated if status else 0
        running = set(status.running) if status and silence <= SILENT_SECONDS else set()
        candidates = manifest.search.candidates if manifest.search else ()
        stopped = {fit.key for c in candidates if c.state == "stopped" for fit in manifest.variants[c.name].fits}
        stored = run.keys_by_state()

        def state(key: str) -> State:
            signs: dict[State, bool] = {
                "done": key in stored["done"],
                "failed": key in stored["failed"],
                "running": key in running,
                "paused": key in stored["paused"],
                "stopped": key in stopped,
            }
            return next((name for name, holds in signs.items() if holds), "waiting")

        keys = (fit.key for variant in manifest.variants.values() for fit in variant.fits)
        return cls(manifest, status, silence, {key: state(key) for key in keys})

    @property
    def counts(self) -> Counter[State]:
        """As in the terminal, without the baselines. A fit that several variants share counts once."""
        variants = (variant for variant in self.manifest.variants.values() if variant.kind != "baseline")
        return Counter(self.states[key] for key in {fit.key for variant in variants for fit in variant.fits})

    @property
    def headline(self) -> str:
        status = self.status
        counts = self.counts
        search = self.manifest.search
        if status and not status.ended and self.silence <= SILENT_SECONDS:
            if status.stalled:
                return f"Stalled, with no step for ten minutes or more: {'; '.join(self._names(status.stalled))}"
            return f"Running: about {duration(status.seconds_left)} left" if status.seconds_left else "Running"
        is_decided = (not search or search.winner) and self.manifest.auto_seeds != "undecided"
        if counts["done"] + counts["stopped"] == counts.total() and is_decided:
            return "Finished"
        if not status:
            return "Not training yet"
        if not status.ended:
            return f"Silent for {duration(self.silence)}: the sweep was probably killed. The same command resumes it."
        if counts["failed"]:
            return "Ended with failures. The same command tries them again."
        return "Ended with fits left to train. Run the sweep again to go on."

    def _names(self, keys: tuple[str, ...]) -> list[str]:
        names: dict[str, str] = {}
        for name, variant in self.manifest.variants.items():
            for fit in variant.fits:
                part = f"fold {fit.fold}" if fit.split == "cv" else "refit"
                names.setdefault(fit.key, f"{name}, seed {fit.seed}, {part}")
        return [names[key] for key in keys if key in names]


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
