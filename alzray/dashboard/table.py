"""The table so far: the figures of `tables/summary.csv`, for each variant as soon as it has all its folds."""

from alzray.dashboard.states import Snapshot
from alzray.plan.sweep import Metric
from alzray.report.cells import Panel, number
from alzray.report.metrics import METRIC_NAMES
from alzray.report.results import SPLIT_NAMES, Results
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest

Keys = tuple[str, ...]


class TableSoFar:
    """A fit's key stands for its content, so the figures of a set of fits are computed once."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.known: dict[Keys, dict[Metric, float]] = {}

    def panels(self, snapshot: Snapshot) -> list[Panel]:
        manifest, evaluation = snapshot.manifest, snapshot.manifest.evaluation
        results = Results(self.run, manifest)
        names, splits = results.ordinary, results.own_splits
        keys = {(name, split): _keys(manifest, name, split) for name in names for split in splits}
        done = {place: sum(snapshot.states[key] == "done" for key in own) for place, own in keys.items()}
        whole = {place for place, own in keys.items() if own and done[place] == len(own)}
        for name, split in (place for place in whole if keys[place] not in self.known):
            if scores := results.scores_by(name, results.unit).get((name, split)):
                self.known[keys[name, split]] = {metric: scores.pooled(metric) for metric in METRIC_NAMES}

        metrics: list[Metric] = list(dict.fromkeys([evaluation.metric, "auc", "balanced_accuracy", "accuracy"]))
        panels = []
        for split in splits:
            rows = []
            for name in names:
                own = keys[name, split]
                if (name, split) in whole and own in self.known:
                    cells = [number(self.known[own][metric]) for metric in metrics]
                else:
                    cells = [f"{done[name, split]} of {len(own)} fits" if own else "no fit yet"]
                rows.append([results.label(name, split), *cells])
            heading = f"{SPLIT_NAMES[split]}, {'folds ' * (split == 'cv')}pooled"
            heading += f", mean over {len(evaluation.seeds)} seeds" * (len(evaluation.seeds) > 1)
            panels.append(Panel(heading, ["Model", *(METRIC_NAMES[metric] for metric in metrics)], rows))
        return panels


def _keys(manifest: Manifest, variant: str, split: str) -> Keys:
    return tuple(fit.key for fit in manifest.variants[variant].fits if fit.split == split)
