"""A network's training recipe, as the methods text words it."""

from collections.abc import Collection

from alzray.config.recipe import Recipe, Training
from alzray.report.prose import count

OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"}


def recipe_text(recipe: Recipe, tuned: Collection[str] = ()) -> str:
    """It follows "was trained"."""
    settings = recipe.training
    details = [f"{settings.schedule} learning rate {settings.lr:g}"]
    if "training.lr" in tuned:
        details = [f"a tuned, {settings.schedule} learning rate"]
    if settings.backbone_lr:
        details.append(f"{settings.backbone_lr:g} for the backbone")
    if settings.warmup:
        details.append(f"a linear warm-up until epoch {settings.warmup:g}")
    if settings.optimizer == "sgd":
        details.append(f"momentum {settings.momentum:g}")
    details += [f"weight decay {settings.weight_decay:g}", f"batches of {settings.batch_size}"]
    text = f"with {OPTIMIZERS[settings.optimizer]} ({', '.join(details)}) for at most {count(settings.epochs, 'epoch')}"
    if settings.slices_per_scan and recipe.uses_images and recipe.image.input == "slice":
        text += f", each with up to {count(settings.slices_per_scan, 'slice')} of every scan"
    return f"{text}, on {loss_text(settings)}"


def loss_text(settings: Training, *, with_weights: bool = True) -> str:
    names = {
        "cross_entropy": "the cross-entropy",
        "focal": f"the focal loss (exponent {settings.focal_gamma:g})",
        "mse": "the squared error of the standardised target",
        "mae": "the absolute error of the standardised target",
    }
    additions = []
    if settings.label_smoothing:
        additions.append(f"label smoothing of {settings.label_smoothing:g}")
    if with_weights and settings.class_weights == "balanced":
        additions.append("class weights that balance the training set")
    loss = names.get(settings.loss, f"the loss {settings.loss}")
    return f"{loss} with {' and '.join(additions)}" if additions else loss
