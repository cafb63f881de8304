"""Time the steps of `cotan train` on an exported workload, and print one line of JSON."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from bench.peers.timing import CHECK_STEPS, LEARNING_RATE

# The first step compiles, and the second warms up, as in the other contenders.
UNTIMED_STEPS = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cotan", type=Path)
    parser.add_argument("folder", type=Path, help="with model.onnx and data.npz")
    parser.add_argument("--precision")
    args = parser.parse_args()

    command = [args.cotan, "train", args.folder / "model.onnx", "--data", args.folder / "data.npz"]
    command += ["--target", "labels", "--loss", "cross-entropy", "--head", "keep", "--no-shuffle"]
    command += ["--lr", str(LEARNING_RATE), "--steps", str(CHECK_STEPS), "--json"]
    command += ["--out", args.folder / "tuned.onnx"]
    command += ["--precision", args.precision] if args.precision else []
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        return done.returncode

    steps = [json.loads(line) for line in done.stdout.splitlines()]
    result = {
        "version": subprocess.check_output([args.cotan, "--version"], text=True).split()[-1],
        "losses": [step["loss"] for step in steps],
        "first_s": steps[0]["ms"] / 1e3,
        "step_ms": statistics.median(step["ms"] for step in steps[UNTIMED_STEPS:]),
        "peak_mb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,
    }
    print(json.dumps(result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
