"""The benchmark's results as Markdown."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

COTAN = "Cotan"
HEADINGS = ("", "Version", "Step, ms", "Speed", "Of FMA peak", "First step, s", "Memory, MB")


@dataclass(frozen=True)
class Timing:
    label: str
    version: str
    step_ms: float
    first_s: float
    peak_mb: float


def hardware() -> str:
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = found[1] if found else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores"


def markdown(rows: list[tuple[str, ...]]) -> str:
    """The first row holds the headings. Padded, so that it reads well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = tuple("-" * width for width in widths)
    padded = (map(str.ljust, row, widths) for row in [rows[0], rule, *rows[1:]])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in padded)


def table(timings: list[Timing], gflop: float, peak_gflops: float) -> str:
    """`peak_gflops` is 0 where it is not known."""
    fastest = min((t for t in timings if t.label != COTAN), key=lambda t: t.step_ms)

    def row(t: Timing) -> tuple[str, ...]:
        speed = f"{fastest.step_ms / t.step_ms:.2f}x"
        share = f"{gflop / (t.step_ms / 1e3) / peak_gflops:.1%}" if peak_gflops else "?"
        step, first, memory = f"{t.step_ms:.4g}", f"{t.first_s:.3f}", f"{t.peak_mb:.0f}"
        return t.label, t.version, step, speed, share, first, memory

    return (
        f"{markdown([HEADINGS, *map(row, timings)])}\n"
        f"Speed is relative to the fastest peer: {fastest.label}. "
        f"The measured FMA peak is {peak_gflops:.0f} GFLOP/s."
    )


def probe_table(ours: dict[str, float], theirs: dict[str, float]) -> str:
    def row(label: str) -> tuple[str, ...]:
        mine, peer = ours[label], theirs.get(label)
        beside = (f"{peer:.3g}", f"{peer / mine:.2f}x") if peer else ("", "")
        return label, f"{mine:.3g}", *beside

    return markdown([("", COTAN, "PyTorch", "Ratio"), *map(row, ours)])
