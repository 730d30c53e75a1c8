"""Run folders on a real S3 server, in a host that has nothing but loopback."""

import json
import os
import shutil
import signal
from contextlib import closing

import pytest
from chromium import Browser
from run_fixtures import BASELINES, MODELS, Simulated, simulate_run
from sweep_fixtures import wait_for, write_cohort, write_sweep

from alzray.runs.folder import RunFolder

pytestmark = pytest.mark.slow
RUN = "s3://results/first run"
KEYS = {"accessKey": "tester", "secretKey": "not-a-secret"}
SERVER = [
    *("weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"),
    *("-dir=/tmp", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
    *("-s3", "-s3.config=/tmp/s3.json", "-s3.port.iceberg=0"),
]
CLIENT = """
import os, sys, time
from pyarrow import fs
s3 = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True)
"""
MAKE_BUCKET = """
for attempt in range(300):
    try:
        s3.create_dir("results")
        with s3.open_output_stream("results/ready") as stream:
            stream.write(bytes(10_000))
        sys.exit()
    except OSError as error:
        print(error)
        time.sleep(1)
sys.exit(1)
"""
DOWNLOAD = """
for file in s3.get_file_info(fs.FileSelector("results/first run", recursive=True)):
    if file.is_file:
        target = file.path.replace("results/first run", sys.argv[1])
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "wb") as copy:
            copy.write(s3.open_input_stream(file.path, compression=None).read())
"""
UPLOAD = """
fs.copy_files(sys.argv[1], "results/first run", fs.LocalFileSystem(), s3)
"""
AWAIT_A_NETWORK = """
from alzray.runs.folder import RunFolder
run = RunFolder.at(sys.argv[1])
while not any(run.fit(key).done().epochs for key in run.done_keys()):
    time.sleep(0.3)
"""
HOLD_LOCK = """
import sys, time
from alzray.runs.folder import RunFolder
from alzray.runs.lock import locked
with locked(RunFolder.at(sys.argv[1])):
    print("mine")
    time.sleep(float(sys.argv[2]))
"""


@pytest.fixture
def host(hosts):
    (host,) = hosts("alone", needs=["weed"])
    identity = {"name": "tester", "credentials": [KEYS], "actions": ["Admin", "Read", "Write", "List"]}
    (host.tmp / "s3.json").write_text(json.dumps({"identities": [identity]}))
    host.start(*SERVER, log="weed.log")
    host.env |= {
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
        "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
    }
    host.run("python", "-c", CLIENT + MAKE_BUCKET)
    return host


def download(host, folder):
    host.run("python", "-c", CLIENT + DOWNLOAD, folder)
    return RunFolder.at(folder)


def test_a_sweep_writes_to_a_bucket_resumes_after_a_kill_and_reports(host, sound, tmp_path):
    file = write_sweep(tmp_path, training={"epochs": 20, "patience": None}, evaluation={"folds": 3})
    sweep = ["alzray", "sweep", file, "--cohort", write_cohort(tmp_path / "cohort"), "--out", RUN]
    host.env["RAY_OVERRIDE_RESOURCES"] = '{"CPU": 1}'

    first, watcher = host.start(*sweep), host.start("python", "-c", "import sys, time" + AWAIT_A_NETWORK, RUN)
    wait_for(lambda: watcher.poll() is not None, first, seconds=900)
    assert watcher.returncode == 0, watcher.stdout.read()
    os.killpg(first.pid, signal.SIGKILL)
    killed = download(host, tmp_path / "killed")
    assert killed.lock_file.exists()
    assert not killed.report.exists()

    host.run(*sweep)
    resumed = download(host, tmp_path / "resumed")
    assert sound(resumed.store.root).keys() - killed.done_keys()
    assert all(resumed.fit(key).done() == killed.fit(key).done() for key in killed.done_keys())
    assert (resumed.store / "ray.log").exists()
    assert not resumed.lock_file.exists()

    host.run("python", "-c", CLIENT + "s3.delete_dir('results/first run/tables')")
    assert f"Report: {RUN}/report.html" in host.run("alzray", "report", RUN)
    again = download(host, tmp_path / "again")
    assert (again.tables / "summary.csv").read() == (resumed.tables / "summary.csv").read()


def test_the_dashboard_follows_a_run_in_a_bucket_and_opens_its_report(host, tmp_path):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    url = host.start("alzray", "dashboard", RUN).stdout.readline().split()[-1]
    in_the_host = ["nsenter", "--target", host.pid, "--net"]
    with closing(Browser(program, tmp_path / "profile", in_the_host)) as browser:
        browser.new_tab()
        browser.open(url)
        assert browser.texts("#summary h2") == ["Waiting for a sweep"]

        variants = {"full": MODELS["full"], "wild": Simulated(1, state="one failed"), "majority": BASELINES["majority"]}
        run = simulate_run(tmp_path / "run", variants, evaluation={"test": "sealed"})
        run.report.write("<h1>The report</h1>")
        host.run("python", "-c", CLIENT + UPLOAD, run)
        wait_for(lambda: browser.texts("#fits .done") == ["✓"] * 5 and browser.texts("#report, #failures b")[1:])
        wait_for(lambda: browser.texts("#scores a") == ["Whole model", "Majority class"])
        assert len(browser.texts("#curves circle.kept")) == 3

        browser.value("document.getElementById('report').click()")
        wait_for(lambda: browser.texts("h1") == ["The report"])


def test_a_folder_in_use_is_refused_until_its_sweep_is_killed(host):
    holder = host.start("python", "-c", HOLD_LOCK, RUN, 900)
    assert holder.stdout.readline() == "mine\n"
    assert f"{RUN} is in use by another sweep" in host.run("python", "-c", HOLD_LOCK, RUN, 0, status=1)
    os.killpg(holder.pid, signal.SIGKILL)
    assert host.run("python", "-c", HOLD_LOCK, RUN, 0) == "mine\n"


def test_a_bucket_that_refuses_the_key_is_named(host):
    output = host.run("env", "AWS_SECRET_ACCESS_KEY=mistyped", "python", "-c", HOLD_LOCK, RUN, 0, status=1)
    assert f"InputError: {RUN} cannot be written to" in output
