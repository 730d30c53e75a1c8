"""The grid of variants and fits."""

from dataclasses import dataclass
from itertools import groupby

from alzray.dashboard.states import Snapshot, State, fit_name
from alzray.report.leaderboard import setting_text
from alzray.runs.records import CandidateRecord, Manifest


@dataclass(frozen=True)
class Cell:
    name: str
    state: State
    is_refit: bool


@dataclass(frozen=True)
class GridRow:
    variant: str
    label: str
    remark: str
    seeds: list[list[Cell]]


def grid(snapshot: Snapshot) -> list[GridRow]:
    """Without the baselines, which are done at once. The variants that --only leaves out come last."""
    manifest = snapshot.manifest
    remarks = _search_remarks(manifest)
    rows = []
    for name, variant in sorted(manifest.variants.items(), key=lambda item: item[0] in snapshot.left_out):
        if not variant.recipe:
            continue
        fits = sorted(variant.fits, key=lambda fit: fit.seed)
        seeds = [
            [Cell(fit_name(fit), snapshot.states[fit.key], fit.split == "test") for fit in own]
            for _, own in groupby(fits, key=lambda fit: fit.seed)
        ]
        remark = [remarks.get(name, ""), "control" if variant.kind == "control" else "", variant.note]
        rows.append(GridRow(name, variant.label, "; ".join(filter(None, remark)), seeds))
    return rows


def settings_text(candidate: CandidateRecord) -> str:
    return ", ".join(f"{name} {setting_text(value)}" for name, value in candidate.settings.items())


def _search_remarks(manifest: Manifest) -> dict[str, str]:
    if not (search := manifest.search):
        return {}
    remarks = {candidate.name: settings_text(candidate) for candidate in search.candidates}
    return remarks | {search.settings.variant: f"the winner, {search.winner}" if search.winner else "being searched"}
