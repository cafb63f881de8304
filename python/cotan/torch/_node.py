"""A function of Cotan's as one node on PyTorch's tape.

Cotan's own tape splits the function in two, and holds what the backward half reads. A backward
pass that is itself recorded is another such node, of the function's vjp, which gives every order.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from .. import _core
from .._errors import Error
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
    that each output's gradient reaches, and is empty for one that requires no gradient. Without it,
    an output requires one unless Cotan finds that it would be zero.
    """

    def __init__(
        self,
        body: Body,
        input_orders: Sequence[Order],
        output_orders: Sequence[Order],
        sources: Sequence[frozenset[int]] | None = None,
    ) -> None:
        constants: set[int] = set()

        # It must not refer to self, since Python's collector cannot see the library's reference.
        def traced(*inputs: Tensor) -> tuple[Tensor, ...]:
            outputs = tuple(body(*inputs))
            constants.update(i for i, y in enumerate(outputs) if _address(y) is not None)
            return outputs

        self.function = _core.jit(_core.function(traced, len(input_orders), "the graph"), None)
        self.input_orders, self.output_orders = input_orders, output_orders
        self.sources = sources or [frozenset(range(len(input_orders)))] * len(output_orders)
        self._body, self._has_sources = body, sources is not None
        self.splits: dict[Positions, _Split] = {}
        self._constants = constants
        self._vjps: dict[tuple[Positions, Positions], Compiled] = {}

    def __call__(self, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        if torch.is_grad_enabled() and any(self.sources):
            return tuple(CotanGraph.apply(self, *inputs))
        return self.hand_over(_core.call(self.function, borrow(inputs, self.input_orders)), set())

    def hand_over(self, outputs: Sequence[Tensor], still_read: set[int]) -> list[torch.Tensor]:
        results = list(map(hand_over, outputs, self.output_orders))
        for i in still_read | self._constants:
            results[i] = results[i].clone()
        return results

    def without_gradient(self, watched: Positions) -> list[int]:
        if self._has_sources or watched not in self.splits:
            return [i for i, inputs in enumerate(self.sources) if not inputs]
        return [i for i in range(len(self.sources)) if i not in self.splits[watched].recorded]

    def vjp(self, given: Positions, wanted: Positions) -> "Compiled":
        """(inputs..., the cotangents of the given outputs...) -> the wanted inputs' gradients"""
        if (given, wanted) not in self._vjps:
            self._vjps[given, wanted] = Compiled(
                _vjp_body(self._body, given, wanted),
                [*self.input_orders, *(self.output_orders[i] for i in given)],
                [self.input_orders[i] for i in wanted],
            )
        return self._vjps[given, wanted]


def _vjp_body(function: Body, given: Positions, wanted: Positions) -> Body:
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


def _wanted(ctx: Any, given: Iterable[int]) -> Positions:
    reached = frozenset().union(*(ctx.compiled.sources[i] for i in given))
    edges = ctx.next_functions
    return tuple(i for i in ctx.watched if i in reached and _is_awaited(edges[i][0]))


def _condition(x: torch.Tensor) -> tuple[int, int]:
    return x._version, x.data_ptr()


class _Recording:
    """One call on Cotan's tape, which reads some of the inputs where they lie."""

    def __init__(
        self, compiled: Compiled, tensors: Sequence[torch.Tensor], watched: Positions
    ) -> None:
        held = [x.detach() for x in tensors]
        self._compiled, self._inputs = compiled, borrow(held, compiled.input_orders)
        for i, x in zip(watched, _core.watch([self._inputs[i] for i in watched]), strict=True):
            self._inputs[i] = x
        was_recording = _core.record(True)
        try:
            self._outputs = _core.call(compiled.function, self._inputs)
        finally:
            _core.record(was_recording)
        if watched not in compiled.splits:
            compiled.splits[watched] = _Split.of(self._inputs, self._outputs)
        self._split = compiled.splits[watched]
        self._read = [held[i] for i in self._split.read_inputs]
        self._conditions = list(map(_condition, self._read))

    def results(self) -> list[torch.Tensor]:
        # A recorded tensor would keep the tape alive for as long as PyTorch has its memory.
        bare = list(map(_core.stop_gradient, self._outputs))
        return self._compiled.hand_over(bare, self._split.read_outputs)

    def serves(self, given: Iterable[int]) -> bool:
        is_unchanged = self._conditions == list(map(_condition, self._read))
        return is_unchanged and not self._split.recorded.isdisjoint(given)

    def gradients(self, given: dict[int, torch.Tensor], wanted: Positions) -> list[torch.Tensor]:
        compiled = self._compiled
        seeds = borrow(list(given.values()), [compiled.output_orders[i] for i in given])
        found = _core.gradients(
            [self._outputs[i] for i in given],
            [self._inputs[i] for i in wanted],
            {"cotangent": seeds, "keep": True},
        )
        return list(map(hand_over, found, [compiled.input_orders[i] for i in wanted]))


def _gradients(
    ctx: Any, given: dict[int, torch.Tensor], wanted: Positions
) -> Sequence[torch.Tensor]:
    if not torch.is_grad_enabled() and ctx.recording and ctx.recording.serves(given):
        return list(ctx.recording.gradients(given, wanted))
    # Only the inputs have a history in PyTorch, which refuses them if they are changed or freed.
    return list(ctx.compiled.vjp(tuple(given), wanted)([*ctx.saved_tensors, *given.values()]))


class CotanGraph(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compiled: Compiled, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.compiled, ctx.recording = compiled, None
        ctx.watched = tuple(i for i, needs in enumerate(ctx.needs_input_grad[1:]) if needs)
        # Such hooks, as in checkpointing, are there to save memory, and cannot reach Cotan's.
        if not torch._C._autograd._top_saved_tensors_default_hooks(True):
            ctx.recording = _Recording(compiled, tensors, ctx.watched)
        results = ctx.recording.results() if ctx.recording else compiled(tensors)
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*[results[i] for i in compiled.without_gradient(ctx.watched)])
        return tuple(results)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        given = {
            i: torch.zeros_like(dy) if dy._is_zerotensor() else dy.to_dense()
            for i, dy in enumerate(cotangents)
            if dy is not None
        }
        results: list[torch.Tensor | None] = [None] * len(ctx.needs_input_grad)
        if wanted := _wanted(ctx, given):
            for i, dx in zip(wanted, _gradients(ctx, given, wanted), strict=True):
                results[1 + i] = dx
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.recording = None
        return tuple(results)
