"""Brings the files of earlier releases to today's format as they are loaded. The files themselves stay as they are.

A field that a format only added needs nothing here: it has a default in its record.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy

Json = dict[str, Any]
UNKNOWN_DIGEST = ""  # of a file that a report wrote, and that may have been edited since


def upgrade_manifest(manifest: Json) -> Json:
    """`run.json`."""
    if manifest["format"] < 3:
        manifest.setdefault("baselines_train_on_validation", False)
    task = manifest["task"]
    task.setdefault("kind", "classification")
    task["subjects"] = task.get("subjects") or sum(task["classes"].values())
    return manifest


def upgrade_status(status: Json) -> Json:
    """`status.json`. Format 1 does not say how a command ended."""
    if "stage" not in status and status.get("ended") and status["done"] == status["total"] > 0:
        status["outcome"] = "completed"
    return status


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
    card.setdefault("task", {"kind": "classification", "name": "", "classes": card["classes"]})

    # The logistic encoder's logits did not yet pass by the head.
    recipe = card["model"].get("recipe")
    is_logistic = recipe and not recipe["model"]["network"] and recipe["clinical"]["encoder"] == "logistic"
    if is_logistic and recipe["model"]["fusion"] in ("concat", "mgca"):
        tensors = safetensors.numpy.load(weights)
        tensors.setdefault("model/shortcut", np.zeros((), np.float32))
        weights = safetensors.numpy.save(tensors)
    return json.dumps(card, indent=1), weights
