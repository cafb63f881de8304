"""PyTorch's side of cotan-probe: the same work under the same labels."""

import json
from collections.abc import Callable

import torch
from torch import Tensor

from bench.peers.timing import Step, make_parser, time_step

CHAIN = 1000
CELLS = 8
ADAMW_PARAMETERS = 1 << 24


def best_seconds(step: Step, seconds: float) -> float:
    best = total = time_step(step)
    while total < seconds:
        taken = time_step(step)
        best, total = min(best, taken), total + taken
    return best


def chain(op: Callable[[Tensor, Tensor], Tensor], x: Tensor, other: Tensor) -> Tensor:
    for _ in range(CHAIN):
        x = op(x, other)
    return x


def eager(seconds: float) -> dict[str, float]:
    mean, one, watched = torch.full((4, 4), 0.25), torch.ones(4, 4), torch.ones(4, 4)
    watched.requires_grad_()
    steps: dict[str, Step] = {
        "add, us": lambda: chain(torch.add, one, mean),
        "matmul, us": lambda: chain(torch.mm, one, mean),
        "add on the tape, us": lambda: chain(torch.add, watched, one),
        "mul and its backward, us": lambda: torch.autograd.grad(
            chain(torch.mul, watched, one), watched, one
        ),
    }
    each = seconds / len(steps)
    return {label: 1e6 / CHAIN * best_seconds(step, each) for label, step in steps.items()}


def binding(seconds: float) -> dict[str, float]:
    weight = torch.full((CELLS, CELLS), 0.1, dtype=torch.float64, requires_grad=True)
    host = torch.ones(3, 2 * CELLS, dtype=torch.float64)
    dense, strided = host[:, :CELLS], host[:, ::2]

    def step(u: Tensor) -> Tensor:
        return torch.add(u, torch.tanh(u @ weight), alpha=0.01)

    def calls(u: Tensor, result: Tensor) -> None:
        with torch.no_grad():
            for _ in range(CHAIN):
                torch.add(u, torch.tanh(u @ weight), alpha=0.01, out=result)

    def both_ways(u: Tensor, cotangent: Tensor) -> None:
        for _ in range(CHAIN):
            torch.autograd.grad(step(u), (u, weight), cotangent)

    steps: dict[str, Step] = {
        "call, us": lambda: calls(dense[0], dense[1]),
        "call on strided arrays, us": lambda: calls(strided[0], strided[1]),
        "forward and backward, us": lambda: both_ways(dense[0].clone().requires_grad_(), dense[2]),
    }
    each = seconds / len(steps)
    return {label: 1e6 / CHAIN * best_seconds(run, each) for label, run in steps.items()}


def adamw(seconds: float) -> dict[str, float]:
    parameter = torch.rand(ADAMW_PARAMETERS, requires_grad=True)
    parameter.grad = torch.rand(ADAMW_PARAMETERS)
    optimizer = torch.optim.AdamW([parameter], fused=True)
    optimizer.step()
    return {"step, ms": 1e3 * best_seconds(optimizer.step, seconds)}


PROBES: dict[str, Callable[[float], dict[str, float]]] = {
    "adamw": adamw,
    "binding": binding,
    "compile": lambda _: {},
    "eager": eager,
    "plan": lambda _: {},
    "recompute": lambda _: {},
    "vmap": lambda _: {},
}


def main() -> None:
    args = make_parser(__doc__).parse_args()
    print(json.dumps(PROBES[args.workload](args.seconds)))


if __name__ == "__main__":
    main()
