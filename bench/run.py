"""Time training steps in Cotan, PyTorch and JAX, and compare them.

A machine's speed drifts, so the contenders take turns for several rounds, each in a fresh process,
and each one's best round counts. Only the ratios from one run mean anything.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.report import COTAN, Timing, hardware, probe_table, table

Command = Sequence[str | Path]

# The floating-point work in one step's products and convolutions, in billions.
GFLOP = {
    "tiny": 0.00024,
    "mlp": 0.41,
    "rnn": 0.47,
    "pinn": 0.15,
    "resnet": 15.7,
    "gpt": 21,
    "gpt82m": 250,
}

TORCH, JAX = ("-m", "bench.peers.torch_step"), ("-m", "bench.peers.jax_step")
PEERS = {
    "PyTorch eager": TORCH,
    "torch.compile": (*TORCH, "--mode", "compile"),
    "torch.compile, whole step": (*TORCH, "--mode", "compile-step"),
    "jax.jit": JAX,
    "jax.jit, flat state": (*JAX, "--flat"),
}

CHECK_RATE = "3e-4"
# Relative to the loss. Adam's first steps magnify the rounding of gradients that are near zero.
TOLERANCE = 1e-3
# The least change of the loss over the check that would show a wrong update.
LEAST_MOVEMENT = 20 * TOLERANCE


class BenchError(Exception):
    pass


def run_json(command: Command) -> Any:  # noqa: ANN401
    """The last line that the command prints."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0 or not done.stdout.strip():
        cause = done.stderr.strip()[-2000:] or f"exit status {done.returncode}"
        raise BenchError(f"`{' '.join(map(str, command))}` failed:\n{cause}")
    return json.loads(done.stdout.splitlines()[-1])


def compare_losses(ours: list[float], theirs: list[float]) -> float:
    """The largest relative difference. Raises an error unless the losses agree, and move."""
    if len(ours) != len(theirs):
        raise BenchError(f"Cotan gave {len(ours)} losses and PyTorch {len(theirs)}")
    pairs = list(zip(ours, theirs, strict=True))
    for step, (our, their) in enumerate(pairs, 1):
        if not abs(our - their) < TOLERANCE * abs(their):
            raise BenchError(f"the loss of step {step} is {our} in Cotan, but {their} in PyTorch")
    if not abs(theirs[-1] - theirs[0]) > LEAST_MOVEMENT * abs(theirs[0]):
        raise BenchError(
            f"the loss went only from {theirs[0]} to {theirs[-1]}, which shows nothing"
        )
    return max(abs(our / their - 1) for our, their in pairs)


def check(name: str, cotan: Path, python: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        options = [name, "--learning-rate", CHECK_RATE, "--check", f"{folder}/state"]
        theirs = run_json([python, *TORCH, *options])["losses"]
        ours = run_json([cotan, *options])["losses"]
    difference = compare_losses(ours, theirs)
    return (
        f"From the same weights, {len(ours)} steps take the loss from {ours[0]:.4g} to "
        f"{ours[-1]:.4g}, within a relative {difference:.0e} of PyTorch's."
    )


def race(name: str, contenders: dict[str, Command], rounds: int, seconds: float) -> list[Timing]:
    """Each contender's best round. A peer that cannot run the workload drops out, with a notice."""
    timings: dict[str, list[Timing]] = {label: [] for label in contenders}
    for number in range(1, rounds + 1):
        for label in list(timings):
            try:
                line = run_json([*contenders[label], name, "--seconds", str(seconds)])
            except BenchError as error:
                if label == COTAN:
                    raise
                print(f"{name}: leaving out {label}: {error}", file=sys.stderr)
                del timings[label]
                continue
            figures = line["step_ms"], line["first_s"], line["peak_mb"]
            timings[label].append(Timing(label, line["version"], *figures))
            print(f"{name}, round {number}: {label}, {line['step_ms']:.4g} ms", file=sys.stderr)
    if len(timings) < 2:
        raise BenchError(f"no peer could run {name}")
    return [min(tries, key=lambda timing: timing.step_ms) for tries in timings.values()]


def benchmark(name: str, args: argparse.Namespace) -> str:
    cotan, fma_peak = args.build / "cotan-bench", [args.build / "fma-peak"]
    checked = check(name, cotan, args.python)
    contenders: dict[str, Command] = {COTAN: [cotan]}
    contenders |= {label: [args.python, *arguments] for label, arguments in PEERS.items()}
    peak = run_json(fma_peak)["gflops"]
    timings = race(name, contenders, args.rounds, args.seconds)
    peak = max(peak, run_json(fma_peak)["gflops"])
    failed = [label for label in PEERS if all(timing.label != label for timing in timings)]
    notes = [checked, *(f"{label} failed, and is left out." for label in failed)]
    return "\n".join([f"\n## {name}\n", table(timings, GFLOP[name], peak), *notes])


def probe(name: str, args: argparse.Namespace) -> str:
    """Measures one part of Cotan, beside PyTorch wherever that has the like."""
    commands = [args.build / "cotan-probe"], [args.python, "-m", "bench.peers.torch_probe"]
    best: tuple[dict[str, float], ...] = {}, {}
    for _ in range(args.rounds):
        for command, figures in zip(commands, best, strict=True):
            for label, figure in run_json([*command, name, "--seconds", str(args.seconds)]).items():
                figures[label] = min(figure, figures.get(label, figure))
    return f"\n## {name}\n\n{probe_table(*best)}"


def names_of(program: Path) -> list[str]:
    return subprocess.check_output([program, "--list"], text=True).split()


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="workloads and probes; the default is all"
    )
    parser.add_argument("--rounds", type=int, default=3, help="the default is 3")
    parser.add_argument("--seconds", type=float, default=3, help="of each timing; the default is 3")
    parser.add_argument("--build", type=Path, default="build", help="the folder with cotan-bench")
    parser.add_argument(
        "--python", type=Path, default="build-peers/bin/python", help="one that has torch and jax"
    )
    args = parser.parse_args(argv)
    if args.rounds < 1 or not args.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    args.probes = names_of(args.build / "cotan-probe")
    known = names_of(args.build / "cotan-bench") + args.probes
    for name in args.names:
        if name not in known:
            parser.error(f'Cotan has no workload "{name}"; choose from {", ".join(known)}')
    args.names = args.names or known
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse_arguments(argv)
    print(f"{hardware()}. Rounds: {args.rounds}, of which the best counts.", flush=True)
    try:
        for name in args.names:
            print((probe if name in args.probes else benchmark)(name, args), flush=True)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
