import pytest

from tools import check_abi

HEADER = """#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define CT_API
typedef enum ct_mode { CT_FAST, CT_SLOW } ct_mode;
typedef struct ct_pair {
    int64_t first, second;
} ct_pair;
typedef struct ct_options {
    size_t size;
    int64_t mode;
    bool last;
} ct_options;
#define CT_DEFAULTS {sizeof(ct_options), CT_SLOW, 1}
#define CT_NOWHERE INT64_MIN
#define CT_VERSION_MINOR 1
CT_API double ct_one(ct_pair pair, const ct_options *options);
CT_API void ct_two(void);
"""


@pytest.fixture
def check(tmp_path, write, capsys):
    """Records the header. The function gives the complaints about it with one text replaced."""

    def complaints(old, new, *flags):
        assert old in HEADER
        write("include/cotan/a.h", HEADER.replace(old, new))
        status = check_abi.main(["--root", str(tmp_path), *flags])
        out = capsys.readouterr().out
        assert status == (1 if out else 0)
        return out

    (tmp_path / check_abi.RECORD).parent.mkdir(parents=True)
    assert complaints("", "", "--update") == ""
    return complaints


def test_names_of_parameters_do_not_count(check):
    assert check("ct_pair pair", "ct_pair both") == ""


def test_the_version_may_change(check):
    assert check("MINOR 1", "MINOR 2") == ""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ct_two(void);", "ct_two(void);\nCT_API void ct_three(void);"),
        ("CT_SLOW }", "CT_SLOW, CT_SLOWER }"),
        ("bool last;", "bool last; int64_t more;"),
        ("CT_SLOW, 1}", "CT_SLOW, 1, 0}"),
        ("INT64_MIN", "INT64_MIN\n#define CT_ANYWHERE 0"),
    ],
)
def test_an_addition_must_be_recorded(check, old, new):
    assert "The ABI has grown" in check(old, new)
    assert check(old, new, "--update") == ""
    assert check(old, new) == ""


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("CT_API void ct_two(void);", "", "ct_two"),
        ("ct_two(void)", "ct_two(int64_t x)", "ct_two"),
        ("double ct_one", "float ct_one", "ct_one"),
        ("CT_FAST, CT_SLOW", "CT_SLOW, CT_FAST", "CT_FAST"),
        ("CT_SLOW", "CT_STEADY", "CT_SLOW"),
        ("int64_t mode;", "double mode;", "or type"),
        ("int64_t mode;\n    bool last;", "double mode; bool last; int64_t more;", "or type"),
        ("int64_t mode;", "int64_t manner;", "another name"),
        ("int64_t mode;", "int64_t more, mode;", "moved"),
        ("bool last;", "bool last, more;", "more lies in padding"),
        ("first, second;", "first, second, third;", "ct_pair cannot grow"),
        ("CT_SLOW, 1}", "CT_SLOW, 10}", "CT_DEFAULTS has gone, or has another value"),
        ("INT64_MIN", "-1", "CT_NOWHERE"),
        ("#define CT_VERSION_MINOR 1", "", "CT_VERSION_MINOR"),
    ],
)
def test_a_break_cannot_be_recorded(check, old, new, complaint):
    assert complaint in check(old, new, "--update")
    assert check("", "") == ""
