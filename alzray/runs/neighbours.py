"""Fits that the run folders beside this one have finished, so that sweeps which share a model train it once."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from alzray.errors import InputError
from alzray.plan.fits import Fit
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.runs.store import Store

Neighbours = dict[RunFolder, Manifest]


def neighbours_of(run: RunFolder) -> Neighbours:
    """Finds the user's other runs beside this one. In a folder such as /tmp, anyone could leave a result."""
    neighbours = {}
    for other in run_folders_in(run.store.parent):
        root = other.store.root
        with suppress(InputError, OSError):
            if root != run.store.root and (not run.store.is_local or Path(root).stat().st_uid == os.geteuid()):
                neighbours[other] = other.manifest()
    return neighbours


def neighbour_with(fit: Fit, neighbours: Neighbours) -> RunFolder | None:
    """Finds one that has a fit whole. A key stands for all that decides a result, so that is the same fit."""
    if fit.recipe and fit.recipe.model.own_parts and fit.split.kind == "test":
        return None  # a saved model says where its code lies, and the neighbour's may be another copy
    for other in neighbours:
        folder = other.fit(fit.key)
        with suppress(InputError, OSError):
            if folder.done():
                folder.check(folder.store.files(), needs_model=True)
                return other
    return None


def run_folders_in(parent: Store) -> Iterator[RunFolder]:
    """Yields every folder there, whether or not a sweep wrote it."""
    with suppress(OSError):
        entries = parent.filesystem.get_file_info(fs.FileSelector(parent.root)) if parent.root else []
        for path in sorted(entry.path for entry in entries if not entry.is_file):
            yield RunFolder(Store(parent.filesystem, path))
