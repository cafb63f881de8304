"""Write docs/reference.md from the public headers.

A header's comments are its documentation, so the page has the same words, with each comment after
the declarations that it is about. A test compares the page with what this would write.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OPENING = """\
<!-- Written by tools/write_reference.py from the headers. Do not edit. -->
# C API reference

Every public declaration, and under it what its header says of it. [Using the C API](api.md) gives
the rules that span them all, and [Installation](install.md) how to link.
"""
# The others build on these, and follow them by name.
FIRST = ("cotan.h", "types.h", "context.h", "value.h", "function.h")
# Programs have no use for these macros.
PLUMBING = re.compile(r"#define (COTAN_\w+_H|CT_API|CT_LINKAGE|CT_PRINTF)\b")
# In prose: what is marked as code already, a page of the manual, or one of Cotan's names.
MARKED = re.compile(r"(`[^`]*`|\bdocs/[\w-]+\.md|\$?\b(?:ct|CT|COTAN)_[\w*]*\w)")


@dataclass(frozen=True)
class Entry:
    """Either part may be empty."""

    comment: str
    code: str


# ---- Reading C ----


def lines_for_c(text: str) -> Iterator[str]:
    """Without the includes, the conditions, and what is only for C++."""
    for_cplusplus: list[bool | None] = []  # None for a condition on something else.
    for line in text.splitlines():
        if line.startswith("#if"):
            tests_language = "__cplusplus" in line
            for_cplusplus.append(not line.startswith("#ifndef") if tests_language else None)
        elif line.startswith("#else"):
            for_cplusplus[-1] = None if for_cplusplus[-1] is None else not for_cplusplus[-1]
        elif line.startswith("#endif"):
            for_cplusplus.pop()
        elif not (any(for_cplusplus) or line.startswith("#include") or PLUMBING.match(line)):
            yield line


def paragraphs(lines: Iterator[str]) -> Iterator[list[str]]:
    """A comment at the margin starts one, and a blank line outside braces ends one."""
    paragraph: list[str] = []
    in_braces = False
    for line in (*lines, ""):
        if paragraph and not in_braces and (not line or line.startswith("/*")):
            yield paragraph
            paragraph = []
        if line or in_braces:
            paragraph.append(line)
        in_braces = line.endswith("{") or (in_braces and not line.startswith("}"))


def read_header(text: str) -> list[Entry]:
    entries = []
    for paragraph in paragraphs(lines_for_c(text)):
        comment, code = "", "\n".join(paragraph)
        if code.startswith("/*"):
            comment, _, code = code.removeprefix("/*").partition("*/")
        comment = re.sub(r"^ \*( |$)", "", comment, flags=re.MULTILINE)
        entries.append(Entry(comment.strip(), code.strip()))
    return entries


# ---- Writing Markdown ----


def as_prose(comment: str) -> str:
    def marked(part: str) -> str:
        if part.startswith("docs/"):
            return f"[{part}]({part.removeprefix('docs/')})"
        return part if part.startswith("`") else f"`{part}`"

    parts = MARKED.split(comment)
    parts[::2] = [re.sub(r"[*<|\\]", r"\\\g<0>", part) for part in parts[::2]]
    parts[1::2] = map(marked, parts[1::2])
    return "".join(parts)


def as_code(code: str) -> str:
    def shortened(function: re.Match[str]) -> str:
        return function[1].replace("\n" + " " * len("CT_API "), "\n")

    code = re.sub(r"^CT_API ([^;]*;)", shortened, code, flags=re.MULTILINE)
    code = re.sub(r"\s+CT_PRINTF\(.*?\)", "", code)
    code = re.sub(r" +\\$", r" \\", code, flags=re.MULTILINE)
    return f"```c\n{code}\n```"


def sections(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        if entry.code:
            yield as_code(entry.code)
        comment = entry.comment
        if title := re.match(r"---- (.*) ----\s*", comment):
            yield f"### {as_prose(title[1])}"
            comment = comment[title.end() :]
        # One that stands alone is about what follows, and must not seem to be about what precedes.
        elif comment and not entry.code and entry is not entries[0]:
            yield "---"
        if comment:
            yield as_prose(comment)


def index_row(name: str, entries: list[Entry]) -> str:
    anchor = re.sub(r"[^\w-]", "", name)
    first_sentence = re.split(r"\.(?:\s|$)", entries[0].comment)[0]
    return f"| [`{name}`](#{anchor}) | {as_prose(' '.join(first_sentence.split()))} |"


def write_page(folder: Path) -> str:
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.h"))
    names.sort(key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST))
    headers = {f"cotan/{n}": read_header((folder / n).read_text(encoding="utf-8")) for n in names}
    index = ["| Header | Covers |", "|---|---|", *(index_row(*each) for each in headers.items())]
    parts = [OPENING.rstrip(), "\n".join(index)]
    for name, entries in headers.items():
        parts += [f"## {name}", *sections(entries)]
    return "\n\n".join(parts) + "\n"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say if the page is out of date")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1])
    args = parser.parse_args(argv)
    path, text = args.root / "docs/reference.md", write_page(args.root / "include/cotan")
    if not args.check:
        path.write_text(text, encoding="utf-8")
    elif not path.is_file() or path.read_text(encoding="utf-8") != text:
        print(f"{path} no longer matches the headers; run python3 tools/write_reference.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
