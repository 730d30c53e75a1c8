"""Both papers in one command: from a cohort to every table and figure, beside the published values."""

from pathlib import Path
from typing import Annotated

import typer
import yaml

import alzray

HERE = Path(__file__).parent
# Each sweep, and the figures of `explain_variant` that a paper shows, by variant.
SWEEPS: dict[str, dict[str, list[str]]] = {
    "ablation": {"full": ["gradcam_mean"], "no_cbam": ["gradcam_mean"]},
    "baselines": {},
    "binary": {},
    "alzfusionnet": {"fused": ["gradcam_mean", "shap"]},
}
VALIDATED_EXTERNALLY = ("baselines", "binary")  # NeuroNet-AD's Table 7


def main(
    cohort: Annotated[Path, typer.Argument(help="A cohort file, or a folder that holds cohort.yaml.")],
    out: Annotated[Path, typer.Option(help="It gets a folder for each paper.")] = Path("papers"),
    quick: Annotated[bool, typer.Option("--quick", help="The sweeps' quick recipes: for a laptop.")] = False,
    external: Annotated[Path | None, typer.Option(help="A second cohort, for NeuroNet-AD's Table 7.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="For every sweep.")] = None,
    address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Join this Ray cluster.")] = None,
) -> None:
    """The runs go to runs/, as with `alzray sweep`. The same command resumes, and repeats nothing that is done."""
    settings = {key: yaml.safe_load(value) for key, _, value in (text.partition("=") for text in overrides or ())}
    runs = []
    problems = []
    for name, figures in SWEEPS.items():
        sweep = HERE.parent / "sweeps" / f"{name}.yaml"
        other = external if name in VALIDATED_EXTERNALLY else None
        # A sweep that this cohort cannot serve, such as four stages without a rating, does not stop the others.
        try:
            run = alzray.run_sweep(sweep, cohort, settings=settings, quick=quick, external=other, address=address)
        except alzray.FitsFailedError as error:
            problems.append(f"{name}: {error}")
            run = error.run
        except alzray.InputError as error:
            problems.append(f"{name}: {error}")
            continue
        runs.append(str(run.folder))
        for variant, kinds in figures.items():
            if not {f"{kind}_{variant}" for kind in kinds} <= set(run.explanations):
                try:
                    alzray.explain_variant(str(run.folder), variant, shap="shap" in kinds)
                except alzray.InputError as error:
                    problems.append(f"{name}: {error}")

    published = yaml.load((HERE / "published.yaml").read_bytes(), yaml.BaseLoader)
    for paper in ("neuronet_ad", "alzfusionnet") if runs else ():
        missing = alzray.Paper(**published[paper]).write(runs, out / paper)
        typer.echo(
            "\n".join([f"Wrote {out / paper}; index.md lists its files.", *(f"Missing: {one}" for one in missing)])
        )
    if problems:
        typer.echo("\n".join(["Not done:", *problems]), err=True)
        raise typer.Exit(1 if runs else 2)


if __name__ == "__main__":
    typer.run(main)
