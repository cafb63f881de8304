import shutil
from pathlib import Path

import pytest

from tools import write_fortran

ROOT = Path(__file__).parents[2]


@pytest.fixture
def tree(tmp_path):
    for folder in ("include", "fortran"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def test_the_module_matches_the_headers(capsys):
    assert write_fortran.main(["--check"]) == 0, capsys.readouterr().out


@pytest.mark.parametrize(
    ("header", "old", "new", "written"),
    [
        (
            "binding.h",
            "int64_t record)",
            "double record)",
            "(c_double), value, intent(in) :: record",
        ),
        ("mesh.h", "bool periodic;", "int64_t periodic;", "integer(c_int64_t) :: periodic"),
        ("nn/optimizers.h", "1e-3, 0.9,", "1e-3, 0.875,", "0.875_c_double"),
        ("types.h", "CT_BOOL,", "CT_BOOL, CT_NEW,", "CT_BOOL, CT_NEW"),
        ("ops/elementwise.h", "ct_mish(", "ct_new(", 'name="ct_new"'),
    ],
)
def test_a_change_in_a_header_is_noticed_and_carried_over(tree, capsys, header, old, new, written):
    path = tree / "include/cotan" / header
    path.write_text(path.read_text().replace(old, new))
    assert write_fortran.main(["--check", "--root", str(tree)]) == 1
    assert "no longer matches" in capsys.readouterr().out

    assert write_fortran.main(["--root", str(tree)]) == 0
    assert any(written in path.read_text() for path in (tree / "fortran/generated").iterdir())
    assert write_fortran.main(["--check", "--root", str(tree)]) == 0
