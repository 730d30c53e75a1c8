"""sweep.sbatch, under a real Slurm of two nodes."""

import os
import stat

import pytest
from sweep_fixtures import ROOT, puppet_sweep, wait_for, write_cohort, write_sweep

from alzray.runs.folder import RunFolder

pytestmark = pytest.mark.slow
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=cred_expire=15
MessageTimeout=60
StateSaveLocation=/tmp/slurmctld
SlurmdSpoolDir=/tmp/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName=node[1-2] CPUs=4 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
"""
ALLOCATION = ["--nodes=2", "--cpus-per-task=1", "--gres=none", "--mem=4G"]


@pytest.fixture
def nodes(hosts, tmp_path):
    nodes = hosts("node1", "node2", needs=["munged", "slurmctld", "slurmd", "sbatch", "pgrep"])
    (tmp_path / "slurm.conf").write_text(CONFIGURATION)
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would want systemd
    (tmp_path / "munge.key").write_bytes(os.urandom(64))
    for node in nodes:
        node.env["SLURM_CONF"] = str(tmp_path / "slurm.conf")
        node.run("mkdir", "/run/munge", "/tmp/slurmctld", "/tmp/slurmd")
        files = [f"--key-file={tmp_path}/munge.key", "--log-file=/tmp/munge.log", "--seed-file=/tmp/munge.seed"]
        node.run("munged", "--force", *files)
    nodes[0].start("slurmctld", "-D", log="slurmctld.log")
    for node in nodes:
        node.start("slurmd", "-D", log="slurmd.log")
    wait_for(lambda: nodes[0].run("sinfo", "--noheader", "--format=%D %t", status=None) == "2 idle\n")
    return nodes


def submit(login, *arguments):
    return login.run("sbatch", "--parsable", "--output=job.log", *ALLOCATION, ROOT / "sweep.sbatch", *arguments).strip()


def report_on(login, job):
    words = login.run("scontrol", "show", "job", job).split()
    return dict(word.split("=", 1) for word in words if "=" in word)


def follow(login, job):
    """A process that prints the job's output once it has left the queue."""
    return login.start("sh", "-c", f'while [ "$(squeue --noheader --jobs={job})" ]; do sleep 1; done; cat job.log')


def assert_nothing_is_left(nodes):
    for node in nodes:
        assert not list(node.tmp.glob("alzray-*"))
        node.run("pgrep", "raylet|gcs_server", status=1)


def test_a_job_checkpoints_on_sigterm_is_requeued_and_finishes(nodes, sound, tmp_path):
    login, log = nodes[0], tmp_path / "job.log"
    slow = tmp_path / "slow"
    slow.touch()  # or the fits might end before they hear of the signal
    training = {"epochs": 70, "patience": None}
    sweep = puppet_sweep(
        tmp_path, write_cohort(tmp_path / "my cohort"), training=training, evaluation={"test": "sealed"}
    )
    job = submit(login, sweep, "--cohort", tmp_path / "my cohort", "--out", "run")
    ended = follow(login, job)

    wait_for(lambda: list(tmp_path.glob("run/fits/*/progress.json")), ended, seconds=900)
    assert {stat.S_IMODE(next(node.tmp.glob("alzray-*")).stat().st_mode) for node in nodes} == {0o700}
    login.run("scancel", "--batch", "--signal=TERM", job)  # what Slurm sends ahead of the time limit
    wait_for(lambda: "Requeueing" in log.read_text(), ended, seconds=900)
    assert "Interrupted." in log.read_text()
    assert_nothing_is_left(nodes)
    # The clock is set to two minutes, so this is the signal's doing.
    paused = RunFolder.at(tmp_path / "run").fit(next(tmp_path.glob("run/fits/*/checkpoint.*")).parent.name)
    before = paused.progress()

    resumed = wait_for(lambda: (now := paused.progress()) and now.history != before.history and now, ended, seconds=900)
    slow.unlink()
    assert before.history
    assert resumed.history[: len(before.history)] == before.history
    output = ended.communicate(timeout=900)[0]
    report = report_on(login, job)
    assert (report["JobState"], report["Restarts"], report["ExitCode"]) == ("COMPLETED", "1", "0:0"), output
    assert output.count("Training on 2 CPU cores.") == 2
    assert {done.epochs for done in sound(tmp_path / "run").values()} == {70}
    assert_nothing_is_left(nodes)


def test_a_cancelled_job_stays_cancelled(nodes, tmp_path):
    login = nodes[0]
    os.mkfifo(tmp_path / "endless.yaml")  # the driver waits here, before it costs anything
    job = submit(login, "endless.yaml")
    ended = follow(login, job)
    driver = login.start("sh", "-c", "until pgrep --full 'alzray [s]weep'; do sleep 1; done")
    wait_for(lambda: driver.poll() == 0, ended, seconds=900)
    login.run("scancel", job)
    output = ended.communicate(timeout=900)[0]
    report = report_on(login, job)
    assert (report["JobState"], report["Restarts"]) == ("CANCELLED", "0"), output
    assert_nothing_is_left([login])  # srun kills the other nodes' Ray outright, which leaves its logs
    nodes[1].run("pgrep", "raylet", status=1)


def test_sigterm_to_every_process_of_a_one_node_job_saves_a_checkpoint(nodes, tmp_path):
    """As on preemption, and on a plain `scancel`."""
    login = nodes[0]
    sweep = write_sweep(tmp_path, training={"epochs": 10_000, "patience": None}, evaluation={"test": "sealed"})
    arguments = [sweep, "--cohort", write_cohort(tmp_path / "cohort"), "--out", "run"]
    options = ["--parsable", "--output=job.log", *ALLOCATION, "--nodes=1"]
    job = login.run("sbatch", *options, ROOT / "sweep.sbatch", *arguments).strip()
    ended = follow(login, job)
    wait_for(lambda: list(tmp_path.glob("run/fits/*/progress.json")), ended, seconds=900)
    login.run("scancel", job)
    output = ended.communicate(timeout=900)[0]
    assert "Interrupted." in output and list(tmp_path.glob("run/fits/*/checkpoint.*")), output
    assert_nothing_is_left(nodes)
