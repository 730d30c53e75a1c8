"""What each metric is called, where it ends, and which way is better."""

import math
from dataclasses import dataclass
from typing import Literal

Metric = Literal[
    "auc", "accuracy", "balanced_accuracy", "precision", "recall", "f1", "mae", "r2", "correlation", "c_index"
]


@dataclass(frozen=True)
class MetricInfo:
    name: str  # as a heading
    short: str  # as a narrow one
    word: str  # inside a sentence
    low: float = 0
    high: float = 1
    higher_is_better: bool = True
    in_label_units: bool = False
    chance: float | None = None  # what any model scores that knows nothing, where that is one number
    by_rank: bool = False  # only the order of the predictions counts, and not which class is called
    weighs_subjects_alike: bool = False  # and not the classes
    needs_every_class: bool = False
    leans_on_constant: bool = False  # it moves with the training set's majority class, or median

    @property
    def sign(self) -> int:
        """A score or a difference times this is larger where it is better."""
        return 1 if self.higher_is_better else -1


METRIC_INFO: dict[Metric, MetricInfo] = {
    "accuracy": MetricInfo("Accuracy", "Acc.", "accuracy", weighs_subjects_alike=True, leans_on_constant=True),
    "balanced_accuracy": MetricInfo("Balanced accuracy", "Bal. acc.", "balanced accuracy", needs_every_class=True),
    "precision": MetricInfo("Precision", "Prec.", "precision", leans_on_constant=True),
    "recall": MetricInfo("Recall", "Recall", "recall"),
    "f1": MetricInfo("F1", "F1", "F1", leans_on_constant=True),
    "auc": MetricInfo("AUC", "AUC", "AUC", chance=0.5, by_rank=True, needs_every_class=True),
    "mae": MetricInfo(
        "MAE",
        "MAE",
        "mean absolute error",
        high=math.inf,
        higher_is_better=False,
        in_label_units=True,
        leans_on_constant=True,
    ),
    "r2": MetricInfo("R²", "R²", "R²", low=-math.inf),
    "correlation": MetricInfo("Correlation", "r", "correlation", low=-1, chance=0),
    "c_index": MetricInfo("C-index", "C", "C-index", chance=0.5, by_rank=True, needs_every_class=True),
}
