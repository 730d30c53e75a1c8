"""Brings the files of earlier releases to today's format as they are loaded. The files themselves stay as they are.

A field that a format only added needs nothing here: it has a default in its record.
"""

import ast
import json
from contextlib import suppress
from modulefinder import ModuleFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import safetensors.numpy

from alzray.cohort.cohort import traits_of
from alzray.digest import digest
from alzray.errors import InputError
from alzray.runs.records import FEWEST_SHARING, CohortRecord

if TYPE_CHECKING:
    from alzray.clinical.table import Column

Json = dict[str, Any]
UNKNOWN_DIGEST = ""  # of a file that a report wrote, and that may have been edited since
TRAINING_SHARE = 0.8  # the usual share of a cohort
SURELY_SEVERAL = 0.1  # a share of the scans that is more than two subjects'


def upgrade_manifest(manifest: Json) -> Json:
    """`run.json`."""
    if manifest["format"] < 3:
        manifest.setdefault("baselines_train_on_validation", False)
    task = manifest["task"]
    _upgrade_task(task)
    task["subjects"] = task.get("subjects") or sum(task["classes"].values())
    return manifest


def _upgrade_task(task: Json) -> None:
    """Format 1 has only classification, and does not say what its classes group."""
    task.setdefault("kind", "classification")
    task["groups"] = task.get("groups") or {name: [name] for name in task["classes"]}


def upgrade_status(status: Json) -> Json:
    """`status.json`. Format 1 does not say how a command ended."""
    if "stage" not in status and status.get("ended") and status["done"] == status["total"] > 0:
        status["outcome"] = "completed"
    return status


def upgrade_subjects(subjects: pd.DataFrame) -> list[Json]:
    """The subjects of `people/sides.json`. Format 1 lacks that file, and knows only its own subjects, by name."""
    rows = subjects[["subject", "test", "age", "sex", "label"]].to_numpy()
    return [{"names": [name], "test": test, "traits": traits_of(*traits)} for name, test, *traits in rows]


def upgrade_written_files(written: Json) -> Json:
    """`tables/.written.json`. Format 1 lists the tables' names, and no digests."""
    if "tables" in written:
        tables = [f"tables/{name}.{suffix}" for name in written["tables"] for suffix in ("csv", "md", "tex")]
        figures = [f"figures/{name}.{suffix}" for name in written["captions"] for suffix in ("png", "pdf")]
        written["files"] = dict.fromkeys([*tables, *figures, "tables/methods.md"], UNKNOWN_DIGEST)
    return written


def upgrade_model(description: str, weights: bytes) -> tuple[str, bytes]:
    """`model.json` and `model.safetensors`. The models of format 1 are all classifiers."""
    card = json.loads(description)
    if card.get("format") != 1:
        return description, weights
    _upgrade_task(card.setdefault("task", {"name": "", "classes": card["classes"]}))

    # The logistic encoder's logits did not yet pass by the head.
    recipe = card["model"].get("recipe")
    is_logistic = recipe and not recipe["model"]["network"] and recipe["clinical"]["encoder"] == "logistic"
    if is_logistic and recipe["model"]["fusion"] in ("concat", "mgca"):
        tensors = safetensors.numpy.load(weights)
        tensors.setdefault("model/shortcut", np.zeros((), np.float32))
        weights = safetensors.numpy.save(tensors)
    return json.dumps(card, indent=1), weights


def common_values_of_format_2(column: "Column", cohort: CohortRecord) -> tuple[str, ...]:
    """The categories that several subjects share. Formats 1 and 2 know only their shares of a model's scans."""
    if not column.categories or not any(column.scale):
        return ()
    shares = (1 - column.mean[0], column.mean[0]) if len(column.categories) == 2 else column.mean
    if cohort.scans > cohort.people and min(shares) < SURELY_SEVERAL:
        raise InputError(f"an older alzray did not count the subjects with each {column.feature.name}. Sweep again")
    counts = (round(share * TRAINING_SHARE * cohort.people) for share in shares)
    return tuple(name for name, count in zip(column.categories, counts, strict=True) if count >= FEWEST_SHARING)


def code_fingerprint_of_format_1(module: str, file: Path, root: Path) -> str:
    """The one fingerprint that its model.json has of a user's module, its package and the modules beside it."""
    package = root / module.partition(".")[0]
    files = set(package.rglob("*.py")) if (package / "__init__.py").is_file() else {file}
    finder = ModuleFinder([str(root)], excludes=["alzray"])
    try:
        if root.name not in ("site-packages", "dist-packages"):
            for known in files:
                with suppress(ImportError):  # a relative import, whose target is in the package and so already listed
                    finder.run_script(str(known))
        found = (str(getattr(imported, "__file__", None)) for imported in finder.modules.values())
        files |= {Path(name) for name in found if name.endswith(".py")}
        return digest(*(ast.unparse(ast.parse(one.read_bytes())) for one in sorted(files)))
    except SyntaxError:
        return ""
