"""A search's candidates, ranked."""

import json
import math
from typing import Any

import pandas as pd

from alzray.evaluation.comparisons import Verdict
from alzray.report import footnotes
from alzray.report.cells import Panel, Row
from alzray.report.results import Results
from alzray.report.sheet import ReportTable
from alzray.tasks.metric_info import METRIC_INFO

STATE_ORDER = {"complete": 0, "stopped": 1, "waiting": 1, "failed": 2}


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def candidate_rows(results: Results) -> list[Row]:
    """A row for each candidate of a search, the winner first.

    Then come those that trained longer, since a score after few epochs is no match for one after many.
    """
    search = results.manifest.search
    if not search:
        return []
    rows = []
    for candidate in search.candidates:
        name = candidate.name
        epochs = max(candidate.scores, default=0)
        score = candidate.scores.get(epochs, math.nan)
        if candidate.state == "failed":
            score = math.nan
        elif candidate.state == "complete" and name in results.variants:
            scored = results.predictions.get((name, "cv")) or results.scores_by(name, results.unit).get((name, "cv"))
            if scored:  # as the tables would give it, whichever release recorded the search
                score = scored.mean(results.metric)
        note = Verdict.SELECTED if name == search.winner else ""
        settings = {setting: candidate.settings.get(setting) for setting in search.settings.space}
        outcome = {"epochs": epochs, "score": score, "state": candidate.state, "note": note}
        rows.append({"candidate": name, "settings": settings} | outcome)

    def place(row: Row) -> tuple[bool, int, int, float]:
        reached = 0 if row["state"] == "complete" else row["epochs"]
        loss = -METRIC_INFO[results.metric].sign * row["score"]
        return not row["note"], STATE_ORDER[row["state"]], -reached, math.inf if math.isnan(loss) else loss

    return sorted(rows, key=place)


def leaderboard(results: Results) -> ReportTable | None:
    rows = [row | row["settings"] | {"rank": rank} for rank, row in enumerate(candidate_rows(results), 1)]
    if not rows:
        return None
    settings = list(rows[0]["settings"])
    data = pd.DataFrame(rows, columns=["rank", "candidate", *settings, "epochs", "score", "state", "note"])
    for row in rows:
        row |= {name: setting_text(row[name]) for name in settings}
        row |= {"epochs": row["epochs"] or None, "state": row["note"] or row["state"]}
    shown = {"rank": "Rank"} | {name: name for name in settings}
    shown |= {"epochs": "Epochs", "score": results.heading(results.metric), "state": "State"}
    heading = f"Cross-validation: mean over {footnotes.folds(results, of_search=True)}"
    panel = Panel.select(heading, rows, shown, results.digits())
    notes = footnotes.notes(results, "leaderboard", len(rows))
    return ReportTable("Search leaderboard", data.rename(columns={"score": results.metric}), [panel], notes)
