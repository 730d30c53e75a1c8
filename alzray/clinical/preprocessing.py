"""The whole way from a person's row to a network's clinical input."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from alzray.clinical.table import TableTransform
from alzray.clinical.text import StateScaler, TextEncoder


@dataclass(frozen=True, eq=False)
class Preprocessing:
    table: TableTransform
    states: StateScaler | None = None  # only where the row becomes a sentence

    @classmethod
    def learn(cls, table: TableTransform, train: pd.DataFrame, text: TextEncoder | None) -> "Preprocessing":
        return cls(table, StateScaler.learn(text.encode(table.sentences(train))) if text else None)

    def apply(self, values: pd.DataFrame, text: TextEncoder | None) -> np.ndarray:
        """(rows, numbers), or (rows, tokens, width) for text."""
        if self.states and text:
            return self.states.apply(text.encode(self.table.sentences(values)))
        return self.table.numbers(values).astype(np.float32)
