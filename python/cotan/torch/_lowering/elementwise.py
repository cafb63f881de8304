"""Arithmetic, functions of numbers, logic and comparisons."""

import math
from collections.abc import Callable

import torch

from ... import _core, _dtypes
from ..._tensor import Tensor
from .checks import checked
from .numbers import Number, Operand, choose, common_type, convert, filled, like, widened
from .rules import Call, Lower, lowers, table

Formula = Callable[..., Tensor]


def promoting(f: Formula) -> Lower:
    """A rule whose arguments are all operands."""
    return lambda call, *operands: f(*map(call.operand, operands))


def _stepwise(f: Formula) -> Formula:
    return lambda x: f(x) if x.dtype.kind == "f" else x


def _is_negative(x: Tensor) -> Tensor:
    """By the sign bit, so -0 is."""
    if x.dtype.kind == "f":
        x = _core.bit_cast(x, _dtypes.as_dtype(f"int{8 * x.dtype.itemsize}"))
    return x < 0


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    larger = _core.maximum(a, b)
    finite = _core.where(a > b, a + _core.softplus(b - a), b + _core.softplus(a - b))
    return _core.where(_core.is_inf(larger), larger, finite)


def _times_logarithm(x: Tensor, y: Tensor, log: Formula, pole: float) -> Tensor:
    return choose((x == 0) & (y <= pole), 0, x * log(y))


def _number_over_nan(wins: Formula) -> Formula:
    return lambda a, b: _core.where(wins(a, b) | _core.is_nan(b), a, b)


_SAME_NAME = """
    abs acos acosh asin asinh atan atan2 atanh cos cosh erf exp expm1 log log1p maximum minimum neg
    reciprocal rsqrt sigmoid sin sinh sqrt tan tanh
"""
_FORMULAS: dict[str, Formula] = {
    **{name: getattr(_core, name) for name in _SAME_NAME.split()},
    **{name: _stepwise(getattr(_core, name)) for name in ("ceil", "floor", "round", "trunc")},
    "mul.Tensor mul.Scalar": _core.mul,
    "div.Tensor div.Scalar": _core.div,
    "pow.Tensor_Tensor pow.Scalar": _core.pow,
    "sign sgn": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype),
    "exp2": lambda x: _core.pow(like(x, 2), x),
    "log2": lambda x: _core.log(x) / math.log(2),
    "log10": lambda x: _core.log(x) / math.log(10),
    "logaddexp": _log_add_exp,
    "xlogy.Tensor": lambda x, y: _times_logarithm(x, y, _core.log, 0),
    "special_xlog1py": lambda x, y: _times_logarithm(x, y, _core.log1p, -1),
    "hypot": lambda a, b: _core.norm(_core.stack(_together(a, b), 0), [0], 2, False),
    "fmax": _number_over_nan(_core.greater_equal),
    "fmin": _number_over_nan(_core.less_equal),
    "copysign.Tensor copysign.Scalar": lambda a, b: _core.where(_is_negative(b), -abs(a), abs(a)),
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
    "__lshift__.Scalar": _core.bit_shift_left,
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
    "__rshift__.Scalar": _core.bit_shift_right,
}
table({names: promoting(f) for names, f in _FORMULAS.items()})


def _together(a: Tensor, b: Tensor) -> list[Tensor]:
    shape = torch.broadcast_shapes(a.shape, b.shape)
    return [_core.broadcast(a, shape), _core.broadcast(b, shape)]


def times(call: Call, x: Operand, factor: Number) -> Tensor:
    return call.operand(x) if factor == 1 else call.operand(x) * call.operand(factor)


table({
    "add.Tensor add.Scalar": lambda call, a, b, alpha: call.operand(a) + times(call, b, alpha),
    "sub.Tensor sub.Scalar": lambda call, a, b, alpha: call.operand(a) - times(call, b, alpha),
    "rsub.Tensor rsub.Scalar": lambda call, a, b, alpha: call.operand(b) - times(call, a, alpha),
})  # fmt: skip


@lowers("round.decimals")
def _round(call: Call, x: Tensor, decimals: int) -> Tensor:
    x, unit = call.operand(x), 10.0 ** abs(decimals)
    return _core.round(x * unit) / unit if decimals >= 0 else _core.round(x / unit) * unit


_POWERS: dict[float, Formula] = {
    1: lambda x: x,
    2: _core.square,
    3: lambda x: _core.square(x) * x,
    0.5: _core.sqrt,
    -0.5: _core.rsqrt,
    -1: _core.reciprocal,
}


@lowers(
    "pow.Tensor_Scalar",
    lambda x, exponent: (
        not x.is_floating_point()
        and isinstance(exponent, int)
        and exponent < 0
        and "it takes an integer to a negative power"
    ),
)
def _power(call: Call, x: Tensor, exponent: Number) -> Tensor:
    x = call.operand(x)
    return _POWERS[exponent](x) if exponent in _POWERS else _core.pow(x, call.operand(exponent))


# ---- Division ----


def _by_zero(a: "torch.Tensor | Number", b: "torch.Tensor | Number", *_: object) -> str | None:
    is_zero = not isinstance(b, torch.Tensor) and b == 0
    return "it divides by 0" if is_zero and not torch.result_type(a, b).is_floating_point else None


def _divisor(call: Call, b: Operand) -> Tensor:
    divisor = call.operand(b)
    if divisor.dtype.kind == "f" or not isinstance(b, Tensor):
        return divisor
    return checked(divisor, (divisor != 0).all(), "an integer division by zero")


@lowers("div.Tensor_mode div.Scalar_mode floor_divide", _by_zero)
def _divide(call: Call, a: Operand, b: Operand, rounding: str | None = "floor") -> Tensor:
    a, b = call.operand(a), _divisor(call, b)
    if rounding == "floor":
        return _core.stop_gradient(a // b)
    if rounding == "trunc" and a.dtype.kind == "f":
        return _core.trunc(convert(a / b, call.dtype))
    return _core.div(a, b)


def _remainder(f: Formula) -> Lower:
    def lower(call: Call, a: Operand, b: Operand) -> Tensor:
        return f(call.operand(convert(a, call.dtype)), _divisor(call, _rounded(call, b)))

    return lower


def _rounded(call: Call, x: Operand) -> Operand:
    return convert(x, call.dtype) if call.dtype.kind == "f" else x


table({
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": _remainder(_core.mod),
    "fmod.Tensor fmod.Scalar": _remainder(_core.fmod),
}, _by_zero)  # fmt: skip


# ---- Bounds and choices ----


@lowers("clamp clamp.Tensor clamp_min clamp_min.Tensor")
def _clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None = None) -> Tensor:
    if isinstance(low, Tensor) and high is not None:
        # Where the bounds are equal, PyTorch gives the lower one no gradient.
        low = _core.where(call.operand(low) < call.operand(high), low, _core.stop_gradient(low))
    bounds = (None if bound is None else call.operand(bound) for bound in (low, high))
    return _core.clip(call.operand(x), *bounds)


@lowers("clamp_max clamp_max.Tensor")
def _clamp_max(call: Call, x: Tensor, high: Operand) -> Tensor:
    return _clamp(call, x, None, high)


@lowers("where.self")
def _where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return _core.where(_truth(condition), convert(a, call.dtype), convert(b, call.dtype))


@lowers("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return _where(call, mask, value, x)


@lowers("lerp.Scalar lerp.Tensor")
def _lerp(call: Call, start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    start, end, weight = map(call.operand, (start, end, weight))
    step = end - start
    return _core.where(abs(weight) < 0.5, start + weight * step, end - step * (1 - weight))


# ---- Logic ----


def _truth(x: Tensor) -> Tensor:
    return x.astype(_dtypes.bool)


def _comparison(f: Formula) -> Lower:
    def lower(_: Call, a: Tensor, b: Operand) -> Tensor:
        dtype = common_type(a, b)
        return f(widened(convert(a, dtype)), widened(convert(b, dtype)))

    return lower


def _bitwise(f: Formula) -> Lower:
    return lambda call, *operands: f(*(convert(x, call.dtype) for x in operands))


def _logical(f: Formula) -> Lower:
    return lambda _, *operands: f(*map(_truth, operands))


def _of_floats(test: Formula) -> Lower:
    return lambda call, x: test(x) if x.dtype.kind == "f" else filled(False, call.dtype, x.shape)


table({
    "eq.Tensor eq.Scalar": _comparison(_core.equal),
    "ne.Tensor ne.Scalar": _comparison(_core.not_equal),
    "lt.Tensor lt.Scalar": _comparison(_core.less),
    "le.Tensor le.Scalar": _comparison(_core.less_equal),
    "gt.Tensor gt.Scalar": _comparison(_core.greater),
    "ge.Tensor ge.Scalar": _comparison(_core.greater_equal),
    "bitwise_and.Tensor bitwise_and.Scalar": _bitwise(_core.and_),
    "bitwise_or.Tensor bitwise_or.Scalar": _bitwise(_core.or_),
    "bitwise_xor.Tensor bitwise_xor.Scalar": _bitwise(_core.xor),
    "bitwise_not": _bitwise(_core.not_),
    "logical_and": _logical(_core.and_),
    "logical_or": _logical(_core.or_),
    "logical_xor": _logical(_core.xor),
    "logical_not": _logical(_core.not_),
    "isnan": _of_floats(_core.is_nan),
    "isinf": _of_floats(_core.is_inf),
    "signbit": lambda _, x: _is_negative(widened(x)),
})  # fmt: skip
