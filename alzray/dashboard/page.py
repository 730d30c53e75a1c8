"""The dashboard's one page. The browser asks for it again and again, and swaps the parts that changed."""

import threading
from math import isfinite
from statistics import fmean, median
from typing import Any

from jinja2 import PackageLoader

from alzray.dashboard.axis import Axis
from alzray.dashboard.curves import Curves
from alzray.dashboard.failures import failures
from alzray.dashboard.headline import headline, wrote_its_report
from alzray.dashboard.standings import Standings
from alzray.dashboard.states import Snapshot, fit_name
from alzray.digest import digest
from alzray.report import cells, footnotes
from alzray.report.leaderboard import setting_text
from alzray.report.prose import TEMPLATES
from alzray.runs.folder import RunFolder
from alzray.scheduling.time_left import rough_duration
from alzray.tasks.metric_info import METRIC_INFO

ENVIRONMENT = TEMPLATES.overlay(loader=PackageLoader("alzray.dashboard"), trim_blocks=True)
FUNCTIONS = (Axis, digest, fit_name, fmean, isfinite, median, rough_duration, setting_text, wrote_its_report)
GLOBALS = {function.__name__: function for function in FUNCTIONS} | {"cells": cells, "footnotes": footnotes}
# A sign as well as a colour, for the colour-blind.
SIGNS = {"done": "✓", "running": "▸", "paused": "‖", "stopped": "–", "failed": "✕", "waiting": "·", "left-out": ""}


class Page:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.curves = Curves()
        self.standings: Standings | None = None
        self.one_at_a_time = threading.Lock()  # so that two tabs do not both read every fit

    def render(self, token: str = "", nonce: str = "", chosen: str | None = None) -> str:
        with self.one_at_a_time:
            name, content = "frame.html", {}
            if self.run.has_manifest():
                name, content = "sweep.html", self._content(Snapshot(self.run), chosen)
            return ENVIRONMENT.get_template(name, globals=GLOBALS).render(
                content, run=self.run, token=token, nonce=nonce
            )

    def _content(self, snapshot: Snapshot, chosen: str | None) -> dict[str, Any]:
        # The standings are worked out again only when a variant gets its last fold, or the sweep's record changes.
        fresh = Standings(snapshot, self.standings.known if self.standings else {})
        if not self.standings or fresh.made_from != self.standings.made_from:
            self.standings = fresh
        return vars(snapshot) | {
            "snapshot": snapshot,
            "headline": headline(snapshot),
            "standings": self.standings,
            "results": self.standings.results,
            "metric": METRIC_INFO[snapshot.manifest.evaluation.metric],
            "signs": SIGNS,
            "failures": list(failures(snapshot)),
            "charts": self.curves.charts(
                snapshot, chosen, [row["variant"] for row in self.standings.scores if row["tone"] == "model"]
            ),
        }
