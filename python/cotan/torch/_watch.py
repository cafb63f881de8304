"""Noticing, in microseconds, that something which a compiled step took from Python has changed.

A watch is mostly a list of live objects beside a list of copies, which one `==` compares. That runs
in C, and passes over whatever is still the very same object.
"""

import dis
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from types import CellType
from typing import Any

import torch
from torch.nn.modules import module as all_modules
from torch.utils.hooks import RemovableHandle

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_address = torch.Tensor.data_ptr
_requires_grad = operator.attrgetter("requires_grad")


class _Test:  # noqa: PLW1641
    """It equals what passes it."""

    def __init__(self, passes: Callable[[Any], bool]) -> None:
        self._passes = passes

    def __eq__(self, other: object) -> bool:
        return self._passes(other)


ANYTHING = _Test(lambda _: True)


def _copy(x: object) -> object:
    """Two tensors never count as equal: for more than one element, asking is an error."""
    if isinstance(x, torch.Tensor) and x.numel() == 1:
        return _Test(lambda other: other is x)
    return list(x) if type(x) is list else x


def hooks_of(x: torch.Tensor) -> int:
    return len(x._backward_hooks or ()) + len(x._post_accumulate_grad_hooks or ())


class Watch:
    def __init__(self) -> None:
        self._live: list[object] = []
        self._copies: list[object] = []
        self._tensors: list[torch.Tensor] = []
        self._addresses: list[int] = []
        self._leaves: list[torch.Tensor] = []
        self._flags: list[bool] = []
        # These count hooks. They need asking only when PyTorch has made another, anywhere.
        self._counters: list[Callable[[], int]] = []
        self._next_hook = -1

    def holds(self) -> bool:
        if self._next_hook != RemovableHandle.next_id:
            if any(count() for count in self._counters):
                return False
            self._next_hook = RemovableHandle.next_id
        try:
            return (
                self._copies == self._live
                and self._addresses == [*map(_address, self._tensors)]
                and self._flags == [*map(_requires_grad, self._leaves)]
            )
        except (RuntimeError, ValueError):  # Two arrays have met, so one has been replaced.
            return False

    def copy(self) -> "Watch":
        other = Watch()
        vars(other).update({name: list(x) for name, x in vars(self).items() if type(x) is list})
        return other

    def add(self, live: object, copy: object) -> None:
        self._live.append(live)
        self._copies.append(copy)

    def add_dict(self, live: Mapping[Any, object], **own: object) -> None:
        self.add(live, {key: _copy(x) for key, x in live.items()} | own)

    def add_test(self, passes: Callable[[Any], bool], subject: object) -> None:
        self.add(subject, _Test(passes))

    def add_hooks(self, table: Mapping[Any, object]) -> None:
        if table:
            self.add_dict(table)
        else:
            self._counters.append(table.__len__)

    def add_memory(self, tensors: Iterable[torch.Tensor]) -> None:
        for x in tensors:
            self._tensors.append(x)
            self._addresses.append(x.data_ptr())

    def add_parameter(self, x: torch.Tensor) -> None:
        self._leaves.append(x)
        self._flags.append(x.requires_grad)
        if not hooks_of(x):
            self._counters.append(lambda: hooks_of(x))

    def add_modules(self, modules: Iterable[torch.nn.Module]) -> None:
        """Their attributes, such as `training`, and their tensors, children and hooks."""
        for hooks in _HOOKS:
            self.add_hooks(getattr(all_modules, f"_global{hooks}"))
        for module in modules:
            for table in (vars(module), module._parameters, module._buffers, module._modules):
                self.add_dict(table)
            for hooks in _HOOKS:
                self.add_hooks(getattr(module, hooks))

    def add_function(self, f: object) -> None:
        """The variables that it takes from around it, but not those of the functions it calls."""
        for cell in getattr(f, "__closure__", None) or ():
            if cell != CellType():
                self.add(cell, CellType(_copy(cell.cell_contents)))
        scope: dict[str, object] = getattr(f, "__globals__", {})
        code = dis.get_instructions(f.__code__) if hasattr(f, "__code__") else ()
        loaded = {each.argval for each in code if each.opname == "LOAD_GLOBAL"}
        names = [name for name in loaded & scope.keys() if not inspect.ismodule(scope[name])]
        copies = [_copy(scope[name]) for name in names]
        if names:
            self.add_test(lambda scope: copies == [*map(scope.get, names)], scope)
