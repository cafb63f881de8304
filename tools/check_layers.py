"""Check that each layer includes only itself and the layers before it.

Clients include only the headers in include/, and their own. Programs outside src/, and the public
headers, do without the private ones there.
"""

import argparse
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "base",
    "ir",
    "device",
    "core",
    "cache",
    "ops",
    "autodiff",
    "rewrite",
    "passes",
    "parallel",
    "exec",
    "codegen",
    "backends",
    "driver",
    "binding",
    "explain",
    "export",
)
# These share a library, so each may include those before it.
IO_LAYERS = ("src/data", "src/onnx", "src/tune")
PUBLIC, PRIVATE = "include/cotan", "include/cotan-private"
CLIENTS = (*IO_LAYERS, "src/nn", "src/mpi", "src/cli", PRIVATE)
OUTSIDERS = ("examples", "bench", PUBLIC)

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def owner(path: str) -> str:
    """The layer's or client's folder that holds a path, such as "src/core" or "bench"."""
    parts = path.split("/")
    return "/".join(parts[:2]) if parts[0] in ("src", "include") else parts[0]


def visible_from(folder: str) -> list[str] | None:
    """The folders whose headers `folder` may include, or None if it is not a known one."""
    layers = [f"src/{layer}" for layer in LAYERS]
    if folder in layers:
        return [PUBLIC, PRIVATE, *layers[: layers.index(folder) + 1]]
    if folder in IO_LAYERS:
        return [PUBLIC, PRIVATE, *IO_LAYERS[: IO_LAYERS.index(folder) + 1]]
    if folder in CLIENTS:
        return [PUBLIC, PRIVATE, folder]
    return [PUBLIC, folder] if folder in OUTSIDERS else None


def resolve(root: Path, source: str, quoted: bool, header: str) -> str | None:
    """Where the compiler would find a header, or None for one of the system's."""
    places = [posixpath.dirname(source)] if quoted else []
    for place in [*places, "include", "src"]:
        path = posixpath.normpath(posixpath.join(place, header))
        if (root / path).is_file():
            return path
    return None


def file_faults(root: Path, source: str) -> Iterator[str]:
    folder = owner(source)
    visible = visible_from(folder)
    if visible is None:
        yield f"{source}: {folder} is not a layer; add it to tools/check_layers.py"
        return
    lines = (root / source).read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines, 1):
        match = INCLUDE.match(line)
        target = match and resolve(root, source, match[1] == '"', match[2])
        if target and owner(target) not in visible:
            rule = "the public headers" if folder in CLIENTS + OUTSIDERS else "the layers before it"
            yield f"{source}:{number}: {folder} includes {target}, but may use only {rule}"


def faults(root: Path) -> Iterator[str]:
    for top in ("include", "src", "examples", "bench"):
        for path in sorted((root / top).rglob("*.[ch]")):
            yield from file_faults(root, path.relative_to(root).as_posix())


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1])
    found = list(faults(parser.parse_args(argv).root))
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
