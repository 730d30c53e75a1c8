"""Fingerprints of values and of source code."""

import ast
import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent.parent
TRAINING_SOURCE = ("clinical/*.py", "models/**/*.py", "training/*.py", "plan/examples.py")


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]


def source_digest(sources: Iterable[str]) -> str:
    """Comments and layout change no result, so they are not part of it."""
    return digest(*(ast.unparse(ast.parse(source)) for source in sources))


@cache
def training_source_digest() -> str:
    files = sorted(file for pattern in TRAINING_SOURCE for file in PACKAGE.glob(pattern))
    return source_digest(file.read_text(encoding="utf-8") for file in files)
