"""The report of a classification, a regression and a factorial, in Chromium and in pdflatex."""

import base64
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pandas as pd
import pytest
from in_process import without_ray
from run_fixtures import BASELINES, MODELS, Simulated, simulate_run

import alzray
from alzray.report.write import write_report

pytestmark = pytest.mark.slow
AWKWARD = r"=a_b 5% & <script>x</script> $\y^{$ #~ [/b] *c* |"
LONG = "a_name_without_any_space_that_is_wider_than_the_screen_of_a_phone"
ON_THE_TABLE = {"model": {"backbone": "none", "estimator": "logistic"}, "evaluation": {"folds": 3, "test": "open"}}
PHONE = 390
A4 = 688  # pixels between the margins
# The texts that stick out of the page or of their own box, or that cannot be seen.
LOST = """[...document.querySelectorAll('td:not(:empty), .question li > *, summary, img, nav a')].filter(part => {
    const box = part.getBoundingClientRect()
    const is_hidden = !part.checkVisibility() && !part.closest('nav')
    return is_hidden || box.left < 0 || box.right > innerWidth || part.scrollWidth > part.clientWidth + 1
}).map(part => part.textContent)"""
# For each verdict, whether its row's name is on the same line, to its left.
BESIDE = """[...document.querySelectorAll('.verdict, td[data-column=Verdict]:not(:empty)')].map(verdict => {
    const [name, own] = [verdict.parentNode.firstElementChild, verdict].map(part => part.getBoundingClientRect())
    return own.width > 0 && Math.abs(name.top - own.top) < 8 && name.right <= own.left + 1
})"""


def classification(path):
    variants = MODELS | {"odd": Simulated(1, label=AWKWARD), "long": Simulated(2, label=LONG)} | BASELINES
    extras = ["flops", "parameters", "training_accuracy", "training_time"]
    tables = {
        "table9": {"title": "Table 9: removing", "rows": list(variants), "against": "full", "extras": extras},
        "100% #2 é": {"title": AWKWARD, "rows": [{"variant": n, "against": "odd"} for n in ("full", "long")]},
    }
    run = simulate_run(path, variants, tables=tables, evaluation={"seeds": [0, 1]}, external=True)
    names = ["[first]", "*star", "APOE ε4 ≥ 1 -- Müller Łódź 脑 ħ ą ŉ ¬", "line\nbreak", *map(str, range(100))]
    alzray.write_table(pd.DataFrame({"name": names, "value": 1.0}), path / "tables", "long", AWKWARD)
    return run


def regression(path):
    variants = {"all": {}, "few": {"clinical.use": ["Age", "Mood"]}}
    with without_ray():
        sweep = ON_THE_TABLE | {"task": {"predict": "Weight"}, "variants": variants}
        return alzray.run_sweep(sweep, out=path, quiet=True).folder


def factorial(path):
    factors = {"clinical.cognitive": [False, True], "clinical.pca": [None, 0.9]}
    with without_ray():
        return alzray.run_sweep(ON_THE_TABLE | {"factors": factors}, out=path, quiet=True).folder


@pytest.fixture(scope="module", params=[classification, regression, factorial])
def folder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "run"
    run = request.param(path)
    (path / "tables/.written.json").unlink(missing_ok=True)  # it says that there is no figure to draw
    write_report(run)
    return path


def show(browser, width, media="screen"):
    browser.call("Emulation.setEmulatedMedia", media=media)
    browser.call("Emulation.setDeviceMetricsOverride", width=width, height=844, deviceScaleFactor=1, mobile=False)


def printed_pages(browser):
    return len(re.findall(rb"/Type /Page\b", base64.b64decode(browser.call("Page.printToPDF")["data"])))


def assert_nothing_is_lost(browser):
    assert browser.value(LOST) == []
    assert browser.value("document.documentElement.scrollWidth <= innerWidth")
    beside = browser.value(BESIDE)
    assert len(beside) > 5 and all(beside)


def test_the_page_answers_first_and_loses_nothing_on_a_phone_or_on_paper(folder, browser):
    browser.open((folder / "report.html").as_uri())
    for part in (".headline", ".answer img", ".verdict"):
        assert browser.value(f"document.querySelector('{part}').getBoundingClientRect().top") < 400, part
    assert browser.value("document.documentElement.scrollHeight") < 3000

    links = [urlsplit(link) for link in browser.value("[...document.links].map(link => link.href)")]
    files = {Path(url2pathname(link.path)) for link in links}
    assert all(link.scheme == "file" for link in links) and all(file.is_file() for file in files)
    written = {file for file in folder.glob("*/*.*") if file.suffix in (".csv", ".tex", ".pdf") and file.stem != "long"}
    assert written <= files
    targets = (
        "[...document.links].filter(a => a.hash).map(a => document.getElementById(decodeURIComponent(a.hash.slice(1))))"
    )
    assert browser.value(f"{targets}.every(Boolean)")

    show(browser, A4, "print")
    assert_nothing_is_lost(browser)
    pages = printed_pages(browser)
    browser.value("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert printed_pages(browser) == pages > 5

    for width in (1280, 768, PHONE):
        show(browser, width)
        assert_nothing_is_lost(browser)
    browser.value("scrollTo(0, 5000)")
    navigation = browser.value("document.querySelector('nav').getBoundingClientRect().toJSON()")
    assert navigation["top"] == 0 and 0 < navigation["height"] < 60
    asked = {event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")}
    assert {url for url in asked if not url.startswith("data:")} == {(folder / "report.html").as_uri()}
    assert not browser.heard("Log.entryAdded")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_latex_table_compiles_fits_the_page_and_can_be_referred_to(folder, tmp_path):
    tables = [file.read_text() for file in (folder / "tables").glob("*.tex")]
    preamble = tables[0].splitlines()[0].removeprefix("% Needs ")
    (tmp_path / "all.tex").write_text(
        rf"\documentclass{{article}}{preamble}\begin{{document}}" + r"\clearpage ".join(tables) + r"\end{document}"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "all.tex"], cwd=tmp_path, capture_output=True)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    assert "Float too large" not in log
    numbers = dict(re.findall(r"\\newlabel\{tab:([^}]+)\}\{\{(\d+)\}", (tmp_path / "all.aux").read_text()))
    assert "summary" in numbers
    assert sorted(map(int, numbers.values())) == list(range(1, len(tables) + 1))
