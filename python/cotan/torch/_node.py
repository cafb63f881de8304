"""A function of Cotan's as one node on PyTorch's tape.

Cotan's own tape splits the function in two, and holds what the backward half reads. A backward
pass that is itself recorded is another such node, of the function's vjp, which gives every order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from .. import _core
from .._errors import Error
from .._function import Function
from .._tensor import Tensor
from ._exchange import Order, borrow, hand_over

Body: TypeAlias = Callable[..., Sequence[Tensor]]
Positions: TypeAlias = tuple[int, ...]


def _address(x: Tensor) -> int | None:
    """While tracing, only a constant has one."""
    try:
        return _core.address(x)
    except Error:
        return None


@dataclass(frozen=True)
class _Split:
    """What Cotan's tape makes of a function, for one set of inputs that need a gradient."""

    recorded: set[int]  # The outputs that have a gradient other than zero.
    read_inputs: list[int]
    read_outputs: set[int]

    @staticmethod
    def of(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> "_Split":
        recorded = {i for i, y in enumerate(outputs) if _core.recorded_by(y)}
        saved = _core.saved_by(outputs[min(recorded)]) if recorded else ()
        read = {_core.address(x) for x in saved}
        return _Split(
            recorded,
            [i for i, x in enumerate(inputs) if _core.address(x) in read],
            {i for i, y in enumerate(outputs) if _core.address(y) in read},
        )


class Compiled:
    """A function from PyTorch's tensors to new ones, which share memory with nothing.

    The body works on tensors as they lie in memory, in the given orders. `sources` has the inputs
    that each output's gradient reaches, and is empty for one that requires no gradient.
    """

    def __init__(
        self,
        body: Body,
        input_orders: Sequence[Order],
        output_orders: Sequence[Order],
        sources: Sequence[frozenset[int]],
    ) -> None:
        constants: set[int] = set()

        # It must not refer to self, since Python's collector cannot see the library's reference.
        def traced(*inputs: Tensor) -> tuple[Tensor, ...]:
            outputs = tuple(body(*inputs))
            constants.update(i for i, y in enumerate(outputs) if _address(y) is not None)
            return outputs

        self.function = _core.jit(_core.function(traced, len(input_orders), "the graph"), None)
        self.input_orders, self.output_orders, self.sources = input_orders, output_orders, sources
        self.without_gradient = [i for i, inputs in enumerate(sources) if not inputs]
        self.splits: dict[tuple[bool, ...], _Split] = {}
        self._constants = constants
        self._vjps: dict[tuple[Positions, Positions], Compiled] = {}

    def __call__(self, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        if torch.is_grad_enabled() and any(self.sources):
            return tuple(CotanGraph.apply(self, *inputs))
        return self.hand_over(_core.call(self.function, self.borrow(inputs)), set())

    def borrow(self, inputs: Sequence[torch.Tensor]) -> list[Tensor]:
        return list(map(borrow, inputs, self.input_orders))

    def hand_over(self, outputs: Sequence[Tensor], still_read: set[int]) -> list[torch.Tensor]:
        results = list(map(hand_over, outputs, self.output_orders))
        for i in still_read | self._constants:
            results[i] = results[i].clone()
        return results

    def vjp(self, given: Positions, wanted: Positions) -> "Compiled":
        """(inputs..., the cotangents of the given outputs...) -> the wanted inputs' gradients"""
        if (given, wanted) not in self._vjps:
            orders = [*self.input_orders, *(self.output_orders[i] for i in given)]
            self._vjps[given, wanted] = Compiled(
                _vjp_body(self.function, given, wanted),
                orders,
                [self.input_orders[i] for i in wanted],
                [frozenset(range(len(orders)))] * len(wanted),
            )
        return self._vjps[given, wanted]


def _vjp_body(function: Function, given: Positions, wanted: Positions) -> Body:
    def body(*args: Tensor) -> Sequence[Tensor]:
        inputs, cotangents = args[: -len(given)], args[-len(given) :]

        def of_wanted(varied: Sequence[Tensor]) -> list[Tensor]:
            changed = dict(zip(wanted, varied, strict=True))
            outputs = function(*(changed.get(i, x) for i, x in enumerate(inputs)))
            return [outputs[i] for i in given]

        vjp = _core.vjp(_core.function(of_wanted, 1, "the graph"), None)
        return list(vjp([inputs[i] for i in wanted], list(cotangents))[1])

    return body


def _is_awaited(node: object) -> bool:
    """Whether the running pass has a use for what flows into a node of PyTorch's."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # It is a leaf that torch.autograd.grad was asked about.
        return True


def _wanted(ctx: Any, given: Positions) -> Positions:
    reached = frozenset().union(*(ctx.compiled.sources[i] for i in given))
    edges = ctx.next_functions
    return tuple(i for i in ctx.watched if i in reached and _is_awaited(edges[i][0]))


def _check_unchanged(ctx: Any) -> None:
    for x, version in ctx.versions:
        if x._version != version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: an input of a graph that Cotan compiled, {x.dtype}"
                f"{list(x.shape)}, is at version {x._version}; expected version {version}"
            )


def _gradients(
    ctx: Any, cotangents: dict[int, torch.Tensor], wanted: Positions
) -> Sequence[torch.Tensor]:
    compiled = ctx.compiled
    # A recorded pass must start from the inputs, since nothing else has a history in PyTorch.
    if torch.is_grad_enabled() or ctx.split.recorded.isdisjoint(cotangents):
        vjp = compiled.vjp(tuple(cotangents), wanted)
        return list(vjp([*ctx.saved_tensors, *cotangents.values()]))
    _check_unchanged(ctx)
    inputs, outputs = ctx.tape
    seeds = [borrow(dy, compiled.output_orders[i]) for i, dy in cotangents.items()]
    gradients = _core.gradients(
        [outputs[i] for i in cotangents],
        [inputs[i] for i in wanted],
        {"cotangent": seeds, "keep": True},
    )
    return [hand_over(dx, compiled.input_orders[i]) for i, dx in zip(wanted, gradients)]  # noqa: B905


class CotanGraph(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compiled: Compiled, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        needs = ctx.needs_input_grad[1:]
        held = [x.detach() for x in tensors]
        inputs = compiled.borrow(held)
        ctx.watched = [i for i, is_needed in enumerate(needs) if is_needed]
        for i, x in zip(ctx.watched, _core.watch([inputs[i] for i in ctx.watched]), strict=True):
            inputs[i] = x
        was_recording = _core.record(True)
        try:
            outputs = _core.call(compiled.function, inputs)
        finally:
            _core.record(was_recording)
        if needs not in compiled.splits:
            compiled.splits[needs] = _Split.of(inputs, outputs)

        ctx.compiled, ctx.split, ctx.tape = compiled, compiled.splits[needs], (inputs, outputs)
        ctx.versions = [(held[i], held[i]._version) for i in ctx.split.read_inputs]
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        # A recorded tensor would keep Cotan's tape alive for as long as its memory is in use.
        bare = list(map(_core.stop_gradient, outputs))
        results = compiled.hand_over(bare, ctx.split.read_outputs)
        ctx.mark_non_differentiable(*[results[i] for i in compiled.without_gradient])
        return tuple(results)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *given: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        if ctx.tape is None:
            raise RuntimeError(
                "Trying to backward through the graph a second time; pass retain_graph=True to the "
                "first backward pass"
            )
        cotangents = {
            i: torch.zeros_like(dy) if dy._is_zerotensor() else dy.to_dense()
            for i, dy in enumerate(given)
            if dy is not None
        }
        wanted = _wanted(ctx, tuple(cotangents))
        results: list[torch.Tensor | None] = [None] * len(ctx.needs_input_grad)
        for i, dx in zip(
            wanted, _gradients(ctx, cotangents, wanted) if wanted else (), strict=True
        ):
            results[1 + i] = dx
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.tape = ctx.versions = None
        return tuple(results)
