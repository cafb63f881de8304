"""Pickles are a stored format: a kept one must open for good, and none may name what could move.

With $COTAN_NEW_FORMATS set, the kept file is written if it is missing.
"""

import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import cotan

ROOT = Path(__file__).parents[2]
KEPT = ROOT / "tests/formats/values-1.pickle"
PUBLIC = {
    line.partition("(")[0] for line in (ROOT / "tools/records/python.txt").read_text().splitlines()
}


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("cotan") or f"{module}.{name}" in PUBLIC
        return super().find_class(module, name)


def opened(saved):
    return PublicUnpickler(io.BytesIO(saved)).load()


def values():
    weight = cotan.parameter(np.array([0.5, -1], np.float32), "w")
    return {
        "matrix": cotan.tensor([[1, 2, 3], [4, 5, 6]], cotan.int16),
        "halves": cotan.tensor([1.5, -256], cotan.bfloat16),
        "weight": weight,
        "tied": weight,
        "steps": cotan.Variable(7, "steps"),
        "dtype": cotan.bool,
        "activation": cotan.nn.relu,
    }


def described(x):
    return type(x), x.dtype, x.tolist()


def assert_values(got):
    assert described(got["matrix"]) == (cotan.Tensor, cotan.int16, [[1, 2, 3], [4, 5, 6]])
    assert described(got["halves"]) == (cotan.Tensor, cotan.bfloat16, [1.5, -256])
    weight, steps = got["weight"], got["steps"]
    assert described(weight) == (cotan.Variable, cotan.float32, [0.5, -1])
    assert described(steps) == (cotan.Variable, cotan.int64, 7)
    assert [(v.name, v.trainable) for v in (weight, steps)] == [("w", True), ("steps", False)]
    assert got["tied"] is weight
    assert got["dtype"] is cotan.bool
    assert got["activation"] is cotan.nn.relu


def test_the_kept_pickle_opens():
    if "COTAN_NEW_FORMATS" in os.environ and not KEPT.exists():
        KEPT.write_bytes(pickle.dumps(values(), 4))
    assert_values(opened(KEPT.read_bytes()))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_new_pickle_opens(protocol):
    assert_values(opened(pickle.dumps(values(), protocol)))


def test_functions_and_classes_go_by_their_public_names():
    for module in cotan, cotan.linalg, cotan.nn, cotan.onnx, cotan.optim, cotan.random:
        named = [x for name, x in vars(module).items() if f"{module.__name__}.{name}" in PUBLIC]
        assert named
        assert opened(pickle.dumps(named)) == named


class Layer:
    factor = 2

    @cotan.jit
    def apply(self, x):
        return self.factor * x


def test_an_object_leaves_its_compiled_methods_behind():
    layer = Layer()
    assert layer.apply(3.0) == 6
    twin = opened(pickle.dumps(layer))
    twin.factor = 5
    assert twin.apply(3.0) == 15
