import re
import stat
from pathlib import Path
from unittest.mock import patch

import pytest
import study_fixtures as studies
from in_process import without_ray
from matplotlib.text import Text
from study_fixtures import edit_rows, edit_settings, set_cells
from sweep_fixtures import write_cohort, write_sweep

from alzray.cli import main
from alzray.cohort.describe import describe
from alzray.errors import InputError
from alzray.inference.export import export
from alzray.launch import Request, run_sweep
from alzray.load import load_cohort
from alzray.report.write import _draw_figures
from alzray.runs.folder import RunFolder
from alzray.runs.lock import locked
from alzray.terminal import make_console

IMPOSSIBLE = "731942"
MARKED = re.compile(rf"zqx|\b{IMPOSSIBLE}\b|OAS[123]_?0|_S_\d|sub-\d".encode(), re.IGNORECASE)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(("before", "after"), [(None, 0o700), (0o755, 0o700), (0o777, 0o700), (0o2770, 0o2770)])
def test_a_run_folder_is_private_unless_it_is_shared_with_a_group(tmp_path, before, after):
    folder = tmp_path / "runs" / "mine"
    if before:
        folder.mkdir(parents=True)
        folder.chmod(before)
    with locked(RunFolder.at(folder)):
        assert mode_of(folder) == after


def test_a_folder_of_all_users_is_refused_and_left_as_it_is(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(InputError, match="belongs to all users"), locked(RunFolder.at(tmp_path)):
        pass
    assert mode_of(tmp_path) == 0o1777


def test_an_exported_cohort_is_private(tmp_path):
    with pytest.raises(SystemExit):
        main(["cohort", str(write_cohort(tmp_path / "cohort")), "--export", str(tmp_path / "scans.parquet")])
    assert mode_of(tmp_path / "scans.parquet") == 0o600


def plant_in_table(table, label, score, **more):
    """Each row's free text, and one subject's label, impossible score, category and site."""

    def plant(rows):
        for number, row in enumerate(rows):
            row.update(Remark=f"zqx remark {number}", Drug="ab"[number % 2], Centre="north")
        rows[3][label] = "zqx label"
        rows[4][score] = IMPOSSIBLE
        rows[5].update(Drug="zqx drug", Centre="zqx centre")

    edit_rows(table, plant)
    return {"site": "Centre", "features": [score, "Drug", "Remark"], **more}


def marked_plain_cohort(folder):
    """The subject with the rare drug has four scans. Two subjects' label is a class of its own."""
    rows = []
    for n, visit in [*((n, 0) for n in range(30)), (5, 1), (5, 2), (5, 3)]:
        scan = f"zqx{n}v{visit}"
        rows.append({"ID": f"zqx{n}", "Scan": scan, "Visit": visit, "DX": studies.CLASSES[n % 3], "MMSE": 25 + n % 5})
        studies.save_slices(folder / "scans" / scan, studies.head(n, visit=visit), prefix="zqx")
    studies.write_rows(folder / "table.csv", rows)
    settings = plant_in_table(folder / "table.csv", "DX", "MMSE")
    for row in (30, 31, 32):
        set_cells(folder / "table.csv", row, Drug="zqx drug", Centre="zqx centre")
    set_cells(folder / "table.csv", 6, DX="Zqx Label")
    studies.write_files(folder, "scans/zqx stray.png", zqx7_notes="ID,Grip|zqx7,3", zqx99_sleep="ID,Hours|zqx99,7")
    tables = ["table.csv", "zqx7_notes.csv", "*_sleep.csv"]
    keys = {"subject": "ID", "scan": "Scan", "visit": "Visit", "label": "DX", "exclude": ["zqx8"]}
    keep = {"Drug": ["a", "b", "zqx drug"]}
    return studies.write_cohort_file(folder, table=tables, images="scans", keep=keep, **keys, **settings)


def marked_study(write, table, label, score, classes, **options):
    def marked(folder):
        cohort = write(folder, **options)
        edit_rows(folder / table, lambda rows: [row | {"Finding": row[label]} for row in rows])
        settings = plant_in_table(folder / table, "Finding", score)
        set_cells(folder / table, 8, Finding="zqx listed")
        grouping = {"NC": [classes[0]], "MCI": [classes[1]], "AD": [classes[2], "zqx listed"]}
        return edit_settings(cohort, label={"column": "Finding", "classes": grouping}, space="aligned", **settings)

    return marked


def marked_adni(folder):
    cohort = marked_study(studies.write_adni, "ADNIMERGE.csv", "DX", "MMSE", ("CN", "MCI", "Dementia"), volumes=False)
    cohort_file = cohort(folder)
    set_cells(folder / "collection.csv", 9, Description="zqx series")
    return cohort_file


def marked_class_folders(folder):
    cohort = studies.write_class_folders(folder, named=True)
    studies.write_files(folder, "images/train/zqx folder/OAS1_0099_MR1_mpr-1_1.png")
    classes = {"NC": ["NonDemented"], "MCI": ["VeryMildDemented"], "AD": ["MildDemented"]}
    return edit_settings(cohort, label={"classes": classes})


MARKED_COHORTS = {
    "plain": marked_plain_cohort,
    "adni": marked_adni,
    "oasis1": marked_study(studies.write_oasis1, "oasis_cross-sectional.csv", "CDR", "MMSE", studies.CDR),
    "oasis2": marked_study(studies.write_oasis2, "oasis_longitudinal.csv", "CDR", "MMSE", studies.CDR),
    "oasis3": marked_study(studies.write_oasis3, "OASIS3_UDSb4_cdr.csv", "CDRTOT", "MMSE", studies.CDR, volumes=False),
    "caps": marked_study(studies.write_caps, "labels.tsv", "diagnosis", "MMSE", ("CN", "MCI", "AD")),
    "class_folders": marked_class_folders,
}


def marks_in_what_is_shared(folder, layout, draw):
    cohort = MARKED_COHORTS[layout](folder / "cohort")
    assert "zqx" in describe(load_cohort(cohort, make_console(quiet=True))), "the terminal helps to find a fault"
    model = {"backbone": "none", "estimator": "logistic"}
    variant = "clinical_only"
    if layout == "class_folders":
        model |= {"backbone": "voxels", "fusion": "none"}
        variant = "majority"
    sweep = write_sweep(folder, model=model)
    with without_ray(), patch("alzray.report.write._draw_figures", draw):
        outcome = run_sweep(Request(sweep, cohort, str(folder / "run")), make_console(quiet=True))
    assert not outcome.failures
    export(outcome.run, variant, folder / "model")
    shared = [folder / "run/report.html"]
    for name in ("run/tables", "run/figures", "model"):
        shared += filter(Path.is_file, (folder / name).rglob("*"))
    assert {"flow.csv", "MODEL_CARD.md", "model.json"} <= {file.name for file in shared}
    found = {}
    for file in shared:
        # A picture's bytes hold any three letters by chance. Its text is searched as it is drawn.
        if file.suffix not in (".png", ".pdf"):
            content = re.sub(rb"base64,[^\"']+", b"", file.read_bytes())
            if marks := MARKED.findall(file.name.encode() + content):
                found[file.name] = marks
    return found


@pytest.mark.parametrize("layout", MARKED_COHORTS)
def test_nothing_that_may_be_shared_holds_a_subjects_cell_or_name(tmp_path, layout):
    assert not marks_in_what_is_shared(tmp_path, layout, lambda results: {})


@pytest.mark.slow
def test_nor_do_the_figures(tmp_path):
    with patch.object(Text, "set_text", autospec=True, side_effect=Text.set_text) as set_text:
        assert not marks_in_what_is_shared(tmp_path, "plain", _draw_figures)
    drawn = " ".join(str(call.args[1]) for call in set_text.call_args_list)
    assert "MCI" in drawn and not MARKED.search(drawn.encode())
