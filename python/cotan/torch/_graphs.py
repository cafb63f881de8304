"""Reading FX graphs, and taking them apart."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

# These take only a tensor's type, or stop its gradient.
_WITHOUT_GRADIENT = {
    *("detach", "empty_like", "full_like", "ones_like", "zeros_like", "rand_like", "randn_like"),
    *("new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros"),
}


def placeholders(module: GraphModule) -> list[Node]:
    return list(module.graph.find_nodes(op="placeholder"))


def results_of(module: GraphModule) -> list[Node]:
    return list(module.graph.output_node().args[0])


def ancestors(nodes: Iterable[Node], passes: Callable[[Node], bool] = bool) -> set[Node]:
    """The nodes and those that they come from, by way of nodes that pass the test."""
    found, waiting = set(), list(nodes)
    while waiting:
        node = waiting.pop()
        if node not in found:
            found.add(node)
            waiting += node.all_input_nodes if passes(node) else []
    return found


def _passes_gradient(node: Node) -> bool:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor) and not value.is_floating_point():
        return False
    return getattr(node.target, "_opname", None) not in _WITHOUT_GRADIENT


def gradient_sources(result: Node, inputs: Sequence[Node]) -> frozenset[int]:
    """The positions of the inputs that a gradient of an ATen node can reach."""
    reached = ancestors([result], _passes_gradient)
    return frozenset(i for i, node in enumerate(inputs) if node in reached)


def is_view(node: Node) -> bool:
    """Whether an ATen node shares the memory of its first argument."""
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def inputs_of(nodes: Sequence[Node]) -> list[Node]:
    inside = set(nodes)
    return list({x: None for node in nodes for x in node.all_input_nodes if x not in inside})


def outputs_of(nodes: Sequence[Node]) -> list[Node]:
    inside = set(nodes)
    return [node for node in nodes if not inside.issuperset(node.users)]


def extract(
    root: GraphModule, nodes: Iterable[Node], inputs: Sequence[Node], outputs: Sequence[Node]
) -> GraphModule:
    """Some of the root's nodes as a graph of their own, from the inputs to a tuple."""
    graph, copies = Graph(), dict[Node, Any]()
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in outputs))
    return GraphModule(root, graph)
