"""A model and its training, as a methods section words them."""

from collections.abc import Iterator
from pathlib import PurePath

from alzray.config.recipe import HIPPOCAMPI, RANDOM, Recipe
from alzray.report.estimator_text import estimator_text
from alzray.report.prose import count, listed
from alzray.report.recipe_text import recipe_text
from alzray.report.results import Results
from alzray.runs.records import VariantRecord

BACKBONES = {
    "alexnet": "AlexNet",
    "cnn3d": "a small 3-D CNN of five convolutional blocks",
    "grey_matter": "a linear model on a grey-matter map",
    "plain_cnn": "a plain CNN",
    "resnet18": "ResNet-18",
    "resnet18.tv_in1k": "ResNet-18",
    "resnet18_3d": "a 3-D ResNet-18",
}


def described_model(results: Results) -> tuple[VariantRecord, Recipe] | None:
    """The one that is described in full. The others are described by how they differ from it."""
    name = results.lead or next(iter([*results.fused, *results.of_kind("model")]), None)
    variant = results.variants[name] if name else None
    return (variant, variant.recipe) if variant and variant.recipe else None


def model(results: Results) -> str:
    if not (described := described_model(results)):
        return ""
    variant, recipe = described
    sentences = [f"The model “{variant.label}” {structure(results, variant, recipe)}.", *details(variant, recipe)]
    if results.manifest.cohort.features:
        sentences.append("Every model's imputation and scaling were learnt from each fit's training subjects alone.")
    return " ".join(sentences)


def details(variant: VariantRecord, recipe: Recipe) -> Iterator[str]:
    if not (recipe.model.estimator or recipe.model.network):
        yield f"Its head had {hidden_layers(recipe)} and a dropout of {recipe.model.dropout:g}."
    if recipe.uses_clinical:
        steps = [selection(variant, recipe)] if selects(variant, recipe) else []
        if recipe.clinical.pca:
            steps.append(pca(recipe))
        reduced = f", reduced within each fit by {listed(steps)}" if steps else ""
        yield f"Its clinical inputs were {listed(variant.features)}{reduced}."
    if recipe.training.fraction < 1:
        yield f"It was given {fraction(recipe)}."


def fraction(recipe: Recipe) -> str:
    return f"{100 * recipe.training.fraction:g}% of the training subjects"


def structure(results: Results, variant: VariantRecord, recipe: Recipe) -> str:
    """It follows the model's name."""
    network = recipe.model
    if network.estimator:
        images = _features(variant, recipe) if recipe.uses_images else ""
        return f"was {estimator_text(recipe, images, has_classes=bool(results.classes))}"
    if network.network:
        images = f", on {sample(variant, recipe)}" if recipe.uses_images else ""
        return f"used the network {network.network}{images}"
    if not recipe.uses_images:
        return f"used clinical values alone, encoded by {encoder(results, recipe)}"
    text = f"used {backbone(recipe)}{' with CBAM' if network.cbam else ''} on {sample(variant, recipe)}"
    if network.backbone != "grey_matter":
        text += f". It started from {weights(variant, recipe)}"
    if has_frozen_layers(variant, recipe):
        text += f", with {frozen(variant, recipe)}"
    if recipe.uses_clinical:
        text += f". Clinical values were encoded by {encoder(results, recipe)}, and joined to the image by "
        text += fusion(recipe)
    return text


def _features(variant: VariantRecord, recipe: Recipe) -> str:
    """What an estimator takes from a scan."""
    images = sample(variant, recipe)
    if recipe.model.backbone != "voxels":
        features = f"the features of {backbone(recipe)}, frozen with {weights(variant, recipe)},"
        return f"{features} {'of' if recipe.uses_volumes else 'averaged over'} {images}"
    if recipe.uses_volumes:
        return f"the voxels of {images}"
    return f"the pixels of {'all' if recipe.image.input == 'bag' else 'the mean'} of each scan's {images}"


def backbone(recipe: Recipe) -> str:
    return BACKBONES.get(recipe.model.backbone, recipe.model.backbone)


def weights(variant: VariantRecord, recipe: Recipe) -> str:
    # A backbone that has no pretrained weights starts at random, whatever the setting.
    source = RANDOM if variant.key_parts.get("weights") == RANDOM else recipe.model.weights
    if source == "imagenet":
        return "ImageNet's 2-D weights, inflated" if recipe.uses_volumes else "ImageNet weights"
    return "random weights" if source == RANDOM else f"the weights {without_path(source)}"


def has_frozen_layers(variant: VariantRecord, recipe: Recipe) -> bool:
    if not (recipe.model.freeze and recipe.uses_images) or recipe.model.network:
        return False
    return recipe.model.freeze != "most" or variant.key_parts.get("weights") != RANDOM


def frozen(variant: VariantRecord, recipe: Recipe) -> str:
    if not has_frozen_layers(variant, recipe):
        return "no layer frozen"
    extent = {"all": "all layers", "most": "all but its last layer"}
    return f"{extent.get(recipe.model.freeze or '', f'the layers up to {recipe.model.freeze}')} frozen"


def sample(variant: VariantRecord, recipe: Recipe) -> str:
    """What the model is shown of a scan at one time."""
    image = recipe.image
    if recipe.uses_volumes:
        return _volumes(variant, recipe)
    cropped = ""
    if isinstance(image.crop, tuple):
        left, top, right, bottom = (f"{edge:.0%}" for edge in image.crop)
        cropped = f"cropped ({left} to {right} across, {top} to {bottom} down) and "
    slices = f"slices {cropped}resized to {image.size} px"
    if image.input != "bag" or recipe.model.estimator:
        return slices
    pooled = "" if recipe.model.network else f", pooled by {pooling(recipe)}"
    return f"each scan's bag of {slices}{pooled}"


def _volumes(variant: VariantRecord, recipe: Recipe) -> str:
    image = recipe.image
    text = "whole volumes"
    if image.crop == HIPPOCAMPI:
        text = "volumes cropped to the hippocampi"
    elif isinstance(image.crop, tuple):
        spans = (
            f"{axis} {low:g} to {high:g}" for axis, low, high in zip("xyz", image.crop, image.crop[3:], strict=False)
        )
        text = f"volumes cropped to a box ({', '.join(spans)} mm)"
    if grid := variant.key_parts.get("volume grid"):
        return f"{text}, as {grid}"
    return f"{text} at {image.resolution:g} mm" if image.resolution else text


def pooling(recipe: Recipe) -> str:
    return "gated attention" if recipe.model.pooling == "attention" else "the mean of their features"


def encoder(results: Results, recipe: Recipe) -> str:
    clinical = recipe.clinical
    text_model = "an untrained BERT" if clinical.text_model == RANDOM else without_path(clinical.text_model)
    return {
        "dense": f"dense layers of {listed(map(str, clinical.layers))} units",
        "tokens": "one learnt token each",
        "text": f"a frozen text encoder ({text_model}), as one sentence",
        "logistic": "a logistic regression" if results.classes else "a linear regression",
    }[clinical.encoder]


def fusion(recipe: Recipe) -> str:
    network = recipe.model
    if network.fusion == "mgca":
        return f"meta-guided cross-attention (MGCA) with {count(network.heads, 'head')}"
    return {"concat": "concatenation", "late": "adding their outputs"}.get(network.fusion, network.fusion)


def selects(variant: VariantRecord, recipe: Recipe) -> int:
    """How many features the vote keeps, or 0 where it drops none."""
    best = recipe.clinical.select or 0
    return best if best < len(variant.features) else 0


def selection(variant: VariantRecord, recipe: Recipe) -> str:
    if not (best := selects(variant, recipe)):
        return "no feature selection"
    return f"a vote of five tree ensembles for the best {count(best, 'feature')}"


def pca(recipe: Recipe) -> str:
    return f"PCA to {recipe.clinical.pca:.0%} of the variance" if recipe.clinical.pca else "no PCA"


def hidden_layers(recipe: Recipe) -> str:
    widths = recipe.model.hidden
    return f"{count(len(widths), 'hidden layer')} of {listed(map(str, widths))} units" if widths else "no hidden layer"


def training(results: Results) -> str:
    if not (described := described_model(results)) or described[1].model.estimator:
        return ""
    return f"The model was {schedule(results, *described)}"


def schedule(results: Results, variant: VariantRecord, recipe: Recipe) -> str:
    """Sentences that follow "It was"."""
    settings = recipe.training
    evaluation = results.manifest.evaluation
    as_paper = results.manifest.protocol == "paper"
    set_aside = f"a validation set of {evaluation.stop_fraction:.0%} of the training subjects"
    validation = "the held-out fold" if as_paper and evaluation.folds > 1 else set_aside
    watched = f"{results.task.epoch_score_name if as_paper else 'the loss'} on {validation}"
    patience = ""
    if settings.patience and settings.patience < settings.epochs:
        patience = f"; training ended after {count(settings.patience, 'epoch')} without a gain"
    text = f"trained {recipe_text(recipe, variant.tuned)}. The best epoch was chosen by {watched}{patience}."
    if settings.calibrate and results.classes and not as_paper and not results.manifest.ignored_settings:
        text += (
            " Its probabilities were calibrated on that set, by scaling the logits' distance from those of the "
            "training prevalence; a refit took the mean slope of the fits that set its epochs."
        )
    if changes := augmentation(variant, recipe):
        text += f" {'Volumes' if recipe.uses_volumes else 'Slices'} were augmented by {changes}."
    return text


def augmentation(variant: VariantRecord, recipe: Recipe) -> str:
    changes = recipe.augmentation
    amounts = {
        "horizontal flips": changes.horizontal_flip,
        "vertical flips": changes.vertical_flip,
        f"rotation by up to {changes.rotation:g}°": changes.rotation,
        f"zoom by up to {changes.zoom:.0%}": changes.zoom,
        f"shifts by up to {changes.shift:.0%}": changes.shift,
        f"brightness changes of up to {changes.intensity:.0%}": changes.intensity,
    }
    used = [words for words, amount in amounts.items() if amount]
    views = changes.views if has_frozen_layers(variant, recipe) else None
    if not used or not recipe.uses_images or views == 0:
        return ""
    return listed(used) + (f", as {count(views, 'fixed view')} of each" if views else "")


def without_path(name: str) -> str:
    """A folder's place says something of its owner, and nothing of the model."""
    return PurePath(name).name if PurePath(name).is_absolute() else name
