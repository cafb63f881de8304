import json
import shutil
from pathlib import Path

import pytest

from tools import run_tidy

ROOT = Path(__file__).resolve().parents[2]


def write_commands(write, source, variants):
    entries = [
        {
            "file": str(source),
            "directory": str(source.parent),
            "command": f"cc {flag} -o a.o -c a.c",
        }
        for flag in variants
    ]
    return write("compile_commands.json", json.dumps(entries)).parent


def test_every_source_and_every_variant_is_selected(write, tmp_path):
    small, large, plain = write("small.c", "1"), write("large.c", "123"), write("plain.c")
    units = [run_tidy.Unit(source, tmp_path, (v,)) for v in "abcd" for source in (large, small)]
    chosen = run_tidy.select([*units, run_tidy.Unit(plain, tmp_path, ("x",))])
    assert sorted(unit.source.stem + unit.flags[0] for unit in chosen) == [
        *("largea", "larged", "plainx"),
        *("smalla", "smallb", "smallc", "smalld"),
    ]


@pytest.mark.parametrize(("variants", "status"), [(["-DN=1"], 0), (["-DN=1", "-DN=0"], 1)])
def test_a_finding_in_one_variant_fails(write, tmp_path, capsys, variants, status):
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    source = write("a.c", "int f(int x) {\n    int n = N;\n    return x / n;\n}\n")
    assert run_tidy.main([str(write_commands(write, source, variants))]) == status
    assert ("Division by zero" in capsys.readouterr().out) == bool(status)
