"""The fenced blocks of README.md and docs/."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from installed import ROOT

# The reference is the headers themselves.
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
del PAGES["reference"]
# How a block that is a whole file gives its name, by language.
FILE_NAMES = {
    "c": (r"\A/\* (\w+\.[ch]) \*/$", r"\1"),
    "fortran": (r"^program (\w+)", r"\1.f90"),
    "cmake": (r"^project\(", "CMakeLists.txt"),
}


@dataclass(frozen=True)
class Block:
    path: Path
    line: int
    language: str
    name: str  # Its heading's, as in "random-numbers". The second of a language there gets "-2".
    text: str

    @property
    def file_name(self):
        """None for a fragment."""
        pattern, name = FILE_NAMES.get(self.language, (None, None))
        found = pattern and re.search(pattern, self.text, re.MULTILINE)
        return found.expand(name) if found else None


def blocks(page):
    path, heading, seen = PAGES[page], "", Counter()
    text = path.read_text()
    for part in re.finditer(r"^#+ ([^\n]*)|^ *```(\w*)\n(.*?)^ *```", text, re.M | re.S):
        if part[1]:
            heading = "-".join(re.findall(r"\w+", part[1].lower()))
            continue
        language = part[2]
        seen[heading, language] += 1
        count = seen[heading, language]
        name = heading if count == 1 else f"{heading}-{count}"
        yield Block(path, text.count("\n", 0, part.start(3)) + 1, language, name, part[3])
