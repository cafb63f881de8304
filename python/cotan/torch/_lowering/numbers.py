"""PyTorch's element types and Python's numbers, as Cotan holds them."""

from collections.abc import Sequence
from typing import TypeAlias

import torch

from ... import _core, _dtypes
from ..._dtypes import BY_NUMBER, DType
from ..._tensor import Tensor, tensor

Number: TypeAlias = bool | int | float
Operand: TypeAlias = Tensor | Number

DTYPES = {getattr(torch, dtype.name): dtype for dtype in BY_NUMBER.values()}
_TORCH_DTYPES = {dtype: theirs for theirs, dtype in DTYPES.items()}
_WIDER = {
    _dtypes.bool: _dtypes.int32,
    _dtypes.float16: _dtypes.float32,
    _dtypes.bfloat16: _dtypes.float32,
}


def working_type(dtype: DType) -> DType:
    """The type that a formula is computed in: halves round only once, and bools can be added."""
    return _WIDER.get(dtype, dtype)


def common_type(a: Operand, b: Operand) -> DType:
    """The type that PyTorch compares two operands in."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype is b.dtype:
        return a.dtype

    def stand_in(x: Operand) -> "torch.Tensor | Number":
        if not isinstance(x, Tensor):
            return x
        return torch.empty([0] if x.shape else [], dtype=_TORCH_DTYPES[x.dtype], device="meta")

    return DTYPES[torch.result_type(stand_in(a), stand_in(b))]


def convert(x: Operand, dtype: DType) -> Tensor:
    """A cast as PyTorch does it: what does not fit in a small integer wraps."""
    if isinstance(x, Tensor):
        if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 8:
            x = x.astype(_dtypes.int64)
        return x.astype(dtype)
    if dtype.kind == "f":
        return _core.scalar(dtype, x)
    if dtype.kind == "b":
        return _core.scalar(dtype, bool(x))
    return convert(tensor(x), dtype)


def widened(x: Tensor) -> Tensor:
    return x.astype(working_type(x.dtype))


def like(x: Tensor, value: Number) -> Tensor:
    return convert(value, x.dtype)


def filled(value: Operand, dtype: DType, shape: Sequence[int]) -> Tensor:
    return _core.broadcast(convert(value, dtype), shape)


def choose(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """`where`, of which one side may be a number."""
    dtype = next(x.dtype for x in (a, b) if isinstance(x, Tensor))
    return _core.where(condition, convert(a, dtype), convert(b, dtype))
