"""Follows each page from top to bottom: saves its whole files, and runs its commands.

A block of `text` after one of `sh` is what that must print.
"""

import re
from itertools import pairwise

import pytest
from inputs import FOR_SHELL
from installed import BUILD, ENVIRONMENT, ROOT, libdir, run
from manual import PAGES, blocks

# These change the machine, or take long and have tests of their own.
NOT_RUN = re.compile(r"^(sudo |\./dev |cpack |pip )|\bbuild/examples/")


def commands(block):
    lines = block.text.replace("\\\n", "").replace("--device cuda", "--device cpu").splitlines()
    return [line for line in lines if not NOT_RUN.search(line)]


def has_commands(page):
    return any(commands(block) for block in blocks(page) if block.language == "sh")


def run_block(block, prefix, folder):
    # Under `set -e`, the left side of && could fail unnoticed.
    script = "".join(f"{command}\n(($? == 0)) || exit 1\n" for command in commands(block))
    system = {
        "HOME": folder,
        "PATH": f"{prefix}/bin:{ENVIRONMENT['PATH']}",
        "PKG_CONFIG_PATH": libdir(prefix) / "pkgconfig",
        "LD_LIBRARY_PATH": libdir(prefix),
    }
    return run("bash", "-c", script, cwd=folder, **system)


@pytest.mark.parametrize("page", [page for page in PAGES if has_commands(page)])
def test_page(page, prefix, tmp_path):
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "include").symlink_to(ROOT / "include")
    for block, following in pairwise([*blocks(page), None]):
        if block.file_name:
            (tmp_path / block.file_name).write_text(block.text)
        if block.language != "sh":
            continue
        if prepare := FOR_SHELL.get((page, block.name)):
            prepare(tmp_path)
        printed = run_block(block, prefix, tmp_path)
        if following and following.language == "text":
            assert printed == following.text


@pytest.mark.parametrize("page", PAGES)
def test_nothing_is_passed_over(page):
    found = list(blocks(page))
    used = "\n".join(line for each in found if each.language == "sh" for line in commands(each))
    used += "".join(re.findall(r'#include ".*"', PAGES[page].read_text()))
    for block in found:
        if block.file_name not in (None, "CMakeLists.txt"):
            assert block.file_name in used, f"no command builds {block.file_name}"
        if not block.language:
            assert not re.search(r"^(build/)?cotan \w+ ", block.text, re.MULTILINE), "mark it as sh"
