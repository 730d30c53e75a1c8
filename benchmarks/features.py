"""Times each feature through the command, through Python, and as the plain script that a user would write instead.

    python benchmarks/features.py [--only FEATURE ...] [--size small|large] [--scratch DIR]

Each time is that of a fresh process, imports included, with empty caches. The ratio is the peer's time over the
command's, so alzray loses below 1. The inputs are invented. They, and the runs that a feature only reads, are made
once and kept in the scratch folder. Two peers need `pip install scikit-survival neuroCombat`.

To add a feature, write a function that makes its inputs and returns a `Row`, and its peer in peers.py.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from shutil import rmtree
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
import peers
import yaml
from PIL import Image
from scipy.ndimage import distance_transform_edt, gaussian_filter, rotate

SCALES = {"small": 1, "large": 10}
SIDE = 176
ALZRAY = [sys.executable, "-m", "alzray"]
SERVED_AT = re.compile(r"Open http://(127\.0\.0\.1:\d+)(/\S+)")


class Row(NamedTuple):
    """One job, three ways. Each starts in an empty folder, so it finds its inputs in `..`."""

    size: str
    command: str  # the arguments of `alzray`
    python: str | None  # what follows `import alzray`, where the API has the feature
    peer: Callable[[], None]  # in peers.py. Its docstring's first line is its name
    remove_first: tuple[Path, ...] = ()  # what the last timing has left among the inputs


# Inputs


def write_yaml(file: Path, content: dict[str, Any]) -> None:
    file.write_text(yaml.safe_dump(content))


def write_table(folder: Path, subjects: int, measures: int = 50, **cohort: Any) -> None:
    """Writes table.csv and cohort.yaml: ten sites, a diagnosis, a time to an event, and measures with a few gaps."""
    rng = np.random.default_rng(0)
    site = rng.integers(10, size=subjects)
    illness = rng.normal(size=subjects)
    values = rng.normal(size=(subjects, measures)) + rng.normal(0, 0.3, (10, measures))[site]
    values = 2.5 + 0.2 * (values - np.outer(illness, rng.uniform(0, 0.3, measures)))
    table = pd.DataFrame(values.round(3), columns=[f"region{n}_thickness" for n in range(measures)])
    onset, last_seen = rng.exponential(10 * np.exp(-illness / 2)), rng.uniform(1, 15, subjects)
    table = table.assign(
        ID=[f"S{n:05}" for n in range(subjects)],
        Age=rng.normal(72 + 2 * illness, 7).round(1),
        Sex=rng.choice(["F", "M"], subjects),
        Site=[f"site{n}" for n in site],
        Diagnosis=np.where(illness + rng.normal(size=subjects) > 0.5, "AD", "NC"),
        years=np.minimum(onset, last_seen).round(2) + 0.01,
        event=(onset < last_seen).astype(int),
    )
    table.loc[rng.random(subjects) < 0.05, "Age"] = np.nan
    table.to_csv(folder / "table.csv", index=False)
    keys = {"table": "table.csv", "images": None, "subject": "ID", "label": "Diagnosis"}
    write_yaml(folder / "cohort.yaml", keys | {"features": ["Age", "*_thickness"]} | cohort)


def write_slices(folder: Path, subjects: int, with_pet: bool = False) -> None:
    """Writes that table with four PNG slices a subject, as large as OASIS-1's. Three in five may have a PET too."""
    images = {"mri": "mri", "pet": {"path": "pet", "optional": True}} if with_pet else "mri"
    write_table(folder, subjects, measures=5, images=images)
    y, x = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    for subject in range(subjects):
        for kind, name in enumerate(["mri", "pet"] if with_pet and subject % 5 < 3 else ["mri"]):
            scan = folder / name / f"S{subject:05}"
            if not scan.exists():
                scan.mkdir(parents=True)
                noise = np.random.default_rng([subject, kind]).normal(size=(peers.SLICES, SIDE // 2, SIDE // 2))
                slices = np.clip(130 + 250 * gaussian_filter(noise, 1).repeat(2, axis=1).repeat(2, axis=2), 1, 255)
                for number, pixels in enumerate((slices * (np.hypot(x, y) < 0.8)).astype(np.uint8)):
                    Image.fromarray(pixels).save(scan / f"{number}.png", compress_level=1)


def write_heads(folder: Path, heads: int) -> None:
    """Writes the MNI template with a scalp, each tilted, unevenly bright and noisy in its own way."""
    from nilearn.datasets import load_mni152_template

    brain = np.pad(load_mni152_template(resolution=1).get_fdata(dtype=np.float32), 10)
    outside = distance_transform_edt(brain == 0)
    head = brain + 0.8 * ((outside > 7) & (outside < 13))
    (folder / "heads").mkdir(exist_ok=True)
    for number in range(heads):
        rng = np.random.default_rng(number)
        voxels = rotate(head, rng.uniform(-10, 10), (1, 2), reshape=False, order=1)
        voxels = voxels * np.linspace(0.9, 1.1, voxels.shape[2]) + abs(rng.normal(0, 0.02, voxels.shape))
        nibabel.save(nibabel.Nifti1Image((500 * voxels).astype(np.int16), np.eye(4)), folder / f"heads/h{number}.nii")


def network(**settings: Any) -> dict[str, Any]:
    """The model and the recipe of `peers.train`."""
    return {
        "task": "all_classes",
        "image": {"size": peers.SIZE},
        "model": {"backbone": "plain_cnn", "fusion": "none"},
        "training": {"epochs": peers.EPOCHS, "lr": peers.RATES[0]},
    } | settings


def estimators(variants: dict[str, Any], **settings: Any) -> dict[str, Any]:
    return {"task": "all_classes", "model": {"backbone": "none"}, "variants": variants} | settings


def tuned_logistic(factor: float = 1) -> dict[str, Any]:
    return {"model.estimator": "logistic", "tune": {"model.options.C": [factor * c for c in peers.PENALTIES]}}


def sweep_row(folder: Path, size: str, sweep: dict[str, Any], peer: Callable[[], None]) -> Row:
    """The row of a sweep on the folder's cohort.yaml."""
    write_yaml(folder / "sweep.yaml", sweep)
    python = "alzray.run_sweep('../sweep.yaml', '..', out='run')"
    return Row(size, "sweep ../sweep.yaml --cohort .. --out run", python, peer)


def keep_run(folder: Path, sweep: dict[str, Any]) -> None:
    """Runs a sweep into `run`, untimed, unless an earlier call has."""
    write_yaml(folder / "sweep.yaml", sweep)
    if not (folder / "run/report.html").exists():
        run([*ALZRAY, "sweep", "sweep.yaml", "--cohort", ".", "--out", "run"], folder)


def keep_long_run(folder: Path, scale: int) -> str:
    """Ten tuned variants for each 1,000 fits, on 200 subjects."""
    write_table(folder, 200, measures=5)
    variants = {f"v{n}": tuned_logistic(1 + n / 128) for n in range(10 * scale)}
    keep_run(folder, estimators(variants, evaluation={"seeds": [0, 1, 2, 3]}))
    return f"{1000 * scale:,} fits"


def keep_model(folder: Path, scale: int) -> str:
    """A refitted logistic regression in `run`, and the peers' in model.joblib."""
    write_table(folder, 2000 * scale)
    keep_run(folder, estimators({"logistic": {"model.estimator": "logistic"}}, evaluation={"test": "open"}))
    peers.save_model(folder)
    return f"{2000 * scale:,} subjects"


def keep_network(folder: Path, scale: int) -> str:
    """A refitted ResNet-18 in `run`, trained on few subjects, and the peers' in model.pt."""
    write_slices(folder, 200 * scale)
    model = {"backbone": "resnet18", "weights": "random", "fusion": "none"}
    training = {"epochs": 1, "fraction": 0.2 / scale}
    keep_run(folder, network(model=model, training=training, evaluation={"folds": 1, "test": "open"}))
    peers.save_network(folder)
    return f"{200 * scale:,} subjects"


# Features. Each gets a folder for its inputs, and 1 or 10.


def cohort_table(folder: Path, scale: int) -> Row:
    write_table(folder, 2000 * scale)
    return Row(f"{2000 * scale:,} subjects", "cohort ..", "alzray.read_cohort('..')", peers.describe_table)


def cohort_images(folder: Path, scale: int) -> Row:
    write_slices(folder, 200 * scale)
    return Row(f"{200 * scale:,} subjects", "cohort ..", "alzray.read_cohort('..')", peers.read_slices)


def prepare(folder: Path, scale: int) -> Row:
    if not (folder / "heads").exists():
        write_heads(folder, scale)
    return Row(f"{scale} heads".replace("1 heads", "1 head"), "prepare ../heads --out prepared", None, peers.prepare)


def tuned_network(folder: Path, scale: int) -> Row:
    write_slices(folder, 200 * scale)
    sweep = network(tune={"training.lr": peers.RATES})
    return sweep_row(folder, f"{200 * scale:,} subjects", sweep, peers.tuned_network)


def two_images(folder: Path, scale: int) -> Row:
    write_slices(folder, 200 * scale, with_pet=True)
    return sweep_row(
        folder, f"{200 * scale:,} subjects", network(evaluation={"image_controls": False}), peers.two_images
    )


def five_classifiers(folder: Path, scale: int) -> Row:
    return five_estimators(folder, scale, "all_classes", peers.five_classifiers)


def five_regressors(folder: Path, scale: int) -> Row:
    return five_estimators(folder, scale, {"predict": "years"}, peers.five_regressors)


def five_estimators(folder: Path, scale: int, task: Any, peer: Callable[[], None]) -> Row:
    write_table(folder, 108 * scale, measures=150)
    names = ["logistic", "svm", "random_forest", "xgboost", "lightgbm"]
    sweep = estimators({name: {"model.estimator": name} for name in names}, task=task, evaluation={"seeds": [0, 1, 2]})
    return sweep_row(folder, f"{108 * scale:,} subjects", sweep, peer)


def tuned_estimators(folder: Path, scale: int) -> Row:
    write_table(folder, 2000 * scale)
    trees = {"model.estimator": "lightgbm", "tune": {"model.options.max_depth": peers.DEPTHS}}
    sweep = estimators({"logistic": tuned_logistic(), "lightgbm": trees})
    return sweep_row(folder, f"{2000 * scale:,} subjects", sweep, peers.nested_search)


def survival(folder: Path, scale: int) -> Row:
    write_table(folder, 2000 * scale)
    sweep = estimators({"cox": {"model.estimator": "cox"}}, task={"time": "years", "event": "event"})
    return sweep_row(folder, f"{2000 * scale:,} subjects", sweep, peers.cox)


def combat(folder: Path, scale: int) -> Row:
    write_table(folder, 2000 * scale, site="Site", volumes=["*_thickness"])
    sweep = estimators({"combat": {"model.estimator": "logistic", "clinical.harmonize": "combat"}})
    return sweep_row(folder, f"{2000 * scale:,} subjects", sweep, peers.combat)


def report(folder: Path, scale: int) -> Row:
    python = "run = alzray.open_run('../run'); run.write_tables('.'); run.write_figure('roc', '.')"
    figures = (folder / "run/figures", folder / "run/tables")
    return Row(keep_long_run(folder, scale), "report ../run", python, peers.report, figures)


def dashboard(folder: Path, scale: int) -> Row:
    return Row(keep_long_run(folder, scale), "dashboard ../run", None, peers.leaderboard)


def predict_estimator(folder: Path, scale: int) -> Row:
    command = "predict ../run --variant logistic --cohort .. --out scores.csv"
    python = "import pandas; alzray.load_model('../run', 'logistic').predict(pandas.read_csv('../table.csv'))"
    return Row(keep_model(folder, scale), command, python, peers.predict_estimator)


def export_estimator(folder: Path, scale: int) -> Row:
    return Row(keep_model(folder, scale), "export ../run --variant logistic --out model", None, peers.export_estimator)


def predict_network(folder: Path, scale: int) -> Row:
    command = "predict ../run --variant model --cohort .. --out scores.csv"
    python = "alzray.load_model('../run', 'model').predict(alzray.read_cohort('..'))"
    return Row(keep_network(folder, scale), command, python, peers.predict_network)


def export_network(folder: Path, scale: int) -> Row:
    return Row(keep_network(folder, scale), "export ../run --variant model --out model", None, peers.export_network)


# Each with the name of its folder of inputs, which features that read one run share.
FEATURES = {
    cohort_table: "table",
    cohort_images: "slices",
    prepare: "heads",
    tuned_network: "slices",
    two_images: "two_images",
    five_classifiers: "five",
    five_regressors: "five",
    tuned_estimators: "tuned",
    survival: "survival",
    combat: "combat",
    report: "long_run",
    dashboard: "long_run",
    predict_estimator: "estimator",
    export_estimator: "estimator",
    predict_network: "network",
    export_network: "network",
}


# Timing


def run(command: list[str], folder: Path) -> None:
    """Runs a command to its end, or a dashboard until it has served its page."""
    private = {"ALZRAY_CACHE": str(folder / "cache"), "ALZRAY_DATA": str(folder / "state")}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    lines = []
    with subprocess.Popen(command, cwd=folder, env=os.environ | private, **output) as process:
        for line in process.stdout:
            lines.append(line)
            if served := SERVED_AT.match(line):
                connection = HTTPConnection(served[1])
                connection.request("GET", served[2])
                status = connection.getresponse().status
                process.terminate()
                if status == 200:
                    return
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{''.join(lines[-20:])}")


def seconds(command: list[str], inputs: Path, row: Row) -> float:
    """Times a command in an empty folder among the inputs. NaN if it fails, so that the other rows still run."""
    for path in (*row.remove_first, *inputs.glob("*.sides.json")):
        if path.is_dir():
            rmtree(path)
        path.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs) as folder:
        started = time.perf_counter()
        try:
            run(command, Path(folder))
        except RuntimeError as error:
            print(error, file=sys.stderr)
            return np.nan
        return time.perf_counter() - started


def timed_cells(row: Row, inputs: Path) -> list[str]:
    timed = partial(seconds, inputs=inputs, row=row)
    command = timed([*ALZRAY, *row.command.split()])
    python = f"{timed([sys.executable, '-c', f'import alzray; {row.python}']):.1f} s" if row.python else "–"
    peer = timed([sys.executable, peers.__file__, row.peer.__name__])
    peer_name = row.peer.__doc__.splitlines()[0].removesuffix(".")
    return [row.size, f"{command:.1f} s", python, peer_name, f"{peer:.1f} s", f"{peer / command:.2f}"]


def main() -> None:
    features = {feature.__name__: feature for feature in FEATURES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=features, default=list(features))
    parser.add_argument("--size", choices=SCALES, help="By default, both.")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "alzray-features"))
    parser.add_argument("--inputs-only", action="store_true", help="Make what is kept, and time nothing.")
    options = parser.parse_args()

    print("| Feature | Size | Command | Python | Peer | Its time | Ratio |")
    print("| --- | --- | ---: | ---: | --- | ---: | ---: |")
    for name in options.only:
        for size in [options.size] if options.size else SCALES:
            inputs = options.scratch.resolve() / f"{FEATURES[features[name]]}-{size}"
            inputs.mkdir(parents=True, exist_ok=True)
            row = features[name](inputs, SCALES[size])
            if not options.inputs_only:
                print("|", " | ".join([name, *timed_cells(row, inputs)]), "|", flush=True)


if __name__ == "__main__":
    main()
