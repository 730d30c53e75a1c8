"""A network's training recipe, as the methods text words it."""

from alzray.config.recipe import Training
from alzray.report.footnotes import count


def recipe_text(settings: Training) -> str:
    """It follows "was trained"."""
    optimizer = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"}[settings.optimizer]
    details = [f"{settings.schedule} learning rate {settings.lr:g}"]
    if settings.backbone_lr:
        details.append(f"{settings.backbone_lr:g} for the backbone")
    if settings.warmup:
        details.append(f"a linear warm-up until epoch {settings.warmup:g}")
    if settings.optimizer == "sgd":
        details.append(f"momentum {settings.momentum:g}")
    details += [f"weight decay {settings.weight_decay:g}", f"batches of {settings.batch_size}"]
    text = f"with {optimizer} ({', '.join(details)}) for at most {count(settings.epochs, 'epoch')}"
    if settings.slices_per_scan:
        text += f", each with up to {count(settings.slices_per_scan, 'slice')} of every scan"
    return f"{text}, on {_loss(settings)}"


def _loss(settings: Training) -> str:
    names = {"cross_entropy": "the cross-entropy", "focal": f"the focal loss (exponent {settings.focal_gamma:g})"}
    additions = []
    if settings.label_smoothing:
        additions.append(f"label smoothing of {settings.label_smoothing:g}")
    if settings.class_weights == "balanced":
        additions.append("class weights that balance the training set")
    loss = names.get(settings.loss, f"the loss {settings.loss}")
    return f"{loss} with {' and '.join(additions)}" if additions else loss
