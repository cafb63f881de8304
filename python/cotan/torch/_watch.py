"""Noticing, in a microsecond or two, that something which a compiled step took from Python has
changed.

A watch is a list of live objects beside a list of copies, which one `==` compares. That runs in C,
and passes over whatever is still the very same object.
"""

from collections.abc import Callable, Iterable, Mapping
from types import CellType
from typing import Any

import torch
from torch.nn.modules import module as all_modules

_TABLES = (
    *("_parameters", "_buffers", "_modules"),
    *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
)


class _Test:  # noqa: PLW1641
    """It equals what passes it."""

    __slots__ = ("_passes",)

    def __init__(self, passes: Callable[[Any], bool]) -> None:
        self._passes = passes

    def __eq__(self, other: object) -> bool:
        return self._passes(other)


class _SameTensor:  # noqa: PLW1641
    """It equals one tensor, while that has the same memory and treats its gradient alike."""

    __slots__ = ("_address", "_hooks", "_requires_grad", "_tensor")

    def __init__(self, x: torch.Tensor) -> None:
        self._tensor, self._address = x, x.data_ptr()
        self._requires_grad, self._hooks = x.requires_grad, x._backward_hooks

    def __eq__(self, x: Any) -> bool:
        return (
            x is self._tensor
            and x.data_ptr() == self._address
            and x.requires_grad is self._requires_grad
            and x._backward_hooks is self._hooks
        )


ANYTHING = _Test(lambda _: True)


def _copy(x: object) -> object:
    if isinstance(x, torch.Tensor):
        return _SameTensor(x)
    return list(x) if type(x) is list else x


class Watch:
    def __init__(self, *others: "Watch") -> None:
        self._live: list[object] = [x for other in others for x in other._live]
        self._copies: list[object] = [x for other in others for x in other._copies]

    def holds(self) -> bool:
        try:
            return self._copies == self._live
        except (RuntimeError, ValueError):  # Two arrays met, so they are not the same one.
            return False

    def add(self, live: object, copy: object) -> None:
        self._live.append(live)
        self._copies.append(copy)

    def add_dict(self, live: Mapping[Any, object], **own: object) -> None:
        self.add(live, {key: _copy(x) for key, x in live.items()} | own)

    def add_keys(self, live: Mapping[str, object], keys: Iterable[str]) -> None:
        """Other keys may change."""
        known = [key for key in keys if key in live]
        copies = [_copy(live[key]) for key in known]
        self.add(live, _Test(lambda _: copies == [live.get(key) for key in known]))

    def add_tensor(self, x: torch.Tensor) -> None:
        self.add(x, _SameTensor(x))

    def add_modules(self, modules: Iterable[torch.nn.Module]) -> None:
        """Their attributes, such as `training`, and their tensors, children and hooks."""
        for table in _TABLES[3:]:
            self.add_dict(getattr(all_modules, f"_global{table}"))
        for module in modules:
            self.add_dict(vars(module))
            for table in _TABLES:
                self.add_dict(getattr(module, table))

    def add_function(self, f: object) -> None:
        """The variables that it takes from around it, but not those of the functions it calls."""
        for cell in getattr(f, "__closure__", None) or ():
            if cell != CellType():
                self.add(cell, CellType(_copy(cell.cell_contents)))
        if code := getattr(f, "__code__", None):
            names: dict[str, object] = getattr(f, "__globals__", {})
            data = [
                n for n in code.co_names if isinstance(names.get(n), int | float | torch.Tensor)
            ]
            if data:
                self.add_keys(names, data)
