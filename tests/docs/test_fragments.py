"""Builds and runs the fragments of C in the manual.

Those of docs/PAGE.md get their surroundings from pages/PAGE.c, and then from any pages/PAGE.*.c.
Such a program includes a fragment's statements as "NAME.inc", by the name of its block, and its
functions as "NAME.functions.inc". One with `RANKS = N` runs under mpirun.
"""

import re
from pathlib import Path

import pytest
from inputs import FOR_C
from installed import ROOT, libdir, run
from manual import PAGES, blocks

PROGRAMS = Path(__file__).with_name("pages")
FUNCTION = re.compile(r"^static [^\n]*\) \{.*?^\}", re.MULTILINE | re.DOTALL)
FLAGS = "-std=c11 -Wall -Wextra -Wpedantic -Werror -Wno-unused-parameter -fopenmp -I."


def placed(block, text, offset=0):
    """So that a compiler's messages point into the page."""
    line = block.line + block.text.count("\n", 0, offset)
    return f'#line {line} "{block.path}"\n{text}\n'


def pieces(page):
    """By file name."""
    found = {}
    for block in blocks(page):
        if block.language != "c" or block.file_name:
            continue
        functions = [placed(block, each[0], each.start()) for each in FUNCTION.finditer(block.text)]
        statements = FUNCTION.sub(lambda each: "\n" * each[0].count("\n"), block.text)
        if functions:
            found[f"{block.name}.functions.inc"] = "".join(functions)
        if re.sub(r"/\*.*?\*/", "", statements, flags=re.DOTALL).strip():
            found[f"{block.name}.inc"] = placed(block, statements)
    return found


def programs(page):
    return [*PROGRAMS.glob(f"{page}.c"), *sorted(PROGRAMS.glob(f"{page}.*.c"))]


@pytest.mark.parametrize("page", [page for page in PAGES if pieces(page) or programs(page)])
def test_page(page, prefix, tmp_path):
    sources = {path: path.read_text() for path in programs(page)}
    included = re.findall(r'#include "(.*\.inc)"', "".join(sources.values()))
    assert set(included) == set(pieces(page)), f"{PROGRAMS}/{page}.c must include each fragment"
    for name, text in pieces(page).items():
        (tmp_path / name).write_text(text)
    if page in FOR_C:
        FOR_C[page](tmp_path)

    lib = libdir(prefix)
    query = ["pkg-config", "--cflags", "--libs", "cotan-io", "cotan-mpi"]
    flags = [*FLAGS.split(), *run(*query, PKG_CONFIG_PATH=lib / "pkgconfig").split(), "-lm"]
    flags += [f"-idirafter{ROOT / folder}" for folder in ("src", "include")]  # For the compiler's.
    for path, source in sources.items():
        run("cc", path, *flags, cwd=tmp_path)
        ranks = re.search(r"RANKS = (\d+)", source)
        launcher = ["mpirun", "-n", ranks[1]] if ranks else []
        run(*launcher, "./a.out", cwd=tmp_path, LD_LIBRARY_PATH=lib)
