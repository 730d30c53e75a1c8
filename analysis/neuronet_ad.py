"""NeuroNet-AD's tables and figures under the paper's own numbers, with the published values beside ours."""

from pathlib import Path
from typing import Annotated

import typer
import yaml

import alzray


def main(
    runs: Annotated[list[str], typer.Argument(help="Run folders. Each table takes those of its sweep.")],
    out: Annotated[str, typer.Option(help="The folder to write to.")] = "runs/neuronet_ad",
) -> None:
    published = yaml.load(Path(__file__).with_name("published.yaml").read_bytes(), yaml.BaseLoader)
    try:
        missing = alzray.Paper(**published["neuronet_ad"]).write(runs, out)
    except alzray.InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    typer.echo(f"Wrote {out}; index.md lists its files.")
    for line in missing:
        typer.echo(f"Missing: {line}")


if __name__ == "__main__":
    typer.run(main)
