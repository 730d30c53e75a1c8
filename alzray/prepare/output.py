"""The folder that `alzray prepare` writes: a subfolder per scan, and the quality-control page."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from alzray.cohort.images.reading import EXTENSION, VolumeFile, source_files
from alzray.cohort.images.slices import encode_picture
from alzray.cohort.images.volumes import (
    GOOD_SCORE,
    LOWEST_SCORE,
    RECORD,
    REGISTRATION_FILES,
    ScanQuality,
    ScanRecord,
    ScanSource,
    read_record,
)
from alzray.errors import InputError
from alzray.files import write_whole

PAGE = "qc.html"
_UNFINISHED = ScanQuality(problem="interrupted", detail="prepare it again.")


def name_scans(paths: Sequence[Path]) -> list[str]:
    """File names without extensions. Scans that share one are told apart by the folders in which their paths differ."""
    stems = [EXTENSION.sub("", path.name).strip(".") or "scan" for path in paths]
    shared: dict[str, set[str]] = {}  # by stem, without case as in some file systems: the folders that all paths have
    for stem, path in zip(stems, paths, strict=True):
        shared.setdefault(stem.casefold(), set(path.parent.parts)).intersection_update(path.parent.parts)
    names = []
    taken = {PAGE}
    for stem, path in zip(stems, paths, strict=True):
        name = base = "_".join([*(part for part in path.parent.parts if part not in shared[stem.casefold()]), stem])
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{base}_{copy}"
        names.append(name)
        taken.add(name.casefold())
    return names


def check_free(folder: Path, source: Path) -> None:
    """Refuse to write over another scan's results, or among the user's own files."""
    record = read_record(folder)
    if record is None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder}: it exists, and alzray prepare did not write it. Choose another --out.")
    elif Path(record.source) not in (source, *source_files(source)):
        raise InputError(
            f"{folder}: it holds {record.source}, which {source} would replace. "
            "Give scans of one name in a single command and a new --out, or delete that folder."
        )


def write_scan(folder: Path, path: Path, source: ScanSource) -> None:
    """Bring a scan's folder up to date. A failed scan keeps its record and nothing to train on."""
    files = {}
    for number, picture in enumerate(source.load(), start=1):
        files[folder / f"slices/{number:02}.png"] = encode_picture(np.rint(picture * 255).astype(np.uint8), "PNG")
    if isinstance(source.volume, VolumeFile):
        files |= {folder / name: source.volume.path.with_name(name).read_bytes() for name in REGISTRATION_FILES}

    def record(verdict: ScanQuality) -> None:
        content = ScanRecord(source=str(path), verdict=verdict, planes=source.planes).model_dump_json()
        _update(folder / RECORD, content.encode())

    if read_record(folder) is None:
        record(_UNFINISHED)
    pictures = [file for file in folder.glob("slices/*.png") if re.fullmatch(r"\d{2,3}", file.stem)]
    for stale in {*pictures, *map(folder.joinpath, REGISTRATION_FILES)} - files.keys():
        stale.unlink(missing_ok=True)
    for file, content in files.items():
        _update(file, content)
    record(source.verdict)


def write_page(out: Path) -> Path:
    """Write the page for every scan in the folder, those of earlier commands too."""
    records = {folder.name: read_record(folder) for folder in out.iterdir()}
    _update(out / PAGE, render_page({name: record for name, record in records.items() if record}))
    return out / PAGE


def render_page(scans: dict[str, ScanRecord]) -> bytes:
    """The quality-control page, for scans by their names: a thumbnail and a score for each, worst first."""

    def rank(name: str) -> tuple[bool, bool, float, str]:
        verdict = scans[name].verdict
        return not verdict.problem, verdict.score is None, verdict.score or 0, name

    verdicts = [scan.verdict for scan in scans.values()]
    pages = Environment(loader=PackageLoader("alzray.prepare", "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("qc.html.jinja").render(
        scans=[(name, scans[name]) for name in sorted(scans, key=rank)],
        usable=sum(not verdict.problem for verdict in verdicts),
        low=sum(verdict.grade == "low" for verdict in verdicts),
        has_scores=any(verdict.score is not None for verdict in verdicts),
        lowest_score=f"{LOWEST_SCORE:.2f}",
        good_score=f"{GOOD_SCORE:.2f}",
        quoted=partial(json.dumps, ensure_ascii=False),  # YAML would take `no` for a switch and `1.10` for 1.1
    )
    return page.encode(errors="replace")


def _update(file: Path, content: bytes) -> None:
    """Write a file, unless it is right already."""
    if not file.exists() or file.read_bytes() != content:
        write_whole(file, content)
