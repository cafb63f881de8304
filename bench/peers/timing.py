"""How a peer's step is timed and reported: in the same way as cotan-bench does it."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

Step = Callable[[], object]

LEARNING_RATE = 1e-5
BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 0.01
MIN_STEPS = 5
CHECK_STEPS = 10


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workload")
    parser.add_argument("--f64", action="store_true", help="compute in double precision")
    parser.add_argument("--seconds", type=float, default=3, help="how long to time the step")
    return parser


def time_step(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def peak_megabytes() -> float:
    """Not getrusage, whose peak outlives exec and so may be the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def figures(
    version: str, step: Step, seconds: float, agreed: Callable[[float], float] = float
) -> dict[str, object]:
    """Processes that step together must stop together, so they go by an `agreed` time."""
    first = time_step(step)
    step()
    times: list[float] = []
    total = 0.0
    while total < seconds or len(times) < MIN_STEPS:
        times.append(agreed(time_step(step)))
        total += times[-1]
    return {
        "version": version,
        "first_s": round(first, 5),
        "step_ms": round(1e3 * statistics.median(times), 5),
        "peak_mb": round(peak_megabytes(), 1),
    }


def measure(workload: str, version: str, step: Step, seconds: float) -> None:
    print(json.dumps({"workload": workload} | figures(version, step, seconds)))
