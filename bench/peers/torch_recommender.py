"""Time the step of bench/recommender.c in PyTorch, from its file. Prints one line of JSON."""

import argparse
import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import torch
from torch import Tensor, nn

from bench.peers import timing

ROWS, WIDTH, BAGS, BAG_SIZE, BATCHES = 4_000_000, 32, 4096, 26, 128
HEAD = (WIDTH, 128, 64, 1)
CHECK_STEPS, CHECK_BATCHES, CHECK_RATE = 16, 12, 3e-3
EPSILON = 1e-12

Batch = tuple[Tensor, Tensor]


def read(file: BinaryIO, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    tensor = torch.empty(shape, dtype=dtype)
    if file.readinto(tensor.numpy()) != tensor.nbytes:  # type: ignore[attr-defined]
        raise SystemExit(f"{file.name}: too short for this model and its batches")
    return tensor


def read_linear(file: BinaryIO, inputs: int, outputs: int) -> nn.Linear:
    """Cotan's weights have their outputs last."""
    layer = nn.Linear(inputs, outputs)
    layer.load_state_dict(
        {"weight": read(file, (inputs, outputs)).t(), "bias": read(file, (outputs,))}
    )
    return layer


def load(path: Path) -> tuple[nn.Module, nn.Module, list[Batch]]:
    with path.open("rb") as file:
        weight = read(file, (ROWS, WIDTH))
        bags = nn.EmbeddingBag.from_pretrained(weight, freeze=False, mode="sum", sparse=True)
        first, second, last = (read_linear(file, *sizes) for sizes in itertools.pairwise(HEAD))
        batches = [
            (read(file, (BAGS, BAG_SIZE), torch.int64), read(file, (BAGS, 1)))
            for _ in range(BATCHES)
        ]
    return bags, nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last), batches


def trainer(bags: nn.Module, head: nn.Module, rate: float) -> Callable[[Batch], float]:
    optimizers = (
        torch.optim.SparseAdam(bags.parameters(), rate, eps=EPSILON),
        torch.optim.Adam(head.parameters(), rate, eps=EPSILON, fused=True),
    )

    def step(batch: Batch) -> float:
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(head(bags(batch[0])), batch[1])
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        return float(loss.item())

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="from cotan-bench-recommender --write")
    parser.add_argument("--seconds", type=float, default=3, help="how long to time the step")
    parser.add_argument("--check", action="store_true", help="print the first steps' losses")
    args = parser.parse_args()

    torch.set_flush_denormal(True)
    bags, head, batches = load(args.file)
    step = trainer(bags, head, CHECK_RATE if args.check else timing.LEARNING_RATE)
    if args.check:
        losses = [step(batches[i % CHECK_BATCHES]) for i in range(CHECK_STEPS)]
        print(json.dumps({"losses": losses}))
        return
    for batch in batches:
        step(batch)
    turns = itertools.cycle(batches)
    timing.measure("recommender", torch.__version__, lambda: step(next(turns)), args.seconds)


if __name__ == "__main__":
    main()
