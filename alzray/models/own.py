"""A user's own model: found by its import path, fingerprinted by its code and data, and carried to workers."""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from os.path import normpath
from pathlib import Path

import numpy as np
from torch import nn

from alzray.digest import digest, without_documentation
from alzray.errors import InputError
from alzray.models.own_copy import COPIES, unimport
from alzray.models.own_modules import file_of, is_own, locate, modules_beside, own_modules
from alzray.models.own_reads import noting_reads


@dataclass(frozen=True, eq=False)
class OwnCode:
    path: str  # module:Class
    root: Path  # the folder that it is imported from
    modules: dict[str, Path]  # the user's own that it imports, and itself
    listed: tuple[Path, ...]  # the files and folders of `model.files`
    contents: dict[Path, np.ndarray]  # each file's bytes; as arrays, large ones reach each node only once
    search: tuple[Path, ...] | None  # where modules were looked for; None for a model saved by 0.1.0

    @classmethod
    def find(cls, path: str, folders: Sequence[Path], files: Sequence[str] = ()) -> "OwnCode":
        """Read a model's code and data.

        Args:
            path: `module:Class`.
            folders: Where to look for the module before `sys.path`.
            files: Its data files and folders, relative to the first of `folders`, the module or the current folder.

        Example:
            `OwnCode.find("gated:Gated", [Path("sweeps")], ["prior.npy"]).load()` is the class.
        """
        file, root = _module_file(path, folders)
        listed = tuple(_listed(name, [folders[0].resolve(), file.parent, Path.cwd()]) for name in files)
        return cls.read(path, root, listed)

    @classmethod
    def find_again(cls, path: str, folders: Sequence[Path], listed: Sequence[str]) -> "OwnCode":
        """The same for a saved model, whose data files are relative to `root` or absolute."""
        root = _module_file(path, folders)[1]
        return cls.read(path, root, tuple(_listed(name, [root]) for name in listed))

    @classmethod
    def find_as_released(cls, path: str, folders: Sequence[Path], fingerprint: str) -> "OwnCode | None":
        """The same for a model saved by 0.1.0. None if the files are not those that have this fingerprint."""
        file, root = _module_file(path, folders)
        with suppress(SyntaxError):
            modules = modules_beside(path.partition(":")[0], file, root)
            code = cls(path, root, modules, (), {file: _read(file) for file in modules.values()}, None)
            if digest(*(ast.unparse(ast.parse(code._source(file))) for file in modules.values())) == fingerprint:
                return code
        return None

    @classmethod
    def read(cls, path: str, root: Path, listed: tuple[Path, ...]) -> "OwnCode":
        data = {file: _read(file) for entry in listed for file in _files_in(entry)}
        scripts = [file for file in data if file.suffix == ".py"]
        search = _distinct([root, *_system_path(), Path.cwd()])
        while True:
            modules = own_modules(path.partition(":")[0], scripts, search)
            code = cls(path, root, modules, listed, data | {file: _read(file) for file in modules.values()}, search)
            longer = code._search_after_import(search)
            if set(longer) <= set(search):
                return code
            search = _distinct([*longer, *search])

    @cached_property
    def digests(self) -> tuple[tuple[str, str], ...]:
        """Each module's and data file's name and fingerprint. Where they lie is no part of it."""
        data = [(str(file.relative_to(entry.parent)), file) for entry in self.listed for file in self._inside(entry)]
        return tuple((name, self._digest(file)) for name, file in [*self.modules.items(), *data])

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.digests)

    @property
    def sources(self) -> list[str]:
        return [self._source(file) for file in self.modules.values() if file.suffix == ".py"]

    def load(self) -> type[nn.Module]:
        """Import the very files that were fingerprinted, whatever has happened to them since."""
        module, _, name = self.path.partition(":")
        COPIES.install(digest(self.fingerprint, sorted(self.contents)), self.contents, self.modules)
        network: type[nn.Module] = getattr(importlib.import_module(module), name)
        return network

    @contextmanager
    def refusing_exit(self) -> Iterator[None]:
        """Around the user's code, which must not end the command, least of all with status 0."""
        try:
            yield
        except SystemExit as stop:
            raise InputError(
                f"{self.path} called sys.exit({stop.code!r}). "
                'Put code that is meant for a script under `if __name__ == "__main__":`.'
            ) from None

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Around a first use. It raises InputError for any error, and for a module or file outside the fingerprint."""
        imported = set(sys.modules)
        try:
            with self.refusing_exit(), noting_reads() as read:
                yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.path} does not run. {_cause(error)}") from None
        finally:
            unseen = sorted(name for name in set(sys.modules) - imported if self._is_unseen(name))
            unimport(unseen)
        if unseen:
            raise InputError(
                f"{self.path} imports {unseen[0]} by a name that it computes, so an edit there would go unnoticed. "
                f"Add `import {unseen[0]}` to it, or list the module in model.files."
            )
        unlisted = sorted(read - {file.resolve() for file in self.contents})
        if unlisted and self.search is not None:
            raise InputError(
                f"{self.path} reads {unlisted[0]}, and an edit there would go unnoticed. List it in model.files."
            )

    def _is_unseen(self, name: str) -> bool:
        if self.search is None or "." in name or name in COPIES.tops:
            return False
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        return Path(file).resolve() == _resolved(name, self.search) and is_own(name, self.search)

    def _search_after_import(self, search: tuple[Path, ...]) -> tuple[Path, ...]:
        """Research code often extends sys.path before an import, and only running it shows with what."""
        if not any(b"sys.path" in self.contents[file].tobytes() for file in self.modules.values()):
            return search
        before = list(sys.path)
        sys.path[:] = map(str, search)
        try:
            with suppress(InputError), self.checked():  # it may well fail, while its imports are not all copied
                self.load()
            return _distinct([COPIES.original(Path(entry).resolve()) for entry in sys.path])
        finally:
            # What a library added on its first import has to stay.
            added = [entry for entry in sys.path if entry not in before and Path(entry) not in search]
            sys.path[:] = before + added
            COPIES.forget()

    def _inside(self, entry: Path) -> list[Path]:
        return sorted(file for file in self.contents if file.is_relative_to(entry))

    def _source(self, file: Path) -> str:
        return importlib.util.decode_source(self.contents[file].tobytes())

    def _digest(self, file: Path) -> str:
        if file.suffix == ".py":
            with suppress(SyntaxError, ValueError):
                return digest(without_documentation(self._source(file)))
        return hashlib.sha256(self.contents[file].data).hexdigest()[:20]


def is_installed(path: str, folders: Sequence[Path]) -> bool:
    """Whether `module:Class` lies in a package that pip or conda installed."""
    top = path.partition(":")[0].partition(".")[0]
    search = [*(folder.resolve() for folder in folders), *_system_path()]
    return locate(top, search) is not None and not is_own(top, search)


def _module_file(path: str, folders: Sequence[Path]) -> tuple[Path, Path]:
    """The module's file, and the folder that it is imported from."""
    module, colon, name = path.partition(":")
    if not (colon and name.isidentifier() and all(part.isidentifier() for part in module.split("."))):
        raise InputError(f"model.network is {path!r}. Write module:Class, as in my_model:Network.")
    COPIES.forget()
    importlib.invalidate_caches()
    searched = _distinct([folder.resolve() for folder in folders])
    file = file_of(locate(module, [*searched, *_system_path()]))
    if not file:
        places = " or ".join(map(str, searched))
        raise InputError(f"{path} names the module {module}, which is not in {places}, nor installed.")
    return file, file.parents[module.count(".") + (file.stem == "__init__")]


def _resolved(name: str, search: Sequence[Path]) -> Path | None:
    file = file_of(locate(name, search))
    return file and file.resolve()


def _system_path() -> list[Path]:
    entries = (Path(entry).resolve() for entry in sys.path)
    return [entry for entry in entries if not entry.is_relative_to(COPIES.folder)]


def _distinct(folders: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(folders))


def _listed(name: str, folders: Sequence[Path]) -> Path:
    places = _distinct([Path(normpath(folder / Path(name).expanduser())) for folder in folders])
    for place in places:
        if place.exists():
            return place
    raise InputError(f"model.files needs {' or '.join(map(str, places))}, which does not exist.")


def _files_in(entry: Path) -> list[Path]:
    if entry.is_file():
        return [entry]
    files = (file for file in entry.rglob("*") if file.is_file())
    return [f for f in files if not any(part.startswith((".", "__pycache__")) for part in f.relative_to(entry).parts)]


def _read(file: Path) -> np.ndarray:
    return np.frombuffer(file.read_bytes(), dtype=np.uint8)


def _cause(error: Exception) -> str:
    """With the user's paths in place of the copy's."""
    text = f"{error.filename}, line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else str(error)
    text, from_copy = re.subn(rf"{re.escape(str(COPIES.folder))}/\w+", "", " ".join(text.split()))
    cause = f"{type(error).__name__}: {text[:300]}"
    if from_copy and isinstance(error, OSError):
        return f"{cause}. The model runs from a copy of its files: list those that it reads in model.files."
    return cause
