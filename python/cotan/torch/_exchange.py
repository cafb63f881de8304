"""PyTorch's tensors as Cotan's and back, over the same memory.

Cotan's tensors are row-major. So one that is dense in another order of its axes, such as a
channels-last image, crosses as it lies in memory, and compiled code transposes it, which is
mostly free there.
"""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import torch

from .. import _core
from .._errors import UnsupportedError
from .._exchange import BORROWED, UPDATED_IN_PLACE
from .._tensor import Tensor

# A tensor's axes from the outermost in memory, or None for row-major.
Order: TypeAlias = tuple[int, ...] | None

_to_capsule, _from_capsule = torch._C._to_dlpack, torch._C._from_dlpack


def _by_stride(x: torch.Tensor) -> tuple[int, ...]:
    return tuple(sorted(range(x.ndim), key=lambda axis: -x.stride(axis)))


def is_dense(x: torch.Tensor) -> bool:
    """Whether its elements fill a run of memory, in whatever order."""
    expected = 1
    for axis in reversed(_by_stride(x)):
        if x.size(axis) > 1 and x.stride(axis) != expected:
            return not x.numel()
        expected *= x.size(axis)
    return True


def order_of(x: torch.Tensor) -> Order:
    """One that is not dense is copied, to row-major."""
    return _by_stride(x) if is_dense(x) and not x.is_contiguous() else None


def _inverse(order: tuple[int, ...]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def to_logical(x: Tensor, order: Order) -> Tensor:
    return x if order is None else _core.transpose(x, _inverse(order))


def to_physical(x: Tensor, order: Order) -> Tensor:
    return x if order is None else _core.transpose(x, order)


def borrow(tensors: Sequence[torch.Tensor], orders: Sequence[Order]) -> list[Tensor]:
    """What outlasts the call must be detached first, or `x.data = y` would free its memory."""
    if any(orders):
        tensors = [x.permute(by) if by else x for x, by in zip(tensors, orders, strict=True)]
    return [_core.from_dlpack(_to_capsule(x.contiguous()), BORROWED) for x in tensors]


def lend(x: torch.Tensor) -> Tensor:
    """For a variable to update in place. x must be dense, and crosses in its own order."""
    capsule = _to_capsule(x.detach().permute(order_of(x) or tuple(range(x.ndim))))
    result = _core.from_dlpack(capsule, UPDATED_IN_PLACE)
    if x.numel() and _core.address(result) != x.data_ptr():
        raise UnsupportedError(f"Cotan cannot work in PyTorch's memory on {_core.device_name()}")
    return result


def hand_over(x: Tensor, order: Order) -> torch.Tensor:
    """PyTorch may write to the result, so nothing in Cotan may read x again."""
    result = _from_capsule(_core.to_dlpack(x, False, False))
    # Autograd forbids writing to a view that a custom function has made.
    return result if order is None else result.permute(_inverse(order)).detach()


def new_seed() -> torch.Tensor:
    """From PyTorch's generator, so that torch.manual_seed decides Cotan's draws too."""
    return torch.empty((), dtype=torch.int64, device="cpu").random_()


def key_from(seed: Tensor) -> Tensor:
    return _core.key_fold(_core.key(0), seed)


def _autocast_type() -> torch.dtype | None:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None


def signature(args: Sequence[object]) -> Hashable:
    """What a trace depends on, of its arguments and of PyTorch's modes."""
    return (
        torch._C._is_any_autocast_enabled() and _autocast_type(),
        *[
            (x.shape, x.stride(), x.dtype, x.requires_grad)
            if isinstance(x, torch.Tensor)
            else (type(x), x)
            for x in args
        ],
    )
