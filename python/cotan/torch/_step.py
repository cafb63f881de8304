"""A whole training step, compiled, on a module's own memory."""

import warnings
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from .. import _core
from .._errors import UnsupportedError
from .._function import Function
from .._tensor import Tensor
from .._variable import Variable
from ._exchange import (
    Order,
    borrow,
    hand_over,
    is_dense,
    key_from,
    lend,
    new_seed,
    order_of,
    signature,
    to_logical,
    to_physical,
)
from ._graphs import gradient_sources, placeholders, results_of
from ._inner_gradients import evaluate_with_gradients
from ._loss import TracedLoss, trace_loss
from ._lowering import is_random
from ._optimizers import Update, check_optimizer, watch_optimizer
from ._watch import Watch, hooks_of

_TENSOR = {torch.Tensor}
MOST_TRACES = 32
# A step that needs so many compilations in a row is slower than PyTorch, and says so.
MOST_COMPILATIONS_IN_A_ROW = 8


def _parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [x for group in optimizer.param_groups for x in group["params"]]


def _check_trace(
    traced: TracedLoss, batch: Sequence[torch.Tensor], optimizer: torch.optim.Optimizer
) -> None:
    for x in (*traced.state, *batch):
        if x.device.type != "cpu" or x.layout != torch.strided:
            raise UnsupportedError(f"it has a tensor on {x.device} with the layout {x.layout}")
        if x.grad_fn is not None:
            raise UnsupportedError("it uses a tensor with a history from outside; detach that")
    for i, has_gradient in traced.captured.written.items():
        if i >= len(traced.state):
            raise UnsupportedError("it changes a tensor of the batch in place")
        if has_gradient:
            raise UnsupportedError("it leaves a history in a buffer; detach what it writes")
    changed = [*_parameters_of(optimizer), *(traced.state[i] for i in traced.captured.written)]
    if {x.data_ptr() for x in changed} & {x.data_ptr() for x in batch if x.numel()}:
        raise UnsupportedError("the batch has a tensor that is trained; let the loss capture it")


def _check_changed(changed: Sequence[torch.Tensor], tensors: Sequence[torch.Tensor]) -> None:
    """Each of the tensors that a step changes needs a run of memory to itself."""
    spans = Counter((x.data_ptr(), x.data_ptr() + x.nbytes) for x in tensors if x.numel())
    for x in changed:
        start, end = x.data_ptr(), x.data_ptr() + x.nbytes
        overlaps = sum(count for (a, b), count in spans.items() if a < end and start < b)
        if overlaps > 1 or not is_dense(x):
            raise UnsupportedError("it changes a tensor that has gaps, or overlaps another")


def _check_trained(x: torch.Tensor) -> None:
    if x.dtype not in {torch.float32, torch.float64}:
        raise UnsupportedError(f"it trains a parameter of {x.dtype}; use torch.autocast")
    if hooks_of(x):
        raise UnsupportedError("a parameter has a hook")


def _loss_function(
    traced: TracedLoss, variables: dict[int, Variable], orders: Sequence[Order], count: int
) -> Function:
    """(the inputs that are no variables, then any seed) -> loss"""
    module, written = traced.captured.module, traced.captured.written

    def loss(*args: Tensor) -> Tensor:
        rest = iter(args)
        inputs = [
            to_logical(_core.read(variables[i]) if i in variables else next(rest), order)
            for i, order in enumerate(orders)
        ]
        key = key_from(next(rest)) if is_random(module) else None
        value, *new_values = evaluate_with_gradients(module, inputs, key)
        for i, new in zip(written, new_values, strict=True):
            _core.assign(variables[i], _core.stop_gradient(to_physical(new, orders[i])))
        return value

    return _core.function(loss, count, "the loss")


class _Program:
    """One trace of the loss with one set of the optimizer's settings."""

    def __init__(self, trace: "_Trace", optimizer: torch.optim.Optimizer, max_norm: float) -> None:
        state, module = trace.loss.state, trace.loss.captured.module
        inputs = placeholders(module)
        optimized = set(map(id, _parameters_of(optimizer)))
        # As in PyTorch, a parameter that no gradient reaches gets no decay and no momentum.
        reached = gradient_sources(results_of(module)[0], inputs[: len(state)])
        trained = {i for i in reached if state[i].requires_grad and id(state[i]) in optimized}
        if not trained:
            raise ValueError("no gradient of the loss reaches a parameter of the optimizer's")
        self._changed = [state[i] for i in trained | trace.loss.captured.written.keys()]
        _check_changed(self._changed, state)
        for i in trained:
            _check_trained(state[i])

        variables = {
            i: (_core.parameter_new if i in trained else _core.variable_new)(f"input {i}", lend(x))
            for i, x in enumerate(state)
            if is_dense(x)
        }
        orders = [order_of(node.meta["val"]) for node in inputs]
        self._with_gaps = [x for i, x in enumerate(state) if i not in variables]
        self._orders = [order for i, order in enumerate(orders) if i not in variables]
        self._is_random = is_random(module)
        self._orders += [None] * self._is_random
        self._update = Update(optimizer, {id(state[i]): variables[i] for i in trained})
        loss = _loss_function(trace.loss, variables, orders, len(self._orders))
        self._function = _core.trainer(loss, self._update.function, {"max_norm": max_norm})
        self.watch = trace.watch.copy()
        watch_optimizer(self.watch, optimizer)

    def __call__(self, batch: Sequence[torch.Tensor]) -> torch.Tensor:
        self._update.read_rates()
        tensors = [*self._with_gaps, *batch]
        if self._is_random:
            tensors.append(new_seed())
        loss = _core.call(self._function, borrow(tensors, self._orders))
        # A graph of PyTorch's that has saved the old values must now refuse its backward pass.
        torch._C._increment_version(self._changed)
        return hand_over(loss, None)


@dataclass
class _Trace:
    key: Hashable
    loss: TracedLoss
    watch: Watch  # On all that the loss took from Python.
    program: _Program | None = None


class TrainingStep:
    """The forward pass, the backward pass and the optimizer as one compiled program.

    `step(*batch)` does what `optimizer.zero_grad()`, `loss(model, *batch).backward()` and
    `optimizer.step()` do, and gives the loss. It updates the model's parameters and buffers and
    the optimizer's state in place, and leaves every `.grad` alone. A loss module, such as
    `nn.CrossEntropyLoss()`, gets the model's result for all of the batch but its last item, and
    then that item.

    `max_norm` clips the gradients as `clip_grad_norm_` does. What Cotan cannot follow raises
    UnsupportedError, and a step that raises changes nothing.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        loss: Callable[..., torch.Tensor],
        optimizer: torch.optim.Optimizer,
        *,
        max_norm: float | None = None,
    ) -> None:
        check_optimizer(optimizer)
        if max_norm is not None and not max_norm > 0:
            raise ValueError(f"max_norm must be above 0, not {max_norm}")
        self._model, self._loss, self._optimizer = model, loss, optimizer
        self._max_norm = max_norm or 0
        self._traces: deque[_Trace] = deque(maxlen=MOST_TRACES)
        self._latest: dict[Hashable, _Program] = {}
        self._compilations_in_a_row = 0

    def __call__(self, *batch: Any) -> torch.Tensor:
        structure, leaves, tensors = None, batch, batch
        if not _TENSOR.issuperset(map(type, batch)):
            leaves, structure = tree_flatten(batch)
            tensors = tuple(filter(torch.is_tensor, leaves))
        key = structure, signature(leaves)
        program = self._latest.get(key)
        if program and program.watch.holds():
            self._compilations_in_a_row = 0
        else:
            program = self._prepare(key, batch)
        loss = program(tensors)
        self._optimizer._opt_called = True  # Or else a scheduler warns.
        return loss

    def _evaluate(self, batch: Sequence[Any]) -> torch.Tensor:
        if isinstance(self._loss, torch.nn.modules.loss._Loss):
            return self._loss(self._model(*batch[:-1]), batch[-1])
        return self._loss(self._model, *batch)

    def _trace(self, key: Hashable, batch: Sequence[Any]) -> _Trace:
        leaves, structure = tree_flatten(batch)
        tensors = list(filter(torch.is_tensor, leaves))

        def loss(traced: list[torch.Tensor]) -> torch.Tensor:
            rest = iter(traced)
            args = [next(rest) if torch.is_tensor(x) else x for x in leaves]
            return self._evaluate(tree_unflatten(args, structure))

        roots = [x for x in (self._model, self._loss) if isinstance(x, torch.nn.Module)]
        modules = list(torch.nn.ModuleList(roots).modules())[1:]
        traced = trace_loss(loss, modules, tensors)
        _check_trace(traced, tensors, self._optimizer)
        watch = Watch()
        watch.add_modules(modules)
        watch.add_function(self._loss)
        watch.add_memory(traced.state)
        for x in traced.state:
            if x.requires_grad or isinstance(x, torch.nn.Parameter):
                watch.add_parameter(x)
        return _Trace(key, traced, watch)

    def _prepare(self, key: Hashable, batch: Sequence[Any]) -> _Program:
        trace = next((t for t in self._traces if t.key == key and t.watch.holds()), None)
        if not (trace and trace.program and trace.program.watch.holds()):
            self._note_compilation()
            try:
                if trace is None:
                    trace = self._trace(key, batch)
                    self._traces.appendleft(trace)
                trace.program = _Program(trace, self._optimizer, self._max_norm)
            except UnsupportedError as error:
                raise UnsupportedError(
                    f'cannot compile the whole step: {error}. torch.compile with backend="cotan" '
                    "leaves such parts to PyTorch"
                ) from error
        self._latest = {t.key: self._latest[t.key] for t in self._traces if t.key in self._latest}
        self._latest[key] = trace.program
        return trace.program

    def _note_compilation(self) -> None:
        self._compilations_in_a_row += 1
        if self._compilations_in_a_row == MOST_COMPILATIONS_IN_A_ROW:
            warnings.warn(
                "the training step is compiled again at every call, since its batch's shapes, a "
                "Python value or a setting of the optimizer other than lr keeps changing",
                RuntimeWarning,
                stacklevel=4,
            )
