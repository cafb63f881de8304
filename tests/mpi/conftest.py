"""Starts this folder's programs under each MPI. $COTAN_BUILD names the build that holds them."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("COTAN_BUILD", Path(__file__).parents[2] / "build-gcc")).resolve()
# Containers often run as root, and may forbid a process to read another's memory.
LAUNCHERS = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none"
    " --mca pml ob1 --mca btl self,vader --mca btl_vader_single_copy_mechanism none"
    " --mca odls_base_sigkill_timeout 0",
    "mpich": "mpirun.mpich -genv UCX_TLS self,posix,sysv",
}


@dataclass(frozen=True)
class Mpi:
    name: str

    def program(self, name):
        return BUILD / "tests/mpi" / self.name / name

    def launch(self, command):
        """A job that hangs is stopped through its launcher, which takes the ranks with it."""
        done = subprocess.run(
            ["timeout", "--kill-after=10", "300", *map(str, command)],
            # Neither MPI frees all that it allocates.
            env={"ASAN_OPTIONS": "detect_leaks=0"} | dict(os.environ),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode != 124, f"the job hung: {done.stdout}{done.stderr}"
        assert "test failed" not in done.stderr, done.stderr
        return done

    def run(self, ranks, program, *arguments):
        launcher = LAUNCHERS[self.name].split()
        return self.launch([*launcher, "-n", ranks, self.program(program), *arguments])

    def succeeds(self, *job):
        """Returns the output of a job that must end well, with no complaint."""
        done = self.run(*job)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout

    def fails(self, *job):
        """Returns all that a job printed, which must end with a status other than 0."""
        done = self.run(*job)
        assert done.returncode != 0, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture(params=LAUNCHERS, scope="session")
def mpi(request):
    return Mpi(request.param)
