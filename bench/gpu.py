"""Time the workloads on a GPU in full f32, beside PyTorch eager, PyTorch in CUDA graphs, and JAX.

Compiling takes the peers far longer than the timing. So all contenders first run side by side, to
fill their caches, and only then take turns.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.report import COTAN, Race, markdown
from bench.run import (
    CHECK_RATE,
    JAX,
    TORCH,
    BenchError,
    Command,
    agreement,
    compare_losses,
    run_json,
    take_turns,
)

# The least speed over the fastest peer that each should have on an H100.
TARGETS = {"tiny": 2, "mlp": 1, "rnn": 2, "pinn": 2, "resnet": 1, "gpt": 1, "gpt82m": 1}
PEERS = {
    "PyTorch eager": TORCH,
    "PyTorch in a graph": (*TORCH, "--mode", "graph"),
    "torch.compile in a graph": (*TORCH, "--mode", "compile-graph"),
    "jax.jit": JAX,
}
# Each holds its model on the device.
MOST_SIDE_BY_SIDE = 8


def cotan(name: str, args: argparse.Namespace) -> Command:
    return [args.build / "cotan-bench", name, "--device", args.device]


def contenders_for(
    name: str, folder: Path, seconds: float, args: argparse.Namespace
) -> dict[str, Command]:
    settings = [
        "env",
        f"TORCHINDUCTOR_CACHE_DIR={folder / 'inductor'}",
        f"JAX_COMPILATION_CACHE_DIR={folder / 'jax'}",
        "XLA_PYTHON_CLIENT_PREALLOCATE=false",
    ]
    timing = ["--seconds", str(seconds)]
    peers = {
        label: [*settings, args.python, *peer, name, "--cuda", *timing]
        for label, peer in PEERS.items()
    }
    return {COTAN: [*cotan(name, args), *timing], **peers}


def check(name: str, folder: Path, args: argparse.Namespace) -> str:
    """PyTorch's side runs on the CPU, whose sums have a fixed order."""
    (folder := folder / name).mkdir()
    rate = ["--learning-rate", CHECK_RATE]
    theirs = run_json([args.python, *TORCH, name, *rate, "--check", folder])["losses"]
    ours = run_json([*cotan(name, args), *rate, "--check", folder / "state"])["losses"]
    return agreement(ours, compare_losses(ours, theirs))


def check_and_compile(folder: Path, args: argparse.Namespace) -> bool:
    """A peer that fails here does so again when it is timed, and is reported then."""
    with ThreadPoolExecutor(min(MOST_SIDE_BY_SIDE, len(os.sched_getaffinity(0)))) as pool:
        checks = {name: pool.submit(check, name, folder, args) for name in args.names}
        for name in args.names:
            for label, command in contenders_for(name, folder, 0.001, args).items():
                if "compile" in label or "jax" in label:
                    pool.submit(run_json, command)
    for name, done in checks.items():
        print(f"{name}: {done.exception() or done.result()}", flush=True)
    return not any(done.exception() for done in checks.values())


def table(races: list[Race]) -> str:
    def row(race: Race) -> tuple[str, ...]:
        steps = {t.label: f"{t.step_ms:.4g}" for t in race.timings}
        speed, target = race.speed(race.timing(COTAN)), TARGETS[race.workload]
        return (
            f"`{race.workload}`",
            *(steps.get(label, "failed") for label in (COTAN, *PEERS)),
            f"{speed:.2f}x",
            f"{target}x, {'met' if speed >= target else 'missed'}",
        )

    headings = "Step, ms", COTAN, *PEERS, "Over the fastest", "Target"
    return f"Cotan {races[0].timing(COTAN).version}\n\n{markdown([headings, *map(row, races)])}"


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads; the default is all")
    parser.add_argument("--device", default="cuda", help="Cotan's; the peers take their first GPU")
    parser.add_argument("--rounds", type=int, default=1, help="the default is 1")
    parser.add_argument("--seconds", type=float, default=1, help="of each timing; the default is 1")
    parser.add_argument("--build", type=Path, default="build-gpu", help="where cotan-bench is")
    parser.add_argument("--python", default=sys.executable, help="one that has torch and jax")
    args = parser.parse_args(argv)
    args.names = args.names or list(TARGETS)
    if not set(args.names) <= TARGETS.keys():
        parser.error(f"the workloads are {', '.join(TARGETS)}")
    if args.rounds < 1 or not args.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")

    races = []
    with tempfile.TemporaryDirectory() as folder:
        ok = check_and_compile(Path(folder), args)
        for name in args.names:
            contenders = contenders_for(name, Path(folder), args.seconds, args)
            try:
                races.append(Race(name, take_turns(name, contenders, args.rounds), 0, 0))
            except BenchError as error:
                print(f"bench: {error}", file=sys.stderr)
                ok = False
    if races:
        print(f"\n{table(races)}")
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
