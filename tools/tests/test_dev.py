"""./dev's arguments, and what it would install, with stand-ins for apt-get and dpkg-query."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def dev(*arguments):
    return subprocess.run(
        [ROOT / "dev", *arguments], cwd="/", capture_output=True, text=True, check=False
    )


def test_help_works_from_any_directory():
    assert dev("help").stdout.startswith("usage: ./dev")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tset"], 'no command "tset"'),
        (["test", "msvc"], 'no suite "msvc"'),
        (["lint", "src"], "takes no arguments"),
    ],
)
def test_bad_arguments(arguments, message):
    done = dev(*arguments)
    assert done.returncode == 1
    assert message in done.stderr


@pytest.fixture
def need(tmp_path, write):
    """Runs need_packages where only `libhere` is installed. Returns the result and apt's calls."""
    log = write("log")
    for name, body in {
        "apt-get": f'echo "$*" >>{log}; case "$*" in *libbroken*) exit 100;; esac',
        "dpkg-query": 'case "$*" in *libhere) echo installed;; *) exit 1;; esac',
        "sudo": f'echo sudo >>{log}; exec "$@"',
    }.items():
        write(f"bin/{name}", f"#!/bin/sh\n{body}\n").chmod(0o755)
    (tmp_path / "bin/env").symlink_to(shutil.which("env"))

    def need_packages(packages):
        script = f"PATH={tmp_path}/bin; source tools/install.sh; need_packages {packages}"
        done = subprocess.run(
            ["bash", "-euc", script], cwd=ROOT, capture_output=True, text=True, check=False
        )
        return done, log.read_text().splitlines()

    return need_packages


def test_nothing_runs_when_nothing_is_missing(need):
    done, calls = need("libhere")
    assert (done.returncode, done.stderr, calls) == (0, "", [])


def test_only_missing_packages_are_installed(need):
    done, calls = need("libhere libgone cmake libgone")
    assert "installing Debian packages: libgone cmake\n" in done.stderr
    assert calls[-1].endswith("install --yes --no-install-recommends libgone cmake")
    assert ("sudo" in calls) == (os.geteuid() != 0)


def test_failed_install_stops(need):
    done, _ = need("libbroken")
    assert done.returncode == 1
    assert "could not install: libbroken" in done.stderr


def test_without_apt_the_packages_are_listed(need, tmp_path):
    (tmp_path / "bin/apt-get").unlink()
    done, _ = need("libgone cmake")
    assert "these Debian packages: libgone cmake" in done.stderr
