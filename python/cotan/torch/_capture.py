"""Tracing a forward pass into ATen operators that change nothing in place.

Cotan differentiates the graph, so that must say all that autograd would know: where a gradient
stops, it has a `detach`. What it cannot say is an error here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.utils import _disable_saved_tensors_hooks_during_tracing
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
)
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from .._errors import UnsupportedError
from ._lowering import WholeOperators, decompositions, refusal

_OPERATOR = torch._ops.OperatorBase
_OWN_NAMESPACES = {"aten", "prim", "prims", "profiler", "cotan"}


@dataclass(frozen=True)
class Result:
    requires_grad: bool
    # Results that share memory have the same number, which is an input's position if it is its.
    memory: int


@dataclass(frozen=True)
class Capture:
    module: GraphModule  # inputs -> (results..., the new values of those that are written...)
    results: list[Result]
    written: dict[int, bool]  # By position, with whether the new value requires a gradient.

    def refusals(self) -> dict[Node, str]:
        """Why Cotan cannot lower each of the operators that it cannot."""
        operators = (x for x in self.module.graph.nodes if isinstance(x.target, _OPERATOR))
        return {node: reason for node in operators if (reason := refusal(node))}


class Marker(Interpreter):
    """Runs a graph in a trace, and gives each new node a meta["origin"]: the node that it came
    from, or else that one's origin."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.running: Node | None = None

    def run_node(self, node: Node) -> Any:
        self.running = node
        result = super().run_node(node)
        for made in reversed(get_proxy_mode().tracer.graph.nodes):
            if "origin" in made.meta:
                break
            made.meta["origin"] = node.meta.get("origin", node)
        self.running = None
        return result


def _memory_of(x: FunctionalTensor) -> StorageWeakRef:
    return StorageWeakRef(x.elem.untyped_storage())


def _written_by(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    targets: list[object] = []
    for position, formal in enumerate(op._schema.arguments):
        if formal.alias_info and formal.alias_info.is_write:
            given = args[position] if position < len(args) else kwargs.get(formal.name)
            targets += given if isinstance(given, list | tuple) else [given]
    return [x for x in targets if isinstance(x, FunctionalTensor)]


class _Autograd(TorchDispatchMode):
    """Sees each operator just after autograd has, and writes down what that made of it."""

    supports_higher_order_operators = True  # To refuse them in plain words.

    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._inputs = {id(x) for x in inputs}
        self._matters = torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
        self._detached: set[StorageWeakRef] = set()  # The memory of tensors with a history.
        self._backward_pass = torch._C._current_graph_task_id()

    def _check(self, op: Any, written: list[torch.Tensor]) -> None:
        if torch.Tag.inplace_view in op.tags and any(id(x) in self._inputs for x in written):
            raise UnsupportedError(f"{op} changes the shape or the memory of an input")
        if not self._matters:
            return
        if torch._C._current_graph_task_id() != self._backward_pass:
            raise UnsupportedError("it runs a backward pass of PyTorch's")
        # Autograd turns forward mode off inside such a function, and no_grad does not.
        if not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
            raise UnsupportedError("it has a torch.autograd.Function, or a backward hook")
        for x in written:
            if _memory_of(x) in self._detached or (x.requires_grad and not torch.is_grad_enabled()):
                raise UnsupportedError(f"{op} changes a tensor without autograd's knowledge")

    def _detach(self, x: FunctionalTensor) -> torch.Tensor:
        if x.requires_grad:
            self._detached.add(_memory_of(x))
        return torch.ops.aten.detach.default(x)

    def _stopped(self, x: FunctionalTensor) -> torch.Tensor:
        return self._detach(x) if x.requires_grad else x

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if op in FunctionalTensor.metadata_fns:
            return op(*args, **kwargs)
        if op.namespace not in _OWN_NAMESPACES:
            raise UnsupportedError(f"{op} is a custom or higher-order operator")
        self._check(op, _written_by(op, args, kwargs))
        if op is torch.ops.aten.detach.default and isinstance(args[0], FunctionalTensor):
            return self._detach(args[0])
        if self._matters and not torch.is_grad_enabled():
            args, kwargs = tree_map_only(FunctionalTensor, self._stopped, (args, kwargs))
        try:
            return op(*args, **kwargs)
        except (DataDependentOutputException, DynamicOutputShapeException) as error:
            raise UnsupportedError(
                f"Python or a shape depends on a tensor's values, through {op}"
            ) from error


def _value_of(x: torch.Tensor) -> torch.Tensor:
    if not isinstance(x, FunctionalTensor):
        raise UnsupportedError("it returns a tensor that it was not given and did not make")
    torch._sync(x)
    return torch._from_functional_tensor(x.elem)


def _writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _has_effect(node: Node) -> bool:
    """An operator with no result is there to check something."""
    if node.op in {"placeholder", "output"}:
        return True
    is_operator = getattr(node.target, "namespace", None) == "aten"
    return is_operator and not node.target._schema.returns


def capture(
    f: Callable[[list[torch.Tensor]], Sequence[torch.Tensor]], inputs: Sequence[torch.Tensor]
) -> Capture:
    """Traces f on tensors like the inputs, as if none of them shared memory with another."""
    results: list[Result] = []
    written: dict[int, bool] = {}

    def functional(*fakes: torch.Tensor) -> list[torch.Tensor]:
        with FunctionalTensorMode():
            traced = [FunctionalTensor.to_functional(x) for x in fakes]
            for real, x in zip(inputs, traced, strict=True):
                torch._mirror_autograd_meta_to(real, x)
            memories = {_memory_of(x): i for i, x in enumerate(traced)}
            with _Autograd(traced), WholeOperators():
                outputs = f(traced)
            values = [_value_of(y) for y in outputs]
            for y in outputs:
                memory = memories.setdefault(_memory_of(y), len(memories))
                results.append(Result(y.requires_grad, memory))
            for i, x in enumerate(traced):
                if _value_of(x) is not fakes[i]:
                    written[i] = x.requires_grad
                    values.append(_value_of(x))
        return values

    has_gradients = torch.is_grad_enabled()
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(has_gradients),
        _disable_saved_tensors_hooks_during_tracing(),
        # Under it, batch norm owns up to changing its statistics.
        enable_python_dispatcher(),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        fakes = [
            torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cpu") for x in inputs
        ]
        module = make_fx(functional, decompositions())(*fakes)
        if any(map(_writes, module.graph.nodes)):  # Some decompositions do.
            again = torch.func.functionalize(Marker(module).run)
            module = make_fx(lambda *args: again(*args), decompositions())(*fakes)  # noqa: PLW0108
    module.graph.eliminate_dead_code(_has_effect)
    return Capture(module, results, written)
