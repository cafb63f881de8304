"""Tracing a loss as Python runs it, with every tensor that it reaches for as an input."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from .._errors import UnsupportedError
from ._capture import Capture, capture
from ._inner_gradients import is_inner_gradient, traced_grad
from ._lowering import refusal

_ON_THE_TAPE = {
    *(torch.autograd.backward, torch.Tensor.backward),
    *(torch.Tensor.register_hook, torch.Tensor.retain_grad),
}


class _Substitution(TorchFunctionMode):
    """Gives each of PyTorch's functions traced tensors in place of real ones."""

    def __init__(self, real: Sequence[torch.Tensor], traced: Sequence[torch.Tensor]) -> None:
        super().__init__()
        # Each entry holds its key's tensor, so that no other gets that id.
        self._stand_ins = {id(x): (x, y) for x, y in zip(real, traced, strict=True)}
        self.strangers: dict[int, torch.Tensor] = {}

    def has(self, x: object) -> bool:
        return id(x) in self._stand_ins

    def stand_in(self, x: torch.Tensor) -> torch.Tensor:
        while self.has(x):
            x = self._stand_ins[id(x)][1]
        if type(x) in {torch.Tensor, torch.nn.Parameter}:
            if not torch._C._functorch.is_functorch_wrapped_tensor(x):
                self.strangers[id(x)] = x
        elif not isinstance(x, FunctionalTensor | FakeTensor):
            raise UnsupportedError(f"it uses a {type(x).__name__}")
        return x

    def _start_afresh(self, x: torch.Tensor, requires_grad: bool) -> torch.Tensor:
        """A change to the flag counts from now on, so the later uses need a node of their own."""
        if x.requires_grad != requires_grad:
            self._stand_ins[id(x)] = x, x.detach().requires_grad_(requires_grad)
        return self.stand_in(x)

    def __torch_function__(
        self, f: Any, _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        args, named = tree_map_only(torch.Tensor, self.stand_in, (args, kwargs or {}))
        if f is torch.autograd.grad:
            return traced_grad(*args, **named)
        if f in _ON_THE_TAPE:
            raise UnsupportedError(f"it calls {f.__name__}")
        if f == torch.Tensor.data.__set__:
            raise UnsupportedError("it assigns to a tensor's .data; use copy_")
        if f in (torch.Tensor.requires_grad_, torch.Tensor.requires_grad.__set__):
            return self._start_afresh(args[0], *[*args[1:], *named.values(), True][:1])
        if f is torch.Tensor.detach_:
            return self._start_afresh(args[0], False)
        return f(*args, **named)


def _keep_change(name: str, old: object, new: object, tensors: _Substitution) -> None:
    """A tensor that takes the place of a buffer is copied into it."""
    if tensors.has(old) and isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise UnsupportedError(f'it gives "{name}" another shape or type')
        if tensors.stand_in(new) is not tensors.stand_in(old):
            old.copy_(new.detach())
    elif isinstance(old, int | float | str) and (type(old), old) != (type(new), new):
        raise UnsupportedError(
            f'it changes the attribute "{name}", which would happen only once; make that a buffer'
        )


@contextmanager
def _attributes_put_back(
    modules: Sequence[torch.nn.Module], tensors: _Substitution
) -> Iterator[None]:
    """No traced tensor may stay behind in a module."""
    tables = [table for m in modules for table in (vars(m), m._buffers, m._parameters)]
    copies = [dict(table) for table in tables]
    try:
        yield
        for table, copy in zip(tables, copies, strict=True):
            for name, old in copy.items():
                if table.get(name) is not old:
                    _keep_change(name, old, table.get(name), tensors)
    finally:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy)


def _generators() -> object:
    _, words, *rest = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), rest


def _check_nodes(captured: Capture) -> None:
    reasons = {
        f"{node.target} ({reason})": None
        for node in captured.module.graph.nodes
        if isinstance(node.target, torch._ops.OpOverload)
        and not is_inner_gradient(node)
        and (reason := refusal(node))
    }
    if reasons:
        raise UnsupportedError(f"it has {', '.join(reasons)}")


@dataclass(frozen=True)
class TracedLoss:
    captured: Capture  # (state..., batch...) -> (loss, the new values of some state...)
    state: list[torch.Tensor]


def trace_loss(
    loss: Callable[[list[torch.Tensor]], torch.Tensor],
    modules: Sequence[torch.nn.Module],
    batch: Sequence[torch.Tensor],
) -> TracedLoss:
    """The state is the modules' parameters and buffers, and then any other tensor that it uses."""
    own = (x for m in modules for x in (*m._parameters.values(), *m._buffers.values()))
    state = {id(x): x for x in own if x is not None}
    strangers: dict[int, torch.Tensor] = {}

    def traced(inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        tensors = _Substitution(list(state.values()), inputs[: len(state)])
        tensors.strangers = strangers
        with tensors, _attributes_put_back(modules, tensors):
            value = loss(inputs[len(state) :])
            if not torch.is_tensor(value) or value.numel() != 1 or not value.is_floating_point():
                raise TypeError("the loss must be a tensor of one float")
            return [tensors.stand_in(value)]

    before = _generators()
    with torch.enable_grad():
        try:
            captured = capture(traced, [*state.values(), *batch])
        except Exception:
            if not strangers:
                raise
        if strangers:  # The first trace has served only to find them.
            state |= strangers
            captured = capture(traced, [*state.values(), *batch])
    if _generators() != before:
        raise UnsupportedError("it draws numbers from Python or NumPy; draw them with torch")
    _check_nodes(captured)
    return TracedLoss(captured, list(state.values()))
