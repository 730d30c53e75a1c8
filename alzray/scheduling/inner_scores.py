"""The scores that `tune` chooses by, from the inner fits' predictions in the run folder."""

import math
from collections.abc import Sequence
from functools import lru_cache

import pandas as pd

from alzray.evaluation.tuning import has_diverged, inner_score, squared_error
from alzray.plan.fits import Fit, Plan
from alzray.runs.damage import DamagedFileError
from alzray.runs.folder import RunFolder

KEPT_TABLES = 1000  # each is read for two folds and for the refit


class StoredInnerScores:
    def __init__(self, plan: Plan, run: RunFolder) -> None:
        self.plan = plan
        self.run = run
        self._predictions = lru_cache(KEPT_TABLES)(lambda key: run.fit(key).predictions())

    def of(self, options: Sequence[Fit]) -> dict[int, float] | None:
        plan = self.plan
        scores = {}
        for place, option in enumerate(options):
            try:
                rows = self._rows(option)
            except DamagedFileError:
                return None
            failure = self.run.fit(option.key).failure()
            if not has_diverged(rows, plan.task) and not (failure and failure.diverged):
                scores[place] = inner_score(rows, plan.task, plan.counted_classes, option.evaluation.metric)
                if math.isnan(scores[place]):  # as for AUC in sites of one class, and then for every option
                    scores[place] = -squared_error(rows, plan.task)
        return scores

    def _rows(self, option: Fit) -> pd.DataFrame:
        """Its inner fits' predictions, without those for the subjects that it will be scored on."""
        parts = [self._predictions(inner.key).assign(fold=inner.split.fold) for inner in option.judged_by]
        rows = pd.concat(parts, ignore_index=True).assign(seed=option.split.seed)
        held_out = set(option.split.held_out)
        return rows[[subject not in held_out for subject in rows["subject"].tolist()]]
