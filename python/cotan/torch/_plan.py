"""Running a captured graph, with the effects and the aliasing that it has in PyTorch.

Cotan gives new tensors that are dense. So PyTorch copies into the inputs that the graph writes to,
and takes the last views of each result that shares its memory or leaves gaps in it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.fx import Node

from .._errors import UnsupportedError
from .._tensor import Tensor
from ._capture import Capture
from ._exchange import Order, is_dense, key_from, new_seed, order_of, to_logical, to_physical
from ._graphs import gradient_sources, is_view, placeholders, results_of
from ._lowering import evaluate, is_random
from ._node import Compiled

_CLONE = torch.ops.aten.clone.default


@dataclass(frozen=True)
class _Recipe:
    """How to make a result, of one of the inputs or, counting on, of Cotan's outputs."""

    base: int
    views: list[Node]
    requires_grad: bool

    def __call__(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        x = tensors[self.base]
        for view in self.views:
            x = view.target(x, *view.args[1:], **view.kwargs)
        return x.detach() if x.requires_grad and not self.requires_grad else x


def _fills_its_memory(x: torch.Tensor) -> bool:
    return is_dense(x) and x.nbytes == x.untyped_storage().nbytes()


def _peel(node: Node, until: Node | None) -> tuple[Node, list[Node]]:
    views: list[Node] = []
    while node is not until and is_view(node):
        views.insert(0, node)
        node = node.args[0]
    return node, views


def _recipes(captured: Capture) -> tuple[list[_Recipe], list[tuple[Node, bool]]]:
    """Gives Cotan's outputs too, each with whether it requires a gradient. Inputs' come first."""
    inputs, nodes = placeholders(captured.module), results_of(captured.module)
    new_values = nodes[len(captured.results) :]
    outputs = list(zip(new_values, captured.written.values(), strict=True))
    bases = {i: (i, node) for i, node in enumerate(inputs)}  # By memory.
    bases |= {i: (i, node) for i, node in zip(captured.written, new_values, strict=True)}
    sharers = Counter(result.memory for result in captured.results)
    with_gradient = {result.memory for result in captured.results if result.requires_grad}
    recipes = []
    for node, result in zip(nodes, captured.results, strict=False):
        if result.memory not in bases:
            is_plain = sharers[result.memory] == 1 and _fills_its_memory(node.meta["val"])
            base = node if is_plain else _peel(node, None)[0]
            bases[result.memory] = len(inputs) + len(outputs), base
            outputs.append((base, result.memory in with_gradient))
        position, base = bases[result.memory]
        found, views = _peel(node, base)
        if found is not base:
            raise UnsupportedError("its results share memory in a way that the trace has lost")
        recipes.append(_Recipe(position, views, result.requires_grad))
    return recipes, outputs


def _compile(captured: Capture, outputs: list[tuple[Node, bool]]) -> Compiled:
    """Makes the graph give the outputs. If it is random, a seed follows the inputs."""
    module, inputs = captured.module, placeholders(captured.module)
    module.graph.output_node().args = ([node for node, _ in outputs],)
    input_orders = [order_of(node.meta["val"]) for node in inputs]
    output_orders = [order_of(node.meta["val"]) for node, _ in outputs]
    seed_order: list[Order] = [None] * is_random(module)

    def body(*args: Tensor) -> list[Tensor]:
        key = key_from(args[-1]) if seed_order else None
        values = evaluate(module, list(map(to_logical, args, input_orders)), key)
        return list(map(to_physical, values, output_orders))

    sources = [gradient_sources(node, inputs if needs else []) for node, needs in outputs]
    return Compiled(body, input_orders + seed_order, output_orders, sources)


class Plan:
    def __init__(self, captured: Capture) -> None:
        self._recipes, outputs = _recipes(captured)
        self._written = list(captured.written)
        # A backward pass may need their present values after a write. Cotan drops a clone, but
        # the user makes one for just that reason.
        self._copied = [
            i
            for i, node in enumerate(placeholders(captured.module))
            if i in captured.written or any(x.target is _CLONE for x in node.users)
        ]
        self._is_random = is_random(captured.module)
        self._compiled = _compile(captured, outputs) if outputs else None

    def accepts(self, inputs: Sequence[torch.Tensor]) -> bool:
        """The trace took it that a write to one input changes no other."""
        if not self._written:
            return True
        memories = [x.untyped_storage()._cdata for x in inputs]
        sharers = Counter(memories)
        return all(sharers[memories[i]] == 1 for i in self._written)

    def _run(self, compiled: Compiled, inputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        operands = list(inputs)
        if any(compiled.sources):
            for i in self._copied:
                operands[i] = inputs[i].clone()
        outputs = compiled([*operands, new_seed()] if self._is_random else operands)
        for i, value in zip(self._written, outputs, strict=False):
            inputs[i].copy_(value)
        return outputs

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        tensors = [*inputs, *self._run(self._compiled, inputs)] if self._compiled else inputs
        return [recipe(tensors) for recipe in self._recipes]
