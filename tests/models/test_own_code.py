"""The user's own modules and data files: in the key, on a worker, and when a saved model is used."""

import pickle
import shutil
import sys
from importlib.util import spec_from_file_location
from pathlib import Path
from types import SimpleNamespace

import pytest

from alzray.errors import InputError
from alzray.models.own import OwnCode
from alzray.models.own_copy import COPIES
from alzray.models.parts import find_part


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [str(tmp_path / "lib"), *sys.path])
    yield
    COPIES.forget()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def model(*lines, value="VALUE"):
    return {"sweeps/net.py": "\n".join([*lines, f"def Net():\n    return {value}"])}


def find(*files):
    return OwnCode.find(["net:Net"], [Path("sweeps"), Path()], files)


def called(code):
    with code.checked():
        return find_part("network", "net:Net")()


ADDED = "import sys, pathlib; sys.path.insert(0, str(pathlib.Path(__file__).parent / '../extra'))"
BESIDE = "__import__('pathlib').Path(__file__).parent"
CASES = {  # the file that holds the value, the others, and model.files
    "beside": ("sweeps/helper.py", model("from helper import VALUE"), []),
    "on the path": ("lib/helper.py", model("from helper import VALUE"), []),
    "through another": ("lib/deep.py", model("from near import VALUE") | {"lib/near.py": "from deep import *"}, []),
    "relative, in a package": (
        "lib/lab/blocks/size.py",
        model("from lab import VALUE") | {"lib/lab/__init__.py": "from .blocks.size import VALUE"},
        [],
    ),
    "without __init__": ("lib/lab/size.py", model("from lab import size", value="size.VALUE"), []),
    "when called": ("lib/helper.py", model("import importlib", value="importlib.import_module('helper').VALUE"), []),
    "added to sys.path": ("extra/helper.py", model(ADDED, "from helper import VALUE"), []),
    "computed and listed": ("lib/helper.py", model(value="__import__('help' + 'er').VALUE"), ["lib/helper.py"]),
    "data beside": ("sweeps/v.txt", model(value=f"int(({BESIDE} / 'v.txt').read_text()[-1])"), ["v.txt"]),
    "a data folder": ("data/a/v.txt", model(value=f"int(({BESIDE} / '../data/a/v.txt').read_text()[-1])"), ["../data"]),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_model_uses_is_in_its_key_and_travels_with_it(case, tmp_path):
    edited, others, listed = CASES[case]
    versions = []
    for value in (1, 2):
        write(others | {edited: f"VALUE = {value}"})
        versions.append(find(*listed))
        assert called(versions[-1]) == value
        assert find(*listed).digests == versions[-1].digests
    assert versions[0].digests != versions[1].digests

    for folder in [*tmp_path.iterdir(), *COPIES.folder.iterdir()]:  # as on another node
        shutil.rmtree(folder)
    COPIES.forget()
    assert [called(pickle.loads(pickle.dumps(code))) for code in versions] == [1, 2]


def test_an_editable_install_is_the_users_own(tmp_path, monkeypatch):
    def find_spec(name, path, target=None):
        return spec_from_file_location(name, tmp_path / "checkout/src/__init__.py") if name == "lab" else None

    monkeypatch.setattr("sys.meta_path", [*sys.meta_path, SimpleNamespace(find_spec=find_spec)])
    write(model("from lab.size import VALUE") | {"checkout/src/__init__.py": "", "checkout/src/size.py": "VALUE = 3"})
    assert list(find().modules) == ["lab", "lab.size", "net"] and called(find()) == 3


def test_libraries_unused_modules_comments_and_places_are_not_in_the_key(monkeypatch):
    installed = {"lib/vendored.py": "", "lib/vendored-1.dist-info/RECORD": "vendored.py,,"}
    imports = "import json, os.path, math, sys, pandas, torch, alzray, vendored, helper"
    write(model(imports) | installed | {"sweeps/helper.py": "A = 1", "sweeps/v.txt": "1", "lib/unused.py": ""})
    before = find("v.txt")
    assert list(before.modules) == ["helper", "net"]
    write({"sweeps/helper.py": "A=1  # one"})
    shutil.copytree("sweeps", "moved/sweeps")
    monkeypatch.chdir("moved")
    assert find("v.txt").digests == before.digests


@pytest.mark.parametrize(
    ("line", "listed", "message"),
    [
        ("__import__('help' + 'er')", [], "imports helper by a name that it computes"),
        (f"({BESIDE} / 'v.txt').read_text()", [], r"sweeps/v\.txt.*list those that it reads in model\.files"),
        ("", ["absent.npy"], r"model\.files needs .*sweeps/absent\.npy"),
        ("def (", [], r"sweeps/net\.py, line 1"),
    ],
)
def test_what_cannot_be_keyed_or_run_is_refused_every_time(line, listed, message):
    write(model(line, value="1") | {"lib/helper.py": "", "sweeps/v.txt": "1"})
    for _ in range(2):
        with pytest.raises(InputError, match=message) as refusal:
            called(find(*listed))
        assert "alzray-code" not in str(refusal.value)


def test_the_metadata_of_a_package_on_the_path_need_not_be_listed():
    write(model("from importlib.metadata import version", value="version('vendored')"))
    write({"lib/vendored-1.dist-info/METADATA": "Name: vendored\nVersion: 1"})
    assert called(find()) == "1"
