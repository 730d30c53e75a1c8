"""What a variant's thresholds are chosen from: predictions of models that never saw the scored subjects."""

from statistics import fmean

from alzray.evaluation.clinical import threshold_at
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.tasks.metrics import ScoresByClass, by_class


def threshold_sources(run: RunFolder, manifest: Manifest, variant: str, *, of_refits: bool) -> list[ScoresByClass]:
    """One for each of the variant's folds or refits, by seed and fold. Empty if any of them lacks one."""
    task = manifest.task.load()
    if manifest.protocol == "paper" or not task.has_threshold:
        return []
    fits = sorted(manifest.variants[variant].fits, key=lambda fit: fit.place)
    sources = []
    for fit in fits:
        if fit.split != ("test" if of_refits else "cv"):
            continue
        done = run.fit(fit.key).done()
        scores = done.validation_scores if done else None
        # A refit takes the out-of-fold predictions of its own candidate, since another's may have another scale.
        folds = [one for one in fits if one.split != "test" and (one.seed, one.candidate) == (fit.seed, fit.candidate)]
        if of_refits and folds and all(run.fit(one.key).done() for one in folds):
            rows = run.predictions_of(variant, folds).dropna().drop_duplicates("subject")  # a diverged fit has NaN
            scores = by_class(task.targets(rows), rows[task.columns[1]])
        if not scores or not scores[0]:
            return []
        sources.append(scores)
    return sources


def refit_threshold(run: RunFolder, variant: str) -> float | None:
    """The mean of the refits' thresholds, for the mean of their predictions."""
    manifest = run.manifest()
    sources = threshold_sources(run, manifest, variant, of_refits=True)
    return fmean(threshold_at(scores, manifest.evaluation.specificity) for scores in sources) if sources else None
