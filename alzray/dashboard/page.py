"""The dashboard's one page. The browser asks for it again and again, and swaps the parts that changed."""

import threading
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from alzray.dashboard.curves import Curves
from alzray.dashboard.failures import failures
from alzray.dashboard.grid import grid
from alzray.dashboard.headline import headline
from alzray.dashboard.standings import StandingsCache
from alzray.dashboard.states import Snapshot, State
from alzray.report.cells import marked
from alzray.report.footnotes import MARKS
from alzray.runs.folder import RunFolder

# A sign as well as a colour, for the colour-blind.
SIGNS: dict[State, str] = {
    "done": "✓",
    "running": "▸",
    "paused": "‖",
    "stopped": "–",
    "failed": "✕",
    "waiting": "·",
    "left-out": "",
}


class Page:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.curves = Curves()
        self.standings = StandingsCache()
        self.one_at_a_time = threading.Lock()  # so that two tabs do not both read every fit
        environment = Environment(
            loader=PackageLoader("alzray.dashboard"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        self.template = environment.get_template("dashboard.html")

    def render(self, token: str = "", nonce: str = "", chosen: str | None = None) -> str:
        with self.one_at_a_time:
            content: dict[str, Any] = {"title": "alzray dashboard", "manifest": None}
            if self.run.has_manifest():
                content = self._content(Snapshot.of(self.run), chosen)
            return self.template.render(content, folder=str(self.run), token=token, nonce=nonce)

    def _content(self, snapshot: Snapshot, chosen: str | None) -> dict[str, Any]:
        manifest = snapshot.manifest
        standings = self.standings.of(snapshot)
        causes, more_failures = failures(snapshot)
        return {
            "title": marked(f"{manifest.sweep} on {manifest.cohort.name}", manifest.marks),
            "warnings": [MARKS[mark] for mark in manifest.marks],
            "manifest": manifest,
            "headline": headline(snapshot),
            "left_out": len(snapshot.left_out),
            "has_report": self.run.report.exists(),
            "counts": snapshot.counts,
            "progress": _progress(snapshot),
            "is_searching": snapshot.is_searching,
            "signs": SIGNS,
            "standings": standings,
            "causes": causes,
            "more_failures": more_failures,
            "grid": grid(snapshot),
            "charts": self.curves.charts(snapshot, chosen, standings.best_model),
            "loss_name": manifest.task.load().loss_name,
        }


def _progress(snapshot: Snapshot) -> float:
    """From 0 to 1. Only the sweep itself knows how much of a search is still to come."""
    status = snapshot.status
    if snapshot.is_searching and status:
        return (status.done + status.failed) / max(1, status.total)
    counts = snapshot.counts
    return (counts["done"] + counts["stopped"] + counts["failed"]) / counts.total() if counts else 0
