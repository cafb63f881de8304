"""What `cotan grad` differentiates, and with respect to what."""

import numpy as np
import onnx
import pytest
from support import MODES, assert_same, cotan, grad, model, random, refused, save

X, W, B = random(4, 3), random(3, 2), random(2)
ONES = np.ones((4, 2), np.float32)
LAYER = model(
    """(float[4,3] x, float[5] spare, int64[1] n) => (float[4,2] y, int64[1] twice) {
        product = MatMul(x, w)  shifted = Add(product, b)  y = Mul(shifted, gain)
        twice = Add(n, n) }""",
    initializers={"w": W, "b": B, "gain": np.float32(3)},
)
TIED = model(
    "(float[4,3] x) => (float[4,3] y) { h = MatMul(x, w)  y = MatMul(h, copy) }",
    initializers={"w": W, "copy": W.T},
)
each_mode = pytest.mark.parametrize("mode", MODES, ids=["compiled", "eager"])


def fails(graph, inputs, flags, *phrases):
    return refused(graph, inputs, *phrases, flags=flags.split(), command="grad")


@each_mode
def test_default_is_all_trainable_weights(mode):
    assert_same(grad(LAYER, {"x": X}, *mode), {"w": 3 * X.T @ ONES, "b": 3 * ONES.sum(0)})


@each_mode
def test_inner_value_gives_zeros_for_what_it_does_not_need(mode):
    inputs = {"x": X, "spare": random(5)}
    expected = {"x": ONES @ W.T, "b": 0 * B, "spare": 0 * random(5), "gain": np.zeros((), "f")}
    assert_same(grad(LAYER, inputs, *mode, of="product", wrt=list(expected)), expected)


@each_mode
def test_weight_that_is_not_trainable(mode):
    expected = {"gain": np.asarray((X @ W + B).sum())}
    assert_same(grad(LAYER, {"x": X}, *mode, wrt="gain"), expected)
    assert_same(grad(LAYER, {"x": X, "gain": np.array(7)}, *mode, wrt="gain"), expected)
    assert list(grad(LAYER, {"x": X}, *mode, "--trainable", "ga*")) == ["b", "gain", "w"]


@each_mode
def test_value_that_is_an_input_or_a_weight(mode):
    expected = {"x": np.ones_like(X), "w": np.ones_like(W)}
    assert_same(grad(LAYER, {"x": X}, *mode, of="x,w", wrt="x,w"), expected)


@each_mode
def test_cotangents(mode):
    a, b = random(4, 2, seed=1), random(4, 2, seed=2)
    cotangents = {"y": a.astype(float), "product": b}
    got = grad(LAYER, {"x": X}, *mode, of="y,product", wrt="w", cotangents=cotangents)
    assert_same(got, {"w": X.T @ (3 * a + b)})


@pytest.mark.parametrize("cotangents", [{"z": ONES}, {"y": ONES[0]}])
def test_cotangent_must_be_like_its_value(cotangents, tmp_path):
    flags = f"--of y --cotangents {save(tmp_path / 'c.npz', cotangents)}"
    fails(LAYER, {"x": X}, flags, 'c.npz: expected an array "y" like f32[4,2]')


@each_mode
def test_tied_copy_has_the_whole_gradient(mode):
    def expected(w):
        ones = np.ones_like(X)
        return X.T @ ones @ w + ones.T @ X @ w

    assert_same(grad(TIED, {"x": X}, *mode), {"w": expected(W)})
    got = grad(TIED, {"x": X, "copy": 2 * W.T}, *mode, wrt="copy,w")
    assert_same(got, {"w": expected(2 * W), "copy": expected(2 * W).T})


@each_mode
def test_shape_that_depends_on_data(mode):
    graph = """(float[4,3] x) => (float[n] y) {
        p = MatMul(x, w)  r = Neg(p)  keep = Greater(p, r)  flat = Reshape(keep, shape)
        y = Compress(p, flat) }"""
    proto = model(graph, initializers={"w": W, "shape": np.array([-1])})
    kept = (X @ W > 0).astype(np.float32)
    assert_same(grad(proto, {"x": X}, *mode, wrt="x,w"), {"x": kept @ W.T, "w": X.T @ kept})


@each_mode
def test_input_that_sets_a_shape(mode):
    graph = (
        "(float[4,3] x, int64[1] shape) => (float[n] y) { r = Reshape(x, shape)  y = Mul(r, r) }"
    )
    assert_same(grad(graph, {"x": X, "shape": [12]}, *mode, wrt="x"), {"x": 2 * X})


def test_odd_names():
    names = ["a", "a,b", " /fc/b:0 ", "b"]
    inputs = [onnx.helper.make_tensor_value_info(name, 1, [1]) for name in names]
    total = onnx.helper.make_tensor_value_info("--sum, all", 1, [1])
    node = onnx.helper.make_node("Sum", names, [total.name])
    graph = onnx.helper.make_graph([node], "g", inputs, [total])
    proto = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])
    got = grad(proto, dict.fromkeys(names, (1,)), wrt="a,b, /fc/b:0 ,a")
    assert {name: g.tolist() for name, g in got.items()} == {name: [1] for name in names[:3]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--of Y", 'no value "Y"; did you mean "y"?'),
        ("--of prod", 'did you mean "product"?'),
        ("--of y --wrt w,gian", 'no input or weight "gian"; did you mean "gain"?'),
        ("--of y --wrt product", 'no input or weight "product"; it has "x", "spare"'),
        ("--of y --wrt w,", 'no input or weight ""'),
        ("--of y --wrt spare", 'missing input: "spare"'),
        ("--of y --wrt n", '"n" is i64[1] and holds no floats, so there is no gradient with'),
        ("--of twice", '"twice" is i64[1] and holds no floats, so it has no gradient'),
        ("--of twice --eager", '"twice" is i64[1] and holds no floats'),
        ("--of y --trainable nothing", '"nothing" names no'),
    ],
)
def test_refusal(flags, message):
    fails(LAYER, {"x": X, "n": [1]}, flags, message)


def test_model_without_trainable_weights():
    graph = "(float[2] x) => (float[2] y) { y = Neg(x) }"
    fails(graph, {"x": [1, 2]}, "--of y", "no trainable weights; name inputs")


def test_quantised_weights(tmp_path):
    graph = "(float[4,3] x) => (float[4,2] y) { w = DequantizeLinear(q, scale)  y = MatMul(x, w) }"
    proto = model(graph, initializers={"q": np.ones((3, 2), np.int8), "scale": np.float32(2)})
    fails(proto, {"x": X}, "--of y", "no trainable weights, since they are quantised")
    fails(proto, {"x": X}, "--of y --wrt q", 'the weight "q" is quantised')

    onnx.save(proto, tmp_path / "m.onnx")
    save(tmp_path / "in.npz", {"x": X})
    call = ["grad", "m.onnx", "--inputs", "in.npz", "--of", "y", "--wrt", "x", "--out", "g.npz"]
    assert "note: the model is quantised" in cotan(*call, cwd=tmp_path).stderr
