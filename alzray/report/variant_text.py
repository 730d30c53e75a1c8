"""How each variant differs from the model that the methods describe, in words."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

from alzray.config.factorial import Factorial
from alzray.config.recipe import Recipe
from alzray.report import model_text
from alzray.report.leaderboard import setting_text
from alzray.report.prose import count, listed
from alzray.report.recipe_text import OPTIMIZERS, loss_text
from alzray.report.results import Results
from alzray.runs.records import VariantRecord

IMAGE_SETTINGS = ("image.", "augmentation.", "model.backbone", "model.cbam", "model.freeze", "model.pooling")


def other_variants(results: Results) -> list[str]:
    """A sentence for each model but the described one. A factorial's first combination stands for them all."""
    if not (described := model_text.described_model(results)):
        return []
    factorial = results.manifest.factorial
    cells = factorial.cells[1:] if factorial else ()
    references = [described]  # those that have been described in full
    sentences = []
    for name in results.of_kind("model"):
        variant = results.variants[name]
        if not (recipe := variant.recipe) or name in cells or variant is described[0]:
            continue
        if results.lead and results.state(name, results.main_split) == "not run":  # as after --only
            continue
        if base := next((one for one in references if _is_same_kind(recipe, one[1])), None):
            changes = "; ".join(dict.fromkeys(_changes(results, variant, recipe, *base)))
            like = "" if base is described else f"was as “{base[0].label}”, but "
            text = f"{like}had {changes}." if changes else f"was the same model as “{base[0].label}”."
        else:
            text = _in_full(results, variant, recipe, *described)
            references.append((variant, recipe))
        sentences.append(f"“{variant.label}” {text}")
    return sentences


def factors(results: Results, factorial: Factorial) -> list[str]:
    """Each factor's setting, with its levels in words where the setting has such."""
    sizes = [len(levels) for levels in factorial.levels.values()]
    described = []
    for index, (setting, levels) in enumerate(factorial.levels.items()):
        step = math.prod(sizes[index + 1 :])  # between the cells that differ from the first in this factor alone
        cells = (results.variants[factorial.cells[place * step]] for place in range(len(levels)))
        words = [_phrases(results, cell, cell.recipe).get(setting) if cell.recipe else None for cell in cells]
        is_worded = all(words) and len(set(words)) == len(levels)
        described.append(f"{setting}: {' versus '.join(map(str, words if is_worded else levels))}.")
    return described


def _in_full(results: Results, variant: VariantRecord, recipe: Recipe, base: VariantRecord, base_recipe: Recipe) -> str:
    """Its training is left out where it is the base's."""
    sentences = [f"{model_text.structure(results, variant, recipe)}.", *model_text.details(variant, recipe)]
    if not recipe.model.estimator:
        schedule = model_text.schedule(results, variant, recipe)
        is_alike = not base_recipe.model.estimator and schedule == model_text.schedule(results, base, base_recipe)
        sentences.append(f"It was trained as “{base.label}” was." if is_alike else f"It was {schedule}")
    return " ".join(sentences)


def _is_same_kind(recipe: Recipe, base: Recipe) -> bool:
    """Whether a list of changes is shorter than a description."""
    if (recipe.model.estimator, recipe.model.network) != (base.model.estimator, base.model.network):
        return False
    if recipe.model.estimator and recipe.model.backbone != base.model.backbone:
        return False
    return recipe.uses_images <= base.uses_images and recipe.uses_clinical <= base.uses_clinical


def _changes(
    results: Results, variant: VariantRecord, recipe: Recipe, base: VariantRecord, base_recipe: Recipe
) -> Iterator[str]:
    phrases = _phrases(results, variant, recipe)
    base_phrases = _phrases(results, base, base_recipe)
    settings = [f"{section}.{key}" for section, own in recipe.effective().items() for key in own]
    if recipe.uses_images:
        settings += ["model.weights", "model.freeze"]
    else:
        settings = [setting for setting in settings if not setting.startswith(IMAGE_SETTINGS)]
        if base_recipe.uses_images:
            settings.remove("model.fusion")
            yield "no images"
    if recipe.uses_text:
        settings.append("clinical.text_model")
    tuned, base_tuned = set(variant.tuned), set(base.tuned)
    for setting in settings:
        is_same = _value(recipe, setting) == _value(base_recipe, setting) and setting not in base_tuned
        if setting in tuned or is_same:
            continue
        if setting not in phrases:
            yield f"{setting} = {setting_text(_value(recipe, setting))}"
        elif phrases[setting] != base_phrases[setting] or setting in ("model.backbone", *base_tuned):
            yield phrases[setting]
    yield from (f"a tuned {setting}" for setting in sorted(tuned - base_tuned))
    if recipe.uses_clinical:
        yield from _feature_changes(variant.features, base.features)


def _feature_changes(own: tuple[str, ...], base: tuple[str, ...]) -> Iterator[str]:
    added = [name for name in own if name not in base]
    removed = [name for name in base if name not in own]
    if (added and removed) or len(removed) > len(own):
        yield f"only {listed(own)} from the table"
    elif added:
        yield f"{listed(added)} as {'a further input' if len(added) == 1 else 'further inputs'}"
    elif removed:
        yield f"the same inputs without {listed(removed)}"


def _value(recipe: Recipe, setting: str) -> Any:
    return reduce(getattr, setting.split("."), recipe)


def _phrases(results: Results, variant: VariantRecord, recipe: Recipe) -> dict[str, str]:
    """By setting, what a model with this recipe "had". Settings that are worded together share a phrase."""
    network = recipe.model
    training = recipe.training
    changes = model_text.augmentation(variant, recipe)
    phrases = {
        "model.backbone": f"{model_text.backbone(recipe)} as its backbone",
        "model.weights": model_text.weights(variant, recipe),
        "model.freeze": model_text.frozen(variant, recipe),
        "model.cbam": "CBAM" if network.cbam else "no CBAM",
        "model.fusion": f"fusion by {model_text.fusion(recipe)}" if recipe.uses_clinical else "no clinical values",
        "model.heads": count(network.heads, "attention head"),
        "model.embedding": f"an embedding of {network.embedding}",
        "model.hidden": model_text.hidden_layers(recipe),
        "model.dropout": f"a dropout of {network.dropout:g}",
        "clinical.select": model_text.selection(variant, recipe),
        "clinical.cognitive": "cognitive scores" if recipe.clinical.cognitive else "no cognitive scores",
        "clinical.pca": model_text.pca(recipe),
        "training.epochs": f"at most {count(training.epochs, 'epoch')}",
        "training.optimizer": f"{OPTIMIZERS[training.optimizer]} as its optimizer",
        "training.lr": f"a learning rate of {training.lr:g}",
        "training.schedule": f"a {training.schedule} learning rate",
        "training.weight_decay": f"a weight decay of {training.weight_decay:g}",
        "training.batch_size": f"batches of {training.batch_size}",
        "training.fraction": model_text.fraction(recipe),
        "training.class_weights": "no class weights" if training.class_weights == "none" else "balanced class weights",
    }
    shared = {
        model_text.sample(variant, recipe): ["model.pooling", *(f"image.{key}" for key, _ in recipe.image)],
        f"clinical values encoded by {model_text.encoder(results, recipe)}": [
            f"clinical.{key}" for key in ("encoder", "layers", "text_model")
        ],
        f"{loss_text(training, with_weights=False)} as its loss": [
            f"training.{key}" for key in ("loss", "focal_gamma", "label_smoothing")
        ],
        f"augmentation by {changes}" if changes else "no augmentation": [
            f"augmentation.{key}" for key, _ in recipe.augmentation
        ],
    }
    return phrases | {setting: phrase for phrase, settings in shared.items() for setting in settings}
