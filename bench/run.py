"""Time training steps in Cotan, PyTorch and JAX, and compare them.

A machine's speed drifts, so the contenders take turns for several rounds, each in a fresh process,
and each one's best round counts. Only the ratios from one run mean anything.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import export
from bench.peers.timing import LEARNING_RATE
from bench.report import (
    CACHED,
    COTAN,
    ONE_THREAD,
    OURS,
    SPARSE_PEER,
    Race,
    Timing,
    hardware,
    probe_table,
    recommender_table,
    summary,
    table,
)

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Workload:
    # The floating-point work in one step's products and direct convolutions, in billions.
    gflop: float
    # Whether PyTorch exports it for `cotan train`. JAX has no such model.
    exported: bool = False


WORKLOADS = {
    "tiny": Workload(0.00024),
    "mlp": Workload(0.41),
    "rnn": Workload(0.47),
    "pinn": Workload(0.15),
    "resnet": Workload(15.7),
    "gpt": Workload(21),
    "gpt82m": Workload(250),
    "mlp-f64": Workload(0.41),
    "pinn-f64": Workload(0.15),
    "distilbert": Workload(536, exported=True),
    "resnet18": Workload(170, exported=True),
    "mobilenetv2": Workload(28.4, exported=True),
}
F64, SWEEP, RECOMMENDER, EXPORT = "-f64", "sweep", "recommender", "export"
CACHE_PERCENT = 5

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


def agreement(ours: list[float], difference: float) -> str:
    return (
        f"From the same weights, {len(ours)} steps take the loss from {ours[0]:.4g} to "
        f"{ours[-1]:.4g}, within a relative {difference:.0e} of PyTorch's."
    )


def peer_options(name: str) -> list[str]:
    return [name.removesuffix(F64), *["--f64"] * name.endswith(F64)]


def cotan_step(name: str, folder: Path, args: argparse.Namespace) -> Command:
    if WORKLOADS[name].exported:
        return [args.python, "-m", "bench.onnx_step", args.build / "cotan", folder]
    return [args.build / "cotan-bench", name, "--seconds", str(args.seconds)]


def check(name: str, folder: Path, args: argparse.Namespace) -> str:
    """PyTorch leaves the model in the folder."""
    exported = WORKLOADS[name].exported
    rate = ["--learning-rate", str(LEARNING_RATE) if exported else CHECK_RATE]
    torch: Command = [args.python, *TORCH, *peer_options(name), *rate, "--check", folder]
    theirs = run_json(torch)["losses"]
    state: Command = [] if exported else [*rate, "--check", folder / "state"]
    ours = run_json([*cotan_step(name, folder, args), *state])["losses"]
    return agreement(ours, compare_losses(ours, theirs))


def contenders_for(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Command]:
    cotan = [*cotan_step(name, folder, args), *["--precision", "bf16"] * args.bf16]
    contenders: dict[str, Command] = {
        COTAN: cotan,
        ONE_THREAD: ["env", "OMP_NUM_THREADS=1", *cotan],
    }
    # Empty at first, so that the first round's first step includes a real compilation.
    cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR", folder / "inductor")
    python = ["env", f"TORCHINDUCTOR_CACHE_DIR={cache}", args.python]
    options = [*peer_options(name), "--seconds", str(args.seconds), *["--bf16"] * args.bf16]
    for label, peer in PEERS.items():
        if peer[: len(TORCH)] == TORCH or not (WORKLOADS[name].exported or args.bf16):
            contenders[label] = [*python, *peer, *options]
    return contenders


def best_of(rounds: list[Timing]) -> Timing:
    """Only the first round has no compiler's cache to draw on."""
    step_ms, peak_mb = min(t.step_ms for t in rounds), min(t.peak_mb for t in rounds)
    return Timing(rounds[0].label, rounds[0].version, step_ms, rounds[0].first_s, peak_mb)


def take_turns(name: str, contenders: dict[str, Command], rounds: int) -> list[Timing]:
    """A peer that cannot run the workload drops out, with a notice."""
    timings: dict[str, list[Timing]] = {label: [] for label in contenders}
    for number in range(1, rounds + 1):
        for label in list(timings):
            try:
                line = run_json(contenders[label])
            except BenchError as error:
                if label in OURS:
                    raise
                print(f"{name}: leaving out {label}: {error}", file=sys.stderr)
                del timings[label]
                continue
            figures = line["step_ms"], line["first_s"], line["peak_mb"]
            timings[label].append(Timing(label, line["version"], *figures))
            print(f"{name}, round {number}: {label}, {line['step_ms']:.4g} ms", file=sys.stderr)
    if timings.keys() <= OURS:
        raise BenchError(f"no peer could run {name}")
    return [best_of(each) for each in timings.values()]


def best_rounds(contenders: dict[str, Command], rounds: int) -> dict[str, Any]:
    """All that each contender printed in its fastest round."""
    results: dict[str, list[Any]] = {label: [] for label in contenders}
    for number in range(1, rounds + 1):
        for label, command in contenders.items():
            results[label].append(figures := run_json(command))
            print(f"round {number}: {label}, {figures['step_ms']:.4g} ms", file=sys.stderr)
    return {label: min(each, key=lambda f: f["step_ms"]) for label, each in results.items()}


def benchmark(name: str, args: argparse.Namespace) -> Race:
    fma_peak = [args.build / "fma-peak"]
    with tempfile.TemporaryDirectory() as folder:
        checked = check(name, Path(folder), args)
        contenders = contenders_for(name, Path(folder), args)
        peak = run_json(fma_peak)["gflops"]
        timings = take_turns(name, contenders, args.rounds)
    peak = max(peak, run_json(fma_peak)["gflops"]) / (2 if name.endswith(F64) else 1)
    race = Race(name, timings, WORKLOADS[name].gflop, peak)
    failed = [label for label in contenders if all(timing.label != label for timing in timings)]
    notes = [checked, *(f"{label} failed, and is left out." for label in failed)]
    print(f"\n## {name}\n", table(race), *notes, sep="\n", flush=True)
    return race


def check_recommender(contenders: dict[str, Command], data: Path) -> str:
    """Cotan leaves the model and the batches in the file."""
    ours = run_json([*contenders[COTAN], "--check", "--write", data])["losses"]
    cached = run_json([*contenders[CACHED], "--check"])["losses"]
    if cached != ours:
        raise BenchError(f"the losses are {cached} with a cache, but {ours} without")
    difference = compare_losses(ours, run_json([*contenders[SPARSE_PEER], "--check"])["losses"])
    return f"{agreement(ours, difference)} With the cache they are the very same."


def recommender(args: argparse.Namespace) -> None:
    """A row-sparse step, with and without a cache. It is no part of the summary."""
    ours = [args.build / "cotan-bench-recommender", "--seconds", str(args.seconds)]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data"
        peer = ["-m", "bench.peers.torch_recommender", "--seconds", str(args.seconds)]
        contenders: dict[str, Command] = {
            COTAN: ours,
            CACHED: [*ours, "--cache", str(CACHE_PERCENT)],
            SPARSE_PEER: [args.python, *peer, data],
        }
        checked = check_recommender(contenders, data)
        best = best_rounds(contenders, args.rounds)
    print(
        f"\n## {RECOMMENDER}\n",
        recommender_table(best, CACHE_PERCENT),
        checked,
        sep="\n",
        flush=True,
    )


def exported_step(args: argparse.Namespace) -> None:
    bench, seconds = args.build.resolve() / "cotan-bench", str(args.seconds)
    with tempfile.TemporaryDirectory() as folder:
        contenders: dict[str, Command] = {
            ONE_THREAD: ["env", "OMP_NUM_THREADS=1", bench, export.WORKLOAD, "--seconds", seconds],
            EXPORT: [export.build(bench, Path(folder)), seconds],
        }
        best = best_rounds(contenders, args.rounds)
    times = best[ONE_THREAD]["step_ms"], best[EXPORT]["step_ms"]
    print(f"\n## {EXPORT}\n\n{export.export_table(*times)}", flush=True)


def sweep(args: argparse.Namespace) -> None:
    program = args.build / "cotan-sweep"
    if not program.exists():
        raise BenchError("the sweep needs micromamba, to install oneDNN and OpenBLAS")
    print(f"\n## {SWEEP}\n", flush=True)
    if subprocess.run([program, str(args.seconds / 3)], check=False).returncode != 0:
        raise BenchError("the sweep failed")


def probe(name: str, args: argparse.Namespace) -> None:
    """Measures one part of Cotan, beside PyTorch wherever that has the like."""
    commands = [args.build / "cotan-probe"], [args.python, "-m", "bench.peers.torch_probe"]
    best: tuple[dict[str, float], ...] = {}, {}
    for _ in range(args.rounds):
        for command, figures in zip(commands, best, strict=True):
            for label, figure in run_json([*command, name, "--seconds", str(args.seconds)]).items():
                figures[label] = min(figure, figures.get(label, figure))
    print(f"\n## {name}\n\n{probe_table(*best)}", flush=True)


def names_of(program: Path) -> list[str]:
    return subprocess.check_output([program, "--list"], text=True).split()


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="workloads, probes or sweep; the default is all"
    )
    parser.add_argument("--rounds", type=int, default=3, help="the default is 3")
    parser.add_argument("--seconds", type=float, default=3, help="of each timing; the default is 3")
    parser.add_argument("--bf16", action="store_true", help="time mixed precision, beside autocast")
    parser.add_argument("--build", type=Path, default="build", help="the folder with cotan-bench")
    parser.add_argument(
        "--python", type=Path, default="build-peers/bin/python", help="one that has torch and jax"
    )
    args = parser.parse_args(argv)
    if args.rounds < 1 or not args.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    args.probes = names_of(args.build / "cotan-probe")
    known = [*WORKLOADS, RECOMMENDER, EXPORT, *args.probes, SWEEP]
    for name in args.names:
        if name not in known:
            parser.error(f'Cotan has no workload "{name}"; choose from {", ".join(known)}')
    args.names = args.names or known
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse_arguments(argv)
    print(f"{hardware()}. Rounds: {args.rounds}, of which the best counts.", flush=True)
    try:
        races = [benchmark(name, args) for name in args.names if name in WORKLOADS]
        if races:
            print(f"\n## Summary\n\n{summary(races)}", flush=True)
        if RECOMMENDER in args.names:
            recommender(args)
        if EXPORT in args.names:
            exported_step(args)
        for name in args.names:
            if name in args.probes:
                probe(name, args)
        if SWEEP in args.names:
            sweep(args)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
