"""The scenarios of faults.c."""

import re

import pytest

QUIET = {
    "world_owns_mpi": 3,
    "bad_arguments": 3,
    "many_meshes": 1,
    "all_fail": 3,
    "unneeded_ranks_leave": 4,
}
MESSAGES = {
    "error_before_a_sum": "1: no data for rank 1",
    "error_before_the_mesh": "1: no data for rank 1",
    "error_and_no_free": "1: no data for rank 1",
    "error_while_the_caller_waits": "1: gave up after waiting 2 seconds for the others to stop",
    "sender_leaves": "1: it has left the job, but rank 0 still needs it",
    "leaves_in_a_sum": "1: it has left the job in the middle of a collective",
    "different_meshes": ".: the ranks asked for meshes of different shapes",
    "different_letters": "0: expected 8 bytes from rank 1, which sent 12",
    "different_sums": "0: MPI failed: .*truncated",
    "too_many_elements": ".: a collective has more than the 2147483647 elements",
    "deadlock": "1: gave up after waiting 2 seconds for a message",
    "used_too_late": ".: a mesh was used after MPI_Finalize",
}


@pytest.mark.parametrize("scenario", QUIET)
def test_quiet_endings(mpi, scenario):
    assert mpi.succeeds(QUIET[scenario], "faults", scenario) == ""


@pytest.mark.parametrize("scenario", MESSAGES)
def test_faults_end_the_job(mpi, scenario):
    output = mpi.fails(3, "faults", scenario)
    assert re.search(f"cotan: rank {MESSAGES[scenario]}", output), output
