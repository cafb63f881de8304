"""Times a workload's exported step, built for this machine, beside the library on one thread."""

import os
import subprocess
from pathlib import Path

WORKLOAD = "mlp"
FLAGS = ("-O3", "-march=native")

# It takes the state, the workspace and the batch from the example that the export comes with.
TIMER = r"""
#define main run_example
#include "main.c"
#undef main
#include <stdlib.h>
#include <time.h>

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    static double times[1 << 20];
    size_t count = 0;
    if (argc != 2 || run_example(1, argv)) return 1;
    for (double total = 0; total < atof(argv[1]) && count < 1 << 20; total += times[count++]) {
        double start = now();
        if (model_run(&state, workspace, in_0, in_1, out_0)) return 1;
        times[count] = now() - start;
    }
    qsort(times, count, sizeof *times, by_size);
    printf("{\"step_ms\": %.5f}\n", 1e3 * times[count / 2]);
}
"""


def build(bench: Path, folder: Path, workload: str = WORKLOAD) -> Path:
    """Gives a program that takes the seconds to run for, and ends with a line of JSON."""
    subprocess.run([bench, workload, "--export", folder], check=True)
    (folder / "timer.c").write_text(TIMER)
    sources = "timer.c", "model.c", "model_weights.c"
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, *FLAGS, *sources, "-lm", "-o", "timer"], cwd=folder, check=True)
    return folder / "timer"


def export_table(library_ms: float, exported_ms: float) -> str:
    return (
        f"| `{WORKLOAD}` on one thread | ms a step | Share of the library's speed |\n"
        "|---|---:|---:|\n"
        f"| The library | {library_ms:.3g} | |\n"
        f"| Exported, `{' '.join(FLAGS)}` | {exported_ms:.3g} | {library_ms / exported_ms:.0%} |"
    )
