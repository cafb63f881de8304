"""Which nodes of a graph can be lowered."""

import operator

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .numbers import DTYPES
from .rules import RULES, arguments, example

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
    typed = [*node.all_input_nodes, *[node] * bool(node.target._schema.returns)]
    if any("val" not in each.meta for each in typed):
        return "it has a value of unknown type"
    args, results = arguments(node, example), tree_leaves(node.meta.get("val"))
    for value in tree_leaves(args) + results[: rule.results]:
        if reason := _unfit(value):
            return reason
        if isinstance(value, torch.Tensor) and value.ndim > _MOST_AXES:
            return f"it has a tensor with {value.ndim} axes"
    if rule.results and any(_reads_from(user, rule.results) for user in node.users):
        return "the graph reads what it saves for PyTorch's backward pass"
    objection = rule.guard(*args) if rule.guard else None
    return str(objection) if objection else None
