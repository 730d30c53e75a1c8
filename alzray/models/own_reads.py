"""The data files that a user's model opens. An unlisted one is not exported, nor checked for a saved model."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

from alzray.models.own_copy import COPIES

SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", "~/.cache", "~/.config", sys.prefix, sys.base_prefix)
DOWNLOAD_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "XDG_CACHE_HOME")

_noted: list[set[Path]] = []
_add_hook_once = cache(sys.addaudithook)  # since Python cannot remove one again


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """Collects what is read through Python, outside the model's copy, the system and the libraries' downloads."""
    _add_hook_once(_on_event)
    _noted.append(set())
    try:
        yield _noted[-1]
    finally:
        _noted.pop()


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _noted:
        return
    name, _, flags = arguments
    if isinstance(name, int) or flags & (os.O_WRONLY | os.O_RDWR) or not _asked_for_by_the_model():
        return
    file = Path(os.fsdecode(name)).resolve()
    folders = filter(None, [COPIES.folder, *SYSTEM_FOLDERS, *map(os.getenv, DOWNLOAD_VARIABLES)])
    is_exempt = any(file.is_relative_to(Path(folder).expanduser().resolve()) for folder in folders)
    is_installed = "site-packages" in file.parts or file.parent.suffix == ".dist-info"
    if file.is_file() and not is_exempt and not is_installed and file.suffix != ".py":
        _noted[-1].add(file)


def _asked_for_by_the_model() -> bool:
    """Whether the user's code opens the file, and not a library that is being imported."""
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return False
        if frame.f_code.co_filename.startswith(str(COPIES.folder)):
            return True
    return False
