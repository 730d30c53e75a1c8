"""The quality-control page: a thumbnail and a score for each scan, worst first."""

import base64
import io
import json
from functools import partial

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from alzray.cohort.images.prepared import ScanRecord
from alzray.cohort.images.scan import ScanVolume
from alzray.cohort.images.volumes import NORMAL_AXIS, ScanQuality, Slicing
from alzray.prepare.mni import cut

LOWEST_SCORE = 0.3  # just above what failures score, so that a poor scan of a patient is kept
GOOD_SCORE = 0.4  # below what well registered heads score, old ones too
_THUMBNAIL_SIZE = (144, 144)


def thumbnail(normalised: ScanVolume) -> str:
    """The middle slice of each plane, side by side."""
    middles = (cut(normalised, Slicing.model_validate({"plane": plane, "count": 1}))[0] for plane in NORMAL_AXIS)
    strip = np.hstack([np.asarray(Image.fromarray(picture).resize(_THUMBNAIL_SIZE)) for picture in middles])
    return base64.b64encode(encoded(strip, "JPEG")).decode()


def encoded(picture: np.ndarray, file_format: str) -> bytes:
    content = io.BytesIO()
    Image.fromarray(picture).save(content, file_format)
    return content.getvalue()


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
    if verdict.score < GOOD_SCORE:
        return "low"
    return "good"
