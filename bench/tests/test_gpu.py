"""The GPU's harness, with small scripts in the place of the programs that it runs."""

import json
import re

import pytest

from bench import gpu

FALLING = [2.0 - 0.1 * step for step in range(10)]


def answer(**fields):
    return f"echo '{json.dumps(fields)}'"


def timed(step_ms):
    return answer(version="1", step_ms=step_ms, first_s=0.5, peak_mb=30)


@pytest.fixture
def bench(tmp_path, capsys):
    """Cotan takes 4 ms on the second GPU. PyTorch takes 9, but cannot compile, and JAX takes 6."""

    def run_bench(*names, losses=FALLING):
        scripts = {
            "cotan-bench": f"""case "$*" in
                *"--device cuda:1"*--check*) {answer(losses=losses)};;
                *"--device cuda:1"*) {timed(4)};;
                esac""",
            "python": f"""case "$*" in
                *--check*) {answer(losses=FALLING)};;
                *compile-graph*) exit 1;;
                *jax*--cuda*) {timed(6)};;
                *--cuda*) {timed(9)};;
                esac""",
        }
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        places = ["--build", str(tmp_path), "--python", str(tmp_path / "python")]
        status = gpu.main([*names, "--device", "cuda:1", *places])
        return status, re.sub(" +", " ", capsys.readouterr().out)

    return run_bench


def test_each_workload_is_held_to_its_target(bench):
    status, out = bench("tiny", "mlp")
    assert status == 0
    assert "| `tiny` | 4 | 9 | 9 | failed | 6 | 1.50x | 2x, missed |" in out
    assert "| `mlp` | 4 | 9 | 9 | failed | 6 | 1.50x | 1x, met |" in out


def test_wrong_losses_fail_the_run(bench):
    status, out = bench("tiny", losses=[*FALLING[:9], 1.2])
    assert status == 1
    assert "tiny: the loss of step 10 is 1.2 in Cotan" in out
