"""A search's scores, from the predictions in the run folder. They are computed as the tables' are."""

from collections.abc import Sequence

import pandas as pd

from alzray.evaluation.predictions import Predictions
from alzray.plan.fits import Fit, Plan
from alzray.plan.splits import Split
from alzray.runs.fit_folder import per_scan
from alzray.runs.folder import RunFolder


class StoredRungScores:
    def __init__(self, plan: Plan, run: RunFolder) -> None:
        self.plan = plan
        self.run = run

    def has(self, fit: Fit, epochs: int) -> bool:
        return self.run.fit(fit.key).has_interim_predictions(epochs)

    def score(self, fits: Sequence[Fit], epochs: int) -> float:
        predictions = [self.run.fit(fit.key).interim_predictions(epochs) for fit in fits]
        return self._mean_over_folds([fit.split for fit in fits], predictions)

    def ran_past(self, fit: Fit, epochs: int) -> bool:
        return self.run.fit(fit.key).ran_past(epochs)

    def _mean_over_folds(self, folds: Sequence[Split], predictions: Sequence[pd.DataFrame]) -> float:
        plan = self.plan
        settings = plan.sweep.settings
        parts = []
        for fold, samples in zip(folds, predictions, strict=True):
            rows = samples if settings.protocol == "paper" else per_scan(samples)
            parts.append(rows.assign(seed=fold.seed, split=fold.kind, fold=fold.fold))
        return Predictions.of(pd.concat(parts), plan.task, plan.counted_classes).mean(settings.evaluation.metric)
