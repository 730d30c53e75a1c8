"""The same sweep four ways, on this machine's device: python benchmarks/speed.py [--float32] [--json FILE]

(a) usual: alzray/check/usual_loop.py, with text already encoded (b) usual_bert: the same, with BERT at every step
(c) tune: that loop under plain Ray Tune, four trials to a GPU    (d) alzray: the command, timed whole

Each arm runs in a process of its own. Weights are random and the cohort is invented, so nothing is downloaded.
"""

from __future__ import annotations

import copy
import json
import os
import string
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import psutil
import typer
import yaml
from PIL import Image

from alzray.cohort.synthetic import synthetic_cohort
from alzray.machine import usable_cpus, usable_gpus

if TYPE_CHECKING:
    from alzray.config.recipe import Recipe
    from alzray.runs.records import Done
    from alzray.training.events import FitEvent

ROOT = Path(__file__).parents[1]
SLICES = 10
TOKENS = 40
TUNE_TRIALS_PER_GPU = 4
NOTE = "Note:"


@dataclass
class Size:
    subjects: int
    side: int
    epochs: int
    variants: list[str]
    timed_seconds: float  # of each slow arm's steady state
    backbone: str = "resnet18"
    precision: str = "auto"  # alzray's; the other arms are always in float32


@dataclass
class Problem:
    recipe: Recipe
    files: list[Path]
    labels: np.ndarray  # per slice, like the next two
    states: np.ndarray  # BERT's, encoded beforehand
    tokens: np.ndarray  # for the arm that runs BERT at every step
    train: int  # the first so many slices
    stop: int  # and the next so many


@dataclass
class Timing:
    setup: float  # seconds until the first batch has been trained on
    train: float  # seconds per slice, in the steady state
    validate: float  # seconds per epoch


GPU = Size(200, 224, 21, ["full", *yaml.safe_load((ROOT / "sweeps/ablation.yaml").read_text())["variants"]], 6)
CPU = Size(70, 64, 8, ["full"], 8)  # what two cores finish in minutes


def write_inputs(folder: Path, size: Size) -> None:
    import torch
    import transformers

    cohort = synthetic_cohort(size.subjects, SLICES, 176)
    rng = np.random.default_rng(0)
    for scan in cohort.scans.itertuples():
        (folder / "slices" / scan.scan).mkdir(parents=True)
        texture = rng.uniform(0.7, 1, (44, 44)).repeat(4, 0).repeat(4, 1)  # each brain its own
        for index in range(SLICES):
            pixels = (cohort.pixels[scan.first_slice + index] * texture).astype(np.uint8)
            Image.fromarray(pixels).save(folder / "slices" / scan.scan / f"{index}.png")
    cohort.values.assign(ID=cohort.scans.scan).to_csv(folder / "table.csv", index=False)
    label = {"column": "CDR", "classes": {"NC": [0], "MCI": [0.5], "AD": [1, 2]}}
    features = [feature.name for feature in cohort.features if not feature.defines_label]
    settings = {"table": "table.csv", "images": "slices", "subject": "ID", "label": label, "features": features}
    (folder / "cohort.yaml").write_text(yaml.safe_dump(settings))

    # BERT-base's shape on a GPU, and on a CPU that of the small encoder which --quick uses.
    small = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 512}
    letters = string.ascii_lowercase + string.digits + string.punctuation
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    words += [*map(str, range(10, 200)), *(name.lower() for name in features), "head", "volume"]
    transformers.logging.disable_progress_bar()
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder / "bert")
    config = transformers.BertConfig(vocab_size=len(words), **{} if torch.cuda.is_available() else small)
    torch.manual_seed(0)  # its weights decide the best epochs, and so the refit's length
    transformers.BertModel(config).save_pretrained(folder / "bert")

    sweep = {
        "extends": str(ROOT / "sweeps/ablation.yaml"),
        "cohort": ".",
        "allow": ["Memory"],
        "evaluation": {"seeds": [0], "image_controls": False},
        "tune": None,
        "image.size": size.side,
        "model.weights": "random",
        "clinical.text_model": "bert",
        "training": {"epochs": size.epochs, "patience": None, "batch_size": 32, "precision": size.precision},
    }
    if size.backbone != "resnet18":
        sweep["variants"] = {"full": {"model": {"backbone": size.backbone, "cbam": False, "fusion": "concat"}}}
        sweep["extends"] = str(ROOT / "sweeps/neuronet_ad.yaml")
    (folder / "speed.yaml").write_text(yaml.safe_dump(sweep))


def gpu_bytes_used() -> int:
    import torch

    free, total = torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)
    return total - free


def measured(command: list[str], folder: Path, *, offline: bool = True) -> tuple[float, dict[str, float], str]:
    """Wall seconds, the peak memory of the whole process tree and of the GPU, and what it printed."""
    environment = os.environ | {"HF_HUB_OFFLINE": str(int(offline)), "ALZRAY_CACHE": str(folder / "cache")}
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        peak = 0
        gpu_peak = 0
        process = psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            try:
                peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True))))
                gpu_peak = max(gpu_peak, gpu_bytes_used())
                process.wait(4)
            except psutil.Error:  # the wait is over, or a process ended meanwhile
                continue
        seconds = time.perf_counter() - began
        output.seek(0)
        printed = output.read()
    if process.returncode:
        raise SystemExit(printed)
    return seconds, {"ram_gb": peak / 2**30, "gpu_gb": gpu_peak / 2**30}, printed


def time_usual_fit(problem: Problem, seconds: float, bert: Any = None) -> Timing:
    """Trains with the usual loop for about that long, and then validates once."""
    import torch
    from torch.utils.data import DataLoader

    from alzray.check.usual_loop import Slices, time_usual_loop
    from alzray.models.factory import build_model
    from alzray.models.shape import Shape

    began = time.perf_counter()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")  # with PyTorch's settings, not alzray's
    settings = problem.recipe.training
    size = problem.recipe.image.size
    model = build_model(problem.recipe, Shape(3, size, problem.states.shape[-1]))
    if bert:
        bert.to(device).eval().requires_grad_(False)
        model.register_forward_pre_hook(lambda _, batch: (batch[0], bert(batch[1]).last_hidden_state))
    samples = list(zip(problem.files, problem.tokens if bert else problem.states, problem.labels, strict=True))
    first_step, rate = time_usual_loop(model, Slices(samples[: problem.train], size), settings, seconds, device)

    slices = Slices(samples[problem.train :][: problem.stop], size)
    del slices.transform.transforms[1:-1]  # the augmentation
    options = {"num_workers": 4, "persistent_workers": True, "multiprocessing_context": "fork"}
    stop = DataLoader(slices, settings.batch_size, pin_memory=device.type == "cuda", **options)
    iter(stop)  # its workers start once per fit, not once per epoch
    validating = time.perf_counter()
    with torch.no_grad():
        model.eval()
        for batch in stop:
            images, clinical, labels = (part.to(device, non_blocking=True) for part in batch)
            torch.nn.functional.cross_entropy(model(images, clinical), labels).item()
        copy.deepcopy(model.state_dict())
    return Timing(first_step - began, 1 / rate, time.perf_counter() - validating)


def slow_arm(name: str, folder: Path, seconds: float) -> dict[str, float]:
    """In its own process: the rate, and the whole sweep's time scaled up from it."""
    from alzray.runs.folder import RunFolder

    bert = None
    if name == "usual_bert":
        from transformers import AutoModel

        bert = AutoModel.from_pretrained(folder / "bert")
    run = RunFolder.at(folder / "run")
    roles = run.splits().query("split == 'cv' and fold == 0").role.value_counts() * SLICES
    files = sorted((folder / "slices").glob("*/*.png"))
    rng = np.random.default_rng(0)
    width = json.loads((folder / "bert/config.json").read_text())["hidden_size"]
    states = rng.standard_normal((len(files), TOKENS, width), np.float32)
    recipe = run.manifest().variants["full"].recipe
    tokens = rng.integers(5, 100, (len(files), TOKENS))
    problem = Problem(recipe, files, rng.integers(0, 3, len(files)), states, tokens, roles["train"], roles["stop"])

    at_once = 1
    if name == "tune":
        timings, at_once, ready = under_tune(problem, folder, seconds)
    else:
        ready = time.time()
        timings = [time_usual_fit(problem, seconds, bert)]
    setup, train, validate = np.mean([(t.setup, t.train, t.validate) for t in timings], axis=0)
    fits = trained_fits(folder)
    fit = sum(setup + slices * train + (validations + 1) * validate for slices, validations, _ in fits)
    return {
        "slices_per_second": at_once / train,
        "sweep_seconds": ready - psutil.Process().create_time() + fit / at_once,
    }


def under_tune(problem: Problem, folder: Path, seconds: float) -> tuple[list[Timing], int, float]:
    """One round of trials side by side: their timings, their number, and when the first began."""
    from alzray.engine.start import Engine

    with Engine().session(folder / "tune.log", gpus=usable_gpus()):
        import ray
        from ray import tune

        def trainable(config: dict[str, int], problem: Problem) -> None:
            began = time.time()
            timing = time_usual_fit(problem, seconds)
            tune.report({"began": began, "timing": json.dumps(asdict(timing))})

        cpus, gpus = (int(ray.cluster_resources().get(kind, 0)) for kind in ("CPU", "GPU"))
        trials = min(cpus, TUNE_TRIALS_PER_GPU * gpus or cpus)
        share = {"CPU": cpus // trials, "GPU": 1 / TUNE_TRIALS_PER_GPU if gpus else 0}
        results = tune.run(
            tune.with_resources(tune.with_parameters(trainable, problem=problem), share),
            num_samples=trials,
            reuse_actors=True,
            storage_path=str(folder / "tune"),
            verbose=0,
        )
    reports = [trial.last_result for trial in results.trials]
    return [Timing(**json.loads(r["timing"])) for r in reports], trials, min(r["began"] for r in reports)


def trained_fits(folder: Path) -> list[tuple[int, int, Done]]:
    """What alzray did, so that the other arms are charged for the same: slices, validations and the record."""
    from alzray.runs.folder import RunFolder

    run = RunFolder.at(folder / "run")
    trained_on = run.splits().query("role == 'train'").groupby(["split", "fold"]).size() * SLICES // 32 * 32
    fits = {fit.key: fit for variant in run.manifest().variants.values() if variant.recipe for fit in variant.fits}
    done = [(fit, record) for fit in fits.values() if (record := run.fit(fit.key).done())]
    return [(trained_on[f.split, f.fold] * d.epochs, d.epochs * (f.split == "cv"), d) for f, d in done]


def alzray_arm(folder: Path, size: Size) -> dict[str, float]:
    command = [sys.executable, "-m", "alzray.sweep", str(folder / "speed.yaml"), "--out", str(folder / "run")]
    seconds, peak, _ = measured([*command, "--only", ",".join(size.variants)], folder)
    print(f"alzray's sweep: {seconds:.0f} s", flush=True)
    fits = trained_fits(folder)
    # Of the training steps, like the other arms' rates, summed over the fits that run side by side.
    threads = max(1, usable_cpus() // len(fits))
    at_once = min(len(fits), usable_cpus() // threads)
    rate = at_once * float(np.median([slices / done.seconds for slices, _, done in fits]))
    if peak["gpu_gb"]:  # this sweep is too short to compile for, and the steady state is that of a long one
        rate = in_own_process("compiled", folder, size)["slices_per_second"]
    return {"slices_per_second": rate, "sweep_seconds": seconds} | peak


def compiled_arm(folder: Path, seconds: float) -> dict[str, float]:
    """Five compiled fits on one card, once all have had an epoch. Like the other arms' rates, it has no validation."""
    from alzray.cohort.read import read_cohort
    from alzray.config.sweep_file import read_sweep
    from alzray.plan.fits import Plan
    from alzray.plan.variants import plan_variants
    from alzray.runs.folder import RunFolder
    from alzray.training.faults import claim_gpu
    from alzray.training.input_builder import InputBuilder
    from alzray.training.shared_device import train_fits

    plan = Plan(read_sweep(folder / "speed.yaml", overrides=["training.epochs=100000"]), read_cohort(folder))
    builder = InputBuilder(plan, RunFolder.at(folder / "compiled"))
    variants, _ = plan_variants(plan, builder.fingerprints, ["full"])
    refit = builder.build(replace(variants["full"].fits[-1], after=()), compile=True)
    fits = [replace(refit, key=f"{refit.key}{seed}", entropy=(seed, 1, 0)) for seed in range(5)]
    ends: list[float] = []  # of epochs

    def count(event: FitEvent) -> None:
        if event.failure:
            raise SystemExit(event.failure.traceback)
        if event.remark:
            print(f"{NOTE} the steady-state model {event.remark}")
        if event.epoch and event.epoch.epoch > 1:
            ends.append(time.perf_counter())
            if ends[-1] - ends[0] > seconds:
                raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        train_fits(fits, count, claim_gpu())
    slices_per_epoch = len(refit.train) // 32 * 32
    return {"slices_per_second": (len(ends) - 1) * slices_per_epoch / (ends[-1] - ends[0])}


def in_own_process(arm: str, folder: Path, size: Size) -> dict[str, float]:
    _, peak, printed = measured([sys.executable, __file__, "--arm", arm, str(folder), str(size.timed_seconds)], folder)
    for note in {line for line in printed.splitlines() if line.startswith(NOTE)}:
        print(note)
    result = json.loads(next(line for line in printed.splitlines() if line.startswith("{")))
    print(f"{arm}: {result['slices_per_second']:,.0f} slices a second", flush=True)
    return result | peak


def main(
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write the results here.")] = None,
    backbone: Annotated[str, typer.Option(help="Another backbone, such as tf_efficientnet_b7.")] = "resnet18",
    float32: Annotated[bool, typer.Option("--float32", help="As on a device without bfloat16.")] = False,
    variants: Annotated[int | None, typer.Option(help="Only the first so many.")] = None,
    arm: Annotated[tuple[str, Path, float] | None, typer.Option(hidden=True)] = None,
) -> None:
    if arm:
        return print("\n" + json.dumps(compiled_arm(*arm[1:]) if arm[0] == "compiled" else slow_arm(*arm)))
    import torch

    size = GPU if torch.cuda.is_available() else CPU
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{usable_cpus()} CPU cores"
    if backbone != size.backbone:
        size = Size(size.subjects, size.side, 3, ["full"], size.timed_seconds, backbone)
    size = replace(size, variants=size.variants[:variants])
    if float32:
        size = replace(size, precision="float32")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder, size)
        ours = alzray_arm(folder, size)
        fits = len(trained_fits(folder))
        arms = {name: in_own_process(name, folder, size) for name in ("usual", "usual_bert", "tune")}
    arms["alzray"] = ours

    print(
        f"{device}; {backbone}, {size.side} px, batch 32; {size.subjects} subjects, {fits} fits of {size.epochs} epochs"
    )
    print(f"{'':12}{'slices/s':>10}{'sweep, s':>10}{'RAM, GB':>9}{'GPU, GB':>9}{'alzray: steady':>16}{'whole':>7}")
    for name, arm_results in arms.items():
        rate = arm_results["slices_per_second"]
        seconds = arm_results["sweep_seconds"]
        ratios = f"{ours['slices_per_second'] / rate:15.2f}×{seconds / ours['sweep_seconds']:6.2f}×"
        print(f"{name:12}{rate:10.0f}{seconds:10.0f}{arm_results['ram_gb']:9.1f}{arm_results['gpu_gb']:9.1f}{ratios}")
    print(f"alzray's sweep is timed whole. The others train for {size.timed_seconds} s and are scaled up to its fits.")
    if json_file:
        results = {key: {name: arms[name][key] for name in arms} for key in ours}
        json_file.write_text(json.dumps({"device": device, "size": asdict(size), "fits": fits} | results, indent=1))
    return None


if __name__ == "__main__":
    typer.run(main)
