"""Element types, and NumPy's rules for combining them."""

import builtins
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

__all__ = [
    "DType", "bfloat16", "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class DType:
    """It equals NumPy's type of the same name, and NumPy takes it for that."""

    name: str
    kind: str  # NumPy's letter.
    itemsize: int
    _number: int  # Its ct_dtype.

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    def __index__(self) -> int:
        return self._number

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return other is not None and self is as_dtype(other)  # type: ignore[arg-type]
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self._number

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


DTypeLike: TypeAlias = DType | npt.DTypeLike | None

bool = DType("bool", "b", 1, 1)
uint8, uint16, uint32, uint64 = (DType(f"uint{8 << i}", "u", 1 << i, 2 + i) for i in range(4))
int8, int16, int32, int64 = (DType(f"int{8 << i}", "i", 1 << i, 6 + i) for i in range(4))
float16 = DType("float16", "f", 2, 10)
bfloat16 = DType("bfloat16", "f", 2, 11)
float32 = DType("float32", "f", 4, 12)
float64 = DType("float64", "f", 8, 13)

_ALL = bool, uint8, uint16, uint32, uint64, int8, int16, int32, int64
BY_NUMBER = {int(each): each for each in (*_ALL, float16, bfloat16, float32, float64)}
_BY_NAME = {each.name: each for each in BY_NUMBER.values()}
# A type of a lower rank holds fewer kinds of number.
RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, DType):
        return dtype
    name = dtype if isinstance(dtype, str) and dtype in _BY_NAME else np.dtype(dtype).name
    if name not in _BY_NAME:
        raise TypeError(f"Cotan has no element type {name}")
    return _BY_NAME[name]


@cache
def promoted(a: DType, b: DType) -> DType:
    if a is b:
        return a
    if bfloat16 not in (a, b):
        return as_dtype(np.promote_types(a.name, b.name))
    other = b if a is bfloat16 else a
    return bfloat16 if other.itemsize == 1 else promoted(float32, other)
