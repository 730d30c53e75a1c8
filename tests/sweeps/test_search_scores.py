"""A search's scores are the tables', and its winner stays marked."""

import pandas as pd
import pytest
from sweep_fixtures import write_cohort, write_sweep

import alzray

SMALL = {"model": {"backbone": "none"}, "training": {"epochs": 2, "batch_size": 32}}
SEARCH = {"variant": "model", "space": {"training.lr": [1e-4, 3e-2]}, "method": "grid"}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("alzray.report.write._draw_figures", lambda results: {})


def test_a_winner_stays_selected_when_the_candidates_become_variants(tmp_path, cohort, command):
    options = ("--cohort", cohort, "--out", tmp_path / "run")
    command("sweep", write_sweep(tmp_path, **SMALL, search=SEARCH), *options)
    won = alzray.open_run(tmp_path / "run").manifest.variants["model"].recipe.training.lr
    (lost,) = set(SEARCH["space"]["training.lr"]) - {won}
    # The mark outlives a sweep that does not name the winner.
    command("sweep", write_sweep(tmp_path, **SMALL, variants={"lost": {"training.lr": lost}}), *options)
    variants = {"lost": {"training.lr": lost}, "won": {"training.lr": won}}
    command("sweep", write_sweep(tmp_path, **SMALL, variants=variants), *options)
    table = alzray.open_run(tmp_path / "run").table("results").query("split == 'cv'").set_index("variant")
    assert "selected" not in table.note["lost"] and table.note["won"] == "selected, optimistic"
    assert table.verdict["won"] == "selected, optimistic"


def test_by_site_the_search_leaves_out_the_folds_that_the_tables_do(tmp_path, command):
    def with_sites(table):
        sites = pd.Series(["east", "west", "north"] * len(table))[: len(table)]
        return table.assign(Site=sites.mask((sites == "north") & (table.CDR >= 1).to_numpy(), "east").to_numpy())

    cohort = write_cohort(tmp_path, edit=with_sites) / "cohort.yaml"
    cohort.write_text(cohort.read_text().replace("- Site\n", "") + "site: Site\n")
    evaluation = {"folds": 3, "by_site": True, "metric": "balanced_accuracy", "test": "sealed"}
    path = write_sweep(tmp_path, **SMALL, search=SEARCH, evaluation=evaluation)
    command("sweep", path, "--cohort", cohort, "--out", tmp_path / "run")
    run = alzray.open_run(tmp_path / "run")
    assert "leave out 1 fold without every class" in (tmp_path / "run/tables/results.md").read_text()
    search, shown = run.manifest.search, run.table("results").balanced_accuracy[0]
    (winner,) = (candidate for candidate in search.candidates if candidate.name == search.winner)
    assert winner.scores[2] == pytest.approx(shown)
    assert run.table("leaderboard").balanced_accuracy[0] == pytest.approx(shown)
