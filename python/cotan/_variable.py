"""Variables: tensors that can be assigned to."""

import operator
from collections.abc import Callable
from typing import Any

from . import _core
from ._tensor import NUMBER_TYPES, Tensor, TensorLike, as_tensor, from_number

__all__ = ["Variable", "parameter"]


def _in_place(op: Callable[..., Tensor]) -> Callable[["Variable", TensorLike], "Variable"]:
    def update(v: "Variable", other: TensorLike) -> "Variable":
        v.assign(op(v, other))
        return v

    return update


class Variable(Tensor):
    """State. It stands for its present value, and compiled functions read it at each call."""

    __slots__ = ()

    def __new__(cls, x: TensorLike, name: str = "", *, trainable: bool = False) -> "Variable":
        return (_core.parameter_new if trainable else _core.variable_new)(name, as_tensor(x))

    @property
    def name(self) -> str:
        return _core.variable_name(self)

    @property
    def trainable(self) -> bool:
        return _core.is_trainable(self)

    @trainable.setter
    def trainable(self, value: bool) -> None:
        _core.set_trainable(self, value)

    def read(self) -> Tensor:
        """The present value, which later assignments leave as it is."""
        return _core.read(self)

    _present = read

    def assign(self, value: TensorLike) -> None:
        is_number = type(value) in NUMBER_TYPES
        new = _core.broadcast(from_number(value, self.dtype), self.shape) if is_number else value
        _core.assign(self, as_tensor(new))

    def __setitem__(self, index: object, value: TensorLike) -> None:
        self.assign(self.at[index].set(value))

    __iadd__, __isub__, __imul__ = map(_in_place, (operator.add, operator.sub, operator.mul))
    __itruediv__, __ifloordiv__ = map(_in_place, (operator.truediv, operator.floordiv))
    __imod__, __ipow__, __imatmul__ = map(_in_place, (operator.mod, operator.pow, operator.matmul))
    __iand__, __ior__, __ixor__ = map(_in_place, (operator.and_, operator.or_, operator.xor))
    __ilshift__, __irshift__ = map(_in_place, (operator.lshift, operator.rshift))

    def __reduce__(self) -> tuple[Any, ...]:
        return (parameter if self.trainable else Variable), (self.read(), self.name)


def parameter(x: TensorLike, name: str = "") -> Variable:
    """A variable that optimizers train. Checkpoints need each to have a name of its own."""
    return Variable(x, name, trainable=True)
