"""Selects what the findings say. `templates/findings.jinja` words them, for the page, the terminal and Python."""

import math
from collections import defaultdict
from operator import itemgetter
from typing import Any

import pandas as pd

from alzray.config.sweep import CLINICAL_BASELINES
from alzray.evaluation.added_value import mri_answer
from alzray.evaluation.comparisons import Verdict
from alzray.evaluation.design import Family
from alzray.evaluation.training_state import DID_NOT_TRAIN
from alzray.report.cells import Row
from alzray.report.controls import control_rows
from alzray.report.failures import failures
from alzray.report.footnotes import words_on
from alzray.report.prose import paragraphs, words
from alzray.report.results import Results
from alzray.report.rows import effect_rows, main_pairs, mri_pairs, table_rows, variant_rows, where
from alzray.report.tuning import crossings, grid_ends
from alzray.tasks.metric_info import METRIC_INFO

RATE = "training.lr"
SUSPICIOUS = 0.97  # in the first of the task's main metrics that ends at 1
OVERSHOOT = 1.5  # a first epoch's loss of this many times that of guessing says that the rate is too high
SEEDS_TO_TRY = 3


def findings(results: Results) -> dict[str, list[str]]:
    """The paragraphs of each part of the findings, by its name in the template."""
    split = results.main_split
    variants = variant_rows(results, split)
    complete = where(variants.values(), state="complete")
    pairs = main_pairs(results, split)
    mri = mri_pairs(results, split)
    effects = where(effect_rows(results, split), state="complete")
    text = words_on(
        results,
        "findings",
        mri=mri,
        mri_answer=getattr(words("mri_answers"), mri_answer({row["against"]: row["verdict"] for row in mri})),
        mri_needs=[variants[name] for name in (results.leading_fused, *CLINICAL_BASELINES) if name in variants],
        has_clinical_baseline=variants.keys() & CLINICAL_BASELINES,
        effects=effects,
        main_effects=where(effects, order=1),
        between_models=where(pairs, family=Family.MODELS),
        tables=[
            (table.title or name, where(table_rows(results, table, split), kind="model", is_tested=True))
            for name, table in results.manifest.tables.items()
        ],
        lead=[variant_rows(results, own)[results.lead] for own in results.splits if results.lead],
        of_cells=[row[results.metric] for row in complete if row["variant"] in results.cells],
        baselines=where(complete, kind="baseline"),
        controls=where(control_rows(results), state="complete"),
        control_metric=results.task.main_metrics[0],
        crossings=[labels for labels, *_ in crossings(results)],
        grid_ends=grid_ends(results),
        failures=failures(results),
        not_trained=_not_trained(results),
        not_run=_unfinished(results, "not run"),
        incomplete=_unfinished(results, "incomplete"),
        METRIC_INFO=METRIC_INFO,
        where=where,
        **_open_pairs(results, pairs),
        **_untuned(results, pairs),
        **_suspicious(results, complete),
    )
    return {part: paragraphs(value) for part, value in vars(text).items() if isinstance(value, str)}


def _open_pairs(results: Results, pairs: list[Row]) -> dict[str, Any]:
    """What limits the comparisons that the main split leaves open."""
    seeds = results.manifest.evaluation.seeds
    unclear = where(pairs, verdict=Verdict.UNCLEAR, has_terms=True)
    unclear = where(unclear, family=Family.MODELS) or unclear
    sized = [row for row in unclear if math.isfinite(row["subjects_needed"])]
    return {
        "one_fit_each": pairs and results.main_split != "cv" and len(seeds) == 1,
        "seeds_to_try": list(dict.fromkeys([*seeds, *range(SEEDS_TO_TRY)]))[:SEEDS_TO_TRY],
        "typical": pd.DataFrame(unclear).median(numeric_only=True).to_dict(),
        "nearest": min(sized, key=itemgetter("subjects_needed"), default=None),
    }


def _untuned(results: Results, pairs: list[Row]) -> dict[str, Any]:
    """The compared networks, and those of them whose learning rate the run did not choose."""
    compared = {row[side] for row in pairs if row["family"] != Family.BASELINES for side in ("variant", "against")}
    networks = [results.variants[name] for name in results.training if name in compared or name in results.cells]
    return {"networks": networks, "untuned": [one.label for one in networks if not (one.selected or RATE in one.tuned)]}


def _suspicious(results: Results, complete: list[Row]) -> dict[str, Any]:
    """The variants whose score is too good to be believed. A leaky protocol and invented data may score so."""
    metric = next(metric for metric in results.task.main_metrics if METRIC_INFO[metric].high == 1)
    labels = [row["label"] for row in complete if row[metric] >= SUSPICIOUS]
    if {"paper protocol", "synthetic"} & set(results.manifest.marks):
        labels = []
    return {"suspicious": labels, "suspicious_score": f"{METRIC_INFO[metric].name} of {SUSPICIOUS}"}


def _not_trained(results: Results) -> dict[tuple[bool, bool], list[str]]:
    """The labels of the networks that did not train, by whether their rate is tuned, and whether it is too high."""
    labels = defaultdict(list)
    for name in results.in_state(DID_NOT_TRAIN):
        summary = results.training[name]
        is_too_high = summary.first_loss > OVERSHOOT * abs(summary.guessing_loss)
        labels[RATE in results.variants[name].tuned, is_too_high].append(results.labels[name])
    return labels


def _unfinished(results: Results, state: str) -> Row:
    names = results.unfinished(state)
    keys = {fit.key for name in names for fit in results.variants[name].fits}
    status = results.run.status()
    return {
        "labels": results.labels_of(names),
        "has_failed": keys and keys & results.run.keys_by_state()["failed"],
        "left_out": status and set(names).intersection(status.left_out),
    }
