"""Rebuilds the tables of each run from its Parquet files, and sets the runs side by side."""

from pathlib import PurePath
from typing import Annotated

import pandas as pd
import typer

import alzray

METRICS = ["accuracy", "balanced_accuracy", "auc", "mae", "r2", "correlation"]
NOTE = "Scores are means over folds and seeds. Runs can differ in subjects and folds, so no difference is tested."


def side_by_side(runs: dict[str, alzray.Run], metric: str) -> pd.DataFrame:
    """A row per split and variant, and a column per run."""
    columns = {}
    for name, run in runs.items():
        rows = run.summary().set_index(["split", "variant"])
        if metric not in rows:
            continue
        scores = rows[metric].map("{:.3f}".format).where(rows.state == "complete", rows.state)
        columns[name] = scores + rows.note.map(lambda note: f" ({note})" if note else "")
    return pd.concat(columns, axis="columns").reset_index().sort_values("split", kind="stable")


def main(
    runs: Annotated[list[str], typer.Argument(help="Run folders.")],
    out: Annotated[str, typer.Option(help="The folder to write to.")] = "runs/tables",
) -> None:
    names = [PurePath(location).name.strip(".") for location in runs]
    names = [name if name and names.count(name) == 1 else f"{name}{i}" for i, name in enumerate(names, 1)]
    try:
        opened = {name: alzray.open_run(location) for name, location in zip(names, runs, strict=True)}
        for name, run in opened.items():
            run.write_tables(f"{out}/{name}")
    except alzray.InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    notes = [f"{name}: {run.manifest.sweep} on {run.description}." for name, run in opened.items()]
    marks = sorted({mark for run in opened.values() for mark in run.manifest.marks})
    scored = {column for run in opened.values() for column in run.summary()}
    for metric in (metric for metric in METRICS if metric in scored):
        title = f"The runs side by side: {metric}"
        alzray.write_table(side_by_side(opened, metric), out, f"runs_{metric}", title, [*notes, NOTE], marks)
    for metric in sorted(scored & {"auc", "mae"}):
        typer.echo(f"{metric.upper()}\n{side_by_side(opened, metric).to_string(index=False, na_rep='–')}")
    typer.echo("\n".join([*notes, NOTE, f"Wrote {out}."]))


if __name__ == "__main__":
    typer.run(main)
