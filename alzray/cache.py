"""Where decoded images, prepared scans and frozen layers' outputs are kept between runs. It holds no result."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

FEATURES = "features"
VOLUMES = "volumes"
NOTE = "about.txt"  # in an entry's folder, to list it by
# Each folder, and the names that alzray gives there. ALZRAY_CACHE may hold other things too, which are never pruned.
KINDS = {
    "cohorts": r"[0-9a-f]{32}\.\w+",
    VOLUMES: r"[0-9a-f]{32}\.npy",
    FEATURES: r"[0-9a-f]{20}",
    "prepared": r"(raw|mni|aligned)-\d+-[0-9a-f]{32}|qc-[0-9a-f]{12}\.html",
    "compiled": r"[a-z2-7]{2}|aotautograd|fxgraph|triton",
}
PRUNED = ".pruned"


@dataclass(frozen=True)
class CacheEntry:
    """A file or folder that goes whole or not at all."""

    kind: str
    path: Path
    size: int  # bytes
    used: float  # Unix time
    note: str

    def remove(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            # Renamed first: what an interruption leaves of a prepared scan must not count as one.
            shutil.rmtree(self.path.rename(self.path.with_suffix(PRUNED)))
        else:
            self.path.unlink(missing_ok=True)


def cache_root() -> Path:
    return Path(os.environ.get("ALZRAY_CACHE") or user_cache_path("alzray"))


def cache_folder(name: str, *, create: bool = True) -> Path:
    """A folder that only its owner can read, because it holds patient data."""
    folder = cache_root() / name
    if create:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def mark_used(entry: Path) -> None:
    """Most disks do not record reads, and a cache may be read-only."""
    with suppress(OSError):
        os.utime(entry)


def cache_entries() -> Iterator[CacheEntry]:
    for kind, names in KINDS.items():
        for path in sorted(cache_folder(kind, create=False).glob("*")):
            if re.fullmatch(names, path.name.removesuffix(PRUNED)):
                with suppress(FileNotFoundError):  # a running sweep has renamed a file in it
                    yield _entry(kind, path)


def _entry(kind: str, path: Path) -> CacheEntry:
    states = [one.lstat() for one in (path, *path.rglob("*"))]
    note = (path / NOTE).read_text() if (path / NOTE).is_file() else ""
    return CacheEntry(kind, path, sum(one.st_size for one in states), max(one.st_mtime for one in states), note)
