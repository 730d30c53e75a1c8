"""The plain scripts that features.py times beside alzray: python benchmarks/peers.py NAME

Each is what a careful user would write for the job, on all cores. It imports its own libraries, so that its time holds
those and no others, and it finds its inputs in `..`. A sweep's peer sets a fifth of the subjects aside, as alzray does.
"""

import sys

PENALTIES = [0.001, 0.01, 0.1, 1]
DEPTHS = [1, 2]
SLICES = 4
SIZE = 48
EPOCHS = 2
RATES = [1e-3, 1e-4]
FEATURES = "^Age$|_thickness$"


def development_set():
    import pandas as pd

    return pd.read_csv("../table.csv").sample(frac=0.8, random_state=0)


def scaled(model):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)


def save_model(folder):
    import joblib
    import pandas as pd
    from sklearn.linear_model import LogisticRegression

    table = pd.read_csv(folder / "table.csv")
    model = scaled(LogisticRegression(max_iter=1000)).fit(table.filter(regex=FEATURES), table.Diagnosis)
    joblib.dump(model, folder / "model.joblib")


def describe_table():
    """pandas' `read_csv` and `describe`."""
    import pandas as pd

    table = pd.read_csv("../table.csv")
    assert table.ID.is_unique and not table.filter(regex=FEATURES).duplicated().any()
    print(table.Diagnosis.value_counts(), table.isna().sum(), table.groupby("Diagnosis").describe().T)


def five_classifiers():
    """`cross_validate`, with no threshold."""
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC
    from xgboost import XGBClassifier

    table = development_set()
    for model in (
        LogisticRegression(max_iter=1000),
        CalibratedClassifierCV(SVC(), ensemble=False),
        RandomForestClassifier(min_samples_leaf=5),
        XGBClassifier(n_jobs=1),
        LGBMClassifier(n_jobs=1, verbose=-1),
    ):
        print(mean_of_three_seeds(model, table, table.Diagnosis == "AD", "roc_auc"))


def five_regressors():
    """`cross_validate`."""
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import Ridge
    from sklearn.svm import SVR
    from xgboost import XGBRegressor

    table = development_set()
    for model in (
        Ridge(),
        SVR(),
        RandomForestRegressor(min_samples_leaf=5),
        XGBRegressor(n_jobs=1, min_child_weight=5),
        LGBMRegressor(n_jobs=1, verbose=-1),
    ):
        print(mean_of_three_seeds(model, table, table.years, "neg_mean_absolute_error"))


def mean_of_three_seeds(model, table, targets, metric):
    from sklearn.model_selection import RepeatedKFold, cross_validate

    folds = RepeatedKFold(n_repeats=3, random_state=0)
    scores = cross_validate(scaled(model), table.filter(regex=FEATURES), targets, cv=folds, scoring=metric, n_jobs=-1)
    return scores["test_score"].mean()


def nested_search():
    """`GridSearchCV` in `cross_validate`."""
    from lightgbm import LGBMClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, cross_validate

    table = development_set()
    grids = {
        LogisticRegression(max_iter=1000): {"logisticregression__C": PENALTIES},
        LGBMClassifier(n_jobs=1, verbose=-1): {"lgbmclassifier__max_depth": DEPTHS},
    }
    for model, grid in grids.items():
        search = GridSearchCV(scaled(model), grid, scoring="roc_auc")
        scores = cross_validate(search, table.filter(regex=FEATURES), table.Diagnosis, scoring="roc_auc", n_jobs=-1)
        print(scores["test_score"].mean())


def cox():
    """scikit-survival in `cross_validate`."""
    from sklearn.model_selection import cross_validate
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    table = development_set()
    outcome = Surv.from_arrays(table.event == 1, table.years)
    scores = cross_validate(scaled(CoxPHSurvivalAnalysis(alpha=1)), table.filter(regex=FEATURES), outcome, n_jobs=-1)
    print(scores["test_score"].mean())


def combat():
    """neuroCombat once, then `cross_validate`.

    So it sees the held-out folds, and does a fifth of the work.
    """
    from neuroCombat import neuroCombat
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_validate

    table = development_set()
    measures = table.filter(like="_thickness")
    covariates = table[["Site", "Age", "Sex"]].fillna({"Age": table.Age.median()})
    table[measures.columns] = neuroCombat(measures.T, covariates, "Site", ["Sex"], ["Age"])["data"].T
    model = scaled(LogisticRegression(max_iter=1000))
    scores = cross_validate(model, table.filter(regex=FEATURES), table.Diagnosis, scoring="roc_auc", n_jobs=-1)
    print(scores["test_score"].mean())


def report():
    """pandas, scikit-learn and Matplotlib: one table, two figures."""
    import matplotlib.pyplot as plt
    import pandas as pd
    from scipy.stats import ttest_rel
    from sklearn import metrics

    def scores_of(rows):
        ill = rows.label == "AD"
        return pd.Series(
            {
                "auc": metrics.roc_auc_score(ill, rows.p_AD),
                "balanced_accuracy": metrics.balanced_accuracy_score(ill, rows.p_AD > 0.5),
                "log_loss": metrics.log_loss(ill, rows.p_AD),
            }
        )

    predictions = pd.read_parquet("../run/predictions.parquet")
    by_fold = predictions.groupby(["variant", "seed", "fold"]).apply(scores_of)
    auc = by_fold.auc.unstack("variant")
    table = by_fold.groupby("variant").agg(["mean", "std"])
    table["p"] = auc.apply(lambda own: ttest_rel(own, auc.v0).pvalue)
    table.to_csv("results.csv")
    table.to_latex("results.tex")
    bars = auc.mean().plot.barh(xerr=auc.std())
    _, curves = plt.subplots()
    for _, rows in predictions.groupby("variant"):
        curves.plot(*metrics.roc_curve(rows.label == "AD", rows.p_AD)[:2])
    for name, axes in {"auc": bars, "roc": curves}.items():
        axes.figure.savefig(f"{name}.pdf")
        axes.figure.savefig(f"{name}.png", dpi=300)


def leaderboard():
    """pandas and scikit-learn on the folds' files."""
    import json
    from pathlib import Path

    import pandas as pd
    from sklearn.metrics import roc_auc_score

    scores = []
    for name, variant in json.loads(Path("../run/run.json").read_text())["variants"].items():
        for fit in variant["fits"]:
            folder = Path("../run/fits", fit["key"])
            if (folder / "done.json").exists() and fit["split"] == "cv":
                rows = pd.read_parquet(folder / "predictions.parquet")
                scores.append({"variant": name, "auc": roc_auc_score(rows.label == "AD", rows.p_AD)})
    pd.DataFrame(scores).groupby("variant").auc.agg(["count", "mean", "sem"]).sort_values("mean").to_html("page.html")


def predict_estimator():
    """`joblib.load` and `predict_proba`."""
    import joblib
    import pandas as pd

    table = pd.read_csv("../table.csv", index_col="ID")
    model = joblib.load("../model.joblib")
    probabilities = model.predict_proba(table.filter(regex=FEATURES))
    pd.DataFrame(probabilities, table.index, model.classes_).to_csv("scores.csv")


def export_estimator():
    """skops' `dump` and `load`, with no model card."""
    import joblib
    from skops.io import dump, get_untrusted_types, load

    dump(joblib.load("../model.joblib"), "model.skops")
    load("model.skops", trusted=get_untrusted_types(file="model.skops"))


def slices_of(subjects, kind="mri", size=SIZE):
    """(subjects, SLICES, size, size), with zeros for a subject who has none."""
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path

    import numpy as np
    from PIL import Image

    def read(subject):
        slices = [Image.open(file).resize((size, size)) for file in sorted(Path("..", kind, subject).glob("*.png"))]
        return np.array(slices) if slices else np.zeros((SLICES, size, size), np.uint8)

    with ThreadPoolExecutor() as threads:
        return np.stack(list(threads.map(read, subjects)))


def read_slices():
    """Pillow in threads, with a check for exact copies."""
    import numpy as np
    import pandas as pd

    slices = slices_of(pd.read_csv("../table.csv").ID, size=176)
    assert len({scan.tobytes() for scan in slices}) == len(slices)
    np.save("slices.npy", slices)
    describe_table()


def prepare():
    """deepbet and SimpleITK in joblib."""
    from pathlib import Path

    from joblib import Parallel, cpu_count, delayed

    heads = sorted(Path("../heads").glob("*.nii"))
    Parallel(n_jobs=min(len(heads), cpu_count()))(delayed(prepare_head)(head) for head in heads)


def prepare_head(head):
    import SimpleITK as sitk
    from deepbet import run_bet
    from nilearn.datasets import load_mni152_template

    run_bet([str(head)], mask_paths=[f"{head.stem}_mask.nii.gz"], no_gpu=True)
    image = sitk.ReadImage(head, sitk.sitkFloat32)
    mask = sitk.ReadImage(f"{head.stem}_mask.nii.gz", sitk.sitkUInt8)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.Execute(sitk.Shrink(image, [4] * 3), sitk.Shrink(mask, [4] * 3))
    brain = sitk.Mask(sitk.Divide(image, sitk.Exp(n4.GetLogBiasFieldAsImage(image))), mask)
    load_mni152_template(resolution=1).to_filename(f"{head.stem}_template.nii")
    template = sitk.ReadImage(f"{head.stem}_template.nii", sitk.sitkFloat32)
    registration = sitk.ImageRegistrationMethod()
    registration.SetMetricAsMattesMutualInformation()
    registration.SetMetricSamplingStrategy(registration.RANDOM)
    registration.SetMetricSamplingPercentage(0.05, seed=1)
    registration.SetOptimizerAsRegularStepGradientDescent(1, 1e-3, 100)
    registration.SetOptimizerScalesFromPhysicalShift()
    registration.SetShrinkFactorsPerLevel([8, 4, 2])
    registration.SetSmoothingSigmasPerLevel([4, 2, 1])
    registration.SetInitialTransform(sitk.CenteredTransformInitializer(template, brain, sitk.AffineTransform(3)))
    sitk.WriteImage(sitk.Resample(brain, template, registration.Execute(template, brain)), f"{head.stem}_mni.nii.gz")


def train(images, labels, training, held_out, rate):
    """Trains a plain CNN for each image, with early stopping, and returns its AUC. `images` is a list of tensors."""
    import copy

    import torch
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split
    from torch import nn
    from torch.utils.data import DataLoader
    from torchvision.transforms import v2

    def cnn():
        widths = [(1, 16), (16, 32), (32, 64), (64, 128)]
        blocks = [[nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2)] for a, b in widths]
        return nn.Sequential(*(layer for block in blocks for layer in block), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def forward(batches):
        vectors = torch.zeros(len(batches[0]), len(batches), 128)
        for place, batch in enumerate(batches):
            present = batch.flatten(1).any(1)
            vectors[present, place] = model[place](batch[present])
        return model[-1](vectors.flatten(1))

    def augmented(samples):
        batches = [torch.stack([augment(one[scan, [slice_]]) for scan, slice_ in samples]) for one in images]
        return batches, labels[[scan for scan, _ in samples]]

    @torch.no_grad()
    def logits_of(scans):
        model.eval()
        parts = [
            forward([one[some].flatten(0, 1)[:, None] for one in images]) for some in torch.tensor(scans).split(32)
        ]
        return torch.cat(parts).unflatten(0, (-1, SLICES)).mean(1)

    augment = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomRotation(10), v2.ColorJitter(0.1)])
    model = nn.ModuleList([*(cnn() for _ in images), nn.Sequential(nn.Dropout(), nn.Linear(128 * len(images), 2))])
    optimizer = torch.optim.Adam(model.parameters(), rate)
    training, validation = train_test_split(training, test_size=0.15, random_state=0)
    samples = [(scan, slice_) for scan in training for slice_ in range(SLICES)]
    epochs = []
    for _ in range(EPOCHS):
        model.train()
        for batches, targets in DataLoader(samples, 32, shuffle=True, collate_fn=augmented):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(batches), targets).backward()
            optimizer.step()
        loss = nn.functional.cross_entropy(logits_of(validation), labels[validation]).item()
        epochs.append((loss, copy.deepcopy(model.state_dict())))
    model.load_state_dict(min(epochs, key=lambda epoch: epoch[0])[1])
    return roc_auc_score(labels[held_out], logits_of(held_out).softmax(1)[:, 1])


def images_and_folds(*kinds):
    import numpy as np
    import torch

    table = development_set()
    images = [torch.from_numpy(slices_of(table.ID, kind)) / 255 for kind in kinds]
    return images, torch.tensor((table.Diagnosis == "AD").to_numpy(int)), np.arange(len(table)) % 5


def tuned_network():
    """A PyTorch loop over the same 15 fits."""
    import numpy as np

    images, labels, folds = images_and_folds("mri")

    def score(left_out, rate):
        is_held_out = np.isin(folds, left_out)
        return train(images, labels, np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out), rate)

    inner = {rate: [score([fold, (fold + 1) % 5], rate) for fold in range(5)] for rate in RATES}
    print([score([fold], max(RATES, key=lambda rate: inner[rate][fold] + inner[rate][fold - 1])) for fold in range(5)])


def two_images():
    """A PyTorch loop that skips missing images."""
    import numpy as np

    images, labels, folds = images_and_folds("mri", "pet")
    for fold in range(5):
        print(train(images, labels, np.flatnonzero(folds != fold), np.flatnonzero(folds == fold), RATES[0]))


def resnet():
    import timm

    return timm.create_model("resnet18", in_chans=1, num_classes=2)


def save_network(folder):
    import torch

    torch.save(resnet().state_dict(), folder / "model.pt")


def predict_network():
    """timm, Pillow and `torch.load`."""
    import pandas as pd
    import torch

    subjects = pd.read_csv("../table.csv").ID
    model = resnet().eval()
    model.load_state_dict(torch.load("../model.pt"))
    slices = torch.from_numpy(slices_of(subjects)).flatten(0, 1)[:, None] / 255
    with torch.no_grad():
        probabilities = torch.cat([model(batch).softmax(1) for batch in slices.split(64)])
    pd.DataFrame(probabilities.unflatten(0, (-1, SLICES)).mean(1), subjects).to_csv("scores.csv")


def export_network():
    """safetensors' `save_file` and `load_file`, with no model card."""
    import torch
    from safetensors.torch import load_file, save_file

    save_file(torch.load("../model.pt"), "model.safetensors")
    resnet().load_state_dict(load_file("model.safetensors"))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
