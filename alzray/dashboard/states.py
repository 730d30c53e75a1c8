"""What a sweep and each of its fits are doing, from one listing of the run folder."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest

from alzray.runs.folder import RunFolder
from alzray.runs.records import FitRecord

MOST_FAILURES = 30  # whose causes are read
SILENT_SECONDS = 120  # far above the seconds between a sweep's writes, since two machines' clocks may differ


class ListedRun(RunFolder):
    """A run folder as one listing found it. In a bucket, each further listing would take seconds."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run.store)
        self.listing = run.keys_by_state()

    def keys_by_state(self) -> dict[str, set[str]]:
        return self.listing


class Snapshot:
    """A run folder at one moment."""

    def __init__(self, run: RunFolder) -> None:
        # The status first: what is read after it can only be newer, so an ended sweep lacks no fit.
        self.status = run.status()
        self.manifest = run.manifest()
        self.run = ListedRun(run)

        self.silence = 0.0  # seconds since the status was written
        self.live = None  # the status, while its command runs
        self.left_out = set()  # the variants that --only leaves alone
        if self.status:
            self.silence = time.time() - self.status.updated
            self.left_out = self.manifest.variants.keys() & self.status.left_out
            if not self.status.ended and self.silence <= SILENT_SECONDS:
                self.live = self.status
        # The variants that are left out come last.
        self.variants = dict(sorted(self.manifest.variants.items(), key=lambda item: item[0] in self.left_out))
        search = self.manifest.search
        self.candidates = search.candidates if search else ()
        self.is_searching = search and not search.winner and search.settings.variant not in self.left_out
        skipped = set(self.left_out)
        if search and search.settings.variant in skipped:
            skipped.update(candidate.name for candidate in self.candidates)

        # By key, each fit with the first variant that has it.
        self.fits = {fit.key: (name, fit) for name, one in reversed(self.variants.items()) for fit in one.fits}
        # The keys of this command's fits. As in the terminal, the baselines' are not among them.
        wanted = {
            fit.key for name, one in self.variants.items() if one.recipe and name not in skipped for fit in one.fits
        }
        self.states = self._states(wanted)  # by key
        self.counts = Counter(map(self.states.get, wanted))  # a fit that several variants share counts once
        self.progress = sum(self.counts[state] for state in ("done", "stopped", "failed")) / max(1, len(wanted))
        if self.is_searching and self.status:  # only the sweep itself knows how much of a search is still to come
            self.progress = (self.status.done + self.status.failed) / max(1, self.status.total)

    def fits_in(self, state: str, variant: str) -> list[FitRecord]:
        return [fit for fit in self.variants[variant].fits if self.states[fit.key] == state]

    def headline(self) -> str:
        """How the sweep stands, as a code. `templates/headline.html` has the words for each."""
        status = self.status
        counts = self.counts
        if self.live:
            if self.live.stage != "training":
                return self.live.stage
            return "stalled" if self.live.stalled else "running"
        if status and status.outcome in ("error", "interrupted"):
            return status.outcome
        # Under --only, the seeds are not decided for the variants that were left out.
        may_add_seeds = self.manifest.auto_seeds == "undecided" and not self.left_out
        if counts["done"] + counts["stopped"] == counts.total() and not self.is_searching and not may_add_seeds:
            return "finished"
        if not status:
            return "not_training"
        if not status.ended:
            return "silent"
        if counts["failed"] and (status.outcome or not counts["waiting"]):
            return "failed"
        return "finished" if status.outcome else "interrupted"

    def wrote_its_report(self) -> bool:
        """Whether the last command went to its end, so that a report in the folder is its own."""
        return self.headline() in ("finished", "failed") and (not self.status or self.status.ended)

    def failures(self) -> Iterator[dict[str, str]]:
        """Some failed fits' `label`, `fit`, `cause` and `traceback`. Each variant's first comes before any second."""
        turns = zip_longest(*(self.fits_in("failed", name) for name in self.variants))
        keys = list(dict.fromkeys(fit.key for fit in chain(*turns) if fit))
        for key in keys[:MOST_FAILURES]:
            name, fit = self.fits[key]
            failure = self.run.fit(key).failure()
            if failure:
                yield {"label": self.variants[name].label, "fit": fit.name, **failure.model_dump()}

    def _states(self, wanted: set[str]) -> dict[str, str]:
        stored = self.run.listing
        failed = stored["failed"]
        if self.live and self.live.failed_keys is not None:
            failed = set(self.live.failed_keys)
        # Of two states that hold for a fit, the later one counts.
        keys_by_state = {
            "waiting": wanted,
            "stopped": self._given_up(failed),
            "paused": stored["paused"],
            "running": set(self.live.running if self.live else ()),
            "failed": failed,
            "left-out": self.fits.keys() - wanted,
            "done": stored["done"],
        }
        return {key: state for state, keys in keys_by_state.items() for key in keys}

    def _given_up(self, failed: set[str]) -> set[str]:
        """The fits of candidates that the search has dropped, and the refits of failed folds."""
        keys = {fit.key for one in self.candidates if one.state == "stopped" for fit in self.variants[one.name].fits}
        for variant in self.variants.values():
            seeds = {fit.seed for fit in variant.fits if fit.split == "cv" and fit.key in failed}
            keys.update(fit.key for fit in variant.fits if fit.split == "test" and fit.seed in seeds)
        return keys
