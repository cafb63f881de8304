"""Scaled dot-product attention."""

import torch

from ... import _core
from ..._tensor import Tensor
from .numbers import widened
from .rules import Call, Results, lowers, not_filled_floats


def _odd_attention(q: torch.Tensor, k: torch.Tensor, *rest: object) -> str | None:
    *_, scale = rest
    return "its scale is 0" if scale == 0 else not_filled_floats(q) or not_filled_floats(k)


@lowers("_scaled_dot_product_flash_attention_for_cpu", _odd_attention, results=1)
def _attention(
    _: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    __: float,
    causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> Results:
    options = {
        "causal": causal,
        "scale": scale or 0,
        "mask": None if mask is None else widened(mask),
    }
    return [_core.attention(widened(q), widened(k), widened(v), options)]
