"""Check what the shared libraries export, import and depend on.

The exports must equal the CT_API declarations in the headers, which check_abi.py holds to a record.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Library:
    name: str
    # Its headers. A library with none listed has those that no other library claims.
    headers: tuple[str, ...]
    may_need: frozenset[str]
    may_end_jobs: bool = False


SYSTEM = frozenset({"libc", "libm", "libpthread"})
OPENMP = frozenset({"libgomp", "libomp"})
FORMATS = frozenset(
    {"libz", "libzip", "libjansson", "libprotobuf-c", "libpng16", "libjpeg", "libutf8proc"}
    | {"libpcre2-8", "libcsv"}
)
MPI = frozenset({"libmpi", "libmpich"})
LIBRARIES = (
    Library("libcotan", (), SYSTEM | OPENMP | {"libsleef"}),
    Library(
        "libcotan-io", ("io.h", "onnx.h", "tune.h", "models.h"), SYSTEM | FORMATS | {"libcotan"}
    ),
    Library("libcotan-mpi", ("mpi.h",), SYSTEM | MPI | {"libcotan"}, may_end_jobs=True),
)

# The libraries never end the process and never print, except to end a failed MPI job.
FORBIDDEN = re.compile(
    r"abort|_?exit|_Exit|quick_exit|__assert_fail|v?(err|warn)x?|error|perror|stdout|stderr"
    r"|(__)?v?[fd]?printf(_chk)?|(f?puts|f?putc|putchar)(_unlocked)?"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def dynamic_symbols(binary: Path, which: str) -> set[str]:
    lines = output_of("nm", "--dynamic", which, binary).splitlines()
    return {line.split()[-1].partition("@")[0] for line in lines}


def dependencies(binary: Path) -> set[str]:
    """Without the dynamic loader, which is part of the C library."""
    names = re.findall(r"\(NEEDED\).*\[(.+?)\.so", output_of("readelf", "--dynamic", binary))
    return {name for name in names if not name.startswith("ld-")}


def declarations(library: Library, root: Path) -> set[str]:
    claimed = {header for other in LIBRARIES for header in other.headers}
    names: set[str] = set()
    for path in (root / "include").rglob("*.h"):
        if path.name in library.headers or not (library.headers or path.name in claimed):
            text = path.read_text(encoding="utf-8")
            names.update(re.findall(r"^CT_API\b[^;(]*?(\w+)\s*\(", text, re.MULTILINE))
    return names


def faults(library: Library, binary: Path, root: Path) -> Iterator[str]:
    if not binary.is_file():
        yield f"{binary} is missing; build it first"
        return
    exported = dynamic_symbols(binary, "--defined-only")
    declared = declarations(library, root)
    imported = dynamic_symbols(binary, "--undefined-only")
    forbidden = set() if library.may_end_jobs else set(filter(FORBIDDEN.fullmatch, imported))

    for names, problem in (
        (exported - declared, "exported, but not declared CT_API in its headers"),
        (declared - exported, "declared CT_API, but not exported"),
        (dependencies(binary) - library.may_need, "a dependency that it must not have"),
        (forbidden, "imported, but the library must not print or end the process"),
    ):
        yield from (f"{name} is {problem}" for name in sorted(names))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds the libraries")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1])
    args = parser.parse_args(argv)
    status = 0
    for library in LIBRARIES:
        for fault in faults(library, args.build / f"{library.name}.so", args.root):
            print(f"{library.name}: {fault}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
