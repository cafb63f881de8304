"""Elements from other libraries and to them, by buffers and DLPack."""

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._dtypes import RANKS, bfloat16

if TYPE_CHECKING:
    from ._tensor import Tensor

# How a tensor takes another library's elements.
COPIED, BORROWED, UPDATED_IN_PLACE = range(3)

CPU = (1, 0)  # As DLPack names it.


def import_dlpack(x: Any, how: int) -> "Tensor":
    try:
        capsule = x.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = x.__dlpack__()
    return _core.from_dlpack(capsule, how)


def import_array(x: object, how: int) -> "Tensor":
    """From any object with __dlpack__, or else whatever NumPy makes of it."""
    if not isinstance(x, np.ndarray) and hasattr(x, "__dlpack__"):
        return import_dlpack(x, how)
    array = np.asarray(memoryview(x) if isinstance(x, bytes) else x)
    if array.dtype.name == "bfloat16":
        return _core.bit_cast(_core.from_buffer(array.view(np.uint16), how), bfloat16)
    if array.dtype.kind not in RANKS:
        raise TypeError(f"this {type(x).__name__} of {array.dtype.name} cannot be a tensor")
    return _core.from_buffer(array.astype(array.dtype.newbyteorder("="), copy=False), how)


def export_dlpack(
    x: "Tensor",
    max_version: tuple[int, int] | None,
    device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    if device not in (None, CPU):
        raise BufferError("a tensor's elements are given only in the host's memory")
    if copy:
        x = _core.from_dlpack(_core.to_dlpack(x, False, True), COPIED)
    return _core.to_dlpack(x, max_version is not None and max_version[0] >= 1, not copy)
