"""Elementwise operators, reductions and products, where ONNX's node tests do not reach."""

import json

import numpy as np
import onnx
import pytest
from nodes import check_nodes, expect_nodes, f32, i64, integers, model_of, refuse_node
from support import MODES, cotan, grad, random, run

REDUCTIONS = ["Sum", "Prod", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def test_the_oldest_versions():
    nodes = [
        "Clip<min = -0.5>(x)",
        "Clip<min = -0.5, max = 0.25>(x)",
        "Clip(x)",
        "v, i = TopK<k = 2, axis = 1>(x)",
        "ArgMin(x)",
        "Gemm<transA = 1, alpha = 0.5, beta = 2.0>(m, m, s)",
        "PRelu(x, s)",
        "Pow(p, s)",
        "Mean(x, p, x)",
        *(f"Reduce{name}<axes = [0, 2], keepdims = 0>(p)" for name in REDUCTIONS),
    ]
    x = random(2, 3, 4)
    check_nodes(nodes, {"x": x, "p": np.exp(x / 2), "m": random(3, 4), "s": random(4)}, opset=7)


def test_activations_with_usual_and_other_attributes():
    nodes = [
        "Selu(x)",
        "Selu<alpha = 1.5, gamma = 2.0>(x)",
        "HardSigmoid<alpha = 0.16666667>(x)",
        "HardSigmoid<alpha = -0.3, beta = 0.0>(x)",
        "LeakyRelu<alpha = 1.5>(x)",
        "Elu<alpha = -0.5>(x)",
        "Celu<alpha = 0.5>(x)",
        "Swish<alpha = 1.702>(x)",
        "Shrink<bias = 0.25, lambd = 1.0>(x)",
        "ThresholdedRelu<alpha = -1.0>(x)",
        "Softsign(x)",
        "Softsign(scalar)",
        "Mish(empty)",
        "Clip(x, , scalar)",
        "Max(x, scalar, row)",
        "Min(empty, scalar, row)",
    ]
    inputs = {"x": 3 * random(5, 7), "row": random(7), "scalar": f32(0.3), "empty": random(0, 7)}
    check_nodes(nodes, inputs, opset=24)


def test_three_that_tie_share_the_gradient_equally():
    inputs = {"a": f32([1, 2]), "b": f32([1, 2]), "c": f32([1, 0])}
    gradients = grad(model_of(["Max(a, b, c)"], inputs, 18), inputs, wrt=list(inputs))
    np.testing.assert_allclose(
        [gradients[name] for name in inputs], [[1 / 3, 0.5], [1 / 3, 0.5], [1 / 3, 0]], 1e-6
    )


def test_integers():
    a, b = integers(np.int64, 2, 3, 40), integers(np.int64, 40, 2)
    n = np.array([[-7, 2, 0], [3, 4, 12]], np.int32)
    large = np.full(3, 2**31 - 1, np.int32)
    expected = {
        "MatMul(a, b)": a @ b,
        'Einsum<equation = "bij,jk->kb">(a, b)': np.einsum("bij,jk->kb", a, b),
        "Gemm<transB = 1, alpha = 2.0>(n, n)": 2 * n @ n.T,
        "Relu(n)": np.maximum(n, 0),
        "PRelu(n, n)": np.where(n < 0, n * n, n),
        "Shrink<bias = 1.0, lambd = 2.5>(n)": np.int32([[-6, 0, 0], [2, 3, 11]]),
        "Pow(n, odd)": n**3,
        "Pow(three, exponent)": i64(3**39),
        "Mod(n, divisor)": n % -5,
        "Mod<fmod = 1>(n, divisor)": np.fmod(n, -5),
        "ReduceMean<keepdims = 0>(n, last)": np.int32([-1, 6]),
        "ReduceMean(large)": large[:1],
        "ReduceL2<keepdims = 0>(n, last)": np.int32([7, 13]),
        "ReduceProd<keepdims = 0>(n, last)": np.int32([0, 144]),
        "CumProd<reverse = 1>(n, last)": np.int32([[0, 0, 0], [144, 48, 12]]),
        "BitCast<to = 9>(bytes)": [False, True, True],
    }
    inputs = {"a": a, "b": b, "n": n, "large": large, "last": i64([-1]), "divisor": np.int32([-5])}
    inputs |= {"odd": f32(3), "three": i64(3), "exponent": np.array(39, np.uint8)}
    expect_nodes(expected, inputs | {"bytes": np.uint8([0, 1, 2])}, opset=26)


def test_halves_round_once():
    x = np.float16([300, -300, 0.5])
    expected = {
        "ReduceLogSum(large)": np.float16([np.log(120000)]),
        "Mean(large, large)": np.float16([60000, 60000]),
        "Pow(minus_one, odd)": np.float16(-1),
        "ReduceL2(x)": np.float16([np.sqrt(180000.25)]),
        "IsInf<detect_negative = 0>(x)": [False] * 3,
    }
    inputs = {"x": x, "large": np.float16([60000] * 2), "minus_one": np.array(-1, np.float16)}
    expect_nodes(expected, inputs | {"odd": i64(4097)}, opset=20, gradients=False)


def test_reductions_over_no_axes_and_repeated_ones():
    p = np.exp(random(2, 3))
    unreduced = dict.fromkeys(REDUCTIONS, p) | {"SumSquare": p * p, "LogSum": np.log(p)}
    expected = {f"Reduce{k}<noop_with_empty_axes = 1>(p, none)": y for k, y in unreduced.items()}
    expected["ReduceSum(p, none)"] = p.sum(keepdims=True)
    expected["ReduceSum(p, twice)"] = p.sum(1, keepdims=True)
    expected["ReduceMax(scalar, last)"] = f32(2)
    axes = {"none": i64([]), "twice": i64([1, -1]), "last": i64([-1])}
    expect_nodes(expected, {"p": p, "scalar": f32(2)} | axes)


def test_reductions_of_nothing():
    expected = {
        "ReduceMax(i8, last)": np.int8([[-128]] * 2),
        "ReduceMin(u64, last)": np.uint64([[2**64 - 1]] * 2),
        "ReduceMean(u64, last)": np.uint64([[0]] * 2),
        "ReduceMin(flags, last)": [[True]] * 2,
        "ReduceMax(x, first)": np.zeros((1, 0), np.float32),
        "CumProd(x, last)": np.zeros((2, 0), np.float32),
    }
    types = {"i8": np.int8, "u64": np.uint64, "flags": bool, "x": np.float32}
    inputs = {name: np.zeros((2, 0), dtype) for name, dtype in types.items()}
    expect_nodes(expected, inputs | {"first": i64([0]), "last": i64([1])}, opset=26)


def test_running_products_at_zeros():
    x = f32([[2, 0, 3, 0, 5], [1, 2, 3, 4, 0]])
    before = np.cumprod(np.pad(x[:, :-1], ((0, 0), (1, 0)), constant_values=1), 1)
    expected = {
        "CumProd(x, last)": np.cumprod(x, 1),
        "CumProd<exclusive = 1>(x, last)": before,
        "CumProd<exclusive = 1, reverse = 1>(x, first)": f32([x[1], [1] * 5]),
        "CumProd(steep, first)": np.zeros(50, np.float32),
    }
    inputs = {"x": x, "first": i64(0), "last": i64(-1), "steep": f32([0] + [1e30] * 49)}
    expect_nodes(expected, inputs, opset=26, wrt=["x"])


def test_positions_among_ties():
    nodes = [
        "ArgMax<axis = -1, select_last_index = 1>(x)",
        "ArgMin<axis = 1, select_last_index = 1, keepdims = 0>(x)",
        "v, i = TopK<largest = 0>(x, k)",
        "none, nowhere = TopK(x, zero)",
    ]
    x = np.int32([[1, 3, 3, 1], [2, 2, 2, 2]])
    check_nodes(nodes, {"x": x, "k": i64([3]), "zero": i64([0])})


def test_gemm_broadcasts_its_bias():
    nodes = [f"Gemm<transB = 1>(a, b, {bias})" for bias in ("scalar", "row", "column")]
    nodes += ["Gemm<transB = 1, beta = 0.0>(a, b, nan)", "Gemm<transB = 1>(no_a, no_b, row)"]
    inputs = {"a": random(2, 3), "b": random(4, 3), "no_a": random(2, 0), "no_b": random(4, 0)}
    biases = {"scalar": f32(2), "row": random(4), "column": random(2, 1), "nan": f32([np.nan])}
    check_nodes(nodes, inputs | biases, wrt=[*inputs, "scalar", "row", "column"])


def test_a_layer_fuses_and_its_activation_is_recognised(tmp_path):
    graph = """<ir_version: 10, opset_import: ["": 18]>
    g (float[8,16] x, float[16,16] w, float[16] b) => (float[8,16] y)
    <int64 three = {3}, float c = {0.044715}, float k = {0.7978845608}, float one = {1},
     float half = {0.5}> {
        h = Gemm<transB = 1>(x, w, b)
        cube = Pow(h, three)  small = Mul(cube, c)  sum = Add(h, small)  inner = Mul(sum, k)
        t = Tanh(inner)  gate = Add(t, one)  part = Mul(h, half)  y = Mul(part, gate)
    }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "layer.onnx")
    rules = json.loads(cotan("explain", tmp_path / "layer.onnx", "--json").stdout)["rules"]
    assert (rules["gelu-tanh"], rules["product-activation"]) == (1, 1)


def test_random_numbers_follow_their_distributions():
    n = 20000
    nodes = [
        f"normal = RandomNormal<shape = [{n}], mean = 3.0, scale = 2.0>()",
        "other = RandomNormalLike<mean = 3.0, scale = 2.0>(chance)",
        f"uniform = RandomUniform<shape = [{n}], low = -1.0, high = 3.0, dtype = 11, seed = 1.0>()",
        "half = RandomUniformLike<dtype = 10>(chance)",
        "coin = Bernoulli<dtype = 9>(chance)",
        f"picks = Multinomial<sample_size = {n}>(logits)",
    ]
    chances = f32([[0.1, 0, 0.9, 0], [0, 0.25, 0.25, 0.5]])
    logits = np.log(chances, where=chances > 0, out=np.full_like(chances, -np.inf)) + 200
    inputs = {"chance": np.full(n, 0.3, np.float32), "logits": logits}
    model = model_of(nodes, inputs, 22)
    y, eager = run(model, inputs), run(model, inputs, "--eager")
    assert [y[name].dtype for name in ("other", "uniform", "half", "coin", "picks")] == [
        *(np.float32, np.float64, np.float16, bool, np.int32)
    ]
    for name, mean, deviation in [
        ("normal", 3, 2),
        ("other", 3, 2),
        ("uniform", 1, 4 / 12**0.5),
        ("half", 0.5, 1 / 12**0.5),
        ("coin", 0.3, 0.21**0.5),
    ]:
        x = y[name].astype(float)
        np.testing.assert_allclose(
            [x.mean(), x.std()], [mean, deviation], 0, 4 * deviation / n**0.5
        )
        np.testing.assert_allclose(eager[name].astype(float), x, 1e-5, 1e-5)
    assert abs(np.corrcoef(y["normal"], y["other"])[0, 1]) < 4 / n**0.5
    shares = np.array([np.bincount(row, minlength=4) / n for row in y["picks"]])
    np.testing.assert_allclose(shares, chances, 0.1)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("ReduceSum(x, far)", "axis 9223372036854775807 is out of range"),
        ("CumProd(x, far)", "out of range"),
        ("v, i = TopK(x, far)", "9223372036854775807"),
        ("v, i = TopK(x)", "lacks the attribute k"),
        ("Clip(x, x)", "min must be a single number"),
        ("Clip<min = 0.0>(x)", "inputs and not attributes"),
        ("Gemm(far, x)", "A is i64[1], but must have 2 axes"),
        ("Gemm<transB = 1>(x, x, x)", "does not broadcast to the product"),
        ("Cast<to = 17>(x)", "FLOAT8E4M3FN"),
        ("BitCast<to = 7>(x)", "do not have the size of i64"),
        ('BitShift<direction = "UP">(far, far)', "UP"),
        ("Sum(x, , x)", "Sum"),
        ("RandomNormal<shape = [2, -1]>()", "-1"),
        ("Multinomial<sample_size = -1>(x)", "must not be negative"),
    ],
)
def test_a_damaged_node_is_explained(node, phrase):
    refuse_node(node, {"x": random(2, 3), "far": i64([2**63 - 1])}, phrase, opset=26)


def test_a_norm_that_is_spelled_out_has_the_gradient_0_at_0():
    text = """(float[2,2] x) => (float[2] y) <int64[1] last = {1}, float two = {2},
                                             float one = {1}, float half = {0.5}> {
      p = Pow(x, two)  sum = ReduceSum<keepdims = 0>(p, last)  distance = Pow(sum, half)
      m = Mul(x, x)  mean = ReduceMean<keepdims = 0>(m, last)  scaled = Mul(mean, two)
      variance = Div(scaled, one)  deviation = Sqrt(variance)
      squares = ReduceSumSquare<keepdims = 0>(x, last)  length = Sqrt(squares)
      firsts = Pow(x, one)  total = ReduceSum<keepdims = 0>(firsts, last)  plain = Pow(total, one)
      y = Sum(distance, deviation, length, plain) }"""
    for mode in MODES:
        slopes = grad(text, {"x": [[0, 0], [3, 4]]}, *mode, wrt="x")["x"]
        np.testing.assert_allclose(slopes, [[1, 1], [2.8, 3.4]], 1e-6)
