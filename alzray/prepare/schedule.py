"""Many scans: all that can be are sliced at once, and the raw ones after the workers have registered them."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import track

from alzray.cache import cache_folder
from alzray.cohort.images.volumes import ScanQuality, ScanSource, Slicing, Volume
from alzray.errors import InputError, require_extra
from alzray.prepare.entry import ScanCacheEntry, entry_of
from alzray.prepare.work import UNREGISTERED, register, slice_scan

# Yields (index, result) as each item finishes, or the exception in place of the result where its worker died.
ParallelMap = Callable[[Callable, Sequence], Iterable[tuple[int, Any]]]

_THREADS = 4  # hashing, unzipping and resampling all release the interpreter's lock


def process(
    volumes: Sequence[Volume], slicing: Slicing, parallel_map: ParallelMap, console: Console, *, write_cache: bool
) -> dict[Volume, ScanSource]:
    """Each volume's slices or its problem, in the order given."""

    def slice_all(scans: Sequence[Volume]) -> dict[Volume, ScanSource]:
        pool = ThreadPoolExecutor(_THREADS)
        try:
            sliced = pool.map(partial(slice_scan, slicing=slicing, write_cache=write_cache), scans)
            return dict(zip(scans, _progress(sliced, len(scans), "Slicing scans", console), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)

    cache_folder("prepared", create=write_cache)  # private to the user
    sources = slice_all(volumes)
    _refuse_mixed_skulls(sources)  # now, so that it need not wait for hours of registration
    raw = [volume for volume in sources if sources[volume].verdict is UNREGISTERED]
    if not raw:
        return sources
    require_extra("prepare", f"{raw[0].path}: to prepare raw scans", "deepbet", "nilearn", "SimpleITK")
    if not write_cache:
        raise InputError(
            f"{raw[0].path}: {len(raw)} raw scan(s), this one included, are not prepared yet, and a dry run changes "
            "no file. Run `alzray cohort PATH` first, with the path of the cohort file."
        )
    entries = {volume: entry_of(volume, write_cache=True) for volume in raw}
    crashes = _register_all(list(dict.fromkeys(entries.values())), parallel_map, console)
    crashed = {volume: ScanSource(crashes[entry]) for volume, entry in entries.items() if entry in crashes}
    return sources | slice_all(raw) | crashed


def _refuse_mixed_skulls(sources: dict[Volume, ScanSource]) -> None:
    with_skull = [volume.path for volume in sources if sources[volume].verdict.shows_skull]
    without = [volume.path for volume in sources if sources[volume].verdict.shows_skull is False]
    if with_skull and without:
        raise InputError(
            f"{with_skull[0]}: {len(with_skull)} scan(s), this one included, are in MNI space with their skull, "
            f"but {len(without)} would be used without it, such as {without[0]}. A model would tell the two kinds "
            "apart. Choose one kind with `files:` or `exclude:`, or make them alike: give them all to "
            "`alzray prepare`, and point `images:` at its folder."
        )


def _register_all(
    entries: list[ScanCacheEntry], parallel_map: ParallelMap, console: Console
) -> dict[ScanCacheEntry, ScanQuality]:
    """Register scans, and return those whose worker died. That may be the machine's fault, so it is not cached."""
    crashes = {}
    console = copy(console)
    console.file = console.file  # it would follow sys.stdout, which goes to a log while the workers run
    console.print(f"Preparing {len(entries)} raw scan(s).")
    answers = _progress(parallel_map(register, entries), len(entries), "Preparing scans", console)
    for done, (index, answer) in enumerate(answers, start=1):
        if not console.is_terminal:  # a log file has no bar, and this may take hours
            console.print(f"Finished {done} of {len(entries)}.")
        if isinstance(answer, Exception):
            last_line = str(answer).strip().rpartition("\n")[2]
            detail = f"{type(answer).__name__}: {last_line} (running again will retry it)."
            crashes[entries[index]] = ScanQuality(problem="preparation crashed", detail=detail)
    return crashes


def _progress(items: Iterable, total: int, description: str, console: Console) -> Iterable:
    return track(items, description, total=total, console=console, transient=True, disable=not console.is_terminal)
