"""`alzray cache`: list what the cache holds, and remove what has not been used for long."""

import time
from collections.abc import Sequence
from datetime import date

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from alzray.cache import KINDS, cache_entries, cache_root
from alzray.cohort.names import grouped
from alzray.errors import InputError, suggest

CONTENTS = {
    "cohorts": "decoded slices",
    "volumes": "resampled volumes",
    "prepared": "prepared scans",
    "compiled": "compiled GPU kernels",
}
DAY_SECONDS = 86_400


def show_cache(console: Console) -> None:
    groups = grouped(((entry.kind, entry.note or CONTENTS.get(entry.kind, "")), entry) for entry in cache_entries())
    table = Table("Kind", "Content", "Entries", "Size", "Last used", box=None)
    total = 0
    for group, entries in groups.items():
        size = sum(entry.size for entry in entries)
        used = date.fromtimestamp(max(entry.used for entry in entries))
        table.add_row(*group, f"{len(entries):,}", decimal(size), str(used))
        total += size
    if groups:
        console.print(table)
    console.print(f"{cache_root()} holds {decimal(total)}.")


def prune_cache(days: float, kinds: Sequence[str], console: Console) -> None:
    for kind in kinds:
        if kind not in KINDS:
            raise InputError(f"--kind: the cache has no {kind!r}. {suggest(kind, KINDS)}")
    removed = 0
    kept = 0
    for entry in cache_entries():
        if entry.used > time.time() - days * DAY_SECONDS or (kinds and entry.kind not in kinds):
            continue
        if entry.kind == "prepared" and not kinds:  # they take hours to make again, so they go only when asked for
            kept += entry.size
        else:
            entry.remove()
            removed += entry.size
    console.print(f"Removed {decimal(removed)} that had not been used for {days:g} days.")
    if kept:
        console.print(f"Kept {decimal(kept)} of prepared scans. Add --kind prepared to remove them.")
