"""Each study's download, with its real headers and folders and with invented subjects.

Every `write_*` function fills a folder and returns its cohort file. Subject n is NC, MCI or AD by n % 3. Layouts whose
scans are volumes get tiny ones that are already in MNI space, or PNG slices with `volumes=False`.
"""

import csv
from datetime import date, timedelta

import nibabel as nib
import numpy as np
import yaml
from PIL import Image
from scipy.ndimage import gaussian_filter

from alzray.cohort.images.volumes import ScanQuality, ScanSource
from alzray.cohort.read import read_cohort

SUBJECTS = 30
CLASSES = ("NC", "MCI", "AD")
CDR = (0, 0.5, 1)
FAQ_ITEMS = ["BILLS", "TAXES", "SHOPPING", "GAMES", "STOVE", "MEALPREP", "EVENTS", "PAYATTN", "REMDATES", "TRAVEL"]
SYMPTOMS = ["DEL", "HALL", "AGIT", "DEPD", "ANX", "ELAT", "APA", "DISN", "IRR", "MOT", "NITE", "APP"]


def head(subject, shape=(2, 32, 32), visit=0):
    """An ellipse of one subject's own texture, alike from slice to slice and from visit to visit."""
    texture = gaussian_filter(np.random.default_rng(subject).normal(size=shape), (1.5, 0.5, 0.5), mode="constant")
    noise = np.random.default_rng([subject, visit]).normal(size=shape)
    y, x = np.ogrid[-1 : 1 : shape[1] * 1j, -1 : 1 : shape[2] * 1j]
    brain = np.clip((0.95 - np.hypot(x, y)) * 4, 0, 1) * (np.hypot(x, y) > 0.08 * (1 + subject % 3))
    return (brain * np.clip(130 + 40 * texture / texture.std() + 2 * noise, 20, 255)).astype(np.uint8)


def save_slices(folder, slices, prefix="slice"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(slices, start=1):
        Image.fromarray(pixels).save(folder / f"{prefix}_{number}.png")


def save_volume(path, subject, visit=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    affine = np.diag([5.0, 10, 5, 1])
    affine[:3, 3] = -87.5, -62, -87.5
    nib.save(nib.Nifti1Image(head(subject, (10, 36, 36), visit).transpose(2, 0, 1), affine), path)


def save_scan(path, subject, visit=0, volumes=True):
    if volumes:
        save_volume(path, subject, visit)
    else:
        save_slices(path.parent, head(subject, visit=visit), path.name.split(".")[0])


def write_rows(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def write_cohort_file(folder, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cohort.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder / "cohort.yaml"


def _age(subject):
    return 62 + subject * 7 % 25


def _mmse(subject):
    return 30 - 2 * (subject % 3) - subject * 7 % 5


def _sex(subject):
    return "FM"[subject % 2]


def _volume(subject):
    return round(0.76 - 0.015 * (subject % 3) - 0.007 * (subject * 5 % 7), 3)


def write_own_study(folder, subjects=SUBJECTS):
    rows = []
    for n in range(subjects):
        rows.append(
            {"Patient": f"{n:03}", "Scan": f"scan{n}", "Date": "2020-03-14", "Age": _age(n), "Sex": _sex(n)}
            | {
                "MMSE": _mmse(n),
                "BrainVolume": _volume(n),
                "Clinic": ("Zürich", "Malmö")[n // 3 % 2],
                "Rating": CDR[n % 3],
            }
        )
        save_slices(folder / "scans" / f"scan{n}", head(n))
    write_rows(folder / "visits.csv", rows)
    return write_cohort_file(
        folder,
        table="visits.csv",
        images="scans",
        subject="Patient",
        scan="Scan",
        visit="Date",
        age="Age",
        site="Clinic",
        label={"column": "Rating", "classes": {"NC": [0], "MCI": [0.5], "AD": [1, 2, 3]}},
        features=["Age", "Sex", "MMSE", "BrainVolume"],
        volumes=["BrainVolume"],
    )


def _oasis_scores(n):
    return {"SES": 1 + n % 5, "MMSE": _mmse(n), "CDR": CDR[n % 3], "eTIV": 1300 + n * 37 % 300, "nWBV": _volume(n)} | {
        "ASF": round(1755 / (1300 + n * 37 % 300), 3)
    }


def write_oasis1(folder, subjects=SUBJECTS):
    """Subject 0 was scanned twice."""
    rows = []
    for n, visit in [*((n, 1) for n in range(subjects)), (0, 2)]:
        name = f"OAS1_{n:04}_MR{visit}"
        about = {"ID": name, "M/F": _sex(n), "Hand": "R", "Age": _age(n), "Educ": 1 + n % 4}
        rows.append(about | _oasis_scores(n) | {"Delay": "N/A"})
        save_slices(folder / "slices" / name, head(n, visit=visit))
    write_rows(folder / "oasis_cross-sectional.csv", rows)
    return write_cohort_file(folder, dataset="oasis1", table="oasis_cross-sectional.csv", images="slices")


def write_oasis2(folder, subjects=SUBJECTS):
    """Subject 0 comes back with a CDR of 0.5. The slices are 2-D NIfTI, on their side and on a grey background."""
    rows = []
    (folder / "coronal").mkdir(parents=True)
    for n, visit in [*((n, 1) for n in range(subjects)), (0, 2)]:
        name = f"OAS2_{n:04}_MR{visit}"
        about = {
            "Subject ID": name[:9],
            "MRI ID": name,
            "Group": ("Nondemented", "Demented")[n % 3 > 0],
            "Visit": visit,
        }
        about |= {"MR Delay": 400 * (visit - 1), "M/F": _sex(n), "Hand": "R", "Age": _age(n), "EDUC": 12 + n % 7}
        rows.append(about | _oasis_scores(n) | ({"CDR": 0.5} if visit == 2 else {}))
        stored = np.rot90(head(n, visit=visit)[0], -1).astype(np.float32) + 20
        nib.save(nib.Nifti1Image(stored, np.eye(4)), folder / "coronal" / f"{name}_cor.nii.gz")
    write_rows(folder / "oasis_longitudinal.csv", rows)
    return write_cohort_file(folder, dataset="oasis2", table="oasis_longitudinal.csv", images="coronal")


def write_oasis3(folder, subjects=SUBJECTS, volumes=True):
    """Everyone has visits on days 0 and 400, and a scan on day 129."""
    forms = {name: [] for name in ("b1_physical_eval", "b4_cdr", "b5_npiq", "b7_faq_fas")}
    demographics = []
    for n in range(subjects):
        subject = f"OAS3{n:04}"
        demographics.append(
            {
                "OASISID": subject,
                "AgeatEntry": _age(n),
                "GENDER": 2 - n % 2,
                "EDUC": 12 + n % 7,
                "APOE": (33, 34, 44, 23)[n % 4],
            }
        )
        for day in (0, 400):
            cause = ("Cognitively normal", "uncertain dementia", "AD Dementia")[n % 3]
            answers = {
                "b1_physical_eval": {"WEIGHT": 150 + n},
                "b4_cdr": {"MMSE": _mmse(n) - day // 400, "CDRSUM": 3 * (n % 3), "CDRTOT": CDR[n % 3], "dx1": cause},
                "b5_npiq": {key: value for name in SYMPTOMS for key, value in ((name, 0), (f"{name}SEV", "."))}
                | {"ANX": 1, "ANXSEV": 1 + n % 2},
                "b7_faq_fas": dict.fromkeys(FAQ_ITEMS, 0) | {"BILLS": n % 4, "TAXES": 1},
            }
            for form, rows in forms.items():
                visit = {"OASISID": subject, "OASIS_session_label": f"{subject}_UDS{form[:2]}_d{day:04}"}
                rows.append(
                    visit | {"days_to_visit": day, "age at visit": round(_age(n) + day / 365.25, 2)} | answers[form]
                )
        save_scan(folder / f"scans/{subject}_MR_d0129/anat2/sub-{subject}_ses-d0129_run-01_T1w.nii.gz", n, 0, volumes)
    tables = {f"OASIS3_UDS{form}.csv": rows for form, rows in forms.items()} | {"OASIS3_demographics.csv": demographics}
    for name, rows in tables.items():
        write_rows(folder / name, rows)
    return write_cohort_file(folder, dataset="oasis3", table=list(tables), images="scans", space="mni")


def adni_path(folder, subject, description, day, image):
    name = f"ADNI_{subject}_MR_{description}_Br_20070319113435616_S{image + 500}_I{image}.nii"
    return folder / "ADNI" / subject / description / f"{day}_08_20_30.0" / f"I{image}" / name


def write_adni(folder, subjects=SUBJECTS, volumes=True, tables=("collection", "search", "ADNIMERGE")):
    """Everyone has a screening scan, I1000 + n. Subject 1 has another a year on, I2001, by then with dementia."""
    rows = {"collection": [], "search": [], "ADNIMERGE": []}
    for n, year in [*((n, 0) for n in range(subjects)), (1, 1)]:
        subject, image = f"{2 + n // 3 % 3:03}_S_{100 + n:04}", 1000 * (1 + year) + n
        day = date(2006 + year, 4, 3)
        written, visit = f"{day.month}/{day.day:02}/{day.year}", ("sc", "m12")[year]
        group, now = ("CN", "LMCI", "AD")[n % 3], ("CN", "MCI", "Dementia")[n % 3 + year]
        rows["collection"].append(
            {"Image Data ID": f"I{image}" if n % 2 else image, "Subject": subject, "Group": group.lstrip("L")}
            | {"Sex": _sex(n), "Age": _age(n) + year, "Visit": visit, "Modality": "MRI"}
            | {"Description": "MPR; GradWarp; B1 Correction; N3; Scaled", "Type": "Processed", "Acq Date": written}
            | {"Format": "NiFTI", "Downloaded": ""}
        )
        rows["search"].append(
            {"Subject ID": subject, "Sex": _sex(n), "Weight": 60.5 + n, "Research Group": group, "APOE A1": 3}
            | {"APOE A2": 3 + n % 2, "Visit": ("ADNI Screening", "ADNI1/GO Month 12")[year], "Study Date": written}
            | {"Age": _age(n) + year, "MMSE Total Score": _mmse(n), "GDSCALE Total Score": n % 4}
            | {"Global CDR": CDR[n % 3 + year], "FAQ Total Score": n % 3 + n % 5, "NPI-Q Total Score": n % 4 or ""}
            | {"Image ID": image}
        )
        rows["ADNIMERGE"].append(
            {"RID": 100 + n, "PTID": subject, "COLPROT": ("ADNI1", "ADNI2")[n % 2], "VISCODE": ("bl", "m12")[year]}
            | {"EXAMDATE": day + timedelta(20), "DX_bl": group, "DX": now, "AGE": _age(n)}
            | {"PTGENDER": ("Female", "Male")[n % 2], "PTEDUCAT": 12 + n % 7, "APOE4": n % 2, "CDRSB": 3 * (n % 3)}
            | {"MMSE": _mmse(n), "FAQ": n % 3 + n % 5, "ABETA": ">1700" if n % 3 == 0 else 700 + n}
            | {"IMAGEUID": image, "Years_bl": 1.02 * year}
        )
        save_scan(adni_path(folder, subject, "MPR__GradWarp__B1_Correction__N3__Scaled", day, image), n, year, volumes)
    for name in tables:
        write_rows(folder / f"{name}.csv", rows[name])
    return write_cohort_file(
        folder, dataset="adni", table=[f"{name}.csv" for name in tables], images="ADNI", space="mni"
    )


def _sessions(subjects):
    """Subject 0 comes back after a year with MCI."""
    for n, month in [*((n, 0) for n in range(subjects)), (0, 12)]:
        scores = {"diagnosis": ("CN", "MCI", "AD")[n % 3 + month // 12], "age": _age(n) + month // 12}
        yield n, f"sub-{n:03}", f"ses-M{month:03}", scores | {"MMSE": "n/a" if n == 4 else _mmse(n)}


def write_bids(folder, subjects=SUBJECTS):
    write_rows(
        folder / "participants.tsv", [{"participant_id": f"sub-{n:03}", "sex": _sex(n)} for n in range(subjects)], "\t"
    )
    sessions = {}
    for n, subject, session, scores in _sessions(subjects):
        sessions.setdefault(subject, []).append({"session_id": session} | scores)
        save_volume(folder / subject / session / "anat" / f"{subject}_{session}_T1w.nii.gz", n, len(sessions[subject]))
    for subject, rows in sessions.items():
        write_rows(folder / subject / f"{subject}_sessions.tsv", rows, "\t")
    return write_cohort_file(folder, dataset="bids", space="mni")


def write_caps(folder, subjects=SUBJECTS):
    rows = []
    for n, subject, session, scores in _sessions(subjects):
        rows.append({"participant_id": subject, "session_id": session, "sex": _sex(n)} | scores)
        name = f"{subject}_{session}_T1w_space-MNI152NLin2009cSym_desc-Crop_res-1x1x1_T1w.nii.gz"
        save_volume(folder / "caps/subjects" / subject / session / "t1_linear" / name, n, len(rows))
    write_rows(folder / "labels.tsv", rows, "\t")
    return write_cohort_file(folder, dataset="caps", images="caps", table="labels.tsv")


def write_neuronet(folder, subjects=SUBJECTS):
    listing = []
    metadata = []
    for n in range(subjects):
        listing.append({"subject_id": f"S{n}", "label": CLASSES[n % 3], "slice_dir": f"data/S{n}/slices"})
        metadata.append(
            {"subject_id": f"S{n}", "Age": _age(n), "MMSE": _mmse(n), "FAQ_Score": n % 3 + n % 5}
            | {"Global_CDR": CDR[n % 3], "CDRSB": 3 * (n % 3), "Weight": 60 + n}
        )
        save_slices(folder / listing[-1]["slice_dir"], head(n))
    write_rows(folder / "subjects.csv", listing)
    write_rows(folder / "metadata.csv", metadata)
    return write_cohort_file(folder, dataset="neuronet")


def write_class_folders(folder, subjects=SUBJECTS, named=False):
    """Six slices a subject, of which the even subjects' last lies under test/. Names tell nothing unless `named`."""
    numbers = iter(np.random.default_rng(0).permutation(6 * subjects))
    for n in range(subjects):
        for index, pixels in enumerate(head(n, (6, 32, 32))):
            split = "test" if index == 5 and n % 2 == 0 else "train"
            place = folder / "images" / split / ("NonDemented", "VeryMildDemented", "MildDemented")[n % 3]
            place.mkdir(parents=True, exist_ok=True)
            name = f"OAS1_{n:04}_MR1_mpr-1_{98 + index}" if named else next(numbers)
            Image.fromarray(pixels).save(place / f"{name}.png")
    return write_cohort_file(folder, images="images")


LAYOUTS = {
    "own_study": write_own_study,
    "oasis1": write_oasis1,
    "oasis2": write_oasis2,
    "oasis3": write_oasis3,
    "adni": write_adni,
    "bids": write_bids,
    "caps": write_caps,
    "neuronet": write_neuronet,
    "class_folders": write_class_folders,
}


def edit_rows(path, change):
    """Rewrite a table with what `change` makes of its rows: a new list, or the same one altered."""
    delimiter = "\t" if path.suffix == ".tsv" else ","
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    write_rows(path, change(rows) or rows, delimiter)


def set_cells(path, row, **cells):
    edit_rows(path, lambda rows: rows[row].update(cells))


def edit_settings(cohort_file, **changes):
    """None removes a key."""
    settings = yaml.safe_load(cohort_file.read_text()) | changes
    return write_cohort_file(cohort_file.parent, **{key: value for key, value in settings.items() if value is not None})


def reasons(cohort, what="images"):
    return {group.reason: len(group.names) for group in cohort.left_out if group.what == what}


def by_scan(cohort):
    """A row of labels and values for each scan, by its name."""
    return cohort.scans.join(cohort.values.drop(columns=cohort.scans.columns, errors="ignore")).set_index("scan")


def source_of(slices):
    return ScanSource(ScanQuality(oriented=False), lambda: np.asarray(slices, np.float32))


def refused_source(problem):
    return ScanSource(ScanQuality(problem=problem))


def two_slices(volumes, slicing):
    """A slicer for the fixtures' volumes that needs no resampling."""
    return [source_of(np.asarray(nib.load(volume.path).dataobj).transpose(1, 2, 0)[4:6]) for volume in volumes]


def read_with(cohort_file, **changes):
    """The cohort, with these settings changed."""
    return read_cohort(edit_settings(cohort_file, **changes), slicer=two_slices)


def files_sliced(cohort_file):
    """The volume that is asked of the slicer for each scan."""
    asked = []
    read_cohort(cohort_file, slicer=lambda volumes, slicing: asked.extend(volumes) or two_slices(volumes, slicing))
    return {volume.scan: volume for volume in asked}


def write_files(folder, *images, **tables):
    """Each image shows another head. A table is given as its lines, with | between them, and saved as NAME.csv."""
    for number, name in enumerate(images):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".png"):
            Image.fromarray(head(number)[0]).save(folder / name)
        else:
            save_volume(folder / name, number)
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text(lines.replace("|", "\n") + "\n", encoding="utf-8")


def column_of(cohort, name):
    """A value for each scan, by its name and in the cohort's order; None where it is missing."""
    values = by_scan(cohort)[name]
    return values.astype(object).where(values.notna(), None).to_dict()
