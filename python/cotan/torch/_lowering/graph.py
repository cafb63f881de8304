"""Applying a graph to Cotan's tensors."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ... import _core
from ..._control import scan
from ..._errors import UnsupportedError
from ..._tensor import Tensor, tensor
from .checks import checked
from .loops import Loop, Rows, find_loops
from .numbers import DTYPES, convert
from .rules import RULES, Call, arguments, example
from .shapes import moved, row, sliced


def _draws(node: Node) -> bool:
    rule = RULES.get(str(node.target)) if node.op == "call_function" else None
    if rule is None:
        return False
    return rule.random(*arguments(node, example)) if callable(rule.random) else rule.random


def is_random(module: GraphModule) -> bool:
    return any(map(_draws, module.graph.nodes))


def _finished(node: Node, result: Any, expected: Any) -> Any:
    if not isinstance(expected, torch.Tensor):
        return [_finished(node, *pair) for pair in zip(result, expected, strict=True)]
    result = result() if callable(result) else result
    if result.shape != expected.shape:
        raise UnsupportedError(
            f"{node.target} was lowered to the shape {list(result.shape)}, but PyTorch gives "
            f"{list(expected.shape)}"
        )
    return convert(result, DTYPES[expected.dtype])


@dataclass
class _Scope:
    """The values of a graph, or of a step of one of its loops."""

    values: dict[Node, Any]
    key: Tensor | None
    # The arguments of the nodes that were lowered here.
    lowered: dict[Node, list[Any]] = field(default_factory=dict)

    def new_key(self) -> Tensor:
        return _core.key_split(self.key, len(self.values))

    def lower(self, node: Node) -> None:
        if node.target is operator.getitem:
            source, index = node.args
            result = _finished(source, self.values[source][index], example(source)[index])
        else:
            call = Call(node, self.lowered, self.new_key() if _draws(node) else None)
            args = self.lowered[node] = arguments(node, self.values.__getitem__)
            result = RULES[str(node.target)].lower(call, *args)
            if any(user.target is not operator.getitem for user in node.users):
                result = _finished(node, result, example(node))
        self.values[node] = result

    def _sequence(self, rows: Rows) -> Tensor:
        forward = rows.at if rows.at.step > 0 else rows.at[::-1]
        x = moved(sliced(self.values[rows.source], rows.axis, forward), rows.axis, 0)
        return x if rows.at.step > 0 else _core.flip(x, [0])

    def lower_loop(self, loop: Loop) -> None:
        own = {node for step in loop.steps for node in step}
        columns = {column[0]: column for column in zip(*loop.steps, strict=True)}
        escaping = {node for node in own if not own.issuperset(node.users)}
        stacked = [
            column
            for first, column in columns.items()
            if escaping.intersection(column[:-1] if first in loop.carried else column)
        ]
        key = self.new_key() if any(map(_draws, columns)) else None

        def step(state: list[Tensor], given: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            read = dict(zip([*loop.carried, *loop.scanned], state + given, strict=False))
            inner = _Scope(
                self.values | read, None if key is None else _core.key_fold(key, given[-1])
            )
            for node in loop.steps[1]:
                inner.lower(node)
            carried = [inner.values[columns[node][1]] for node in loop.carried]
            return carried, [inner.values[column[1]] for column in stacked]

        inputs = [*map(self._sequence, loop.scanned.values())]
        inputs += [] if key is None else [_core.iota([len(loop.steps)])]
        first = [self.values[node] for node in loop.carried.values()]
        last, stacks = scan(step, first, inputs, length=len(loop.steps))
        for column, stack in zip(stacked, stacks, strict=True):
            self.values |= {n: row(stack, 0, i) for i, n in enumerate(column) if n in escaping}
        self.values |= {columns[n][-1]: x for n, x in zip(loop.carried, last, strict=True)}


def evaluate(module: GraphModule, inputs: Sequence[Tensor], key: Tensor | None) -> list[Any]:
    """Applies a graph with no refused node, eagerly or in a trace, and gives its flat results.

    Only a `detach` stops a gradient. `key` may be None unless the graph is random.
    """
    graph = module.graph
    scope = _Scope(dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True)), key)
    loops = {node: loop for loop in find_loops(graph) for step in loop.steps for node in step}
    with _disable_current_modes():
        for node in graph.nodes:
            if node.op == "get_attr":
                scope.values[node] = tensor(operator.attrgetter(node.target)(module).detach())
            elif node in loops:
                if node is loops[node].steps[-1][-1]:
                    scope.lower_loop(loops[node])
            elif node.op == "call_function" and node.users:
                scope.lower(node)
    results = list(map_arg(tree_leaves(graph.output_node().args), scope.values.__getitem__))
    # Only what a result needs is computed, so the smallest one waits for each assertion.
    sizes = {i: y.size for i, y in enumerate(results) if isinstance(y, Tensor)}
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._assert_async.msg):
        scope.lower(node)
        if sizes:
            at = min(sizes, key=lambda i: sizes[i] or math.inf)
            results[at] = checked(results[at], scope.values[node], node.args[1])
    return results
