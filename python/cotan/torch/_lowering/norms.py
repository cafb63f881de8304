"""Layer, group and batch norm."""

from collections.abc import Sequence
from typing import Any

import torch

from ... import _core
from ..._tensor import Tensor
from .numbers import filled, widened
from .rules import Call, Results, lowers, not_filled_floats
from .shapes import moved, reshaped


def _all_widened(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if x is None else widened(x) for x in tensors]


def _odd_norm(x: torch.Tensor, *rest: float) -> str | None:
    return not_filled_floats(x) if rest[-1] >= 0 else f"its epsilon is {rest[-1]}"


@lowers("native_layer_norm", _odd_norm, results=1)
def _layer_norm(
    _: Call,
    x: Tensor,
    shape: Sequence[int],
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Results:
    options = {"epsilon": epsilon, "axis": -len(shape)}
    return [_core.layer_norm(*_all_widened(x, scale, bias), options)]


@lowers("native_group_norm", _odd_norm, results=1)
def _group_norm(
    _: Call, x: Tensor, scale: Tensor | None, bias: Tensor | None, *rest: float
) -> Results:
    groups, epsilon = rest[-2:]
    x, affine = widened(x), _all_widened(scale, bias)
    y = _core.group_norm(moved(x, 1, -1), groups, *affine, {"epsilon": epsilon})
    return [moved(y, -1, 1)]


def _by_channel(vector: Tensor, x: Tensor) -> Tensor:
    return reshaped(widened(vector), vector.shape + (1,) * (x.ndim - 2))


def _affine(y: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if scale is None else y * _by_channel(scale, y)
    return y if bias is None else y + _by_channel(bias, y)


def _training_batch_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the variance. The compiler recognises the norm, and then takes all
    three from one operator, where ct_batch_norm would give only the first."""
    x, others = widened(x), [0, *range(2, x.ndim)]
    mean = x.mean(others, keepdims=True)
    variance = _core.square(x - mean).mean(others, keepdims=True)
    y = _affine((x - mean) * _core.rsqrt(variance + epsilon), scale, bias)
    return y, mean.flatten(), variance.flatten()


@lowers("_native_batch_norm_legit_functional", _odd_norm)
def _batch_norm(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    training: bool,
    momentum: float,
    epsilon: float,
) -> Results:
    if not training:
        y = _core.batch_norm(
            *_all_widened(moved(x, 1, -1), scale, bias),
            *(_core.stop_gradient(each) for each in (mean, variance)),
            False,
            {"epsilon": epsilon},
        )
        unused = filled(0, call.dtype, call.shape_of(1))
        return moved(y, -1, 1), unused, unused, mean, variance

    def running(old: Tensor, new: Tensor, correction: float) -> Tensor:
        return _core.stop_gradient(widened(old) * (1 - momentum) + new * (momentum * correction))

    y, own_mean, own_variance = _training_batch_norm(x, scale, bias, epsilon)
    count = x.size // x.shape[1]
    return (
        y,
        lambda: _core.stop_gradient(own_mean),
        lambda: _core.stop_gradient(_core.rsqrt(own_variance + epsilon)),
        lambda: running(mean, own_mean, 1),
        lambda: running(variance, own_variance, count / (count - 1) if count > 1 else torch.nan),
    )


@lowers("_native_batch_norm_legit.no_stats", _odd_norm, results=1)
def _batch_norm_with_no_statistics(
    _: Call, x: Tensor, scale: Tensor | None, bias: Tensor | None, *rest: Any
) -> Results:
    return _training_batch_norm(x, scale, bias, rest[-1])[:1]


@lowers("_native_batch_norm_legit_no_training", _odd_norm, results=1)
def _batch_norm_in_inference(call: Call, *args: Any) -> Results:
    x, scale, bias, mean, variance, momentum, epsilon = args
    return _batch_norm(call, x, scale, bias, mean, variance, False, momentum, epsilon)
