"""Reads why fits failed."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from alzray.dashboard.states import Snapshot, fit_name

MOST_FAILURES = 30  # whose causes are read


def failures(snapshot: Snapshot) -> Iterator[dict[str, str]]:
    """Some failed fits' `label`, `fit`, `cause` and `traceback`. Each variant's first comes before any second."""
    turns = zip_longest(*(snapshot.fits_in("failed", name) for name in snapshot.variants))
    keys = list(dict.fromkeys(fit.key for fit in chain(*turns) if fit))
    for key in keys[:MOST_FAILURES]:
        name, fit = snapshot.fits[key]
        failure = snapshot.run.fit(key).failure()
        if failure:
            yield {"label": snapshot.variants[name].label, "fit": fit_name(fit), **failure.model_dump()}
