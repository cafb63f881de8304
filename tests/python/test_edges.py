"""The cases of edges.toml, compiled and eagerly."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import MODES, grad, run

CASES = tomllib.loads(Path(__file__).with_name("edges.toml").read_text())


def array(value):
    return np.zeros(value["shape"]) if isinstance(value, dict) else np.array(value, float)


def assert_has(got, expected):
    for name, value in expected.items():
        assert got[name].shape == array(value).shape, name
        np.testing.assert_allclose(got[name], array(value), 1e-4, 1e-6, err_msg=name)


@pytest.mark.parametrize("mode", MODES, ids=["compiled", "eager"])
@pytest.mark.parametrize("name", CASES)
def test_edge(name, mode):
    case = CASES[name]
    inputs = {key: array(value) for key, value in case["inputs"].items()}
    call, opset = (case["graph"], inputs, *mode), case.get("opset", 18)
    if "outputs" in case:
        assert_has(run(*call, opset=opset), case["outputs"])
    if "grads" in case:
        assert_has(grad(*call, wrt=list(case["grads"]), opset=opset), case["grads"])
