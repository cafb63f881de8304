"""torch.optim's optimizers as Cotan's, which have the same formulas.

The state stays in the PyTorch optimizer's own tensors, which Cotan updates in place. So its
state_dict and load_state_dict work as ever, and any number of programs can take turns with it.
"""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch

from .. import _core
from .._dtypes import float64
from .._errors import UnsupportedError
from .._exchange import BORROWED
from .._function import Function
from .._tensor import Tensor
from .._variable import Variable
from ._exchange import is_dense, lend, order_of
from ._watch import ANYTHING, Watch

Group: TypeAlias = dict[str, Any]
Pairs: TypeAlias = Sequence[tuple[Variable, Tensor]]

# Cotan's names for an optimizer's variables are "PARAMETER/OPTIMIZER.SLOT" and "OPTIMIZER.steps".
_NAME = "optimizer"


@dataclass(frozen=True)
class _Settings:
    make: Callable[..., Function]
    options: dict[str, object]
    # From PyTorch's name for a tensor like the parameter to Cotan's, if the formula has it.
    slots: dict[str, str | None]
    # Cotan's scalars, from the count of earlier steps. None if PyTorch keeps no count.
    scalars: dict[str, Callable[[Tensor], Tensor]] | None = field(default_factory=dict)
    first_value: float = 0


def _sgd(group: Group) -> _Settings:
    options = {"momentum": group["momentum"], "nesterov": group["nesterov"]}
    slots = {"momentum_buffer": "velocity" if group["momentum"] else None}
    return _Settings(_core.sgd, options, slots, None)


def _weight_of_average(beta: float) -> Callable[[Tensor], Tensor]:
    return lambda steps: 1 - _core.pow(_core.scalar(float64, beta), steps)


def _adam(group: Group) -> _Settings:
    beta1, beta2 = map(float, group["betas"])
    return _Settings(
        _core.adamw if group["decoupled_weight_decay"] else _core.adam,
        {"beta1": beta1, "beta2": beta2, "epsilon": group["eps"]},
        {"exp_avg": "mean", "exp_avg_sq": "square"},
        {"mean_weight": _weight_of_average(beta1), "square_weight": _weight_of_average(beta2)},
    )


def _adagrad(group: Group) -> _Settings:
    options = {"learning_rate_decay": group["lr_decay"], "epsilon": group["eps"]}
    scalars: dict[str, Callable[[Tensor], Tensor]] = {"count": lambda steps: steps}
    first = group["initial_accumulator_value"]
    return _Settings(
        _core.adagrad, options, {"sum": "squares"}, scalars if group["lr_decay"] else {}, first
    )


def _rmsprop(group: Group) -> _Settings:
    options = {name: group[name] for name in ("alpha", "momentum", "centered")}
    slots = {
        "square_avg": "square",
        "grad_avg": "mean" if group["centered"] else None,
        "momentum_buffer": "velocity" if group["momentum"] else None,
    }
    return _Settings(_core.rmsprop, options | {"epsilon": group["eps"]}, slots)


_KINDS = {
    torch.optim.SGD: _sgd,
    torch.optim.Adam: _adam,
    torch.optim.AdamW: _adam,
    torch.optim.Adagrad: _adagrad,
    torch.optim.RMSprop: _rmsprop,
}


def check_optimizer(optimizer: torch.optim.Optimizer) -> None:
    if type(optimizer) not in _KINDS:
        known = ", ".join(kind.__name__ for kind in _KINDS)
        raise UnsupportedError(f"Cotan has torch.optim's {known}, not {type(optimizer).__name__}")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise UnsupportedError("a compiled step cannot run the optimizer's hooks")
    for group in optimizer.param_groups:
        for option in ("amsgrad", "dampening", "differentiable"):
            if group.get(option):
                raise UnsupportedError(f"Cotan's {type(optimizer).__name__} has no {option}")


def watch_optimizer(watch: Watch, optimizer: torch.optim.Optimizer) -> None:
    """All but its learning rates and the elements of its state."""
    states, groups = optimizer.state, optimizer.param_groups
    watch.add_test(lambda now: now.state is states and now.param_groups is groups, optimizer)
    watch.add(groups, list(groups))
    for group in groups:
        watch.add_dict(group, lr=ANYTHING)
    watch.add(states, dict(states))
    for state in states.values():
        watch.add(state, dict(state))
        watch.add_memory(filter(torch.is_tensor, state.values()))
    watch.add_hooks(optimizer._optimizer_step_pre_hooks)
    watch.add_hooks(optimizer._optimizer_step_post_hooks)


def _own_state(state: dict[str, Any], parameter: torch.Tensor, settings: _Settings) -> None:
    """Makes what is missing, and lays the rest out as the parameter is."""
    if settings.scalars is not None:
        state["step"] = torch.as_tensor(state.get("step", 0.0))
    for name in filter(settings.slots.get, settings.slots):
        x = state.get(name)
        if x is None:
            state[name] = torch.full_like(parameter, settings.first_value)
        elif order_of(x) != order_of(parameter) or not is_dense(x):
            state[name] = torch.empty_like(parameter).copy_(x)


class _GroupUpdate:
    """The update of one group's parameters, which have the names that their states have."""

    def __init__(
        self,
        settings: _Settings,
        group: Group,
        rate: Callable[[Tensor], Tensor],
        parameters: Sequence[Variable],
        states: Mapping[str, Mapping[str, torch.Tensor]],
    ) -> None:
        shared = {"learning_rate": 1, "schedule": _core.function(rate, 1, "the learning rate")}
        shared |= {"weight_decay": group["weight_decay"], "name": _NAME}
        self._optimizer = settings.make(settings.options | shared)
        self._sign, self._scalars = -1 if group["maximize"] else 1, settings.scalars or {}
        self._names = set(states)
        self._counts = {
            name: _core.variable_new(f"{name}/step", lend(state["step"]))
            for name, state in states.items()
            if settings.scalars is not None
        }
        slots = {
            f"{name}/{_NAME}.{ours}": lend(state[theirs])
            for name, state in states.items()
            for theirs, ours in settings.slots.items()
            if ours
        }
        slots[f"{_NAME}.steps"] = _core.zeros_like(_core.variables(self._optimizer)[0])
        _core.restore((list(parameters), self._optimizer), slots, {"allow_missing": True})
        self._variables = {_core.variable_name(x): x for x in _core.variables(self._optimizer)}

    def __call__(self, pairs: Pairs) -> None:
        for name, count in self._counts.items():
            for slot, of_steps in self._scalars.items():
                value = of_steps(_core.cast(count, float64))
                _core.assign(self._variables[f"{name}/{_NAME}.{slot}"], value)
            _core.assign(count, count + 1)
        own = [(x, dx) for x, dx in pairs if _core.variable_name(x) in self._names]
        # PyTorch updates every row of a table, where a row-sparse gradient would update a few.
        self._optimizer(tuple((x, self._sign * _core.dense_gradient(x, dx)) for x, dx in own))


def _rate_of(rates: Variable, group: int) -> Callable[[Tensor], Tensor]:
    return lambda _: _core.slice(rates, 0, group, group + 1)


class Update:
    """An optimizer's settings and state as they are now, for some of its parameters."""

    def __init__(self, optimizer: torch.optim.Optimizer, trained: Mapping[int, Variable]) -> None:
        """`trained` has the variable of each parameter's id. Their names must differ."""
        check_optimizer(optimizer)
        self._groups = optimizer.param_groups
        self._rates = array("d", [0] * len(self._groups))
        rates = _core.variable_new("rates", _core.from_buffer(self._rates, BORROWED))
        updates = []
        for number, group in enumerate(self._groups):
            settings = _KINDS[type(optimizer)](group)
            own = [x for x in group["params"] if id(x) in trained]
            for x in own if any(settings.slots.values()) else ():
                _own_state(optimizer.state[x], x, settings)
            variables = [trained[id(x)] for x in own]
            states = {_core.variable_name(trained[id(x)]): optimizer.state.get(x, {}) for x in own}
            if own:
                rate = _rate_of(rates, number)
                updates.append(_GroupUpdate(settings, group, rate, variables, states))

        def update(pairs: Pairs) -> None:
            for each in updates:
                each(pairs)

        self.function = _core.function(update, 1, "the optimizer")

    def read_rates(self) -> None:
        for number, group in enumerate(self._groups):
            self._rates[number] = group["lr"]
