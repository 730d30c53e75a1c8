"""What a fit costs beside its training, and the driver's memory: python benchmarks/scheduling.py 100 1000

Each fit is one step of a small dense network, so the time between fits is Ray's and the run folder's. The
fixed cost is the rest of the time: the start, the baselines and the report.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from alzray.runs.folder import RunFolder


def measure(fits: int, folder: Path) -> str:
    sweep = {
        "model": {"backbone": "none"},
        "clinical": {"layers": [4]},
        "training": {"epochs": 1, "batch_size": 256},
        "evaluation": {"folds": 25},
        "variants": {f"v{index}": {"training.lr": (index + 1) / 1e4} for index in range(fits // 25)},
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    command = [sys.executable, "-m", "alzray.sweep", str(folder / "sweep.yaml"), "--out", str(folder / "run")]
    began = time.time()
    peak = 0
    samples = []
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        peak = max(peak, driver.memory_info().rss)
        samples.append((time.time(), sum(driver.cpu_times()[:2])))
        time.sleep(0.25)
    seconds = time.time() - began
    if driver.returncode:
        raise SystemExit(f"The sweep ended with status {driver.returncode}.")

    run = RunFolder.at(folder / "run")
    done = [record for key in run.done_keys() if (record := run.fit(key).done()) and record.epochs]
    ends = sorted(record.finished for record in done)
    # Once every worker has imported PyTorch.
    start = ends[len(ends) // 5]
    counted = len(ends) - 1 - len(ends) // 5
    driver_cpu = [seconds for moment, seconds in samples if start <= moment <= ends[-1]]
    per_fit = (ends[-1] - start) / counted
    driver_per_fit = (driver_cpu[-1] - driver_cpu[0]) / counted
    return (
        f"{len(done):5} fits: {seconds:4.0f} s in all, first fit after {ends[0] - began:.0f} s; then a fit every "
        f"{per_fit * 1000:.0f} ms, of which the driver's CPU is {driver_per_fit * 1000:.0f} ms; "
        f"fixed cost {seconds - len(done) * per_fit:.1f} s; driver's peak {peak / 2**30:.2f} GB"
    )


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (100, 1000)):
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(count, Path(scratch)), flush=True)
