"""The command's subcommands, options and choices against their record.

Run as a script, it prints them.
"""

import re
from pathlib import Path

from support import cotan

RECORD = Path(__file__).parents[2] / "tools/records/command.txt"


def options_of(name):
    """A line for each option, or for each of its choices. Brackets mean that it may be left out."""
    usage, _, rest = cotan(name, "--help").stdout.partition("\n\n")
    for option, placeholder in re.findall(r"^  (--[\w-]+)( \S+)?", rest, re.MULTILINE):
        has_choices = re.fullmatch(r" [a-z0-9|-]+", placeholder)
        values = placeholder.strip().split("|") if has_choices else ["VALUE" if placeholder else ""]
        for value in values:
            words = f"{option} {value}".strip()
            yield f"cotan {name} {words if option in usage.split() else f'[{words}]'}"


def surface():
    lines = []
    for offer in cotan("--complete", "").stdout.splitlines():
        name = offer.split()[0]
        lines += [f"cotan {name}"] if name in ("help", "--version") else options_of(name)
    return sorted(lines)


def test_the_surface_is_the_recorded_one():
    recorded, present = set(RECORD.read_text().splitlines()), set(surface())
    assert not recorded - present, "calls that have worked must go on working"
    assert not present - recorded, f"add these to {RECORD.name}"


if __name__ == "__main__":
    print(*surface(), sep="\n")
