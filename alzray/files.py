"""Write a file so that another process, or a run after a crash or a full disk, sees all of it or none."""

import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path, mode: int | None = None) -> Iterator[Path]:
    """Gives a path to write to, which then takes the target's place. Without a `mode`, the umask decides."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(mode or 0o666)
        mode = mode or stat.S_IMODE(partial.stat().st_mode)
        yield partial
        # safetensors puts a file of its own there, which a group could not read. Some drives have no modes.
        with suppress(PermissionError):
            partial.chmod(mode)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(target: Path, content: bytes, mode: int | None = None) -> None:
    with replacing(target, mode) as partial:
        partial.write_bytes(content)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text)
