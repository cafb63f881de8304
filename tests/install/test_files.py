"""What `cmake --install` writes."""

import re

import pytest
from installed import BUILD, ROOT, libdir, our_libraries, run
from training import check_command

LIBRARIES = ["libcotan", "libcotan-io", "libcotan-mpi"]


def symbols(*arguments):
    return set(run("nm", "--defined-only", "--format=just-symbols", *arguments).split())


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_command_trains(prefix, tmp_path, ranks):
    check_command(prefix / "bin/cotan", tmp_path, ranks)


def test_the_libraries_are_found_by_soname_in_the_prefix(prefix):
    lib = libdir(prefix)
    assert our_libraries(prefix / "bin/cotan") == {"libcotan.so.0": lib, "libcotan-io.so.0": lib}
    for name in LIBRARIES[1:]:
        assert our_libraries(lib / f"{name}.so") == {"libcotan.so.0": lib}


def test_nothing_leads_back_to_the_checkout_or_the_first_prefix(prefix):
    lib = libdir(prefix)
    texts = [path.read_text() for path in (*lib.rglob("*.cmake"), *lib.rglob("*.pc"))]
    texts += [
        run("readelf", "--dynamic", path) for path in (prefix / "bin/cotan", *lib.glob("*.so"))
    ]
    for place in (ROOT, BUILD, prefix.parent):
        assert not [text for text in texts if f"{place}/" in text]


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_static_library_shows_what_the_shared_one_does(prefix, name):
    shown = symbols("--extern-only", libdir(prefix) / f"{name}.a")
    assert shown == symbols("--dynamic", libdir(prefix) / f"{name}.so")
    assert all(symbol.startswith("ct") for symbol in shown)


def test_the_fortran_library_shows_only_prefixed_names(prefix):
    shown = symbols("--extern-only", libdir(prefix) / "libcotan-fortran.a")
    assert not [symbol for symbol in shown if not re.match(r"_*(ct|cotan)_", symbol)]


def test_the_names_that_the_users_program_has_are_used_inside(prefix):
    own = re.findall(r"void (\w+)\(", (ROOT / "tests/install/user/own_names.c").read_text())
    assert set(own) <= symbols(*libdir(prefix).glob("*.a"))


def test_the_stripped_core_library_is_under_3_mb(prefix, tmp_path):
    run("strip", "-o", tmp_path / "stripped", libdir(prefix) / "libcotan.so")
    assert (tmp_path / "stripped").stat().st_size < 3_000_000


def test_a_cross_build_does_not_run_the_command(tmp_path):
    options = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCOTAN_MPI=OFF", "-DCOTAN_FORTRAN=OFF"]
    assert "man page is left out" in run("cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", *options)
    assert "--man" not in run("ninja", "-C", tmp_path, "-t", "commands")
    assert "--man" in run("ninja", "-C", BUILD, "-t", "commands")
