"""While `evaluation.seeds: auto` trains a further seed, a run's results are those of the seeds before it."""

from collections.abc import Set

from alzray.config.sweep import FIRST_SEEDS
from alzray.runs.records import Manifest


def on_finished_seeds(manifest: Manifest, done: Set[str]) -> Manifest:
    """Without the added seeds from the first that some variant lacks, unless it lacks one of the first seeds too."""
    count = len(manifest.evaluation.seeds)
    for variant in manifest.variants.values():
        for split in ("cv", "test"):
            lacking = [fit.seed for fit in variant.fits if fit.split == split and fit.key not in done]
            if lacking and min(lacking) >= FIRST_SEEDS:
                count = min(count, *lacking)
    if count == len(manifest.evaluation.seeds):
        return manifest
    return on_first_seeds(manifest, count).model_copy(update={"auto_seeds": "undecided"})


def on_first_seeds(manifest: Manifest, count: int) -> Manifest:
    """For a run with automatic seeds, which are 0, 1, 2 and so on."""
    variants = {
        name: variant.model_copy(update={"fits": tuple(fit for fit in variant.fits if fit.seed < count)})
        for name, variant in manifest.variants.items()
    }
    evaluation = manifest.evaluation.model_copy(update={"seeds": tuple(range(count))})
    return manifest.model_copy(update={"variants": variants, "evaluation": evaluation})
