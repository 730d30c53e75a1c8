"""The clinical values as a sentence, through frozen BERT: (tokens, width), padded with tokens of zeros."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from alzray.clinical.text import StateScaler, TextEncoder
from alzray.config.recipe import Recipe
from alzray.inputs.input import under
from alzray.inputs.samples import ScanData, TrainingSet
from alzray.inputs.table import TableInput
from alzray.models.pretrained import fingerprint

PREFIX = "states/"  # of its arrays in a saved model


class SentenceInput(TableInput):
    is_default = False

    @classmethod
    def serves(cls, recipe: Recipe) -> bool:
        return recipe.uses_text

    @property
    def encoder(self) -> TextEncoder:
        return _text_encoder(self.assets.text, fingerprint(self.assets.text))

    def key(self) -> Any:
        return super().key(), self.assets.text

    def fit(self, train: TrainingSet) -> Self:
        fitted = super().fit(train)
        scaler = StateScaler.fit(self.encoder.encode(fitted.table.sentences(train.data.values)))
        return replace(fitted, arrays={PREFIX + name: values for name, values in vars(scaler).items()})

    def transform(self, data: ScanData) -> np.ndarray:
        return StateScaler(**under(PREFIX, self.arrays)).transform(
            self.encoder.encode(self.table.sentences(data.values))
        )

    def stand_in(self, train: TrainingSet) -> np.ndarray:
        """As long as the longest sentence, so that one over the limit is refused now."""
        encoder = self.encoder
        sentences = set(self.table_without_vote(train).sentences(train.data.values))
        longest = max(sum(map(len, encoder.tokens(sentence))) for sentence in sentences)
        return np.ones((1, longest, encoder.model.config.hidden_size), np.float16)


@cache
def _text_encoder(folder: Path | None, content: str) -> TextEncoder:
    """By content too, since a notebook outlives a change to the folder."""
    return TextEncoder(folder)
