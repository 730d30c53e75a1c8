"""The real command on a real Ray, with what goes wrong in life."""

import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import safetensors.torch
import torch
from sweep_fixtures import alzray, puppet_sweep, snapshot, start, wait_for, write_sweep

from alzray.runs.folder import RunFolder

LOOPBACK = {"127.0.0.1", "::1"}
NOT_IN_THE_DRIVER = """
import sys
if sys.orig_argv[1:3] == ["-m", "alzray"]:
    from alzray.inputs import frozen, sentence, table
    frozen.make_backbone = sentence.states_of = table.vote = None
    sentence.FEW_PARAMETERS = 0
"""
EVERY_FIT_IS_LONG = """
import os, sys
if sys.orig_argv[1:3] == ["-m", "alzray"]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    from alzray.scheduling import scheduler
    scheduler.LONG_FIT = 0
"""


def addresses_listened_on(processes):
    connections = [connection for process in processes for connection in process.net_connections()]
    return {one.laddr.ip.removeprefix("::ffff:") for one in connections if one.status == psutil.CONN_LISTEN}


def gone(processes):
    return not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.slow
def test_a_fit_that_stops_half_way_for_the_last_round_predicts_the_same(cohort, tmp_path, command):
    sweep = write_sweep(tmp_path, cohort=str(cohort), training={"epochs": 4}, evaluation={"folds": 3})
    (tmp_path / "sitecustomize.py").write_text(EVERY_FIT_IS_LONG)
    for name in ("unbroken", "halved"):  # apart, or the second would take the first's fits
        (tmp_path / name).mkdir()
    command("sweep", sweep, "--out", tmp_path / "unbroken/run")
    alzray("sweep", sweep, "--out", "halved/run", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    trials = [json.loads(file.read_text())["name"] for file in (tmp_path / "halved").rglob("params.json")]
    assert sorted(Counter(name for name in trials if "fold" in name).values()) == [1, 1, 2]
    assert not list(tmp_path.rglob("after-*")) and not list(tmp_path.rglob("checkpoint.*"))
    predictions = (pd.read_parquet(tmp_path / name / "run/predictions.parquet") for name in ("unbroken", "halved"))
    pd.testing.assert_frame_equal(*predictions, check_exact=True)


@pytest.mark.slow
def test_after_kill_9_the_same_command_finishes_what_is_left(first_run, sweep, tmp_path, command):
    out = tmp_path / "run"
    process = start("sweep", sweep, "--out", out)
    try:
        wait_for(lambda: len(list(out.glob("fits/*/done.json"))) > 12, process)  # the baselines, and one network
        children = psutil.Process(process.pid).children(recursive=True)
        workers = [child for child in children if "ImplicitFunc" in " ".join(child.cmdline())]
        assert workers
        process.send_signal(signal.SIGSTOP)
        listening = addresses_listened_on(children)
        assert listening and listening <= LOOPBACK
        (scratch,) = {Path(worker.environ()["ALZRAY_RAY_FOLDER"]) for worker in workers}
        assert [stat.S_IMODE(folder.stat().st_mode) for folder in (out, scratch)] == [0o700, 0o700]
        assert "in use by another sweep" in command("sweep", sweep, "--out", out, status=2)
    finally:
        process.kill()
        process.wait()
    wait_for(lambda: gone(children) and not scratch.exists(), seconds=30)  # Ray's agents would stay for a minute
    finished = {path: state for path, state in snapshot(out / "fits").items() if path.with_name("done.json").exists()}
    finished = {path: state for path, state in finished.items() if path.suffix == ".parquet"}
    assert len({path.parent for path in finished}) < 21

    assert "9 of 9 fits done" in alzray("sweep", sweep, "--out", out)
    assert finished.items() < snapshot(out / "fits").items()
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(run / "predictions.parquet") for run in (out, first_run)), check_exact=True
    )
    assert any("fused-seed0-fold" in path.name for path in (out / "tensorboard").iterdir())

    imported = alzray("sweep", sweep, "--out", out, env={"PYTHONPROFILEIMPORTTIME": "1", "HF_HUB_OFFLINE": "1"})
    assert "Every fit is done already" in imported and not re.search(r"\| +ray\b", imported)


def test_one_fit_fails_alone_and_a_dead_worker_costs_only_the_time_since_its_checkpoint(cohort, tmp_path):
    variants = {fate: {"model.options.fate": fate} for fate in ("raises", "dies", "lives")}
    training = {"epochs": 6, "patience": None, "checkpoint_seconds": 0}
    path = puppet_sweep(tmp_path, cohort, variants=variants, training=training, evaluation={"test": "sealed"})
    output = alzray("sweep", path, "--out", tmp_path / "run", status=1)
    assert "raises, seed 0, fold 0: ValueError: a bug of my own" in output
    predictions = pd.read_parquet(tmp_path / "run/predictions.parquet").set_index("variant").filter(regex="^p_")
    assert "raises" not in predictions.index
    assert (tmp_path / "died").exists()
    assert (predictions.loc["dies"].to_numpy() == predictions.loc["lives"].to_numpy()).all()
    steps = {fate: len((tmp_path / f"steps-{fate}").read_text()) for fate in ("dies", "lives")}
    assert 0 < steps["dies"] - steps["lives"] <= 2 * steps["lives"] / 12, "more than an epoch was repeated"


@pytest.mark.slow
def test_a_model_that_leaks_memory_takes_none_from_the_fits_after_it(cohort, tmp_path):
    variants = {fate: {"model.options.fate": fate} for fate in ("leaks", "lives")}
    path = puppet_sweep(tmp_path, cohort, variants=variants, evaluation={"test": "sealed"})
    assert "4 of 4 fits done" in alzray("sweep", path, "--out", tmp_path / "run")
    leaking, healthy = (set((tmp_path / f"processes-{fate}").read_text().split()) for fate in variants)
    assert not leaking & healthy


@pytest.mark.parametrize(
    ("how", "whom"),
    [
        pytest.param(signal.SIGINT, "the group", id="Ctrl-C"),
        pytest.param(signal.SIGTERM, "the group", marks=pytest.mark.slow, id="SIGTERM to the group"),
        pytest.param(signal.SIGTERM, "every process", marks=pytest.mark.slow, id="SIGTERM to every process"),
    ],
)
def test_a_signal_ends_the_sweep_cleanly(cohort, tmp_path, how, whom):
    (tmp_path / "slow").touch()
    out, path = tmp_path / "run", puppet_sweep(tmp_path, cohort, training={"epochs": 10_000, "patience": None})
    process = start("sweep", path, "--out", out)
    try:
        wait_for((tmp_path / "steps-").exists, process)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, how)
        for child in children if whom == "every process" else ():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(how)
        output = process.communicate(timeout=200)[0]
    finally:
        process.kill()
    assert process.returncode == 130 and "Interrupted" in output and "Traceback" not in output, output
    wait_for(lambda: gone(children))
    assert not list(out.glob("fits/*/failed.json"))
    assert bool(list(out.glob("fits/*/checkpoint.safetensors"))) == (how == signal.SIGTERM)


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("task", "tolerance"), [("three_class", 1e-3), ({"predict": "Age"}, 0.01)], ids=["classes", "years"]
)
def test_two_workers_reach_the_weights_of_one(cohort, tmp_path, task, tolerance):
    variants = {"one": {}, "two": {"training.workers": 2}}
    training = {"epochs": 40, "patience": 2, "batch_size": 15, "precision": "float32"}  # shares of 8 and 7
    path = puppet_sweep(tmp_path, cohort, task=task, variants=variants, training=training, evaluation={"folds": 1})
    process = start("sweep", path, "--out", tmp_path / "run", env={"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""})
    listening = set()

    def ended():
        with suppress(psutil.Error):
            listening.update(addresses_listened_on(psutil.Process(process.pid).children(recursive=True)))
        time.sleep(0.5)
        return process.poll() is not None

    wait_for(ended, seconds=900)
    assert process.returncode == 0, process.communicate()[0]
    assert listening and listening <= LOOPBACK
    assert {file.name for file in tmp_path.glob("rank-*")} == {"rank-0-0-of-2", "rank-1-1-of-2"}
    run = RunFolder.at(tmp_path / "run")
    one, two = (run.fit(run.manifest().variants[name].fits[0].key) for name in variants)
    assert one.done().epochs == two.done().epochs < 40
    torch.testing.assert_close(*(safetensors.torch.load(fit.model().weights) for fit in (one, two)), atol=1e-4, rtol=0)
    pd.testing.assert_frame_equal(one.slice_predictions(), two.slice_predictions(), atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--ray-dashboard"]], ids=["by default", "with its dashboard"])
def test_the_embedded_ray_contacts_nothing_and_leaves_nothing_in_the_home_folder(cohort, tmp_path, options):
    if not shutil.which("strace") or subprocess.run(["unshare", "--net", "true"]).returncode:
        pytest.skip("needs strace and a network namespace of its own")
    home, trace, path = tmp_path / "home", tmp_path / "trace", puppet_sweep(tmp_path, cohort, evaluation={"folds": 1})
    home.mkdir()
    traced = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", trace]
    sweep = [sys.executable, "-m", "alzray.sweep", path, "--out", tmp_path / "run", *options]
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    result = subprocess.run([*isolated, *traced, *sweep], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert ("http://127.0.0.1" in result.stdout) == bool(options)
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not list(home.iterdir())


@pytest.mark.slow
def test_a_search_pauses_promotes_and_refits_on_ray(cohort, tmp_path):
    search = {"variant": "model", "method": "grid", "space": {"training.lr": [3e-2, 1e-6, 1e-5]}, "asha": {"grace": 1}}
    training = {"epochs": 3, "patience": None}
    path = write_sweep(tmp_path, cohort=str(cohort), model={"backbone": "none"}, training=training, search=search)
    assert "3 of 7 fits done, 0 running, 0 failed, 4 stopped" in alzray("sweep", path, "--out", tmp_path / "run")
    run = RunFolder.at(tmp_path / "run")
    manifest = run.manifest()
    reached = [(candidate.state, list(candidate.scores)) for candidate in manifest.search.candidates]
    assert reached == [("complete", [1, 3]), ("stopped", [1]), ("stopped", [1])]
    assert manifest.search.winner == "model#1" and b"training.lr: 0.03" in run.winner.read()
    assert set(run.predictions().query("variant == 'model'").split) == {"cv", "test"}
    assert run.configurations_tested() == 1 and not list((tmp_path / "run").rglob("checkpoint*"))


@pytest.mark.slow
def test_slow_steps_run_on_rays_workers_and_give_what_this_process_gives(cohort, tmp_path, command, monkeypatch):
    model, clinical = {"freeze": "all", "fusion": "concat"}, {"encoder": "text", "select": 3}
    path = write_sweep(tmp_path, cohort=str(cohort), model=model, clinical=clinical, augmentation={"views": 1})
    caches = {place: str(tmp_path / place / "cache") for place in ("ray", "here")}
    monkeypatch.setenv("ALZRAY_CACHE", caches["ray"])
    with monkeypatch.context() as patch:  # in the driver it would fail
        (tmp_path / "sitecustomize.py").write_text(NOT_IN_THE_DRIVER)
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        output = alzray("sweep", path, "--out", tmp_path / "ray/run")
        assert output.count("Computing once") == 3 and "takes over" not in output
    monkeypatch.setenv("ALZRAY_CACHE", caches["here"])
    command("sweep", path, "--out", tmp_path / "here/run")
    both = (pd.read_parquet(tmp_path / place / "run/predictions.parquet") for place in caches)
    pd.testing.assert_frame_equal(*both, check_exact=True)
