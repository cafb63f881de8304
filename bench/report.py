"""The benchmark's results as Markdown."""

import os
import platform
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COTAN, ONE_THREAD = "Cotan", "Cotan on one thread"
OURS = {COTAN, ONE_THREAD}
CACHED, SPARSE_PEER = "Cotan with a cache", "PyTorch"
HEADINGS = ("", "Version", "Step, ms", "Speed", "Of FMA peak", "First step, s", "Memory, MB")
SUMMARY_HEADINGS = (
    *("Workload", "Cotan, ms", "Fastest peer, ms", "Ratio", "Of FMA peak", "Over one thread"),
    *("First step, s", "Memory, MB", "Leanest peer, MB"),
)


@dataclass(frozen=True)
class Timing:
    label: str
    version: str
    step_ms: float
    first_s: float
    peak_mb: float


@dataclass(frozen=True)
class Race:
    workload: str
    timings: list[Timing]
    gflop: float
    peak_gflops: float  # 0 where it is not known.

    def timing(self, label: str) -> Timing:
        return next(t for t in self.timings if t.label == label)

    def peers(self) -> list[Timing]:
        return [t for t in self.timings if t.label not in OURS]

    def fastest_peer(self) -> Timing:
        return min(self.peers(), key=lambda t: t.step_ms)

    def speed(self, t: Timing) -> float:
        return self.fastest_peer().step_ms / t.step_ms

    def share_of_peak(self, t: Timing) -> str:
        gflops = self.gflop / (t.step_ms / 1e3)
        return f"{gflops / self.peak_gflops:.0%}" if self.peak_gflops else "?"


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


def table(race: Race) -> str:
    def row(t: Timing) -> tuple[str, ...]:
        step, first, memory = f"{t.step_ms:.4g}", f"{t.first_s:.3f}", f"{t.peak_mb:.0f}"
        speed = f"{race.speed(t):.2f}x"
        return t.label, t.version, step, speed, race.share_of_peak(t), first, memory

    return (
        f"{markdown([HEADINGS, *map(row, race.timings)])}\n"
        f"Speed is relative to the fastest peer: {race.fastest_peer().label}. "
        f"The measured FMA peak is {race.peak_gflops:.0f} GFLOP/s."
    )


def summary_row(race: Race) -> tuple[str, ...]:
    ours, fastest = race.timing(COTAN), race.fastest_peer()
    return (
        f"`{race.workload}`",
        f"{ours.step_ms:.4g}",
        f"{fastest.step_ms:.4g}, {'JAX' if 'jax' in fastest.label else 'PyTorch'}",
        f"{race.speed(ours):.2f}x",
        race.share_of_peak(ours),
        f"{race.timing(ONE_THREAD).step_ms / ours.step_ms:.2f}x",
        f"{ours.first_s:.3f}",
        f"{ours.peak_mb:.0f}",
        f"{min(t.peak_mb for t in race.peers()):.0f}",
    )


def summary(races: list[Race]) -> str:
    mean = statistics.geometric_mean(race.speed(race.timing(COTAN)) for race in races)
    rows = markdown([SUMMARY_HEADINGS, *map(summary_row, races)])
    return f"{rows}\nThe geometric mean of the ratios is {mean:.2f}."


def probe_table(ours: dict[str, float], theirs: dict[str, float]) -> str:
    def row(label: str) -> tuple[str, ...]:
        mine, peer = ours[label], theirs.get(label)
        beside = (f"{peer:.3g}", f"{peer / mine:.2f}x") if peer else ("", "")
        return label, f"{mine:.3g}", *beside

    return markdown([("", COTAN, "PyTorch", "Ratio"), *map(row, ours)])


def recommender_table(best: dict[str, Any], cache_percent: int) -> str:
    def row(label: str, figures: Any) -> tuple[str, ...]:  # noqa: ANN401
        speed = best[SPARSE_PEER]["step_ms"] / figures["step_ms"]
        step, memory = f"{figures['step_ms']:.4g}", f"{figures['peak_mb']:.0f}"
        return label, figures["version"], step, f"{speed:.2f}x", memory

    headings = "", "Version", "Step, ms", "Speed", "Memory, MB"
    cached = best[CACHED]
    rows = cached["hits"] + cached["misses"]
    return (
        f"{markdown([headings, *(row(*each) for each in best.items())])}\n"
        f"A cache of {cache_percent}% of the rows keeps "
        f"{best[COTAN]['step_ms'] / cached['step_ms']:.0%} of the speed. A step uses {rows:.0f} "
        f"distinct rows, of which {cached['hits'] / rows:.0%} are hits. It reads "
        f"{cached['read_mb']:.1f} MB into the cache, and writes {cached['written_mb']:.1f} MB back."
    )
