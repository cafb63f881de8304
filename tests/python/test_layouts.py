"""Networks of convolutions keep their channels last from one layer to the next."""

import re

import numpy as np
import onnx
import pytest
from support import check, cotan, model, random

PADDED = "Conv<pads=[1,1,1,1]>"
NETWORKS = {
    "residual": f"""
        a = {PADDED}(x, w, b)  c = Relu(a)  p = MaxPool<kernel_shape=[2,2]>(c)
        d = {PADDED}(p, u, b)  e = Relu(d)  f = {PADDED}(e, v, b)  g = Add(f, p)  h = Relu(g)
        i = {PADDED}(h, v)  j = BatchNormalization(i, b, b, mean, variance)  k = Add(j, h)
        l = Relu(k)  m = GlobalAveragePool(l)  y = Flatten(m)""",
    "inverted": f"""
        a = {PADDED}(x, w, b)  c = Conv(a, point, b)  d = Clip(c, low, high)
        e = Conv<group=4, pads=[1,1,1,1]>(d, depthwise, b)  f = Clip(e, low, high)
        g = Conv(f, point, b)  h = Add(a, g)  i = Conv(h, point)  y = ReduceMean(i, pixels)""",
    "u-net": f"""
        a = {PADDED}(x, w, b)  c = InstanceNormalization(a, b, b)  d = LeakyRelu(c)
        e = AveragePool<kernel_shape=[2,2], strides=[2,2]>(d)  f = Pad<mode="reflect">(e, pads)
        g = Conv(f, u, b)  h = Relu(g)  i = Resize<mode="linear">(h, , double)
        j = Concat<axis=1>(d, i)  k = ConvTranspose(j, up, b)  l = Softmax<axis=1>(k)
        y = GlobalMaxPool(l)""",
    "excitation": f"""
        a = {PADDED}(x, w, b)  c = Relu(a)  d = GlobalAveragePool(c)  e = Conv(d, point, b)
        f = Relu(e)  g = Conv(f, point)  h = Sigmoid(g)  i = Mul(c, h)
        j = ReduceMean<keepdims=0>(i, pixels)  k = Gemm(j, square)  l = Unsqueeze(k, pixels)
        m = Mul(l, i)  n = {PADDED}(m, u)  y = GlobalAveragePool(n)""",
}
SHAPES = {"w": (4, 3, 3, 3), "u": (4, 4, 3, 3), "v": (4, 4, 3, 3), "point": (4, 4, 1, 1)}
SHAPES |= {"depthwise": (4, 1, 3, 3), "up": (8, 4, 3, 3), "square": (4, 4), "b": (4,), "mean": (4,)}
STORED = {name: random(*shape, seed=i) / 3 for i, (name, shape) in enumerate(SHAPES.items())} | {
    "variance": np.float32([1, 2, 3, 4]),
    "low": np.float32(0),
    "high": np.float32(6),
    "double": np.float32([1, 1, 2, 2]),
    "pixels": np.array([2, 3]),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
}
BATCH = 5  # No other axis has this size.


def network(name):
    text = f"(float[{BATCH},3,8,12] x) => (float[] y) {{ {NETWORKS[name]} }}"
    return model(text, initializers=STORED)


def kernels(folder, name, *flags):
    onnx.save(network(name), folder / "model.onnx")
    report = cotan("explain", folder / "model.onnx", *flags).stdout
    return [line for line in report.splitlines() if " -> " in line]


@pytest.mark.parametrize("name", NETWORKS)
def test_only_the_input_is_transposed(tmp_path, name):
    for flags in [], ["--of", "y"]:
        moved = [k for k in kernels(tmp_path, name, *flags) if re.search(r"\(.*transpose.*\):", k)]
        images = [k.split(": ")[-1] for k in moved if f"[{BATCH}," in k]
        assert images == [f"f32[{BATCH},3,8,12] -> f32[{BATCH},8,12,3]"]
    check(network(name), {"x": random(BATCH, 3, 8, 12)}, wrt=["x", "w", "b"])


def test_bias_residual_and_activation_join_the_convolution(tmp_path):
    fused = re.findall(r"conv \((.*?)\)", "\n".join(kernels(tmp_path, "residual")))
    # The first ReLU has moved behind its pool.
    assert fused == ["conv add", "conv add relu", "conv add add relu"]
