"""If, Loop, Scan and SequenceMap, and nodes whose shapes depend on data."""

import json

import numpy as np
import onnx
import pytest
from support import check, cotan, model, random, refused, run, save


@pytest.fixture
def eager_nodes(tmp_path):
    """The operators that `cotan explain` says run eagerly."""

    def explain(graph, inputs, **building):
        onnx.save(model(graph, **building), tmp_path / "m.onnx")
        arrays = save(tmp_path / "in.npz", inputs)
        report = cotan("explain", tmp_path / "m.onnx", "--inputs", arrays, "--json").stdout
        return [note["op"] for note in json.loads(report)["eager"]]

    return explain


BRANCHES = """(float[2,3] x, float[2,3] w) => (float[] y, float[] z) {
  s = ReduceSum<keepdims = 0>(x)  zero = Constant<value = float {0}>()  c = Greater(s, zero)
  y, z = If(c) <
    then_branch = t () => (float[] a, float[] b) { a = Mul(x, w)  b = Sin(a) },
    else_branch = e () => (float[] p, float[] q) { p = Exp(w)  q = %s }> }"""


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("second", "eager"), [("Identity(x)", []), ("Transpose(x)", ["If"])])
def test_data_chooses_a_branch(sign, second, eager, eager_nodes):
    inputs = {"x": sign * np.abs(random(2, 3)), "w": random(2, 3, seed=1)}
    check(BRANCHES % second, inputs)
    assert eager_nodes(BRANCHES % second, inputs) == eager


def test_a_flag_chooses_between_shapes_and_the_other_branch_may_not_fit(eager_nodes):
    graph = """(float[N] x, bool[1] flag) => (float[] y) {
      y = If(flag) <
        then_branch = t () => (float[] a) { a = Concat<axis = 0>(x, x) },
        else_branch = e () => (float[] b) {
          s = Constant<value_ints = [2, -1]>()  b = Reshape(x, s) }> }"""
    inputs = {"x": random(3), "flag": np.array([True])}
    check(graph, inputs)
    assert eager_nodes(graph, inputs) == []
    refused(graph, inputs | {"flag": [False]}, '"y" (If): node "b" (Reshape)')


LOOP = """(float[4,2] x, float[2] h, int64 n, bool go) => (float[] last %s) {
  last %s = Loop(%s, h) <body = b (int64 i, bool c, float[] a) => (bool c2, float[] a2 %s) {
    %s }> }"""
ROW = "row = Gather(x, i)  m = Mul(a, row)  a2 = Sin(m)"
SLICE = """first = Constant<value_ints = [0]>()  one = Constant<value_ints = [1]>()
  from = Unsqueeze(i, first)  to = Add(from, one)  rows = Slice(x, from, to)
  row = Squeeze(rows, first)  m = Mul(a, row)  a2 = Sin(m)"""
GROW = "row = Gather(x, i)  m = Sin(a)  a2 = Concat<axis = 0>(m, row)"
ALWAYS = "c2 = Identity(c)"
UNTIL_SMALL = """size = ReduceL1<keepdims = 0>(a2)  bound = Constant<value = float {0.3}>()
  c2 = Greater(size, bound)"""


def loop(controls, *body, stacks):
    if not stacks:
        return LOOP % ("", "", controls, "", "  ".join(body))
    statements = "  ".join([*body, "out = Cos(row)"])
    return LOOP % (", float[] all", ", all", controls, ", float[2] out", statements)


def loop_inputs(n=4, go=True):
    x = np.array([[0.9, -0.8], [0.5, 0.6], [0.2, -0.3], [0.7, 0.4]], np.float32)
    return {"x": x, "h": np.array([1, 1.2], np.float32), "n": np.array(n), "go": np.array(go)}


@pytest.mark.parametrize(
    ("graph", "eager"),
    [
        pytest.param(loop("n, go", ROW, ALWAYS, stacks=True), [], id="scan"),
        pytest.param(loop('n, ""', ROW, ALWAYS, stacks=False), [], id="counted"),
        pytest.param(loop('"", go', ROW, UNTIL_SMALL, stacks=False), [], id="while"),
        pytest.param(loop('n, ""', ROW, UNTIL_SMALL, stacks=False), [], id="ends-early"),
        pytest.param(loop("n, go", SLICE, ALWAYS, stacks=True), [], id="slices"),
        pytest.param(loop("n, go", GROW, ALWAYS, stacks=False), [], id="grows"),
        pytest.param(loop("n, go", ROW, UNTIL_SMALL, stacks=True), ["Loop"], id="stacks-until"),
        pytest.param(loop("n, go", SLICE, UNTIL_SMALL, stacks=False), ["Loop"], id="slices-until"),
    ],
)
def test_loops(graph, eager, eager_nodes):
    check(graph, loop_inputs())
    assert eager_nodes(graph, loop_inputs()) == eager


@pytest.mark.parametrize("stacks", [False, True])
@pytest.mark.parametrize("inputs", [loop_inputs(n=0), loop_inputs(n=-1), loop_inputs(go=False)])
def test_a_loop_of_no_steps(inputs, stacks):
    check(loop("n, go", ROW, ALWAYS, stacks=stacks), inputs, gradients=False)


def test_a_body_that_declares_its_counters_as_vectors():
    graph = """(float[4,2] x, int64[1] n, bool[1] go) => (float[] rows, bool[] flags) {
      rows, flags = Loop(n, go) <body = b (int64[1] i, bool[1] c)
                                    => (bool[1] c2, float[1,2] row, bool[1] flag) {
        c2 = Identity(c)  row = Gather(x, i)  flag = Not(c) }> }"""
    assert check(graph, {"x": random(4, 2), "n": [3], "go": [True]})["rows"].shape == (3, 1, 2)


def test_an_index_past_the_end_inside_a_loop():
    for flags in ([], ["--eager"]):
        refused(loop("n, go", ROW, ALWAYS, stacks=True), loop_inputs(n=5), "4", flags=flags)


def test_nested_loops_fill_a_sequence():
    graph = """(float[2] x, int64 n) => (float[] y) {
      empty = SequenceEmpty()
      all = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[2]) s)
                                   => (bool c2, seq(float[2]) s2) {
        c2 = Identity(c)
        power = Loop(i, "", x) <body = inner (int64 j, bool d, float[2] p)
                                    => (bool d2, float[2] p2) { d2 = Identity(d)  p2 = Mul(p, x) }>
        s2 = SequenceInsert(s, power) }>
      y = ConcatFromSequence<axis = 0, new_axis = 1>(all) }"""
    x = random(2)
    outputs = check(graph, {"x": x, "n": 3})
    np.testing.assert_allclose(outputs["y"], [x, x**2, x**3], 1e-6)


def test_a_long_loop_that_grows_runs_eagerly(eager_nodes):
    graph = """(float[1] x, int64 n) => (float[] y) {
      y = Loop(n, "", x) <body = b (int64 i, bool c, float[] a) => (bool c2, float[] a2) {
        c2 = Identity(c)  %s  a2 = Concat<axis = 0>(a, x) }> }"""
    graph %= "  ".join(f"unused{i} = Identity(x)" for i in range(400))
    inputs = {"x": np.ones(1, np.float32), "n": np.array(200)}
    assert eager_nodes(graph, inputs) == ["Loop"]
    np.testing.assert_array_equal(run(graph, inputs)["y"], np.ones(201))


def test_scan_with_axes_and_directions():
    graph = """(float[2] h, float[2,3] x, float[3,2] z, float[2] w)
        => (float[2] last, float[2,3] p, float[3,2] q) {
      last, p, q = Scan(h, x, z) <
        num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
        scan_output_axes = [1, 0], scan_output_directions = [0, 1],
        body = b (float[2] a, float[2] u, float[2] v) => (float[2] a2, float[2] s, float[2] t) {
          m = Mul(a, u)  s = Add(m, v)  t = Mul(s, w)  a2 = Tanh(t) }> }"""
    check(graph, {"h": random(2), "x": random(2, 3), "z": random(3, 2), "w": random(2, seed=1)})


def test_scan_of_opset_8_has_a_batch():
    graph = """(float[2,2] h, float[2,3,2] x) => (float[2,2] last, float[2,3,2] all) {
      last, all = Scan("", h, x) <num_scan_inputs = 1, directions = [1],
        body = b (float[2] a, float[2] u) => (float[2] a2, float[2] s) {
          a2 = Mul(a, u)  s = Sin(a2) }> }"""
    check(graph, {"h": random(2, 2), "x": random(2, 3, 2)}, opset=8)


def test_sequence_map():
    graph = """(seq(float[]) s, seq(float[]) t, float[1] w) => (seq(float[]) p, seq(float[]) q) {
      p, q = SequenceMap(s, t, w) <body = b (float[] a, float[] b, float[1] c)
          => (float[] x, float[] y) { x = Mul(a, c)  y = Mul(a, b) }> }"""
    inputs = {"s": [random(2), random(3)], "t": [random(1), random(3, seed=1)], "w": random(1)}
    check(graph, inputs)
    refused(graph, inputs | {"t": [random(2)]}, "differ in length")


def test_only_what_follows_from_data_runs_eagerly(eager_nodes):
    graph = """(float[40] x, float[40] w) => (float[] picked, float[] counted, float[40] plain) {
      m = Mul(x, w)  r = Relu(m)  at = NonZero(r)  some = Gather(m, at)  plain = Sin(m)
      picked = Mul(some, some)
      zero = Constant<value = float {0}>()  low = Less(x, zero)  rest = Compress(plain, low)
      counted = Exp(rest) }"""
    inputs = {"x": random(40), "w": random(40, seed=1)}
    check(graph, inputs)
    assert eager_nodes(graph, inputs) == ["NonZero", "Compress"]


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("y = If(c) <then_branch = t () => (float a) { a = Neg(x) }>", "lacks the graph else"),
        (
            'y = Loop("", c, x) <body = b (int64 i) => (float a) { a = Neg(x) }>',
            "body has 1 inputs and 1 outputs, but needs 3 and 2",
        ),
        ('y = Loop("", c, x, x) <body = b () => (float a) { a = Neg(x) }>', "carries 2 values"),
        (
            "y = Scan(x) <num_scan_inputs = 2, body = b (float u) => (float a) { a = Neg(u) }>",
            "num_scan_inputs",
        ),
    ],
)
def test_malformed_nodes(node, phrase):
    refused(f"(float x, bool c) => (float y) {{ {node} }}", {"x": 1, "c": True}, phrase)
