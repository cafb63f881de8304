"""Time the two ways from PyTorch into Cotan: the back end for torch.compile beside the default one,
and cotan.torch.TrainingStep beside the same step from C.

Contenders take turns, each in a fresh process, and the best round counts. The first step is that
of the first round, when the default back end's cache is empty.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.report import COTAN, Timing, hardware, markdown
from bench.run import (
    CHECK_RATE,
    TORCH,
    BenchError,
    Command,
    compare_losses,
    run_json,
    take_turns,
)

WORKLOADS = ("tiny", "mlp", "rnn", "pinn", "resnet", "gpt", "gpt82m")
EAGER, DEFAULT, BACKEND, STEP = "eager", "compile", "cotan", "cotan-step"
# It has no double backward.
WITHOUT_DEFAULT = {"pinn"}
HEADINGS = (
    (
        *("Workload", "First step, s", "Default's, s", "Sooner"),
        *("Later steps, ms", "Default's, ms", "Faster", "Eager, ms"),
    ),
    ("Workload", "First step, s", "Later steps, ms", "From C, ms", "Longer by", "That is, µs"),
)


def in_mode(mode: str, name: str, folder: Path, args: argparse.Namespace) -> Command:
    settings = f"PYTHONPATH={args.build / 'python'}", f"TORCHINDUCTOR_CACHE_DIR={folder / 'cache'}"
    return ["env", *settings, args.python, *TORCH, name, "--mode", mode]


def check(name: str, folder: Path, args: argparse.Namespace) -> float:
    def losses(mode: str) -> list[float]:
        options: Command = ["--learning-rate", CHECK_RATE, "--check", folder]
        return list(run_json([*in_mode(mode, name, folder, args), *options])["losses"])

    expected = losses(EAGER)
    return max(compare_losses(losses(mode), expected) for mode in (BACKEND, STEP))


def race(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Timing]:
    modes = [EAGER, *[DEFAULT] * (name not in WITHOUT_DEFAULT), BACKEND, STEP]
    commands = {mode: in_mode(mode, name, folder, args) for mode in modes}
    commands[COTAN] = [args.build / "cotan-bench", name]
    timed: dict[str, Command] = {
        label: [*command, "--seconds", str(args.seconds)] for label, command in commands.items()
    }
    timings = {timing.label: timing for timing in take_turns(name, timed, args.rounds)}
    if missing := timed.keys() - timings.keys():
        raise BenchError(f"{name} failed in the mode {', '.join(sorted(missing))}")
    return timings


def backend_row(name: str, timings: dict[str, Timing]) -> tuple[str, ...]:
    ours, theirs = timings[BACKEND], timings.get(DEFAULT)

    def beside(figure: str, form: str) -> tuple[str, ...]:
        own = getattr(ours, figure)
        if theirs is None:
            return f"{own:{form}}", "", ""
        other = getattr(theirs, figure)
        return f"{own:{form}}", f"{other:{form}}", f"{other / own:.2f}x"

    eager = f"{timings[EAGER].step_ms:.4g}"
    return f"`{name}`", *beside("first_s", ".2f"), *beside("step_ms", ".4g"), eager


def step_row(name: str, timings: dict[str, Timing]) -> tuple[str, ...]:
    ours, from_c = timings[STEP].step_ms, timings[COTAN].step_ms
    excess = f"{ours / from_c - 1:.0%}", f"{1e3 * (ours - from_c):.0f}"
    return f"`{name}`", f"{timings[STEP].first_s:.2f}", f"{ours:.4g}", f"{from_c:.4g}", *excess


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench torch", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads; the default is all")
    parser.add_argument("--rounds", type=int, default=3, help="the default is 3")
    parser.add_argument("--seconds", type=float, default=3, help="of each timing; the default is 3")
    parser.add_argument(
        "--build", type=Path, default="build-gcc", help="one with cotan-bench and the package"
    )
    parser.add_argument(
        "--python", type=Path, default="build-peers/bin/python", help="one that has torch"
    )
    args = parser.parse_args(argv)
    if args.rounds < 1 or not args.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    if unknown := [name for name in args.names if name not in WORKLOADS]:
        parser.error(f'there is no workload "{unknown[0]}"; choose from {", ".join(WORKLOADS)}')
    return args


def main(argv: list[str] | None = None) -> int:
    args = parse_arguments(argv)
    print(f"{hardware()}. Rounds: {args.rounds}, of which the best counts.", flush=True)
    races, difference = {}, 0.0
    try:
        for name in args.names or WORKLOADS:
            with tempfile.TemporaryDirectory() as folder:
                difference = max(difference, check(name, Path(folder), args))
                races[name] = race(name, Path(folder), args)
    except BenchError as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    titles = "The back end", "The whole step"
    for title, headings, row in zip(titles, HEADINGS, (backend_row, step_row), strict=True):
        print(f"\n## {title}\n\n{markdown([headings, *(row(*each) for each in races.items())])}")
    print(
        f"Ten steps in either way give eager PyTorch's losses within a relative {difference:.0e}."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
