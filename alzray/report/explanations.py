"""The figures that `alzray explain` leaves in a run folder, and whether they still show its models."""

import hashlib
import io
from dataclasses import dataclass

from PIL import Image

from alzray.report.figures import FORMATS, STAMP
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest

KINDS = {
    "gradcam_mean_": "Mean Grad-CAM of the test subjects",
    "weights_": "The weights on the image",
    "attention_": "The attention over the slices",
    "shap_": "SHAP values of the clinical columns",
}


@dataclass(frozen=True)
class Explanation:
    name: str  # of its files, without the suffix
    caption: str
    current: bool


def fits_stamp(manifest: Manifest, variant: str) -> str:
    """Changes when the variant's models do."""
    return hashlib.sha256(" ".join(fit.key for fit in manifest.variants[variant].fits).encode()).hexdigest()[:16]


def explanations(run: RunFolder, manifest: Manifest) -> list[Explanation]:
    found = []
    names = sorted(file.removesuffix(".png") for file in run.figures.files() if file.endswith(".png"))
    for prefix, caption in KINDS.items():
        for name in (name for name in names if name.startswith(prefix)):
            variant = name.removeprefix(prefix)
            if variant in manifest.variants:
                current = _stamp(run, name) in ("", fits_stamp(manifest, variant))
                found.append(Explanation(name, f"{caption}, for “{manifest.variants[variant].label}”.", current))
            elif _stamp(run, name):  # without one it is the user's own
                found.append(Explanation(name, caption, current=False))
    return found


def set_aside(run: RunFolder, name: str) -> None:
    """Moved and not removed, because a report cannot make it again."""
    for suffix in FORMATS:
        if (file := run.figures / f"{name}.{suffix}").exists():
            (run.figures / "outdated" / f"{name}.{suffix}").write(file.read())
            file.remove()


def _stamp(run: RunFolder, name: str) -> str | None:
    try:
        return str(Image.open(io.BytesIO((run.figures / f"{name}.png").read())).info.get(STAMP, ""))
    except OSError:
        return None
