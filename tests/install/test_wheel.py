"""The package as a user installs it: a wheel, in a clean environment away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
UNOPTIMISED = "--config-settings=cmake.define.CMAKE_C_FLAGS_RELEASE=-O0"  # It builds sooner.
PROGRAM = """
import importlib.metadata, cotan
print(cotan.__file__)
print(cotan.grad(lambda x: x**3)(2.0).item())
print(importlib.metadata.version("cotan"), cotan.__version__)
print(importlib.metadata.entry_points(group="torch_dynamo_backends")["cotan"].value)
"""


def test_a_wheel_works_in_a_clean_environment(tmp_path):
    def run(*words):
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(words, cwd=tmp_path, env=clean, text=True).splitlines()

    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", UNOPTIMISED, ROOT)
    (wheel,) = tmp_path.glob("cotan-*-abi3-*.whl")
    assert {"cotan/py.typed", "cotan/_core.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/pip", "install", "--quiet", wheel)

    place, slope, versions, backend = run("clean/bin/python", "-c", PROGRAM)
    (version,) = set(versions.split())
    assert (slope, backend) == ("12.0", "cotan.torch:backend")
    assert run("clean/bin/cotan", "--version") == [f"cotan {version}"]
    folder = Path(place).parent
    assert folder.is_relative_to(tmp_path / "clean")
    for program in ("_core.abi3.so", "cotan"):
        ours = [line for line in run("ldd", folder / program) if "libcotan" in line]
        assert len(ours) == 2
        assert all(str(folder) in line for line in ours)

    # The command gets as far as the model only if it has loaded libcotan-mpi.
    words = ["clean/bin/cotan", "train", "none.onnx", "--data=d", "--loss=mse", "--out=o.onnx"]
    done = subprocess.run(
        [*words, "--parallel=data"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    has_mpi = any(folder.glob("libcotan-mpi*"))
    assert ("none.onnx: " if has_mpi else "needs libcotan-mpi") in done.stderr
