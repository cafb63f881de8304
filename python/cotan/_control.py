"""Branches and loops that a compiled function keeps. Outside one, they simply run."""

from collections.abc import Callable, Sequence

from . import _core
from ._function import AnyFunction, Function, Transformed, Tree, as_function, name_of
from ._tensor import TensorLike

__all__ = ["cond", "recursive", "scan", "switch", "while_loop"]


def _on_operands(f: AnyFunction) -> Function:
    return _core.function(lambda operands: f(*operands), 1, name_of(f))


def cond(condition: TensorLike, then: AnyFunction, otherwise: AnyFunction, *operands: Tree) -> Tree:
    """Calls one of two functions, whose results must have the same structure, shapes and types."""
    return _core.cond(condition, _on_operands(then), _on_operands(otherwise), operands)


def switch(index: TensorLike, branches: Sequence[AnyFunction], *operands: Tree) -> Tree:
    return _core.switch(index, [_on_operands(f) for f in branches], operands)


def while_loop(
    condition: Callable[[Tree], TensorLike],
    body: Callable[[Tree], Tree],
    state: Tree,
    *,
    checkpoint: bool = False,
) -> Tree:
    """Gives the last state. With `checkpoint`, a gradient runs the steps again to save memory."""
    options = {"checkpoint": checkpoint}
    return _core.while_loop(as_function(condition, 1), as_function(body, 1), state, options)


def scan(
    f: Callable[[Tree, Tree], tuple[Tree, Tree]],
    state: Tree,
    inputs: Tree = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Tree, Tree]:
    """state, output = f(state, input), along the inputs' first axis. Gives the last state, and the
    outputs stacked."""
    options = {"length": -1 if length is None else length, "reverse": reverse}
    last, outputs = _core.scan(as_function(f, 2), state, inputs, options)
    return last, outputs


def recursive(like: Tree) -> Callable[[AnyFunction], Transformed]:
    """A decorator for a compiled function that calls itself, and gives a result such as `like`."""
    return lambda f: Transformed(f, lambda g, *_: _core.recursive(g, like))
