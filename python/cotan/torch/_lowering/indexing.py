"""Reading and writing at positions that tensors give."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from ... import _core, _dtypes
from ..._tensor import Tensor
from ..._transforms import custom_gradient
from .elementwise import times
from .numbers import Number, Operand, choose, convert, filled, widened
from .rules import Call, Results, lowers, table
from .shapes import reshaped, sliced, with_an_axis

Indices: TypeAlias = Sequence[Tensor | None]

_REPLACE, _ADD, _MULTIPLY, _MAXIMUM, _MINIMUM = range(5)  # As in ct_combine.
_MASKS = torch.bool, torch.uint8


def _from_start(at: Tensor, size: int) -> Tensor:
    at = at.astype(_dtypes.int64)
    return _core.where(at < 0, at + size, at)


def _overwritten(
    write: Callable[..., Tensor], read: Callable[..., Tensor], x: Tensor, at: Tensor, part: Tensor
) -> Tensor:
    """Where an index repeats, PyTorch gives each write a gradient, and Cotan only the last."""
    if x.dtype.kind != "f":
        return write(x, at, part)

    def gradients(args: Sequence[Tensor], _: Tensor, cotangent: Tensor) -> list[Tensor | None]:
        taken = read(cotangent, args[1])
        return [write(cotangent, args[1], _core.zeros_like(taken)), None, taken]

    y: Tensor = custom_gradient(write, gradients)(x, at, part)
    return y


def _odd_gradient(by_frequency: bool, sparse: bool) -> str | None:
    if by_frequency:
        return "its gradient is scaled by frequency"
    return "its gradient is sparse" if sparse else None


@lowers("embedding", lambda _, __, ___, by_frequency, sparse: _odd_gradient(by_frequency, sparse))
def _embedding(_: Call, weights: Tensor, ids: Tensor, padding: int, *__: bool) -> Tensor:
    rows = _core.take(weights, ids, 0)
    if padding < 0:
        return rows
    return _core.where(_core.unsqueeze(ids == padding, -1), _core.stop_gradient(rows), rows)


def _odd_bags(*args: int) -> str | None:
    _, _, _, by_frequency, mode, sparse, _, _, padding = args
    if mode == 2 or padding >= 0:
        return "it takes maxima, or has a padding index"
    return _odd_gradient(bool(by_frequency), bool(sparse))


@lowers("_embedding_bag _embedding_bag_forward_only", _odd_bags, results=1)
def _bags(
    _: Call,
    weights: Tensor,
    ids: Tensor,
    offsets: Tensor,
    __: bool,
    mode: int,
    ___: bool,
    factors: Tensor | None,
    has_end: bool,
    ____: int,
) -> Results:
    if not has_end:
        offsets = _core.concat([offsets, filled(ids.shape[0], offsets.dtype, [1])], 0)
    options = {"pooling": mode, "offsets": offsets, "weights": factors}
    return [_core.lookup_bags(weights, ids, options)]


# ---- Along one axis ----


@lowers("index_select")
def _index_select(call: Call, x: Tensor, axis: int, at: Tensor) -> Tensor:
    return reshaped(_core.take(with_an_axis(x), at, axis), call.shape)


@lowers("take")
def _take(_: Call, x: Tensor, at: Tensor) -> Tensor:
    return _core.take(x.flatten(), _from_start(at, x.size), 0)


@lowers("gather", lambda _, __, ___, sparse: _odd_gradient(False, sparse))
def _gather(call: Call, x: Tensor, axis: int, at: Tensor, _: bool) -> Tensor:
    if 0 in at.shape:
        return filled(0, call.dtype, call.shape)
    return reshaped(_core.gather(with_an_axis(x), with_an_axis(at), axis), call.shape)


def _along(f: Callable[..., Tensor], axis: int) -> Callable[..., Tensor]:
    return lambda *tensors: f(*tensors, axis)


def _scatter(how: int, x: Tensor, axis: int, at: Tensor, updates: Operand) -> Tensor:
    """The updates may be larger than the indices."""
    if 0 in at.shape:
        return x
    at, updates = with_an_axis(at), convert(updates, x.dtype)
    for each, size in enumerate(at.shape[: updates.ndim]):
        updates = sliced(updates, each, range(size))
    args = with_an_axis(widened(x)), at, widened(updates)
    if how == _REPLACE and updates.shape:
        y = _overwritten(_along(_core.scatter, axis), _along(_core.gather, axis), *args)
    else:
        y = _core.scatter_reduce(*args, axis, how)
    return reshaped(y, x.shape)


table({
    "scatter.src scatter.value": lambda _, *args: _scatter(_REPLACE, *args),
    "scatter_add": lambda _, *args: _scatter(_ADD, *args),
})  # fmt: skip


def _scatter_extreme(how: int, x: Tensor, axis: int, at: Tensor, updates: Tensor) -> Tensor:
    """Leaves x out where an update lands. In PyTorch, x still takes a share of a tie's gradient."""
    fixed = _core.stop_gradient(updates)
    best = _scatter(how, _scatter(_REPLACE, x, axis, at, fixed), axis, at, fixed)
    hit = _scatter(_REPLACE, filled(False, _dtypes.bool, x.shape), axis, at, True)
    if x.dtype.kind != "f":
        return best
    loser = convert(-math.inf if how == _MAXIMUM else math.inf, x.dtype)
    rival = _core.stop_gradient(_core.where(x == best, x, loser))
    return _scatter(how, _core.where(hit.astype(_dtypes.bool), rival, x), axis, at, updates)


@lowers("scatter_reduce.two")
def _scatter_reduce(
    _: Call, x: Tensor, axis: int, at: Tensor, updates: Tensor, name: str, with_self: bool
) -> Tensor:
    how = {"sum": _ADD, "mean": _ADD, "prod": _MULTIPLY, "amax": _MAXIMUM, "amin": _MINIMUM}[name]
    if not with_self and how in (_MAXIMUM, _MINIMUM):
        return _scatter_extreme(how, x, axis, at, updates)
    if not with_self:
        x = _scatter(_REPLACE, x, axis, at, int(how == _MULTIPLY))
    y = _scatter(how, x, axis, at, updates)
    if name != "mean":
        return y
    counts = _scatter(_ADD, filled(int(with_self), _dtypes.int64, x.shape), axis, at, 1)
    counts = (counts + (counts == 0)).astype(y.dtype)
    return y / counts if y.dtype.kind == "f" else y // counts


def _spread(at: Tensor, part: Tensor, axis: int) -> Tensor:
    """The index of each of the part's elements."""
    shape = [1] * part.ndim
    shape[axis] = at.size
    return _core.broadcast(_core.reshape(at, shape), part.shape)


@lowers("index_add")
def _index_add(call: Call, x: Tensor, axis: int, at: Tensor, part: Tensor, alpha: Number) -> Tensor:
    part = with_an_axis(times(call, part, alpha))
    return _scatter(_ADD, widened(x), axis, _spread(at, part, axis), part)


@lowers("index_copy")
def _index_copy(call: Call, x: Tensor, axis: int, at: Tensor, part: Tensor) -> Tensor:
    args = map(with_an_axis, (x, at, part))
    y = _overwritten(_along(_core.put, axis), _along(_core.take, axis), *args)
    return reshaped(y, call.shape)


@lowers("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(call: Call, x: Tensor, axis: int, at: Tensor, value: Operand) -> Tensor:
    x, at = with_an_axis(x), with_an_axis(at)
    size = x.shape[axis]
    none, all_ = filled(False, _dtypes.bool, [size]), filled(True, _dtypes.bool, at.shape)
    hit = _spread(_core.put(none, _from_start(at, size), all_, 0), x, axis)
    return reshaped(_core.where(hit, convert(value, x.dtype), x), call.shape)


@lowers("masked_scatter", lambda _, __, source: source.numel() == 0 and "its source is empty")
def _masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = _core.broadcast(mask, call.shape)
    before = _core.cumsum(mask.flatten().astype(_dtypes.int64), 0, False, True)
    at = choose(mask, _core.reshape(before, call.shape), 0)
    return _core.where(mask, _core.take(source.flatten(), at, 0), x)


# ---- Subscripts ----


class _Subscript:
    """x[indices], as coordinates on the first axes of a transposed x."""

    def __init__(self, x: Tensor, indices: Indices) -> None:
        given = {axis: at for axis, at in enumerate(indices) if at is not None}
        self.each = [_from_start(at, x.shape[axis]) for axis, at in given.items()]
        self.common = tuple(torch.broadcast_shapes(*(at.shape for at in self.each)))
        self.order = [*given, *(axis for axis in range(x.ndim) if axis not in given)]
        self.rest = tuple(x.shape[axis] for axis in self.order[len(given) :])
        # The indices' axes take the place of neighbours that they index, and otherwise come first.
        self.place = min(given) if max(given) - min(given) < len(given) else 0

    def coordinates(self) -> Tensor:
        return _core.stack([_core.broadcast(at, self.common) for at in self.each], -1)

    def result_order(self) -> list[int]:
        """From what gather_nd gives to what PyTorch does."""
        own = len(self.common)
        others = list(range(own, own + len(self.rest)))
        return [*others[: self.place], *range(own), *others[self.place :]]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _masks(indices: Sequence[torch.Tensor | None]) -> list[torch.Tensor]:
    return [at for at in indices if at is not None and at.dtype in _MASKS]


@lowers("index.Tensor _unsafe_index.Tensor", lambda _, at: bool(_masks(at)) and "it has a mask")
def _index(call: Call, x: Tensor, indices: Indices) -> Tensor:
    if 0 in call.shape:
        return filled(0, call.dtype, call.shape)
    s = _Subscript(x, indices)
    if len(s.each) == 1:
        return _core.take(x, s.each[0], s.place)
    found = _core.gather_nd(_core.transpose(x, s.order), s.coordinates(), 0)
    return _core.transpose(found, s.result_order())


def _counts_its_mask(
    x: torch.Tensor, indices: Sequence[torch.Tensor | None], values: torch.Tensor, _: bool
) -> str | None:
    """One mask may come last, if the values are the same wherever it is true."""
    masks = _masks(indices)
    if not masks:
        return None
    after = x.ndim - (len(indices) - 1) - masks[0].ndim
    if all(at is None for at in indices[:-1]) and (values.ndim <= after or values.numel() == 1):
        return None
    return "what it writes depends on how much of a mask is true"


@lowers("index_put _unsafe_index_put", _counts_its_mask)
def _index_put(call: Call, x: Tensor, indices: Indices, values: Tensor, adds: bool) -> Tensor:
    x, values = widened(x), call.operand(values)
    last = indices[-1]
    if last is not None and last.dtype in (_dtypes.bool, _dtypes.uint8):
        after = x.ndim - (len(indices) - 1) - last.ndim
        mask = _core.reshape(last.astype(_dtypes.bool), last.shape + (1,) * after)
        values = reshaped(values, ()) if values.size == 1 else values
        return _core.where(mask, x + values if adds else values, x)
    s = _Subscript(x, indices)
    shape = [(s.common + s.rest)[axis] for axis in s.result_order()]
    if 0 in shape:
        return x
    values = _core.broadcast(
        reshaped(values, values.shape[max(values.ndim - len(shape), 0) :]), shape
    )
    values = _core.transpose(values, _inverse(s.result_order()))
    args = _core.transpose(x, s.order), s.coordinates(), values
    if adds:
        y = _core.scatter_nd(*args, _ADD)
    else:
        y = _overwritten(
            lambda *each: _core.scatter_nd(*each, _REPLACE), _along(_core.gather_nd, 0), *args
        )
    return _core.transpose(y, _inverse(s.order))
