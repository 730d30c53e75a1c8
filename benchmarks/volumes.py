"""How a sweep on volumes grows with their number: python benchmarks/volumes.py [VOLUMES ...]

It times each stage in CPU seconds. Then it runs the largest sweep on Ray, whose workers say where their volumes lie.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
import yaml
from rich.console import Console
from scipy.ndimage import gaussian_filter

from alzray.config.sweep_file import read_sweep
from alzray.load import load_cohort
from alzray.plan.fits import Plan
from alzray.runs.folder import RunFolder
from alzray.training.input_builder import InputBuilder
from alzray.training.shared_device import train_fits

SHAPE = (53, 64, 46)  # a brain at 3 mm
SWEEP = {
    "task": "nc_vs_ad",
    "image": {"input": "volume", "resolution": 4},
    "model": {"backbone": "cnn3d", "fusion": "none"},
    "training": {"epochs": 1, "batch_size": 8},
    "evaluation": {"folds": 2},
}
# Linux only. In smaps, a mapping's Rss is what this process has read of it, and Anonymous what it has copied.
PROBE = """
import gc, json, os, pathlib
import numpy, psutil, torch

class Network(torch.nn.Module):
    def __init__(self, shape, folder):
        super().__init__()
        self.folder, self.trained = pathlib.Path(folder), False
        self.head = torch.nn.Linear(1, shape.classes)

    def forward(self, images, clinical):
        if self.trained and not self.training:
            self.trained = False
            self.report()
        self.trained |= self.training
        return self.head(images.mean((2, 3, 4)))

    def report(self):
        source = next(one for one in gc.get_objects() if type(one).__name__ == "BatchSource")
        volumes = source.tensors["images"]
        for mapping in psutil.Process().memory_maps(grouped=False):
            start, end = (int(address, 16) for address in mapping.addr.split("-"))
            if start <= volumes.data_ptr() < end:
                place = f"{mapping.path.split()[0]} + {volumes.data_ptr() - start}"
                facts = {"place": place, "bytes": volumes.nbytes, "read": mapping.rss, "copied": mapping.anonymous}
                (self.folder / f"worker-{os.getpid()}.json").write_text(json.dumps(facts))
"""


def write_study(folder: Path, count: int) -> None:
    """Invented grey-matter maps, as bytes in compressed files."""
    x, y, z = np.ogrid[tuple(slice(-1, 1, side * 1j) for side in SHAPE)]
    brain = x**2 + y**2 + z**2 < 0.9
    rng = np.random.default_rng(0)
    rows = ["ID,Diagnosis"]
    for subject in range(count):
        folds = gaussian_filter(rng.standard_normal(SHAPE, np.float32), 0.7, radius=1)
        voxels = (np.clip(130 + 150 * folds, 1, 255) * brain).astype(np.uint8)
        nib.save(nib.Nifti1Image(voxels, np.diag([3, 3, 3, 1])), folder / f"p{subject}.nii.gz")
        rows.append(f"p{subject},{('NC', 'AD')[subject % 2]}")
    (folder / "table.csv").write_text("\n".join(rows) + "\n")
    (folder / "cohort.yaml").write_text("table: table.csv\nsubject: ID\nlabel: Diagnosis\nspace: aligned\n")


def time_stages(folder: Path) -> list[float]:
    marks = [time.process_time()]
    for _ in range(2):
        cohort = load_cohort(folder, Console(quiet=True))
        marks.append(time.process_time())
        cohort.volumes.array(cohort.volumes.layout(SWEEP["image"]["resolution"]))
        marks.append(time.process_time())
    plan = Plan(read_sweep(SWEEP, cohort=folder), cohort)
    builder = InputBuilder(plan, RunFolder.at(folder / "here"))
    recipe = plan.sweep.variants["model"].recipe
    fit = builder.build(plan.first_fit("model", recipe, builder.fingerprints(recipe)))
    started = time.process_time()
    train_fits([fit], lambda event: None)
    assert fit.folder.done(), fit.folder.failure()
    return [marks[1] - marks[0], marks[2] - marks[1], marks[4] - marks[2], time.process_time() - started]


def show_sharing(folder: Path) -> None:
    (folder / "probe.py").write_text(PROBE)
    model = {"network": "probe:Network", "options": {"folder": str(folder)}, "fusion": "none"}
    sweep = SWEEP | {
        "model": model,
        "evaluation": {"folds": 4, "image_controls": False},
        "augmentation": {"rotation": 0},
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    command = [sys.executable, "-m", "alzray", "sweep", "sweep.yaml", "--cohort", ".", "--out", "run"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for file in sorted(folder.glob("worker-*.json")):
        facts = json.loads(file.read_text())
        size, read, copied = (f"{facts[name] / 1e6:.0f} MB" for name in ("bytes", "read", "copied"))
        print(f"{file.stem}: {size} of volumes at {facts['place']}; {read} read there, {copied} copied")


def main(sizes: list[int]) -> None:
    torch.set_num_threads(1)
    print("volumes  first read  resampling  both again  a fit of one epoch   (CPU seconds)")
    for count in (30, *sizes):  # the first pays for the imports, and is not shown
        with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as cache:
            os.environ["ALZRAY_CACHE"] = os.environ["ALZRAY_DATA"] = cache
            write_study(Path(name), count)
            seconds = time_stages(Path(name))
            if count in sizes:
                print(f"{count:>7}" + "".join(f"{one:>12.2f}" for one in seconds), flush=True)
            if count == max(sizes):
                show_sharing(Path(name))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100, 1000])
