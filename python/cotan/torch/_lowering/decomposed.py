"""The operators that are traced as simpler ones.

PyTorch wrote its decompositions for graphs that are already differentiated, so some have the wrong
gradient at a kink. Those listed here have been compared with the operators that they replace.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions

from .rules import RULES

aten = torch.ops.aten

_FORWARD = """
    _euclidean_dist _unsafe_masked_index _weight_norm_interface addcdiv addcmul addr
    affine_grid_generator aminmax block_diag channel_shuffle col2im count_nonzero deg2rad
    diag_embed diagonal_scatter dist frac grid_sampler_2d hann_window heaviside im2col isin isneginf
    isposinf linalg_cross logit logspace multi_margin_loss nan_to_num nansum norm pixel_shuffle
    pixel_unshuffle rad2deg renorm rot90 soft_margin_loss trace tril_indices triu_indices
    max_unpool2d max_unpool3d sinc
"""
# Views, as functionalization may spell them.
_COPIES = """
    alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy
    split_with_sizes_copy squeeze_copy t_copy transpose_copy unbind_copy unfold_copy unsqueeze_copy
    view_copy
"""
# A forward graph has these if its code calls torch.autograd.grad.
_BACKWARD = """
    _log_softmax_backward_data _prelu_kernel_backward _softmax_backward_data diagonal_backward
    elu_backward embedding_dense_backward gelu_backward glu_backward hardsigmoid_backward
    hardswish_backward hardtanh_backward leaky_relu_backward log_sigmoid_backward mish_backward
    mse_loss_backward native_batch_norm_backward native_dropout_backward native_group_norm_backward
    native_layer_norm_backward nll_loss_backward select_backward silu_backward slice_backward
    softplus_backward
"""


def _batch_norm(x: torch.Tensor, *rest: Any) -> Any:
    """Its schema hides that training updates the statistics, so functionalization would miss it."""
    _, _, mean, variance, training, _, _ = rest
    if not training or mean is None or variance is None:
        return NotImplemented
    return aten._native_batch_norm_legit.default(x, *rest)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table for make_fx. What it gives may work in place, so functionalize afterwards."""
    names = f"{_FORWARD} {_COPIES} {_BACKWARD}".split()
    found = get_decompositions([getattr(aten, name) for name in names])
    theirs = {op: f for op, f in found.items() if str(op) not in RULES}
    return theirs | {aten.native_batch_norm.default: _batch_norm}
