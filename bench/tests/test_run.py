"""The harness, with small scripts in the place of the programs that it runs."""

import json
import math
import re

import pytest

from bench import run

FALLING = [2.0 - 0.1 * step for step in range(10)]


def test_rounding_differences_pass():
    assert run.compare_losses([x * (1 + 1e-5) for x in FALLING], FALLING) == pytest.approx(1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ([*FALLING[:9], 1.11], FALLING, "step 10 is 1.11"),
        ([math.nan] * 10, FALLING, "step 1 is nan"),
        (FALLING, [math.inf] * 10, "but inf"),
        (FALLING[:9], FALLING, "9 losses"),
        ([2.0] * 10, [2.0] * 10, "shows nothing"),
    ],
)
def test_bad_losses_fail(ours, theirs, message):
    with pytest.raises(run.BenchError, match=message):
        run.compare_losses(ours, theirs)


def answer(**fields):
    return f"echo '{json.dumps(fields)}'"


def timed(step_ms, **more):
    return answer(version="1", step_ms=step_ms, first_s=0.5, peak_mb=30, **more)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Cotan takes 8 ms, but 4 in its second round and 7 on one thread; JAX 6 and PyTorch 12."""
    log = tmp_path / "log"
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def run_bench(*arguments, losses=FALLING, torch_compile="true", cached_losses=FALLING):
        scripts = {
            "fma-peak": answer(gflops=205),
            "cotan-bench": f"""case "$*" in
                *--check*) {answer(losses=losses)};;
                *) [ "$OMP_NUM_THREADS" != 1 ] || {{ {timed(7)}; exit; }}
                   echo C >>{log}
                   if [ $(grep -c C {log}) = 2 ]; then {timed(4)}; else {timed(8)}; fi;;
                esac""",
            "cotan-bench-recommender": f"""case "$*" in
                *--cache*--check*) {answer(losses=cached_losses)};;
                *--check*) {answer(losses=losses)};;
                *--cache*) {timed(4, hits=30, misses=10, read_mb=2, written_mb=1)};;
                *) {timed(3)};;
                esac""",
            "cotan-probe": f"""case "$*" in
                --list) echo eager;;
                *) {answer(add=0.25, alone=3)};;
                esac""",
            "python": f"""case "$*" in
                *probe*) {answer(add=1)};;
                *onnx_step*) {timed(10, losses=losses)};;
                *--check*) {answer(losses=FALLING)};;
                *jax*) echo J >>{log}; {timed(6)};;
                *compile*) {torch_compile} && {timed(12)};;
                *) echo T >>{log}; {timed(12)};;
                esac""",
        }
        for name, body in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        return run.main(["--build", str(tmp_path), "--python", f"{tmp_path}/python", *arguments])

    return run_bench


def test_best_round_against_the_fastest_peer(bench, tmp_path, capsys):
    assert bench("mlp") == 0
    out = capsys.readouterr().out
    assert re.search(r"\| Cotan +\| 1 +\| 4 +\| 1.50x \| 50%", out)
    assert re.search(r"\| `mlp` +\| 4 +\| 6, JAX +\| 1.50x \| 50% +\| 1.75x", out)
    assert (tmp_path / "log").read_text().split() == list("CTJJ" * 3)


def test_an_exported_model_races_pytorch_alone_and_f64_has_half_the_peak(bench, capsys):
    assert bench("resnet18", "mlp-f64") == 0
    out = capsys.readouterr().out
    assert re.search(r"\| `resnet18` +\| 10 +\| 12, PyTorch +\| 1.20x", out)
    assert re.search(r"\| `mlp-f64` +\| 4 +\| 6, JAX +\| 1.50x \| 100%", out)
    assert "The geometric mean of the ratios is 1.34." in out


def test_a_probe_stands_beside_pytorch_where_that_has_a_figure(bench, capsys):
    assert bench("eager") == 0
    out = capsys.readouterr().out
    assert re.search(r"\| add +\| 0.25 +\| 1 +\| 4.00x", out)
    assert re.search(r"\| alone +\| 3 +\| +\| +\|", out)


def test_the_recommender_has_a_table_of_its_own_and_no_part_in_the_mean(bench, capsys):
    assert bench("recommender", "mlp") == 0
    out = capsys.readouterr().out
    assert re.search(r"\| Cotan +\| 1 +\| 3 +\| 4.00x", out)
    assert "keeps 75% of the speed. A step uses 40 distinct rows, of which 75% are hits" in out
    assert "The geometric mean of the ratios is 1.50." in out


def test_a_cache_must_not_change_a_loss_at_all(bench, capsys):
    assert bench("recommender", cached_losses=[x + 1e-7 for x in FALLING]) == 1
    assert "with a cache" in capsys.readouterr().err


def test_a_mismatch_stops_before_any_timing(bench, tmp_path, capsys):
    assert bench("mlp", losses=[2.0] * 10) == 1
    assert "the loss of step 2" in capsys.readouterr().err
    assert not (tmp_path / "log").exists()


def test_a_failed_peer_is_named_in_the_report(bench, capsys):
    assert bench("mlp", "--rounds", "1", torch_compile="false") == 0
    assert "torch.compile failed, and is left out" in capsys.readouterr().out


def test_unknown_workload(bench, capsys):
    with pytest.raises(SystemExit):
        bench("huge")
    assert 'no workload "huge"; choose from tiny, mlp' in capsys.readouterr().err
