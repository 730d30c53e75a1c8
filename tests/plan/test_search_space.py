import pytest

from alzray.config.recipe import Recipe
from alzray.config.sweep import Search
from alzray.errors import InputError
from alzray.scheduling.candidates import Candidate, Space

LR = {"training.lr": {"low": 1e-5, "high": 1e-1, "log": True, "steps": 5}}


def space_of(space, **settings):
    return Space(Search(variant="a", space=space, **settings), Recipe(), "s.yaml")


def proposals(space, score=lambda values: 0.5):
    candidates = []
    for _ in range(space.size):
        values = space.propose(candidates)
        candidates.append(Candidate("c", values, scores=[score(values)]))
    return [candidate.values for candidate in candidates]


def test_a_grid_has_every_combination_once():
    found = proposals(space_of(LR | {"model.hidden": [[], [8]]}, method="grid"))
    assert [(values["training.lr"], values["model.hidden"]) for values in found] == [
        (rate, hidden) for rate in (1e-5, 1e-4, 1e-3, 1e-2, 1e-1) for hidden in ([], [8])
    ]


@pytest.mark.parametrize("method", ["random", "optuna"])
def test_proposals_are_seeded_distinct_and_of_the_settings_type(method):
    space = space_of(
        {"model.dropout": {"low": 0, "high": 0.5}, "training.batch_size": {"low": 4, "high": 64}},
        method=method,
        candidates=6,
    )
    found = proposals(space)
    assert found == proposals(space)
    assert len({str(values) for values in found}) == 6
    assert all(
        isinstance(values["training.batch_size"], int) and 0 <= values["model.dropout"] <= 0.5 for values in found
    )
    assert len({str(values) for values in proposals(space_of({"model.heads": [1, 2, 4]}, method=method))}) == 3


def test_optuna_follows_the_scores():
    space = space_of({"model.dropout": {"low": 0, "high": 0.9}}, method="optuna", candidates=24)
    late = [values["model.dropout"] for values in proposals(space, lambda v: -abs(v["model.dropout"] - 0.8))[12:]]
    assert sum(value > 0.6 for value in late) >= 8


def test_rungs_grow_by_the_reduction():
    assert space_of(LR, asha={"grace": 2, "reduction": 3}).rungs == [2, 6, 18, 30]
    assert space_of(LR).rungs == [30]


@pytest.mark.parametrize("space", [{"training.rate": [1]}, {"evaluation.folds": [3]}, {"model.dropout": [0, 2]}])
def test_a_bad_space_is_refused_at_once(space):
    with pytest.raises(InputError, match=r"s\.yaml: search\.space"):
        space_of(space)


def test_an_invalid_combination_is_refused_in_a_grid_and_never_drawn():
    space = {"model.fusion": ["concat", "mgca"], "clinical.encoder": ["tokens", "dense"]}
    with pytest.raises(InputError, match="attends over several tokens"):
        space_of(space, method="grid").check_grid()
    assert {"model.fusion": "mgca", "clinical.encoder": "dense"} not in proposals(space_of(space))
