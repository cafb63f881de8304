"""The operators that are traced as simpler ones."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions

from .rules import RULES

_BY_PYTORCH = """
    addcdiv addcmul
"""


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """The table for make_fx."""
    found = get_decompositions([getattr(torch.ops.aten, name) for name in _BY_PYTORCH.split()])
    return {op: f for op, f in found.items() if str(op) not in RULES}
