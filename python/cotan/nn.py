"""The operators and losses of neural networks. Images are [batch, spatial..., channels]."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from . import _core
from ._ops import of_floats
from ._tensor import Tensor, TensorLike, alike, as_floats, as_tensor, shape_of
from ._transforms import choice
from ._variable import Variable

__all__ = [
    "attention",
    "avg_pool",
    "batch_norm",
    "binary_cross_entropy",
    "conv",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "gelu_tanh",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "max_pool",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "squared_error",
]

Reduction: TypeAlias = Literal["mean", "sum", "none"]
PerAxis: TypeAlias = int | Sequence[int]
MaybeTensor: TypeAlias = "TensorLike | None"

relu = of_floats(_core.relu)
sigmoid = of_floats(_core.sigmoid)
log_sigmoid = of_floats(_core.log_sigmoid)
softplus = of_floats(_core.softplus)
silu = of_floats(_core.silu)
gelu = of_floats(_core.gelu)
gelu_tanh = of_floats(_core.gelu_tanh)


def leaky_relu(x: TensorLike, slope: float = 0.01) -> Tensor:
    return _core.leaky_relu(as_floats(x), slope)


def elu(x: TensorLike, alpha: float = 1) -> Tensor:
    return _core.elu(as_floats(x), alpha)


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    return _core.softmax(as_floats(x), axis)


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    return _core.log_softmax(as_floats(x), axis)


def one_hot(labels: TensorLike, classes: int) -> Tensor:
    """Bools."""
    return _core.one_hot(as_tensor(labels), classes)


def embedding(table: Tensor, ids: TensorLike) -> Tensor:
    """table[ids], but a parameter gets a row-sparse gradient, and so a lazy update."""
    return _core.lookup(table, as_tensor(ids))


def dropout(x: TensorLike, key: Tensor, rate: float) -> Tensor:
    return _core.dropout(as_floats(x), key, rate)


def layer_norm(
    x: TensorLike, scale: MaybeTensor = None, bias: MaybeTensor = None, *, eps: float = 1e-5
) -> Tensor:
    return _core.layer_norm(as_floats(x), scale, bias, {"epsilon": eps})


def rms_norm(x: TensorLike, scale: MaybeTensor = None, *, eps: float = 1e-5) -> Tensor:
    return _core.rms_norm(as_floats(x), scale, {"epsilon": eps})


def batch_norm(
    x: TensorLike,
    scale: MaybeTensor,
    bias: MaybeTensor,
    mean: Variable,
    variance: Variable,
    *,
    training: bool,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """In training, the running mean and variance move towards the batch's."""
    options = {"momentum": momentum, "epsilon": eps}
    return _core.batch_norm(as_floats(x), scale, bias, mean, variance, training, options)


def attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    *,
    mask: MaybeTensor = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """On [..., heads, positions, depth]. A mask of bools is true where a query may see a key."""
    # To the library, a scale of 0 stands for the default.
    queries = as_tensor(q) * 0 if scale == 0 else q
    options = {"mask": mask, "causal": causal, "scale": scale or 0}
    return _core.attention(*alike(queries, k, v), options)


def _window(x: Tensor, **per_axis: PerAxis) -> dict[str, object]:
    return {name: np.broadcast_to(value, x.ndim - 2) for name, value in per_axis.items()}


def conv(
    x: TensorLike,
    weights: TensorLike,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """The weights are [window..., channels / groups, output channels]."""
    image, w = alike(x, weights)
    window = _window(image, stride=stride, dilation=dilation, pad_before=padding, pad_after=padding)
    return _core.conv(image, w, window | {"groups": groups})


def _pooling(
    x: TensorLike, size: PerAxis, stride: PerAxis | None, padding: PerAxis
) -> tuple[object, ...]:
    image = as_floats(x)
    window = _window(image, stride=stride or 0, pad_before=padding, pad_after=padding)
    return image, np.broadcast_to(shape_of(size), image.ndim - 2), window


def max_pool(
    x: TensorLike, size: PerAxis, *, stride: PerAxis | None = None, padding: PerAxis = 0
) -> Tensor:
    return _core.max_pool(*_pooling(x, size, stride, padding))


def avg_pool(
    x: TensorLike, size: PerAxis, *, stride: PerAxis | None = None, padding: PerAxis = 0
) -> Tensor:
    """Padding does not count in a mean."""
    return _core.avg_pool(*_pooling(x, size, stride, padding))


def _reduced(reduction: Reduction) -> dict[str, object]:
    return {"reduction": choice("reduction", reduction, ("mean", "sum", "none"))}


def cross_entropy(
    logits: TensorLike,
    targets: TensorLike,
    *,
    reduction: Reduction = "mean",
    ignored_label: int = -100,
    smoothing: float = 0,
) -> Tensor:
    """From logits [..., classes], against labels [...] or probabilities."""
    options = _reduced(reduction) | {"ignored_label": ignored_label, "smoothing": smoothing}
    return _core.cross_entropy(as_floats(logits), as_tensor(targets), options)


def binary_cross_entropy(
    logits: TensorLike, target: TensorLike, *, reduction: Reduction = "mean"
) -> Tensor:
    x = as_floats(logits)
    return _core.binary_cross_entropy(x, as_tensor(target).astype(x.dtype), _reduced(reduction))


def squared_error(
    prediction: TensorLike, target: TensorLike, *, reduction: Reduction = "mean"
) -> Tensor:
    return _core.squared_error(*alike(prediction, target, floats=True), _reduced(reduction))
