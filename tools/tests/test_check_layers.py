import pytest

from tools import check_layers

HEADERS = (
    "include/cotan/types.h",
    "include/cotan-private/rows.h",
    "src/base/error.h",
    "src/core/context.h",
    "src/backends/cpu/cpu.h",
    "src/nn/layers.h",
    "bench/workloads.h",
)


@pytest.fixture
def check(tmp_path, write):
    def check_line(source, include):
        for header in HEADERS:
            write(header)
        write(source, f"#include <stdio.h>\n#include {include}\n")
        return check_layers.main(["--root", str(tmp_path)])

    return check_line


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("src/core/a.c", '"base/error.h"'),
        ("src/core/a.c", '"core/context.h"'),
        ("src/base/a.c", "<cotan/types.h>"),
        ("src/backends/gpu/a.c", '"backends/cpu/cpu.h"'),
        ("src/nn/a.c", '"layers.h"'),
        ("src/nn/a.c", '"nn/layers.h"'),
        ("src/data/a.c", "<cotan-private/rows.h>"),
        ("bench/a.c", '"workloads.h"'),
        ("examples/a.c", "<cotan/types.h>"),
    ],
)
def test_allowed(check, source, include):
    assert check(source, include) == 0


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("src/base/a.c", '"core/context.h"'),
        ("src/base/a.h", "<core/context.h>"),
        ("src/base/a.c", '"../core/context.h"'),
        ("src/driver/a.c", '"nn/layers.h"'),
        ("src/nn/a.c", '"base/error.h"'),
        ("src/data/a.c", '"nn/layers.h"'),
        ("examples/a.c", '"../src/base/error.h"'),
        ("bench/a.c", '"core/context.h"'),
        ("include/cotan/a.h", '"base/error.h"'),
        ("include/cotan/a.h", "<cotan-private/rows.h>"),
        ("examples/a.c", "<cotan-private/rows.h>"),
    ],
)
def test_refused_with_its_line(check, capsys, source, include):
    assert check(source, include) == 1
    assert capsys.readouterr().out.startswith(f"{source}:2: ")


def test_unknown_folder_is_refused(check, capsys):
    assert check("src/misc/a.c", "<stddef.h>") == 1
    assert "src/misc is not a layer" in capsys.readouterr().out
