"""The checks that the other tests rely on do fail when something is wrong."""

import numpy as np
import pytest
from support import check, check_gradients, random, reference

PRODUCT = """(float[2,3] x, float[3,2] w) => (float[2,2] y, bool[2,2] big) {
    p = MatMul(x, w)  y = Tanh(p)  big = Greater(p, y) }"""
INPUTS = {"x": random(2, 3), "w": random(3, 2)}


def test_right_model_passes():
    outputs = check(PRODUCT, INPUTS, judge=reference)
    np.testing.assert_allclose(outputs["y"], np.tanh(INPUTS["x"] @ INPUTS["w"]), 1e-5)


def test_wrong_output_fails():
    def judge(proto, inputs):
        y, big = reference(proto, inputs)
        return [y * np.float32(1.001), big]

    with pytest.raises(AssertionError, match="Not equal"):
        check(PRODUCT, INPUTS, judge=judge)


def test_gradient_that_misses_the_differences_is_named():
    """At its kink, Relu has the gradient 0 and the central difference 1/2."""
    graph = "(float[2] a, float[2] b) => (float[2] y) { r = Relu(b)  y = Add(a, r) }"
    with pytest.raises(AssertionError, match="the gradient for b has"):
        check_gradients(graph, {"a": [1, 2], "b": [0, 1]})
