"""A private Ray's workers import a copy of this file as they start, before they can see alzray itself.

It does what a runtime environment would. With one, Ray could not use the processes that it starts ahead of time.
"""

import gc
import json
import os
import tempfile
from importlib import import_module
from pathlib import Path

COPY = "alzray_worker_start"
VARIABLES = "ALZRAY_WORKER_VARIABLES"  # JSON: those that Ray's own processes must not have
PRELOAD = "ALZRAY_WORKER_PRELOAD"  # libraries, separated by spaces
READY = ".ready"  # a file beside the copy, for each worker that has imported them

if __name__ == COPY:
    os.environ.update(json.loads(os.environ[VARIABLES]))
    tempfile.tempdir = None
    gc.disable()  # imports make many objects, and no garbage
    try:
        for library in os.environ[PRELOAD].split():
            import_module(library)
    finally:
        gc.freeze()
        gc.enable()
        if os.environ[PRELOAD]:
            Path(__file__).with_name(f"{os.getpid()}{READY}").touch()
