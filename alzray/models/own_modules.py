"""Which modules are the user's own: all that their parts import, but Python's and the installed ones."""

import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from alzray.digest import imported_names
from alzray.discovery import modules_in_folder
from alzray.models.own_copy import COPIES

# alzray runs on these itself, so even a checkout of one cannot be swapped for a copy.
LIBRARIES = ("alzray", "numpy", "ray", "timm", "torch", "torchvision", "transformers")
INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def search_path(folders: Sequence[Path]) -> list[Path]:
    """Some folders, and then sys.path without the copies of the user's files."""
    entries = (entry.resolve() for entry in [*folders, *map(Path, sys.path)])
    return [entry for entry in entries if not entry.is_relative_to(COPIES.folder)]


def module_file(name: str, search: Sequence[Path]) -> Path | None:
    """The file that `import name` would run. None for a built-in module, and for a package without an __init__.py."""
    spec = _locate(name, search)
    if spec and spec.origin and spec.has_location and Path(spec.origin).is_file():
        return Path(spec.origin)
    return None


def is_own(top: str, search: Sequence[Path]) -> bool:
    """Whether a top-level module exists, and neither Python nor pip nor conda put it there."""
    spec = _locate(top, search)
    if top in LIBRARIES or not spec or not (spec.has_location or spec.submodule_search_locations):
        return False
    return not any(_is_installed(Path(place)) for place in spec.submodule_search_locations or [str(spec.origin)])


def is_installed(path: str, folders: Sequence[Path]) -> bool:
    """Whether `module:name` lies in a package that pip or conda installed."""
    top = path.partition(":")[0].partition(".")[0]
    search = search_path(folders)
    return bool(_locate(top, search)) and not is_own(top, search)


def own_modules(module: str, scripts: Sequence[Path], search: Sequence[Path]) -> dict[str, Path]:
    """The files of a part's module, of all its package, and of the user's modules that they or `scripts` import."""
    top = module.partition(".")[0]
    waiting = {module}
    init = module_file(top, search)
    if init and init.stem == "__init__":
        waiting |= modules_in_folder(top, init.parent).keys()
    for script in scripts:
        waiting.update(imported_names(script.read_bytes()))
        if script.parent in search:
            waiting.add(script.stem)

    files = {}
    seen = {""}
    while waiting:
        name = waiting.pop()
        seen.add(name)
        first = name.partition(".")[0]
        if first == top or (first and is_own(first, search)):  # the part's package counts even where it is installed
            parent = name.rpartition(".")[0]
            waiting.add(parent)
            file = module_file(name, search)
            if file:
                files[name] = file
                waiting.update(imported_names(file.read_bytes(), name if file.stem == "__init__" else parent))
        waiting -= seen
    return files


def _locate(name: str, search: Sequence[Path]) -> ModuleSpec | None:
    """Where `import name` would lead with `search` as sys.path. Nothing is imported."""
    top, *below = name.split(".")
    # The finders after PathFinder are those of editable installs.
    folders = [str(folder) for folder in search]
    specs = (one.find_spec(top, folders if one is PathFinder else None) for one in sys.meta_path if one is not COPIES)
    spec = min(filter(None, specs), key=lambda spec: not spec.origin, default=None)
    for part in below:
        if not spec or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _is_installed(place: Path) -> bool:
    if INSTALL_FOLDERS.intersection(place.parts) or place.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve()):
        return True
    records = place.parent.glob("*.dist-info/RECORD")  # as `pip install --target` leaves them
    lines = (line for record in records for line in record.read_text(encoding="utf-8").splitlines())
    return any(line.startswith((f"{place.name}/", f"{place.name},")) for line in lines)
