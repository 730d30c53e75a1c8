"""All of a cohort's slices as one array, decoded once and kept under a hash of the files' content."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from alzray.cache import cache_folder, is_intact, mark_used, streamed_digest, write_cached, writing_cached
from alzray.cohort.images.slices import slice_side, standardise
from alzray.cohort.images.volumes import ScanSource
from alzray.digest import digest
from alzray.errors import InputError

MAX_SIDE = 256


@dataclass(frozen=True)
class CohortCache:
    """Results that cost time, by the content that they came from."""

    writable: bool

    def path(self, key: str, suffix: str, folder: str = "cohorts") -> Path:
        name = hashlib.sha256(f"{_decoder_version()} {key}".encode()).hexdigest()[:32]
        path = cache_folder(folder, create=self.writable) / f"{name}{suffix}"
        if self.writable:
            mark_used(path)
        return path

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        """A result that JSON can hold, computed once."""
        path = self.path(key, ".json")
        if is_intact(path):
            return json.loads(path.read_bytes())
        text = json.dumps(compute())
        if self.writable:
            write_cached(path, text.encode())
        return json.loads(text)

    def array(
        self, key: str, shape: tuple[int, ...], dtype: np.dtype, parts: Iterator[np.ndarray], folder: str = "cohorts"
    ) -> np.ndarray:
        """A memory map, filled once with the values of `parts`, one after the other. Only then are they computed."""
        path = self.path(key, ".npy", folder)
        if not is_intact(path):
            if not self.writable:
                values = bytearray()
                for part in parts:
                    values += part.tobytes()
                return np.frombuffer(values, dtype).reshape(shape)
            # Written in sequence, not through a memory map, so that a full disk is an error and not a crash.
            with writing_cached(path) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                file.writelines(part.tobytes() for part in parts)
        return np.load(path, mmap_mode="r")


@cache
def _decoder_version() -> str:
    """A digest of the code that fills the cache, so that new code never meets what the old left there."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("images/*.py"), *package.glob("identity/*.py")])
    return digest(*map(streamed_digest, sources))


@dataclass(frozen=True, eq=False)
class Pixels:
    """A cohort's decoded slices, as one array of bytes."""

    array: np.ndarray
    starts: list[int]  # of each scan, and then the end
    slices: list[np.ndarray]  # of each scan
    digests: list[str]  # of each scan's slices


def array_digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def file_digest(path: Path) -> str:
    files = [path, path.with_suffix(".img")] if path.suffix == ".hdr" else [path]
    try:
        return "".join(map(streamed_digest, files))
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Restore it, or list its scan under `exclude:` in the "
            "cohort file."
        ) from None


def load_pixels(sources: Sequence[ScanSource], cache: CohortCache) -> Pixels:
    """Decode the scans' slices to squares of one side, or find them in the cache."""
    contents = list(map(_slice_keys, sources))
    key = digest(contents)
    starts = [0, *accumulate(map(len, contents))]
    side = cache.remember(f"side {key}", lambda: min(max(map(_longer_side, sources)), MAX_SIDE))
    scans = (standardise(source.load(), side, even_out=not source.verdict.aligned) for source in sources)
    array = cache.array(key, (starts[-1], side, side), np.dtype(np.uint8), scans)
    slices = np.split(array, starts[1:-1])
    return Pixels(array, starts, slices, cache.remember(key, lambda: list(map(array_digest, slices))))


def _slice_keys(source: ScanSource) -> list[str]:
    """Each slice's content, for which pictures need not be decoded."""
    if source.pictures:
        return list(map(file_digest, source.pictures))
    return [f"{pixels.shape} {array_digest(pixels)} {not source.verdict.aligned}" for pixels in source.load()]


def _longer_side(source: ScanSource) -> int:
    return slice_side(source.pictures[0]) if source.pictures else max(source.load()[0].shape)
