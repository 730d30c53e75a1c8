"""What each metric is called, where it ends, and which way is better."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alzray.config.sweep import Metric


@dataclass(frozen=True)
class MetricInfo:
    name: str  # as a heading
    short: str  # as a narrow one
    word: str  # inside a sentence
    low: float = 0
    high: float = 1
    higher_is_better: bool = True
    in_label_units: bool = False

    @property
    def sign(self) -> int:
        """A score or a difference times this is larger where it is better."""
        return 1 if self.higher_is_better else -1


METRIC_INFO: dict[Metric, MetricInfo] = {
    "accuracy": MetricInfo("Accuracy", "Acc.", "accuracy"),
    "balanced_accuracy": MetricInfo("Balanced accuracy", "Bal. acc.", "balanced accuracy"),
    "precision": MetricInfo("Precision", "Prec.", "precision"),
    "recall": MetricInfo("Recall", "Recall", "recall"),
    "f1": MetricInfo("F1", "F1", "F1"),
    "auc": MetricInfo("AUC", "AUC", "AUC"),
    "mae": MetricInfo("MAE", "MAE", "mean absolute error", high=math.inf, higher_is_better=False, in_label_units=True),
    "r2": MetricInfo("R²", "R²", "R²", low=-math.inf),
    "correlation": MetricInfo("Correlation", "r", "correlation", low=-1),
}
