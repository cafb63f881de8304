import pytest


@pytest.mark.parametrize(
    ("ranks", "axes"), [(2, "data"), (3, "data=1 model"), (8, "data=2 stage=2 model=2")]
)
def test_transfers(mpi, ranks, axes):
    assert mpi.succeeds(ranks, "transfers", axes) == ""
