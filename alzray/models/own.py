"""A user's own model: found by its import path, fingerprinted by its source, and carried to workers as text."""

import importlib
import importlib.util
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from modulefinder import ModuleFinder
from pathlib import Path

from torch import nn

from alzray.errors import InputError
from alzray.plan.digest import source_digest

_imported: dict[str, str] = {}  # by top-level module: the fingerprint of the version in `sys.modules`


@dataclass(frozen=True)
class OwnCode:
    path: str  # module:Class
    root: Path  # the folder that it is imported from
    files: tuple[tuple[str, str], ...]  # the module and those beside it that it imports: relative path, source

    @classmethod
    def find(cls, path: str, folders: list[Path]) -> "OwnCode":
        module, colon, name = path.partition(":")
        if not (colon and name.isidentifier() and all(part.isidentifier() for part in module.split("."))):
            raise InputError(f"model.network is {path!r}. Write module:Class, as in my_model:Network.")
        top = module.split(".")[0]
        searched = [folder.resolve() for folder in folders]
        roots = [root for root in [*searched, *map(Path, sys.path)] if root.parent != _scratch_folder()]
        root = next((root for root in roots if (root / f"{top}.py").is_file() or (root / top).is_dir()), None)
        if root is None and top not in _imported and (spec := importlib.util.find_spec(top)) and spec.origin:
            root = Path(spec.origin).parents[bool(spec.submodule_search_locations)]  # an editable install
        file = root and next((f for f in _module_files(root, module) if f.is_file()), None)
        if not root or not file:
            places = " or ".join(dict.fromkeys(map(str, searched)))
            raise InputError(f"model.network names the module {module}, which is not in {places}, nor installed.")
        try:
            return cls(path, root, _sources(root, top, file))
        except SyntaxError as error:
            raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None

    @property
    def fingerprint(self) -> str:
        return source_digest(source for _, source in self.files)

    def load(self) -> type[nn.Module]:
        """Import the very source that was fingerprinted, whatever has happened to the files since."""
        module, _, name = self.path.partition(":")
        folder = _scratch_folder() / self.fingerprint
        for relative, source in self.files:
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_text(source, encoding="utf-8")
        for top in {Path(relative).parts[0].removesuffix(".py") for relative, _ in self.files}:
            if _imported.get(top) != self.fingerprint:
                for loaded in [loaded for loaded in sys.modules if loaded.split(".")[0] == top]:
                    del sys.modules[loaded]
            _imported[top] = self.fingerprint
        sys.path[:] = [str(folder), *(entry for entry in sys.path if Path(entry).parent != _scratch_folder())]
        importlib.invalidate_caches()
        network: type[nn.Module] = getattr(importlib.import_module(module), name)
        return network


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="alzray-code-")


def _scratch_folder() -> Path:
    return Path(_scratch().name)


def _module_files(root: Path, module: str) -> tuple[Path, Path]:
    stem = root.joinpath(*module.split("."))
    return stem.with_suffix(".py"), stem / "__init__.py"


def _sources(root: Path, top: str, file: Path) -> tuple[tuple[str, str], ...]:
    files = set((root / top).rglob("*.py")) if (root / top / "__init__.py").is_file() else {file}
    if root.name not in ("site-packages", "dist-packages"):
        finder = ModuleFinder([str(root)], excludes=["alzray"])
        for known in sorted(files):
            try:
                finder.run_script(str(known))
            except ImportError:  # a relative import, whose target is in the package and so already listed
                continue
        found = (getattr(module, "__file__", None) or "" for module in finder.modules.values())
        files |= {Path(name) for name in found if name.endswith(".py")}
    return tuple((str(f.relative_to(root)), importlib.util.decode_source(f.read_bytes())) for f in sorted(files))
