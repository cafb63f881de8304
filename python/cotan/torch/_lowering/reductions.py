"""Reductions, running sums and products, and sorting."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from ... import _core, _dtypes
from ..._tensor import Tensor
from .numbers import Number, Operand, choose, common_type, convert, like, widened
from .rules import Call, Lower, Results, lowers, table
from .shapes import reshaped, with_an_axis

Axes: TypeAlias = int | Sequence[int] | None
Reduce: TypeAlias = Callable[..., Tensor]


def _axes(x: Tensor, axes: Axes) -> Sequence[int] | None:
    """In PyTorch an empty list means all of them."""
    if axes is None or not x.shape:
        return None
    return [axes] if isinstance(axes, int) else axes or None


def _reduction(f: Reduce) -> Lower:
    def lower(call: Call, x: Tensor, axes: Axes = None, keep: bool = False, *_: object) -> Tensor:
        return f(widened(convert(x, call.dtype)), _axes(x, axes), keep)

    return lower


def _of_all(f: Reduce) -> Lower:
    return lambda call, x, *_: _reduction(f)(call, x)


def _test(f: Reduce) -> Lower:
    def lower(_: Call, x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
        truth = x.astype(_dtypes.bool)
        return truth if axes == [] else f(truth, _axes(x, axes), keep)

    return lower


def _log_sum_exp(x: Tensor, axes: Sequence[int] | None, keep: bool) -> Tensor:
    if 0 in x.shape:
        return _core.log(_core.sum(x, axes, keep))
    return _core.logsumexp(x, axes, keep)


table({
    "sum": _of_all(_core.sum),
    "mean": _of_all(_core.mean),
    "prod": _of_all(_core.prod),
    "max": _of_all(_core.max),
    "min": _of_all(_core.min),
    "sum.dim_IntList": _reduction(_core.sum),
    "mean.dim": _reduction(_core.mean),
    "prod.dim_int": _reduction(_core.prod),
    "amax": _reduction(_core.max),
    "amin": _reduction(_core.min),
    "logsumexp": _reduction(_log_sum_exp),
    "any any.dim any.dims": _test(_core.any),
    "all all.dim all.dims": _test(_core.all),
})  # fmt: skip


# ---- Spreads and norms ----


@lowers("var.correction")
def _variance(_: Call, x: Tensor, axes: Axes, correction: Number | None, keep: bool) -> Tensor:
    return _core.variance(widened(x), _axes(x, axes), 1 if correction is None else correction, keep)


@lowers("std.correction")
def _deviation(call: Call, x: Tensor, axes: Axes, correction: Number | None, keep: bool) -> Tensor:
    variance = _variance(call, x, axes, correction, keep)
    return choose(variance == 0, 0, _core.sqrt(variance))


def _with_mean(spread: Callable[..., Tensor]) -> Lower:
    return lambda call, x, axes, correction, keep: (
        spread(call, x, axes, correction, keep),
        _core.mean(widened(x), _axes(x, axes), keep),
    )


table({"var_mean.correction": _with_mean(_variance), "std_mean.correction": _with_mean(_deviation)})


@lowers("linalg_vector_norm", lambda _, p, *__: -math.inf < p < 0 and f"its order is {p}")
def _norm(call: Call, x: Tensor, p: Number, axes: Axes, keep: bool, _: object) -> Tensor:
    x, over = call.operand(x), _axes(x, axes)
    if p == 0:
        return _core.sum((x != 0).astype(x.dtype), over, keep)
    return _core.min(abs(x), over, keep) if p < 0 else _core.norm(x, over, p, keep)


# ---- Order ----


def _position(find: Reduce) -> Lower:
    def lower(call: Call, x: Tensor, axis: int | None, _: bool) -> Tensor:
        x, axis = (x.flatten(), 0) if axis is None else (with_an_axis(x), axis)
        return reshaped(find(widened(x), axis, False), call.shape)

    return lower


def _extreme(find: Reduce) -> Lower:
    """The gradient goes to the element that the index names, and is not shared with its ties."""

    def lower(call: Call, x: Tensor, axis: int, _: bool) -> Results:
        x = with_an_axis(x)
        at = find(widened(x), axis, True)
        return lambda: reshaped(_core.gather(x, at, axis), call.shape), reshaped(at, call.shape)

    return lower


table({
    "argmax": _position(_core.argmax),
    "argmin": _position(_core.argmin),
    "max.dim": _extreme(_core.argmax),
    "min.dim": _extreme(_core.argmin),
})  # fmt: skip


@lowers("sort sort.stable")
def _sort(call: Call, x: Tensor, *rest: int) -> Results:
    axis, descending = rest[-2:]
    x = with_an_axis(x)
    order = _core.argsort(widened(x), axis, descending)
    return lambda: reshaped(_core.gather(x, order, axis), call.shape), reshaped(order, call.shape)


@lowers("topk")
def _top_k(call: Call, x: Tensor, k: int, axis: int, largest: bool, _: bool) -> Results:
    both = _core.top_k(with_an_axis(widened(x)), axis, k if x.shape else 1, largest)
    return [reshaped(each, call.shape) for each in both]


def _count_before(bounds: Tensor, x: Operand, right: bool) -> Tensor:
    """How many of the sorted bounds come before each x. A NaN comes after them all."""
    dtype = common_type(bounds, x)
    bounds, x = widened(convert(bounds, dtype)), _core.unsqueeze(widened(convert(x, dtype)), -1)
    bounds = _core.unsqueeze(bounds, -2) if bounds.ndim > 1 else bounds
    return (~(bounds > x if right else bounds >= x)).sum(-1)


def _many_bounds(bounds: torch.Tensor, sorter: object = None) -> str | None:
    if sorter is not None:
        return "it has a sorter"
    return "it has over 1,024 bounds to compare with" if bounds.shape[-1] > 1024 else None


@lowers("bucketize.Tensor", lambda _, bounds, *__: _many_bounds(bounds))
def _bucketize(_: Call, x: Tensor, bounds: Tensor, __: bool, right: bool) -> Tensor:
    return _count_before(bounds, x, right)


@lowers("searchsorted.Tensor", lambda bounds, *rest: _many_bounds(bounds, rest[-1]))
def _search(
    _: Call, bounds: Tensor, x: Tensor, __: bool, right: bool, side: str | None, ___: None
) -> Tensor:
    return _count_before(bounds, x, right or side == "right")


# ---- Running results ----


@lowers("cumsum")
def _running_sum(call: Call, x: Tensor, axis: int, _: object) -> Tensor:
    x = with_an_axis(widened(convert(x, call.dtype)))
    return reshaped(_core.cumsum(x, axis, False, False), call.shape)


@lowers("cumprod")
def _running_product(call: Call, x: Tensor, axis: int, _: object) -> Tensor:
    """Each round doubles the length of the runs. Nothing is divided, so zeros are no trouble."""
    x = with_an_axis(widened(convert(x, call.dtype)))
    size, run = x.shape[axis], 1
    while run < size:
        x = x * _core.pad_fill(_core.slice(x, axis, 0, size - run), axis, run, 0, like(x, 1))
        run *= 2
    return reshaped(x, call.shape)
