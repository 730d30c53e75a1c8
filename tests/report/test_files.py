import csv
import io
import shutil
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from PIL import Image
from run_fixtures import BASELINES, MODELS, Simulated, simulate_run

import alzray
from alzray.report.explanations import fits_stamp
from alzray.report.figures.saving import figure_style, save_figure
from alzray.report.results import Results
from alzray.report.terminal import show_tables
from alzray.report.write import write_report
from alzray.runs.folder import RunFolder
from alzray.runs.records import Finding
from alzray.terminal import make_console

AWKWARD = r"=a_b 5% & <script>x</script> $\y^{$ #~ [/b] *c* |"
ALL_FIGURES = {"differences", "metrics", "confusion", "roc", "calibration", "loss", "votes"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    run = simulate_run(
        path,
        MODELS | {"odd": Simulated(1, label=AWKWARD, note="random weights")} | BASELINES,
        classes={"NC": 60, "_M$C$I%": 40, "<AD>": 25},
        tables={"results": {"title": AWKWARD, "rows": ["full", {"variant": "odd", "against": "full"}]}},
        audit=[Finding(kind="age", column=AWKWARD, size=1.2, notable=True, text="The classes differ in age. " * 4)],
        dataset="synthetic",
        quick=True,
    )
    write_report(run)
    return path


@pytest.fixture
def copy(written, tmp_path):
    return shutil.copytree(written, tmp_path / "copy")


def explain(run, variant):
    with figure_style():
        figure = Figure((1, 1))
        figure.subplots().set_axis_off()
        save_figure(figure, run.figures, f"shap_{variant}", fits_stamp(run.manifest(), variant))


def test_every_text_carries_the_marks_and_no_identifier(written):
    files = [*(written / "tables").glob("[!.]*"), written / "report.html"]
    assert len(files) > 25
    for file in files:
        text = file.read_text()
        assert "synthetic" in text and "quick" in text and "OAS_" not in text, file.name


def test_every_figure_is_marked_and_in_both_formats(written):
    names = {file.name for file in (written / "figures").iterdir()}
    assert names == {f"{name}.{suffix}" for name in ALL_FIGURES for suffix in ("png", "pdf")}
    run = alzray.open_run(written)
    for name in ALL_FIGURES:
        assert "[synthetic, quick]" in run.figure(name).get_suptitle().replace("\n", " ")
        assert Image.open(written / "figures" / f"{name}.png").width >= 1200
        assert b"/Type3" not in (written / "figures" / f"{name}.pdf").read_bytes()


def test_the_page_is_one_file_and_names_stay_text(written):
    page = Page((written / "report.html").read_text())
    assert "script" not in {tag for tag, _ in page.tags}
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(link.startswith(("#", "data:image/png", "tables/", "figures/")) for link in links)
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)
    assert sum(link.startswith("data:") for link in links) == len(ALL_FIGURES)
    assert f"{AWKWARD} (random weights)" in page.texts
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["findings", "tables", "figures", "cohort", "methods", "settings"]


def test_names_stay_text_in_markdown_a_spreadsheet_and_the_terminal(written):
    rendered = MarkdownIt("commonmark").enable("table").render((written / "tables" / "results.md").read_text())
    assert f"{AWKWARD} (random weights)" in Page(rendered).texts
    rows = list(csv.DictReader(io.StringIO((written / "tables" / "results.csv").read_text())))
    assert rows[1]["label"] == f"'{AWKWARD}"
    assert float(rows[1]["difference"]) < 0
    console = make_console()
    console.file = io.StringIO()
    console.width = 200
    show_tables(Results(RunFolder.at(written)), console)
    assert f"{AWKWARD} (random weights)" in console.file.getvalue()


def test_a_rerun_draws_nothing_and_shows_an_explanation(copy):
    run = RunFolder.at(copy)
    explain(run, "full")
    drawn = (copy / "figures" / "roc.png").stat().st_mtime_ns
    tables = {file.name: file.read_bytes() for file in (copy / "tables").iterdir()}
    write_report(run)
    assert (copy / "figures" / "roc.png").stat().st_mtime_ns == drawn
    assert {file.name: file.read_bytes() for file in (copy / "tables").iterdir()} == tables
    assert "figures/shap_full.pdf" in (copy / "report.html").read_text()


def test_an_earlier_sweeps_outputs_go_and_the_users_files_stay(copy):
    for variant in ("full", "odd"):
        explain(RunFolder.at(copy), variant)
    (copy / "tables" / "mine.csv").write_text("mine")
    for name in ("search.png", "shap_mine.png"):
        shutil.copy(copy / "figures/roc.png", copy / "figures" / name)
    write_report(simulate_run(copy, {"full": Simulated(1, state="not run")}, tables={"later": {"rows": ["full"]}}))
    tables = {file.stem for file in (copy / "tables").iterdir()}
    assert {"later", "mine", "summary"} <= tables
    assert not {"results", "audit", "mri_adds"} & tables
    assert {file.name for file in (copy / "figures").iterdir()} == {"outdated", "search.png", "shap_mine.png"}
    assert {file.stem for file in (copy / "figures" / "outdated").iterdir()} == {"shap_full", "shap_odd"}
    assert "<img" not in (copy / "report.html").read_text()
