"""`alzray fetch`: the pretrained weights that some sweeps need, in a folder to carry to a machine with no internet."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from alzray.errors import InputError
from alzray.plan.recipe import Recipe
from alzray.plan.search import Space
from alzray.plan.sweep_file import read_sweep


def fetch_weights(sweeps: Sequence[Path], folder: Path, overrides: Sequence[str] = ()) -> list[str]:
    """For full-size and for --quick runs. The answer is what could not be had."""
    from alzray.models.pretrained import backbone_file, text_folder

    os.environ["ALZRAY_WEIGHTS"] = str(folder.resolve())
    problems: dict[str, None] = {}
    for recipe in [recipe for path in sweeps for recipe in _recipes(path, overrides)]:
        try:
            backbone_file(recipe.model)
            if recipe.uses_text:
                text_folder(recipe.clinical.text_model)
        except InputError as error:
            problems[str(error)] = None
    return list(problems)


def _recipes(path: Path, overrides: Sequence[str]) -> Iterator[Recipe]:
    sweep = read_sweep(path, quick=True, overrides=overrides)
    for variant in sweep.variants.values():
        for recipe in (variant.recipe, variant.written):
            yield recipe
            if sweep.study.search and sweep.study.search.variant == variant.name:
                yield from Space(sweep.study.search, recipe, str(path)).extremes()
