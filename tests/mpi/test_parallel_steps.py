"""Training on several ranks, against one process."""

import re

import pytest


@pytest.mark.parametrize(
    ("ranks", "dtype", "runs"),
    [(2, "f32", 18), (2, "f64", 18), (3, "f64", 18), (4, "f64", 18), (8, "f64", 8)],
)
def test_every_mode_matches_one_process(mpi, ranks, dtype, runs):
    assert len(mpi.succeeds(ranks, "matching", dtype).splitlines()) == runs


def losses(output):
    found = re.findall(r"^step (\d+): (\S+)$", output, re.MULTILINE)
    return {int(step): float(loss) for step, loss in found}


@pytest.fixture(scope="module")
def unbroken(mpi, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "checkpoint"
    return losses(mpi.succeeds(1, "resuming", "-", folder, "none"))


@pytest.mark.parametrize(
    ("fault", "first", "second", "message"),
    [
        ("bad_label", (2, "data"), (3, "data"), "cotan: rank 1: .*1000"),
        ("bad_label", (2, "stage"), (1, "-"), "cotan: rank 1: .*1000"),
        ("error_between_steps", (3, "data"), (2, "stage"), "cotan: rank 1: .*no-such-batch.npy"),
        ("another_program", (2, "data"), (1, "data"), "cotan: .*traced different programs"),
        ("killed", (4, "data=2 stage=2"), (3, "data"), "signal 9"),
    ],
)
def test_a_fault_ends_the_job_and_it_resumes(
    mpi, unbroken, tmp_path, fault, first, second, message
):
    folder = tmp_path / "checkpoint"
    output = mpi.fails(first[0], "resuming", first[1], folder, fault)
    assert re.search(message, output), output
    assert 7 not in losses(output)
    resumed = losses(mpi.succeeds(second[0], "resuming", second[1], folder, "none"))
    assert resumed == pytest.approx({step: unbroken[step] for step in range(6, 10)}, rel=1e-11)


def test_the_example_resumes_on_other_ranks(mpi, tmp_path):
    whole = losses(mpi.succeeds(1, "train_parallel", tmp_path / "whole", 200))
    parts = losses(mpi.succeeds(2, "train_parallel", tmp_path / "parts", 100))
    rest = losses(mpi.succeeds(3, "train_parallel", tmp_path / "parts", 200))
    assert list(rest) == [150, 200]
    assert parts | rest == pytest.approx(whole, rel=1e-2)
    assert whole[200] < whole[50] / 2


def test_a_split_table_resumes_on_other_ranks(mpi, tmp_path):
    whole = losses(mpi.succeeds(1, "resuming_table", tmp_path / "whole", 8))
    first = losses(mpi.succeeds(2, "resuming_table", tmp_path / "parts", 4))
    rest = losses(mpi.succeeds(3, "resuming_table", tmp_path / "parts", 8))
    assert list(rest) == [4, 5, 6, 7]
    assert first | rest == pytest.approx(whole, rel=1e-11)
