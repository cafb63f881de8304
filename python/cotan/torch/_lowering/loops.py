"""Finds the loops that tracing has unrolled, so that each can become a scan.

In a scan, the compiler turns the steps' weight gradients into one product, and compiles one step in
place of all of them. Only long loops with a product are worth what a scan stores.
"""

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from .rules import example

aten = torch.ops.aten

_FEWEST_STEPS = 16
_MOST_PERIODS_TRIED = 16
_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.mv.default}
# What these give depends on more than their arguments' values.
_STRIDED = {aten.as_strided.default, aten.as_strided_scatter.default}


class Rows(NamedTuple):
    """Positions along an axis of a tensor."""

    source: Node
    axis: int
    at: range


@dataclass
class Loop:
    """Its second step stands for all, and the keys are what that reads from outside itself."""

    steps: list[list[Node]]
    # A node of the step before, and what the first step reads in its place.
    carried: dict[Node, Node] = field(default_factory=dict)
    scanned: dict[Node, Rows] = field(default_factory=dict)


def _row(node: Node) -> Rows | None:
    if node.target is aten.select.int:
        taker, (source, axis, index) = node, node.args
    elif node.target is operator.getitem and node.args[0].target is aten.unbind.int:
        taker, index = node.args
        source, axis = (*taker.args, 0)[:2]
    else:
        return None
    shape = example(source).shape
    index %= shape[axis]
    return None if taker.kwargs else Rows(source, axis % len(shape), range(index, index + 1))


def _rows_of_sequences(nodes: Sequence[Node]) -> dict[Node, Rows]:
    """The nodes that each take one of many rows from a tensor."""
    groups: dict[Hashable, dict[Node, Rows]] = defaultdict(dict)
    for node in nodes:
        if row := _row(node):
            groups[row.source, row.axis][node] = row
    many = (g for g in groups.values() if len(set(g.values())) >= _FEWEST_STEPS)
    return {node: row for group in many for node, row in group.items()}


def _likeness(node: Node) -> Hashable:
    """What must be the same in each step. It tells layers apart by their weights."""

    def described(arg: Node) -> object:
        if arg.op != "call_function":
            return arg.name
        value = example(arg)
        return (value.dtype, value.shape) if isinstance(value, torch.Tensor) else None

    if node.target in _STRIDED:
        return str(node.name)
    return node.target, repr(map_arg((node.args, node.kwargs), described))


def _operands(node: Node) -> list[Node]:
    found: list[Node] = []
    map_arg((node.args, node.kwargs), found.append)
    return found


def _consecutive(column: Sequence[Node], rows: dict[Node, Rows]) -> Rows | None:
    if not all(node in rows for node in column):
        return None
    source, axis, first = rows[column[0]]
    step = 1 if rows[column[1]].at.start > first.start else -1
    at = range(first.start, first.start + step * len(column), step)
    expected = [Rows(source, axis, range(i, i + 1)) for i in at]
    return Rows(source, axis, at) if [rows[node] for node in column] == expected else None


def _as_loop(steps: list[list[Node]], rows: dict[Node, Rows]) -> Loop | None:
    """A loop, if steps that look alike are also connected alike."""
    own = {node for step in steps for node in step}
    columns = {column[1]: column for column in zip(*steps, strict=True)}
    earlier = {column[0]: column for column in columns.values()}
    if any(row.source in own for row in rows.values()):
        return None
    loop, read = Loop(steps), dict(columns)
    for nodes in columns.values():
        for column in zip(*map(_operands, nodes), strict=True):
            first, second = column[:2]
            if second in read:
                if read[second] != column:
                    return None
                continue
            read[second] = column
            if second in earlier:
                is_tensor = isinstance(example(second), torch.Tensor)
                if first in own or earlier[second][:-1] != column[1:] or not is_tensor:
                    return None
                loop.carried[second] = first
            elif sequence := _consecutive(column, rows):
                loop.scanned[second] = sequence
            elif second in own or len(set(column)) > 1:
                return None
    # Only tensors can leave a scan.
    tuples = (node for node in own if not isinstance(example(node), torch.Tensor))
    return loop if loop.carried and all(own.issuperset(node.users) for node in tuples) else None


def _repetition(kinds: list[int], start: int) -> tuple[int, int]:
    """The period of what repeats from `start`, and how often it does. That is 0 for too seldom."""
    end = start + (len(kinds) - start) // _FEWEST_STEPS + 1
    again = start
    for _ in range(_MOST_PERIODS_TRIED):
        try:
            again = kinds.index(kinds[start], again + 1, end)
        except ValueError:
            break
        period, count = again - start, 1
        while kinds[start + count * period : again + count * period] == kinds[start:again]:
            count += 1
        if count >= _FEWEST_STEPS:
            return period, count
    return 1, 0


def find_loops(graph: Graph) -> Iterator[Loop]:
    calls = [node for node in graph.nodes if node.op == "call_function" and node.users]
    if sum(node.target in _PRODUCTS for node in calls) < _FEWEST_STEPS:
        return
    rows = _rows_of_sequences(calls)
    nodes = [node for node in calls if node not in rows]
    numbers: dict[Hashable, int] = {}
    kinds = [numbers.setdefault(_likeness(node), len(numbers)) for node in nodes]
    start = 0
    while start < len(nodes):
        period, count = _repetition(kinds, start)
        steps = [nodes[start + i * period : start + (i + 1) * period] for i in range(count)]
        has_product = steps and any(node.target in _PRODUCTS for node in steps[0])
        # A first step may be connected in a way of its own.
        if has_product and (loop := _as_loop(steps, rows) or _as_loop(steps[1:], rows)):
            yield loop
        start += period * count or 1
