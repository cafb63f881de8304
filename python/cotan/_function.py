"""Functions that Cotan has made, and Python's as Cotan takes them."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from . import _core
from ._tensor import as_tensor

__all__ = ["Function", "Transformed"]

# Tensors, in any nesting of tuples, lists and dictionaries with strings for keys.
Tree: TypeAlias = Any
AnyFunction: TypeAlias = Callable[..., Tree]

_METHODS = "_cotan_methods"


def name_of(f: object) -> str:
    return str(getattr(f, "__name__", type(f).__name__))


def as_function(f: AnyFunction, arity: int) -> "Function":
    return f if isinstance(f, Function) else _core.function(f, arity, name_of(f))


def as_value(x: object) -> _core.Value:
    """For what is neither a value nor a container of them."""
    if callable(x) or isinstance(x, str):
        raise TypeError(
            f"a {type(x).__name__} cannot pass through a compiled function; capture it, or pass "
            "it by position and list it in static_argnums"
        )
    return as_tensor(x)


class Function(_core.Value):
    """An optimizer, a schedule, a training step or any other function of the library's."""

    __slots__ = ()

    def __call__(self, *args: Tree) -> Tree:
        return _core.call(self, args)


def _identity_of(static: object) -> Hashable:
    """It tells apart what Python finds equal, such as (1,) and (1.0,), or 0.0 and -0.0."""
    if isinstance(static, tuple):
        return type(static), *map(_identity_of, static)
    return type(static), static.hex() if isinstance(static, float) else static


class Transformed:
    """A Python function under a transform. It has one of the library's for each way to call it.

    `transform` takes the function, its number of arguments by position, and that of the keywords
    that follow them.
    """

    def __init__(
        self,
        f: AnyFunction,
        transform: Callable[[Function, int, int], Function],
        static: Sequence[int] = (),
    ) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._transform, self._static = f, transform, static
        self._made: dict[Hashable, Function] = {}

    def _make(self, count: int, fixed: dict[int, Any], keywords: Sequence[str]) -> Function:
        # The library's reference is hidden from Python's collector, so it must not close a cycle.
        owner = weakref.ref(self)

        def body(*values: Tree) -> Tree:
            rest = iter(values)
            args = [fixed[i] if i in fixed else next(rest) for i in range(count)]
            return owner()._f(*args, **dict(zip(keywords, rest, strict=True)))  # type: ignore[union-attr]

        by_position = count - len(fixed)
        g = _core.function(body, by_position + len(keywords), name_of(self._f))
        return self._transform(g, by_position, len(keywords))

    def _prepare(self, *args: Tree, **kwargs: Tree) -> tuple[Function, tuple[Tree, ...]]:
        """The library's function for such a call, and its arguments."""
        fixed = {i % len(args): args[i] for i in self._static if -len(args) <= i < len(args)}
        key = len(args), *kwargs, *map(_identity_of, fixed.values())
        if key not in self._made:
            self._made[key] = self._make(len(args), fixed, list(kwargs))
        passed = (x for i, x in enumerate(args) if i not in fixed) if fixed else args
        return self._made[key], (*passed, *kwargs.values())

    def _functions(self) -> list[Function]:
        return list(self._made.values())

    def __call__(self, *args: Tree, **kwargs: Tree) -> Tree:
        return _core.call(*self._prepare(*args, **kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> AnyFunction:
        """As a method, it is compiled for each instance, which keeps the result."""
        if instance is None:
            return self
        methods: _Methods | None = vars(instance).get(_METHODS)
        if methods is None or methods.instance is not instance:
            methods = vars(instance)[_METHODS] = _Methods(instance)
        if self not in methods.bound:
            f = functools.update_wrapper(functools.partial(self._f, instance), self._f, updated=())
            static = [i - 1 if i > 0 else i for i in self._static if i]
            methods.bound[self] = Transformed(f, self._transform, static)
        return methods.bound[self]


class _Methods:
    """An instance's transformed methods. A copy of the instance must compile its own."""

    def __init__(self, instance: object) -> None:
        self.instance = instance
        self.bound: dict[Transformed, Transformed] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """As None, so that the instance's pickle names nothing private."""
        return type(None), ()
