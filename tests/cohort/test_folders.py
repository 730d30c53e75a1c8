"""Folders without a table: wrappers, visits, enlarged sets and Parquet files."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from study_fixtures import head, read_with, reasons, save_slices, write_class_folders, write_cohort_file, write_files

from alzray.errors import InputError


def folders_of(folder, *images, **settings):
    write_files(folder, *images)
    return read_with(write_cohort_file(folder, images=".", **settings))


@pytest.mark.parametrize("wrappers", [("Alzheimer", "Alzheimer"), ("part one", "part two/more"), ("a/train", "a/Test")])
def test_a_wrapper_is_not_a_class(tmp_path, wrappers):
    names = [f"{wrappers[n // 3]}/{('CN', 'AD', 'FTD')[n % 3]}/patient{n}_1.png" for n in range(6)]
    cohort = folders_of(tmp_path, *names)
    assert list(cohort.scans["diagnosis"]) == ["NC", "AD", "FTD"] * 2


def test_classes_of_unknown_names_inside_wrappers_must_be_named(tmp_path):
    names = [f"{('old', 'new')[n // 2]}/{('well', 'ill')[n % 2]}/patient{n}_1.png" for n in range(4)]
    with pytest.raises(InputError, match="either new, old or ill, well could be the classes"):
        folders_of(tmp_path, *names)
    cohort = folders_of(tmp_path, label={"classes": {"NC": "well", "AD": "ill"}})
    assert list(cohort.scans["diagnosis"]) == ["NC", "AD"] * 2


def test_a_folder_of_augmented_copies_is_left_out(tmp_path):
    names = [f"{('Original', 'AugmentedSet')[n // 2]}/{('CN', 'AD')[n % 2]}/patient{n}_1.png" for n in range(4)]
    assert reasons(folders_of(tmp_path, *names)) == {"in a folder of augmented copies": 2}
    with pytest.raises(InputError, match="only augmented copies"):
        folders_of(tmp_path, files="Aug*")


@pytest.mark.parametrize(
    ("names", "subjects"),
    [
        (["AD/k4_m12.nii", "AD/k4_bl.nii", "CN/k5_bl.nii"], ["k4", "k4", "k5_bl"]),
        (["AD/1_m12.nii", "AD/1_m06.nii", "CN/1_m06.nii"], ["AD/1", "AD/1", "CN/1"]),
        (["AD/T1_31_2.nii", "AD/T1_31_1.nii", "CN/T1_32_1.nii"], ["T1_31", "T1_31", "T1_32_1"]),
        (["AD/lee_2021-03-01.nii", "MCI/lee_2019-04-01.nii", "CN/kim.nii"], ["kim", "lee", "lee"]),
        (["AD/k4/visit2/s.png", "AD/k4/visit1/s.png", "CN/k5/visit1/s.png"], ["k4", "k4", "k5"]),
        (["AD/patient7_02_MR_1.nii", "AD/patient7_01_MR_1.nii", "CN/patient8.nii"], ["patient7"] * 2 + ["patient8"]),
    ],
)
def test_a_subjects_visits_are_one_subject_in_order(tmp_path, names, subjects):
    cohort = folders_of(tmp_path, *names)
    assert list(cohort.scans["subject"]) == subjects and cohort.scans["scan"].is_unique
    first = cohort.scans[cohort.scans["subject"].duplicated(keep=False)]["scan"].iloc[0]
    assert first.rpartition("_")[2] in names[1]


TURNS = {
    "mirrored": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "rotated": lambda picture: picture.rotate(20, Image.Resampling.BICUBIC),
    "shrunk and shifted": lambda picture: ImageOps.expand(picture, (10, 4, 2, 8)).resize(picture.size),
}


@pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
def test_a_set_that_was_enlarged_with_turned_copies_is_refused(tmp_path, turn):
    for n in range(8):
        save_slices(tmp_path / ("CN", "AD")[n % 2] / f"k{n}", head(n, (3, 80, 80)))
    assert len(folders_of(tmp_path).scans) == 8
    save_slices(tmp_path / "AD/k9", [np.asarray(turn(Image.fromarray(pixels))) for pixels in head(3, (3, 80, 80))])
    with pytest.raises(InputError, match=r"AD/k3/.* and AD/k9/.*mirrored, rotated or shifted"):
        folders_of(tmp_path)


def test_real_slices_with_mirrored_copies_are_refused(real_data, tmp_path):
    key = pd.read_csv(real_data / "class-folders/people.csv")
    subjects = key["person"].unique()[::6]
    for file, subject in key[key["person"].isin(subjects)][["file", "person"]].to_numpy():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        with Image.open(real_data / "class-folders/images" / file) as picture:
            picture.save((tmp_path / file).with_suffix(".png"))
            if subject == subjects[2]:
                ImageOps.mirror(picture).save((tmp_path / file).with_suffix(".2.jpg"))
    with pytest.raises(InputError, match="enlarged"):
        folders_of(tmp_path)


def test_the_advice_for_a_parquet_file_unpacks_it(tmp_path):
    rows = []
    for n in range(4):
        for pixels in head(n, (6, 32, 32)):
            Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
            rows.append({"image": {"bytes": content.getvalue(), "path": None}, "label": n % 2})
    pd.DataFrame(rows).to_parquet(tmp_path / "train.parquet")
    with pytest.raises(InputError, match="is a Parquet file") as refusal:
        folders_of(tmp_path)
    subprocess.run([sys.executable, "-c", str(refusal.value).partition("\n\n")[2]], cwd=tmp_path, check=True)
    cohort = read_with(write_cohort_file(tmp_path, images="unpacked"))
    assert cohort.classes == ("0", "1") and list(cohort.scans["slices"]) == [6] * 4


@pytest.mark.parametrize("other", ["masks", "PET"])
def test_a_folder_of_other_images_beside_the_scans_is_left_out(tmp_path, other):
    paths = [f"{top}/{rest}" for top in ("MRI", other) for rest in ("AD/sub-1.nii", "NC/sub-2.nii")]
    cohort = folders_of(tmp_path, *paths)
    assert [name for group in cohort.left_out for name in group.names] == paths[2:]


def test_an_id_in_another_case_is_the_same_subject(tmp_path):
    cohort = folders_of(tmp_path, "AD/Patient7_bl.nii", "AD/patient7_m12.nii", "NC/patient8_bl.nii")
    assert list(cohort.scans["subject"]) == ["patient7", "patient7", "patient8"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_may_have_a_name_that_is_not_utf8(tmp_path):
    path = write_class_folders(tmp_path, subjects=6, named=True)
    picture = next(tmp_path.rglob("*.png"))
    (tmp_path / "images" / "str\udce4y.png").write_bytes(picture.read_bytes())
    picture.rename(picture.with_stem(picture.stem + "\udce4"))
    cohort = read_with(path)
    assert list(cohort.scans.slices) == [6] * 6
    assert reasons(cohort) == {"in no class folder": 1}
