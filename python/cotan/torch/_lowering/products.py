"""Matrix products, and distances between rows."""

import math
from collections.abc import Sequence

from ... import _core
from ..._tensor import Tensor
from .elementwise import times
from .numbers import Number, widened
from .rules import Call, lowers


@lowers("mm bmm mv dot vdot")
def _product(_: Call, a: Tensor, b: Tensor) -> Tensor:
    return _core.matmul(widened(a), widened(b))


@lowers("addmm baddbmm addmv addbmm")
def _added_product(
    call: Call, addend: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number
) -> Tensor:
    product = _product(call, a, b)
    if product.ndim > len(call.shape):
        product = product.sum(0)
    if alpha != 1:
        product = product * call.operand(alpha)
    # With no weight, the addend's NaNs do not count.
    return product if beta == 0 else product + times(call, addend, beta)


@lowers("_trilinear")
def _trilinear(_: Call, a: Tensor, b: Tensor, c: Tensor, *axes: Sequence[int]) -> Tensor:
    """It lists the axes that each operand lacks, and then those that are summed over."""
    rank = a.ndim + len(axes[0])
    terms = [
        "".join(chr(ord("a") + axis) for axis in range(rank) if not {axis, axis - rank} & {*lacked})
        for lacked in axes[:4]
    ]
    return _core.einsum("{},{},{}->{}".format(*terms), [widened(x) for x in (a, b, c)])


@lowers("_cdist_forward", lambda _, __, p, ___: not 0 < p < math.inf and f"its order is {p}")
def _distances(_: Call, a: Tensor, b: Tensor, p: float, __: object) -> Tensor:
    differences = _core.unsqueeze(widened(a), -2) - _core.unsqueeze(widened(b), -3)
    return _core.norm(differences, [-1], p, False)
