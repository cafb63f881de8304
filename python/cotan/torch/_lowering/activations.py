"""Activations and softmaxes, and the backward operators of the commonest."""

import math

from ... import _core
from ..._tensor import Tensor
from .elementwise import Formula, promoting
from .numbers import Number, choose, convert, like, widened
from .rules import Call, Results, lowers, table
from .shapes import reshaped, with_an_axis

_FORMULAS: dict[str, Formula] = {
    "relu": lambda x: _core.relu(x) if x.dtype.kind == "f" else _core.maximum(x, like(x, 0)),
    "silu": _core.silu,
    "mish": _core.mish,
    "hardsigmoid": _core.hard_sigmoid,
    "hardswish": _core.hard_swish,
    "_prelu_kernel": lambda x, slope: _core.where(x > 0, x, x * slope),
    "threshold": lambda x, limit, value: _core.where(x <= limit, value, x),
    # Unlike a clip, it has no gradient at a bound.
    "hardtanh": lambda x, low, high: _core.where(x <= low, low, _core.where(x >= high, high, x)),
    "tanh_backward": lambda cotangent, y: cotangent * (1 - _core.square(y)),
    "sigmoid_backward": lambda cotangent, y: cotangent * (y * (1 - y)),
    "threshold_backward": lambda cotangent, x, limit: choose(x <= limit, 0, cotangent),
}
table({names: promoting(f) for names, f in _FORMULAS.items()})

table({
    "gelu": lambda _, x, form: _core.gelu_tanh(x) if form == "tanh" else _core.gelu(x),
    "leaky_relu": lambda _, x, slope: _core.leaky_relu(x, slope),
    "celu": lambda _, x, alpha: _core.celu(x, alpha),
})  # fmt: skip


@lowers("elu")
def _elu(_: Call, x: Tensor, alpha: Number, scale: Number, input_scale: Number) -> Tensor:
    x = widened(x)
    if input_scale == 1:
        y = _core.elu(x, alpha)
    else:
        y = _core.where(x > 0, x, _core.expm1(x * input_scale) * alpha)
    return y if scale == 1 else y * scale


@lowers("softplus")
def _softplus(_: Call, x: Tensor, beta: Number, threshold: Number) -> Tensor:
    x = widened(x)
    if beta == 1:
        return _core.where(x > threshold, x, _core.softplus(x))
    return _core.where(x * beta > threshold, x, _core.softplus(x * beta) / beta)


@lowers("log_sigmoid_forward", results=1)
def _log_sigmoid(_: Call, x: Tensor) -> Results:
    return [_core.log_sigmoid(x)]


@lowers("glu")
def _glu(_: Call, x: Tensor, axis: int) -> Tensor:
    values, gates = _core.split(widened(x), axis, [x.shape[axis] // 2] * 2)
    return values * _core.sigmoid(gates)


@lowers("_softmax")
def _softmax(call: Call, x: Tensor, axis: int, _: bool) -> Tensor:
    return reshaped(_core.softmax(with_an_axis(call.operand(x)), axis), call.shape)


@lowers("_log_softmax")
def _log_softmax(call: Call, x: Tensor, axis: int, _: bool) -> Tensor:
    return reshaped(_core.log_softmax(with_an_axis(call.operand(x)), axis), call.shape)


@lowers("_safe_softmax")
def _safe_softmax(call: Call, x: Tensor, axis: int, _: object) -> Tensor:
    """A row of nothing but minus infinity gives zeros."""
    x = with_an_axis(widened(convert(x, call.dtype)))
    hidden = (x == -math.inf).all(axis, keepdims=True)
    # Its softmax must be finite too, or second derivatives would not be.
    return reshaped(choose(hidden, 0, _core.softmax(choose(hidden, 0, x), axis)), call.shape)
