"""The folder that `alzray prepare` writes: a subfolder per scan, and the quality-control page."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, ValidationError

from alzray.errors import InputError
from alzray.files import write_whole
from alzray.prepare.entry import MASK, MNI, TO_MNI, ScanQuality, ScanResult
from alzray.prepare.quality import CheckedScan, render_page
from alzray.prepare.reading import EXTENSION, source_files

PAGE = "qc.html"
_RECORD = "prepared.json"
_COPIED = (MNI, MASK, TO_MNI)
_UNFINISHED = ScanQuality(problem="interrupted", detail="prepare it again.")


class ScanOrigin(BaseModel):
    """Marks a subfolder as ours, and says which scan it holds."""

    source: str
    verdict: ScanQuality
    planes: tuple[str, ...] = ()  # of each slice


def name_scans(paths: Sequence[Path]) -> list[str]:
    """File names without extensions. Scans that share one are told apart by the folders in which their paths differ."""
    names = [EXTENSION.sub("", path.name).strip(".") or "scan" for path in paths]
    namesakes = defaultdict(list)
    for index, name in enumerate(names):
        namesakes[name.casefold()].append(index)  # some file systems ignore case
    for indices in namesakes.values():
        shared = set.intersection(*(set(paths[index].parent.parts) for index in indices))
        for index in indices:
            names[index] = "_".join([*(part for part in paths[index].parent.parts if part not in shared), names[index]])
    taken = {PAGE}
    for index, name in enumerate(names):
        copy = 1
        while names[index].casefold() in taken:
            copy += 1
            names[index] = f"{name}_{copy}"
        taken.add(names[index].casefold())
    return names


def check_free(folder: Path, source: Path) -> None:
    """Refuse to write over another scan's results, or among the user's own files."""
    record = _record(folder)
    if record is None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder}: it exists, and alzray prepare did not write it. Choose another --out.")
    elif Path(record.source) not in (source, *source_files(source)):
        raise InputError(
            f"{folder}: it holds {record.source}, which {source} would replace. "
            "Give scans of one name in a single command and a new --out, or delete that folder."
        )


def write_scan(folder: Path, source: Path, result: ScanResult) -> None:
    """Files that are already right are left alone. A failed scan keeps its record and nothing to train on."""
    files: dict[Path, bytes] = {}
    if result.entry and result.slices is not None:
        files = {folder / name: (result.entry.folder / name).read_bytes() for name in _COPIED}
        files |= {folder / "slices" / f"{n:02}.png": _png(picture) for n, picture in enumerate(result.slices, start=1)}
    record = ScanOrigin(source=str(source), verdict=result.verdict, planes=result.planes)

    if _record(folder) is None:
        _update(folder / _RECORD, record.model_copy(update={"verdict": _UNFINISHED}).model_dump_json().encode())
    pictures = [file for file in folder.glob("slices/*.png") if re.fullmatch(r"\d{2,3}", file.stem)]
    for stale in {*pictures, *(folder / name for name in _COPIED)} - files.keys():
        stale.unlink(missing_ok=True)
    for file, content in files.items():
        _update(file, content)
    _update(folder / _RECORD, record.model_dump_json().encode())


def write_page(out: Path) -> Path:
    """The page shows every scan in the folder, those of earlier commands too."""
    records = ((folder.name, _record(folder)) for folder in out.iterdir())
    _update(
        out / PAGE, render_page(CheckedScan(name, record.source, record.verdict) for name, record in records if record)
    )
    return out / PAGE


def _record(folder: Path) -> ScanOrigin | None:
    try:
        return ScanOrigin.model_validate_json((folder / _RECORD).read_bytes())
    except (OSError, ValidationError):
        return None


def _update(file: Path, content: bytes) -> None:
    if not file.exists() or file.read_bytes() != content:
        write_whole(file, content)


def _png(picture: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(picture).save(content, "PNG")
    return content.getvalue()
