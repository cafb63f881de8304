"""Functions with NumPy's names and meanings."""

import builtins
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from . import _core, _dtypes
from ._dtypes import DTypeLike, as_dtype
from ._indexing import from_start
from ._tensor import (
    Axes,
    Shape,
    Tensor,
    TensorLike,
    alike,
    as_floats,
    as_tensor,
    axes_of,
    binary,
    shape_of,
    tensor,
)
from ._transforms import choice

__all__ = [
    "abs", "all", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "argmax", "argmin", "argsort", "broadcast_to", "ceil", "clip", "concatenate", "cos",
    "cosh", "cumsum", "einsum", "erf", "exp", "expand_dims", "expm1", "eye", "flip", "floor",
    "full", "isfinite", "isinf", "isnan", "linspace", "log", "log1p", "logsumexp", "matmul", "max",
    "maximum", "mean", "min", "minimum", "ones", "ones_like", "pad", "prod", "repeat", "reshape",
    "roll", "round", "sign", "sin", "sinh", "sort", "split", "sqrt", "square", "stack", "std",
    "sum", "take_along_axis", "tan", "tanh", "top_k", "transpose", "tril", "triu", "trunc", "var",
    "where", "zeros", "zeros_like",
]  # fmt: skip

Unary: TypeAlias = Callable[[TensorLike], Tensor]
Binary: TypeAlias = Callable[[TensorLike, TensorLike], Tensor]

# ---- Making tensors ----


def full(shape: Shape, value: TensorLike, dtype: DTypeLike = None) -> Tensor:
    return _core.broadcast(tensor(value, dtype), shape_of(shape))


def zeros(shape: Shape, dtype: DTypeLike = _dtypes.float64) -> Tensor:
    return _core.full(as_dtype(dtype), shape_of(shape), 0)


def ones(shape: Shape, dtype: DTypeLike = _dtypes.float64) -> Tensor:
    return _core.full(as_dtype(dtype), shape_of(shape), 1)


def zeros_like(x: TensorLike) -> Tensor:
    return _core.zeros_like(as_tensor(x))


def ones_like(x: TensorLike) -> Tensor:
    like = as_tensor(x)
    return ones(like.shape, like.dtype)


def eye(
    rows: int, columns: int | None = None, k: int = 0, dtype: DTypeLike = _dtypes.float64
) -> Tensor:
    return _core.eye(as_dtype(dtype), rows, rows if columns is None else columns, k)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike = None
) -> Tensor:
    return tensor(np.arange(start, stop, step), dtype)


def linspace(start: float, stop: float, num: int = 50, dtype: DTypeLike = None) -> Tensor:
    points = np.linspace(start, stop, num)
    rounds_down = dtype is not None and as_dtype(dtype).kind in "iu"
    return tensor(np.floor(points) if rounds_down else points, dtype)


# ---- Elementwise ----


def of_floats(op: Callable[[Tensor], Tensor]) -> Unary:
    return lambda x: op(as_floats(x))


def _of_numbers(op: Callable[[Tensor], Tensor]) -> Unary:
    return lambda x: op(as_tensor(x))


def _of_two(op: Callable[..., Tensor], floats: bool = False) -> Binary:
    return lambda a, b: binary(op, a, b, floats)


sqrt = of_floats(_core.sqrt)
exp = of_floats(_core.exp)
expm1 = of_floats(_core.expm1)
log = of_floats(_core.log)
log1p = of_floats(_core.log1p)
erf = of_floats(_core.erf)
sin = of_floats(_core.sin)
cos = of_floats(_core.cos)
tan = of_floats(_core.tan)
sinh = of_floats(_core.sinh)
cosh = of_floats(_core.cosh)
tanh = of_floats(_core.tanh)
arcsin = of_floats(_core.asin)
arccos = of_floats(_core.acos)
arctan = of_floats(_core.atan)
arcsinh = of_floats(_core.asinh)
arccosh = of_floats(_core.acosh)
arctanh = of_floats(_core.atanh)
isnan = of_floats(_core.is_nan)
isinf = of_floats(_core.is_inf)
isfinite = of_floats(_core.is_finite)
abs = _of_numbers(_core.abs)
sign = _of_numbers(_core.sign)
square = _of_numbers(_core.square)
floor = _of_numbers(_core.floor)
ceil = _of_numbers(_core.ceil)
round = _of_numbers(_core.round)
trunc = _of_numbers(_core.trunc)
maximum = _of_two(_core.maximum)
minimum = _of_two(_core.minimum)
arctan2 = _of_two(_core.atan2, floats=True)
matmul = _of_two(_core.matmul)


def where(condition: TensorLike, a: TensorLike, b: TensorLike) -> Tensor:
    """The side that is not taken adds nothing to a gradient, even where it is NaN."""
    return _core.where(as_tensor(condition).astype(_dtypes.bool), *alike(a, b))


def clip(x: TensorLike, low: "TensorLike | None", high: "TensorLike | None") -> Tensor:
    given = iter(alike(x, *(bound for bound in (low, high) if bound is not None)))
    return _core.clip(*(None if each is None else next(given) for each in (x, low, high)))


# ---- Reductions and order ----


def sum(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).sum(axis, keepdims=keepdims)


def prod(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).prod(axis, keepdims=keepdims)


def mean(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).mean(axis, keepdims=keepdims)


def max(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).max(axis, keepdims=keepdims)


def min(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).min(axis, keepdims=keepdims)


def any(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).any(axis, keepdims=keepdims)


def all(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).all(axis, keepdims=keepdims)


def var(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    return as_tensor(x).var(axis, ddof=ddof, keepdims=keepdims)


def std(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    return as_tensor(x).std(axis, ddof=ddof, keepdims=keepdims)


def argmax(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).argmax(axis, keepdims=keepdims)


def argmin(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(x).argmin(axis, keepdims=keepdims)


def logsumexp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _core.logsumexp(as_floats(x), axes_of(axis), keepdims)


def cumsum(x: TensorLike, axis: int | None = None) -> Tensor:
    return as_tensor(x).cumsum(axis)


def sort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    return _core.sort(as_tensor(x), axis, descending)


def argsort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    return _core.argsort(as_tensor(x), axis, descending)


def top_k(x: TensorLike, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The largest values, and their positions."""
    return _core.top_k(as_tensor(x), axis, k, True)


# ---- Rearranging ----


def reshape(x: TensorLike, shape: Shape) -> Tensor:
    return as_tensor(x).reshape(shape)


def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    return as_tensor(x).transpose(axes)


def expand_dims(x: TensorLike, axis: int) -> Tensor:
    return _core.unsqueeze(as_tensor(x), axis)


def broadcast_to(x: TensorLike, shape: Shape) -> Tensor:
    return _core.broadcast(as_tensor(x), shape_of(shape))


def concatenate(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    return _core.concat(alike(*parts), axis)


def stack(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    return _core.stack(alike(*parts), axis)


def split(x: TensorLike, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Into that many equal parts, or at those positions."""
    whole = as_tensor(x)
    sizes = [len(part) for part in np.split(np.empty((whole.shape[axis], 0)), sections)]
    return list(_core.split(whole, axis, sizes))


def flip(x: TensorLike, axis: Axes = None) -> Tensor:
    return _core.flip(as_tensor(x), axes_of(axis))


def roll(x: TensorLike, shift: int, axis: int) -> Tensor:
    whole = as_tensor(x)
    size = whole.shape[axis]
    return concatenate(split(whole, [size - shift % builtins.max(size, 1)], axis)[::-1], axis)


def repeat(x: TensorLike, repeats: int, axis: int) -> Tensor:
    return _core.repeat(as_tensor(x), axis, repeats)


def pad(
    x: TensorLike, widths: int | Sequence[int] | Sequence[Sequence[int]], mode: str = "constant"
) -> Tensor:
    """With zeros, or as the mode "edge", "reflect" or "wrap" says."""
    y, border = as_tensor(x), choice("mode", mode, ("edge", "reflect", "wrap", "constant"))
    for axis, (before, after) in enumerate(np.broadcast_to(widths, (y.ndim, 2))):
        where_ = y, axis, before, after
        y = _core.pad(*where_) if mode == "constant" else _core.pad_border(*where_, border)
    return y


def tril(x: TensorLike, k: int = 0) -> Tensor:
    return _core.tril(as_tensor(x), k)


def triu(x: TensorLike, k: int = 0) -> Tensor:
    return _core.triu(as_tensor(x), k)


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int) -> Tensor:
    whole, positions = as_tensor(x).swapaxes(axis, -1), as_tensor(indices).swapaxes(axis, -1)
    others, size = np.broadcast_shapes(whole.shape[:-1], positions.shape[:-1]), whole.shape[-1]
    places = broadcast_to(from_start(positions, size), (*others, positions.shape[-1]))
    return _core.gather(broadcast_to(whole, (*others, size)), places, -1).swapaxes(axis, -1)


def einsum(spec: str, *operands: TensorLike) -> Tensor:
    return _core.einsum(spec, alike(*operands))
