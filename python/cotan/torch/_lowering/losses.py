"""Losses."""

from collections.abc import Sequence

from ... import _core, _dtypes
from ..._tensor import Tensor
from ..._transforms import custom_gradient
from .numbers import choose, filled, like, widened
from .rules import Call, Results, lowers, not_filled_floats
from .shapes import moved, reshaped

_NONE, _MEAN, _SUM = range(3)
_CT_REDUCTIONS = {_MEAN: 0, _SUM: 1, _NONE: 2}


def _reduced(losses: Tensor, reduction: int, weights: Tensor | None = None) -> Tensor:
    losses = losses if weights is None else losses * widened(weights)
    return losses if reduction == _NONE else losses.mean() if reduction == _MEAN else losses.sum()


@lowers("nll_loss_forward nll_loss2d_forward", not_filled_floats)
def _negative_log_likelihood(
    call: Call, x: Tensor, labels: Tensor, weights: Tensor | None, reduction: int, ignored: int
) -> Results:
    classes = min(x.ndim - 1, 1)
    labels = reshaped(labels.astype(_dtypes.int64), x.shape[:classes] + x.shape[classes + 1 :])
    weights = None if weights is None else widened(weights)

    def label_weights() -> Tensor:
        counted = labels != ignored
        if weights is None:
            return counted.astype(widened(x).dtype)
        return choose(counted, _core.take(weights, choose(counted, labels, 0), 0), 0)

    def total_weight() -> Tensor:
        if reduction == _NONE and x.ndim > 1:
            return filled(0, call.dtype, ())
        return label_weights().sum()

    softmax = call.source("_log_softmax")
    if softmax and softmax[1] % x.ndim == classes:
        options = {"reduction": _CT_REDUCTIONS[reduction], "ignored_label": ignored}
        logits = moved(widened(softmax[0]), classes, -1)
        return _core.cross_entropy(logits, labels, options | {"weights": weights}), total_weight

    at = _core.unsqueeze(choose(labels != ignored, labels, 0), classes)
    chosen = _core.squeeze(_core.gather(widened(x), at, classes), classes)
    losses = choose(labels != ignored, -chosen, 0) * label_weights()
    loss = losses.sum() / total_weight() if reduction == _MEAN else _reduced(losses, reduction)
    return loss, total_weight


def _error(call: Call, prediction: Tensor, target: Tensor) -> Tensor:
    return call.operand(prediction) - call.operand(target)


@lowers("mse_loss")
def _squared_error(call: Call, prediction: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced(_core.square(_error(call, prediction, target)), reduction)


def _huber(error: Tensor, delta: float) -> Tensor:
    return _core.where(
        abs(error) <= delta, _core.square(error) / 2, (abs(error) - delta / 2) * delta
    )


@lowers("huber_loss")
def _huber_loss(call: Call, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    return _reduced(_huber(_error(call, x, target), delta), reduction)


@lowers("smooth_l1_loss")
def _smooth_l1(call: Call, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    error = _error(call, x, target)
    return _reduced(_huber(error, beta) / beta if beta else abs(error), reduction)


@lowers("binary_cross_entropy_with_logits")
def _binary_cross_entropy(
    call: Call,
    logits: Tensor,
    target: Tensor,
    weights: Tensor | None,
    positive_weights: Tensor | None,
    reduction: int,
) -> Tensor:
    logits, target = call.operand(logits), call.operand(target)
    if positive_weights is None:
        losses = _core.binary_cross_entropy(logits, target, {"reduction": _CT_REDUCTIONS[_NONE]})
    else:
        positive = target * call.operand(positive_weights) * _core.softplus(-logits)
        losses = positive + (1 - target) * _core.softplus(logits)
    return _reduced(losses, reduction, weights)


def _log_losses(p: Tensor, target: Tensor) -> Tensor:
    return _core.log_loss(p, target, {"reduction": _CT_REDUCTIONS[_NONE]})


def _log_loss_gradients(args: Sequence[Tensor], _: Tensor, cotangent: Tensor) -> list[Tensor]:
    """PyTorch bounds the divisor, where Cotan's own rule differentiates the bounded logarithm."""
    p, target = args
    slope = (p - target) / _core.clip(p * (1 - p), like(p, 1e-12), None)
    return [cotangent * slope, cotangent * (_core.log1p(-p) - _core.log(p))]


@lowers("binary_cross_entropy")
def _log_loss(
    call: Call, p: Tensor, target: Tensor, weights: Tensor | None, reduction: int
) -> Tensor:
    p, target = call.operand(p), reshaped(call.operand(target), p.shape)
    return _reduced(
        custom_gradient(_log_losses, _log_loss_gradients)(p, target), reduction, weights
    )
