"""`alzray cache`: list what the cache holds, and remove what has not been used for long."""

import time
from collections.abc import Sequence
from datetime import date

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from alzray.cache import KINDS, CacheEntry, cache_entries, cache_root
from alzray.errors import InputError, suggest

CONTENTS = {
    "cohorts": "decoded slices",
    "volumes": "resampled volumes",
    "prepared": "prepared scans",
    "compiled": "compiled GPU kernels",
}
DAY_SECONDS = 86_400


def show_cache(console: Console) -> None:
    groups: dict[tuple[str, str], list[CacheEntry]] = {}
    for entry in cache_entries():
        groups.setdefault((entry.kind, entry.note or CONTENTS.get(entry.kind, "")), []).append(entry)
    table = Table("Kind", "Content", "Entries", "Size", "Last used", box=None)
    for (kind, content), entries in groups.items():
        used = date.fromtimestamp(max(entry.used for entry in entries))
        table.add_row(kind, content, f"{len(entries):,}", _size(entries), str(used))
    if groups:
        console.print(table)
    console.print(f"{cache_root()} holds {_size([entry for group in groups.values() for entry in group])}.")


def prune_cache(days: float, kinds: Sequence[str], console: Console) -> None:
    for kind in kinds:
        if kind not in KINDS:
            raise InputError(f"--kind: the cache has no {kind!r}. {suggest(kind, KINDS)}")
    # A cohort's scans take hours to prepare again, so they go only when asked for.
    chosen = kinds or [kind for kind in KINDS if kind != "prepared"]
    unused = [entry for entry in cache_entries() if entry.used <= time.time() - days * DAY_SECONDS]
    removed = [entry for entry in unused if entry.kind in chosen]
    for entry in removed:
        entry.remove()
    console.print(f"Removed {_size(removed)} that had not been used for {days:g} days.")
    if not kinds and (kept := [entry for entry in unused if entry.kind not in chosen]):
        console.print(f"Kept {_size(kept)} of prepared scans. Add --kind prepared to remove them.")


def _size(entries: Sequence[CacheEntry]) -> str:
    return decimal(sum(entry.size for entry in entries))
