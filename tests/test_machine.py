"""The decision about the device, on simulated machines: a script plays nvidia-smi, and patches play the GPUs."""

import os
import subprocess
import sys

import pytest
import torch
from in_process import sweep_in_process
from sweep_fixtures import write_cohort, write_sweep

from alzray.config.recipe import Recipe
from alzray.errors import InputError
from alzray.launch import Request
from alzray.machine import usable_gpus, usable_memory
from alzray.training import faults
from alzray.training.device import CPU, best_device

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
H100, V100, L4, B200 = ("NVIDIA H100", 9, 0), ("Tesla V100", 7, 0), ("NVIDIA L4", 8, 9), ("NVIDIA B200", 10, 0)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def machine(driver, *gpus, cuda="13.0", starts=True):
        name, major, minor = gpus[0]
        program = tmp_path / "nvidia-smi"
        program.write_text(
            f'#!/bin/sh\ncase $1 in *compute_cap) echo {major}.{minor};; *) echo "{driver}, {name}";; esac\n'
        )
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))  # it asks NVML, as Ray does
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: gpus[index][0])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: gpus[index][1:])

    return machine


def test_gpus_that_pytorch_has_kernels_for_are_all_used(machine):
    machine("580.65.06", H100, L4, ("A future GPU", 13, 0))
    assert usable_gpus() == 3


@pytest.mark.parametrize(
    ("driver", "gpus", "options", "words"),
    [
        ("550.54.15", [H100] * 4, {"starts": False}, ["driver 580 or later", "550.54.15", "Install the CUDA 12.6"]),
        ("470.82.01", [V100], {"starts": False}, ["Update the driver to 525", "cu126"]),
        ("570.86.10", [B200], {"starts": False}, ["Update the driver to 580", "cu130"]),
        ("580.65.06", [V100], {}, ["no kernels for GPU 0 (Tesla V100, compute capability 7.0)", "cu126"]),
        ("580.65.06", [H100, V100], {}, ["no kernels for GPU 1", "list them in CUDA_VISIBLE_DEVICES"]),
        ("580.65.06", [H100], {"starts": False, "cuda": None}, ["a build without CUDA", "cu130"]),
    ],
)
def test_gpus_that_would_idle_or_fail_are_refused_with_the_fix(machine, monkeypatch, driver, gpus, options, words):
    machine(driver, *gpus, **options)
    with pytest.raises(InputError) as refusal:
        usable_gpus()
    assert all(part in str(refusal.value) for part in [*words, "put CUDA_VISIBLE_DEVICES= before"]), refusal.value
    assert best_device() == CPU, "a saved model still scores"
    with pytest.raises(faults.GpuError, match=words[0].partition("(")[0]):
        faults.claim_gpu()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert usable_gpus() == 0


def test_a_sweep_stops_before_it_writes_anything(machine, tmp_path):
    machine("550.54.15", H100, starts=False)
    request = Request(write_sweep(tmp_path), write_cohort(tmp_path / "cohort"), out=str(tmp_path / "run"))
    with pytest.raises(InputError, match="needs the NVIDIA driver 580"):
        sweep_in_process(request)
    assert not (tmp_path / "run").exists()


def test_the_driver_and_a_worker_without_a_gpu_touch_none(machine, monkeypatch, tmp_path):
    machine("580.65.06", H100)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("CUDA was used"))
    sweep = write_sweep(tmp_path, clinical={"encoder": "text"}, training={"epochs": 1}, evaluation={"folds": 1})
    outcome = sweep_in_process(Request(sweep, write_cohort(tmp_path / "cohort"), out=str(tmp_path / "run")))
    (fit,) = outcome.run.manifest().variants["model"].fits
    assert outcome.run.fit(fit.key).done().device.startswith("CPU")


@pytest.mark.parametrize(("failures", "usable"), [(1, True), (faults.CLAIM_TRIES, False)])
def test_a_gpu_that_stays_busy_is_a_gpu_error_in_cudas_own_words(machine, monkeypatch, failures, usable):
    machine("580.65.06", H100)
    errors = [torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nMore")] * failures

    def gpu(index):
        if errors:
            raise errors.pop()
        return CPU

    monkeypatch.setattr(faults, "gpu", gpu)
    monkeypatch.setattr(faults, "CLAIM_PAUSE_SECONDS", 0)
    if usable:
        assert faults.claim_gpu() == CPU
    else:
        with pytest.raises(faults.GpuError, match=r"is/are busy or unavailable$"):
            faults.claim_gpu()


# Ray's own detection, told that it is on a Mac of twelve cores.
APPLE_SILICON = """
import os
from alzray.engine import session
started = session._started

def on_a_mac(ray, **options):
    from ray._private.accelerators import AppleGPUAcceleratorManager as apple
    apple.get_current_node_num_accelerators = lambda: 1
    return started(ray, **options)

session._started = on_a_mac
os.cpu_count = lambda: 12
os.sched_getaffinity = lambda pid: range(12)
import joblib.externals.loky.backend.context as loky
loky._cpu_count_cgroup = lambda count: count
"""
ANNOUNCE = """
import pathlib, sys
from alzray.engine.start import Engine
from alzray.machine import usable_gpus, usable_memory
with Engine().session(pathlib.Path(sys.argv[1]), gpus=usable_gpus()):
    from alzray.engine.capacity import share_out
    from alzray.engine.capacity import find_nodes
    import alzray.engine.capacity
    alzray.engine.capacity.WORKER_BYTES = 1
    capacity = share_out(find_nodes(), 100, 1)
print(capacity.slots, "workers on", capacity)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "simulation", "expected"),
    [([], APPLE_SILICON, "12 workers on 12 CPU cores"), (["taskset", "-c", "0"], "", "1 workers on 1 CPU core")],
    ids=["Apple Silicon", "taskset"],
)
def test_a_private_ray_gets_the_cores_that_may_be_used(tmp_path, prefix, simulation, expected):
    command = [*prefix, sys.executable, "-c", simulation + ANNOUNCE, tmp_path / "log"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stdout.strip() == expected, result.stderr


def test_a_containers_limit_counts(monkeypatch, tmp_path):
    from alzray.machine import usable_cpus

    (tmp_path / "cpu.max").write_text("300000 100000\n")
    really_open, really_exists = open, os.path.exists

    def moved(path):
        return tmp_path / "cpu.max" if path == "/sys/fs/cgroup/cpu.max" else path

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: really_exists(moved(path)))
    monkeypatch.setattr("builtins.open", lambda path, *more, **options: really_open(moved(path), *more, **options))
    assert usable_cpus() == 3


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 3000}),
        ("0::/slurm/job_8/step_0", {"slurm/job_8/memory.max": 3000, "slurm/job_8/step_0/memory.max": "max"}),
        ("5:cpu:/other\n4:memory:/job_8", {"job_8/memory.limit_in_bytes": 3000, "other/memory.limit_in_bytes": 5}),
    ],
)
def test_the_limit_of_a_container_or_a_job_is_the_usable_memory(tmp_path, monkeypatch, groups, limits):
    for name, text in {"own": groups, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr("alzray.machine.OWN_GROUPS", tmp_path / "own")
    files = [f"{tmp_path}/{{}}/{name}" for name in ("memory.max", "memory.limit_in_bytes")]
    monkeypatch.setattr("alzray.machine.LIMIT_FILES", files)
    assert usable_memory() == 3000


def test_no_more_workers_start_than_the_usable_memory_holds(monkeypatch):
    from alzray.engine import capacity, start

    monkeypatch.setattr(capacity, "_cluster_file", lambda: None)
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 8, "memory": 2**39}}])
    monkeypatch.setattr(start, "usable_cpus", lambda: 8)
    for gigabytes, slots in ((64, 8), (3, 2)):
        for module in (capacity, start):
            monkeypatch.setattr(module, "usable_memory", lambda size=gigabytes: size * 2**30)
        assert capacity.share_out(capacity.find_nodes(), 100, 1).slots == slots
        assert bool(start._preload([Recipe()], folds=8)) == (slots == 8)
