"""Test hosts: each has its own network, processes, /tmp and HOME, and there is no route out."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sweep_fixtures import ROOT

from alzray.runs.folder import RunFolder

SUBNET = "10.77.0"
HOME = "/tmp/home"
SYSTEM_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UNSHARE = ["unshare", "--net", "--pid", "--mount", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]
ENVIRONMENT = {
    "HOME": HOME,
    "USER": "root",
    "LANG": "C.UTF-8",
    "PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}",
    "PYTHONPATH": str(ROOT),
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


class Host:
    def __init__(self, name, address, shared):
        self.name, self.address, self.shared = name, address, shared
        self.tmp = shared / "hosts" / name  # its /tmp, as seen from outside
        self.home = self.tmp / "home"
        self.env = dict(ENVIRONMENT)
        self.started = []
        self.home.mkdir(parents=True)
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")

        steps = ["set -e", f"hostname {name}", "ip link set lo up"]
        steps += [shlex.join(["mount", "--bind", str(file), f"/etc/{file.name}"]) for file in shared.glob("etc/*")]
        steps += [f"mount -t tmpfs none {folder}" for folder in ("/run", "/dev/shm", "/sys/fs/cgroup")]
        steps += [shlex.join(["mount", "--bind", "-o", "ro", sys.prefix, sys.prefix])]
        for kept in sorted({shared, ROOT, Path(sys.prefix), Path(sys.base_prefix)}):
            if kept.is_relative_to("/tmp"):
                inside = str(self.tmp / kept.relative_to("/tmp"))
                steps += [shlex.join(["mount", "--mkdir", "--bind", str(kept), inside])]
        # The host lasts as long as its input is open, so it ends with the test however that ends.
        steps += [shlex.join(["mount", "--rbind", str(self.tmp), "/tmp"]), "echo up", "cat", "exit"]
        self.machine = subprocess.Popen(
            [*UNSHARE, "bash", "-c", "\n".join(steps)], stdin=subprocess.PIPE, env=self.env, **PIPES
        )
        assert (said := self.machine.stdout.readline()) == "up\n", said
        pid = self.machine.pid
        self.pid = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()

    def start(self, *command, log=None):
        enter = ["nsenter", "--target", self.pid, "--net", "--pid", "--mount", "--uts", "--ipc"]
        with (self.tmp / (log or os.devnull)).open("a") as file:
            process = subprocess.Popen(
                [*enter, "env", f"--chdir={self.shared}", *map(str, command)],
                stdin=subprocess.DEVNULL,
                env=self.env,
                start_new_session=True,
                **(PIPES | {"stdout": file} if log else PIPES),
            )
        self.started.append(process)
        return process

    def run(self, *command, status=0):
        process = self.start(*command)
        output = process.communicate(timeout=900)[0]
        assert status is None or process.returncode == status, output
        return output

    def kill(self):
        """Like a power cut: every process and the network link go at once."""
        self.machine.kill()
        for process in [self.machine, *self.started]:
            process.wait(timeout=120)


@pytest.fixture
def hosts(tmp_path):
    """`hosts("a", "b", needs=[programs])`. They share `tmp_path`, and a single one has nothing but loopback."""
    made = []

    def make(*names, needs=()):
        for program in ("unshare", "nsenter", "ip", *needs):
            if not shutil.which(program, path=SYSTEM_PATH):
                pytest.skip(f"{program} is not installed; .ci/system-packages installs it")
        attempt = subprocess.run([*UNSHARE, "true"], env=ENVIRONMENT, **PIPES)
        if attempt.returncode:
            pytest.skip(f"namespaces cannot be made here: {attempt.stdout.strip()}")

        addresses = {name: f"{SUBNET}.{number}" for number, name in enumerate(names, 1)}
        if len(names) == 1:
            addresses = {names[0]: "127.0.0.1"}
        etc = {
            "hosts": "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in addresses.items()),
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "resolv.conf": "nameserver 127.0.0.1\n",
            "passwd": f"root:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n",
            "profile": "",
        }
        (tmp_path / "etc").mkdir()
        for name, content in etc.items():
            (tmp_path / "etc" / name).write_text(content)

        for name, address in addresses.items():
            made.append(Host(name, address, tmp_path))
        if len(names) > 1:
            made.append(switch := Host("switch", None, tmp_path))
            switch.run("ip", "link", "add", "lan", "up", "type", "bridge")
            for host in made[:-1]:
                cable = ["ip", "link", "add", host.name, "netns", switch.pid, "type", "veth"]
                subprocess.run(
                    ["nsenter", "--target", host.pid, "--net", *cable, "peer", "name", "eth0"],
                    env=ENVIRONMENT,
                    check=True,
                )
                switch.run("ip", "link", "set", "dev", host.name, "master", "lan", "up")
                host.run("sh", "-ec", f"ip address add {host.address}/24 dev eth0; ip link set eth0 up")
                assert "default" not in host.run("ip", "route")
        return made[: len(names)]

    yield make
    for host in made:
        host.kill()


@pytest.fixture
def sound():
    """Asserts that a run folder is complete and true to its splits, and returns each network's `Done` by key."""

    def check(folder):
        run = RunFolder.at(folder)
        variants, splits, predictions = run.manifest().variants, run.splits(), run.predictions()
        if run.manifest().evaluation.test == "sealed":
            splits = splits[splits["split"] == "cv"]
        place = ["seed", "split", "fold", "subject"]
        to_score = sorted(splits.loc[splits["role"] == "score", place].itertuples(index=False))
        for name in variants:
            assert sorted(predictions.loc[predictions["variant"] == name, place].itertuples(index=False)) == to_score
        assert predictions.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)
        files = run.store.files()
        assert {"report.html", "tables/summary.csv"} <= set(files)
        assert not [name for name in files if any(left in name for left in ("checkpoint.", "failed.", ".probe-"))]
        return {fit.key: run.fit(fit.key).done() for model in variants.values() if model.recipe for fit in model.fits}

    return check
