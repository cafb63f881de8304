"""Optimizers, with PyTorch's formulas and defaults, and whole training steps.

An optimizer is a function of a tuple of (parameter, gradient) pairs, which it updates. It works
eagerly and inside a compiled function. A schedule gives a factor on the rate from the number of
earlier steps. `no_decay` is a pattern of parameters' names, such as "*.bias|*norm*".
"""

from collections.abc import Callable
from typing import TypeAlias

from . import _core
from ._function import AnyFunction, Function, Transformed, Tree, as_function
from ._tensor import Tensor
from ._transforms import Precision, precision_number
from ._variable import Variable

__all__ = [
    "adagrad",
    "adam",
    "adamw",
    "cosine_schedule",
    "lbfgs",
    "linear_schedule",
    "pairs",
    "rmsprop",
    "sgd",
    "trainer",
    "warmup",
]

Schedule: TypeAlias = Callable[[Tensor], Tensor] | None


def _optimizer(
    make: Callable[..., Function],
    rate: float,
    decay: float,
    schedule: Schedule,
    no_decay: str | None,
    **own: object,
) -> Function:
    factor = None if schedule is None else as_function(schedule, 1)
    shared = {
        "learning_rate": rate,
        "weight_decay": decay,
        "schedule": factor,
        "no_decay": no_decay,
    }
    return make(shared | own)


def sgd(
    lr: float = 1e-2,
    *,
    momentum: float = 0,
    nesterov: bool = False,
    weight_decay: float = 0,
    schedule: Schedule = None,
    no_decay: str | None = None,
) -> Function:
    own = {"momentum": momentum, "nesterov": nesterov}
    return _optimizer(_core.sgd, lr, weight_decay, schedule, no_decay, **own)


def adam(
    lr: float = 1e-3,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0,
    schedule: Schedule = None,
    no_decay: str | None = None,
) -> Function:
    own = {"beta1": betas[0], "beta2": betas[1], "epsilon": eps}
    return _optimizer(_core.adam, lr, weight_decay, schedule, no_decay, **own)


def adamw(
    lr: float = 1e-3,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
    schedule: Schedule = None,
    no_decay: str | None = None,
) -> Function:
    own = {"beta1": betas[0], "beta2": betas[1], "epsilon": eps}
    return _optimizer(_core.adamw, lr, weight_decay, schedule, no_decay, **own)


def adagrad(
    lr: float = 1e-2,
    *,
    eps: float = 1e-10,
    weight_decay: float = 0,
    schedule: Schedule = None,
    no_decay: str | None = None,
) -> Function:
    return _optimizer(_core.adagrad, lr, weight_decay, schedule, no_decay, epsilon=eps)


def rmsprop(
    lr: float = 1e-2,
    *,
    alpha: float = 0.99,
    eps: float = 1e-8,
    momentum: float = 0,
    centered: bool = False,
    weight_decay: float = 0,
    schedule: Schedule = None,
    no_decay: str | None = None,
) -> Function:
    own = {"alpha": alpha, "epsilon": eps, "momentum": momentum, "centered": centered}
    return _optimizer(_core.rmsprop, lr, weight_decay, schedule, no_decay, **own)


def linear_schedule(steps: int, last: float = 0) -> Function:
    return _core.schedule_linear(steps, last)


def cosine_schedule(steps: int, last: float = 0) -> Function:
    return _core.schedule_cosine(steps, last)


def warmup(steps: int, then: Schedule = None) -> Function:
    return _core.schedule_warmup(steps, None if then is None else as_function(then, 1))


def pairs(parameters: Tree, gradients: Tree) -> tuple[tuple[Variable, Tensor], ...]:
    """What an optimizer takes, from two containers of the same structure."""
    if isinstance(parameters, dict):
        return pairs(list(parameters.values()), [gradients[key] for key in parameters])
    if isinstance(parameters, list | tuple):
        return tuple(p for both in zip(parameters, gradients, strict=True) for p in pairs(*both))
    return ((parameters, gradients),) if isinstance(parameters, Variable) else ()


def trainer(
    loss: AnyFunction,
    optimizer: AnyFunction,
    *,
    accumulate: int = 1,
    max_norm: float = 0,
    precision: Precision = "full",
) -> Transformed:
    """A compiled step. It takes the loss's arguments, updates each parameter that the loss reads,
    and gives the loss from before. Unless `max_norm` is 0, the gradients are clipped to it."""
    options = {
        "accumulate": accumulate,
        "max_norm": max_norm,
        "precision": precision_number(precision),
    }
    update = as_function(optimizer, 1)
    return Transformed(loss, lambda f, *_: _core.trainer(f, update, options))


def lbfgs(loss: AnyFunction, *, history: int = 10, iterations: int = 20) -> Transformed:
    """A step like a trainer's, of that many iterations of L-BFGS."""
    options = {"history": history, "iterations": iterations}
    return Transformed(loss, lambda f, *_: _core.lbfgs(f, options))
