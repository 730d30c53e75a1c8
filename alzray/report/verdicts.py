"""The run's questions, each with its verdicts and what limits them. The report opens with these."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

from alzray.config.sweep import TableSettings
from alzray.evaluation.intervals import ALPHA
from alzray.evaluation.training_state import CUT_SHORT, DID_NOT_TRAIN
from alzray.report import effects
from alzray.report.added_value import mri_verdict, of_the_leading_model
from alzray.report.cells import number, p_text, signed, signed_span
from alzray.report.comparison import (
    FAMILY_INCOMPLETE,
    MODELS,
    NO_VERDICT,
    TOO_FEW,
    UNCLEAR,
    Comparison,
    compare,
    comparisons_of,
    main_comparisons,
    planned,
)
from alzray.report.findings import PLACES
from alzray.report.limits import more_seeds, ruled_out, subjects_needed
from alzray.report.lines import TableRow, common_reference, labels_in, lines_of
from alzray.report.prose import count, quoted
from alzray.report.results import SELECTED, Results, with_note
from alzray.report.tuning import untuned

MOST_VERDICTS = 12  # of one question; beyond these, only the clear ones are listed
MOST_SUBJECTS_NAMED = 20_000  # a larger number says only that the gap is near zero
MOSTLY_LUCK = 0.5
WHY_UNTESTED = {
    NO_VERDICT: "One split and one seed: add seeds or folds.",
    TOO_FEW: "Too few subjects for an interval.",
    SELECTED: "A search chose the model by these folds, so they cannot test it.",
    DID_NOT_TRAIN: "A network did not train.",
    FAMILY_INCOMPLETE: "It depends on comparisons that lack fits, through Holm's adjustment.",
}


@dataclass(frozen=True)
class Verdict:
    name: str
    verdict: str
    against: str = ""  # where the question's rows have different references
    is_clear: bool = False
    difference: str = ""
    interval: str = ""
    limit: str = ""


@dataclass(frozen=True)
class Question:
    title: str
    table: str  # the file name of the table that has the numbers
    verdicts: Sequence[Verdict]
    against: str = ""  # the reference of all its rows
    note: str = ""  # on the verdicts that are not listed


def questions(results: Results, files: dict[str, str]) -> list[Question]:
    """On the main split. `files` has the file name of each of the sweep's own tables."""
    asked = [*_factors(results), *_tables(results, files), *_mri(results)]
    return [_shortened(question) for question in asked if question.verdicts or question.note]


def headline(results: Results) -> str:
    """All that a reader needs who reads one line."""
    split = results.main_split
    sentences = []
    if tested := [one for one in effects.effect_results(results, split) if one.test and one.effect.is_main]:
        sentences.append(_tally([one.verdict for one in tested], "main effect"))
    elif pairs := [pair for pair in main_comparisons(results, split) if pair.family == MODELS]:
        sentences.append(_tally([pair.verdict for pair in pairs], "comparison", " between models"))
    return " ".join(filter(None, [*sentences, mri_verdict(results), *untuned(results)]))


def _tally(verdicts: Sequence[str], noun: str, of: str = "") -> str:
    clear = sum(verdict in ("better", "worse") for verdict in verdicts)
    tested = clear + verdicts.count(UNCLEAR)
    if not tested:
        return f"No {noun}{of} has a verdict."
    if tested < len(verdicts):
        of += " that can be tested"
    if tested == 1:
        return f"The one {noun}{of} shows {'a' if clear else 'no'} clear difference."
    shows = "show" if clear > 1 else "shows"
    return f"{clear or 'None'} of {'' if clear else 'the '}{count(tested, noun)}{of} {shows} a clear difference."


def _factors(results: Results) -> Iterator[Question]:
    every = effects.effect_results(results, results.main_split)
    verdicts = [_of_effect(results, one) for one in every if one.effect.is_main]
    yield Question("Which factors matter?", "effects", verdicts)

    interactions = [one for one in every if one.test and not one.effect.is_main]
    clear = [_of_effect(results, one) for one in interactions if one.is_clear]
    note = ""
    if margins := [one.test.result.margin for one in interactions if one.test and one.verdict == UNCLEAR]:
        typical = number(median(margins), results.digits())
        note = f"Not clear: {count(len(margins), 'interaction')}, with a typical interval of ±{typical}."
    yield Question("Does one factor's effect depend on another?", "effects", clear, note=note)


def _of_effect(results: Results, one: effects.EffectResult) -> Verdict:
    if not one.test:
        return Verdict(one.effect.label, one.verdict, limit="An effect needs every combination.")
    return replace(_verdict(results, one.effect.label, one.test), verdict=one.verdict)


def _tables(results: Results, files: dict[str, str]) -> Iterator[Question]:
    split = results.main_split
    for name, table in results.manifest.tables.items():
        labels = labels_in(results, lines_of(results, table))
        lines = _asked_in(results, table)
        common = common_reference(lines, labels)
        verdicts = []
        for line, pair in zip(lines, comparisons_of(results, lines, split), strict=True):
            label = with_note(line.label, results.note(line.variant, "test"))
            reference = labels[line.against or ""]
            if pair:
                verdict = _with_test(results, _verdict(results, label, pair), pair)
            else:
                lacking = reference if (line.variant, split) in results.predictions else line.label
                verdict = Verdict(label, "incomplete", limit=f"“{lacking}” lacks a fit.")
            verdicts.append(verdict if common else replace(verdict, against=reference))
        yield Question(table.title or name, files[name], verdicts, common)


def _asked_in(results: Results, table: TableSettings) -> list[TableRow]:
    """Its compared rows, without those that were not run or that another question answers."""
    split = results.main_split
    cells = set(results.cells)
    has_effects = cells <= results.complete(split).keys()
    of_mri = [{pair.variant, pair.against} for pair in of_the_leading_model(results, split)]
    wanted = {row.variant for row in table.rows} | {results.benchmark}
    if has_effects and cells <= wanted:  # the effects answer for a table of every combination
        wanted -= cells
    lines = []
    for line in lines_of(results, table):
        sides = {line.variant, line.against or line.variant}
        if len(sides) == 1 or line.variant not in wanted:
            continue
        is_repeat = sides in of_mri and results.variants[line.variant].kind == "baseline"
        if not is_repeat and all(results.state(side, split) != "not run" for side in sides):
            lines.append(line)
    return lines


def _mri(results: Results) -> Iterator[Question]:
    verdicts = []
    for pair in of_the_leading_model(results, results.main_split):
        name, against = (results.label(side, "test") for side in (pair.variant, pair.against))
        other_inputs = "" if pair.inputs == "adds the MRI" else pair.inputs
        verdicts.append(_with_test(results, _verdict(results, name, replace(pair, inputs=other_inputs), against), pair))
    yield Question("Does the MRI add to the clinical values?", "mri_adds", verdicts)


def _verdict(results: Results, name: str, pair: Comparison, against: str = "") -> Verdict:
    result = pair.result
    digits = results.digits()
    limits = [f"Rules out {excluded}." if (excluded := ruled_out(pair)) else "", _limit(pair, digits)]
    if pair.cut_short:
        limits.append(f"{quoted(results.variants[name].label for name in pair.cut_short)} {CUT_SHORT}: add epochs.")
    if pair.inputs:
        limits.append(f"Other inputs: it {pair.inputs}.")
    interval = "" if math.isnan(result.low) else signed_span(result.low, result.high, digits)
    limit = " ".join(filter(None, limits))
    return Verdict(name, pair.verdict, against, pair.is_clear, signed(result.difference, digits), interval, limit)


def _limit(pair: Comparison, digits: int) -> str:
    """What stands between this comparison and a clear verdict."""
    result = pair.result
    if pair.verdict != UNCLEAR:
        return WHY_UNTESTED.get(pair.withheld or pair.verdict, "")
    if result.p < ALPHA:
        return f"Limited by Holm's adjustment, which turns a p of {p_text(result.p)} into {p_text(pair.p_holm)}."
    if result.luck >= MOSTLY_LUCK:
        seeds = more_seeds(result.seeds)
        return f"Limited by luck: {seeds} seeds would give ±{number(result.margin_with(seeds), digits)}."
    cause = "subjects" if result.seeds > 1 else "subjects or luck"  # one seed cannot tell them apart
    if result.subjects_needed <= MOST_SUBJECTS_NAMED:
        return f"Limited by {cause}: this gap needs about {subjects_needed(result)} subjects."
    return "" if ruled_out(pair) else f"Limited by {cause}: the gap is far too small to show."


def _with_test(results: Results, verdict: Verdict, pair: Comparison) -> Verdict:
    """The test set and an external cohort are mentioned only where they say what the main split does not."""
    sentences = [verdict.limit]
    for split in results.splits[1:]:
        if {pair.variant, pair.against} not in map(set, planned(results, split)):
            continue  # Holm's adjustment on that split does not cover it
        for tested in compare(results, [(pair.variant, pair.against)], split).values():
            if tested.verdict != pair.verdict and (tested.is_clear or pair.selected):
                size = signed(tested.result.difference, results.digits())
                sentences.append(f"{PLACES[split].capitalize()}: {tested.verdict} ({size}).")
    return replace(verdict, limit=" ".join(filter(None, sentences)))


def _shortened(question: Question) -> Question:
    shown = [one for place, one in enumerate(question.verdicts) if place < MOST_VERDICTS or one.is_clear]
    if not (others := len(question.verdicts) - len(shown)):
        return question
    return replace(question, verdicts=shown, note=f"The table has {others} more, and none of them is clear.")
