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


def _is_state(name: str, old: Any, new: Any, tensors: _Substitution) -> bool:
    """Whether an attribute that the loss has set carries a tensor from one step to the next."""
    if isinstance(old, int | float | str) and (type(old), old) == (type(new), new):
        return False
    if not (torch.is_tensor(old) and torch.is_tensor(new)):
        raise UnsupportedError(
            f'it sets the attribute "{name}", which would happen only once; make that a buffer, '
            "or if it is a cache, call the model first"
        )
    if tensors.has(old) and (new.shape, new.dtype) != (old.shape, old.dtype):
        raise UnsupportedError(f'it gives "{name}" another shape or type')
    return tensors.has(old) and tensors.stand_in(new) is not tensors.stand_in(old)


@contextmanager
def _attributes_put_back(
    modules: Sequence[torch.nn.Module], tensors: _Substitution
) -> Iterator[None]:
    """No traced tensor may stay in a module. One that replaces state is copied into that."""
    tables = [table for m in modules for table in (vars(m), m._buffers, m._parameters)]
    copies = [dict(table) for table in tables]
    try:
        yield
        writes = [
            (copy[name], new.detach().clone())
            for table, copy in zip(tables, copies, strict=True)
            for name, new in table.items()
            if new is not copy.get(name) and _is_state(name, copy.get(name), new, tensors)
        ]
        for old, new in writes:
            old.copy_(new)
    finally:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy)


@contextmanager
def _known_to_be_compiling() -> Iterator[None]:
    """Libraries ask torch.compiler.is_compiling before they take a shortcut that reads values."""
    before, torch.compiler._is_compiling_flag = torch.compiler._is_compiling_flag, True
    try:
        yield
    finally:
        torch.compiler._is_compiling_flag = before


def _generators() -> object:
    _, words, *rest = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), rest


def _check_nodes(captured: Capture) -> None:
    reasons = {
        f"{node.target} ({reason})": None
        for node, reason in captured.refusals().items()
        if not is_inner_gradient(node)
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
        with _known_to_be_compiling(), tensors, _attributes_put_back(modules, tensors):
            value = loss(inputs[len(state) :])
            if not torch.is_tensor(value) or value.numel() != 1 or not value.is_floating_point():
                raise TypeError("the loss must be a tensor of one float")
            return [tensors.stand_in(value)]

    before = _generators()
    with torch.enable_grad(), torch.compiler.set_stance("force_eager"):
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
