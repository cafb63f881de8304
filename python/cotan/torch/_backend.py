"""The back end for torch.compile."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_flatten, tree_unflatten, treespec_leaf

from .._errors import ArgumentError, LimitError, UnsupportedError
from ._capture import Marker, capture
from ._exchange import signature
from ._higher_order import mend
from ._partition import Runner, nodes_for_pytorch, partition, visible_values
from ._plan import Plan
from ._report import note_fallback

# Each takes a trace, so a size that is always new would cost more than Cotan can win back.
MOST_SIGNATURES = 64


class _Tracer(Marker):
    """Runs a graph with traced tensors in place of those among its arguments."""

    def __init__(self, module: GraphModule, args: Sequence[Any]) -> None:
        super().__init__(module)
        self._args = args

    def trace(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        traced = iter(tensors)
        results = self.run(*[next(traced) if torch.is_tensor(x) else x for x in self._args])
        leaves, self.structure = tree_flatten(results)
        self.numbers = {i: x for i, x in enumerate(leaves) if not torch.is_tensor(x)}
        return [x for x in leaves if torch.is_tensor(x)]


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _check_inputs(tensors: Sequence[torch.Tensor]) -> None:
    for x in tensors:
        if type(x) not in {torch.Tensor, torch.nn.Parameter}:
            raise UnsupportedError(f"its graph takes a {type(x).__name__}")
        if torch.is_grad_enabled() and x.is_inference():
            raise UnsupportedError("its graph takes a tensor from inference mode")


class _Segment:
    """A run of nodes, which is traced for each signature of its arguments."""

    def __init__(self, module: GraphModule) -> None:
        self._module = module
        self._nodes = [node for node in module.graph.nodes if node.op.startswith("call")]
        self._runners: dict[Hashable, Runner] = {}
        self._reasons: set[str] = set()

    def _in_pytorch(self, reason: str, *args: Any) -> Sequence[Any]:
        results: Sequence[Any] = self._module.forward(*args)
        if reason not in self._reasons:
            self._reasons.add(reason)
            for node in self._nodes:
                note_fallback(node, reason)
        return results

    def _in_cotan(self, plan: Plan, tracer: _Tracer, args: Sequence[Any]) -> Runner:
        positions = [i for i, x in enumerate(args) if torch.is_tensor(x)]
        numbers, structure = tracer.numbers, tracer.structure
        is_flat = all(child == treespec_leaf() for child in structure.children())

        def run(*args: Any) -> Sequence[Any]:
            inputs = [args[i] for i in positions]
            if not plan.accepts(inputs):
                return self._in_pytorch("its graph writes to inputs that share memory", *args)
            try:
                results = plan(inputs)
            except (ArgumentError, LimitError, UnsupportedError) as error:  # Nothing has changed.
                return self._in_pytorch(f"Cotan failed: {error}", *args)
            for i, number in numbers.items():
                results.insert(i, number)
            return results if is_flat else tuple(tree_unflatten(results, structure))

        return run

    def _without(self, faults: Iterable[tuple[Node | None, str, str | None]]) -> Runner:
        """Cuts the run at the nodes of the faults, which also have a reason and an operator."""
        staying: set[Node] = set()
        for node, reason, operator in faults:
            if node not in self._nodes:
                return partial(self._in_pytorch, f"{operator}: {reason}" if operator else reason)
            if node not in staying:
                note_fallback(node, reason, operator)
                staying.add(node)
        return partition(self._module, _compile_segment, staying)

    def _prepare(self, args: Sequence[Any]) -> Runner:
        tracer, tensors = _Tracer(self._module, args), list(filter(torch.is_tensor, args))
        try:
            _check_inputs(tensors)
            captured = capture(tracer.trace, tensors)
            faults = [
                (node.meta.get("origin"), reason, str(node.target))
                for node, reason in captured.refusals().items()
            ]
            if not faults:
                return self._in_cotan(Plan(captured), tracer, args)
        except Exception as error:  # If the fault is the user's, PyTorch will raise it again.
            return self._without([(tracer.running, _first_line(error), None)])
        return self._without(faults)

    def run(self, *args: Any) -> Sequence[Any]:
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return self._in_pytorch("it is under torch.func or forward-mode AD", *args)
        key = torch.is_grad_enabled(), signature(args)
        runner = self._runners.get(key)
        if runner is None:
            if len(self._runners) >= MOST_SIGNATURES:
                return self._in_pytorch(f"its graph has had {MOST_SIGNATURES} signatures", *args)
            runner = self._runners[key] = self._prepare(args)
        return runner(*args)


def _compile_segment(module: GraphModule) -> Runner:
    return _Segment(module).run


def _compile_graph(module: GraphModule) -> Runner:
    staying = nodes_for_pytorch(module)
    mend(module, _compile_graph)
    return partition(module, _compile_segment, staying, visible_values(module, staying))


def backend(module: GraphModule, _: Sequence[object]) -> Runner:
    """What `torch.compile(model, backend="cotan")` calls with each graph that it captures.

    The work waits for the graph's calls, which bring the actual sizes.
    """
    return _compile_graph(module)
