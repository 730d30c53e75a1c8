"""The failed fits, by cause."""

from dataclasses import dataclass, field
from itertools import zip_longest

from alzray.dashboard.states import Snapshot, fit_name
from alzray.digest import digest

MOST_FAILURES = 30  # whose causes are read


@dataclass(frozen=True)
class Cause:
    text: str
    traceback: str  # of the first fit
    fits: dict[str, list[str]] = field(default_factory=dict)  # their names, by the variant's label

    @property
    def id(self) -> str:
        return digest(self.text)


def failures(snapshot: Snapshot) -> tuple[list[Cause], int]:
    """And how many more fits have failed. Each variant's first is read before any second."""
    by_variant = [
        [(fit.key, (variant.label, fit)) for fit in variant.fits if snapshot.states[fit.key] == "failed"]
        for variant in snapshot.manifest.variants.values()
    ]
    failed = list(dict(pair for turn in zip_longest(*by_variant) for pair in turn if pair).values())
    causes: dict[str, Cause] = {}
    for label, fit in failed[:MOST_FAILURES]:
        if failure := snapshot.run.fit(fit.key).failure():
            cause = causes.setdefault(failure.cause, Cause(failure.cause, failure.traceback))
            cause.fits.setdefault(label, []).append(fit_name(fit))
    return list(causes.values()), len(failed[MOST_FAILURES:])
