"""Run folders with simulated predictions, written through the product's own writers."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import softmax

from alzray.cohort.cohort import Feature
from alzray.config.recipe import Recipe
from alzray.config.sweep import Evaluation, TableSettings
from alzray.runs.folder import RunFolder
from alzray.runs.records import (
    CohortRecord,
    Done,
    Epoch,
    Failure,
    FitRecord,
    FlowStep,
    Manifest,
    TaskRecord,
    VariantRecord,
)

SLICES = 3
FEATURES = (
    Feature("Age", "age", unit="years"),
    Feature("M/F", "sex", "category"),
    Feature("MMSE", "MMSE", cognitive=True),
    Feature("nWBV", "brain volume", volume=True),
)
IMAGE_ONLY = {"model": {"fusion": "none"}}


@dataclass(frozen=True)
class Simulated:
    """A variant whose predictions separate the classes by `skill` standard deviations."""

    skill: float
    kind: str = "model"
    settings: dict = field(default_factory=dict)
    label: str = ""
    note: str = ""
    selected: bool = False
    state: str = "complete"  # or "one failed", "not run", "no refit"


BASELINES = {
    "majority": Simulated(0, "baseline", label="Majority class"),
    "clinical_only": Simulated(1.2, "baseline", label="Clinical only"),
}
MODELS = {
    "full": Simulated(2.2, settings={"clinical": {"select": 3}}, label="Whole model"),
    "image_only": Simulated(0.5, settings=IMAGE_ONLY, label="ResNet-18"),
}


def simulate_run(
    path,
    variants=MODELS | BASELINES,
    *,
    classes=None,
    evaluation=None,
    tables=None,
    external=False,
    dataset="oasis1",
    task="three_class",
    **manifest_fields,
):
    classes = classes or {"NC": 60, "MCI": 40, "AD": 25}
    evaluation = Evaluation(**{"folds": 3, "test": "open"} | (evaluation or {}))
    subjects = _subjects(classes, "OAS")
    subjects["test"] = subjects.groupby("label").cumcount() % 5 == 1
    splits = _splits(subjects, evaluation)
    places = splits[["seed", "split", "fold"]].drop_duplicates()
    places = places[(places.split == "cv") | (evaluation.test == "open")]
    models = [name for name, variant in variants.items() if variant.kind == "model"]
    tables = tables or {"results": {"title": "All variants", "rows": models, "against": models[0]}}
    outside = _subjects(external if isinstance(external, dict) else dict.fromkeys(classes, 12), "EXT")
    manifest = Manifest(
        **{"sweep": "simulated", "quick": False, "protocol": "strict"} | manifest_fields,
        evaluation=evaluation,
        task=TaskRecord(
            kind="classification",
            name=task,
            classes=classes,
            groups={name: [name] for name in classes},
            small=[name for name, size in classes.items() if size < 5],
            subjects=sum(classes.values()),
        ),
        cohort=_cohort("Study A", dataset, len(subjects)),
        external=_cohort("Study B", None, len(outside)) if external else None,
        test_fingerprint="0" * 16,
        variants={name: _record(name, variant, places) for name, variant in variants.items()},
        tables={name: TableSettings(**table) for name, table in tables.items()},
    )
    run = RunFolder.at(path)
    run.manifest_file.write(manifest.model_dump_json())
    run.splits_file.write_table(splits)
    run.subject_table.write_table(subjects)
    scored = splits[splits.role == "score"].merge(subjects).groupby(["seed", "split", "fold"])
    for name, variant in variants.items():
        for index, fit in enumerate(manifest.variants[name].fits):
            if variant.state == "one failed" and index == 1:
                run.fit(fit.key).write_failure(Failure(cause="the loss diverged"))
            elif variant.state != "not run" and (variant.state, fit.split) != ("no refit", "test"):
                _finish(run, name, variant, fit, scored.get_group((fit.seed, fit.split, fit.fold)), classes)
                if external and fit.split == "test":
                    run.fit(fit.key).external("Study B").write_table(_slices(outside, variant, classes, fit.key))
    run.write_predictions(manifest)
    return run


def _subjects(classes, prefix):
    generator = np.random.default_rng(0)
    labels = np.repeat(list(classes), list(classes.values()))
    return pd.DataFrame(
        {
            "subject": [f"{prefix}_{index:04d}" for index in range(len(labels))],
            "label": labels,
            "age": generator.normal(75, 8, len(labels)).round(),
            "sex": generator.choice(["F", "M"], len(labels)),
            "site": ["Tiny", *generator.choice(["North", "South"], len(labels) - 1)],
        }
    )


def _splits(subjects, evaluation):
    parts = []
    for seed in evaluation.seeds:
        pool = subjects[~subjects.test].sample(frac=1, random_state=seed).sort_values("label", kind="stable")
        for fold in range(evaluation.folds if evaluation.folds > 1 else 0):
            roles = np.where(np.arange(len(pool)) % evaluation.folds == fold, "score", "train")
            parts.append(pool.assign(seed=seed, split="cv", fold=fold, role=roles))
        parts.append(subjects.assign(seed=seed, split="test", fold=0, role=np.where(subjects.test, "score", "train")))
    return pd.concat(parts, ignore_index=True)[["seed", "split", "fold", "subject", "role"]]


def _cohort(name, dataset, size):
    flow = (
        FlowStep(text="in the table", count=size + 20, unit="rows"),
        FlowStep(text="no rating", count=20, unit="rows", left_out=True),
        FlowStep(text="in the analysis", count=size, unit="people"),
    )
    sizes = {"people": size, "scans": size, "slices": SLICES * size}
    return CohortRecord(name=name, dataset=dataset, fingerprint=name, features=FEATURES, flow=flow, **sizes)


def _record(name, variant, places):
    fits = [
        FitRecord(key=hashlib.sha1(f"{name}{variant.skill}{place}".encode()).hexdigest()[:16], **place)
        for place in places.to_dict("records")
    ]
    blind = name == "majority" or variant.settings.get("model") == IMAGE_ONLY["model"]
    return VariantRecord(
        label=variant.label or name,
        kind=variant.kind,
        recipe=None if variant.kind == "baseline" else Recipe(**variant.settings),
        note=variant.note,
        features=[] if blind else [feature.name for feature in FEATURES],
        fits=fits,
        selected=variant.selected,
    )


def _slices(subjects, variant, classes, key):
    generator = np.random.default_rng(int(key, 16))
    truth = np.eye(len(classes))[pd.Index(list(classes)).get_indexer(subjects.label)]
    evidence = np.repeat(variant.skill * truth + generator.normal(size=truth.shape), SLICES, axis=0)
    evidence += generator.normal(0, 0.5, evidence.shape)
    probabilities = softmax(variant.skill * evidence + np.log(list(classes.values())), axis=1)
    rows = subjects.loc[subjects.index.repeat(SLICES), ["subject", "label"]].reset_index(drop=True)
    rows = rows.assign(scan=rows.subject + "_MR1", slice=rows.index % SLICES)
    return rows.join(pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes]))


def _finish(run, name, variant, fit, subjects, classes):
    generator = np.random.default_rng(int(fit.key, 16))
    has_epochs = variant.kind != "baseline" and "estimator" not in variant.settings.get("model", {})
    epochs = int(generator.integers(6, 10)) if has_epochs else 0
    history = tuple(
        Epoch(
            epoch=epoch,
            train_loss=1 / epoch**0.5,
            train_accuracy=1 - 0.5 / epoch,
            stop_loss=0.6 + 0.01 * (epoch - 5) ** 2 + generator.normal(0, 0.03) if fit.split == "cv" else None,
        )
        for epoch in range(1, epochs + 1)
    )
    votes = None
    if variant.settings.get("clinical", {}).get("select"):
        shares = generator.dirichlet([8, 3, 20, 12])
        votes = pd.DataFrame({"feature": [f.name for f in FEATURES], "vote": shares, "kept": shares > shares.min()})
    size = {"best_epoch": 5, "seconds": 12, "parameters": 11_200_000, "flops": 3_570_000_000} if epochs else {}
    done = Done(split=fit.split, configuration=name, epochs=epochs, **size)
    run.fit(fit.key).finish(done, _slices(subjects, variant, classes, fit.key), history, votes)
