"""Find the parts that a package holds, so that a new backbone, fusion, input or task is one new file."""

import pkgutil
from importlib import import_module
from inspect import getmembers, isclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def classes_in_module(name: str, base: type[T]) -> list[type[T]]:
    """The subclasses of `base` that a module defines, and does not merely import."""
    classes = getmembers(import_module(name), isclass)
    return [one for _, one in classes if one.__module__ == name and issubclass(one, base) and one is not base]


def classes_in_package(name: str, base: type[T]) -> list[type[T]]:
    modules = pkgutil.iter_modules(import_module(name).__path__)
    return [found for module in modules for found in classes_in_module(f"{name}.{module.name}", base)]


def modules_in_folder(package: str, folder: Path) -> dict[str, Path]:
    """The files of a package and of its subpackages, by module name. Nothing is imported."""
    return {
        ".".join([package, *file.relative_to(folder).with_suffix("").parts]).removesuffix(".__init__"): file
        for file in folder.rglob("*.py")
    }
