"""Selects the comparisons that the figures and the dashboard show. It does without matplotlib."""

import pandas as pd

from alzray.evaluation.comparisons import Verdict


def complete_comparisons(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a difference. `other_inputs` says whether their sides are given different inputs."""
    rows = comparisons[comparisons.verdict != Verdict.INCOMPLETE]
    return rows.assign(other_inputs=(rows.adds + rows.lacks).astype(bool))


def leading_effects(comparisons: pd.DataFrame) -> pd.DataFrame:
    """A factorial's effects. Of the interactions of three factors or more, only the clear ones."""
    effects = comparisons.dropna(subset="effect")
    return effects[effects.effect.map(lambda effect: len(effect.settings)).lt(3) | effects.is_clear]
