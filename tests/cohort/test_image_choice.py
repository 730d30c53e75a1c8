"""Of a session's images, the plain T1 is used."""

import pytest
from study_fixtures import (
    adni_path,
    edit_settings,
    files_sliced,
    read_with,
    reasons,
    save_scan,
    write_cohort_file,
    write_files,
    write_rows,
)

from alzray.errors import InputError

FREESURFER = ["orig", "T1", "aparc+aseg", "aseg", "brain.finalsurfs", "brainmask", "lh.ribbon", "orig/001", "wm"]


def own_study(folder, *images, rows="P,s1,AD"):
    write_files(folder, *images, t=f"ID,Scan,DX|{rows}")
    return write_cohort_file(folder, table="t.csv", subject="ID", scan="Scan", label="DX")


@pytest.mark.parametrize(
    "names",
    [
        [f"mri/{name}.mgz" for name in FREESURFER],
        ["t1_mprage.nii", "t1_mprage_ND.nii", "t1_mprage_MPR_Cor.nii", "FLAIR.nii", "a_mask.nii", "T1_post.nii"],
        ["x.nii", "T1+C.nii", "a_seg.nii", "T2w.nii", "brain.nii"],
        ["T1w_run-2.nii", "T1w_run-10.nii"],
        ["3_MPRAGE.nii", "12_MPRAGE.nii", "1_localizer.nii"],
    ],
)
def test_in_a_scans_own_folder(tmp_path, names):
    study = own_study(tmp_path, *(f"s1/{name}" for name in names))
    assert files_sliced(study)["s1"].path == tmp_path / "s1" / names[0]
    assert reasons(read_with(study)) == {"another version of a scan that counts once": len(names) - 1}


@pytest.mark.parametrize("names", [("a.nii", "b.nii"), ("baseline/T1_ND.nii", "m12/T1.nii")])
def test_images_that_may_be_two_visits_are_not_chosen_between(tmp_path, names):
    with pytest.raises(InputError, match="are both images of the scan 's1'"):
        read_with(own_study(tmp_path, *(f"s1/{name}" for name in names)))


def test_a_scan_without_a_plain_t1_is_left_out_unless_the_study_has_none(tmp_path):
    study = own_study(tmp_path, "P_T2/T1.nii", "s2/FLAIR.nii", "s3/aseg.mgz", rows="P,P_T2,AD|Q,s2,AD|R,s3,AD")
    assert reasons(read_with(study)) == {"not a T1-weighted scan": 1, "a label map or a mask": 1}
    assert list(read_with(study, exclude="P").scans["scan"]) == ["s2"]


def test_the_slices_of_one_repeat_without_their_masks(tmp_path):
    names = [f"s1_mpr-{run}_{n}.png" for run in (1, 2, 3) for n in (7, 8)]
    study = own_study(tmp_path, *names, "s1_mpr-1_7_mask.png", "s2/mpr_1.png", "s2/mpr_2.png", rows="P,s1,AD|Q,s2,AD")
    assert list(read_with(study).scans["slices"]) == [2, 2]


def test_two_rows_of_one_day_are_one_scan(tmp_path):
    write_files(tmp_path, "a.nii", "b.nii", t="ID,Scan,DX,On|P,b,AD,2020-01-01 10:30|P,a,AD,2020-01-01 10:00")
    study = write_cohort_file(tmp_path, table="t.csv", subject="ID", scan="Scan", label="DX", visit="On")
    assert list(files_sliced(study)) == ["a"]


def test_in_bids(tmp_path):
    names = ["sub-pd_run-2", "sub-pd_acq-ND_run-1", "sub-pd_ce-gad", "sub-pd_part-phase", "sub-2_ce-gadovist"]
    write_files(tmp_path, *(f"{name.split('_')[0]}/anat/{name}_T1w.nii" for name in names))
    write_rows(tmp_path / "participants.tsv", [{"participant_id": n, "dx": "AD"} for n in ("sub-pd", "sub-2")], "\t")
    sliced = files_sliced(write_cohort_file(tmp_path, dataset="bids"))
    assert [volume.path.name for volume in sliced.values()] == ["sub-pd_run-2_T1w.nii"]


def test_in_an_oasis3_freesurfer_download(tmp_path):
    images = [f"OAS30001_Freesurfer53_d0100/DATA/OAS30001_MR_d0100/mri/{name}.mgz" for name in FREESURFER]
    write_files(tmp_path, *images, b4="OASISID,days_to_visit,CDRTOT,dx1|OAS30001,90,0,Cognitively normal")
    sliced = files_sliced(write_cohort_file(tmp_path, dataset="oasis3", table="b4.csv"))
    assert sliced["OAS30001_MR_d0100"].path.name == "orig.mgz"


def test_in_adni_from_the_best_to_the_last_resort(tmp_path):
    usable = ["MT1__N3m", "Sag_IR-SPGR", "MPRAGE_Repeat", "MPRAGE_ND", "MPRAGE_MPR_Tra", "Masked_and_N3_corrected_T1"]
    never = ["T1_Brain_Mask", "FLAIR_MPR_Cor", "MPRAGE_post_gad", "B1-Calibration"]
    for image, description in zip(range(90, 0, -1), usable + never, strict=False):
        save_scan(adni_path(tmp_path, "002_S_0001", description, "2020-01-01", image), image, volumes=False)
    write_files(tmp_path, DXSUM="RID,EXAMDATE,DIAGNOSIS|1,2020-01-01,1")
    study = write_cohort_file(tmp_path, dataset="adni", table="DXSUM.csv")
    used = []
    for _ in usable:
        used += list(read_with(study, exclude=used).scans["scan"])
    assert used == [f"I{90 - n}" for n in range(len(usable))]
    with pytest.raises(InputError, match="no scan can be used"):
        read_with(study, exclude=used)


@pytest.mark.parametrize(
    ("plain", "others"),
    [
        ("T1.nii", ["c1T1.nii", "mwp1T1.nii", "T1_biasfield.nii"]),
        ("anat.nii", ["T1_pve_0.nii"]),
        ("MPRAGE_Phase_A-P.nii", ["MPRAGE_phase.nii"]),
    ],
)
def test_a_map_that_was_made_from_the_t1_is_not_the_t1(tmp_path, plain, others):
    study = own_study(tmp_path, *(f"s1/{name}" for name in (plain, *others)))
    assert files_sliced(study)["s1"].path.name == plain


def test_a_freesurfer_modules_result_is_not_the_t1(tmp_path):
    study = own_study(tmp_path, "s1/mri/orig.mgz", "s1/mri/ThalamicNuclei.v13.T1.mgz")
    assert files_sliced(study)["s1"].path.name == "orig.mgz"


def test_images_that_differ_by_an_unknown_word_are_not_repeats(tmp_path):
    with pytest.raises(InputError, match="both images of the scan 's1'"):
        read_with(own_study(tmp_path, "s1/t1_mprage_post.nii", "s1/t1_mprage_pre.nii"))


def test_in_mni_space_the_registered_copy_is_used(tmp_path):
    cohort = read_with(own_study(tmp_path, "s1/T1.nii", "s1/T1_brain_MNI.nii", "s1/mask_MNI.nii"), space="mni")
    assert sorted(name for group in cohort.left_out for name in group.names) == ["s1/T1.nii", "s1/mask_MNI.nii"]


@pytest.mark.parametrize(
    ("names", "descriptions"), [(("P_FLAIR", "P_T1w"), ("", "")), (("I5", "I6"), ("AXIAL PD T2", "MPRAGE"))]
)
def test_of_a_visits_rows_the_t1s_is_used(tmp_path, names, descriptions):
    rows = [f"P,{name},2020-01-20,AD,{text}" for name, text in zip(names, descriptions, strict=True)]
    lines = "|".join(["ID,Image ID,Date,DX,Description", *rows])
    write_files(tmp_path, *(f"{name}.nii" for name in names), t=lines)
    study = write_cohort_file(tmp_path, table="t.csv", subject="ID", scan="Image ID", visit="Date", label="DX")
    assert list(files_sliced(study)) == [names[1]]


@pytest.mark.parametrize(
    "names", [("PD T1w/x.nii", "PD/x.nii"), ("ADC_MPRAGE.nii", "T1_study/PD.nii"), ("PD_T1.nii", "PD_to_T1.nii")]
)
def test_a_groups_or_a_sites_initials_leave_a_t1_a_t1(tmp_path, names):
    study = own_study(tmp_path, *(f"s1/{name}" for name in names), "s2/T1.nii", rows="P,s1,AD|Q,s2,AD")
    assert files_sliced(study)["s1"].path == tmp_path / "s1" / names[0]


@pytest.mark.parametrize("prefix", ["mwp1", "smwc2", "s8mwp1", "m0wrp1", "wm", "wj_", "c1", "rp1", "m"])
def test_spms_prefix_is_no_part_of_a_scans_name(tmp_path, prefix):
    names = [f"mri/{prefix}k7_T1w.nii", f"mri/{prefix}mr12.nii"]
    study = own_study(tmp_path, *names, rows="P,k7,AD|Q,mr12,AD")
    sliced = files_sliced(edit_settings(study, files=f"{prefix}*"))
    assert {scan: volume.path for scan, volume in sliced.items()} == {
        "k7": tmp_path / names[0],
        "mr12": tmp_path / names[1],
    }


def test_a_prefix_gives_no_scan_a_strangers_image(tmp_path):
    numbered = own_study(tmp_path / "a", "mwp112.nii", "p13.nii", rows="P,12,AD|Q,112,AD|R,3,AD")
    assert list(files_sliced(numbered)) == ["12"]
    raw = own_study(tmp_path / "b", "k1.nii", "mri/wmk1.nii", "mk2.nii", rows="P,k1,AD|Q,k2,AD")
    assert [volume.path.name for volume in files_sliced(raw).values()] == ["k1.nii"]
