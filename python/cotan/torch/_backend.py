"""The back end for torch.compile."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_flatten, tree_unflatten, treespec_leaf

from .._errors import Error, OutOfRangeError, UnsupportedError
from ._capture import Marker, capture
from ._exchange import signature
from ._lowering import refusal
from ._partition import nodes_for_pytorch, partition, visible_values
from ._plan import Plan
from ._report import note_fallback

Runner: TypeAlias = Callable[..., Sequence[Any]]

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

    def _give_up(self, reason: str) -> Runner:
        if reason not in self._reasons:
            self._reasons.add(reason)
            for node in self._nodes:
                note_fallback(node, reason)
        return self._module.forward  # type: ignore[no-any-return]

    def _without(self, nodes: set[Node]) -> Runner:
        return partition(self._module, _compile_segment, nodes).forward  # type: ignore[no-any-return]

    def _runner_of(self, plan: Plan, tracer: _Tracer, args: Sequence[Any]) -> Runner:
        positions = [i for i, x in enumerate(args) if torch.is_tensor(x)]
        numbers, structure = tracer.numbers, tracer.structure
        is_flat = all(child == treespec_leaf() for child in structure.children())

        def run(*args: Any) -> Sequence[Any]:
            inputs = [args[i] for i in positions]
            if not plan.accepts(inputs):
                return self._give_up("its graph writes to inputs that share memory")(*args)
            results = plan(inputs)
            for i, number in numbers.items():
                results.insert(i, number)
            return results if is_flat else tuple(tree_unflatten(results, structure))

        return run

    def _prepare(self, args: Sequence[Any]) -> Runner:
        tracer, tensors = _Tracer(self._module, args), list(filter(torch.is_tensor, args))
        try:
            _check_inputs(tensors)
            captured = capture(tracer.trace, tensors)
            refused = {
                node: reason
                for node in captured.module.graph.nodes
                if node.op == "call_function" and (reason := refusal(node))
            }
            plan = None if refused else Plan(captured)
        except Exception as error:  # If the fault is the user's, PyTorch will raise it again.
            if tracer.running not in self._nodes:
                return self._give_up(_first_line(error))
            note_fallback(tracer.running, _first_line(error))
            return self._without({tracer.running})
        if plan:
            return self._runner_of(plan, tracer, args)

        origins: set[Node] = set()
        for node, reason in refused.items():
            origin = node.meta.get("origin")
            if origin not in self._nodes:
                return self._give_up(f"{node.target}: {reason}")
            if origin not in origins and isinstance(node.target, torch._ops.OpOverload):
                note_fallback(origin, reason, str(node.target))
                origins.add(origin)
        return self._without(origins)

    def _run_first(self, key: Hashable, args: Sequence[Any]) -> Sequence[Any]:
        if len(self._runners) >= MOST_SIGNATURES:
            return self._give_up(f"its graph has had over {MOST_SIGNATURES} signatures")(*args)
        runner = self._runners[key] = self._prepare(args)
        try:
            return runner(*args)
        except OutOfRangeError:
            raise
        except Error as error:  # A plan that fails has changed nothing.
            runner = self._runners[key] = self._give_up(f"Cotan failed: {error}")
        return runner(*args)

    def run(self, *args: Any) -> Sequence[Any]:
        if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return self._give_up("it is under torch.func or forward-mode AD")(*args)
        key = torch.is_grad_enabled(), signature(args)
        runner = self._runners.get(key)
        return runner(*args) if runner else self._run_first(key, args)


def _compile_segment(module: GraphModule) -> Runner:
    return _Segment(module).run


def backend(module: GraphModule, _: Sequence[object]) -> Runner:
    """What `torch.compile(model, backend="cotan")` calls with each graph that it captures.

    The work waits for the graph's calls, which bring the actual sizes.
    """
    staying = nodes_for_pytorch(module)
    visible = visible_values(module, staying)
    return partition(module, _compile_segment, staying, visible).forward  # type: ignore[no-any-return]
