"""The leading fused model with its images shuffled, and without them. The MRI adds only if it beats both."""

from collections.abc import Callable

from alzray.config.recipe import NO_AUGMENTATION, Recipe
from alzray.config.sweep import SHUFFLED_IMAGES, WITHOUT_IMAGES
from alzray.config.sweep_file import changed

ORIGIN = "evaluation.image_controls"


def with_shuffled_images(recipe: Recipe) -> Recipe:
    return changed(recipe, {"image.given": "shuffled"}, ORIGIN)


def without_images(recipe: Recipe) -> Recipe:
    if recipe.model.network:  # it may need an image of its usual size
        return changed(recipe, {"image.given": "constant", "augmentation": NO_AUGMENTATION.model_dump()}, ORIGIN)
    removed = {"model.backbone": "none", "model.cbam": False, "model.freeze": None, "training.backbone_lr": None}
    return changed(recipe, removed | {"model.fusion": "concat"}, ORIGIN)  # the other fusions need an image


IMAGE_CONTROLS: dict[str, tuple[str, Callable[[Recipe], Recipe]]] = {
    SHUFFLED_IMAGES: ("With shuffled images", with_shuffled_images),
    WITHOUT_IMAGES: ("With no images", without_images),
}
