"""Layer, group and batch norm.

The statistics that they also give have gradients, unlike PyTorch's. A backward operator in the
graph reads them, and its own derivative needs those.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch

from ... import _core
from ..._tensor import Tensor
from .numbers import filled, widened
from .rules import Call, Results, lowers, not_filled_floats
from .shapes import moved, reshaped


def _all_widened(*tensors: Tensor | None) -> list[Tensor | None]:
    return [None if x is None else widened(x) for x in tensors]


def _statistics(call: Call, rows: Tensor, epsilon: float) -> Results:
    """The mean and the inverse deviation of each row."""
    return (
        lambda: reshaped(rows.mean(1), call.shape_of(1)),
        lambda: reshaped(_core.rsqrt(rows.var(1) + epsilon), call.shape_of(2)),
    )


def _odd_norm(x: torch.Tensor, *rest: float) -> str | None:
    return not_filled_floats(x) if rest[-1] >= 0 else f"its epsilon is {rest[-1]}"


@lowers("native_layer_norm", _odd_norm)
def _layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Results:
    y = _core.layer_norm(*_all_widened(x, scale, bias), {"epsilon": epsilon, "axis": -len(shape)})
    return y, *_statistics(call, widened(x).reshape(-1, prod(shape)), epsilon)


@lowers("native_group_norm", _odd_norm)
def _group_norm(
    call: Call, x: Tensor, scale: Tensor | None, bias: Tensor | None, *rest: float
) -> Results:
    batch, _, _, groups, epsilon = rest
    x, affine = widened(x), _all_widened(scale, bias)
    y = _core.group_norm(moved(x, 1, -1), groups, *affine, {"epsilon": epsilon})
    return moved(y, -1, 1), *_statistics(call, x.reshape(int(batch * groups), -1), epsilon)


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
        own_mean,
        lambda: _core.rsqrt(own_variance + epsilon),
        lambda: running(mean, own_mean, 1),
        lambda: running(variance, own_variance, count / (count - 1) if count > 1 else torch.nan),
    )


def _updates_in_place(x: torch.Tensor, *rest: Any) -> str | None:
    _, _, mean, variance, training, _, _ = rest
    if training and (mean is not None or variance is not None):
        return "it updates its running statistics in place"
    return _odd_norm(x, *rest)


@lowers("native_batch_norm _native_batch_norm_legit", _updates_in_place)
def _batch_norm_alone(call: Call, *args: Any) -> Results:
    return _batch_norm(call, *args)[:3]


@lowers("_native_batch_norm_legit.no_stats", _odd_norm)
def _batch_norm_with_no_statistics(
    call: Call, x: Tensor, scale: Tensor | None, bias: Tensor | None, *rest: Any
) -> Results:
    return _batch_norm_alone(call, x, scale, bias, None, None, *rest)


@lowers("_native_batch_norm_legit_no_training", _odd_norm)
def _batch_norm_in_inference(call: Call, *args: Any) -> Results:
    *tensors, momentum, epsilon = args
    return _batch_norm_alone(call, *tensors, False, momentum, epsilon)
