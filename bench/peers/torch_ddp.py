"""Time a workload's step under DistributedDataParallel on Gloo, with one thread a process."""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from bench.peers import timing
from bench.peers.torch_step import build, eager_step


def mean_of_all(own: float) -> float:
    total = torch.tensor(own, dtype=torch.float64)
    distributed.all_reduce(total)
    return float(total.item() / distributed.get_world_size())


def train(rank: int, args: argparse.Namespace, meeting_place: str) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    distributed.init_process_group("gloo", meeting_place, rank=rank, world_size=args.ranks)
    whole = build(args.workload)
    model = DistributedDataParallel(whole.model, gradient_as_bucket_view=True)
    inputs, targets = (each.chunk(args.ranks)[rank] for each in (whole.inputs, whole.targets))
    share = replace(whole, model=model, inputs=inputs, targets=targets)
    loss = torch.compile(whole.loss) if args.compile else whole.loss
    step = eager_step(share, loss, args.learning_rate)
    if args.check:
        result: object = {"losses": [mean_of_all(step()) for _ in range(timing.CHECK_STEPS)]}
    else:
        result = timing.figures(torch.__version__, step, args.seconds, mean_of_all)
    if rank == 0:
        print(json.dumps(result), flush=True)
    # Now and then a rank hangs as Gloo shuts down, so none does that.
    distributed.barrier()
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=3, help="how long to time the step")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--learning-rate", type=float, default=timing.LEARNING_RATE)
    parser.add_argument("--check", action="store_true", help="print ten steps' losses")
    args = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (args, (Path(folder) / "store").as_uri()), args.ranks)


if __name__ == "__main__":
    main()
