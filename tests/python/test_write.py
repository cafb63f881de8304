"""`cotan write`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_same, cotan, model, random, save

W, B = random(3, 2), random(3)
WEIGHTS = {"w": W, "copy": W.T, "b": B, "gain": np.array(2, np.float32)}
GRAPH = """(float[4,3] x) => (float[4,3] y) {
    h = MatMul(x, w)  p = MatMul(h, copy)  s = Add(p, b)  y = Mul(s, gain) }"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(GRAPH, initializers=WEIGHTS), "m.onnx")

    def call(arrays, *flags, status=0):
        save("w.npz", arrays)
        return cotan(
            "write", "m.onnx", "--weights", "w.npz", "--out", "new.onnx", *flags, status=status
        )

    return call


def written():
    return {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load("new.onnx").graph.initializer}


def test_named_weights_change_with_their_tied_copies(write):
    done = write({"w": 2 * W.astype(float), "gain": WEIGHTS["gain"], "step": np.array(7)})
    assert done.stdout == "Wrote new.onnx with 1 new weight\n"
    assert 'ignoring "step"' in done.stderr
    assert_same(written(), WEIGHTS | {"w": 2 * W, "copy": 2 * W.T}, 0, 0)


def test_all_weights_at_once(write):
    doubled = {name: np.asarray(2 * x) for name, x in WEIGHTS.items()}
    write(doubled, "--trainable", "gain")
    assert_same(written(), doubled, 0, 0)


@pytest.mark.usefixtures("write")
def test_weights_from_safetensors():
    save("in.npz", {"b": -B})
    cotan("run", "m.onnx", "--inputs", "in.npz", "--output", "b", "--out", "w.safetensors")
    cotan("write", "m.onnx", "--weights", "w.safetensors", "--out", "new.onnx")
    assert_same(written(), WEIGHTS | {"b": -B}, 0, 0)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"fc.w": W}, 'the arrays are "fc.w", and the weights are "w", "b"'),
        ({"b": B, "w": W.T}, 'the weight "w" is f32[3,2], but its array is f32[2,3]'),
        ({"copy": W}, 'the weight "copy" is f32[2,3], but its array is f32[3,2]'),
        ({"w": W, "copy": -W.T}, "are one tied weight, but their arrays differ"),
        ({"b": np.full(3, 1e300)}, "has numbers that f32 cannot hold"),
        ({"b": B, "gain": np.array(3)}, '"gain" is not trainable (scalar constant)'),
    ],
)
def test_refusal(write, arrays, message):
    assert message in write(arrays, status=1).stderr
    assert not Path("new.onnx").exists()
