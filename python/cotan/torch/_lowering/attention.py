"""Scaled dot-product attention."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _core, _dtypes
from ..._tensor import Tensor
from .numbers import widened
from .rules import Call, Results, lowers, not_filled_floats


def _odd_attention(q: torch.Tensor, k: torch.Tensor, *rest: object) -> str | None:
    return "its scale is 0" if rest[-1] == 0 else not_filled_floats(q) or not_filled_floats(k)


def _attention(
    call: Call, operands: Sequence[Tensor], mask: Tensor | None, scale: float | None, **options: Any
) -> Results:
    options |= {"mask": None if mask is None else widened(mask), "scale": scale or 0}
    return [_core.attention(*map(widened, operands), options | {"dropout_key": call.key})]


@lowers("_scaled_dot_product_flash_attention_for_cpu", _odd_attention, results=1)
def _plain_attention(call: Call, *args: Any) -> Results:
    *operands, _, causal, mask, scale = args
    return _attention(call, operands, mask, scale, causal=causal)


@lowers(
    "_scaled_dot_product_efficient_attention",
    _odd_attention,
    random=lambda *args: args[5] > 0,
    results=1,
)
def _attention_with_dropout(call: Call, *args: Any) -> Results:
    *operands, mask, _, rate, causal, scale = args
    return _attention(call, operands, mask, scale, causal=causal, dropout=rate)


# ---- The fused layers that nn.MultiheadAttention and nn.TransformerEncoderLayer infer with ----

_BY_KEY = 1  # The type of a mask [batch, keys].


def _linear(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return x @ widened(weights).T + widened(bias)


def _attend(
    inputs: Sequence[Tensor], heads: int, weights: Sequence[Tensor], mask: Tensor | None, kind: int
) -> Tensor:
    """The weights and bias of all three projections, and then of the result's. A mask hides
    wherever it is not 0, even one of floats."""
    thirds = (_core.split(each, 0, [inputs[0].shape[-1]] * 3) for each in weights[:2])
    q, k, v = (
        _linear(widened(x), *own).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
        for x, *own in zip(inputs, *thirds, strict=True)
    )
    if mask is not None:
        mask = ~mask.astype(_dtypes.bool)
        mask = mask.reshape(len(mask), 1, 1, -1) if kind == _BY_KEY else mask
    y = _core.attention(q, k, v, {"mask": mask})
    return _linear(y.swapaxes(1, 2).reshape(inputs[0].shape), *weights[2:])


@lowers("_native_multi_head_attention", not_filled_floats, results=1)
def _multi_head_attention(_: Call, *args: Any) -> Results:
    heads, weights, mask, kind = args[4], args[5:9], args[9], args[12]
    return [_attend(args[:3], heads, weights, mask, kind)]


@lowers("_transformer_encoder_layer_fwd", not_filled_floats)
def _encoder_layer(_: Call, x: Tensor, _width: int, heads: int, *args: Any) -> Tensor:
    weights, (has_gelu, norm_first, epsilon), (mask, kind) = args[:4], args[4:7], args[15:]
    norms, up, down = (args[7:9], args[9:11]), args[11:13], args[13:15]
    activation = _core.gelu if has_gelu else _core.relu
    branches: list[Callable[[Tensor], Tensor]] = [
        lambda y: _attend([y] * 3, heads, weights, mask, kind),
        lambda y: _linear(activation(_linear(y, *up)), *down),
    ]

    def normed(y: Tensor, affine: Sequence[Tensor]) -> Tensor:
        return _core.layer_norm(y, *map(widened, affine), {"epsilon": epsilon})

    x = widened(x)
    for branch, norm in zip(branches, norms, strict=True):
        x = x + branch(normed(x, norm)) if norm_first else normed(x + branch(x), norm)
    return x
