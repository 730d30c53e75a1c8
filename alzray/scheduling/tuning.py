"""The scheduler's rule for `tune`: once a fold's inner fits are done, it takes the candidate that did best in them."""

from collections.abc import Set
from dataclasses import replace
from typing import TYPE_CHECKING

from alzray.evaluation.tuning import best_candidate
from alzray.plan.fits import Fit
from alzray.plan.variants import Variants

if TYPE_CHECKING:
    from alzray.scheduling.stored_scores import StoredScores


class TuningRule:
    """Chooses by stored results alone, so that a resumed sweep makes the same choices.

    `done` is the scheduler's own set of finished fits.
    """

    def __init__(self, scores: "StoredScores", done: Set[str]) -> None:
        self._scores = scores
        self._done = done
        self.choices: dict[str, int] = {}  # the chosen option's place, by undecided fit; cleared to choose again

    def decided(self, variants: Variants) -> Variants:
        """Puts the chosen fit in the place of each undecided one whose inner fits are done."""
        decided = dict(variants)
        for name, variant in variants.items():
            if variant.candidates:
                decided[name] = replace(variant, fits=list(map(self._chosen, variant.fits)))
        return decided

    def _chosen(self, fit: Fit) -> Fit:
        inner_keys = (inner.key for option in fit.options for inner in option.judged_by)
        if fit.options and fit.key not in self.choices and all(key in self._done for key in inner_keys):
            scores = self._scores.of_options(fit.options)
            if scores:  # where all diverged the first is chosen, and fails for the user to see
                self.choices[fit.key] = best_candidate(scores, fit.evaluation.metric)
        if fit.key in self.choices:
            return fit.options[self.choices[fit.key]]
        return fit
