"""Tensors, and the operands that become them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core, _dtypes, _indexing
from ._dtypes import BY_NUMBER, RANKS, DType, DTypeLike, as_dtype, promoted
from ._errors import ArgumentError, TracedValueError
from ._exchange import BORROWED, COPIED, CPU, export_dlpack, import_array, import_dlpack

__all__ = ["Tensor", "asarray", "from_dlpack", "tensor"]

TensorLike: TypeAlias = "Tensor | npt.ArrayLike"
Axes: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = int | Sequence[int]

NUMBER_TYPES = {bool: _dtypes.bool, int: _dtypes.int64, float: _dtypes.float64}


def _import(x: object, how: int) -> "Tensor":
    if isinstance(x, Tensor):
        return x
    if isinstance(x, list | tuple) and _holds_tensor(x):
        return _core.stack(alike(*(_import(each, COPIED) for each in x)), 0)
    return import_array(x, how)


def _holds_tensor(x: object) -> bool:
    return isinstance(x, Tensor) or (isinstance(x, list | tuple) and any(map(_holds_tensor, x)))


def tensor(x: TensorLike, dtype: DTypeLike = None) -> "Tensor":
    """A tensor with its own copy of the elements. Its type is the one that NumPy would choose."""
    # An operator makes the copy of a tensor, so that gradients pass through it.
    return asarray(_core.where(True, x, x) if isinstance(x, Tensor) else as_tensor(x), dtype)


def asarray(x: TensorLike, dtype: DTypeLike = None) -> "Tensor":
    """A tensor over the memory of `x`, if that is dense, row-major and of the type.

    Do not write to `x` while a call, a compiled function or the tape may still read it.
    """
    result = _import(x, BORROWED)
    return result if dtype is None else result.astype(dtype)


def from_dlpack(x: object) -> "Tensor":
    """asarray, for any object with __dlpack__."""
    return import_dlpack(x, BORROWED)


def as_tensor(x: object) -> "Tensor":
    """For an operand. It copies, since a result, the tape or a trace may keep the elements."""
    return x if isinstance(x, Tensor) else _import(x, COPIED)


def from_number(x: object, dtype: DType) -> "Tensor":
    if dtype.kind == "f" or abs(x) < 2**53:  # type: ignore[arg-type]
        return _core.scalar(dtype, x)
    return tensor(np.array(x, dtype.name))


def _common_type(operands: Sequence[Any]) -> DType:
    """Numbers, and then tensors with no axes, count only if they bring another kind of number."""
    by_weight: dict[int, DType] = {}
    for x in operands:
        number = NUMBER_TYPES.get(type(x))
        weight, dtype = (0, number) if number is not None else (1 + bool(x.shape), x.dtype)
        by_weight[weight] = promoted(by_weight.get(weight, dtype), dtype)
    result, *weaker = (by_weight[weight] for weight in sorted(by_weight, reverse=True))
    for dtype in weaker:
        if RANKS[dtype.kind] > RANKS[result.kind]:
            result = promoted(result, dtype)
    return result


def alike(*operands: object, floats: bool = False) -> list["Tensor"]:
    """The operands in one type, which with `floats` is a float's."""
    if not operands:
        raise ArgumentError("at least one tensor is needed")
    all_: list[Any] = [x if type(x) in NUMBER_TYPES else as_tensor(x) for x in operands]
    dtype = _common_type(all_)
    if floats and dtype.kind != "f":
        dtype = _dtypes.float64
    return [x.astype(dtype) if isinstance(x, Tensor) else from_number(x, dtype) for x in all_]


def binary(op: Callable[..., "Tensor"], a: object, b: object, floats: bool = False) -> "Tensor":
    if isinstance(a, Tensor) and (not floats or a.dtype.kind == "f"):
        if isinstance(b, Tensor) and a._dtype == b._dtype:
            return op(a, b)
        if type(b) in NUMBER_TYPES and a.dtype.kind == "f":
            return op(a, _core.scalar(a._dtype, b))
    return op(*alike(a, b, floats=floats))


def as_floats(x: object) -> "Tensor":
    t = as_tensor(x)
    return t if t.dtype.kind == "f" else t.astype(_dtypes.float64)


def axes_of(axis: Axes) -> Sequence[int] | None:
    return axis if axis is None else shape_of(axis)


def shape_of(shape: Shape) -> Sequence[int]:
    return (shape,) if isinstance(shape, int | np.integer) else shape


def _floor_divide(a: "Tensor", b: "Tensor") -> "Tensor":
    rest = _core.fmod(a, b)
    quotient = _core.div(_core.sub(a, rest), b)
    if a.dtype.kind == "f":
        quotient = _core.where(b == 0, _core.div(a, b), _core.round(quotient))
    rounded_up = (rest != 0) & ((rest < 0) != (b < 0))
    return _core.sub(quotient, rounded_up.astype(a.dtype))


def _add(a: "Tensor", b: "Tensor") -> "Tensor":
    return _core.or_(a, b) if a.dtype is _dtypes.bool else _core.add(a, b)


def _multiply(a: "Tensor", b: "Tensor") -> "Tensor":
    return _core.and_(a, b) if a.dtype is _dtypes.bool else _core.mul(a, b)


def _compare(op: Callable[..., "Tensor"], a: "Tensor", other: object) -> "Tensor":
    """Integers meet in a type that holds both, even if one is a number or has no axes."""
    if a.dtype.kind == "f" or type(other) is float:
        return binary(op, a, other)
    b = as_tensor(other)
    if b.dtype.kind == "f":
        return binary(op, a, b)
    common = promoted(a.dtype, b.dtype)
    if common.kind != "f":
        return op(a.astype(common), b.astype(common))
    # No type holds both uint64 and a signed one. Signs decide where they differ.
    x, y = a.astype(common), b.astype(common)
    exact = op(a.astype(_dtypes.uint64), b.astype(_dtypes.uint64))
    return _core.where((x < 0) | (y < 0), op(x, y), exact)


_Operator: TypeAlias = Callable[["Tensor", TensorLike], "Tensor"]


def _operator(op: Callable[..., "Tensor"], floats: bool = False) -> tuple[_Operator, _Operator]:
    """A method, and its reflection."""
    return lambda a, b: binary(op, a, b, floats), lambda a, b: binary(op, b, a, floats)


def _comparison(op: Callable[..., "Tensor"]) -> _Operator:
    return lambda a, b: _compare(op, a, b)


class Tensor(_core.Value):
    """An immutable array. While it is being traced, it has only a shape and a type."""

    __slots__ = ("__weakref__",)
    # NumPy then leaves `array + tensor` to the tensor.
    __array_priority__ = 100

    def __new__(cls, x: TensorLike, dtype: DTypeLike = None) -> "Tensor":
        return tensor(x, dtype)

    @property
    def dtype(self) -> DType:
        return BY_NUMBER[self._dtype]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def _present(self) -> "Tensor":
        """For a result with the same elements, which must not follow a variable's assignments."""
        return self

    # ---- The elements ----

    def numpy(self) -> npt.NDArray[Any]:
        """A read-only view. NumPy has no bfloat16, so that gives a copy in float32."""
        x = self.astype(_dtypes.float32) if self.dtype is _dtypes.bfloat16 else self
        try:
            return np.asarray(memoryview(x))
        except ArgumentError as error:
            raise TracedValueError(
                f"this {self._type} is being traced, so it has no elements yet. Return it from "
                "the function, or use cotan.host to run Python on it"
            ) from error

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return export_dlpack(self, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        try:
            return bool(self.numpy())
        except TracedValueError:
            raise TracedValueError(
                f"Python cannot branch on this {self._type}, which is being traced. Use cotan.cond "
                "in place of `if`, cotan.while_loop in place of `while`, or cotan.where"
            ) from None

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self.numpy().__index__()

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    @property
    def _type(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __repr__(self) -> str:
        start = f"{type(self).__name__}("
        try:
            elements = np.array2string(self.numpy(), separator=", ", prefix=start)
        except TracedValueError:
            return f"{start}traced {self._type})"
        return f"{start}{elements}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        return tensor, (self.numpy(), self.dtype.name)

    # ---- Operators ----

    __add__, __radd__ = _operator(_add)
    __sub__, __rsub__ = _operator(_core.sub)
    __mul__, __rmul__ = _operator(_multiply)
    __truediv__, __rtruediv__ = _operator(_core.div, floats=True)
    __floordiv__, __rfloordiv__ = _operator(_floor_divide)
    __mod__, __rmod__ = _operator(_core.mod)
    __pow__, __rpow__ = _operator(_core.pow)
    __matmul__, __rmatmul__ = _operator(_core.matmul)
    __and__, __rand__ = _operator(_core.and_)
    __or__, __ror__ = _operator(_core.or_)
    __xor__, __rxor__ = _operator(_core.xor)
    __lshift__, __rlshift__ = _operator(_core.bit_shift_left)
    __rshift__, __rrshift__ = _operator(_core.bit_shift_right)
    __lt__, __le__ = _comparison(_core.less), _comparison(_core.less_equal)
    __gt__, __ge__ = _comparison(_core.greater), _comparison(_core.greater_equal)

    def __eq__(self, other: object) -> "Tensor":  # type: ignore[override]
        if isinstance(other, str | None):
            return NotImplemented
        return _compare(_core.equal, self, other)

    def __ne__(self, other: object) -> "Tensor":  # type: ignore[override]
        if isinstance(other, str | None):
            return NotImplemented
        return _compare(_core.not_equal, self, other)

    __hash__ = object.__hash__

    def __neg__(self) -> "Tensor":
        return _core.neg(self)

    def __pos__(self) -> "Tensor":
        return self._present()

    def __abs__(self) -> "Tensor":
        return _core.abs(self)

    def __invert__(self) -> "Tensor":
        return _core.not_(self)

    # ---- Indexing ----

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __getitem__(self, index: object) -> "Tensor":
        return _indexing.read(self._present(), index, as_tensor)

    def __setitem__(self, index: object, value: TensorLike) -> None:
        raise TypeError("tensors are immutable; x.at[index].set(value) gives a changed one")

    @property
    def at(self) -> "_indexing.Places":
        """x.at[index].set(value), .add(value) and so on give x with those elements changed."""
        return _indexing.Places(self, as_tensor)

    # ---- Shapes and types ----

    def astype(self, dtype: DTypeLike) -> "Tensor":
        wanted = as_dtype(dtype)
        return self._present() if wanted is self.dtype else _core.cast(self, wanted)

    def reshape(self, *shape: Shape) -> "Tensor":
        return _core.reshape(self, shape_of(shape[0]) if len(shape) == 1 else shape)

    def flatten(self) -> "Tensor":
        return self.reshape(-1)

    ravel = flatten

    def transpose(self, *axes: Axes) -> "Tensor":
        order = axes_of(axes[0]) if len(axes) == 1 else axes
        return _core.transpose(self, range(self.ndim)[::-1] if order is None or not axes else order)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    @property
    def mT(self) -> "Tensor":
        return self.swapaxes(-1, -2)

    def swapaxes(self, a: int, b: int) -> "Tensor":
        return _core.swap_axes(self, a, b)

    def squeeze(self, axis: int | None = None) -> "Tensor":
        if axis is None:
            return self.reshape([size for size in self.shape if size != 1])
        return _core.squeeze(self, axis)

    # ---- Reductions ----

    def _widened(self) -> "Tensor":
        """As NumPy sums small integers."""
        kind = self.dtype.kind
        return (
            self if kind == "f" else self.astype(_dtypes.uint64 if kind == "u" else _dtypes.int64)
        )

    def _along(self, axis: int | None) -> tuple["Tensor", int]:
        return (self.flatten(), 0) if axis is None else (self, axis)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.sum(self._widened(), axes_of(axis), keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.prod(self._widened(), axes_of(axis), keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.mean(as_floats(self), axes_of(axis), keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> "Tensor":
        return _core.variance(as_floats(self), axes_of(axis), ddof, keepdims)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> "Tensor":
        return _core.sqrt(self.var(axis, ddof=ddof, keepdims=keepdims))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.max(self, axes_of(axis), keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.min(self, axes_of(axis), keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.any(self.astype(_dtypes.bool), axes_of(axis), keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> "Tensor":
        return _core.all(self.astype(_dtypes.bool), axes_of(axis), keepdims)

    def _position(self, op: Callable[..., "Tensor"], axis: int | None, keep: bool) -> "Tensor":
        found = op(*self._along(axis), keep)
        return found.reshape([1] * self.ndim) if keep and axis is None else found

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Tensor":
        return self._position(_core.argmax, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> "Tensor":
        return self._position(_core.argmin, axis, keepdims)

    def cumsum(self, axis: int | None = None) -> "Tensor":
        return _core.cumsum(*self._widened()._along(axis), False, False)

    # ---- The tape ----

    def backward(self, cotangent: "TensorLike | None" = None, *, keep: bool = False) -> None:
        """Adds to the `grad` of each parameter and watched tensor that this one came from."""
        _core.backward(self, {"cotangent": cotangent, "keep": keep})

    @property
    def grad(self) -> "Tensor | None":
        total = _core.gradient_of(self)
        return None if total is None else _core.dense_gradient(self, total)
