"""Selects the rows of the report's scores, comparisons and leaderboard that the dashboard shows."""

import math
from functools import cached_property
from typing import Any

import pandas as pd

from alzray.config.sweep import Metric
from alzray.dashboard.states import Snapshot
from alzray.evaluation.comparisons import Verdict
from alzray.evaluation.design import Family
from alzray.evaluation.difference import Difference
from alzray.evaluation.predictions import Predictions
from alzray.report.figures.shown import complete_comparisons, leading_effects
from alzray.report.leaderboard import last_score, ranked
from alzray.report.results import Results
from alzray.runs.records import REPORTED
from alzray.tasks.metric_info import METRIC_INFO

SPLIT = "cv"  # a page that is watched while variants are being chosen must not show the test set's scores
FAMILIES = [Family.MODELS, Family.BASELINES, Family.IMAGE_CONTROLS]  # of the pairs that are shown, in this order

Row = dict[str, Any]  # with a `value`, and the `low` and `high` of its interval


class Standings:
    """The report's own `Results`, on cross-validation alone."""

    def __init__(self, snapshot: Snapshot, known: dict[tuple[str, ...], Predictions]) -> None:
        """`known` keeps predictions from one snapshot to the next. They hold for as long as their fits' keys do."""
        self.results = results = Results(snapshot.run, snapshot.manifest)
        self.is_live = bool(snapshot.live)
        self.known = {}
        results.predictions = {}
        for name in results.of_kind(*REPORTED, "candidate"):
            keys = [fit.key for fit in results.variants[name].fits if fit.split == SPLIT]
            if keys and snapshot.run.done_keys().issuperset(keys):
                place = (results.manifest.evaluation.test, *keys)  # opening the test can make a small class count
                predictions = known.get(place) or results.scores_by(name, results.unit).get((name, SPLIT))
                if predictions:
                    self.known[place] = results.predictions[name, SPLIT] = predictions
        unscored = set(results.of_kind("model")) - results.complete(SPLIT).keys() - snapshot.left_out
        self.may_change = self.is_live or any(results.variants[name].fits for name in unscored)
        self.made_from = (results.manifest, self.known, self.is_live, self.may_change)

    @cached_property
    def scores(self) -> list[Row]:
        """The complete variants and baselines, the best first."""
        results = self.results
        rows = [self._score(name) | {"tone": results.variants[name].kind} for name in results.complete(SPLIT)]
        sign = METRIC_INFO[results.metric].sign
        return sorted(rows, key=lambda row: (math.isnan(row["value"]), -sign * row["value"]))

    @cached_property
    def lead(self) -> Difference:
        """The first of `scores` minus the second."""
        first, second = (self.results.predictions[row["variant"], SPLIT] for row in self.scores[:2])
        return first.minus(second, self.results.metric)

    @cached_property
    def differences(self) -> list[Row]:
        """A factorial's effects once it has them, or else the pairs that the sweep asks for."""
        results = self.results
        if not self.scores:
            return []
        tested = complete_comparisons(results.compare([SPLIT], results.metric))
        rows = leading_effects(tested)
        if rows.empty:
            # A gap to a constant is so large that it would shrink the others to dots.
            with_constant = tested[["variant", "against"]].isin(results.task.constant_baselines).any(axis=1)
            tested = tested[~with_constant & ~tested.is_repeat]
            rows = pd.concat(tested[tested.family == family] for family in FAMILIES)
        verdicts = rows.verdict
        if self.is_live:  # Holm's adjustment changes with each variant that finishes, so verdicts wait for the last
            verdicts = verdicts.where(verdicts == Verdict.SELECTED, "")
        return rows.assign(value=rows.difference, verdict=verdicts, tone=verdicts).to_dict("records")

    @cached_property
    def candidates(self) -> list[Row]:
        """A search's candidates that have reached a rung, as its leaderboard ranks them."""
        search = self.results.manifest.search
        rows = []
        for one in ranked(search, self.results.metric) if search else []:
            if one.scores and one.state != "failed":
                row = {"variant": one.name, "value": last_score(one), "low": math.nan, "high": math.nan}
                if one.state == "complete" and (one.name, SPLIT) in self.results.predictions:
                    row = self._score(one.name)
                rows.append(row | {"settings": one.settings, "epochs": max(one.scores)})
        return rows

    def main_scores(self, variant: str) -> dict[Metric, float]:
        """A complete variant's scores in the sweep's metric and in the task's main ones."""
        metrics = [self.results.metric, *self.results.task.main_metrics]
        return {
            metric: self._by_name[variant, metric]["value"] for metric in metrics if (variant, metric) in self._by_name
        }

    def _score(self, variant: str) -> Row:
        return self._by_name[variant, self.results.metric]

    @cached_property
    def _by_name(self) -> dict[tuple[str, Metric], Row]:
        rows = self.results.scores.rename(columns={"mean": "value"}).to_dict("records")
        return {(row["variant"], row["metric"]): row for row in rows}
