"""`alzray check`, on a CPU and on a simulated GPU."""

from dataclasses import replace

import pytest
import torch

from alzray.check import run as check
from alzray.cli import main


def checked(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["check"])
    lines = capsys.readouterr().out.splitlines()
    return stop.value.code, {line[:12].strip(): line[12:] for line in lines}


@pytest.fixture
def small_check(monkeypatch):
    invent = check.invented_fit

    def small_fit(folder, size, steps):
        fit = invent(folder, 32, 1)
        model = fit.recipe.model.model_copy(update={"backbone": "plain_cnn", "cbam": False, "fusion": "concat"})
        return replace(fit, recipe=fit.recipe.model_copy(update={"model": model}), epochs=2)

    monkeypatch.setattr(check, "invented_fit", small_fit)
    monkeypatch.setattr(check, "USUAL_SECONDS", 0)
    monkeypatch.setattr(check, "STREAMS", 2)


def test_the_check_on_a_cpu(small_check, capsys):
    status, lines = checked(capsys)
    assert status == 0 and lines["Device"].startswith("CPU") and torch.__version__.split("+")[0] in lines["Software"]
    assert "× the usual loop" in lines["alzray"] and lines["Graph"] == "used only on a GPU"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_check_tries_each_part_of_the_fast_path(small_check, gpu, monkeypatch, capsys, sign):
    monkeypatch.setattr(torch, "compile", lambda model, **options: lambda *inputs: sign * model(*inputs))
    status, lines = checked(capsys)
    assert "agrees" in lines["Graph"] and "gives the losses that it gives alone" in lines["Streams"]
    assert (status, "PROBLEM" in lines["Compile"]) == ((0, False) if sign == 1 else (1, True))
