"""Late fusion: the logistic regression's answer stands, and the image learns what to add to it."""

from alzray.models.fusions import Fusion


class LateFusion(Fusion):
    """The head reads the image alone. The network adds the regression's logits, as it does under any fusion."""
