"""Small cohorts and sweeps on disk, and the command as a user runs it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from alzray.cohort.synthetic import synthetic_cohort

ROOT = Path(__file__).parents[1]
SWEEPS = ROOT / "sweeps"
OFFLINE = {"HF_HUB_OFFLINE": "1"}
TINY = {
    "image": {"size": 32},
    "model": {"backbone": "plain_cnn", "weights": "random"},
    "clinical": {"text_model": "random"},
    "training": {"epochs": 2, "lr": 3e-3, "batch_size": 16},
    "evaluation": {"folds": 2, "test": "open", "image_controls": False},
}
STILL = {"horizontal_flip": False, "rotation": 0, "intensity": 0}
# A model of the user's that does what the test's files tell it to.
PUPPET = """
import os, pathlib, time
import torch

class Network(torch.nn.Module):
    def __init__(self, shape, folder, fate=""):
        super().__init__()
        self.folder, self.fate, self.steps = pathlib.Path(folder), fate, 0
        self.head = torch.nn.LazyLinear(shape.classes)

    def forward(self, images, clinical):
        if self.training and len(images) > 2:  # the try-out before any fit has two samples
            self.steps += 1
            with (self.folder / f"steps-{self.fate}").open("a") as steps:
                steps.write(".")
            if "WORLD_SIZE" in os.environ:
                (self.folder / "rank-{RANK}-{LOCAL_RANK}-of-{WORLD_SIZE}".format_map(os.environ)).touch()
            if (self.folder / "slow").exists():
                time.sleep(0.3)
            if self.fate == "raises":
                raise ValueError("a bug of my own")
            if self.fate == "leaks" and self.steps == 1:
                torch.leaked = torch.ones(2**29)
            if self.fate == "lives" and hasattr(torch, "leaked"):
                raise MemoryError
            with (self.folder / f"processes-{self.fate}").open("a") as processes:
                print(os.getpid(), file=processes)
            if self.fate == "dies" and self.steps == 5 and not (self.folder / "died").exists():
                (self.folder / "died").touch()
                os._exit(1)
        return self.head(torch.cat([images.flatten(1), clinical], 1))
"""


def write_sweep(folder, name="tiny", **sections):
    """A sweep of seconds. Sections such as `training={...}` are laid over TINY's."""
    content = TINY | {key: TINY[key] | value if key in TINY else value for key, value in sections.items()}
    path = Path(folder) / f"{name}.yaml"
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def puppet_sweep(folder, cohort, **sections):
    (folder / "puppet.py").write_text(PUPPET)
    model = {"network": "puppet:Network", "options": {"folder": str(folder)}}
    return write_sweep(folder, cohort=str(cohort), model=model, augmentation=STILL, **sections)


def write_cohort(folder, subjects=70, seed=0, prefix="S", edit=lambda table: table):
    """The synthetic cohort as a table and PNG files."""
    folder, cohort = Path(folder), synthetic_cohort(subjects, slices=2, side=48, seed=seed)
    names, rng = cohort.scans["scan"].str.replace("S", prefix), np.random.default_rng(seed)
    for name, scan in zip(names, cohort.scans.itertuples(), strict=True):
        (folder / "slices" / name).mkdir(parents=True)
        texture = rng.uniform(0.6, 1.1, (48, 48))  # or the phantoms would be taken for one brain
        for index, pixels in enumerate(cohort.pixels[scan.first_slice : scan.first_slice + scan.slices]):
            Image.fromarray((pixels * texture).clip(0, 255).astype("uint8")).save(
                folder / "slices" / name / f"{index}.png"
            )
    table = edit(cohort.values.assign(ID=names))
    table.to_csv(folder / "table.csv", index=False)
    settings = {
        "table": "table.csv",
        "images": "slices",
        "subject": "ID",
        "age": "Age",
        "label": {"column": "CDR", "classes": {"NC": [0], "MCI": [0.5], "AD": [1, 2]}},
        "features": [column for column in table if column not in ("ID", "CDR")],
        "volumes": ["HeadVolume"],
    }
    (folder / "cohort.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder


def start(*arguments, cwd=None, env=OFFLINE):
    command = [sys.executable, "-m", "alzray", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=os.environ | env, start_new_session=True, **pipes)


def alzray(*arguments, status=0, **options):
    """Run the command in a new process, and return what it printed."""
    process = start(*arguments, **options)
    output = process.communicate()[0]
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def wait_for(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert process is None or process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in Path(folder).rglob("*") if path.is_file()}
