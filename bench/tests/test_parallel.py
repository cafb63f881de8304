"""The parallel harness, with canned answers in the place of the programs that it runs."""

import re

from bench import parallel, run

FALLING = [2.0 - 0.1 * step for step in range(10)]


def run_with(monkeypatch, sharded_losses):
    """One process takes 90 ms, DDP 60, and Cotan's ranks 100 in the first round and then 50."""
    timed = []

    def answer(command):
        line = " ".join(map(str, command))
        if parallel.CHECK_RATE in line:
            return {"losses": sharded_losses if " parameters " in line else FALLING}
        timed.append(line)
        if "mpirun" in line:
            step_ms = 100 if timed.count(line) == 1 else 50
            return {"step_ms": step_ms, "peak_mb": 70, "held_mb": 41, "predicted_mb": 40}
        return {"step_ms": 60 if "torch_ddp" in line else 90, "peak_mb": 300}

    monkeypatch.setattr(parallel, "run_json", answer)
    monkeypatch.setattr(run, "run_json", answer)
    return parallel.main([]), timed


def test_best_rounds_against_one_process(monkeypatch, capsys):
    status, _ = run_with(monkeypatch, FALLING)
    out = capsys.readouterr().out
    assert status == 0
    assert re.search(r"Cotan, state sharded +\| 50 +\| 1.80x \| 70 +\| 41 +\| 40 ", out)
    assert re.search(r"DDP, eager +\| 60 +\| 1.50x \| 300 +\| +\| +\|", out)


def test_nothing_is_timed_if_a_mode_learns_otherwise(monkeypatch, capsys):
    assert run_with(monkeypatch, [*FALLING[:9], 1.2]) == (1, [])
    assert "the loss of step 10 is 1.2" in capsys.readouterr().err
