"""Views that are given by strides. They read the layout that PyTorch would have had in memory."""

from collections.abc import Sequence
from math import prod

import torch

from ... import _core, _dtypes
from ..._tensor import Tensor
from .numbers import convert, filled
from .rules import Call, example, lowers
from .shapes import moved, reshaped


def _by_stride(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def _is_dense(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    order = [axis for axis in _by_stride(strides) if sizes[axis] != 1]
    return all(strides[a] == prod(sizes[b] for b in order[i + 1 :]) for i, a in enumerate(order))


def _reads_beyond(
    x: torch.Tensor, sizes: Sequence[int], strides: Sequence[int], offset: int | None
) -> str | None:
    if offset is not None:
        return "it counts from the start of memory that may not be its input's"
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    if _is_dense(x.shape, x.stride()) and last < x.numel() and 0 not in sizes:
        return None
    return "it may reach memory that is not its input's"


def _stored(x: Tensor, strides: Sequence[int]) -> Tensor:
    """The elements in their order in memory."""
    return _core.transpose(x, _by_stride(strides)).flatten()


def _loaded(memory: Tensor, sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    order = _by_stride(strides)
    stored = _core.reshape(memory, [sizes[axis] for axis in order])
    return _core.transpose(stored, [order.index(axis) for axis in range(len(order))])


def _addresses(sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    at = convert(0, _dtypes.int64)
    for size, stride in zip(sizes, strides, strict=True):
        at = _core.unsqueeze(at, -1) + _core.iota([size]) * stride
    return at


@lowers("as_strided", _reads_beyond)
def _as_strided(
    call: Call, x: Tensor, sizes: Sequence[int], strides: Sequence[int], _: None
) -> Tensor:
    layout = example(call.node.args[0])
    memory = _stored(x, layout.stride())
    if _is_dense(sizes, strides):
        return _loaded(_core.slice(memory, 0, 0, prod(sizes)), sizes, strides)
    return _core.take(memory, _addresses(sizes, strides), 0)


@lowers("as_strided_scatter", lambda x, _, *view: _reads_beyond(x, *view))
def _as_strided_scatter(
    call: Call,
    x: Tensor,
    part: Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    _: None,
) -> Tensor:
    layout = example(call.node.args[0])
    at = _addresses(sizes, strides)
    memory = _core.put(_stored(x, layout.stride()), at, convert(part, x.dtype), 0)
    return _loaded(memory, x.shape, layout.stride())


@lowers("unfold")
def _unfold(call: Call, x: Tensor, axis: int, size: int, step: int) -> Tensor:
    if 0 in call.shape:
        return filled(0, call.dtype, call.shape)
    if not x.shape:
        return reshaped(x, call.shape)
    axis %= x.ndim
    windows = _core.take(x, _addresses([call.shape[axis], size], [step, 1]), axis)
    return moved(windows, axis + 1, -1)
