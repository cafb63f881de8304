"""The operators that are traced as simpler ones.

PyTorch wrote its decompositions for graphs that are already differentiated, so some have the wrong
gradient at a kink. Those listed here have been compared with the operators that they replace.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import decomposition_table, get_decompositions

aten = torch.ops.aten

_BY_PYTORCH = """
    _euclidean_dist _unsafe_masked_index _weight_norm_interface addcdiv addcmul addr
    affine_grid_generator aminmax block_diag channel_shuffle col2im count_nonzero deg2rad
    diag_embed dist frac heaviside im2col isin isneginf isposinf linalg_cross logit
    max_unpool2d max_unpool3d nan_to_num nansum norm
    pixel_shuffle pixel_unshuffle rad2deg renorm rot90 soft_margin_loss trace
"""


def _grid_sample(
    x: torch.Tensor, grid: torch.Tensor, mode: int, padding: int, corners: bool
) -> Any:
    """Only with zeros around the image does it have the operator's gradient at the border."""
    if padding != 0 or x.itemsize < 4:
        return NotImplemented
    return decomposition_table[aten.grid_sampler_2d.default](x, grid, mode, padding, corners)


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table for make_fx. What it gives may work in place, so functionalize afterwards."""
    theirs = get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()])
    return {**theirs, aten.grid_sampler_2d.default: _grid_sample}
