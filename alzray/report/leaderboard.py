"""A search's candidates, ranked."""

import json
import math
from typing import Any

import pandas as pd

from alzray.config.sweep import Metric
from alzray.report import footnotes, prose
from alzray.report.cells import ABSENT, Panel, number
from alzray.report.results import SELECTED, Results
from alzray.report.sheet import ReportTable
from alzray.runs.records import CandidateRecord, SearchRecord
from alzray.tasks.metric_info import METRIC_INFO

STATE_ORDER = {"complete": 0, "stopped": 1, "waiting": 1, "failed": 2}


def ranked(search: SearchRecord, metric: Metric) -> list[CandidateRecord]:
    """Those that trained longer come first, since a score after few epochs is no match for one after many."""

    def place(candidate: CandidateRecord) -> tuple[bool, int, int, float]:
        reached = max(candidate.scores, default=0) if candidate.state != "complete" else 0
        gain = METRIC_INFO[metric].sign * last_score(candidate)
        state = STATE_ORDER[candidate.state]
        return candidate.name != search.winner, state, -reached, math.inf if math.isnan(gain) else -gain

    return sorted(search.candidates, key=place)


def last_score(candidate: CandidateRecord) -> float:
    return candidate.scores[max(candidate.scores)] if candidate.scores and candidate.state != "failed" else math.nan


def setting_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def leaderboard(results: Results) -> ReportTable | None:
    search = results.search
    if not search or not search.candidates:
        return None
    names = list(search.settings.space)
    rows = []
    cells = []
    for rank, candidate in enumerate(ranked(search, results.metric), 1):
        epochs = max(candidate.scores, default=0)
        score = last_score(candidate)
        note = SELECTED if candidate.name == search.winner else ""
        settings = {name: candidate.settings.get(name) for name in names}
        rows.append(
            {"rank": rank, "candidate": candidate.name, **settings}
            | {"epochs": epochs, results.metric: score, "state": candidate.state, "note": note}
        )
        outcome = [str(epochs or ABSENT), number(score, results.digits()), note or candidate.state]
        cells.append([str(rank), *map(setting_text, settings.values()), *outcome])
    heading = f"Cross-validation: mean over {footnotes.folds(results, of_search=True)}"
    notes = [
        "Candidates were judged on the same folds. A stopped one shows its score when it was stopped.",
        f"The winner is “{SELECTED}”: the best of {prose.count(len(rows), 'score')} is partly luck. "
        "Only subjects who took no part in the search can give its true score.",
    ]
    panel = Panel(heading, ["Rank", *names, "Epochs", results.heading(results.metric), "State"], cells)
    return ReportTable("Search leaderboard", pd.DataFrame(rows), [panel], notes, results.manifest.marks)
