"""The `alzray` command. It parses and calls; each command imports its own work, so that --help is instant."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from alzray.errors import InputError
from alzray.garbage import rare_collections
from alzray.terminal import make_console

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130

app = typer.Typer(
    help="Leak-free sweeps of multimodal Alzheimer's models, on Ray. A research tool, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Run = Annotated[str, Argument(metavar="RUN", help="A run folder: a path or an s3:// URI.")]
Variant = Annotated[str, Option(metavar="NAME", help="The variant whose refitted model is used.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting; repeatable.")]
COHORT = "A cohort file, or a folder that holds cohort.yaml."


@app.command()
def sweep(
    file: Annotated[Path, Argument(metavar="SWEEP.yaml", help="The sweep file.")],
    cohort: Annotated[Path | None, Option(help=f"{COHORT} Without one, a synthetic cohort is used.")] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="The run folder or s3:// URI. Running again resumes.")
    ] = None,
    only: Annotated[str, Option(metavar="A,B", help="Train just these variants, and the baselines.")] = "",
    overrides: Overrides = None,
    quick: Annotated[bool, Option("--quick", help="For a laptop: small images and models, few epochs.")] = False,
    external: Annotated[Path | None, Option(help="Also score the refitted models on this cohort.")] = None,
    address: Annotated[str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster; or `auto`.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check everything and print the plan; train nothing.")] = False,
    ray_dashboard: Annotated[bool, Option("--ray-dashboard", help="Start Ray's own dashboard too.")] = False,
) -> None:
    """Train every variant on every fold, and write the tables, the figures and the report."""
    from alzray.launch import Request, run_sweep

    request = Request(
        file, cohort, out, _names(only), overrides or (), quick, external, address, dry_run, ray_dashboard
    )
    result = run_sweep(request, make_console())
    if not dry_run:
        _say(f"\nTables: {result.run.tables}\nReport: {result.run.report}")
    if result.failures:
        lines = (f"  {name}: {cause}" for name, cause in result.failures.items())
        _end(FAILED, "These fits failed. The same command tries them again.", *lines)


@app.command()
def cohort(
    path: Annotated[Path, Argument(help=COHORT)],
    export: Annotated[Path | None, Option(metavar="FILE.parquet", help="Write a row per usable scan.")] = None,
) -> None:
    """Read a cohort, and say what it holds, what was left out and why."""
    from alzray.cli.output import check_output, write_output
    from alzray.cohort.describe import describe, export_table
    from alzray.load import load_cohort

    if export:
        check_output(export, ".parquet")
    read = load_cohort(path, make_console())
    _say(describe(read))
    if export:
        write_output(export, export_table(read))


@app.command()
def prepare(
    scans: Annotated[list[Path], Argument(metavar="SCAN...", help="Volume files, folders of them, or DICOM folders.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where each scan's folder and qc.html go.")],
    plane: Annotated[Literal["coronal", "axial", "sagittal", "all"], Option(help="The slices' plane.")] = "coronal",
    count: Annotated[int, Option(help="Slices per scan and plane.")] = 10,
) -> None:
    """Turn raw T1 scans into volumes in MNI space, and slices through the hippocampi."""
    from alzray.cohort.images.volumes import Slicing
    from alzray.engine.start import Engine
    from alzray.prepare.batch import prepare_scans
    from alzray.yamlfile import validate

    slicing = validate(Slicing, {"plane": plane, "count": count}, lambda _: "alzray prepare")
    sys.exit(prepare_scans(scans, out, slicing, Engine().parallel_map, make_console()))


@app.command()
def report(run: Run) -> None:
    """Write the tables, the figures and report.html again, from the run folder alone."""
    from alzray.report.terminal import show_tables
    from alzray.report.write import write_report
    from alzray.runs.folder import RunFolder

    folder = RunFolder.at(run)
    folder.write_predictions(folder.manifest())
    show_tables(write_report(folder), make_console())
    _say(f"\nReport: {folder.report}")


@app.command()
def predict(
    model: Annotated[str, Argument(metavar="RUN", help="A run folder, or the folder of `alzray export`.")],
    cohort: Annotated[Path, Option(help=f"{COHORT} It needs no labels.")],
    out: Annotated[Path, Option(metavar="FILE", help="A row per scan, as .csv or .parquet.")],
    variant: Annotated[str | None, Option(metavar="NAME", help="Which of a run's variants.")] = None,
    impute: Annotated[str, Option(metavar="A,B", help="Features that the cohort lacks, to treat as missing.")] = "",
) -> None:
    """Score new scans with a refitted or an exported model."""
    from alzray.cli.output import check_output, write_output
    from alzray.cohort.names import count
    from alzray.inference.predict import SeedModels
    from alzray.load import load_cohort

    check_output(out, ".parquet", ".csv")
    models = SeedModels.at(model, variant)
    read = load_cohort(cohort, make_console(), **models.reading(_names(impute)))
    table = models.predict(read, _names(impute))
    write_output(out, table)
    _say(read.worded(f"Scored {count(len(table), 'scan')}") + f": {out}")
    if "trained_on" in table and table["trained_on"].any():
        _say(
            f"{table['trained_on'].sum():,} of them are of subjects whom the model was trained on, and are marked in "
            "the column trained_on. Their scores are too good: leave them out of any evaluation."
        )
    if "site_removed" in table and not table["site_removed"].all():
        _say(
            f"The site stays in {sum(~table['site_removed']):,} of them, which are marked in `site_removed`: the model "
            "has not learnt it, or the cohort file's `site` gives none."
        )


@app.command()
def export(
    run: Run,
    variant: Variant,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    with_files: Annotated[
        bool, Option("--with-files", help="Copy model.files too. Use it only if they hold no patient data.")
    ] = False,
) -> None:
    """Write a refitted model and its model card into a folder that holds no patient data."""
    from alzray.inference.export import export as export_variant
    from alzray.runs.folder import RunFolder

    export_variant(RunFolder.at(run), variant, out, with_files=with_files)
    _say(f"Exported {variant} to {out}. Read its MODEL_CARD.md before you pass it on.")


@app.command()
def explain(
    run: Run,
    variant: Variant,
    cohort: Annotated[Path | None, Option(help="The run's cohort, if it has moved since the sweep.")] = None,
    subject: Annotated[
        str | None, Option("--person", metavar="ID", help="The test subject to show under people/.")
    ] = None,
) -> None:
    """Show what a refitted model uses, on the test subjects: Grad-CAM, weights, attention and SHAP."""
    from alzray.runs.folder import RunFolder

    folder = RunFolder.at(run)
    folder.manifest()  # a wrong folder need not wait for PyTorch
    from alzray.explain.variant import explain_variant

    explain_variant(folder, variant, make_console(), cohort, subject)


@app.command()
def dashboard(
    run: Run,
    port: Annotated[int, Option(min=0, max=65535, show_default=False, help="By default, a free one.")] = 0,
) -> None:
    """Serve a live page on a run, on this machine alone and behind a token."""
    from alzray.dashboard.server import serve
    from alzray.runs.folder import RunFolder

    serve(RunFolder.at(run), port, make_console())


@app.command()
def check() -> None:
    """Say what hardware a sweep would use, and test its training speed and results. It needs no data."""
    from alzray.check.run import check_machine

    if not check_machine(make_console()):
        sys.exit(FAILED)


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR", help="It is made if need be.")]) -> None:
    """Write the sweeps, the analysis scripts, the cluster files and a cohort file into a folder."""
    from alzray.cli.project import write_project

    written, kept = write_project(folder)
    _say(f"Wrote {len(written)} files to {folder}. Try `alzray sweep sweeps/starter.yaml` there.")
    _say("For a table with no images, describe it in cohort.yaml and use sweeps/table.yaml.")
    if kept:
        _say(f"Left as they were: {', '.join(kept)}")


@app.command()
def fetch(
    files: Annotated[list[Path], Argument(metavar="SWEEP.yaml...", help="The sweeps that are to run.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to carry over.")],
    overrides: Overrides = None,
) -> None:
    """Download the pretrained weights that sweeps need, for a machine with no internet."""
    from alzray.cli.fetch import fetch_weights

    problems = fetch_weights(files, out, overrides or ())
    _say(f"Copy {out} to the other machine, and set ALZRAY_WEIGHTS to its path there.")
    if problems:
        raise InputError("\n".join(problems))


@app.command()
def cache(
    action: Annotated[
        Literal["list", "prune"],
        Argument(help="`prune` removes what has not been used recently. No result is lost: it is made again."),
    ] = "list",
    days: Annotated[float, Option(min=0, help="Prune keeps what was used within this many days; 0, nothing.")] = 30,
    kind: Annotated[str, Option(metavar="A,B", help="Prune only these kinds. By default all but `prepared`.")] = "",
) -> None:
    """List or prune the cache of slices, volumes, prepared scans and frozen layers' outputs."""
    from alzray.cli.cache import prune_cache, show_cache

    if action == "prune":
        prune_cache(days, _names(kind), make_console())
    else:
        show_cache(make_console())


@rare_collections()
def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # or Python would search for garbage as it exits
    try:
        app(arguments, prog_name="alzray")
    except InputError as error:
        _end(BAD_INPUT, f"Error: {error}")
    except OSError as error:
        _end(FAILED, f"Error: {error}. What was finished is safe.")
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            _end(INTERRUPTED, "Interrupted. The same command goes on from here.")
        raise


def _names(listed: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in listed.split(",") if name.strip())


def _say(message: str) -> None:
    """Prints without breaking lines, so that a path can be copied."""
    make_console().print(message, soft_wrap=True)


def _end(status: int, *lines: str) -> None:
    make_console(errors=True).print(*lines, sep="\n", soft_wrap=True)
    sys.exit(status)
