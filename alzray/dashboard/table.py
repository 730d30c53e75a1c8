"""The table so far: each variant's scores as soon as it has all its folds, and the comparisons once all have."""

from alzray.config.sweep import Metric
from alzray.dashboard.states import Snapshot, State
from alzray.report import footnotes
from alzray.report.cells import Panel, number, p_text, signed
from alzray.report.comparison import main_comparisons, verdict_text
from alzray.report.results import SPLIT_NAMES, Results
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.tasks.metrics import METRIC_NAMES

Keys = tuple[str, ...]


class TableSoFar:
    """A fit's key stands for its content, so the scores of a set of fits are computed once."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.known: dict[tuple[str, Keys], dict[Metric, float]] = {}
        self.small: dict[str, list[str]] = {}  # by split: the classes that macro scores leave out
        self.compared: list[Panel] = []
        self.compared_for: tuple[Manifest, dict[str, State]] | None = None

    def panels(self, snapshot: Snapshot) -> list[Panel]:
        results = Results(self.run, snapshot.manifest)
        manifest = results.manifest
        evaluation = manifest.evaluation
        metrics: list[Metric] = list(dict.fromkeys([evaluation.metric, "auc", "balanced_accuracy", "accuracy"]))
        panels = []
        for split in results.own_splits:
            rows = []
            for name in results.ordinary:
                keys = _keys(manifest, name, split)
                done = sum(snapshot.states[key] == "done" for key in keys)
                if keys and done == len(keys) and (scores := self._scores(results, name, split, keys)):
                    cells = [number(scores[metric]) for metric in metrics]
                else:
                    cells = [f"{done} of {len(keys)} fits" if keys else "no fit yet"]
                rows.append([results.label(name, split), *cells])
            heading = SPLIT_NAMES[split]
            if split == "cv":
                heading += f", mean over {footnotes.folds(results)}"
            elif len(evaluation.seeds) > 1:
                heading += f", mean over {len(evaluation.seeds)} seeds"
            if small := self.small.get(split):
                heading += f". Macro scores leave out {footnotes.listed(small)}"
            panels.append(Panel(heading, ["Model", *(METRIC_NAMES[metric] for metric in metrics)], rows))
        return panels

    def comparisons(self, snapshot: Snapshot) -> list[Panel]:
        """None while fits are to come, since Holm's adjustment would change with each variant that finishes."""
        ended = snapshot.status and snapshot.status.ended
        if not ended and snapshot.headline != "Finished":
            return []
        if self.compared_for != (snapshot.manifest, snapshot.states):
            results = Results(self.run, snapshot.manifest)
            panels = [_comparisons_panel(results, split) for split in results.own_splits]
            self.compared = [panel for panel in panels if panel.rows]
            self.compared_for = (snapshot.manifest, snapshot.states)
        return self.compared

    def _scores(self, results: Results, name: str, split: str, keys: Keys) -> dict[Metric, float] | None:
        place = (results.manifest.evaluation.test, keys)  # opening the test can make a small class count
        if place not in self.known and (scores := results.scores_by(name, results.unit).get((name, split))):
            self.known[place] = {metric: scores.mean(metric) for metric in METRIC_NAMES}
            self.small[split] = [results.classes[index] for index in scores.left_out]
        return self.known.get(place)


def _comparisons_panel(results: Results, split: str) -> Panel:
    rows = [
        [
            results.label(pair.variant, split),
            results.variants[pair.against].label,
            signed(pair.result.difference),
            p_text(pair.p_holm),
            verdict_text(pair.verdict, pair.inputs),
        ]
        for pair in main_comparisons(results, split)
    ]
    heading = f"{SPLIT_NAMES[split]}, differences in {footnotes.metric_word(results)}"
    return Panel(heading, ["Model", "Against", "Difference", "p (Holm)", "Verdict"], rows)


def _keys(manifest: Manifest, variant: str, split: str) -> Keys:
    return tuple(fit.key for fit in manifest.variants[variant].fits if fit.split == split)
