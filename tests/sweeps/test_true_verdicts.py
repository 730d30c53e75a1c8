"""No verdict rests on a network that did not train, on images of noise, or on the fits that chose a winner."""

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from plans import fit_inputs
from sklearn.linear_model import LinearRegression
from sweep_fixtures import STILL, write_cohort, write_sweep

import alzray
from alzray.cohort.synthetic import synthetic_cohort
from alzray.runs.folder import RunFolder
from alzray.training.roles import shuffled_within_sites

TABLE_ONLY = {"task": "nc_vs_impaired", "model": {"backbone": "none"}, "evaluation": {"test": "sealed"}}
LOGISTIC = TABLE_ONLY | {"model": {"backbone": "none", "estimator": "logistic"}}


def test_a_network_that_did_not_train_has_no_verdict_and_keeps_its_place_in_the_family(tmp_path, cohort, command):
    variants = {
        "full": {},
        "asleep": {"training.lr": 1e-8},
        "memorises_noise": {"clinical.drop": ["Memory"], "training": {"epochs": 60, "patience": None, "lr": 1e-2}},
        "cut_short": {"training": {"epochs": 5, "lr": 1e-3}},
    }
    path = write_sweep(tmp_path, **TABLE_ONLY, training={"epochs": 25, "lr": 2e-2}, variants=variants)
    output = " ".join(command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run").split())
    run = alzray.open_run(tmp_path / "run")
    assert run.table("training").set_index("variant").state.to_dict() == {
        "full": "trained",
        "asleep": "did not train",
        "memorises_noise": "trained",
        "cut_short": "stopped while still improving",
    }
    pairs = run.table("limits").query("family == 'models'").set_index("variant")
    assert pairs.verdict["asleep"] == "no verdict" and not pairs.rules_out["asleep"]
    assert pairs.p_holm.min() == pytest.approx(3 * pairs.p.min())
    answer = (tmp_path / "run/report.html").read_text().partition("The findings in sentences")[0]
    for text in (output, answer):
        assert "Raise training.lr" in text and "stopped while still improving" in text and "untuned" in text


def test_what_a_network_starts_with_or_cannot_learn_does_not_decide_whether_it_trained(tmp_path, cohort, command):
    late = {"model.fusion": "late", "clinical.encoder": "logistic"}
    table = {"model.backbone": "none", "training.class_weights": "balanced"}
    variants = {
        "late": late,
        "late_asleep": late | {"training.lr": 1e-9},
        "no_signal": table | {"clinical.use": ["Weight"]},
        "asleep": table | {"training.lr": 1e-9},
    }
    training = {"epochs": 12, "patience": None, "lr": 3e-3}
    path = write_sweep(tmp_path, training=training, evaluation={"test": "sealed"}, variants=variants)
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    states = alzray.open_run(tmp_path / "run").table("training").set_index("variant").state
    assert list(states.index[states == "did not train"]) == ["late_asleep", "asleep"]


@pytest.mark.parametrize("images_tell", [False, True])
def test_the_mri_adds_only_where_the_images_are_why_the_model_wins(tmp_path, command, images_tell):
    """The risk is U-shaped in a clinical value, which any network can use and the logistic baseline cannot."""
    rng = np.random.default_rng(3)
    weight = rng.normal(size=300)
    ill = rng.random(300) < np.where(abs(weight) > 0.7, 0.85, 0.15)
    (tmp_path / "scans").mkdir()
    for number, is_ill in enumerate(ill):
        pixels = rng.integers(60, 200, (32, 32), dtype=np.uint8)
        if images_tell and is_ill:
            pixels[4:14] //= 3
        Image.fromarray(pixels).save(tmp_path / f"scans/P{number}.png")
    rows = pd.DataFrame({"ID": [f"P{n}" for n in range(300)], "Weight": weight, "Group": np.where(ill, "AD", "NC")})
    rows.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "cohort.yaml").write_text(
        "table: table.csv\nimages: scans\nsubject: ID\nlabel: Group\nfeatures: [Weight]"
    )
    path = write_sweep(
        tmp_path,
        task="nc_vs_ad",
        training={"epochs": 8, "lr": 5e-3, "schedule": "cosine"},
        augmentation=STILL,
        evaluation={"folds": 3, "test": "sealed", "image_controls": True},
    )
    output = " ".join(command("sweep", path, "--cohort", tmp_path, "--out", tmp_path / "run").split())
    beats = pd.read_csv(tmp_path / "run/tables/mri_adds.csv").set_index("against").verdict == "better"
    assert beats.to_dict() == {"clinical_only": True, "shuffled_images": images_tell, "without_images": images_tell}
    assert ("The MRI adds:" in output) == images_tell


def test_images_are_dealt_out_within_each_set_and_all_else_stays(tmp_path):
    cohort = synthetic_cohort(70, slices=2, side=32)
    own, dealt = (fit_inputs(tmp_path, cohort, image={"given": given}) for given in ("own", "shuffled"))
    for role in ("train", "validation", "held_out"):
        before, after = getattr(own, role), getattr(dealt, role)
        rows = [samples.arrays["images"].rows for samples in (before, after)]
        assert sorted(rows[0]) == sorted(rows[1])
        assert all(np.array_equal(before.values(name), after.values(name)) for name in ("clinical", "target"))
    assert (own.train.arrays["images"].rows != dealt.train.arrays["images"].rows).mean() > 0.5
    constant = fit_inputs(tmp_path, cohort, image={"given": "constant"})
    assert len({*constant.train.arrays["images"].rows, *constant.held_out.arrays["images"].rows}) == 1


def test_a_subjects_scans_all_come_from_one_donor_of_the_same_site():
    subjects = np.repeat(np.arange(30), np.arange(30) % 3 + 1)
    scans = pd.DataFrame({"subject": subjects.astype(str), "site": [("A", "B", None, "C")[n % 4] for n in subjects]})
    donors = shuffled_within_sites(scans, np.random.default_rng(0)).reset_index(drop=True)
    assert donors.site.equals(scans.site) and donors.subject.nunique() == 30
    assert donors.subject.groupby(scans.subject).nunique().eq(1).all() and (donors.subject != scans.subject).all()

    alone = scans.assign(site=scans.subject)
    assert (shuffled_within_sites(alone, np.random.default_rng(0)).subject.to_numpy() != alone.subject).all()


def test_the_image_controls_of_an_own_model_are_scored_on_an_external_cohort(tmp_path, cohort, command):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def __init__(self, shape):\n"
        "        super().__init__()\n"
        "        self.head = torch.nn.Linear(32 * 32 + shape.clinical, shape.classes)\n"
        "    def forward(self, images, clinical):\n"
        "        return self.head(torch.cat([images.flatten(1), clinical], 1))\n"
    )
    path = write_sweep(tmp_path, model={"network": "mine:Net"}, evaluation={"image_controls": True})
    other = write_cohort(tmp_path / "other", subjects=40, seed=1, prefix="E")
    command("sweep", path, "--cohort", cohort, "--external", other, "--out", tmp_path / "run")
    rows = alzray.open_run(tmp_path / "run").predictions().query("split == 'external'")
    labels = rows.pivot(index="subject", columns="variant", values="label")
    assert labels.eq(labels["model"], axis=0).all(axis=None) and {"shuffled_images", "without_images"} <= set(labels)

    # With one image for everyone, a linear model's logits are linear in the clinical values alone.
    scored = rows.query("variant == 'without_images'").set_index("scan")
    external = alzray.read_cohort(other)
    values = pd.get_dummies(external.values.set_axis(external.scans["scan"]).loc[scored.index]).astype(float).dropna()
    odds = np.log(scored.p_AD / scored.p_NC)[values.index]
    assert LinearRegression().fit(values, odds).score(values, odds) > 0.99999


def search_of(variant, setting, values):
    return {"variant": variant, "method": "grid", "space": {setting: values}}


def test_a_later_search_leaves_the_winners_of_earlier_ones_in_their_place(tmp_path, cohort, command):
    variants = {"a": {"clinical.use": ["Mood"]}, "b": {"clinical.use": ["Age"]}}

    def recipes(**search):
        path = write_sweep(tmp_path, **LOGISTIC, variants=variants, **search)
        output = command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
        return RunFolder.at(tmp_path / "run").manifest().variants, output

    recipes(search=search_of("a", "clinical.use", [["Mood"], ["Memory"]]))
    for search in (search_of("b", "model.options.C", [1, 2]), search_of("a", "model.options.C", [1, 2])):
        records, _ = recipes(search=search)
        assert records["a"].features == ("Memory",) and records["a"].selected and records["b"].selected
    assert yaml.safe_load((tmp_path / "run/winner.yaml").read_text())["variants"]["a_tuned"]["clinical.use"] == [
        "Memory"
    ]
    records, output = recipes()
    assert records["a"].features == ("Mood",) and "a is now as the sweep file has it" in output


def test_a_pasted_winner_keeps_its_mark(tmp_path, cohort, command):
    path = write_sweep(tmp_path, **LOGISTIC, search=search_of("model", "clinical.use", [["Mood"], ["Memory"]]))
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "runs/search")
    winner = yaml.safe_load((tmp_path / "runs/search/winner.yaml").read_text())
    by_hand = {"variants": {"model_tuned": {"clinical.use": ["Memory"]}}}
    for out, variants in (("elsewhere/pasted", winner), ("runs/retyped", by_hand)):
        command(
            "sweep", write_sweep(tmp_path, "final", **LOGISTIC, **variants), "--cohort", cohort, "--out", tmp_path / out
        )
        assert set(alzray.open_run(tmp_path / out).table("limits").verdict) == {"selected, optimistic"}


def test_a_winner_is_tuned_on_what_its_search_left_and_its_image_controls_follow_it(tmp_path, cohort, command):
    path = write_sweep(
        tmp_path,
        model={"backbone": "voxels", "estimator": "logistic"},
        evaluation={"test": "sealed", "image_controls": True},
        tune={"model.options.C": [0.1, 1], "clinical.use": [["Age"], ["Sex"]]},
        search=search_of("model", "clinical.use", [["Mood"], ["Memory"]]),
    )
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    records = RunFolder.at(tmp_path / "run").manifest().variants
    for name in ("model", "shuffled_images", "without_images"):
        assert records[name].features == ("Memory",) and len(records[name].candidates) == 2
    assert alzray.open_run(tmp_path / "run").summary().state.eq("complete").all()


def test_baselines_and_estimators_train_on_the_validation_set_too(tmp_path, cohort, command):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    path = write_sweep(tmp_path, **LOGISTIC, clinical={"use": ["Memory"]})
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    rows = pd.read_csv(cohort / "table.csv").set_index("ID")
    fold = pd.read_parquet(tmp_path / "run/splits.parquet").query("split == 'cv' and fold == 0")
    train, held_out = (rows.loc[fold.subject[(fold.role == "score") == scored]] for scored in (False, True))
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(train[["Memory"]], train.CDR > 0)
    stored = pd.read_parquet(tmp_path / "run/predictions.parquet").set_index(["variant", "subject"]).p_impaired
    for variant in ("model", "clinical_only"):
        expected = model.predict_proba(held_out[["Memory"]])[:, 1]
        assert stored[variant][held_out.index].to_numpy() == pytest.approx(expected, abs=1e-4)
