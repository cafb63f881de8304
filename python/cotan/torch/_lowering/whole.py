"""Functions that PyTorch would take apart, to their cost, before a trace could see them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

from .recurrent import GRU, LSTM, by_layers

# PyTorch's Python forms of these are slower here, or have other gradients than its kernels.
_KEPT = {functional.interpolate, functional.multi_margin_loss, functional.multilabel_margin_loss}


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """PyTorch's fused operator for the CPU has no dropout, and no gradient for a mask. One for GPUs
    has both, and a trace needs only its name."""
    mask = attn_mask
    is_spelled_out = dropout_p > 0 or (mask is not None and mask.requires_grad)
    is_usual = (
        all(x.ndim == 4 and x.dtype == query.dtype and x.numel() for x in (query, key, value))
        and key.shape[:3] == value.shape[:3]
        and key.shape[0] == query.shape[0]
        and (enable_gqa or key.shape[1] == query.shape[1])
        and (mask is None or (not is_causal and mask.dtype in (torch.bool, query.dtype)))
    )
    if not (is_spelled_out and is_usual) or scale == 0 or torch.is_autocast_enabled("cpu"):
        return NotImplemented
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, query.new_zeros(()), -math.inf)
    fused = torch.ops.aten._scaled_dot_product_efficient_attention.default
    return fused(query, key, value, mask, True, dropout_p, is_causal, scale=scale)[0].contiguous()


def _cosine_similarity(x1: torch.Tensor, x2: torch.Tensor, dim: int = 1, eps: float = 1e-8) -> Any:
    """PyTorch raises the norms to `eps` in place, without autograd's knowledge."""

    def direction(x: torch.Tensor) -> torch.Tensor:
        norm = torch.linalg.vector_norm(x, dim=dim, keepdim=True)
        return x / (norm + (norm.clamp_min(eps) - norm).detach())

    if not x1.is_floating_point() or x1.dtype != x2.dtype:
        return NotImplemented
    a, b = map(direction, torch.broadcast_tensors(x1, x2))
    return (a * b).sum(dim)


_RESPELLED: dict[object, Callable[..., Any]] = {
    functional.scaled_dot_product_attention: _attention,
    functional.cosine_similarity: _cosine_similarity,
    torch.lstm: partial(by_layers, LSTM),
    torch.gru: partial(by_layers, GRU),
}


class WholeOperators(TorchFunctionMode):
    """A context for tracing. The graph is then for lowering only: PyTorch may not run it."""

    def __torch_function__(
        self, f: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if f in _KEPT:
            with no_python_dispatcher():
                return f(*args, **kwargs)
        if f is functional.multi_head_attention_forward:
            with self:  # To see the attention inside.
                return redispatch_function(f, types, args, kwargs)
        result = _RESPELLED[f](*args, **kwargs) if f in _RESPELLED else NotImplemented
        return f(*args, **kwargs) if result is NotImplemented else result
