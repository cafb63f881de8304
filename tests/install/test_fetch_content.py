"""Cotan inside a user's own build. This alone compiles libcotan again."""

import json
import os
import re
import shutil

import pytest
from installed import ROOT, our_libraries, run
from training import LINE, project

# No optimiser, and for a processor that Cotan does not know, only the generic kernels.
CHEAP = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=other"]
CHEAP += [f"-DCOTAN_{part}=OFF" for part in ("SLEEF", "CUDA", "OPENCL")]
# CMake's own modules keep what they find in the cache, for all to share.
MAY_BE_CACHED = re.compile(
    r"(?i:cotan)_|user_|CMAKE_|_CMAKE_|FETCHCONTENT_|GIT_|FIND_PACKAGE_|OpenMP_|MPI|_MPI|ZLIB_|PKG_CONFIG_"
)


def repository(folder):
    """Of the files as they are now, which need not have been committed."""
    for name in ("cmake", "include", "src"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "CMakeLists.txt", folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ("init --initial-branch=main", "add .", "commit --message=Cotan"):
        run(*git, *words.split(), cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = project("fetched", tmp_path_factory.mktemp("fetched"))
    manual = (ROOT / "docs/install.md").read_text()
    (lines,) = re.findall(r"```cmake\n(include\(FetchContent.*?)```", manual, re.DOTALL)
    url = repository(tmp_path_factory.mktemp("repository")).as_uri()
    (folder / "fetch.cmake").write_text(lines.replace("file:///path/to/cotan", url))
    words = ["-G", "Unix Makefiles", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *CHEAP]
    run("cmake", "-B", "out", *words, cwd=folder)
    return folder / "out"


def test_it_trains(out):
    cores = str(len(os.sched_getaffinity(0)))
    run("cmake", "--build", out, "--parallel", cores, "--target", "fit_line", "fit_line_static")
    assert run(out / "fit_line") == run(out / "fit_line_static") == LINE
    assert our_libraries(out / "fit_line") == {"libcotan.so.0": out / "_deps/cotan-build"}
    assert not our_libraries(out / "fit_line_static")


def test_the_users_sources_get_only_the_headers(out):
    entries = json.loads((out / "compile_commands.json").read_text())
    commands = [each["command"].split() for each in entries if each["file"].endswith("/fit_line.c")]
    flags = [words[1 : words.index("-o")] for words in commands]
    assert flags == [[f"-I{out}/_deps/cotan-src/include"]] * 2


def test_no_global_name_or_setting_leaks(out):
    cache = dict(
        re.findall(r"^([\w-]+):\w+=(.*)", (out / "CMakeCache.txt").read_text(), re.MULTILINE)
    )
    assert not [name for name in cache if not MAY_BE_CACHED.match(name)]
    assert not cache["CMAKE_BUILD_TYPE"]
    assert not {"CMAKE_INSTALL_LIBDIR", "CMAKE_Fortran_COMPILER"} & cache.keys()
    assert (out / "languages").read_text() == "C"
    targets = re.findall(r"[^;]+", (out / "targets").read_text())
    assert {name.partition("_")[0] for name in targets} == {"cotan"}


def test_nothing_joins_the_users_installation(out, tmp_path):
    run("cmake", "--install", out, "--prefix", tmp_path)
    assert not list(tmp_path.iterdir())
    assert not list(out.rglob("CPack*"))
