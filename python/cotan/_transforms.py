"""Compiling, differentiating and mapping functions.

Each result is compiled when it is first called with given shapes and types. What the function
takes from Python is fixed then, while variables are read at every call.
"""

import os
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from . import _core
from ._function import AnyFunction, Function, Transformed, Tree, as_function, name_of
from ._tensor import Tensor, shape_of

__all__ = [
    "custom_gradient", "explain", "export", "grad", "hessian", "host", "jacobian", "jit", "jvp",
    "recompute", "stop_gradient", "value_and_grad", "vjp", "vmap",
]  # fmt: skip

Argnums: TypeAlias = int | Sequence[int] | Literal["parameters"]
Precision: TypeAlias = Literal["full", "bf16", "tf32"]

_WRT_ARGUMENTS, _WRT_PARAMETERS = -1, -2
_UNMAPPED = -(2**63)


def choice(what: str, value: str, choices: Sequence[str]) -> int:
    if value not in choices:
        raise ValueError(f"the {what} is one of {', '.join(choices)}, not {value!r}")
    return choices.index(value)


def precision_number(precision: Precision) -> int:
    return choice("precision", precision, ("full", "bf16", "tf32"))


def jit(
    f: AnyFunction,
    *,
    static_argnums: int | Sequence[int] = (),
    precision: Precision = "full",
    memory_budget: int = 0,
) -> Transformed:
    """`f` as one plan. Static arguments stay Python's, and each value of them compiles again."""
    options = {"precision": precision_number(precision), "memory_budget": memory_budget}
    return Transformed(f, lambda g, *_: _core.jit(g, options), shape_of(static_argnums))


def _places(chosen: Sequence[int], count: int) -> list[int]:
    places = [i % count for i in chosen if -count <= i < count]
    if len(set(places)) != len(chosen):
        raise ValueError(
            f"argnums {list(chosen)} must name different ones of {count} arguments by position"
        )
    return places


def _for_several(
    transform: Callable[[Function], Function], f: Function, arity: int, chosen: Sequence[int]
) -> Function:
    """The chosen arguments go to the transform as one tuple, before the others."""
    places = [*chosen, *(i for i in range(arity) if i not in chosen)]

    def regrouped(first: tuple[Tree, ...], *others: Tree) -> Tree:
        by_place = dict(zip(places, first + others, strict=True))
        return f(*(by_place[i] for i in range(arity)))

    inner = transform(as_function(regrouped, arity - len(chosen) + 1))

    def outer(*args: Tree) -> Tree:
        ordered = tuple(args[i] for i in places)
        return inner(ordered[: len(chosen)], *ordered[len(chosen) :])

    return _core.jit(as_function(outer, arity), None)


def _derivative(
    kind: Callable[..., Function], f: AnyFunction, argnums: Argnums, has_aux: bool
) -> Transformed:
    def transform(g: Function, by_position: int, keywords: int) -> Function:
        if isinstance(argnums, str):
            choice("word for argnums", argnums, ("parameters",))
            return kind(g, {"wrt": _WRT_PARAMETERS, "aux": has_aux})
        places = _places(shape_of(argnums), by_position)
        if not isinstance(argnums, Sequence):
            return kind(g, {"wrt": places[0], "aux": has_aux})
        return _for_several(lambda h: kind(h, {"aux": has_aux}), g, by_position + keywords, places)

    return Transformed(f, transform)


def grad(f: AnyFunction, argnums: Argnums = 0, *, has_aux: bool = False) -> Transformed:
    """The gradient of `f`, which gives one float, in the structure of that argument.

    With "parameters" it is a tuple of (parameter, gradient) pairs, as an optimizer takes them. With
    `has_aux`, `f` gives (value, aux), and this gives (gradient, aux).
    """
    return _derivative(_core.grad, f, argnums, has_aux)


def value_and_grad(f: AnyFunction, argnums: Argnums = 0, *, has_aux: bool = False) -> Transformed:
    return _derivative(_core.value_and_grad, f, argnums, has_aux)


def jacobian(f: AnyFunction, argnums: Argnums = 0, *, has_aux: bool = False) -> Transformed:
    """`f` gives one tensor, whose axes come first."""
    return _derivative(_core.jacobian, f, argnums, has_aux)


def hessian(f: AnyFunction, argnums: int = 0) -> Transformed:
    return _derivative(_core.hessian, f, argnums, False)


def vjp(f: AnyFunction, primals: Sequence[Tree], cotangent: Tree) -> tuple[Tree, tuple[Tree, ...]]:
    """f(*primals), and a gradient for each of them. It compiles at each call, unless under jit."""
    both = _core.vjp(as_function(f, len(primals)), {"wrt": _WRT_ARGUMENTS})
    value, gradients = both(*primals, cotangent)
    return value, gradients


def jvp(f: AnyFunction, primals: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
    """f(*primals), and its derivative along the tangents. It compiles as vjp does."""
    both = _core.jvp(as_function(f, len(primals)), {"wrt": _WRT_ARGUMENTS})
    value, tangent = both(*primals, tuple(tangents))
    return value, tangent


def vmap(f: AnyFunction, in_axes: int | Sequence[int | None] = 0, out_axes: int = 0) -> Transformed:
    """`f` over the samples along an axis of each argument. None gives each sample all of one."""

    def transform(g: Function, by_position: int, keywords: int) -> Function:
        if keywords and not isinstance(in_axes, int):
            raise TypeError("with a list of in_axes, pass every argument by position")
        given = [in_axes] * (by_position + keywords) if isinstance(in_axes, int) else in_axes
        axes = [_UNMAPPED if axis is None else axis for axis in given]
        return _core.vmap(g, {"axes": axes, "result_axis": out_axes})

    return Transformed(f, transform)


def recompute(f: AnyFunction) -> Transformed:
    """`f`, but a backward pass computes its inner values again, in place of storing them."""
    return Transformed(f, lambda g, *_: _core.recompute(g))


def custom_gradient(
    f: AnyFunction, backward: Callable[[tuple[Tree, ...], Tree, Tree], Sequence[Tree]]
) -> AnyFunction:
    """`f` with a rule of your own: backward(arguments, result, cotangent) gives a gradient or None
    for each argument."""

    def call(*args: Tree) -> Tree:
        rule = _core.function(lambda *given: tuple(backward(*given)), 3, name_of(backward))
        return _core.custom_gradient(as_function(f, len(args)), rule)(*args)

    return call


def host(f: AnyFunction, like: Tree, *, pure: bool = False) -> AnyFunction:
    """`f` as ordinary Python, even in a compiled function. It gives a result such as `like`."""
    return lambda *args: _core.host(as_function(f, len(args)), like, {"pure": pure})(*args)


def stop_gradient(x: Tensor) -> Tensor:
    return _core.stop_gradient(x)


def _prepared(f: AnyFunction, args: Sequence[Tree]) -> tuple[Function, Sequence[Tree]]:
    return f._prepare(*args) if isinstance(f, Transformed) else (as_function(f, len(args)), args)


def explain(f: AnyFunction, *args: Tree, profile_runs: int = 0) -> str:
    """What the compiler makes of `f`: its passes, kernels and memory, and with a profile, times."""
    report = _core.explain(*_prepared(f, args), {"ir": False, "profile_runs": profile_runs})
    return _core.report_text(report, 0)


def export(
    f: AnyFunction,
    *args: Tree,
    folder: str | os.PathLike[str],
    name: str = "model",
    max_iterations: int = 0,
) -> None:
    """Writes `f` as plain C."""
    files = _core.export(*_prepared(f, args), {"name": name, "max_iterations": max_iterations})
    _core.save_export(os.fsencode(folder), files)
