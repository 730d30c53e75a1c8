"""A fingerprint of the source code that a fit runs: some modules, and all that they import of the training code."""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from textwrap import dedent

from alzray.config.recipe import Recipe
from alzray.digest import digest, without_documentation
from alzray.errors import InputError

PACKAGE = Path(__file__).parents[1]
# What the other packages give a fit, such as its settings, subjects and slices, is in its key by content.
TRAINING_PACKAGES = ("clinical", "inputs", "models", "tasks", "training")
FROM_TIMM = "alzray.models.backbones.from_timm"
# A fit imports these, but they only score it or report on it.
OBSERVERS = {
    "alzray.models.description",
    "alzray.tasks.audit.classes",
    "alzray.tasks.audit.numbers",
    "alzray.tasks.audit.scores",
    "alzray.tasks.metric_info",
    "alzray.tasks.metrics",
    "alzray.tasks.regression_metrics",
    "alzray.training.events",
    "alzray.training.faults",
    "alzray.training.heartbeat",
}
RUN_ESTIMATOR = "alzray.training.run_estimator"  # a worker imports it for estimators alone


def code_digest(modules: Iterable[str]) -> str:
    """Comments, docstrings and layout change no result, so they are not part of it."""
    code = {}
    waiting = set(modules)
    while waiting:
        name = waiting.pop()
        if name not in code and name not in OBSERVERS and (source := _source(name)):
            code[name] = without_documentation(source)
            waiting.update(_imports(source) - {RUN_ESTIMATOR})
    return digest(code, _meaning_of_settings())


def modules_of(recipe: Recipe | None) -> list[str]:
    """Where a fit starts, and the parts that it loads by name. Its task and inputs are added by those who know them."""
    if recipe is None:
        return ["alzray.training.baselines"]
    modules = ["alzray.training.input_builder", "alzray.training.shared_device"]
    if recipe.model.estimator:
        modules += [RUN_ESTIMATOR, f"alzray.models.estimators.{recipe.model.estimator}"]
    if not recipe.model.network:
        modules += [backbone_module(recipe.model.backbone), f"alzray.models.fusions.{recipe.model.fusion}"]
    return modules


def modules_borrowed_by(own_sources: Iterable[str]) -> list[str]:
    """All of the training code, if the user's imports alzray at all: it may load any part of it by name."""
    if any(re.search(r"^\s*(from|import) alzray\b", source, re.MULTILINE) for source in own_sources):
        return list(_sources_at_first_use())
    return []


def backbone_module(backbone: str) -> str:
    own = f"alzray.models.backbones.{backbone}"
    return own if _source(own) else FROM_TIMM


def refuse_edited_source() -> None:
    """In a notebook, this process would keep the old code and its keys while new workers ran the new."""
    _meaning_of_settings()  # read now, while the file is what this process imported
    before = _sources_at_first_use()
    for name, source in _present_sources().items():
        if name in before and source != before[name] and _differ(source, before[name]):
            raise InputError(f"The training code in {PACKAGE} has changed since this process used it. Restart Python.")
        before.setdefault(name, source)


@cache
def _meaning_of_settings() -> list[str]:
    """The properties, such as `uses_text`, by which the training code reads a recipe."""
    classes = [Recipe, *(type(section) for _, section in Recipe())]
    properties = (member for one in classes for member in vars(one).values() if isinstance(member, property))
    return [without_documentation(dedent(inspect.getsource(one.fget))) for one in properties if one.fget]


def _differ(source: str, other: str) -> bool:
    return without_documentation(source) != without_documentation(other)


def _source(module: str) -> str | None:
    if module in (sources := _sources_at_first_use()):
        return sources[module]
    # A part may lie in another folder that was added to its package's path.
    is_training_code = module.startswith(tuple(f"alzray.{package}." for package in TRAINING_PACKAGES))
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).read_text(encoding="utf-8") if is_training_code and file else None


@cache
def _sources_at_first_use() -> dict[str, str]:
    return _present_sources()


def _present_sources() -> dict[str, str]:
    sources = {}
    for package in TRAINING_PACKAGES:
        for file in (PACKAGE / package).rglob("*.py"):
            name = ".".join(["alzray", *file.relative_to(PACKAGE).with_suffix("").parts])
            sources[name.removesuffix(".__init__")] = file.read_text(encoding="utf-8")
    return sources


@cache
def _imports(source: str) -> frozenset[str]:
    return frozenset(name for node in ast.walk(ast.parse(source)) for name in _imported_by(node))


def _imported_by(node: ast.AST) -> Iterator[str]:
    """alzray has no relative import, which ruff holds."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
