"""A factorial's main effects and interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

from alzray.config.factorial import Effect
from alzray.evaluation.intervals import holm
from alzray.report import footnotes
from alzray.report.cells import ABSENT, Panel, p_text, signed, signed_span
from alzray.report.comparison import Comparison, verdict_text, with_training_states
from alzray.report.inputs import input_difference
from alzray.report.prose import count, listed
from alzray.report.results import Results
from alzray.report.sheet import ReportTable

TITLE = "Main effects and interactions"
MEANING = (
    "A main effect is one level minus the first, averaged over the other factors. An interaction is how much one "
    "factor's effect changes with the other's level."
)
ADJUSTMENT = (
    "P-values are Holm-adjusted over the main effects, and apart from them over the interactions of each number of "
    "factors; intervals are not adjusted."
)
TEST_COLUMNS = [
    "difference",
    "difference_low",
    "difference_high",
    "p",
    "p_holm",
    "verdict",
    "luck",
    "inputs",
    "withheld",
]


@dataclass(frozen=True)
class EffectResult:
    effect: Effect
    test: Comparison | None  # None while a cell is incomplete

    @property
    def verdict(self) -> str:
        if not self.test:
            return "incomplete"
        if self.effect.is_main or not self.test.is_clear:
            return self.test.verdict
        return "positive" if self.test.result.difference > 0 else "negative"

    @property
    def is_clear(self) -> bool:
        return bool(self.test and self.test.is_clear)


def effect_results(results: Results, split: str) -> list[EffectResult]:
    """Empty for a sweep without factors. An effect has no test until the whole factorial is complete."""
    if not (factorial := results.manifest.factorial):
        return []
    if any((cell, split) not in results.predictions for cell in factorial.cells):
        return [EffectResult(effect, None) for effect in factorial.effects()]
    families = groupby(factorial.effects(), key=_family)
    return [tested for _, family in families for tested in _tested(results, list(family), split)]


def leading_effects(results: Results) -> list[EffectResult]:
    """For where room is short: of the interactions of three factors or more, only the clear ones."""
    return [one for one in effect_results(results, results.main_split) if len(one.effect.settings) < 3 or one.is_clear]


def _family(effect: Effect) -> str:
    return "main effects" if effect.is_main else f"interactions of {len(effect.settings)}"


def _tested(results: Results, family: Sequence[Effect], split: str) -> Iterator[EffectResult]:
    differences = [results.contrast(effect.weights, split) for effect in family]
    for effect, difference, p_holm in zip(family, differences, holm([one.p for one in differences]), strict=True):
        added = [cell for cell, weight in effect.weights.items() if weight > 0]
        subtracted = [cell for cell, weight in effect.weights.items() if weight < 0]
        inputs = ""
        if effect.is_main:  # its cells pair up, and each pair differs in this factor alone
            pairs = zip(added, subtracted, strict=True)
            inputs = next(filter(None, (input_difference(results, *pair) for pair in pairs)), "")
        selected = split == "cv" and any(results.variants[cell].selected for cell in effect.weights)
        test = Comparison(added[0], subtracted[0], split, difference, _family(effect), p_holm, inputs, selected)
        yield EffectResult(effect, with_training_states(results, test, effect.weights))


def effects_table(results: Results) -> ReportTable | None:
    if not (factorial := results.manifest.factorial):
        return None
    rows = []
    panels = []
    for split in results.splits:
        effects = effect_results(results, split)
        rows += [_row(results, one, split) for one in effects]
        heading = f"{footnotes.split_name(results, split)}: {footnotes.directed_metric(results)}"
        panels.append(effects_panel(effects, heading, results.digits()))
    described = ["effect", "level", "against", "label", "family", "split", "state", "metric"]
    data = pd.DataFrame(rows, columns=[*described, *TEST_COLUMNS])
    notes = [
        MEANING,
        *footnotes.inference(results, results.splits, paired=False),
        ADJUSTMENT,
        *effect_notes(results),
        *footnotes.states(results, factorial.cells),
    ]
    return ReportTable(TITLE, data, panels, notes, results.manifest.marks)


def _row(results: Results, tested: EffectResult, split: str) -> dict[str, object]:
    effect = tested.effect
    row: dict[str, object] = {"inputs": ""}
    if tested.test:
        row = tested.test.fields() | {"verdict": tested.verdict, "luck": tested.test.result.luck}
    return row | {
        "effect": " × ".join(effect.settings),
        "level": " × ".join(effect.levels),
        "against": " × ".join(effect.against),
        "label": effect.label,
        "family": _family(effect),
        "split": split,
        "state": "complete" if tested.test else "incomplete",
        "metric": results.metric,
    }


def effects_panel(effects: Sequence[EffectResult], heading: str, digits: int = 3) -> Panel:
    rows = []
    for one in effects:
        cells = [ABSENT, ABSENT, ABSENT, one.verdict]
        if test := one.test:
            interval = signed_span(test.result.low, test.result.high, digits)
            verdict = verdict_text(one.verdict, test.inputs)
            cells = [signed(test.result.difference, digits), interval, p_text(test.p_holm), verdict]
        rows.append([one.effect.label, *cells])
    return Panel(heading, ["Effect", "Size", "95% interval", "p (Holm)", "Verdict"], rows)


def effect_notes(results: Results) -> list[str]:
    """Which effects are not those of a component alone, and what the cells' own rows say of them."""
    notes = [
        f"† “{one.effect.label}” {one.test.inputs}."
        for one in effect_results(results, results.main_split)
        if one.test and one.test.inputs
    ]
    if of_cells := dict.fromkeys(filter(None, (results.variants[cell].note for cell in results.cells))):
        notes.append(f"Notes on the combinations: {'; '.join(of_cells)}.")
    return notes


def what_the_factors_do(results: Results) -> Iterator[str]:
    """A paragraph for the findings."""
    effects = effect_results(results, results.main_split)
    tested = [(one.effect, one.test) for one in effects if one.test]
    if not tested:
        return
    main = sum(effect.is_main for effect, _ in tested)
    digits = results.digits()
    clear = [f"“{effect.label}” ({signed(test.result.difference, digits)})" for effect, test in tested if test.is_clear]
    yield (
        f"The factorial tests {count(main, 'main effect')} and {count(len(tested) - main, 'interaction')} in "
        f"{footnotes.metric_word(results)}. Clear after Holm's adjustment: {listed(clear)}."
    )
