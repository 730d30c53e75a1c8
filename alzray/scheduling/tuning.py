"""The scheduler's rule for `tune`: once a fold's inner fits are done, it takes the candidate that did best in them."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Protocol

from alzray.evaluation.tuning import best_candidate
from alzray.plan.fits import Fit
from alzray.plan.variants import Variants


class InnerScores(Protocol):
    """What the rule needs to know of the results."""

    def of(self, options: Sequence[Fit]) -> dict[int, float] | None:
        """By the place of each option that did not diverge, its score in its inner fits. None if one is damaged."""


class TuningRule:
    """It goes by stored results alone, so a resumed sweep makes the same choices."""

    def __init__(self, scores: InnerScores) -> None:
        self._scores = scores
        self.choices: dict[str, int] = {}  # the chosen option's place, by the key of the undecided fit

    def decided(self, variants: Variants, done: Set[str]) -> Variants:
        """With the chosen fit in the place of each undecided one whose inner fits are done."""
        decided = dict(variants)
        for name, variant in variants.items():
            if variant.candidates:
                decided[name] = replace(variant, fits=[self.chosen(fit, done) for fit in variant.fits])
        return decided

    def chosen(self, fit: Fit, done: Set[str]) -> Fit:
        """The option that takes an undecided fit's place, or while there is none, the fit itself."""
        if not fit.options:
            return fit
        if fit.key not in self.choices:
            if not all(inner.key in done for option in fit.options for inner in option.judged_by):
                return fit
            scores = self._scores.of(fit.options)
            if scores is None:
                return fit
            self.choices[fit.key] = 0  # where all diverged, the first fails for the user to see
            if scores:
                self.choices[fit.key] = list(scores)[best_candidate(list(scores.values()), fit.evaluation.metric)]
        return fit.options[self.choices[fit.key]]

    def choose_again(self) -> None:
        """After a chosen fit has diverged, or an inner fit was found damaged."""
        self.choices.clear()
