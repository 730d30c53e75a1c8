import locale
import os
import shutil
from pathlib import Path

import pytest
from chromium import Browser

# Set before any library reads them: no test may ask a cloud for credentials or send telemetry.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only tests marked `gpu` see one. The others, and their fixtures, compare to the last bit, as a CPU allows."""
    import torch

    with pytest.MonkeyPatch.context() as patch:
        if torch.cuda.is_available() and not item.get_closest_marker("gpu"):
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr("torch.cuda.is_available", lambda: False)
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ALZRAY_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ALZRAY_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module", autouse=True)
def data_folder_of_shared_fixtures(tmp_path_factory):
    os.environ["ALZRAY_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    """Invented cohorts share their scans, so a record of sides that one test leaves would steer the next."""
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("ALZRAY_DATA", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    if "ALZRAY_TEST_DATA" not in os.environ:
        pytest.skip("ALZRAY_TEST_DATA does not name a folder of real MRI")
    return Path(os.environ["ALZRAY_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def no_downloads(request, monkeypatch):
    """Only slow tests may fetch weights."""
    if not request.node.get_closest_marker("slow"):
        # In this order, or the first import would keep the variable's value for good.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(autouse=True)
def same_locale():
    """Writing DICOM with SimpleITK leaves the process in the C locale, where text files are read as ASCII."""
    yield
    locale.setlocale(locale.LC_CTYPE, "")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """As on a worker, so that a fit trained in a test's own process has the same last bits."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    """A new tab of the one Chromium."""
    chromium.new_tab()
    yield chromium
    chromium.close_tab()
