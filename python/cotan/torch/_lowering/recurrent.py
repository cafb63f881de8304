"""A layer of an LSTM or a GRU as one scan."""

from collections.abc import Sequence
from typing import Any

import torch

from ... import _core
from .numbers import widened
from .rules import Call, Results, lowers, not_filled_floats
from .shapes import reshaped

LSTM, GRU = 2, 3  # As oneDNN numbers its cells.


def by_layers(
    cell: int, x: torch.Tensor, state: Any, weights: Sequence[torch.Tensor], *settings: Any
) -> Any:
    """Traces torch.lstm or torch.gru as one node for each layer and direction, where PyTorch would
    unroll the steps. It leaves packed sequences and projections to that."""
    if not isinstance(settings[0], bool):
        return NotImplemented
    has_biases, layers, dropout, training, both_ways, batch_first = settings
    h, c = state if cell == LSTM else (state, state)
    if h.shape != c.shape or torch.is_autocast_enabled("cpu"):
        return NotImplemented
    ways, count = 1 + both_ways, 4 if has_biases else 2
    x, results = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x = torch.dropout(x, dropout, training) if layer else x
        for i in range(layer * ways, (layer + 1) * ways):
            own = weights[i * count : (i + 1) * count]
            options: Any = (
                bool(i % ways),
                [],
                cell,
                h.shape[2],
                layers,
                has_biases,
                both_ways,
                False,
                True,
            )
            results.append(
                torch.ops.aten.mkldnn_rnn_layer(x, *own[:2], *own[-2:], h[i], c[i], *options)
            )
        x = torch.cat([result[0] for result in results[-ways:]], 2)
    last = [torch.stack([result[i] for result in results]) for i in (1, 2)]
    return x.transpose(0, 1) if batch_first else x, *last[: 1 + (cell == LSTM)]


def _odd_layer(x: torch.Tensor, *rest: object) -> str | None:
    batch_sizes, cell = rest[7:9]
    if batch_sizes or cell not in (LSTM, GRU):
        return "it is packed, or has another kind of cell"
    return not_filled_floats(x)


@lowers("mkldnn_rnn_layer", _odd_layer, results=3)
def _layer(call: Call, *args: Any) -> Results:
    """Its input always has the steps first, whatever `batch_first` says."""
    x, input_weight, hidden_weight, input_bias, hidden_bias, h, c = map(widened, args[:7])
    reverse, _, cell, hidden, _, has_biases, *_ = args[7:]
    h, c = h.reshape(-1, hidden), c.reshape(-1, hidden)
    options = {"state": (h, c) if cell == LSTM else h, "reverse": reverse}
    if has_biases:
        options |= {"input_bias": input_bias, "hidden_bias": hidden_bias}
    run = _core.lstm if cell == LSTM else _core.gru
    y, state = run(x, input_weight.T, hidden_weight.T, options)
    h, c = state if cell == LSTM else (state, c)
    return y, reshaped(h, call.shape_of(1)), reshaped(c, call.shape_of(2))
