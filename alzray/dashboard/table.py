"""The table so far: the figures of `tables/summary.csv`, for each variant as soon as it has all its folds."""

from alzray.dashboard.states import Snapshot
from alzray.plan.sweep import Metric
from alzray.report.cells import Panel, number
from alzray.report.metrics import METRIC_NAMES
from alzray.report.results import SELECTED, SPLIT_NAMES, with_note
from alzray.report.scores import Scores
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
        names = [name for kind in ("model", "baseline") for name, v in manifest.variants.items() if v.kind == kind]
        splits = ["cv"] * (evaluation.folds > 1) + ["test"] * (evaluation.test == "open")
        keys = {(name, split): _keys(manifest, name, split) for name in names for split in splits}
        done = {place: sum(snapshot.states[key] == "done" for key in own) for place, own in keys.items()}
        whole = {place for place, own in keys.items() if own and done[place] == len(own)}
        if new := sorted({name for name, split in whole if keys[name, split] not in self.known}):
            self._score(manifest, new)

        metrics: list[Metric] = list(dict.fromkeys([evaluation.metric, "auc", "balanced_accuracy", "accuracy"]))
        panels = []
        for split in splits:
            rows = []
            for name in names:
                record, own = manifest.variants[name], keys[name, split]
                note = "; ".join(filter(None, [record.note, SELECTED * (record.selected and split == "cv")]))
                if (name, split) in whole and own in self.known:
                    cells = [number(self.known[own][metric]) for metric in metrics]
                else:
                    cells = [f"{done[name, split]} of {len(own)} fits" if own else "no fit yet"]
                rows.append([with_note(record.label, note), *cells])
            heading = f"{SPLIT_NAMES[split]}, {'folds ' * (split == 'cv')}pooled"
            heading += f", mean over {len(evaluation.seeds)} seeds" * (len(evaluation.seeds) > 1)
            panels.append(Panel(heading, ["Model", *(METRIC_NAMES[metric] for metric in metrics)], rows))
        return panels

    def _score(self, manifest: Manifest, names: list[str]) -> None:
        classes = list(manifest.task.classes)
        counted = [index for index, name in enumerate(classes) if name not in manifest.task.small]
        rows = self.run.collect(manifest, names, "slice" if manifest.protocol == "paper" else "person")
        rows = rows[rows["label"].isin(classes) & (rows["split"] != "external")]
        for (name, split), part in rows.groupby(["variant", "split"]):
            scores = Scores.of(part, classes, counted, manifest.protocol == "strict")
            self.known[_keys(manifest, name, split)] = {metric: scores.pooled(metric) for metric in METRIC_NAMES}


def _keys(manifest: Manifest, variant: str, split: str) -> Keys:
    return tuple(fit.key for fit in manifest.variants[variant].fits if fit.split == split)
