"""A user's programs, built against the installed libraries."""

import pytest
from installed import libdir, our_libraries, run
from training import LINE, check_train_parallel, project

STATIC = "-Wl,--as-needed -l:libcotan-io.a -l:libcotan-mpi.a -l:libcotan.a"


def built_by_cmake(name, prefix, folder):
    project(name, folder)
    run("cmake", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)
    run("cmake", "--build", "out", cwd=folder)
    return folder / "out"


@pytest.fixture(scope="module")
def found(prefix, tmp_path_factory):
    return built_by_cmake("found", prefix, tmp_path_factory.mktemp("found"))


@pytest.fixture
def by_pkg_config(prefix, tmp_path):
    def build(command, packages):
        lib = libdir(prefix)
        query = ["pkg-config", "--cflags", "--libs", *packages.split()]
        flags = run(*query, PKG_CONFIG_PATH=lib / "pkgconfig").split()
        run(*command.split(), *flags, f"-Wl,-rpath,{lib}", cwd=tmp_path)
        return tmp_path / "a.out"

    return build


@pytest.mark.parametrize(("kind", "shared"), [("", 3), ("_static", 0)])
def test_find_package(found, prefix, tmp_path, kind, shared):
    assert run(found / f"fit_line{kind}") == LINE
    check_train_parallel(found / f"train_parallel{kind}", tmp_path)
    assert (
        list(our_libraries(found / f"train_parallel{kind}").values()) == [libdir(prefix)] * shared
    )


def test_find_package_from_fortran(prefix, tmp_path):
    assert run(built_by_cmake("fortran", prefix, tmp_path) / "fit_line") == LINE


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("1.0 REQUIRED", "compatible"), ("REQUIRED COMPONENTS io tea", "no component tea")],
)
def test_find_package_refuses_what_is_not_there(prefix, tmp_path, wanted, message):
    lines = [
        "cmake_minimum_required(VERSION 3.21)",
        "project(user C)",
        f"find_package(cotan {wanted})",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    words = ["cmake", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    assert message in run(*words, cwd=tmp_path, status=1)


@pytest.mark.parametrize(("archives", "how", "shared"), [("", "", 3), (STATIC, "--static", 0)])
def test_pkg_config(by_pkg_config, tmp_path, archives, how, shared):
    project("found", tmp_path)
    command = f"cc train_parallel.c own_names.c own_mesh.c {archives}"
    program = by_pkg_config(command, f"{how} cotan-io cotan-mpi")
    check_train_parallel(program, tmp_path)
    assert len(our_libraries(program)) == shared


def test_pkg_config_from_fortran(by_pkg_config, tmp_path):
    project("fortran", tmp_path)
    assert run(by_pkg_config("gfortran fit_line.f90", "cotan-fortran")) == LINE
