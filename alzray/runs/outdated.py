"""Files that make way for new ones are kept, where they could not be made again."""

from itertools import count
from pathlib import PurePosixPath

from alzray.runs.store import Store

OUTDATED = "outdated"


def keep_outdated(file: Store) -> None:
    """Copy a file into the folder `outdated` beside it, and over nothing that is there."""
    path = PurePosixPath(file.root)
    content = file.read()
    folder = Store(file.filesystem, str(path.parent)) / OUTDATED
    copy = folder / path.name
    numbers = count(2)
    while copy.exists() and copy.read() != content:
        copy = folder / f"{path.stem}-{next(numbers)}{path.suffix}"
    copy.write(content)
