"""Whatever happens to the cache's files, a cohort reads the same."""

import numpy as np
import pytest
from volume_fixtures import noise_images, write_volumes

import alzray
from alzray.cache import cache_entries

DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "a bit flipped": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ALZRAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def contents(folder):
    cohort = alzray.read_cohort(folder)
    return (
        cohort.fingerprint,
        cohort.pixels.tobytes(),
        np.array(cohort.volumes.array(cohort.volumes.layout())).tobytes(),
    )


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.json", "*.npy", "*.sha256", "*"])
def test_a_damaged_file_is_made_again(tmp_path, cache, damage, pattern):
    folder = write_volumes(tmp_path / "cohort", noise_images(4))
    first = contents(folder)
    written = {file: file.read_bytes() for file in cache.rglob(pattern) if file.is_file()}
    for file, content in written.items():
        file.write_bytes(DAMAGE[damage](content))
    assert contents(folder) == first
    assert written and {file: file.read_bytes() for file in written} == written


def test_pruning_takes_the_digests_too(tmp_path, cache):
    contents(write_volumes(tmp_path / "cohort", noise_images(4)))
    for entry in cache_entries():
        entry.remove()
    assert not [*cache.glob("cohorts/*"), *cache.glob("volumes/*")]
