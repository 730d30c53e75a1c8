"""Many scans: which are cached, which go to the workers, and which only need slicing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track

from alzray.cache import cache_folder
from alzray.cohort.images.volumes import Slicing, Volume
from alzray.errors import InputError, require_extra
from alzray.prepare import work
from alzray.prepare.aligned import slice_aligned
from alzray.prepare.entry import ScanCache, ScanCacheEntry, ScanQuality, ScanResult
from alzray.prepare.reading import check_header
from alzray.prepare.scan import ScanError

# Yields (index, result) as each item finishes, or the exception in place of the result where its worker died.
ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]

T = TypeVar("T")

_THREADS = 4  # hashing, unzipping and resampling all release the interpreter's lock


def process(
    volumes: Sequence[Volume], slicing: Slicing, parallel_map: ParallelMap, console: Console, *, write_cache: bool
) -> list[ScanResult]:
    entries = ScanCache(cache_folder("prepared", create=write_cache).absolute(), writable=write_cache)
    found = _each(lambda volume: _look_up(volume, entries), volumes, "Checking scans", console)

    def finish(index: int) -> ScanResult:
        entry = found[index]
        if isinstance(entry, ScanQuality):
            return ScanResult(entry)
        if entry in crashes:
            return ScanResult(crashes[entry])
        if volumes[index].aligned:
            return slice_aligned(volumes[index].path, entry, slicing, write_cache=write_cache)
        return _slice(volumes[index], entry, slicing, write_cache=write_cache)

    # Those that are registered come first, so that a refusal need not wait for hours of registration.
    crashes: dict[ScanCacheEntry, ScanQuality] = {}
    registered = [index for index, volume in enumerate(volumes) if not volume.is_raw]
    raw = [index for index, volume in enumerate(volumes) if volume.is_raw]
    results = dict(zip(registered, _each(finish, registered, "Slicing scans", console), strict=True))
    _refuse_mixed_skulls(
        with_skull=[volumes[index] for index in registered if results[index].verdict.has_skull],
        without=[volumes[index] for index in registered if results[index].verdict.has_skull is False]
        + [volumes[index] for index in raw if isinstance(found[index], ScanCacheEntry)],
    )

    # Copies of one scan share an entry, and are prepared once.
    waiting = {
        entry: volume.path
        for volume, entry in zip(volumes, found, strict=True)
        if isinstance(entry, ScanCacheEntry) and volume.is_raw and entry.verdict() is None
    }
    if waiting:
        first = next(iter(waiting.values()))
        require_extra("prepare", f"{first}: to prepare raw scans", "deepbet", "nilearn", "SimpleITK")
        if not write_cache:
            raise InputError(
                f"{first}: {len(waiting)} raw scan(s), this one included, are not prepared yet, and a dry run changes "
                "no file. Run `alzray cohort PATH` first, with the path of the cohort file."
            )
        crashes.update(_prepare(waiting, parallel_map, console))
    results.update(zip(raw, _each(finish, raw, "Slicing scans", console), strict=True))
    return [results[index] for index in range(len(volumes))]


def _refuse_mixed_skulls(with_skull: Sequence[Volume], without: Sequence[Volume]) -> None:
    if with_skull and without:
        raise InputError(
            f"{with_skull[0].path}: {len(with_skull)} scan(s), this one included, are in MNI space with their skull, "
            f"but {len(without)} would be used without it, such as {without[0].path}. A model would tell the two kinds "
            "apart. Choose one kind with `files:` or `exclude:`, or make them alike: give them all to "
            "`alzray prepare`, and point `images:` at its folder."
        )


def _look_up(volume: Volume, entries: ScanCache) -> ScanCacheEntry | ScanQuality:
    """The scan's entry, or else why it is refused without being read in full."""
    try:
        if entry := entries.recall(volume):
            return entry
        if volume.path.is_dir():
            require_extra("prepare", f"{volume.path}: to read a folder of scans", "SimpleITK", "highdicom")
        check_header(volume.path)
        return entries.identify(volume)
    except ScanError as error:
        return work.refusal(error)
    except OSError as error:
        detail = f"{error.strerror or error}."
        return ScanQuality(problem="a file that cannot be opened", detail=detail, bad_input=True)


def _prepare(
    waiting: dict[ScanCacheEntry, Path], parallel_map: ParallelMap, console: Console
) -> dict[ScanCacheEntry, ScanQuality]:
    """Returns the scans whose worker died. That may be the machine's fault, so it is not cached."""
    jobs = [work.RegistrationJob(path.absolute(), entry) for entry, path in waiting.items()]
    crashes = {}
    console = copy(console)
    console.file = console.file  # it would follow sys.stdout, which goes to a log while the workers run
    console.print(f"Preparing {len(jobs)} raw scan(s).")
    answers = _progress(parallel_map(work.prepare_raw, jobs), len(jobs), "Preparing scans", console)
    for done, (index, answer) in enumerate(answers, start=1):
        if not console.is_terminal:  # a log file has no bar, and this may take hours
            console.print(f"Finished {done} of {len(jobs)}.")
        if isinstance(answer, Exception):
            last_line = "".join(str(answer).strip().splitlines()[-1:])
            detail = f"{type(answer).__name__}: {last_line} (running again will retry it)."
            crashes[jobs[index].entry] = ScanQuality(problem="preparation crashed", detail=detail)
    return crashes


def _slice(volume: Volume, entry: ScanCacheEntry, slicing: Slicing, *, write_cache: bool) -> ScanResult:
    verdict = entry.verdict()
    slices = entry.slices(slicing)
    planes = tuple(plane for plane in slicing.planes for _ in range(slicing.count))
    if verdict and (verdict.problem or slices is not None):
        return ScanResult(verdict, entry, slices, planes)
    if verdict and not volume.in_mni:
        slices = work.slice_prepared(entry, slicing)
    else:
        verdict, slices = work.slice_in_mni(volume.path, slicing)
    if write_cache:
        if slices is not None:
            entry.save_slices(slicing, slices)
        entry.save_verdict(verdict)
    return ScanResult(verdict, entry, slices, planes)


def _each(function: Callable[[Any], T], items: Sequence[Any], description: str, console: Console) -> list[T]:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return list(_progress(pool.map(function, items), len(items), description, console))
    finally:
        pool.shutdown(cancel_futures=True)


def _progress(items: Iterable[T], total: int, description: str, console: Console) -> Iterable[T]:
    return track(items, description, total=total, console=console, transient=True, disable=not console.is_terminal)
