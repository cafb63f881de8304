"""The packages from CPack, unpacked into a folder."""

import re

import pytest
from installed import BUILD, libdir, our_libraries, run
from training import LINE, check_command, project


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return {field(path, "Package"): path for path in folder.glob("*.deb")}


def field(package, name):
    return run("dpkg-deb", "--field", package, name).strip()


def owners_of_needed_libraries(folder):
    """The Debian packages with the libraries that the unpacked programs name."""
    programs = [*folder.glob("usr/bin/*"), *folder.rglob("*.so")]
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", *programs)))
    patterns = [f"*-linux-gnu/{name}" for name in needed if not name.startswith("libcotan")]
    owners = run("dpkg-query", "--search", *patterns).splitlines()
    architecture = run("dpkg", "--print-architecture").strip()
    return {line.partition(":")[0] for line in owners if f":{architecture}:" in line}


@pytest.mark.parametrize(("name", "ours"), [("cotan", set()), ("cotan-mpi", {"cotan"})])
def test_a_package_depends_on_just_what_it_needs(packages, tmp_path, name, ours):
    run("dpkg-deb", "--extract", packages[name], tmp_path)
    depends = {each.split()[0] for each in field(packages[name], "Depends").split(",")}
    assert depends == owners_of_needed_libraries(tmp_path) | ours
    assert any("mpi" in each for each in depends) == (name == "cotan-mpi")


def test_the_packages_have_what_debian_expects(packages):
    assert sorted(packages) == ["cotan", "cotan-mpi"]
    version = field(packages["cotan"], "Version")
    assert f"cotan (= {version})" in field(packages["cotan-mpi"], "Depends")
    assert "ldconfig" in run("dpkg-deb", "--info", packages["cotan"], "postinst")
    listing = run("dpkg-deb", "--contents", packages["cotan"])
    for path in ("doc/cotan/copyright", "man/man1/cotan.1", "zsh/vendor-completions/_cotan"):
        assert f"./usr/share/{path}\n" in listing
    assert {line.split()[1] for line in listing.splitlines()} == {"root/root"}


def test_they_train(packages, tmp_path):
    usr = tmp_path / "root/usr"
    run("dpkg-deb", "--extract", packages["cotan"], usr.parent)
    assert set(our_libraries(usr / "bin/cotan").values()) == {libdir(usr)}
    check_command(usr / "bin/cotan", tmp_path)

    user = project("fortran", tmp_path / "user")
    run("cmake", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={usr}", cwd=user)
    run("cmake", "--build", "out", cwd=user)
    assert run(user / "out/fit_line") == LINE

    run("dpkg-deb", "--extract", packages["cotan-mpi"], usr.parent)
    check_command(usr / "bin/cotan", tmp_path, ranks=2)
