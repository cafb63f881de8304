"""The table of rules, and what a rule is given.

A rule takes a Call and then its operator's arguments, all of them and in the schema's order. It
gives a tensor of the node's shape, which is then cast to the node's type. Of several results, any
may be a function that makes it, and is called only if the graph uses that result.

A guard takes the same arguments, with fake tensors and no Call. It gives a reason to refuse them,
or else something false.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ..._dtypes import DType
from ..._tensor import Tensor
from .numbers import DTYPES, Operand, convert, working_type

Results: TypeAlias = Sequence[Tensor | Callable[[], Tensor]]
Lower: TypeAlias = Callable[..., Tensor | Results]
Guard: TypeAlias = Callable[..., str | bool | None]
_Lower = TypeVar("_Lower", bound=Lower)


@dataclass(frozen=True)
class Rule:
    lower: Lower
    guard: Guard | None
    random: bool | Callable[..., bool]  # It may depend on the arguments.
    # How many of the results it gives, if the rest only serve PyTorch's backward pass.
    results: int | None


# By the operator's name, as in "aten.add.Tensor".
RULES: dict[str, Rule] = {}


def full_name(name: str) -> str:
    return f"aten.{name}" if "." in name else f"aten.{name}.default"


def lowers(
    names: str,
    unless: Guard | None = None,
    *,
    random: bool | Callable[..., bool] = False,
    results: int | None = None,
) -> Callable[[_Lower], _Lower]:
    """Makes a function the rule of some overloads, as in "neg add.Tensor"."""

    def register(lower: _Lower) -> _Lower:
        rule = Rule(lower, unless, random, results)
        RULES.update(dict.fromkeys(map(full_name, names.split()), rule))
        return lower

    return register


def table(rows: Mapping[str, Lower], unless: Guard | None = None) -> None:
    for names, lower in rows.items():
        lowers(names, unless)(lower)


def arguments(node: Node, value_of: Callable[[Node], Any]) -> list[Any]:
    given = map_arg(node.args, value_of)
    rest = node.target._schema.arguments[len(given) :]
    return [*given, *(map_arg(node.kwargs.get(a.name, a.default_value), value_of) for a in rest)]


def example(node: Node) -> Any:
    return node.meta["val"]


@dataclass(frozen=True)
class Call:
    """A node that is being lowered. Its type and shape are those of its first result."""

    node: Node
    lowered: Mapping[Node, list[Any]]  # The arguments of earlier nodes.
    key: Tensor | None  # Its own, if the rule is random.

    @property
    def _first(self) -> torch.Tensor:
        result = example(self.node)
        return result if isinstance(result, torch.Tensor) else result[0]

    @property
    def dtype(self) -> DType:
        return DTYPES[self._first.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._first.shape)

    def shape_of(self, result: int) -> tuple[int, ...]:
        return tuple(example(self.node)[result].shape)

    def operand(self, x: Operand) -> Tensor:
        """x in the result's working type. A single number is not rounded to a half on its way."""
        dtype = self.dtype
        if dtype.kind != "f" or (isinstance(x, Tensor) and x.shape):
            x = convert(x, dtype)
        return convert(x, working_type(dtype))

    def source(self, name: str) -> list[Any] | None:
        """The arguments of the operator that made the first argument, if it is this one."""
        node = self.node.args[0]
        if str(node.target) != full_name(name):
            return None
        return self.lowered.get(node)


def not_floats(x: torch.Tensor, *_: object) -> str | None:
    return None if x.is_floating_point() else f"it is of {x.dtype}"


def not_filled_floats(x: torch.Tensor, *_: object) -> str | None:
    return not_floats(x) or ("its input is empty" if x.numel() == 0 else None)
