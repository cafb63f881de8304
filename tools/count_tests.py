"""Add up the test cases in JUnit reports from ctest and pytest, and print the totals last.

ctest reports whole programs, so the cases of a cmocka program are counted from its output.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CMOCKA_RESULT = re.compile(r"\[ +(OK|SKIPPED|FAILED|ERROR) +\]")


def count_cmocka(output: str) -> Counter[str]:
    """A case that starts and never reports has crashed."""
    counts: Counter[str] = Counter()
    for case in output.split("[ RUN      ]")[1:]:
        result = CMOCKA_RESULT.search(case)
        word = result[1] if result else "FAILED"
        counts[{"OK": "passed", "SKIPPED": "skipped"}.get(word, "failed")] += 1
    return counts


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    skipped = case.find("skipped")
    if skipped is None:
        return "passed"
    # ctest also calls a program that it could not find "skipped".
    return "failed" if skipped.get("message", "").startswith("Unable to find") else "skipped"


def count_case(case: ElementTree.Element) -> Counter[str]:
    counts = count_cmocka(case.findtext("system-out", ""))
    verdict = outcome(case)
    # A program can fail after all its cases have passed, from a leak for instance.
    if not counts or (verdict == "failed" and not counts["failed"]):
        counts[verdict] += 1
    return counts


def count_report(path: Path) -> Counter[str]:
    """A suite that left no report, or ran nothing, is one failure."""
    try:
        cases = ElementTree.parse(path).iter("testcase")
    except (OSError, ElementTree.ParseError):
        return Counter(failed=1)
    return sum(map(count_case, cases), Counter()) or Counter(failed=1)


def summary(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    total: Counter[str] = Counter()
    print()
    for path in parser.parse_args(argv).reports:
        counts = count_report(path)
        note = "" if path.exists() else " (it did not build or did not start)"
        print(f"  suite {path.stem:<8} {summary(counts)}{note}")
        total += counts
    print(summary(total))
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
