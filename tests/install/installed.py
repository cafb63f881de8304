"""Installs the build that $COTAN_BUILD names, and runs programs as a user of that would."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("COTAN_BUILD", ROOT / "build-gcc")).resolve()
UNSET = ("LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "DESTDIR", "COTAN_DEVICE")
# Containers often run as root, and may forbid a process to read another's memory.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET} | {
    "OMP_WAIT_POLICY": "passive",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
}


def run(*words, cwd=None, status=0, **variables):
    """Returns the standard output, or for a `status` other than 0 the standard error."""
    done = subprocess.run(
        words,
        cwd=cwd,
        env=ENVIRONMENT | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == status, f"{words} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def libdir(prefix):
    return next(prefix.rglob("libcotan.so")).parent


def our_libraries(program):
    """The folder that each of Cotan's shared libraries comes from."""
    found = re.findall(r"(libcotan\S*) => (\S+)", run("ldd", program))
    return {name: Path(path).resolve().parent for name, path in found}


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """It has been moved since it was installed."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")
