"""What a recipe takes from outside the sweep file: pretrained weights, a text encoder, the user's own code."""

from dataclasses import dataclass
from pathlib import Path

from alzray.config.recipe import Recipe
from alzray.models.own import OwnCode, is_installed
from alzray.models.pretrained import backbone_file, fingerprint, text_folder


@dataclass(frozen=True)
class PretrainedAssets:
    weights: Path | None = None
    text: Path | None = None
    own: OwnCode | None = None
    fingerprints: tuple[tuple[str, str], ...] = ()  # for the fit's key
    own_loss: OwnCode | None = None

    @classmethod
    def find(cls, recipe: Recipe, code_folders: list[Path], *, download: bool = True) -> "PretrainedAssets":
        path = recipe.model.network
        estimator = recipe.model.estimator or ""
        if ":" in estimator and not is_installed(estimator, code_folders):
            path = estimator
        own = OwnCode.find(path, code_folders, recipe.model.files) if path else None
        weights = backbone_file(recipe.model, download=download)
        text = text_folder(recipe.clinical.text_model, download=download) if recipe.uses_text else None
        fingerprints = {"model code": own.fingerprint} if own else {}
        if not recipe.model.network:
            fingerprints["weights"] = fingerprint(weights)
        if recipe.uses_text:
            fingerprints["text encoder"] = fingerprint(text)
        own_loss = None
        if recipe.training.own_loss:
            own_loss = OwnCode.find(recipe.training.own_loss, code_folders, recipe.model.files)
            fingerprints["loss code"] = own_loss.fingerprint
        return cls(weights, text, own, tuple(fingerprints.items()), own_loss)
