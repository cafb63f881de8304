"""Which nodes of a graph can be lowered, and lowering them."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ... import _core
from ..._errors import UnsupportedError
from ..._tensor import Tensor, tensor
from .numbers import DTYPES, convert
from .rules import RULES, Call, arguments, example


_MOST_AXES = 8


def _unfit(value: object) -> str | None:
    """Why an argument or a result has no counterpart in Cotan."""
    if isinstance(value, complex | torch.SymInt | torch.SymFloat | torch.SymBool):
        return f"it has a {type(value).__name__}"
    if isinstance(value, torch.Generator):
        return "it has a generator of its own"
    if not isinstance(value, torch.Tensor):
        return None
    if value.dtype not in DTYPES:
        return f"it has a tensor of {value.dtype}"
    if value.device.type != "cpu":
        return f"it has a tensor on {value.device}"
    if value.layout != torch.strided or value.is_nested:
        return "it has a tensor that is not dense"
    if not all(isinstance(size, int) for size in value.shape):
        return "it has a shape that is not known ahead"
    return None


def _reads_from(user: Node, first: int) -> bool:
    return user.target is not operator.getitem or bool(user.users and user.args[1] >= first)


def refusal(node: Node) -> str | None:
    """Why a call_function node cannot be lowered, or None if it can."""
    if node.target is operator.getitem:
        source = node.args[0]
        return refusal(source) if source.op == "call_function" else "it takes a tuple apart"
    rule = RULES.get(str(node.target))
    if rule is None:
        return "Cotan has no such operator"
    if any("val" not in each.meta for each in (node, *node.all_input_nodes)):
        return "it has a value of unknown type"
    args = arguments(node, example)
    for value in tree_leaves((args, example(node))):
        if reason := _unfit(value):
            return reason
        if isinstance(value, torch.Tensor) and value.ndim > _MOST_AXES:
            return f"it has a tensor with {value.ndim} axes"
    if rule.results and any(_reads_from(user, rule.results) for user in node.users):
        return "the graph reads what it saves for PyTorch's backward pass"
    reason = rule.guard and rule.guard(*args)
    return str(reason) if reason else None


def _draws(node: Node) -> bool:
    rule = RULES.get(str(node.target)) if node.op == "call_function" else None
    return rule is not None and rule.random


def is_random(module: GraphModule) -> bool:
    return any(map(_draws, module.graph.nodes))


def _finished(node: Node, result: Any, expected: Any) -> Any:
    if expected is None:
        return None
    if not isinstance(expected, torch.Tensor):
        return [_finished(node, *pair) for pair in zip(result, expected, strict=True)]
    result = result() if callable(result) else result
    if result.shape != expected.shape:
        raise UnsupportedError(
            f"{node.target} was lowered to the shape {list(result.shape)}, but PyTorch gives "
            f"{list(expected.shape)}"
        )
    result = convert(result, DTYPES[expected.dtype])
    return _core.stop_gradient(result) if node.meta.get("no_grad") else result


def _lower(node: Node, values: dict[Node, Any], key: Tensor | None) -> Any:
    if node.target is operator.getitem:
        source, index = node.args
        return _finished(source, values[source][index], example(source)[index])
    call = Call(node, values, key)
    result = RULES[str(node.target)].lower(call, *arguments(node, values.__getitem__))
    if all(user.target is operator.getitem for user in node.users):
        return result
    return _finished(node, result, example(node))


def evaluate(module: GraphModule, inputs: Sequence[Tensor], key: Tensor | None) -> list[Any]:
    """Applies a graph with no refused node, eagerly or in a trace, and gives its flat results.

    No gradient flows through a node that has meta["no_grad"]. `key` may be None unless the graph
    is random.
    """
    graph = module.graph
    values: dict[Node, Any] = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    with _disable_current_modes():
        for position, node in enumerate(graph.nodes):
            if node.op == "get_attr":
                values[node] = tensor(operator.attrgetter(node.target)(module).detach())
            elif node.op == "call_function" and node.users:
                own_key = _core.key_split(key, position) if _draws(node) else None
                values[node] = _lower(node, values, own_key)
    return list(map_arg(tree_leaves(graph.output_node().args), values.__getitem__))
