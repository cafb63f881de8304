"""Matrix products, and small dense linear algebra."""

from ... import _core
from ..._tensor import Tensor
from .elementwise import times
from .numbers import Number, widened
from .rules import Call, lowers


@lowers("mm bmm mv dot vdot")
def _product(_: Call, a: Tensor, b: Tensor) -> Tensor:
    return _core.matmul(widened(a), widened(b))


@lowers("addmm baddbmm addmv")
def _added_product(
    call: Call, addend: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number
) -> Tensor:
    product = _product(call, a, b)
    if alpha != 1:
        product = product * call.operand(alpha)
    # With no weight, the addend's NaNs do not count.
    return product if beta == 0 else product + times(call, addend, beta)
