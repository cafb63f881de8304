"""--device, on OpenCL. tests/gpu has the kernels' own tests."""

import json

import numpy as np
import onnx
import pytest
import support
from support import cotan, model, random, save

GRAPH = "(float[2,3] x) => (float[2,3] y) { t = Tanh(x)  y = Mul(t, w) }"


@pytest.fixture
def words(tmp_path, monkeypatch):
    # The driver keeps its compiler's memory to the end.
    monkeypatch.setitem(support.ENVIRONMENT, "ASAN_OPTIONS", "exitcode=99:detect_leaks=0")
    onnx.save(model(GRAPH, initializers={"w": random(3)}), tmp_path / "m.onnx")
    return [tmp_path / "m.onnx", "--inputs", save(tmp_path / "x.npz", {"x": random(2, 3)})]


@pytest.mark.parametrize("mode", support.MODES)
def test_a_model_runs_on_the_device(tmp_path, words, mode):
    cotan("run", *words, "--device", "opencl", "--out", tmp_path / "y.npz", *mode)
    expected = np.tanh(random(2, 3)) * random(3)
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], expected, 1e-6)


def test_the_option_overrides_the_environment(words, monkeypatch):
    monkeypatch.setitem(support.ENVIRONMENT, "COTAN_DEVICE", "opencl")
    for flags, name in ([], "opencl "), (["--device", "cpu"], "cpu "):
        report = json.loads(cotan("explain", words[0], "--json", *flags).stdout)
        assert report["device"].startswith(name)


def test_an_unknown_device_is_refused(words):
    assert 'no device "tpu"' in cotan("inspect", words[0], "--device", "tpu", status=1).stderr
