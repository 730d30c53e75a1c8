"""The data files that a user's model opens. An unlisted one is not exported, nor checked for a saved model."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from alzray.models.own_copy import COPIES

SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", sys.prefix, sys.base_prefix)
DOWNLOAD_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "XDG_CACHE_HOME")

_noted: list[set[Path]] = []


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """What is read through Python, outside the model's copy, the system and the libraries' downloads."""
    _add_hook()
    _noted.append(set())
    try:
        yield _noted[-1]
    finally:
        _noted.pop()


@cache
def _add_hook() -> None:
    """Python cannot remove one again."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _noted:
        return
    name, _, flags = arguments
    if isinstance(name, int) or flags & (os.O_WRONLY | os.O_RDWR) or not _asked_for_by_the_model():
        return
    file = Path(os.fsdecode(name)).resolve()
    downloads = [os.environ[variable] for variable in DOWNLOAD_VARIABLES if os.environ.get(variable)]
    home = Path.home()
    exempt = [COPIES.folder, home / ".cache", home / ".config", *map(Path, [*SYSTEM_FOLDERS, *downloads])]
    is_library = file.suffix == ".py" or "site-packages" in file.parts
    if file.is_file() and not is_library and not any(file.is_relative_to(one.resolve()) for one in exempt):
        _noted[-1].add(file)


def _asked_for_by_the_model() -> bool:
    """And not by a library that is being imported."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return False
        if frame.f_code.co_filename.startswith(str(COPIES.folder)):
            return True
    return False
