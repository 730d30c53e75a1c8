"""`python cleanup.py FOLDER`: once its input closes, end the Ray that was started in that folder, and remove it.

The kernel closes the input however the sweep ends, `kill -9` included. Ray itself would leave its agents running for a
minute, and its folder, which can hold slices, for ever.
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

MARK = "ALZRAY_RAY_FOLDER"  # Ray's processes inherit this variable, with the folder as its value
MOST_SECONDS = 5


def clean_up(folder: str) -> None:
    spared = {psutil.Process(), *psutil.Process().parents()}
    # One that is being killed may just have started another. A dead one has no variables, so it is not found again.
    deadline = time.monotonic() + MOST_SECONDS
    while time.monotonic() < deadline:
        running = psutil.process_iter(["environ"], ad_value={})
        processes = {one for one in running if (one.info["environ"] or {}).get(MARK) == folder} - spared
        if not processes:
            break
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(sys.argv[1])
