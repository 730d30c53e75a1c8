"""`clinical_only` is given nothing that was measured from a scan."""

import pandas as pd
import pytest
from plans import plan_of
from study_fixtures import edit_rows, edit_settings, write_own_study
from sweep_fixtures import alzray, write_sweep

from alzray.cohort.later_columns import is_from_later_visits, sounds_like_later_visits
from alzray.cohort.meanings import feature_named, is_part_of_cdr
from alzray.cohort.read import read_cohort
from alzray.cohort.scan_measures import is_scan_measure
from alzray.errors import InputError

FROM_SCAN = [
    *("left_hippocampus_volume", "RightHippoVol", "Left-Lateral-Ventricle", "lh_bankssts_thickness", "ctx-rh-insula"),
    *("Entorhinal", "MidTemp", "ST29SV", "TotalGrayVol", "WMH", "MTA score", "AV45", "EstimatedTotalIntraCranialVol"),
]
CLINICAL = [
    *("Volunteer", "Mean corpuscular volume", "Frontal Assessment Battery", "CSF_ABETA", "Rhinitis", "BMI"),
    *("left_ventricular_ejection_fraction", "Traumatic brain injury", "Plasma cortisol", "Segment"),
]


@pytest.fixture
def study(tmp_path):
    file = write_own_study(tmp_path)
    edit_rows(tmp_path / "visits.csv", lambda rows: [row | dict.fromkeys(FROM_SCAN + CLINICAL, 1) for row in rows])
    return edit_settings(file, features=["BrainVolume", *FROM_SCAN, *CLINICAL])


def inputs(file, baseline):
    return {feature.name for feature in plan_of(read_cohort(file)).baselines()[baseline][0].features}


def test_columns_are_told_apart_by_their_names(study):
    assert inputs(study, "clinical_only") == set(CLINICAL)
    assert inputs(study, "clinical_volumes") == {"BrainVolume", *FROM_SCAN, *CLINICAL}


def test_the_cohort_file_has_the_last_word(study):
    edit_settings(study, volumes=["BrainVolume", "BMI"], not_volumes=["wmh"])
    assert inputs(study, "clinical_only") == {*CLINICAL, "WMH"} - {"BMI"}
    with pytest.raises(InputError, match="'BMI' is under `volumes` too"):
        read_cohort(edit_settings(study, not_volumes=["BMI"]))


def test_run_folders_of_the_first_release_still_know_such_a_cohort(study):
    assert read_cohort(study).fingerprint == "9f47597f78e3e574a8cfccaeafd2c413c36affa68e125c0c5efc13e663ccbae5"


def test_a_tools_names_and_a_regions_side_or_measure_are_from_the_scan():
    names = (
        "lh_G&S_cingul-Ant_thickness, rh_cuneus_foldind, wm-lh-insula, CC_Mid_Anterior, 3rd-Ventricle, "
        "WM-hypointensities, SupraTentorialVolNotVent, Left-vessel, left ventral DC, total intracranial, WMHVOL, "
        "LHIPPO, Frontal_Sup_L, superiorfrontal, Volume of grey matter in Frontal Pole (left), Hippocampus_bl, "
        "left_hippocampus_ashs, brain_volume_harmonised, Fazekas_change, CTX_LH_ENTORHINAL_SUVR, ST103TA_UCSFFSX, "
        "Hippocampus_combat, Hippocampus_FS, Hippocampus_ASHS, predicted_brain_age, AD_signature_thickness, "
        "MUSE_Volume_47, SPARE_AD, NACCBRNV, LENT, RENTM, LFRCORT, ROCCORT, LINFTEMM, RLATORBM, LSUPFR, CERETISS"
    )
    assert [name for name in names.split(", ") if not is_scan_measure(name)] == []


def test_a_part_of_a_name_does_not_make_a_measure_of_the_scan():
    names = (
        "TemporalOrientation, FAB_frontal, PainIntensity, Temporal, WM_score, HCV, Rh, LH_level, Urine volume, "
        "brain_fog, temporal artery thickness, renal cortical thickness, LeftVentricleEF, muscle_atrophy, "
        "left_temporal_headache, left_cerebellar_signs, Insulation, bilingual, Hippotherapy, CSF_post, Cortisol, "
        "Intracranial pressure, RNFL_temporal_thickness, SliceThickness, Lacunar stroke, grip_left, "
        "Rent, Thalamic_stroke, Hippocampus_QC, spare_time, NACCMMSE"
    )
    assert [name for name in [*names.split(", "), "gmv" * 60 + "x"] if is_scan_measure(name)] == []


def test_nor_a_rating_or_a_cognitive_score():
    ratings = ["CDRSB", "CDR-SB", "CDR Sum of Boxes", "CDRSUM", "CDRSB_bl", "cdrMemory", "CDMEMORY", "SUMBOX"]
    scores = ["ADAS13", "NACCMOCA", "MoCA_delayed", "mPACCdigit", "EcogPtMem", "TRABSCOR", "ACE-R", "verbal_fluency"]
    others = ["CD-RISC", "CDRISC", "CDRS-R", "urban_status", "sleep_accel", "ECOG_PS", "trabecular", "ACE_receptor"]
    scores += ["LOGIMEM", "MEMUNITS", "CRAFTDVR", "HVLT_delay", "CAMCOG", "AVDEL30MIN", "UDSVERFC", "DIGIF", "ANIMALS"]
    others += ["waist", "waist_cm", "vegetarian", "craft_hobby", "Boston_site", "WMSA_volume"]
    names = ratings + scores + others
    assert list(filter(is_part_of_cdr, names)) == ratings
    assert [name for name in names if feature_named(name).cognitive] == ratings + scores


def test_nor_a_column_of_later_visits():
    later = ["Converter", "conversion_date", "FollowUp", "NumVisits", "time_to_dementia"]
    others = ["conversation_score", "ProgressiveMatrices", "incidental_findings", "next_of_kin", "time_to_complete"]
    assert list(filter(sounds_like_later_visits, later + others)) == later
    texts = ["Converted", "progressive MCI", "converting enzyme inhibitor", "progressive aphasia"]
    assert [is_from_later_visits("Note", pd.Series([text])) for text in texts] == [True, True, False, False]


def test_a_sweep_says_what_the_clinical_baseline_is_given(tmp_path):
    sweep = write_sweep(tmp_path, cohort=str(write_own_study(tmp_path)), model={"backbone": "none"})
    assert "clinical_only is given: Age, MMSE, Sex.\n" in alzray("sweep", sweep, "--dry-run", cwd=tmp_path)
