"""Fits that the run folders beside this one have finished, so that sweeps which share a model train it once."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pyarrow import fs

from alzray.errors import InputError
from alzray.plan.fits import Fit
from alzray.runs.damage import DamagedFileError
from alzray.runs.fit_folder import FitFolder
from alzray.runs.folder import RunFolder
from alzray.runs.records import Manifest
from alzray.runs.store import Store

Packages = dict[str, str]  # the versions that made a run's fits


class Neighbours:
    """A key stands for all that decides a result, so a fit under the same key is the same fit."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run

    def has(self, fit: Fit) -> bool:
        return self._source(fit) is not None

    def take(self, fit: Fit) -> Packages | None:
        """Copy a fit here, so that each folder is whole without the other. Returns None if no neighbour has it."""
        source = self._source(fit)
        if source is None:
            return None
        folder, packages = source
        try:
            folder.copy_to(self.run.fit(fit.key))
        except FileNotFoundError:  # the neighbour is being removed
            return None
        return packages

    def _source(self, fit: Fit) -> tuple[FitFolder, Packages] | None:
        recipe = fit.recipe
        if recipe and fit.split.kind == "test" and recipe.model.own_parts:
            return None  # a saved model says where its code lies, and the neighbour's may be another copy
        needs_votes = bool(recipe and recipe.uses_clinical and recipe.clinical.select)
        for other, manifest in self._others:
            folder = other.fit(fit.key)
            with suppress(DamagedFileError, OSError):
                if folder.done():
                    folder.check(folder.store.files(), needs_votes=needs_votes, needs_model=True)
                    return folder, manifest.packages
        return None

    @property
    def manifests(self) -> list[Manifest]:
        return [manifest for _, manifest in self._others]

    @cached_property
    def _others(self) -> list[tuple[RunFolder, Manifest]]:
        others = []
        for other in run_folders_in(parent_of(self.run)):
            with suppress(InputError, OSError):
                if other.store.root != self.run.store.root and _is_own(other):
                    others.append((other, other.manifest()))
        return others


def parent_of(run: RunFolder) -> Store:
    return Store(run.store.filesystem, posixpath.dirname(run.store.root))


def run_folders_in(parent: Store) -> Iterator[RunFolder]:
    """Every folder there, whether or not a sweep wrote it."""
    with suppress(OSError):
        entries = parent.filesystem.get_file_info(fs.FileSelector(parent.root)) if parent.root else []
        for entry in sorted(entries, key=lambda entry: entry.path):
            if not entry.is_file:
                yield RunFolder(Store(parent.filesystem, entry.path))


def _is_own(other: RunFolder) -> bool:
    """In a folder such as /tmp, anyone could leave a result under a fit's key."""
    return not other.store.is_local or Path(other.store.root).stat().st_uid == os.geteuid()
