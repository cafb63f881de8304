"""The Fortran example. Both programs are built to trap floating-point exceptions."""

import pytest


def losses(mpi, ranks):
    return [
        float(line.split()[-1]) for line in mpi.succeeds(ranks, "learn_closure", 40).splitlines()
    ]


def test_three_uneven_subdomains_get_one_ranks_gradient(mpi):
    assert mpi.succeeds(3, "closure") == ""


def test_the_loss_falls_as_it_does_on_one_rank(mpi):
    first, middle, last = losses(mpi, 3)
    assert last < middle < first
    assert last < first / 10
    assert losses(mpi, 1) == pytest.approx([first, middle, last], rel=1e-5)
