"""Fingerprints of values and of source code."""

import ast
import hashlib
import json
from functools import cache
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


def _is_docstring(statement: ast.stmt) -> bool:
    """Tells whether a statement is a bare string, as an attribute's docstring is too."""
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
    return False
