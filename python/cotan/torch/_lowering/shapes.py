"""Views, copies, joins and padding. Strides and memory formats change no value, and are ignored."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import torch

from ... import _core
from ..._tensor import Tensor
from .numbers import Number, convert, filled, like
from .rules import Call, Results, example, lowers, table

_EDGE, _REFLECT = range(2)  # As in ct_border.


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == tuple(shape) else _core.reshape(x, shape)


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """x with one axis in another place."""
    order = list(range(x.ndim))
    order.insert(target % x.ndim, order.pop(source))
    return x if order == sorted(order) else _core.transpose(x, order)


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets a tensor with no axes stand for one of a single element."""
    return x if x.shape else _core.reshape(x, [1])


table({
    "alias clone lift_fresh_copy _to_copy": lambda _, x, *__: x,
    "detach": lambda _, x: _core.stop_gradient(x),
    "view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze":
        lambda call, x, *_: reshaped(x, call.shape),
    "expand": lambda call, x, *_: x if x.shape == call.shape else _core.broadcast(x, call.shape),
    "copy": lambda call, _, source, __: filled(source, call.dtype, call.shape),
    "permute": lambda _, x, order: _core.transpose(x, order) if x.shape else x,
    "t": lambda _, x: x.T if x.ndim == 2 else x,
    "transpose.int": lambda _, x, a, b: _core.swap_axes(x, a, b) if x.shape else x,
    "flip": lambda _, x, axes: _core.flip(x, axes) if x.shape and axes else x,
    "tril": lambda _, x, offset: _core.tril(x, offset),
    "triu": lambda _, x, offset: _core.triu(x, offset),
})  # fmt: skip


@lowers(
    "view.dtype",
    lambda x, dtype: (
        (dtype.itemsize != x.itemsize or torch.bool in (dtype, x.dtype))
        and f"it views {x.dtype} as {dtype}"
    ),
)
def _bit_cast(call: Call, x: Tensor, _: object) -> Tensor:
    return _core.bit_cast(x, call.dtype)


# ---- Parts ----


def _positions(x: Tensor, axis: int, start: int | None, stop: int | None, step: int) -> range:
    return range(x.shape[axis])[start:stop:step]


def sliced(x: Tensor, axis: int, at: range) -> Tensor:
    if len(at) == x.shape[axis]:
        return x
    if at.step == 1 or len(at) < 2:
        start = at[0] if at else 0
        return _core.slice(x, axis, start, start + len(at))
    return _core.slice_step(x, axis, at[0], at[-1] + 1, at.step)


@lowers("slice.Tensor")
def _slice(_: Call, x: Tensor, axis: int, start: int | None, stop: int | None, step: int) -> Tensor:
    return sliced(x, axis, _positions(x, axis, start, stop, step))


def row(x: Tensor, axis: int, index: int) -> Tensor:
    return _core.squeeze(_core.slice(x, axis, index, index + 1), axis)


def _row_of_permuted(x: Tensor, order: Sequence[int], axis: int, index: int) -> Tensor:
    """A row along an axis of x, in that order, as a slice of the axis joined with the next.

    So packed queries, keys and values need no reshape on their way to attention, which can then
    read them where they are.
    """
    size = x.shape[axis + 1]
    joined = _core.reshape(x, [*x.shape[:axis], x.shape[axis] * size, *x.shape[axis + 2 :]])
    order = [each - (each > axis) for each in order if each != axis]
    return _core.slice(
        _core.transpose(joined, order), order.index(axis), index * size, (index + 1) * size
    )


@lowers("select.int")
def _select(call: Call, x: Tensor, axis: int, index: int) -> Tensor:
    index %= x.shape[axis]
    if permute := call.source("permute"):
        order = [each % x.ndim for each in permute[1]]
        if order[axis] < x.ndim - 2:
            return _row_of_permuted(permute[0], order, order[axis], index)
    return row(x, axis, index)


@lowers("unbind.int")
def _unbind(call: Call, x: Tensor, axis: int) -> Results:
    return [partial(_select, call, x, axis, i) for i in range(x.shape[axis])]


@lowers("split.Tensor split_with_sizes unsafe_split.Tensor unsafe_split_with_sizes")
def _split(call: Call, x: Tensor, _: object, axis: int) -> Results:
    sizes = [part.shape[axis] for part in example(call.node)]
    ends = zip(sizes, accumulate(sizes), strict=True)
    return [partial(_core.slice, x, axis, end - size, end) for size, end in ends]


@lowers("diagonal diagonal_copy")
def _diagonal(_: Call, x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    last = [rows % x.ndim, columns % x.ndim]
    others = [axis for axis in range(x.ndim) if axis not in last]
    return _core.diagonal(_core.transpose(x, others + last), offset)


@lowers("diagonal_scatter")
def _diagonal_scatter(call: Call, x: Tensor, part: Tensor, *diagonal: int) -> Tensor:
    at = _diagonal(call, _core.iota(x.shape), *diagonal)
    return _core.reshape(_core.put(x.flatten(), at, convert(part, x.dtype), 0), x.shape)


def _replaced(x: Tensor, part: Tensor, axis: int, at: range) -> Tensor:
    part = convert(part, x.dtype)
    if len(at) in (0, x.shape[axis]):
        return part if at else x
    if at.step != 1:
        return _core.put(x, _core.iota([len(at)]) * at.step + at.start, part, axis)
    before, after = _core.slice(x, axis, 0, at.start), _core.slice(x, axis, at.stop, x.shape[axis])
    return _core.concat([each for each in (before, part, after) if each.shape[axis]], axis)


@lowers("slice_scatter")
def _slice_scatter(
    _: Call, x: Tensor, part: Tensor, axis: int, start: int | None, stop: int | None, step: int
) -> Tensor:
    return _replaced(x, part, axis, _positions(x, axis, start, stop, step))


@lowers("select_scatter")
def _select_scatter(_: Call, x: Tensor, part: Tensor, axis: int, index: int) -> Tensor:
    index %= x.shape[axis]
    return _replaced(x, _core.unsqueeze(part, axis), axis, range(index, index + 1))


# ---- Joins ----


@lowers("cat")
def _cat(call: Call, parts: Sequence[Tensor], axis: int) -> Tensor:
    # An empty part need not have the others' rank.
    kept = [convert(part, call.dtype) for part in parts if 0 not in part.shape]
    return _core.concat(kept, axis) if kept else filled(0, call.dtype, call.shape)


@lowers("stack")
def _stack(call: Call, parts: Sequence[Tensor], axis: int) -> Tensor:
    return _core.stack([convert(part, call.dtype) for part in parts], axis)


@lowers("repeat")
def _repeat(_: Call, x: Tensor, counts: Sequence[int]) -> Tensor:
    x = reshaped(x, (1,) * (len(counts) - x.ndim) + x.shape)
    for axis, count in enumerate(counts):
        if count != 1:
            x = _core.tile(x, axis, count)
    return x


@lowers("roll")
def _roll(call: Call, x: Tensor, shifts: Sequence[int], axes: Sequence[int]) -> Tensor:
    x = with_an_axis(x) if axes else x.flatten()
    for shift, axis in zip(shifts, axes or [0], strict=True):
        size = x.shape[axis]
        if size and (cut := -shift % size):
            x = _core.concat([_core.slice(x, axis, cut, size), _core.slice(x, axis, 0, cut)], axis)
    return reshaped(x, call.shape)


# ---- Padding ----


def _margins(x: Tensor, amounts: Sequence[int]) -> list[tuple[int, int, int]]:
    """Each padded axis with its two amounts. PyTorch lists them from the last axis."""
    pairs = enumerate(zip(amounts[::2], amounts[1::2], strict=True))
    return [(x.ndim - 1 - i, before, after) for i, (before, after) in pairs if before or after]


def _cropped(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    return sliced(x, axis, range(max(-before, 0), x.shape[axis] - max(-after, 0)))


@lowers("constant_pad_nd")
def _pad(_: Call, x: Tensor, amounts: Sequence[int], value: Number) -> Tensor:
    for axis, before, after in _margins(x, amounts):
        added = x, axis, max(before, 0), max(after, 0)
        x = _core.pad_fill(*added, like(x, value)) if value else _core.pad(*added)
        x = _cropped(x, axis, before, after)
    return x


def _pad_border(border: int, _: Call, x: Tensor, amounts: Sequence[int]) -> Tensor:
    for axis, before, after in _margins(x, amounts):
        x = _core.pad_border(x, axis, max(before, 0), max(after, 0), border)
        x = _cropped(x, axis, before, after)
    return x


table({
    "reflection_pad1d reflection_pad2d reflection_pad3d": partial(_pad_border, _REFLECT),
    "replication_pad1d replication_pad2d replication_pad3d": partial(_pad_border, _EDGE),
})  # fmt: skip
