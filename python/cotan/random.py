"""Random numbers. A draw depends only on its key, so give each draw a key of its own."""

from . import _core, _dtypes
from ._dtypes import DTypeLike, as_dtype
from ._tensor import Shape, Tensor, TensorLike, as_tensor, shape_of

__all__ = ["fold_in", "key", "normal", "permutation", "split", "uniform"]


def key(seed: int) -> Tensor:
    return _core.key(seed)


def split(key: Tensor, count: int = 2) -> list[Tensor]:
    return [_core.key_split(key, i) for i in range(count)]


def fold_in(key: Tensor, index: TensorLike) -> Tensor:
    """The key's child of this number, which may be traced, such as a step's."""
    return _core.key_fold(key, as_tensor(index))


def uniform(key: Tensor, shape: Shape = (), dtype: DTypeLike = _dtypes.float32) -> Tensor:
    return _core.random_uniform(key, as_dtype(dtype), shape_of(shape))


def normal(key: Tensor, shape: Shape = (), dtype: DTypeLike = _dtypes.float32) -> Tensor:
    return _core.random_normal(key, as_dtype(dtype), shape_of(shape))


def permutation(key: Tensor, count: int) -> Tensor:
    return _core.random_permutation(key, count)
