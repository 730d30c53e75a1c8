"""Fingerprints of values and of source code."""

import ast
import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from typing import Any

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]


@cache
def without_documentation(source: str) -> str:
    """Python source without its comments, docstrings and layout."""
    tree = ast.parse(source)
    if "__doc__" not in source:  # code that reads its docstrings, as docopt does, depends on them
        for node in ast.walk(tree):
            if isinstance(node, DOCUMENTED):
                node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return ast.unparse(tree)


@cache
def imported_names(source: str | bytes, package: str = "") -> set[str]:
    """The modules that a source may import, in a function too. `from a import b` gives a and a.b, which may be one."""
    found = set()
    with suppress(SyntaxError, ValueError):  # a compiled module, or a mistake that importing it will report
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Import(names):
                    found |= {alias.name for alias in names}
                case ast.ImportFrom(module, names, level):
                    with suppress(ImportError):
                        base = resolve_name("." * level + (module or ""), package)
                        found |= {base, *(f"{base}.{alias.name}" for alias in names)}
                case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [ast.Constant(str(name)), *_]):
                    if called.endswith(("import_module", "__import__")):
                        found.add(name)
    return found


def _is_docstring(statement: ast.stmt) -> bool:
    """Tells whether a statement is a bare string, as an attribute's docstring is too."""
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
    return False
