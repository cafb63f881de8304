"""Time data-parallel training on MPI ranks of one thread, beside PyTorch's DistributedDataParallel.

The global batch is that of one process. Contenders take turns, and the best round of each counts.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from bench.report import hardware, markdown
from bench.run import CHECK_RATE, TORCH, BenchError, Command, best_rounds, compare_losses, run_json

Figures = dict[str, float]

# Their batches split evenly, and have no statistics, which DistributedDataParallel would not share.
WORKLOADS = ("gpt", "gpt82m", "mlp")
SHARDED = ("nothing", "state", "parameters")
DDP = ("-m", "bench.peers.torch_ddp")
ALONE = "Cotan, 1 process"


def on_ranks(name: str, sharded: str, args: argparse.Namespace) -> Command:
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", str(args.ranks)]
    return [*launcher, args.build / "cotan-bench-mpi", name, sharded]


def ddp(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Command]:
    cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR", folder / "inductor")
    python = ["env", f"TORCHINDUCTOR_CACHE_DIR={cache}", args.python]
    eager = [*python, *DDP, name, "--ranks", str(args.ranks)]
    return {"PyTorch DDP, eager": eager, "PyTorch DDP, torch.compile": [*eager, "--compile"]}


def check(name: str, folder: Path, args: argparse.Namespace) -> str:
    """Every contender on several ranks must give the losses of PyTorch in one process."""
    rate = ["--learning-rate", CHECK_RATE]
    expected = run_json([args.python, *TORCH, name, *rate, "--check", folder])["losses"]
    commands = [[*on_ranks(name, each, args), CHECK_RATE, folder / "state"] for each in SHARDED]
    commands += [[*peer, *rate, "--check"] for peer in ddp(name, folder, args).values()]
    difference = max(compare_losses(run_json(each)["losses"], expected) for each in commands)
    return (
        f"From the same weights, {len(expected)} steps on {args.ranks} ranks give the losses of "
        f"one PyTorch process, within a relative {difference:.0e}."
    )


def contenders_for(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Command]:
    seconds = ["--seconds", str(args.seconds)]
    contenders: dict[str, Command] = {
        ALONE: ["env", "OMP_NUM_THREADS=1", args.build / "cotan-bench", name, *seconds]
    }
    for each in SHARDED:
        contenders[f"Cotan, {each} sharded"] = [*on_ranks(name, each, args), str(args.seconds)]
    return contenders | {
        label: [*peer, *seconds] for label, peer in ddp(name, folder, args).items()
    }


def table(best: dict[str, Figures]) -> str:
    def row(label: str, figures: Figures) -> tuple[str, ...]:
        speed = best[ALONE]["step_ms"] / figures["step_ms"]
        memory = (figures.get(key) for key in ("peak_mb", "held_mb", "predicted_mb"))
        cells = (f"{megabytes:.0f}" if megabytes else "" for megabytes in memory)
        return label, f"{figures['step_ms']:.4g}", f"{speed:.2f}x", *cells

    headings = "", "Step, ms", "Speed", "Resident, MB", "Held, MB", "Predicted, MB"
    return markdown([headings, *(row(*each) for each in best.items())])


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench-parallel", description=__doc__)
    parser.add_argument("name", nargs="?", choices=WORKLOADS, default="gpt")
    parser.add_argument("--ranks", type=int, choices=(2, 4), default=2, help="the default is 2")
    parser.add_argument("--rounds", type=int, default=3, help="the default is 3")
    parser.add_argument("--seconds", type=float, default=3, help="of each timing; the default is 3")
    parser.add_argument("--build", type=Path, default="build", help="the folder with cotan-bench")
    parser.add_argument(
        "--python", type=Path, default="build-peers/bin/python", help="one that has torch"
    )
    args = parser.parse_args(argv)
    if args.rounds < 1 or not args.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse_arguments(argv)
    print(f"{hardware()}. Rounds: {args.rounds}, of which the best counts.", flush=True)
    try:
        with tempfile.TemporaryDirectory() as folder:
            checked = check(args.name, Path(folder), args)
            best = best_rounds(contenders_for(args.name, Path(folder), args), args.rounds)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    print(f"\n## {args.name} on {args.ranks} ranks of one thread\n\n{table(best)}\n{checked}")
    print("Memory is a rank's peak: resident in its process, and held by its context in a step.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
