"""How many epochs a fit will train, from where the fits before it stopped."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from statistics import fmean

import numpy as np

from alzray.plan.fits import Fit
from alzray.runs.records import Done
from alzray.scheduling.forecast.bounds import Bounds, between, exactly, within
from alzray.training.refit import refit_epochs

RECENT_FITS = 50
FEWEST_FITS = 3  # that must have ended, to say anything of the others
SPREAD_OF_OWN = 1.2  # of the mean best epoch, where a variant's own fits show it
SPREAD_OF_OTHERS = 2

Stopping = tuple[int, int | None]  # `training.epochs` and `training.patience`


class FitLengths:
    def __init__(self, read_done: Callable[[str], Done | None]) -> None:
        self._read_done = read_done
        self._best_epochs: dict[str, int] = {}  # by fit key
        # By variant, and by the rule that stops them.
        self._ended: dict[str | Stopping, deque[Done]] = defaultdict(lambda: deque(maxlen=RECENT_FITS))

    def finished(self, fit: Fit) -> None:
        if not fit.after and (done := self._read_done(fit.key)):
            self._best_epochs[fit.key] = done.best_epoch
            self._ended[fit.variant].append(done)
            self._ended[_stopping(fit)].append(done)

    def of_fold(self, fit: Fit, epochs_done: int, running: Iterable[tuple[Fit, int]]) -> Bounds:
        """`running` are the fits under way, each with its epochs so far."""
        most, patience = _stopping(fit)
        if not patience or patience + 1 >= most:
            return exactly(most)
        ended, spread = self._like(fit)
        if not ended:
            return between(min(most, max(patience, epochs_done) + 1), most)
        # The first fits to end are the short ones, so those that have outlasted them count too.
        lengths = [float(done.epochs) for done in ended]
        alike = (epochs for other, epochs in running if not other.after and _stopping(other) == (most, patience))
        lengths += [epochs + patience for epochs in alike if epochs > min(lengths)]
        longer = [length for length in lengths if length > epochs_done] or [epochs_done + patience]
        best_epoch = fmean(np.minimum(longer, most)) - patience
        return np.minimum(np.maximum(best_epoch * spread, 1) + patience, most)

    def of_refit(self, fit: Fit, finished_folds: Iterable[str]) -> Bounds:
        """It trains for the median best epoch of its folds."""
        known = [self._best_epoch(key) for key in finished_folds]
        if 2 * len(known) > len(fit.after):
            return exactly(refit_epochs(known))
        most, _ = _stopping(fit)
        ended, spread = self._like(fit)
        if not ended:
            return between(max(1, most / 10), most)
        return np.clip(refit_epochs([done.best_epoch for done in ended]) * spread, 1, most)

    def _like(self, fit: Fit) -> tuple[list[Done], Bounds]:
        """The variant's ended fits, or else all that stop by the same rule, and how far they may mislead."""
        if len(own := self._ended[fit.variant]) >= FEWEST_FITS:
            return list(own), within(SPREAD_OF_OWN)
        every = self._ended[_stopping(fit)]
        return list(every) if len(every) >= FEWEST_FITS else [], within(SPREAD_OF_OTHERS)

    def _best_epoch(self, key: str) -> int:
        if key not in self._best_epochs:  # an earlier command's fold
            done = self._read_done(key)
            self._best_epochs[key] = done.best_epoch if done else 1
        return self._best_epochs[key]


def _stopping(fit: Fit) -> Stopping:
    assert fit.recipe, "baselines are not scheduled"
    return fit.recipe.training.epochs, fit.recipe.training.patience
