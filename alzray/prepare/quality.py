"""The quality-control page: a thumbnail and a score for each scan, worst first."""

import json
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from alzray.cohort.images.volumes import ScanQuality, ScanRecord

LOWEST_SCORE = 0.3  # just above what failures score, so that a poor scan of a patient is kept
GOOD_SCORE = 0.4  # below what well registered heads score, old ones too


def render_page(scans: dict[str, ScanRecord]) -> bytes:
    """The page, for scans by their names."""

    def rank(name: str) -> tuple[bool, bool, float, str]:
        verdict = scans[name].verdict
        return not verdict.problem, verdict.score is None, verdict.score or 0, name

    verdicts = [scan.verdict for scan in scans.values()]
    usable = [verdict for verdict in verdicts if not verdict.problem]
    pages = Environment(loader=PackageLoader("alzray.prepare", "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("qc.html.jinja").render(
        scans=[(name, scans[name], _grade(scans[name].verdict)) for name in sorted(scans, key=rank)],
        usable=len(usable),
        low=list(map(_grade, usable)).count("low"),
        has_scores=any(verdict.score is not None for verdict in verdicts),
        lowest_score=f"{LOWEST_SCORE:.2f}",
        good_score=f"{GOOD_SCORE:.2f}",
        quoted=partial(json.dumps, ensure_ascii=False),  # YAML would take `no` for a switch and `1.10` for 1.1
    )
    return page.encode(errors="replace")


def _grade(verdict: ScanQuality) -> str:
    if verdict.problem or verdict.score is None:
        return ""
    return "low" if verdict.score < GOOD_SCORE else "good"
