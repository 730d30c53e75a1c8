"""Where decoded slices and prepared scans are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str, *, create: bool = True) -> Path:
    """A folder that only its owner can read, because it holds patient data."""
    folder = Path(os.environ.get("ALZRAY_CACHE") or user_cache_path("alzray")) / name
    if create:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
