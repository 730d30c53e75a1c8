"""Runs laid out as a paper's tables and figures, with the published values beside them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, field_validator

from alzray.config.sweep import Metric
from alzray.errors import InputError, suggest
from alzray.report import footnotes, prose
from alzray.report.cells import ABSENT, Panel, mean_and_sd, p_text
from alzray.report.explanations import FORMATS, KINDS
from alzray.report.leaderboard import setting_text
from alzray.report.results import SPLIT_NAMES, with_note
from alzray.report.run import Run, open_run
from alzray.report.sheet import ReportTable
from alzray.runs.store import Store
from alzray.tasks.metric_info import METRIC_INFO
from alzray.tasks.metrics import METRICS

# Each column's heading, and the factor and decimals that put our value in the papers' unit.
COLUMNS: dict[str, tuple[str, float, int]] = {
    **{metric: (f"{METRIC_INFO[metric].name} (%)", 100, 1) for metric in METRICS},
    "training_accuracy": ("Training accuracy (%)", 100, 1),
    "training_time": ("Training time (h)", 1 / 3600, 3),
    "parameters": ("Parameters (M)", 1e-6, 2),
    "flops": ("GFLOPs", 1e-9, 2),
    "interval": ("95% interval (%)", 100, 1),
    "p_holm": ("p", 1, 3),
    "subjects": ("Count", 1, 0),
    "pool": ("Development set", 1, 0),
    "test": ("Test set", 1, 0),
    "setting": ("Value", 1, 0),
}
RowValues = dict[str, Any]  # one row of ours, by column


class Published(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PublishedRow(Published):
    label: str
    values: tuple[str, ...] = ()  # one for each column, as printed
    variant: str | None = None  # ours for the same thing; a row from the literature has none
    of_class: str | None = None
    setting: str | None = None  # the dotted setting that the row states
    sweep: str | None = None  # where it is not the table's


class PublishedTable(Published):
    title: str
    sweep: str
    split: Literal["cv", "test", "external"] | None = None  # None for a table of counts or settings
    columns: tuple[str, ...]
    rows: tuple[PublishedRow, ...]
    against: str | None = None
    tested: Metric | None = None
    note: str = ""

    @field_validator("columns")
    @classmethod
    def _are_known(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [column for column in columns if column not in COLUMNS]:
            raise ValueError(f"a paper's table has no column {unknown[0]!r}. {suggest(unknown[0], COLUMNS)}")
        return columns


class PublishedFigure(Published):
    title: str
    sweep: str
    figure: str  # its name in a run folder
    published: str = ""


class Paper(Published):
    """One paper of analysis/published.yaml."""

    source: str
    setting: str  # the cohort and protocol behind the published values
    tables: dict[str, PublishedTable]
    figures: dict[str, PublishedFigure]

    def write(self, locations: Iterable[str | Path], out: str | Path) -> list[str]:
        """Write every table and figure of the paper, and `index`, which lists them.

        Args:
            locations: Run folders. Each is known by its sweep file's name.
            out: The folder to write into.

        Returns:
            Each table or figure that is missing, with the command that makes it.

        Raises:
            InputError: A run of one of the paper's sweeps is no classification of diagnoses.

        Example:
            >>> published = yaml.load(Path("analysis/published.yaml").read_bytes(), yaml.BaseLoader)
            >>> alzray.Paper(**published["neuronet_ad"]).write(["runs/ablation"], "paper")
        """
        runs = [open_run(location) for location in locations]
        self._refuse_other_tasks(runs)
        folder = Store.at(out)
        index = []
        for name, table in self.tables.items():
            used, commands = _runs_for(table, runs)
            self._sheet(table, used, commands).write(folder, name)
            index.append((name, table.title, _described(used), "", "; ".join(commands)))
        for name, figure in self.figures.items():
            used = [run for run in runs if run.manifest.sweep == figure.sweep]
            command = _write_figure(name, figure, used, folder)
            index.append((name, figure.title, _described(used), figure.published, command))
        data = pd.DataFrame(index, columns=["File", "Content", "Our runs", "Published", "To make what is missing"])
        ReportTable("Tables and figures", data, [Panel.of(data)], [self._credit], _marks(runs)).write(folder, "index")
        return [f"{name}: {command}" for name, *_, command in index if command]

    def _refuse_other_tasks(self, runs: Sequence[Run]) -> None:
        sweeps = {row.sweep or table.sweep for table in self.tables.values() for row in table.rows}
        sweeps |= {figure.sweep for figure in self.figures.values()}
        for run in runs:
            task = run.manifest.task.load()
            if run.manifest.sweep in sweeps and (not task.classes or task.request.follow_up):
                raise InputError(
                    f"The run of {run.manifest.sweep} on {run.manifest.cohort.name} predicts {task.description}, and "
                    "a paper's tables are of diagnoses. Leave that run out."
                )

    @property
    def _credit(self) -> str:
        return f"Published: {self.setting}. Source: {self.source}"

    def _sheet(self, table: PublishedTable, runs: Sequence[Run], commands: Sequence[str]) -> ReportTable:
        sources = {run: "ours" if len(runs) == 1 else f"ours {number}" for number, run in enumerate(runs, 1)}
        scored = {run: _scored(table, run) for run in runs}
        settings = {run: _setting(table, run, scored[run]) for run in runs}
        lines = []
        for row in [*table.rows, *_added_rows(table, runs)]:
            if row.values:
                lines.append([row.label, "published", *row.values, self.setting])
            for run in runs:
                if run.manifest.sweep == (row.sweep or table.sweep) and (own := _our_values(row, run, scored[run])):
                    source = with_note(sources[run], own.get("note", ""))
                    lines.append([row.label, source, *_cells(table, own), settings[run]])
        headings = ["Row", "Source", *(COLUMNS[column][0] for column in table.columns)]
        data = pd.DataFrame(lines, columns=[*headings, "Cohort and protocol"])
        shown = data[headings].assign(Row=data.Row.mask(data.Row == data.Row.shift(), ""))
        notes = [f"{sources[run].capitalize()}: {settings[run]}." for run in runs]
        if commands:
            notes.append(f"To make what is missing: {'; '.join(commands)}")
        notes += [self._credit, table.note, *(footnotes.MARKS[mark] for mark in _marks(runs))]
        panel = Panel.of(shown.rename(columns={"Row": ""}))
        return ReportTable(table.title, data, [panel], list(filter(None, notes)), _marks(runs))


def _runs_for(table: PublishedTable, runs: Sequence[Run]) -> tuple[list[Run], list[str]]:
    """The runs that fill a table, and the commands for those that it lacks."""
    used = []
    commands = []
    external = table.split == "external"
    for sweep in dict.fromkeys(row.sweep or table.sweep for row in table.rows):
        own = [run for run in runs if run.manifest.sweep == sweep and (run.manifest.external or not external)]
        used += own
        if not own:
            commands.append(_sweep_command(sweep) + (" --external OTHER_COHORT" if external else ""))
    return used, commands


def _scored(table: PublishedTable, run: Run) -> pd.DataFrame:
    """The run's scores on the paper's split. A run that lacks it, such as a sealed one, gives its main split."""
    split = table.split if table.split in run.splits else run.splits[0]
    known = {name for name, record in run.manifest.variants.items() if record.kind in ("model", "baseline")}
    variants = list(dict.fromkeys(row.variant for row in table.rows if row.variant and row.variant in known))
    return run.compare(variants, table.against if table.against in known else None, split, table.tested)


def _setting(table: PublishedTable, run: Run, scored: pd.DataFrame) -> str:
    if not table.split:
        return run.description
    split = scored.split.iloc[0]
    words = [run.description, SPLIT_NAMES[split].lower()]
    if split == "external" and run.manifest.external:
        words[-1] += f" on {run.manifest.external.name}"
    if scored.subjects.notna().any():
        words.append(footnotes.subjects(int(scored.subjects.max())))
    how = "mean ± SD over folds" if split == "cv" else "mean over seeds, with the 95% interval of accuracy"
    text = f"{', '.join(words)}; {how}"
    small = run.small_classes(split)
    return f"{text}; macro scores leave out {prose.listed(small)}" if small else text


def _added_rows(table: PublishedTable, runs: Sequence[Run]) -> Iterator[PublishedRow]:
    """Classes that the paper does not have, and the baselines."""
    for sweep in dict.fromkeys(run.manifest.sweep for run in runs):
        which = sweep if any(row.sweep for row in table.rows) else ""
        manifests = [run.manifest for run in runs if run.manifest.sweep == sweep]
        if by_class := [row for row in table.rows if row.of_class]:
            for name in dict.fromkeys(name for manifest in manifests for name in manifest.task.classes):
                if name not in {row.of_class for row in by_class}:
                    yield PublishedRow(label=name, variant=by_class[0].variant, of_class=name, sweep=sweep)
        if table.split:
            for name, record in {name: v for manifest in manifests for name, v in manifest.variants.items()}.items():
                if record.kind == "baseline":
                    yield PublishedRow(label=with_note(record.label, which), variant=name, sweep=sweep)


def _our_values(row: PublishedRow, run: Run, scored: pd.DataFrame) -> RowValues | None:
    if row.of_class and not row.variant:
        return _first(run.table("cohort").loc[lambda counts: counts["class"] == row.of_class])
    if not row.variant:
        return None
    if not (own := _first(scored[scored.variant == row.variant])):
        return {"state": "not in this run"}
    if row.setting:
        record = run.manifest.variants[row.variant]
        value = reduce(getattr, row.setting.split("."), record.recipe)
        values = dict.fromkeys(setting_text(one.get(row.setting, value)) for one in record.candidates or [{}])
        return {"setting": " or ".join(values), "note": own["note"]}
    if row.of_class and own["state"] == "complete":
        classes = run.per_class().rename(columns={"sensitivity": "recall"})
        return _first(
            classes[classes[["variant", "split", "class"]].eq([row.variant, own["split"], row.of_class]).all(axis=1)]
        )
    return own


def _first(rows: pd.DataFrame) -> RowValues | None:
    return next(iter(rows.to_dict("records")), None)


def _cells(table: PublishedTable, own: RowValues) -> list[str]:
    if own.get("state", "complete") != "complete":
        return [own["state"], *[ABSENT] * (len(table.columns) - 1)]
    return [_cell(column, own) for column in table.columns]


def _cell(column: str, own: RowValues) -> str:
    _, factor, digits = COLUMNS[column]
    interval = ""
    if pd.notna(own.get("accuracy_low")):
        interval = f"{100 * own['accuracy_low']:.1f} to {100 * own['accuracy_high']:.1f}"
    if column in ("interval", "setting"):
        return own.get("setting", interval) or ABSENT
    if column == "p_holm":
        return p_text(own[column])
    text = mean_and_sd(factor * own[column], factor * own.get(f"{column}_sd", float("nan")), digits)
    return f"{text} ({interval})" if column == "accuracy" and interval and own["split"] != "cv" else text


def _write_figure(name: str, figure: PublishedFigure, runs: Sequence[Run], folder: Store) -> str:
    """Returns the command for what could not be written. Several runs give `name`, `name_run2` and so on."""
    for file in folder.files():
        if re.fullmatch(rf"{re.escape(name)}(_run\d+)?\.({'|'.join(FORMATS)})", file):  # an earlier call's
            (folder / file).remove()
    files = [name, *(f"{name}_run{number}" for number in range(2, len(runs) + 1))]
    written = [run.write_figure(figure.figure, str(folder), file) for run, file in zip(runs, files, strict=False)]
    if runs and all(written):
        return ""
    variant = next((figure.figure.removeprefix(kind) for kind in KINDS if figure.figure.startswith(kind)), None)
    commands = []
    if not runs or not variant:
        commands.append(_sweep_command(figure.sweep))
    if variant:
        commands.append(f"alzray explain RUN --variant {variant}")
    return "; ".join(commands)


def _sweep_command(sweep: str) -> str:
    return f"alzray sweep sweeps/{sweep}.yaml --cohort COHORT"


def _described(runs: Sequence[Run]) -> str:
    return "; ".join(f"{run.manifest.sweep} on {run.description}" for run in runs)


def _marks(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(mark for run in runs for mark in run.manifest.marks))
