"""What a network is told about its data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    """A network is called with `images`, (batch, 1, size, size) from 0 to 1, and `clinical`, (batch, clinical).

    With the text encoder, `clinical` is (batch, tokens, clinical), and a token of zeros is padding.
    """

    classes: int
    size: int
    clinical: int
