"""NumPy's indexing, for reading and for writing."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _core, _dtypes
from ._errors import OutOfRangeError, TracedValueError

if TYPE_CHECKING:
    from ._tensor import Tensor, TensorLike

Convert: TypeAlias = Callable[[object], "Tensor"]
Item: TypeAlias = "int | slice | EllipsisType | Tensor | None"

# As in ct_combine.
REPLACE, ADD, MULTIPLY, MAXIMUM, MINIMUM = range(5)


def _is_array(item: Item) -> bool:
    return isinstance(item, _core.Value)


def _positions_in(mask: "Tensor") -> tuple[Any, ...]:
    try:
        return np.nonzero(np.atleast_1d(mask.numpy()))
    except TracedValueError:
        raise TracedValueError(
            "the shape of x[mask] would depend on a mask that is being traced; use cotan.where"
        ) from None


def _read_items(shape: tuple[int, ...], index: object, convert: Convert) -> list[Item]:
    """An item for each axis, with masks as positions. An ellipsis stays, and stands for nothing."""
    given: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or item is Ellipsis or isinstance(item, slice):
            given.append(item)
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            given.append(operator.index(item))
        else:
            given.append(
                convert(np.array(item, int) if isinstance(item, list) and not item else item)
            )

    def axes_taken(item: Any) -> int:
        is_mask = _is_array(item) and item.dtype is _dtypes.bool
        return item.ndim if is_mask else int(item is not None and item is not Ellipsis)

    spare, ellipses = len(shape) - sum(map(axes_taken, given)), sum(i is Ellipsis for i in given)
    if spare < 0 or ellipses > 1:
        raise OutOfRangeError(f"there are too many indices for the shape {list(shape)}")
    items: list[Item] = []
    axis = 0
    for item in given if ellipses else [*given, Ellipsis]:
        if item is Ellipsis:
            items += [Ellipsis, *[slice(None)] * spare]
            axis += spare
        elif _is_array(item) and item.dtype is _dtypes.bool:
            if not item.ndim or item.shape != shape[axis : axis + item.ndim]:
                raise OutOfRangeError(f"the mask {list(item.shape)} does not fit {list(shape)}")
            items += map(convert, _positions_in(item))
        else:
            items.append(item)
        axis += axes_taken(item)
    return items


def _sliced(x: "Tensor", axis: int, item: slice) -> "Tensor":
    taken = range(x.shape[axis])[item]
    if taken == range(x.shape[axis]):
        return x
    if not taken:
        return _core.slice(x, axis, 0, 0)
    return _core.slice_step(
        x, axis, taken[0], taken[-1] + (1 if taken.step > 0 else -1), taken.step
    )


def _picked(x: "Tensor", axis: int, position: int) -> "Tensor":
    size = x.shape[axis]
    if not -size <= position < size:
        raise OutOfRangeError(f"index {position} is out of range for an axis of size {size}")
    return _core.squeeze(_core.slice(x, axis, position % size, position % size + 1), axis)


def from_start(positions: "Tensor", size: int) -> "Tensor":
    if positions.dtype.kind == "f":
        raise OutOfRangeError(f"indices must be integers or bools, not {positions.dtype}")
    wide = positions.astype(_dtypes.int64)
    if positions.dtype.kind == "u":
        return wide
    return _core.where((wide < 0) & (wide >= -size), wide + size, wide)


def _gathered(x: "Tensor", arrays: dict[int, "Tensor"], are_together: bool) -> "Tensor":
    """The arrays' axes take the place of those that they index, or else come first."""
    axes = list(arrays)
    positions = [from_start(arrays[axis], x.shape[axis]) for axis in axes]
    if len(axes) == 1 and are_together:
        return _core.take(x, positions[0], axes[0])
    try:
        shape = np.broadcast_shapes(*(each.shape for each in positions))
    except ValueError as error:
        raise OutOfRangeError(f"the indices do not go together: {error}") from None
    points = _core.stack([_core.broadcast(each, shape) for each in positions], -1)
    others = [axis for axis in range(x.ndim) if axis not in arrays]
    y = _core.gather_nd(x.transpose(axes + others), points, 0)
    rest = list(range(len(shape), y.ndim))
    return (
        y.transpose([*rest[: axes[0]], *range(len(shape)), *rest[axes[0] :]]) if are_together else y
    )


def read(x: "Tensor", index: object, convert: Convert) -> "Tensor":
    items = _read_items(x.shape, index, convert)
    arrays: dict[int, Tensor] = {}
    axis = 0
    for item in items:
        if isinstance(item, EllipsisType):
            continue
        if isinstance(item, int):
            x = _picked(x, axis, item)
            continue
        if item is None:
            x = _core.unsqueeze(x, axis)
        elif isinstance(item, slice):
            x = _sliced(x, axis, item)
        else:
            arrays[axis] = item
        axis += 1
    if not arrays:
        return x
    # Beside an array, an integer counts as one.
    advanced = [i for i, item in enumerate(items) if _is_array(item) or isinstance(item, int)]
    return _gathered(x, arrays, advanced[-1] - advanced[0] < len(advanced))


@dataclass(frozen=True)
class Places:
    """What `x.at` is, and with an index, what that picks. Where a place repeats, `set` keeps the
    last value, and the others take in all."""

    x: "Tensor"
    convert: Convert
    index: object = Ellipsis

    def __getitem__(self, index: object) -> "Places":
        return Places(self.x, self.convert, index)

    def _combined(self, value: "TensorLike", how: int) -> "Tensor":
        x = self.x
        places = read(_core.iota(x.shape), self.index, self.convert)
        new = _core.broadcast(self.convert(value).astype(x.dtype), places.shape)
        flat = [each.reshape(prod(each.shape)) for each in (x, places, new)]
        return _core.scatter_reduce(*flat, 0, how).reshape(x.shape)

    def set(self, value: "TensorLike") -> "Tensor":
        return self._combined(value, REPLACE)

    def add(self, value: "TensorLike") -> "Tensor":
        return self._combined(value, ADD)

    def multiply(self, value: "TensorLike") -> "Tensor":
        return self._combined(value, MULTIPLY)

    def max(self, value: "TensorLike") -> "Tensor":
        return self._combined(value, MAXIMUM)

    def min(self, value: "TensorLike") -> "Tensor":
        return self._combined(value, MINIMUM)
