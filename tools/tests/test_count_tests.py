import pytest

from tools import count_tests

PASS = "[ RUN      ] a\n[       OK ] a\n"
FAIL = "[ RUN      ] b\n[  ERROR   ] --- 1 != 2\n[  FAILED  ] b\n"
SKIP = "[ RUN      ] c\n[  SKIPPED ] c\n"
CRASH = "[ RUN      ] d\nAddressSanitizer: heap-buffer-overflow\n"
RECAP = "[  PASSED  ] 1 test(s).\n[  SKIPPED ] c\n[  FAILED  ] 1 test(s)\n[  FAILED  ] b\n"


def case(output="", verdict=""):
    return f"<testcase>{verdict}<system-out>{output}</system-out></testcase>"


@pytest.mark.parametrize(
    ("cases", "last_line", "status"),
    [
        (case(PASS + PASS) + case(PASS), "3 passed, 0 failed", 0),
        (case() + case(verdict="<skipped/>"), "1 passed, 0 failed, 1 skipped", 0),
        (case(PASS + FAIL + SKIP + RECAP, "<failure/>"), "1 passed, 1 failed, 1 skipped", 1),
        (case(PASS + CRASH, "<failure/>"), "1 passed, 1 failed", 1),
        (case(PASS + CRASH), "1 passed, 1 failed", 1),
        (case(PASS + "LeakSanitizer: leaks", "<failure/>"), "1 passed, 1 failed", 1),
        (case(verdict="<error/>"), "0 passed, 1 failed", 1),
        (case(verdict='<skipped message="Unable to find executable"/>'), "0 passed, 1 failed", 1),
        (case(SKIP), "0 passed, 0 failed, 1 skipped", 1),
        ("", "0 passed, 1 failed", 1),
    ],
)
def test_counts(write, capsys, cases, last_line, status):
    report = write("gcc.xml", f"<testsuite>{cases}</testsuite>")
    assert count_tests.main([str(report)]) == status
    assert capsys.readouterr().out.splitlines()[-1] == last_line


def test_suite_without_a_report_fails_the_run(write, capsys):
    report = write("gcc.xml", f"<testsuite>{case(PASS)}</testsuite>")
    assert count_tests.main([str(report), str(report.with_name("asan.xml"))]) == 1
    assert capsys.readouterr().out.splitlines()[-1] == "1 passed, 1 failed"
