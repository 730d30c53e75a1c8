"""Selects rows of `results.scores` and `results.comparisons`, and adds their labels and their numbers as text.

Every table, answer and finding shows these rows, so a number is worded in one place.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from alzray.config.sweep import TableSettings
from alzray.evaluation.comparisons import Verdict
from alzray.evaluation.design import Family, Pair
from alzray.evaluation.difference import MOST_SUBJECTS
from alzray.evaluation.predictions import Score
from alzray.report.cells import ABSENT, Row, Rows, decimals, mean_and_sd, number, p_text, span, with_interval
from alzray.report.footnotes import difference_heading, mean_heading
from alzray.report.prose import listed
from alzray.report.results import Results, with_note

OTHER_INPUTS = "†"


def where(rows: Iterable[Row], **values: object) -> Rows:
    """The rows that have all these values."""
    return [row for row in rows if values.items() <= row.items()]


def score_cells(results: Results, score: Score, name: str = "") -> Row:
    """One score's entries in a row. They are named after its metric, or after `name`."""
    metric, mean, sd, low, high, subjects = score
    digits = results.digits(metric)
    name = name or metric
    return {
        "subjects": subjects,
        name: mean,
        f"{name}_sd": sd,
        f"{name}_low": low,
        f"{name}_high": high,
        f"{name}_text": number(mean, digits),
        f"{name}_with_sd": mean_and_sd(mean, sd, digits),
        f"{name}_interval": span(low, high, digits),
        f"{name}_with_interval": with_interval(mean, low, high, digits),
    }


def described(results: Results, variant: str, split: str) -> Row:
    """What a row says of its variant. `name` is the label with its note, and `panel` the heading to show it under."""
    return {
        "variant": variant,
        "kind": results.variants[variant].kind,
        "label": results.labels[variant],
        "name": results.label(variant, split),
        "note": results.note(variant, split),
        "split": split,
        "state": "complete",
        "unit": results.unit,
        "figure": "mean over folds" if split == "cv" else "pooled",
        "metric": results.metric,
        "panel": mean_heading(results, split),
    }


@lru_cache(3)
def variant_rows(results: Results, split: str) -> dict[str, Row]:
    """A row for each variant of the tables, with all its scores or else with its `shortfall`. Do not change it."""
    rows = {name: described(results, name, split) for name in results.ordinary}
    for name, row in rows.items():
        if (name, split) not in results.predictions:
            row["state"] = row["shortfall"] = results.state(name, split)
    for name, _, *score in results.scores[results.scores.split == split].itertuples(index=False):
        rows[name] |= score_cells(results, Score(*score))
    return rows


def pair_rows(results: Results, split: str) -> dict[Pair, Row]:
    """The complete pairs of a split."""
    rows = where(_comparisons(results, split), effect=None, state="complete")
    return {(row["variant"], row["against"]): dict(row) for row in rows}


def main_pairs(results: Results, split: str) -> Rows:
    """Those that the sweep asks for, each once: models against models, and then the automatic rows."""
    rows = pair_rows(results, split).values()
    families = (Family.MODELS, Family.BASELINES, Family.IMAGE_CONTROLS)
    return [row for family in families for row in where(rows, family=family, is_repeat=False)]


def mri_pairs(results: Results, split: str, leading: bool = True) -> Rows:
    """What the MRI adds to the leading fused model, or else to the others."""
    rows = pair_rows(results, split)
    names = [name for name in results.fused if (name == results.leading_fused) == leading]
    return [rows[pair] for name in names for pair in results.design.mri_pairs(name) if pair in rows]


def effect_rows(results: Results, split: str) -> Rows:
    """A factorial's effects, complete or not. `order` is the number of an effect's factors."""
    rows = [dict(row) for row in _comparisons(results, split) if row["effect"]]
    for row in rows:
        effect = row["effect"]
        row |= {
            "name": effect.label,
            "against_label": "",
            "label": effect.label,
            "order": len(effect.settings),
            "effect": " × ".join(effect.settings),
            "level": " × ".join(effect.levels),
            "against": " × ".join(effect.against),
        }
    return rows


def leading_effects(results: Results) -> Rows:
    """The complete effects that pictures show. Of the interactions of three factors or more, only the clear ones."""
    rows = where(effect_rows(results, results.main_split), state="complete")
    return [row for row in rows if row["order"] < 3 or row["is_clear"]]


def table_rows(results: Results, table: TableSettings, split: str) -> Rows:
    """A table's rows, under its own labels. Each has its `reference`, and its comparison once that is complete."""
    variants = variant_rows(results, split)
    pairs = pair_rows(results, split)
    lines = results.design.rows_of(table)
    labels = results.labels | {variant: label for variant, _, label in lines if label}
    rows = []
    for variant, reference, label in lines:
        row = pairs.get((variant, reference), {"inputs": ""}) | variants[variant]
        label = label or row["label"]
        name = with_note(label, row["note"])
        rows.append(
            row | {"label": label, "name": name, "reference": reference, "against_label": labels.get(reference)}
        )
    return rows


def common_reference(rows: Rows) -> str:
    """Words that follow "against", and hold for all these rows of a table. Empty if each needs its own."""
    references = [row["against_label"] for row in rows]
    if len(set(references)) == 1:
        return references[0]
    if rows and all(row["reference"] == above["variant"] for above, row in pairwise(rows)):
        return f"{references[0]}, and then the row above"
    return ""


@lru_cache(3)
def _comparisons(results: Results, split: str) -> Rows:
    """Words a split's comparisons, once. Those who select from them take copies."""
    digits = results.digits()
    rows = results.comparisons[results.comparisons.split == split].to_dict("records")
    for row in rows:
        inputs = ", and ".join(f"{verb} {listed(row[verb])}" for verb in ("adds", "lacks") if row[verb])
        row |= described(results, row["variant"], split) | {
            "panel": difference_heading(results, split),
            "state": "incomplete" if row["verdict"] == Verdict.INCOMPLETE else "complete",
            "against_label": results.labels[row["against"]],
            "difference_low": row["low"],
            "difference_high": row["high"],
            "difference_text": number(row["difference"], digits, "+"),
            "interval_text": span(row["low"], row["high"], digits, "+"),
            "p_text": p_text(row["p_holm"]),
            "verdict_text": f"{row['verdict']} {OTHER_INPUTS}" if inputs else row["verdict"],
            "inputs": inputs,
            "cut_short": [results.labels[name] for name in row["cut_short"]],
            "rules_out": _rules_out(row),
            "needed_text": _subjects_needed(row["subjects_needed"]),
        }
    return rows


def _rules_out(row: Row) -> str:
    """As in "a gain of more than 0.020". It is rounded up, so that it stays true."""
    digits = decimals(row["scale"])
    return " or ".join(
        f"a {side} of more than {number(math.ceil(end * 10**digits) / 10**digits, digits)}"
        for side, end in row["ruled_out"].items()
    )


def _subjects_needed(needed: float) -> str:
    if math.isnan(needed):
        return ABSENT
    return f"over {MOST_SUBJECTS:,}" if math.isinf(needed) else f"{needed:,.0f}"
