"""Gradients of code that runs at once, with Python's own `if` and `for`."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._function import Tree
from ._variable import Variable

__all__ = ["gradients", "record", "take_gradients", "watch"]


@contextmanager
def record(on: bool = True) -> Iterator[None]:
    """Records, on this thread, what comes of parameters and watched tensors."""
    before = _core.record(on)
    try:
        yield
    finally:
        _core.record(before)


def watch(x: Tree) -> Tree:
    """The same tensors, on the tape, so that they can have gradients."""
    return _core.watch(x)


def gradients(
    y: Tree, wrt: Tree, cotangent: Tree = None, *, keep: bool = False, record: bool = False
) -> Tree:
    """In the structure of `wrt`. With `keep` the tape serves again, and with `record` the gradients
    can be differentiated in turn."""
    return _core.gradients(y, wrt, {"cotangent": cotangent, "keep": keep, "record": record})


def take_gradients() -> tuple[tuple[Variable, Tree], ...]:
    """Each parameter with what `backward` has added up, for an optimizer. It clears those."""
    return tuple(_core.take_gradients())
