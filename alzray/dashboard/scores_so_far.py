"""The report's own `Results`, on cross-validation alone, without reading a finished variant twice."""

from alzray.dashboard.states import Snapshot
from alzray.evaluation.predictions import Predictions
from alzray.report.results import Results
from alzray.runs.records import REPORTED

SPLIT = "cv"  # a page that is watched while variants are being chosen must not show the test set's scores


class ScoreCache:
    """A fit's key stands for its content, so a variant's scores hold for as long as its keys do."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, tuple[str, ...]], Predictions] = {}

    def results(self, snapshot: Snapshot) -> tuple[Results, dict[str, Predictions]]:
        """And the scores of each variant and search candidate that has all its folds."""
        results = Results(snapshot.run, snapshot.manifest)
        done = snapshot.run.done_keys()
        known: dict[tuple[str, tuple[str, ...]], Predictions] = {}
        complete = {}
        for name in results.of_kind(*REPORTED, "candidate"):
            keys = tuple(fit.key for fit in results.variants[name].fits if fit.split == SPLIT)
            if keys and done.issuperset(keys):
                place = (results.manifest.evaluation.test, keys)  # opening the test can make a small class count
                if scores := self._known.get(place) or results.scores_by(name, results.unit).get((name, SPLIT)):
                    known[place] = complete[name] = scores
        self._known = known
        results.predictions = {(name, SPLIT): complete[name] for name in results.ordinary if name in complete}
        return results, complete
