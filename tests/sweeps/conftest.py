import shutil

import pytest
from in_process import without_ray
from sweep_fixtures import write_cohort, write_sweep

from alzray.cli import main

VARIANTS = {
    "fused": {},
    "same_again": {"model.heads": 2},
    "text": {"clinical": {"encoder": "text", "select": 3}},
    "image_only": {"model.fusion": "none"},
}


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="session")
def sweep(tmp_path_factory, cohort):
    return write_sweep(tmp_path_factory.mktemp("sweep"), cohort=str(cohort), variants=VARIANTS)


def run_command(*arguments):
    with without_ray(), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture
def command(capsys):
    """The command in this process, with its fits trained here too. It returns what was printed."""

    def command(*arguments, status=0):
        code, output = run_command(*arguments), capsys.readouterr()
        assert code == status, output.out + output.err
        return output.out + output.err

    return command


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, sweep):
    folder = tmp_path_factory.mktemp("first") / "run"
    assert run_command("sweep", sweep, "--out", folder) == 0
    return folder


@pytest.fixture
def run(first_run, tmp_path):
    """A finished run, moved to a folder of this test's own."""
    return shutil.copytree(first_run, tmp_path / "moved")
