"""Compare the ABI of the public headers with its record, using abigail-tools.

It is read from a stand-in library that gives each declared function an empty body. That needs no
build with debug information, is the same on x86-64 and Arm, and can take in the enums that only
name the values of integer fields. check_symbols.py ties the real libraries to the same headers.
Macros are not in a library, so they have a record of their own.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

RECORD = Path("tools/records/c.abi")
MACROS = Path("tools/records/macros.txt")
# The system's own would bring in types that differ from machine to machine.
SYSTEM_HEADERS = {
    "mpi.h": "typedef struct communicator *MPI_Comm;",
    "stdbool.h": "#define bool _Bool",
    "stddef.h": "typedef unsigned long size_t;",
    "stdint.h": "typedef long int64_t; typedef unsigned long uint64_t; typedef unsigned uint32_t;",
    "stdio.h": "typedef struct stream FILE;",
}
PLAIN_RECORD = (
    *("--no-architecture", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs"),
    *("--no-elf-needed", "--no-parameter-names", "--type-id-style", "hash"),
)
# Programs never make these. They may grow at the end, as those that start with their size may.
LENT_STRUCTS = {"ct_onnx_info", "ct_onnx_port", "ct_onnx_weight", "ct_onnx_note", "ct_progress"}
# Only their names are kept.
FREE_MACROS = re.compile(r"CT_(VERSION_\w+|API|LINKAGE|PRINTF|LITERAL|DIMS)")
ABIDIFF_ERRORS = 0b11


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    offset: int


@dataclass(frozen=True)
class Struct:
    bits: int
    fields: list[Field]


def stand_in_source(include: Path) -> str:
    headers = sorted((include / "cotan").rglob("*.h"))
    text = "".join(header.read_text(encoding="utf-8") for header in headers)
    functions = re.findall(r"^CT_API\b([^;]*?)(?:CT_PRINTF[^;]*)?;", text, re.MULTILINE)
    # Only the types that some function takes are compared.
    types = re.findall(r"^typedef (?:enum|struct) (\w+) {", text, re.MULTILINE)
    functions += [f"void takes_{name}({name} *value)" for name in types]
    includes = [f"#include <{header.relative_to(include)}>\n" for header in headers]
    return "".join(includes + [f"{function} {{}}\n" for function in functions])


def read_abi(include: Path, folder: Path) -> Path:
    for name, text in SYSTEM_HEADERS.items():
        (folder / name).write_text(f"#pragma once\n{text}\n")
    (folder / "cotan.c").write_text(stand_in_source(include))
    for command in (
        ["gcc", "-w", "-g", "-shared", "-fPIC", "-nostdinc", "-I.", f"-I{include}", "cotan.c"],
        ["abidw", *PLAIN_RECORD, "--out-file", "now.abi", "a.out"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return folder / "now.abi"


def read_macros(include: Path, folder: Path) -> str:
    """A line for each macro of the stand-in in `folder`: its name, and its value without spaces."""
    command = ["gcc", "-E", "-dM", "-nostdinc", "-I.", f"-I{include}", "cotan.c"]
    text = subprocess.check_output(command, cwd=folder, text=True)
    return "".join(
        f"{name}\n" if FREE_MACROS.fullmatch(name) else f"{name} {value.replace(' ', '')}\n"
        for name, value in sorted(re.findall(r"^#define (CT_\w+)(.*)$", text, re.MULTILINE))
    )


def changed_macros(old: str, new: str) -> Iterator[str]:
    now = {line.split()[0]: line for line in new.splitlines()}
    for before in old.splitlines():
        name = before.split()[0]
        after = now.get(name, "")
        has_more_fields = name.endswith("_DEFAULTS") and after.startswith(f"{before[:-1]},")
        if after != before and not has_more_fields:
            yield f"{name} has gone, or has another value"


def differences(old: Path, new: Path, *flags: str) -> str:
    command = ["abidiff", "--no-default-suppression", *flags, str(old), str(new)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode & ABIDIFF_ERRORS:
        done.check_returncode()
    return done.stdout if done.returncode else ""


def structs_in(record: Path) -> dict[str, Struct]:
    structs = {}
    for struct in ElementTree.parse(record).iterfind(".//class-decl[@size-in-bits]"):
        fields = [
            Field(
                f[0].attrib["name"], f[0].attrib["type-id"], int(f.attrib["layout-offset-in-bits"])
            )
            for f in struct
        ]
        structs[struct.attrib["name"]] = Struct(int(struct.attrib["size-in-bits"]), fields)
    return structs


def breaks(old: Path, new: Path) -> Iterator[str]:
    """What would stop a program that was written or built against the old headers."""
    now, grown = structs_in(new), []
    for name, before in structs_in(old).items():
        after = now.get(name, Struct(0, []))
        added = after.fields[len(before.fields) :]
        if after.fields[: len(before.fields)] != before.fields:
            yield f"{name}: a field has gone or moved, or has another name or type"
        elif added and before.fields[0].name != "size" and name not in LENT_STRUCTS:
            yield f"{name} cannot grow, since it does not start with its size"
        elif added and added[0].offset < before.bits:
            yield f"{name}: {added[0].name} lies in padding, which old programs leave unset"
        elif added:
            grown.append(name)
    rules = new.with_name("grown.abignore")
    rule = "[suppress_type]\nname = {}\nhas_data_member_inserted_at = end\n"
    rules.write_text("".join(map(rule.format, grown)))
    if report := differences(old, new, "--no-added-syms", "--suppressions", str(rules)):
        yield report


def compare(root: Path, folder: Path, *, update: bool) -> list[str]:
    record, macro_record = root / RECORD, root / MACROS
    now = read_abi(root / "include", folder)
    macros = read_macros(root / "include", folder)
    if record.exists() or not update:
        old_macros = macro_record.read_text(encoding="utf-8")
        if faults := [*breaks(record, now), *changed_macros(old_macros, macros)]:
            return faults
    if update:
        shutil.copyfile(now, record)
        macro_record.write_text(macros, encoding="utf-8")
        return []
    additions = differences(record, now, "--harmless").splitlines()
    additions += sorted(set(macros.splitlines()) - set(old_macros.splitlines()))
    return additions and [*additions, "The ABI has grown. check_abi.py --update records that."]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="record additions, for good")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1])
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        faults = compare(args.root, Path(folder), update=args.update)
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
