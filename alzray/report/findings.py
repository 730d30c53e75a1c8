"""The run's results in plain sentences."""

import math
from collections.abc import Iterator

from alzray.config.sweep import CLINICAL_BASELINES, Metric
from alzray.plan.variants import UNTRAINABLE
from alzray.report import footnotes
from alzray.report.added_value import mri_verdict, of_the_leading_model
from alzray.report.cells import number, p_text, signed, signed_span, span
from alzray.report.comparison import IMAGE_CONTROLS, NO_VERDICT, Comparison, comparisons_of
from alzray.report.controls import HONEST, controls_frame
from alzray.report.effects import what_the_factors_do
from alzray.report.failures import failures
from alzray.report.limits import ruled_out, what_limits, why_these_seeds
from alzray.report.lines import labels_in, lines_of
from alzray.report.prose import count, listed
from alzray.report.results import Results
from alzray.report.training import what_to_change, what_was_cut_short
from alzray.report.tuning import untuned, what_tuning_found
from alzray.tasks.metric_info import METRIC_INFO

SUSPICIOUS = 0.97  # in AUC or R²
PLACES = {"cv": "in cross-validation", "test": "on the test set", "external": "on the external cohort"}


def findings(results: Results) -> list[str]:
    return [
        *evidence(results),
        *untuned(results),
        *lead_scores(results),
        *cautions(results),
        *problems(results),
    ]


def evidence(results: Results) -> list[str]:
    """The verdicts, with their numbers."""
    verdicts = (what_the_factors_do, what_the_mri_adds, _tables)
    limits = (what_was_cut_short, why_these_seeds, what_limits)
    return [paragraph for part in (*verdicts, *limits, _controls) for paragraph in part(results)]


def cautions(results: Results) -> list[str]:
    """What a reader of the verdicts must not miss."""
    parts = (_too_good, what_tuning_found, _search, _audit)
    return [*(paragraph for part in parts for paragraph in part(results)), *_unfinished(results, "not run")]


def problems(results: Results) -> list[str]:
    """Why some verdicts are missing."""
    return [*failures(results), *what_to_change(results), *_unfinished(results, "incomplete")]


def what_the_mri_adds(results: Results) -> Iterator[str]:
    unanswered = "This run cannot say what the MRI adds to the clinical values:"
    if not set(CLINICAL_BASELINES) & results.variants.keys():
        yield f"{unanswered} the cohort has no clinical baseline."
        return
    fused = results.leading_fused
    if not results.fused:
        yield f"{unanswered} none of its models sees both."
        return
    if not fused:
        yield (
            f"{unanswered} no combination of the factors stands for the others. Add the one to ask about as a variant, "
            "such as `full`. tables/mri_adds sets each combination against the clinical baselines."
        )
        return
    split = results.main_split
    answer = mri_verdict(results)
    if not answer:
        lacking = next(
            name
            for name in (fused, *CLINICAL_BASELINES)
            if name in results.variants and (name, split) not in results.predictions
        )
        yield f"{unanswered} “{results.variants[lacking].label}” is {results.state(lacking, split)}."
        return
    pairs = of_the_leading_model(results, split)
    sentences = [answer, *(_against_baseline(results, pair) for pair in pairs)]
    if lacks := [n for n in results.variants[pairs[0].against].features if n not in results.variants[fused].features]:
        sentences.append(f"The baseline sees {listed(lacks)}, which the fused model does not.")
    yield " ".join(sentences)


def _against_baseline(results: Results, pair: Comparison) -> str:
    result = pair.result
    opening = (
        f"“{results.label(pair.variant, pair.split)}” minus “{results.variants[pair.against].label}” is "
        f"{signed(result.difference, results.digits())} in {footnotes.metric_word(results)} {PLACES[pair.split]}"
    )
    if pair.withheld:
        return f"{opening}, with no verdict."
    if pair.verdict == NO_VERDICT:
        return f"{opening}; one training of each gives no verdict."
    if math.isnan(pair.p_holm):
        return f"{opening}; there are too few subjects for an interval."
    p = f"= {p_text(pair.p_holm)}".replace("= <", "< ")
    which = "p" if pair.family == IMAGE_CONTROLS else "Holm-adjusted p"
    sentence = f"{opening} (95% interval {signed_span(result.low, result.high, results.digits())}, {which} {p})"
    return f"{sentence}, which rules out {excluded}." if (excluded := ruled_out(pair)) else f"{sentence}."


def lead_scores(results: Results) -> Iterator[str]:
    metric = results.metric
    digits = results.digits()
    complete = results.complete(results.main_split)
    of_cells = [complete[cell].mean(metric) for cell in results.cells if cell in complete]
    if results.lead:
        sentences = []
        for split in results.splits:
            if scores := results.predictions.get((results.lead, split)):
                sentences.append(
                    f"{number(scores.mean(metric), digits)} {PLACES[split]} "
                    f"({footnotes.subjects(scores.size)}, 95% interval {span(*scores.interval(metric), digits)})"
                )
        scored = f"“{results.label(results.lead, results.main_split)}” is {listed(sentences)}"
    elif of_cells:
        scored = f"the combinations runs from {span(min(of_cells), max(of_cells), digits)} {PLACES[results.main_split]}"
    else:
        return
    text = f"The {footnotes.metric_word(results)} of {scored}."
    baselines = [
        f"“{results.variants[name].label}” {number(scores.mean(metric), digits)}"
        for name, scores in complete.items()
        if results.variants[name].kind == "baseline"
    ]
    if baselines:
        text += f" The baselines, {PLACES[results.main_split]}: {listed(baselines)}."
    if results.manifest.evaluation.test == "sealed" and results.manifest.evaluation.test_fraction:
        text += " The test set is sealed: this sweep did not score it."
    yield text


def _too_good(results: Results) -> Iterator[str]:
    if results.manifest.protocol == "paper" or "synthetic" in results.manifest.marks:
        return
    complete = results.complete(results.main_split)
    metric: Metric = "auc" if results.classes else "r2"
    if high := [f"“{results.variants[n].label}”" for n, own in complete.items() if own.mean(metric) >= SUSPICIOUS]:
        yield (
            f"Check this before you publish: {listed(high)} reached an {METRIC_INFO[metric].name} of {SUSPICIOUS} or "
            "more. That is rare without a leak. Look for a column that helped to define the label, for one subject "
            "under two names, and for labels that go with the scanner."
        )


def _tables(results: Results) -> Iterator[str]:
    split = results.main_split
    for name, table in results.manifest.tables.items():
        lines = lines_of(results, table)
        labels = labels_in(results, lines)
        pairs = [
            pair
            for pair in comparisons_of(results, lines, split)
            if pair and results.variants[pair.variant].kind == "model"
        ]
        pairs = [pair for pair in pairs if pair.is_tested]
        if not pairs:
            continue
        clear = sum(pair.is_clear for pair in pairs)
        tested = f"“{table.title or name}” makes {count(len(pairs), 'comparison')} of models"
        found = count(clear, "clear difference") if clear else "no clear difference"
        sentences = [_about_pair(pair, labels[pair.variant], labels[pair.against], results.digits()) for pair in pairs]
        yield " ".join([f"{tested}, and finds {found} {PLACES[split]}.", *filter(None, sentences)])


def _about_pair(pair: Comparison, one: str, other: str, digits: int) -> str:
    """Empty for a wide interval around zero, which says nothing."""
    if pair.is_clear:
        sentence = f"“{one}” is {pair.verdict} than “{other}” ({signed(pair.result.difference, digits)})"
    elif excluded := ruled_out(pair):
        sentence = f"For “{one}” against “{other}”, the interval rules out {excluded}"
    else:
        return ""
    return f"{sentence}. The two have different inputs: the first {pair.inputs}." if pair.inputs else f"{sentence}."


def _search(results: Results) -> Iterator[str]:
    if not (search := results.manifest.search):
        return
    tried = count(len(search.candidates), "candidate")
    label = results.variants[search.settings.variant].label
    if search.winner:
        yield (
            f"A search compared {tried} for “{label}”. Its winner was selected by its cross-validation score, "
            "which is therefore optimistic."
        )
    elif search.candidates:
        yield f"The search for “{label}” has {tried} and no winner yet."


def _controls(results: Results) -> Iterator[str]:
    rows = controls_frame(results).query("state == 'complete'")
    if (rows.mistake != HONEST).any():
        metric = results.task.main_metrics[0]
        claims = [
            f"{number(score, results.digits(metric))} " + ("honestly" if mistake == HONEST else f"with {mistake}")
            for score, mistake in zip(rows[metric], rows.mistake, strict=True)
        ]
        scores = f"On these subjects, {METRIC_INFO[metric].word} is {'; '.join(claims)}."
        yield f"The controls make mistakes on purpose. {scores}{' Chance is 0.500.' if metric == 'auc' else ''}"


def _audit(results: Results) -> Iterator[str]:
    if notable := [finding.text for finding in results.manifest.audit if finding.notable]:
        yield " ".join(["From the audit before training:", *notable])
    cohort = results.manifest.cohort
    if cohort.dataset == "adni" and any(feature.cognitive for feature in cohort.features):
        yield "ADNI's diagnostic criteria include MMSE, so a model that sees MMSE has seen a part of its label."


def _unfinished(results: Results, state: str) -> Iterator[str]:
    names = [
        name
        for name in results.ordinary
        if results.variants[name].note != UNTRAINABLE
        and any(results.state(name, split) == state for split in results.own_splits)
    ]
    if not names:
        return
    failed = results.run.keys_by_state()["failed"]
    has_failed = any(fit.key in failed for name in names for fit in results.variants[name].fits)
    labels = listed(f"“{results.variants[name].label}”" for name in names)
    advice = "Mend the cause, and run" if has_failed else "Run"
    status = results.run.status()
    how = " without --only" if status and not set(names).isdisjoint(status.left_out) else ""
    yield f"{state.capitalize()}: {labels}. {advice} the sweep again{how} to train what is missing."
