import subprocess

import pytest

from tools import check_symbols

ONE = "#include <stdio.h>\n#include <stdlib.h>\nvoid ct_one(char *s, int n) {{ {} }}\n"
PLAIN = ONE.format('snprintf(s, 9, "%d", n);')
TWO = "void ct_two(void) {}\n"


@pytest.fixture
def link(tmp_path, write):
    def link_library(name, source, *flags):
        command = ["gcc", "-shared", "-fPIC", "-O2", write("a.c", source), "-o", f"{name}.so"]
        subprocess.run([*command, *flags], cwd=tmp_path, check=True)

    return link_library


@pytest.fixture
def check(tmp_path, write, link, capsys):
    """Sets up a sound project, and returns a function that gives the checker's complaints."""
    write("include/cotan/a.h", "#define CT_API __attribute__(())\nCT_API void\nct_one(char *);\n")
    write("include/cotan/io.h", "CT_API const char *ct_load(void);\n")
    write("include/cotan/mpi.h", "CT_API void ct_join(void);\n")
    link("libcotan-mpi", "#include <stdlib.h>\nvoid ct_join(void) { abort(); }")
    link("libcotan", PLAIN)
    link("libcotan-io", "void ct_load(void) {}")

    def complaints():
        status = check_symbols.main([str(tmp_path), "--root", str(tmp_path)])
        out = capsys.readouterr().out
        assert status == (1 if out else 0)
        return out

    return complaints


def test_sound_project_passes(check):
    assert check() == ""


def test_undeclared_export_fails(check, link):
    link("libcotan", PLAIN + TWO)
    assert "ct_two is exported, but not declared" in check()


def test_declaration_without_a_definition(check, write):
    write("include/cotan/b.h", "CT_API void ct_two(void);\n")
    assert "ct_two is declared CT_API, but not exported" in check()


@pytest.mark.parametrize("name", ["extra", "mpi"])
def test_extra_dependency(check, link, name):
    link(f"lib{name}", TWO)
    link("libcotan", PLAIN, "-L.", "-Wl,--no-as-needed", f"-l{name}")
    assert f"lib{name} is a dependency" in check()


@pytest.mark.parametrize(
    "body", ["abort();", "exit(n);", "puts(s);", 'printf("%d", n);', 'fprintf(stderr, "no");']
)
def test_printing_or_exiting(check, link, body):
    link("libcotan", ONE.format(body))
    assert "must not print or end the process" in check()


def test_missing_library(check, tmp_path):
    (tmp_path / "libcotan-io.so").unlink()
    assert "libcotan-io.so is missing" in check()
