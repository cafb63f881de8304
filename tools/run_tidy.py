"""Run clang-tidy, on all cores, over the sources in a build folder's compile_commands.json."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Unit:
    """One compilation of a source file."""

    source: Path
    directory: Path
    flags: tuple[str, ...]


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = tuple(words[1 : words.index("-o")])
        units.append(Unit(Path(entry["file"]), Path(entry["directory"]), flags))
    return units


def select(units: list[Unit]) -> list[Unit]:
    """Drop most compilations of the kernel templates, which are built for every level and type.

    Each keeps its first and its last, which differ in both. The smallest keeps all, so that every
    level's headers are seen in both types.
    """
    by_source: dict[Path, list[Unit]] = defaultdict(list)
    for unit in units:
        by_source[unit.source].append(unit)
    chosen = [unit for variants in by_source.values() for unit in (variants[0], variants[-1])]
    chosen += max(by_source.values(), key=lambda v: (len(v), -v[0].source.stat().st_size))
    return list(dict.fromkeys(chosen))


def tidy(unit: Unit) -> str:
    """The findings, or "" if there are none."""
    command = ["clang-tidy", "--quiet", str(unit.source), "--", *unit.flags]
    done = subprocess.run(command, cwd=unit.directory, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    return done.stdout or done.stderr or f"clang-tidy ended with status {done.returncode}\n"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("only", nargs="*", type=Path, help="files or folders; the default is all")
    args = parser.parse_args(argv)
    units = select(read_units(args.build))
    if args.only:
        units = [u for u in units if any(u.source.is_relative_to(p.resolve()) for p in args.only)]
    if not units:
        parser.error("the build has no such sources")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = dict.fromkeys(filter(None, pool.map(tidy, units)))
    print(*findings, sep="", end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
