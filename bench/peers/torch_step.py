"""Time a workload's training step in PyTorch, and print one line of JSON."""

import functools
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import torch._inductor
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from bench.peers import timing
from bench.peers.timing import BETA1, BETA2, CHECK_STEPS, EPSILON, WEIGHT_DECAY
from bench.peers.torch_models import WORKLOADS, Loss, Model, Workload
from bench.peers.torch_published import PUBLISHED, export

Step = Callable[[], float]

IMAGE_AXES = 4


def in_bf16(loss: Loss) -> Loss:
    def mixed(model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return loss(model, inputs, targets)

    return mixed


def eager_step(w: Workload, loss: Loss, rate: float) -> Step:
    optimizer = torch.optim.AdamW(
        w.model.parameters(), rate, (BETA1, BETA2), EPSILON, WEIGHT_DECAY, fused=True
    )

    def step() -> float:
        optimizer.zero_grad()
        value = loss(w.model, w.inputs, w.targets)
        value.backward()
        optimizer.step()
        return float(value.item())

    return step


def compiled_step(w: Workload, loss: Loss, rate: float) -> Step:
    """The usual way: the model is compiled, and the optimizer is PyTorch's fused kernel."""
    return eager_step(w, torch.compile(loss), rate)


def cotan_backend_step(w: Workload, loss: Loss, rate: float) -> Step:
    """The same with Cotan's back end. An operator that falls back is an error."""
    import cotan.torch

    warnings.simplefilter("error", cotan.torch.FallbackWarning)
    return eager_step(w, torch.compile(loss, backend=cotan.torch.backend), rate)


def cotan_whole_step(w: Workload, loss: Loss, rate: float) -> Step:
    import cotan.torch

    optimizer = torch.optim.AdamW(w.model.parameters(), rate, (BETA1, BETA2), EPSILON, WEIGHT_DECAY)
    step = cotan.torch.TrainingStep(w.model, loss, optimizer)
    return lambda: float(step(w.inputs, w.targets).item())


def graphed_step(w: Workload, loss: Loss, rate: float) -> Step:
    """The whole step as one CUDA graph, the optimizer included."""
    settings = rate, (BETA1, BETA2), EPSILON, WEIGHT_DECAY
    optimizer = torch.optim.AdamW(w.model.parameters(), *settings, fused=True, capturable=True)
    graph = torch.cuda.CUDAGraph()

    def train() -> Tensor:
        optimizer.zero_grad()
        w.inputs.grad = None
        value = loss(w.model, w.inputs, w.targets)
        value.backward()
        optimizer.step()
        return value.detach()

    @functools.cache
    def captured() -> Tensor:
        """Nothing may be set up during a capture, so a few steps come first, on the same stream."""
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                train()
        with torch.cuda.graph(graph, stream=stream):
            return train()

    def step() -> float:
        value = captured()
        graph.replay()
        return float(value.item())

    return step


def compiled_graphed_step(w: Workload, loss: Loss, rate: float) -> Step:
    return graphed_step(w, torch.compile(loss), rate)


def adamw(p: Tensor, g: Tensor, m: Tensor, v: Tensor, powers: list[Tensor], rate: float) -> None:
    """`powers` are the betas to the step's number. Inductor would redo a pow for each element."""
    m.copy_(BETA1 * m + (1 - BETA1) * g)
    v.copy_(BETA2 * v + (1 - BETA2) * g * g)
    step_size, scale = rate / (1 - powers[0]), (1 - powers[1]).rsqrt()
    p.copy_(p * (1 - rate * WEIGHT_DECAY) - step_size * m / (v.sqrt() * scale + EPSILON))


def compile_graph(function: Callable[..., Tensor], *arguments: object) -> Step:
    """Records `function` with its backward pass, and hands it straight to Inductor.

    Unlike torch.compile, that leaves no guards to check and no Python between the kernels.
    """
    graph = make_fx(function, tracing_mode="fake")(*arguments)
    # From here on it takes and returns flat lists.
    graph.graph.set_codegen(torch.fx.graph.CodeGen())
    graph.recompile()
    leaves = [leaf.detach() for leaf in tree_leaves(arguments)]
    compiled = torch._inductor.compile(graph, leaves, options={"cpp_wrapper": True})
    return lambda: float(compiled(*leaves)[0].item())


def whole_step(w: Workload, loss: Loss, rate: float) -> Step:
    """Forward, backward and AdamW as one compiled graph."""

    def train(
        parameters: dict[str, Tensor],
        buffers: dict[str, Tensor],
        moments: list[tuple[Tensor, Tensor]],
        powers: list[Tensor],
        batch: tuple[Tensor, Tensor],
    ) -> Tensor:
        value = loss(lambda x: torch.func.functional_call(w.model, parameters | buffers, x), *batch)
        gradients = torch.autograd.grad(value, list(parameters.values()))
        with torch.no_grad():
            powers[0].mul_(BETA1)
            powers[1].mul_(BETA2)
            for p, g, (m, v) in zip(parameters.values(), gradients, moments, strict=True):
                adamw(p, g, m, v, powers, rate)
        return value.detach()

    @functools.cache
    def compiled() -> Step:
        """Put off until the first step, whose time it belongs to."""
        parameters, buffers = dict(w.model.named_parameters()), dict(w.model.named_buffers())
        moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters.values()]
        powers = [torch.ones(()), torch.ones(())]
        return compile_graph(train, parameters, buffers, moments, powers, (w.inputs, w.targets))

    def step() -> float:
        return compiled()()

    return step


def cotan_layout(tensor: Tensor, module: nn.Module) -> Tensor:
    """Cotan's weights have their outputs last, after any window and the inputs."""
    if isinstance(module, nn.Conv2d):
        return tensor.permute(2, 3, 1, 0)
    return tensor.t() if isinstance(module, nn.Linear) else tensor


def cotan_order(w: Workload) -> Iterator[Tensor]:
    """The parameters and then the batch, each in the layout that Cotan keeps it in."""
    for module in w.model.modules():
        for parameter in module.parameters(recurse=False):
            yield cotan_layout(parameter, module)
    yield w.inputs.permute(0, 2, 3, 1) if w.inputs.dim() == IMAGE_AXES else w.inputs
    yield w.targets


MODES = {
    "eager": eager_step,
    "compile": compiled_step,
    "compile-step": whole_step,
    "cotan": cotan_backend_step,
    "cotan-step": cotan_whole_step,
    "graph": graphed_step,
    "compile-graph": compiled_graphed_step,
}


def build(name: str) -> Workload:
    torch.manual_seed(0)
    return (WORKLOADS | PUBLISHED)[name]()


def on_gpu(w: Workload) -> Workload:
    """With the fastest convolutions that keep f32, where cuDNN's default is TF32."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    inputs = w.inputs.detach().cuda().requires_grad_(w.inputs.requires_grad)
    return Workload(w.model.cuda(), inputs, w.targets.cuda(), w.loss)


def write_state(w: Workload, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(tensor.detach().numpy().tobytes() for tensor in cotan_order(w))


def main() -> None:
    parser = timing.make_parser(__doc__)
    parser.add_argument("--mode", choices=list(MODES), default="eager")
    parser.add_argument("--bf16", action="store_true", help="use mixed precision")
    parser.add_argument("--cuda", action="store_true", help="run on the GPU")
    parser.add_argument("--learning-rate", type=float, default=timing.LEARNING_RATE)
    parser.add_argument(
        "--check", type=Path, help="write the model into this folder, and print ten steps' losses"
    )
    args = parser.parse_args()

    torch.set_flush_denormal(True)
    torch.set_default_dtype(torch.float64 if args.f64 else torch.float32)
    w = build(args.workload)
    if args.check and args.workload in WORKLOADS:
        write_state(w, args.check / "state")
    elif args.check:
        export(build(args.workload), args.check)
    if args.cuda:
        w = on_gpu(w)
    step = MODES[args.mode](w, in_bf16(w.loss) if args.bf16 else w.loss, args.learning_rate)
    if args.check:
        losses = [step() for _ in range(CHECK_STEPS)]
        print(json.dumps({"workload": args.workload, "losses": losses}))
    else:
        timing.measure(args.workload, torch.__version__, step, args.seconds)


if __name__ == "__main__":
    main()
