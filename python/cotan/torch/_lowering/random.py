"""Random numbers. They have PyTorch's distributions, but not its generator's values."""

from collections.abc import Callable

from ... import _core, _dtypes
from ..._tensor import Tensor
from .numbers import Number, Operand, choose, filled, widened
from .rules import Call, Lower, Results, lowers


def _uniform(call: Call, *_: object) -> Tensor:
    return _core.random_uniform(call.key, call.dtype, call.shape)


def _normal(call: Call, *_: object) -> Tensor:
    return _core.random_normal(call.key, call.dtype, call.shape)


def _scaled_normal(call: Call, mean: Operand, deviation: Operand, *_: object) -> Tensor:
    drawn = widened(_normal(call)) * call.operand(deviation) + call.operand(mean)
    return _core.stop_gradient(drawn)


def _chance(call: Call, p: Operand) -> Tensor:
    dtype = _dtypes.float64 if call.dtype is _dtypes.float64 else _dtypes.float32
    return _core.random_uniform(call.key, dtype, call.shape) < p


def _integers(call: Call, low: int, high: int) -> Tensor:
    unit = _core.random_uniform(call.key, _dtypes.float64, call.shape)
    return (unit * (high - low)).astype(_dtypes.int64) + low


def _exponential(call: Call, _: Tensor, rate: Number, __: None) -> Tensor:
    # A 0 would make the logarithm in a Gumbel sample infinite.
    unit = _core.random_uniform(call.key, _dtypes.float64, call.shape)
    return _core.log1p(-choose(unit == 0, 2.0**-54, unit)) / -rate


def _dropout(call: Call, x: Tensor, rate: float, training: bool | None) -> Results:
    if training is False or rate == 0:
        return x, lambda: filled(True, _dtypes.bool, x.shape)
    kept = _chance(call, 1 - rate)
    x = widened(x)
    return x * (kept.astype(x.dtype) * (1 / (1 - rate) if rate < 1 else 0)), kept


_DRAWS: dict[str, Lower] = {
    "rand rand_like": _uniform,
    "uniform": lambda call, _, low, high, __: widened(_uniform(call)) * (high - low) + low,
    "randn randn_like": _normal,
    "normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor": _scaled_normal,
    "normal.float_float": _scaled_normal,
    "normal_functional": lambda call, _, *moments: _scaled_normal(call, *moments),
    "bernoulli": lambda call, p, _: _chance(call, p),
    "bernoulli.p bernoulli.Tensor": lambda call, _, p, __: _chance(call, p),
    "exponential": _exponential,
    "randperm": lambda call, count, *_: _core.random_permutation(call.key, count),
    "native_dropout": _dropout,
}
for _names, _lower in _DRAWS.items():
    lowers(_names, random=True)(_lower)


def _lowers_integers(name: str, bounds: Callable[..., tuple[int, int]]) -> None:
    def too_many(*args: object) -> str | None:
        """A double's 53 bits must make each choice about as likely as the next."""
        low, high = bounds(*args)
        return "it has over 2^32 choices" if high - low > 2**32 else None

    lowers(name, too_many, random=True)(lambda call, *args: _integers(call, *bounds(*args)))


_lowers_integers("randint", lambda high, *_: (0, high))
_lowers_integers("randint.low", lambda low, high, *_: (low, high))
_lowers_integers("randint_like", lambda _, high, *__: (0, high))
_lowers_integers("randint_like.low_dtype", lambda _, low, high, *__: (low, high))
