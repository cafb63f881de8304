"""Transforms, control flow and the tape, against derivatives worked out by hand."""

import copy
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cotan

RNG = np.random.default_rng(1)
X, W, B = RNG.standard_normal((5, 3)), RNG.standard_normal((3, 2)), RNG.standard_normal(2)
PARAMS = {"w": W, "rest": [B, (None,)]}
SLOPES = 1 - np.tanh(X @ W + B) ** 2


def layer(params, x):
    return cotan.tanh(x @ params["w"] + params["rest"][0])


def total(params, x):
    return layer(params, x).sum()


def test_jit_traces_once_for_each_shape_and_static_value():
    traced = []

    def f(x, mode, scale=1):
        traced.append((x.shape, mode))
        return {"y": [x * scale if mode == "scale" else x + scale]}

    compiled = cotan.jit(f, static_argnums=1)
    for x, mode, scale in [(B, "scale", 2), (B, "scale", 3), (B, "shift", 3), (W, "shift", 3)]:
        expected = x * scale if mode == "scale" else x + scale
        assert_allclose(compiled(x, mode, scale=scale)["y"][0], expected)
    assert traced == [((2,), "scale"), ((2,), "shift"), ((3, 2), "shift")]
    with pytest.raises(TypeError, match="static_argnums"):
        cotan.jit(f)(B, "scale")


def test_a_method_is_compiled_for_each_instance():
    class Scaler:
        def __init__(self, factor):
            self.factor = factor

        @cotan.jit
        def apply(self, x):
            return x * self.factor

    two, three = Scaler(2), Scaler(3)
    assert (two.apply(1.0).item(), three.apply(1.0).item()) == (2, 3)
    alive = weakref.ref(two)
    del two
    gc.collect()
    assert alive() is None


def test_a_method_stands_only_for_itself_and_its_instance():
    class Base:
        factor = 2

        def loss(self, x):
            return self.factor * x * x

        slope = cotan.grad(loss)
        sized = cotan.jit(lambda self, x, word: x * len(word), static_argnums=-1)

    class Derived(Base):
        def slope(self, x):
            return super().slope(x) + 1

    first = Derived()
    assert [first.slope(3.0), first.slope(3.0), first.loss(3.0)] == [13, 13, 18]
    assert first.sized(3.0, "ab") == 6
    for second in copy.copy(first), copy.deepcopy(first):
        second.factor = 5
        assert (second.slope(3.0), first.slope(3.0)) == (31, 13)


def test_static_values_that_are_only_equal_compile_again():
    f = cotan.jit(lambda x, s: cotan.arctan2(x * s[0], -1), static_argnums=1)
    assert [f(1, (s,)).item() for s in (0.0, -0.0)] == [np.pi, -np.pi]
    g = cotan.jit(lambda x, s: x * s[0], static_argnums=1)
    assert [g(1, (s,)).dtype for s in (1, 1.0)] == [cotan.int64, cotan.float64]


def test_the_order_of_keywords_decides_nothing():
    def f(x, a, b):
        return x * a * b * b

    assert cotan.grad(f, -1)(1.0, b=2.0, a=3.0) == 12
    assert cotan.grad(f, (1, 0))(1.0, 3.0, b=2.0) == (4, 12)
    with pytest.raises(ValueError, match="by position"):
        cotan.grad(f, 1)(1.0, b=2.0, a=3.0)
    with pytest.raises(TypeError, match="by position"):
        cotan.vmap(f, (0, 0, None))(B, b=B, a=B)
    with pytest.raises(ValueError, match="parameters, not 'weights'"):
        cotan.grad(f, "weights")(1.0, 2.0, 3.0)


def test_a_variable_s_gradient_sums_all_its_uses():
    v = cotan.Variable(3.0)
    slope = cotan.grad(lambda x: x * v)
    assert (slope(v), slope(v.read())) == (6, 3)


def test_gradients_have_their_argument_s_structure():
    value, g = cotan.value_and_grad(total)(PARAMS, X)
    assert_allclose(value, np.tanh(X @ W + B).sum())
    assert_allclose(g["w"], X.T @ SLOPES)
    assert_allclose(g["rest"][0], SLOPES.sum(0))
    assert g["rest"][1] == (None,)
    (dx, dparams), aux = cotan.grad(lambda p, x: (total(p, x), x[0]), (-1, 0), has_aux=True)(
        PARAMS, X
    )
    assert_allclose(dx, SLOPES @ W.T)
    assert_allclose(dparams["w"], X.T @ SLOPES)
    assert_allclose(aux, X[0])


@pytest.mark.parametrize("argnums", [2, -3, (0, 0), (0, 2)])
def test_there_must_be_such_an_argument(argnums):
    with pytest.raises(ValueError, match="argnums"):
        cotan.grad(total, argnums)(PARAMS, X)


def test_higher_orders():
    assert_allclose(cotan.grad(cotan.grad(cotan.grad(cotan.sin)))(0.3), -np.cos(0.3))
    assert_allclose(cotan.hessian(lambda b: (b**3).sum())(B), np.diag(6 * B))
    assert_allclose(cotan.jacobian(layer, 1)(PARAMS, X[0]), (W * SLOPES[0]).T)


def test_vjp_and_jvp():
    _, (_, dx) = cotan.vjp(layer, (PARAMS, X), 2 * np.ones((5, 2)))
    assert_allclose(dx, 2 * SLOPES @ W.T)
    y, dy = cotan.jvp(lambda x, b: layer({"w": W, "rest": [b]}, x), (X, B), (X, np.ones(2)))
    assert_allclose(y, np.tanh(X @ W + B))
    assert_allclose(dy, SLOPES * (X @ W + 1))


def test_vmap_gives_a_gradient_for_each_sample():
    g = cotan.vmap(cotan.grad(total), in_axes=(None, 1), out_axes=-1)(PARAMS, X.T)
    assert_allclose(g["w"], np.einsum("ni,nj->ijn", X, SLOPES))


def test_cond_and_switch():
    f = cotan.grad(
        lambda x, y: cotan.cond(x > 0, lambda a, b: cotan.log(a) * b, lambda a, b: a * a, x, y)
    )
    assert (f(2.0, 3.0).item(), f(-2.0, 3.0).item()) == (1.5, -4)
    pick = cotan.jit(lambda i: cotan.switch(i, [cotan.sin, cotan.cos], 0.0))
    assert pick(1).item() == 1
    with pytest.raises(IndexError):
        pick(2)


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_while_loop_has_a_gradient(checkpoint):
    def root(a):
        def improve(s):
            return {"x": (s["x"] + a / s["x"]) / 2, "steps": s["steps"] + 1}

        state = cotan.while_loop(
            lambda s: abs(s["x"] ** 2 - a) > 1e-12,
            improve,
            {"x": a, "steps": 0},
            checkpoint=checkpoint,
        )
        return state["x"], state["steps"]

    slope, steps = cotan.grad(root, has_aux=True)(9.0)
    assert_allclose(slope, 1 / 6)
    assert steps.item() == 6


def test_scan_and_recursion():
    last, sums = cotan.jit(
        lambda x: cotan.scan(lambda s, row: (s + row, [s]), x[0] * 0, x, reverse=True)
    )(X)
    assert_allclose(last, X.sum(0))
    assert_allclose(sums[0] + X, X[::-1].cumsum(0)[::-1])

    @cotan.recursive(like=0.0)
    def power(x, n):
        return cotan.cond(n > 0, lambda: x * power(x, n - 1), lambda: 1.0)

    assert cotan.grad(power)(2.0, 5).item() == 80


def test_a_rule_of_your_own_around_plain_python():
    slow_sine = cotan.custom_gradient(
        cotan.host(lambda x: np.sin(x.numpy()), like=B),
        lambda args, _, dy: [dy * cotan.cos(args[0])],
    )
    assert_allclose(
        cotan.grad(lambda x: cotan.recompute(cotan.square)(slow_sine(x)).sum())(B), np.sin(2 * B)
    )
    with cotan.record():
        x = cotan.watch(B)
        y = slow_sine(x).sum()
    assert_allclose(cotan.gradients(y, x), np.cos(B))


def test_the_tape():
    w = cotan.parameter(W, "w")
    with pytest.raises(cotan.Error, match="record"):
        (X @ w).sum().backward()
    for _ in range(2):
        with cotan.record():
            y = total({"w": w, "rest": [B]}, X)
            y = -y if y > 100 else y
        y.backward()
    assert_allclose(w.grad, 2 * X.T @ SLOPES)
    ((parameter, gradient),) = cotan.take_gradients()
    assert parameter is w
    assert_allclose(gradient, 2 * X.T @ SLOPES)
    assert w.grad is None


def test_the_tape_of_a_gradient_and_of_an_array_that_changes():
    array = B.copy()
    with cotan.record():
        x = cotan.watch(array)
        slope = cotan.gradients((x**3 * array).sum(), x, record=True).sum()
    array[:] = 0
    assert_allclose(cotan.gradients(slope, x), 6 * B * B)
