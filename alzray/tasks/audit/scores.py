"""What the audit asks of a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf

from pandas import DataFrame, Series

DETERMINES_LABEL = 0.99  # an AUC, or an R²
AuditScore = tuple[float, bool, str]  # how strongly a column goes with the label, whether that is notable, and in words


@dataclass(frozen=True, eq=False)
class AuditScores(ABC):
    """Measures how strongly columns go with the labels. A score is None where too little is known."""

    scans: DataFrame  # the first scans that are audited
    labels: Series
    targets: dict[str, Series]  # what the columns together must not determine, by name

    copy_score = inf  # from which a column is the label itself, and `allow` does not let it in
    strong_score = DETERMINES_LABEL  # from which a cognitive score is not tried together with the other columns

    @abstractmethod
    def column(self, name: str, values: Series) -> AuditScore:
        """The score of one input alone. Its words lack the full stop."""

    @abstractmethod
    def leak(self, name: str, values: Series, score: AuditScore, in_cdr: bool) -> str:
        """How an input with that score gives the label away, if it does. A part of the CDR always does."""

    def repeats_label(self, values: Series) -> str:
        """How a column holds the label again, to be followed by the label's name. Empty if it does not."""
        return ""

    @abstractmethod
    def age(self, ages: Series) -> AuditScore | None:
        """How the label goes with age."""

    @abstractmethod
    def sex(self, is_woman: Series) -> AuditScore | None:
        """How the label goes with sex, among those whose sex is known."""

    @abstractmethod
    def site(self, sites: Series) -> AuditScore | None:
        """How the label goes with the site."""

    @abstractmethod
    def missing(self, name: str, is_missing: Series) -> AuditScore:
        """How the label goes with an input's gaps."""
