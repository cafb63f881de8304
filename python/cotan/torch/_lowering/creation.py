"""Tensors made from shapes and numbers. What PyTorch leaves empty is zeros."""

from ... import _core, _dtypes
from ..._tensor import Tensor, tensor
from .numbers import Number, Operand, filled
from .rules import Call, lowers, table


def _full(call: Call, value: Operand) -> Tensor:
    return filled(value, call.dtype, call.shape)


table({
    "zeros zeros_like new_zeros zero": lambda call, *_: _full(call, 0),
    "empty.memory_format empty_like empty_strided new_empty new_empty_strided":
        lambda call, *_: _full(call, 0),
    "ones ones_like new_ones": lambda call, *_: _full(call, 1),
    "scalar_tensor": lambda call, value, *_: _full(call, value),
    "full full_like fill.Scalar fill.Tensor": lambda call, _, value, *__: _full(call, value),
    "new_full": lambda call, _, __, value, *___: _full(call, value),
    "eye eye.m": lambda call, *_: _core.eye(call.dtype, *call.shape, 0),
    "arange": lambda call, *_: _steps(call, 0, 1),
    "arange.start": lambda call, start, *_: _steps(call, start, 1),
    "arange.start_step": lambda call, start, _, step, *__: _steps(call, start, step),
})  # fmt: skip


def _steps(call: Call, start: Number, step: Number) -> Tensor:
    counts = _core.iota(call.shape)
    if call.dtype.kind == "f":
        counts = counts.astype(_dtypes.float64)
    else:
        start, step = int(start), int(step)
    scaled = counts if step == 1 else counts * step
    return scaled if start == 0 else scaled + start


@lowers("linspace logspace tril_indices triu_indices hann_window hann_window.periodic")
def _constant(call: Call, *_: object) -> Tensor:
    """These take only numbers, so PyTorch can compute them now."""
    return tensor(call.node.target(*call.node.args, **call.node.kwargs))
