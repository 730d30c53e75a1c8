"""The differences that `evaluation.seeds: auto` goes by, from the predictions in the run folder."""

from collections.abc import Sequence
from functools import cache, lru_cache

import pandas as pd

from alzray.config.factorial import MAX_CELLS
from alzray.evaluation.difference import Difference
from alzray.evaluation.predictions import Predictions
from alzray.plan.fits import Fit, Plan
from alzray.plan.splits import Split
from alzray.runs.folder import RunFolder


class StoredSeedScores:
    def __init__(self, plan: Plan, run: RunFolder) -> None:
        self.plan = plan
        self.run = run
        self._rows = cache(self._read_rows)
        self._scores = lru_cache(MAX_CELLS)(self._read_scores)

    def difference(self, terms: Sequence[tuple[float, Sequence[Fit]]]) -> Difference:
        scored = [(weight, self._scores(tuple((fit.key, fit.split) for fit in fits))) for weight, fits in terms]
        return Predictions.contrast(scored, self.plan.sweep.settings.evaluation.metric)

    def _read_scores(self, fits: tuple[tuple[str, Split], ...]) -> Predictions:
        rows = pd.concat([self._rows(key, split) for key, split in fits])
        return Predictions.of(rows, self.plan.task, self.plan.counted_classes)

    def _read_rows(self, key: str, split: Split) -> pd.DataFrame:
        return self.run.fit(key).predictions().assign(seed=split.seed, split=split.kind, fold=split.fold)
