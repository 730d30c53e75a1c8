"""The quality-control page: a thumbnail and a score for each scan, worst first."""

import base64
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from alzray.cohort.images.volumes import Slicing
from alzray.prepare.entry import ScanQuality
from alzray.prepare.scan import ScanVolume
from alzray.prepare.slicing import cut

LOWEST_SCORE = 0.3  # just above what failures score, so that a poor scan of a patient is kept
GOOD_SCORE = 0.4  # below what well registered heads score, old ones too
_THUMBNAIL_SIDE = 144


@dataclass(frozen=True)
class CheckedScan:
    name: str
    source: str
    verdict: ScanQuality

    @property
    def message(self) -> str:
        return f"{self.source}: {self.verdict.problem}: {self.verdict.detail}"

    @property
    def exclude_line(self) -> str:
        """For the cohort file. The name is quoted, since YAML would take `no` for a switch and `1.10` for 1.1."""
        names = yaml.safe_dump(
            [self.name], default_style='"', default_flow_style=True, allow_unicode=True, width=math.inf
        )
        return f"exclude: {names.strip()}"


def thumbnail(normalised: ScanVolume) -> str:
    """The middle slice of each plane, side by side."""
    strip = Image.new("L", (3 * _THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    for place, plane in enumerate(("coronal", "axial", "sagittal")):
        picture = Image.fromarray(cut(normalised, Slicing.model_validate({"plane": plane, "count": 1}))[0])
        strip.paste(picture.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)), (place * _THUMBNAIL_SIDE, 0))
    content = io.BytesIO()
    strip.save(content, "JPEG", quality=75)
    return base64.b64encode(content.getvalue()).decode()


def render_page(scans: Iterable[CheckedScan]) -> bytes:
    def rank(scan: CheckedScan) -> tuple[bool, float, str]:
        return not scan.verdict.problem, np.inf if scan.verdict.score is None else scan.verdict.score, scan.name

    pages = Environment(loader=PackageLoader("alzray.prepare", "."), autoescape=True, undefined=StrictUndefined)
    template = pages.get_template("qc.html.jinja")
    page = template.render(scans=sorted(scans, key=rank), lowest_score=LOWEST_SCORE, good_score=GOOD_SCORE)
    return page.encode(errors="replace")
