"""Conditions that PyTorch raises an error for, as the program runs."""

from ... import _core, _dtypes
from ..._tensor import Tensor
from .rules import Call, lowers


def checked(x: Tensor, holds: Tensor, what: str) -> Tensor:
    """x, if a single bool holds. Otherwise an index is out of range, and the error says `what`."""
    _core.label(what)
    y = _core.take(_core.unsqueeze(x, 0), (~holds).astype(_dtypes.int64), 0)
    _core.label(None)
    return y


@lowers("_assert_async.msg")
def _assertion(_: Call, condition: Tensor, __: str) -> Tensor:
    """Only the condition: whoever lowers the graph ties it to a result."""
    return condition.astype(_dtypes.bool).all()
