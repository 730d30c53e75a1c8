"""Scores the predictions in the run folder for the scheduler's rules, as the tables score them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import pandas as pd

from alzray.config.factorial import MAX_CELLS
from alzray.evaluation.difference import Difference
from alzray.evaluation.predictions import Predictions
from alzray.evaluation.tuning import best_candidate, inner_score
from alzray.plan.fits import Fit, Plan
from alzray.plan.splits import Split
from alzray.runs.damage import DamagedFileError, read_parquet
from alzray.runs.fit_folder import per_scan
from alzray.runs.folder import RunFolder

KEPT_TABLES = 4000  # an inner fit's is read for two folds and the refit, and a fold's again with each added seed


class StoredScores:
    """All that the rules know of the results. They read no file themselves."""

    def __init__(self, plan: Plan, run: RunFolder) -> None:
        self.plan = plan
        self.run = run
        self.metric = plan.evaluation.metric
        self._rows = lru_cache(KEPT_TABLES)(lambda key, split: _placed(run.fit(key).predictions(), split))
        self._done = lru_cache(KEPT_TABLES)(lambda key: run.fit(key).done())  # ask it only of a finished fit
        self._finished = lru_cache(MAX_CELLS)(lambda fits: self._joined(self._rows(*fit) for fit in fits))

    def best_epoch(self, key: str) -> int:
        """Gives the epoch that a finished fit kept."""
        done = self._done(key)
        return done.best_epoch if done else 1

    def reached(self, fit: Fit, epochs: int) -> bool:
        """Tells whether a fit has predictions after that many epochs, or has ended."""
        folder = self.run.fit(fit.key)
        return folder.interim(epochs).exists() or folder.done() is not None

    def ran_past(self, fit: Fit, epochs: int) -> bool:
        """Tells whether a fit was trained beyond a rung without being scored there."""
        folder = self.run.fit(fit.key)
        done = folder.done()
        return bool(done and done.epochs > epochs and not folder.interim(epochs).exists())

    def at_rung(self, fits: Sequence[Fit], epochs: int) -> float:
        """Scores a search's candidate after that many epochs, as the mean over its folds."""
        parts = []
        for fit in fits:
            folder = self.run.fit(fit.key)
            interim = folder.interim(epochs)
            rows = read_parquet(interim) if interim.exists() else folder.slice_predictions()
            if fit.protocol != "paper":
                rows = per_scan(rows)
            parts.append(_placed(rows, fit.split))
        return self._joined(parts).mean(self.metric)

    def difference(self, terms: Sequence[tuple[float, Sequence[Fit]]]) -> Difference:
        """Tests the weighted sum of some variants' scores, each on these finished fits."""
        scored = [(weight, self._finished(tuple((fit.key, fit.split) for fit in fits))) for weight, fits in terms]
        return Predictions.contrast(scored, self.metric)

    def best_option(self, options: Sequence[Fit]) -> int | None:
        """Chooses among a tuned fold's options by their inner fits. None if one of those is damaged.

        One that diverged loses. Where all did, the first is chosen, and fails for the user to see.
        """
        try:
            return best_candidate(list(map(self._of_option, options)), self.metric)
        except DamagedFileError:
            return None

    def _of_option(self, option: Fit) -> float:
        task = self.plan.task
        rows = pd.concat([self._rows(inner.key, inner.split) for inner in option.judged_by], ignore_index=True)
        rows = rows[~rows["subject"].astype(object).isin(option.split.held_out)]
        failure = self.run.fit(option.key).failure()
        score = inner_score(rows, task, self.plan.counted_classes, self.metric)
        if score is None or (failure and failure.diverged):
            return math.nan
        if math.isnan(score):  # as for AUC in sites of one class, and then for every option
            return -task.squared_error(task.targets(rows), rows[task.columns].to_numpy())
        return score

    def _joined(self, parts: Iterable[pd.DataFrame]) -> Predictions:
        return Predictions.of(pd.concat(parts), self.plan.task, self.plan.counted_classes)


def _placed(rows: pd.DataFrame, split: Split) -> pd.DataFrame:
    return rows.assign(seed=split.seed, split=split.kind, fold=split.fold)
