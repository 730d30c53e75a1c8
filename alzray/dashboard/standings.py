"""Who leads: the variants' scores, their differences and a search's candidates. Every number is the report's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from alzray.dashboard.grid import settings_text
from alzray.dashboard.plots import Plot, PlotRow
from alzray.dashboard.scores_so_far import SPLIT, ScoreCache
from alzray.dashboard.states import Snapshot
from alzray.evaluation.predictions import Predictions
from alzray.report import footnotes
from alzray.report.cells import number, signed, signed_span, span, with_interval
from alzray.report.comparison import OTHER_INPUTS, Comparison, main_comparisons
from alzray.report.effects import leading_effects
from alzray.report.prose import count
from alzray.report.results import Results
from alzray.runs.records import CandidateRecord
from alzray.tasks.metric_info import METRIC_INFO


@dataclass(frozen=True)
class Standings:
    title: str
    detail: Sequence[str]
    plots: Sequence[Plot] = ()
    best_model: str | None = None
    metrics: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)  # names and texts, by variant


NO_RANKING = Standings("No ranking", ["Without cross-validation there are only test scores, which are in the report."])


class StandingsCache:
    """They are worked out again only when a variant gets its last fold, or the sweep's record changes."""

    def __init__(self) -> None:
        self._scores = ScoreCache()
        self._made_from: object = None
        self._standings = NO_RANKING

    def of(self, snapshot: Snapshot) -> Standings:
        if snapshot.manifest.evaluation.folds == 1:
            return NO_RANKING
        results, complete = self._scores.results(snapshot)
        is_live = bool(snapshot.live_status)
        made_from = (results.manifest, complete, is_live, snapshot.left_out)
        if made_from != self._made_from:
            self._standings = _standings(results, complete, is_live, snapshot.left_out)
            self._made_from = made_from
        return self._standings


def _standings(
    results: Results, complete: Mapping[str, Predictions], is_live: bool, left_out: Sequence[str]
) -> Standings:
    ranked = sorted(results.complete(SPLIT), key=lambda name: _rank(results, complete[name].mean(results.metric)))
    models = [name for name in ranked if results.variants[name].kind == "model"]
    search = _search_plot(results, complete)
    # Holm's adjustment changes with each variant that finishes, so verdicts wait for the last.
    differences = _differences_plot(results, with_verdicts=not is_live)
    plots = [_scores_plot(results, ranked, has_leader=bool(models)), differences, search]

    if search and results.manifest.search and not results.manifest.search.winner:
        plots.insert(0, plots.pop())
        first = search.rows[0]
        score = with_interval(first.value, first.low, first.high, results.digits())
        title = f"{first.label} leads the search"
        detail = [f"{results.heading(results.metric)} {score} {first.verdict}, with {first.remark}."]
    elif models:
        unscored = (name for name in results.of_kind("model") if name not in complete and name not in left_out)
        may_change = is_live or any(results.variants[name].fits for name in unscored)
        title, *detail = _leader_text(results, ranked, may_change)
    else:
        title = "No leader yet"
        detail = ["A variant gets its score when all its folds are done."]
    metrics = {name: _main_scores(results, scores) for name, scores in complete.items()}
    return Standings(title, detail, [plot for plot in plots if plot], next(iter(models), None), metrics)


def _rank(results: Results, score: float) -> float:
    """The lowest is the best."""
    return math.inf if math.isnan(score) else -METRIC_INFO[results.metric].sign * score


def _leader_text(results: Results, ranked: Sequence[str], may_change: bool) -> list[str]:
    metric = results.metric
    digits = results.digits()
    first, *others = ranked
    scores = results.predictions[first, SPLIT]
    is_baseline = results.variants[first].kind == "baseline"
    so_far = " so far" if may_change else ""
    note = f"; {note}" if (note := results.note(first, SPLIT)) else ""
    text = [
        f"{results.variants[first].label}{', a baseline,' if is_baseline else ''} leads{so_far}",
        f"{results.heading(metric)} {with_interval(scores.mean(metric), *scores.interval(metric), digits)}{note}.",
    ]
    if others:
        gap = results.difference(first, others[0], SPLIT, metric)
        # The best of many is not tested against the second, so a lead can be called unclear here, but never clear.
        doubt = ", which may be chance" if not gap.low * gap.high > 0 else ""
        text.append(f"“{results.variants[others[0]].label}” is {number(abs(gap.difference), digits)} behind{doubt}.")
    return text


def _scores_plot(results: Results, ranked: Sequence[str], has_leader: bool) -> Plot | None:
    if not ranked:
        return None
    rows: list[PlotRow] = []
    for name in ranked:
        variant = results.variants[name]
        numbers = _score_numbers(results, results.predictions[name, SPLIT])
        tone = "leader" if has_leader and not rows else ""
        remark = results.note(name, SPLIT)
        if variant.kind == "baseline":
            tone += " baseline"
            remark = "baseline"
        rows.append(PlotRow(variant.label, remark, *numbers, tone, variant=name))
    notes = []
    if len(ranked) < len(results.ordinary):
        notes.append("A variant needs all its folds to be here.")
    if results.manifest.auto_seeds == "undecided":
        notes.append("These are the seeds that every variant has finished.")
    notes += footnotes.small_classes(results, [SPLIT])
    if results.manifest.evaluation.test == "open":
        notes.append("Test scores are not for choosing, and are only in the report.")
    caption = f"{_metric_text(results)}: cross-validation's mean over {footnotes.folds(results)}, and 95% interval"
    return Plot("scores", "Scores", caption, rows, " ".join(notes))


def _differences_plot(results: Results, with_verdicts: bool) -> Plot | None:
    """A factorial's effects take the place of its pairs, once it has them."""
    title = "Main effects and interactions"
    tested = [(one.effect.label, "", one.test, one.verdict) for one in leading_effects(results) if one.test]
    notes = []
    if not tested:
        title = "Differences"
        labels = {name: variant.label for name, variant in results.variants.items()}
        # A gap to a constant is so large that it would shrink the others to dots.
        constants = set(results.task.constant_baselines)
        pairs = [one for one in main_comparisons(results, SPLIT) if constants.isdisjoint((one.variant, one.against))]
        tested = [(labels[pair.variant], f"minus {labels[pair.against]}", pair, pair.verdict) for pair in pairs]
        if results.manifest.factorial:
            notes.append("The effects follow when every combination has its folds.")
    if not tested:
        return None
    rows = [
        _difference_row(label, remark, test, verdict if with_verdicts or test.selected else "", results.digits())
        for label, remark, test, verdict in tested
    ]
    if with_verdicts:
        notes.append("Verdicts are Holm-adjusted, as in the report; intervals are not.")
    else:
        notes.append("Verdicts follow when the sweep has ended.")
    if any(test.inputs for _, _, test, _ in tested):
        notes.append(f"{OTHER_INPUTS} The two sides have different inputs.")
    caption = f"{_metric_text(results)}: paired difference, and 95% interval"
    return Plot("differences", title, caption, rows, " ".join(notes), marks_zero=True)


def _difference_row(label: str, remark: str, test: Comparison, verdict: str, digits: int) -> PlotRow:
    gap = test.result
    if test.inputs:
        remark = f"{remark} {OTHER_INPUTS}".strip()
    texts = signed(gap.difference, digits), signed_span(gap.low, gap.high, digits)
    tone = verdict if verdict in ("better", "worse") else ""
    return PlotRow(label, remark, gap.difference, gap.low, gap.high, *texts, tone, verdict)


def _search_plot(results: Results, complete: Mapping[str, Predictions]) -> Plot | None:
    """Those that trained longer come first, since a score after few epochs is no match for one after many."""
    if not (search := results.manifest.search):
        return None

    def place(candidate: CandidateRecord) -> tuple[bool, int, float]:
        epochs = max(candidate.scores)
        return candidate.name != search.winner, -epochs, _rank(results, candidate.scores[epochs])

    rows: list[PlotRow] = []
    for candidate in sorted((one for one in search.candidates if one.scores and one.state != "failed"), key=place):
        epochs = max(candidate.scores)
        value = candidate.scores[epochs]
        numbers = value, math.nan, math.nan, number(value, results.digits()), ""
        if candidate.state == "complete" and (scores := complete.get(candidate.name)):
            numbers = _score_numbers(results, scores)
        tone = "" if rows else "leader"
        reached = f"after {count(epochs, 'epoch')}"
        rows.append(PlotRow(candidate.name, settings_text(candidate), *numbers, tone, reached, candidate.name))
    if not rows:
        return None
    caption = f"{_metric_text(results)}: cross-validation's mean at the last rung reached"
    note = "Only a candidate that trained to its end has an interval. The best of many scores is partly luck."
    return Plot("search", "Search", caption, rows, note)


def _score_numbers(results: Results, scores: Predictions) -> tuple[float, float, float, str, str]:
    value = scores.mean(results.metric)
    low, high = scores.interval(results.metric)
    return value, low, high, number(value, results.digits()), span(low, high, results.digits())


def _metric_text(results: Results) -> str:
    return results.heading(results.metric) + (
        "" if METRIC_INFO[results.metric].higher_is_better else ", lower is better"
    )


def _main_scores(results: Results, scores: Predictions) -> list[tuple[str, str]]:
    metrics = dict.fromkeys([results.metric, *results.task.main_metrics])
    return [(results.heading(metric), number(scores.mean(metric), results.digits(metric))) for metric in metrics]
