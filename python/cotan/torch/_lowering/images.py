"""Convolution, pooling and resizing.

PyTorch has channels first and Cotan has them last, so each operator stands between two transposes.
The compiler cancels those of neighbours.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ... import _core
from ..._tensor import Tensor, tensor
from .numbers import filled, widened
from .rules import Call, Guard, Lower, Results, example, lowers, not_filled_floats
from .shapes import moved, reshaped

_NEAREST, _LINEAR, _CUBIC, _AREA = range(4)  # As in ct_resize_filter.
_HALF_PIXEL, _ALIGN_CORNERS = range(2)  # As in ct_resize_grid.


def _channels_last(f: Callable[[Tensor], Tensor], x: Tensor, rank: int) -> Tensor:
    """f of an image with `rank` spatial axes, which need not have a batch's."""
    if x.ndim == rank + 1:
        return _core.squeeze(_channels_last(f, _core.unsqueeze(x, 0), rank), 0)
    return moved(f(moved(widened(x), 1, -1)), -1, 1)


def _each(values: Sequence[int], rank: int) -> list[int]:
    return list(values) * rank if len(values) == 1 else list(values)


def _window(rank: int, padding: Sequence[int], **lists: Sequence[int]) -> dict[str, Any]:
    lists |= {"pad_before": padding, "pad_after": padding}
    return {name: _each(values, rank) for name, values in lists.items()}


def _lowers_by_rank(names: str, unless: Guard = not_filled_floats) -> Callable[[Lower], None]:
    """The rule gets, before its Call, the number of spatial axes that each name holds."""

    def register(lower: Lower) -> None:
        for name in names.split():
            lowers(name, unless)(partial(lower, int(next(filter(str.isdigit, name)))))

    return register


# ---- Convolution ----


@lowers("convolution", lambda x, weights, *_: not_filled_floats(x) or not_filled_floats(weights))
def _convolve(
    _: Call,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    rank = weights.ndim - 2
    options = _window(rank, padding, stride=stride, dilation=dilation) | {"groups": groups}
    if transposed:
        options["output_padding"] = _each(output_padding, rank)
    weights = _core.transpose(widened(weights), [*range(2, 2 + rank), 1, 0])

    def convolve(image: Tensor) -> Tensor:
        y = (_core.conv_transpose if transposed else _core.conv)(image, weights, options)
        # Before the transpose, the bias can join the kernel.
        return y if bias is None else y + widened(bias)

    return _channels_last(convolve, x, rank)


# ---- Pooling ----


def _first_maxima(x: Tensor, windows: Sequence[Sequence[Sequence[int]]]) -> Tensor:
    """The place in its image of each window's maximum. Each spatial axis lists the positions of
    its windows."""
    rank = len(windows)
    image = x.shape[-rank:]
    places = np.zeros([1] * 2 * rank, np.int64)
    for axis, (size, listed) in enumerate(zip(image, windows, strict=True)):
        most = max(map(len, listed))
        # A short window repeats its last position, which cannot be a first maximum again.
        even = np.array([[*each, *[each[-1]] * (most - len(each))] for each in listed])
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = even.shape
        places = places * size + even.reshape(shape)
    table = tensor(places.reshape(*places.shape[:rank], -1))
    seen = _core.take(_core.reshape(x, [*x.shape[:-rank], -1]), table, -1)
    best = _core.argmax(seen, -1, True)
    return _core.squeeze(_core.gather(_core.broadcast(table, seen.shape), best, -1), -1)


def _max_pool(
    rank: int,
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> Tensor:
    options = _window(rank, padding, stride=stride, dilation=dilation) | {"ceil_mode": ceil_mode}
    return _channels_last(lambda v: _core.max_pool(v, _each(size, rank), options), x, rank)


def _windows(
    image: Sequence[int], counts: Sequence[int], *lists: Sequence[int]
) -> list[list[list[int]]]:
    """For each spatial axis, the positions of each window that lie in the image."""
    size, stride, padding, dilation = (_each(each or lists[0], len(image)) for each in lists)
    return [
        [[p for p in range(i * s - pad, i * s - pad + k * d, d) if 0 <= p < n] for i in range(m)]
        for n, m, k, s, pad, d in zip(image, counts, size, stride, padding, dilation, strict=True)
    ]


@_lowers_by_rank("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool_with_indices(rank: int, call: Call, x: Tensor, *window: Any) -> Results:
    return (
        lambda: _max_pool(rank, x, *window),
        lambda: _first_maxima(x, _windows(x.shape[-rank:], call.shape[-rank:], *window[:-1])),
    )


@_lowers_by_rank("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(rank: int, call: Call, x: Tensor, _: object) -> Results:
    sizes = zip(x.shape[-rank:], call.shape[-rank:], strict=True)
    windows = [[range(i * n // m, -(-(i + 1) * n // m)) for i in range(m)] for n, m in sizes]
    at, flat = _first_maxima(x, windows), [*x.shape[:-rank], -1]
    values = _core.gather(_core.reshape(x, flat), _core.reshape(at, flat), -1)
    return reshaped(values, call.shape), at


def _odd_divisor(x: torch.Tensor, *rest: object) -> str | None:
    *_, ceil_mode, _, divisor = rest
    return not_filled_floats(x) or (
        "it has a divisor and ceil_mode" if divisor and ceil_mode else None
    )


@_lowers_by_rank("avg_pool2d avg_pool3d", _odd_divisor)
def _average_pool(
    rank: int,
    _: Call,
    x: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Tensor:
    size = _each(size, rank)
    options = _window(rank, padding, stride=stride)
    options |= {"ceil_mode": ceil_mode, "count_padding": count_padding or bool(divisor)}
    y = _channels_last(lambda v: _core.avg_pool(v, size, options), x, rank)
    return y * (math.prod(size) / divisor) if divisor else y


@_lowers_by_rank("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_average_pool(rank: int, call: Call, x: Tensor, _: object) -> Tensor:
    sizes = call.shape[-rank:]
    if 0 in sizes:
        return filled(0, call.dtype, call.shape)
    if x.shape == call.shape:
        return x
    return _channels_last(lambda v: _core.resize(v, sizes, _AREA, None), x, rank)


# ---- Resizing ----


@_lowers_by_rank(
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d "
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d"
)
def _nearest(rank: int, call: Call, x: Tensor, *rest: object) -> Tensor:
    # Which pixel is nearest turns on how PyTorch rounds, so it is asked.
    image, sizes = x.shape[2:], call.shape[2:]
    dtype = torch.promote_types(example(call.node).dtype, torch.float32)
    sources = []
    for axis, positions in enumerate(np.indices(image)):
        found = call.node.target(torch.from_numpy(positions).to(dtype)[None, None], *rest)
        sources.append(found[0, 0].movedim(axis, 0).reshape(sizes[axis], -1)[:, 0].long().numpy())
    if all(
        np.array_equal(at, np.arange(n).repeat(len(at) // n))
        for at, n in zip(sources, image, strict=True)
    ):
        return _channels_last(lambda v: _core.resize(v, sizes, _NEAREST, None), x, rank)
    for axis, at in enumerate(sources):
        x = _core.take(x, tensor(at), 2 + axis)
    return x


def _odd_scales(
    x: torch.Tensor, sizes: Sequence[int], corners: bool, *scales: float | None
) -> str | None:
    """Scales must give the sizes. Where one keeps its size, PyTorch's kernels disagree."""
    if corners or not any(scales):
        return not_filled_floats(x)
    for n, m, scale in zip(x.shape[2:], sizes, scales, strict=True):
        if not scale or math.floor(n * scale) != m or (n == m and scale != 1):
            return "its scales do not match its sizes"
    return not_filled_floats(x)


def _interpolate(
    filter_: int,
    extra: dict[str, Any],
    _: Call,
    x: Tensor,
    sizes: Sequence[int],
    corners: bool,
    *scales: float | None,
) -> Tensor:
    options = extra | {"grid": _ALIGN_CORNERS if corners else _HALF_PIXEL}
    if any(scales) and not corners:
        sizes, options["scales"] = (), scales
    return _channels_last(lambda v: _core.resize(v, sizes, filter_, options), x, len(scales))


def _odd_antialiasing(
    x: torch.Tensor, sizes: Sequence[int], corners: bool, *scales: float | None
) -> str | None:
    return "it aligns corners" if corners else _odd_scales(x, sizes, corners, *scales)


_ANTIALIAS = {"antialias": True, "exclude_outside": True, "cubic_coefficient": -0.5}
lowers("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", _odd_scales)(
    partial(_interpolate, _LINEAR, {})
)
lowers("upsample_bicubic2d", _odd_scales)(partial(_interpolate, _CUBIC, {}))
lowers("_upsample_bilinear2d_aa", _odd_antialiasing)(partial(_interpolate, _LINEAR, _ANTIALIAS))
lowers("_upsample_bicubic2d_aa", _odd_antialiasing)(partial(_interpolate, _CUBIC, _ANTIALIAS))
