"""A layer of an LSTM as one scan. PyTorch unrolls its other recurrent networks as it traces."""

import torch

from ... import _core
from ..._tensor import Tensor
from .numbers import widened
from .rules import Call, Results, lowers, not_filled_floats
from .shapes import reshaped

_LSTM = 2  # As oneDNN numbers its cells.


def _odd_layer(x: torch.Tensor, *rest: object) -> str | None:
    batch_sizes, mode = rest[7:9]
    return "it is packed, or is no LSTM" if batch_sizes or mode != _LSTM else not_filled_floats(x)


@lowers("mkldnn_rnn_layer", _odd_layer, results=3)
def _lstm(
    call: Call,
    x: Tensor,
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor,
    hidden_bias: Tensor,
    h: Tensor,
    c: Tensor,
    reverse: bool,
    *rest: object,
) -> Results:
    """Its input always has the steps first, whatever `batch_first` says."""
    _batch_sizes, _mode, hidden, _layers, has_biases, *_ = rest
    state = tuple(widened(each).reshape(-1, hidden) for each in (h, c))  # type: ignore[arg-type]
    options = {"state": state, "reverse": reverse}
    if has_biases:
        options |= {"input_bias": widened(input_bias), "hidden_bias": widened(hidden_bias)}
    y, (h, c) = _core.lstm(widened(x), widened(input_weight).T, widened(hidden_weight).T, options)
    return y, reshaped(h, call.shape_of(1)), reshaped(c, call.shape_of(2))
