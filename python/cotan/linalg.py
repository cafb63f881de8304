"""Small dense linear algebra, on batches of square matrices. A singular one gives NaNs."""

from . import _core
from ._tensor import Axes, Tensor, TensorLike, alike, as_floats, axes_of

__all__ = ["cholesky", "det", "inv", "slogdet", "solve", "solve_triangular", "vector_norm"]


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    return _core.solve(*alike(a, b, floats=True))


def solve_triangular(a: TensorLike, b: TensorLike, *, upper: bool = False) -> Tensor:
    return _core.solve_triangular(*alike(a, b, floats=True), {"upper": upper})


def inv(a: TensorLike) -> Tensor:
    return _core.inverse(as_floats(a))


def cholesky(a: TensorLike) -> Tensor:
    return _core.cholesky(as_floats(a))


def det(a: TensorLike) -> Tensor:
    return _core.det(as_floats(a))


def slogdet(a: TensorLike) -> tuple[Tensor, Tensor]:
    return _core.log_det(as_floats(a))


def vector_norm(
    x: TensorLike, axis: Axes = None, *, ord: float = 2, keepdims: bool = False
) -> Tensor:
    """Its gradient at 0 is 0."""
    return _core.norm(as_floats(x), axes_of(axis), ord, keepdims)
