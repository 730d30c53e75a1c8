"""One sweep at a time in a run folder."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from alzray.errors import InputError
from alzray.privacy import make_private
from alzray.runs.folder import RunFolder

HEARTBEAT_SECONDS = 2


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Holds the run folder, or raises InputError if another sweep does."""
    with ExitStack() as held:
        try:
            if run.store.is_local:
                make_private(Path(run.store.root))
                # The kernel holds it, so it ends with the process, however that ends.
                held.enter_context(FileLock(run.lock_file.root, blocking=False))
            else:
                held.enter_context(_heartbeat(run))
        except Timeout:
            raise InputError(f"{run} is in use by another sweep. Wait for that one, or choose another --out.") from None
        except OSError as error:
            raise InputError(f"{run} cannot be written to: {error}. Choose another --out.") from None
        yield


@contextmanager
def _heartbeat(run: RunFolder) -> Iterator[None]:
    """Holds a bucket, which has no locks, by changing an object often. One that stands still was left by a kill."""
    file = run.lock_file
    ended = threading.Event()
    with suppress(FileNotFoundError):
        before = file.read()
        for _ in range(4):
            time.sleep(HEARTBEAT_SECONDS)
            if file.read() != before:
                raise Timeout(str(file))
    mine = uuid.uuid4().hex.encode()
    file.write(mine)
    time.sleep(HEARTBEAT_SECONDS / 4)  # of two sweeps that start together, the later writer wins
    if file.read() != mine:
        raise Timeout(str(file))

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                file.write(uuid.uuid4().hex)

    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield
    finally:
        ended.set()
        beating.join()
        with suppress(OSError):  # it stands still from now on, which is as good as gone
            file.remove()
