"""Cutting a graph from TorchDynamo into the runs of nodes that Cotan may take.

What stays in PyTorch is the user's own operator, with its own gradient and effects, and never a
part of its decomposition.
"""

import operator
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from ._graphs import extract, inputs_of, outputs_of
from ._higher_order import CHECKPOINTS
from ._report import note_fallback

Runner: TypeAlias = Callable[..., Sequence[Any]]

_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
_ARITHMETIC = {"add", "sub", "mul", "div", "truediv", "pow", "iadd", "isub", "imul", "itruediv"}
# These mean more than a trace can show.
_BY_NAME = {
    **dict.fromkeys(
        ["backward", "grad", "_autograd_grad", "register_hook", "retain_grad"],
        "it works on PyTorch's tape",
    ),
    **dict.fromkeys(
        ["as_strided", "as_strided_", "as_strided_scatter", "storage_offset"],
        "it depends on the memory around a tensor",
    ),
}
# These compute nothing themselves, so the report leaves them out.
_BOOKKEEPING = {"requires_grad_", "detach_", "item", *CHECKPOINTS}


def _name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _is_foreign(x: object) -> bool:
    if not isinstance(x, torch.Tensor):
        return False
    is_dense = type(x) is FakeTensor and x.layout == torch.strided and not x.is_nested
    return not is_dense or x.device.type != "cpu" or x.is_neg() or x.is_conj()


def _has_no_value(node: Node) -> bool:
    has_value = isinstance(_example(node), (torch.Tensor, tuple, list, int, float, *_SYMBOLS))
    return not has_value and node.target is not operator.setitem


def _is_bookkeeping(node: Node) -> bool:
    """Such as an attribute, an assertion, or the start of a block without gradients."""
    is_call = node.op in {"call_function", "call_method"}
    return not is_call or _name(node) in _BOOKKEEPING or _has_no_value(node)


def _is_container(node: Node) -> bool:
    return isinstance(_example(node), tuple | list) and not isinstance(_example(node), torch.Size)


def _objection(node: Node) -> str | None:
    """Why an operator need not even be traced."""
    if not node.op.startswith("call") or _name(node) in _BOOKKEEPING:
        return None
    if isinstance(node.target, torch._ops.HigherOrderOperator) or node.op == "call_module":
        return "it has code of its own, such as a backward function"
    if any(map(_is_foreign, tree_leaves([_example(x) for x in (node, *node.all_input_nodes)]))):
        return "it has a tensor that is not a plain one on the CPU"
    if node.meta.get("unbacked_bindings"):
        return "its result's shape depends on the data"
    takes_number = any(_name(x) == "item" for x in node.all_input_nodes)
    if takes_number and _name(node) in _ARITHMETIC and isinstance(_example(node), torch.Tensor):
        return "it takes a number that changes from call to call; pass a tensor"
    takes_tensor = any(torch.is_tensor(_example(x)) for x in node.all_input_nodes)
    if takes_tensor and _has_no_value(node) and "assert" not in _name(node):
        return _BY_NAME.get(_name(node), "it has only effects")
    return _BY_NAME.get(_name(node))


def nodes_for_pytorch(module: GraphModule) -> set[Node]:
    objections = {node: reason for node in module.graph.nodes if (reason := _objection(node))}
    for node, reason in objections.items():
        note_fallback(node, reason)
    return {*objections, *filter(_is_bookkeeping, module.graph.nodes)}


def visible_values(module: GraphModule, staying: Container[Node]) -> set[int]:
    """The examples, by id, of the tensors whose gradients the user could ask for, or hook."""
    nodes = [node for node in module.graph.nodes if node.op == "placeholder"]
    for node in module.graph.nodes:
        if node.op == "output" or (node in staying and _name(node) in _BY_NAME):
            nodes += node.all_input_nodes
    examples = tree_leaves([_example(node) for node in nodes])
    return {id(x) for x in examples if isinstance(x, torch.Tensor) and not x.is_leaf}


def _runs(
    module: GraphModule, staying: Container[Node], visible: Container[int]
) -> Iterator[Node | list[Node]]:
    """A run ends before it would use a visible tensor of its own making. Otherwise a part of that
    one's gradient would stay inside Cotan."""
    run: list[Node] = []
    made: set[int] = set()
    for node in module.graph.nodes:
        operands = node.all_input_nodes
        stays = (
            node in staying
            or node.op in {"placeholder", "output"}
            or any(_is_container(x) and x not in run for x in operands)
        )
        if run and (stays or any(id(_example(x)) in made for x in operands)):
            yield run
            run, made = [], set()
        if stays:
            yield node
            continue
        run.append(node)
        if id(_example(node)) in visible:
            made.add(id(_example(node)))


def partition(
    module: GraphModule,
    wrap: Callable[[GraphModule], Runner],
    staying: Container[Node],
    visible: Container[int] = (),
) -> Runner:
    """The same graph, with each run of the nodes that do not stay as one call of wrap(run)."""
    graph, copies = Graph(), dict[Node, Node]()
    for run in _runs(module, staying, visible):
        if isinstance(run, Node):
            if run not in staying and run.op.startswith("call") and _name(run) != "getitem":
                note_fallback(run, "it takes a whole list from PyTorch")
            copies[run] = graph.node_copy(run, copies.__getitem__)
            continue
        inputs, outputs = inputs_of(run), outputs_of(run)
        function = wrap(extract(module, run, inputs, outputs))
        call = graph.call_function(function, tuple(copies[node] for node in inputs))
        for i, node in enumerate(outputs):
            copies[node] = graph.call_function(operator.getitem, (call, i))
    forward: Runner = GraphModule(module, graph).forward
    return forward
