"""The harness for cotan.torch, with canned answers in the place of the programs that it runs."""

import re

from bench import from_torch, run

FALLING = [2.0 - 0.1 * step for step in range(10)]
STEP_MS = {"eager": 9, "compile": 8, "cotan": 4, "cotan-step": 2.1, "C": 2}


def run_with(monkeypatch, step_losses=FALLING, failing=None):
    """The default back end's first step takes 30 s with an empty cache, and 5 s after that."""
    timed = []

    def answer(command):
        mode = command[command.index("--mode") + 1] if "--mode" in command else "C"
        if "--check" in command:
            return {"losses": step_losses if mode == "cotan-step" else FALLING}
        if mode == failing:
            raise run.BenchError("it crashed")
        timed.append(mode)
        first = 3 if mode != "compile" else 30 if timed.count(mode) == 1 else 5
        return {"version": "1", "step_ms": STEP_MS[mode], "first_s": first, "peak_mb": 1}

    monkeypatch.setattr(from_torch, "run_json", answer)
    monkeypatch.setattr(run, "run_json", answer)
    return from_torch.main(["mlp", "pinn"]), timed


def test_each_way_beside_its_yardstick(monkeypatch, capsys):
    assert run_with(monkeypatch)[0] == 0
    out = re.sub(" +", " ", capsys.readouterr().out)
    assert "| `mlp` | 3.00 | 30.00 | 10.00x | 4 | 8 | 2.00x | 9 |" in out
    assert "| `pinn` | 3.00 | | | 4 | | | 9 |" in out
    assert "| `mlp` | 3.00 | 2.1 | 2 | 5% | 100 |" in out


def test_nothing_is_timed_if_a_way_learns_otherwise(monkeypatch, capsys):
    assert run_with(monkeypatch, [*FALLING[:9], 1.2]) == (1, [])
    assert "the loss of step 10 is 1.2" in capsys.readouterr().err


def test_a_contender_that_fails_is_an_error(monkeypatch, capsys):
    assert run_with(monkeypatch, failing="cotan")[0] == 1
    assert "mlp failed in the mode cotan" in capsys.readouterr().err
