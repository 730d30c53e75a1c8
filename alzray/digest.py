"""Fingerprints of bytes, of files, of values and of source code."""

import ast
import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def content_digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def streamed_digest(path: Path) -> str:
    """The `content_digest` of a file, which may be larger than memory."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: Any) -> str:
    return content_digest(json.dumps(values, sort_keys=True, default=str).encode())[:20]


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
