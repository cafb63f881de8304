"""Calls of torch.autograd.grad inside a loss, which Cotan differentiates too.

Each is traced as one node, and lowered as the vjp of the nodes between its inputs and outputs.
The compiler merges that second copy of them with the first.
"""

import operator
from collections.abc import Mapping, Sequence
from itertools import groupby

import torch
from torch.fx import GraphModule, Node

from .. import _core
from .._errors import UnsupportedError
from .._tensor import Tensor
from ._graphs import ancestors, extract, inputs_of, outputs_of, placeholders, results_of
from ._lowering import evaluate

_library = torch.library.Library("cotan", "FRAGMENT")
_library.define("grad(Tensor[] outputs, Tensor[] inputs, Tensor[] cotangents) -> Tensor[]")
_library.impl("grad", torch.library.fallthrough_kernel, "Autograd")
_library.impl("grad", lambda _, inputs, __: [torch.empty_like(x) for x in inputs], "Meta")
_GRAD = torch.ops.cotan.grad.default


def traced_grad(
    outputs: Sequence[torch.Tensor],
    inputs: Sequence[torch.Tensor],
    grad_outputs: torch.Tensor | Sequence[torch.Tensor | None] | None = None,
    create_graph: bool = False,
    is_grads_batched: bool = False,
    **_: object,
) -> tuple[torch.Tensor, ...]:
    """Takes the place of torch.autograd.grad. An input that is not used gets zeros."""
    if is_grads_batched or torch._C._are_functorch_transforms_active():
        raise UnsupportedError("it takes gradients in batches, or through torch.func")
    if not all(x.requires_grad for x in (*outputs, *inputs)):
        raise RuntimeError("torch.autograd.grad was given a tensor that does not require grad")
    given = [grad_outputs] if isinstance(grad_outputs, torch.Tensor) else grad_outputs
    cotangents = [
        torch.ones_like(y) if dy is None else dy.to(y.dtype)
        for y, dy in zip(outputs, given or [None] * len(outputs), strict=True)
    ]
    gradients = _GRAD(list(outputs), list(inputs), cotangents)
    return tuple(dx.requires_grad_() if create_graph else dx.detach() for dx in gradients)


def is_inner_gradient(node: Node) -> bool:
    return node.target is _GRAD


def _leader(node: Node) -> Node | None:
    """The node that starts a piece of its own. A draw does, to get one key in every copy."""
    if node.target is operator.getitem:
        return _leader(node.args[0])
    draws = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return node if draws or node.target is _GRAD else None


class _Evaluator:
    def __init__(self, module: GraphModule, key: Tensor | None) -> None:
        self._module, self._key = module, key
        self._positions = {node: i for i, node in enumerate(module.graph.nodes)}

    def values(self, wanted: Sequence[Node], known: Mapping[Node, Tensor]) -> dict[Node, Tensor]:
        values = dict(known)
        needed = ancestors(wanted, lambda node: node not in known).difference(known)
        for leader, group in groupby(sorted(needed, key=self._order), _leader):
            nodes = list(group)
            if leader and leader.target is _GRAD:
                gradients = self._vjp(leader, values)
                values |= {node: gradients[node.args[1]] for node in nodes[1:]}
            else:
                values |= self._piece(nodes, values)
        return values

    def _order(self, node: Node) -> tuple[int, int]:
        source = node.args[0] if node.target is operator.getitem else node
        return self._positions[source], self._positions[node]

    def _piece(self, nodes: list[Node], values: Mapping[Node, Tensor]) -> dict[Node, Tensor]:
        inputs = inputs_of(nodes)
        outputs = [node for node in outputs_of(nodes) if torch.is_tensor(node.meta["val"])]
        key = None if self._key is None else _core.key_split(self._key, self._positions[nodes[0]])
        piece = extract(self._module, nodes, inputs, outputs)
        return dict(zip(outputs, evaluate(piece, [values[x] for x in inputs], key), strict=True))

    def _vjp(self, node: Node, values: Mapping[Node, Tensor]) -> Sequence[Tensor]:
        outputs, inputs, cotangents = node.args
        varying = set(inputs)
        for later in sorted(ancestors(outputs), key=self._order):
            if not varying.isdisjoint(later.all_input_nodes):
                if later in inputs:
                    raise UnsupportedError("an input of torch.autograd.grad comes of another")
                varying.add(later)
        fixed = {x: value for x, value in values.items() if x not in varying}
        distinct = list(dict.fromkeys(inputs))

        def between(varied: Sequence[Tensor]) -> list[Tensor]:
            found = self.values(outputs, fixed | dict(zip(distinct, varied, strict=True)))
            return [found[y] for y in outputs]

        vjp = _core.vjp(_core.function(between, 1, "torch.autograd.grad"), None)
        _, gradients = vjp([values[x] for x in distinct], [values[dy] for dy in cotangents])
        return [gradients[distinct.index(x)] for x in inputs]


def evaluate_with_gradients(
    module: GraphModule, inputs: Sequence[Tensor], key: Tensor | None
) -> Sequence[Tensor]:
    if not module.graph.find_nodes(op="call_function", target=_GRAD):
        return evaluate(module, inputs, key)
    known = dict(zip(placeholders(module), inputs, strict=True))
    values = _Evaluator(module, key).values(results_of(module), known)
    return [values[node] for node in results_of(module)]
