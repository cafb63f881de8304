"""Which of a file's tensors are trainable, tied or untied."""

import json

import numpy as np
import onnx
import pytest
from support import assert_same, cotan, grad, model, random, run

F32 = np.float32
X = random(4, 4)
W = random(4, 4, seed=1)
ONES, ZEROS = np.ones(4, F32), np.zeros(4, F32)
TRIANGLE = np.tril(np.ones((4, 4), F32))
ANGLES = np.arange(8)[:, None] * 100.0 ** -np.linspace(0, 1, 2)
TRAINABLE = "trainable"


@pytest.fixture
def verdicts(tmp_path):
    """Gives a function from a model to what `inspect` says of each weight."""

    def inspect(proto, *flags):
        onnx.save(proto, tmp_path / "model.onnx")
        report = json.loads(cotan("inspect", tmp_path / "model.onnx", "--json", *flags).stdout)
        said = {w["name"]: w["reason"] for w in report["not_trainable"]}
        said |= {w["name"]: f"tied to {w['tied_to']}" for w in report["tied"]}
        for w in report["trainable"]:
            said[w["name"]] = f"untied from {w['untied_from']}" if "untied_from" in w else TRAINABLE
        return said

    return inspect


def layers(body, functions="", **weights):
    """A model from x to y, both of four by four."""
    graph = f"(float[4,4] x) => (float[4,4] y) {{ {body} }} {functions}"
    return model(graph, initializers=weights, opsets={"local": 1} if functions else None)


# Each has the nodes, and for each tensor its elements and what is to be said of it.
RULES = {
    "batch norm": (
        "y = BatchNormalization(x, scale, bias, mean, variance)",
        {
            "scale": (ONES, TRAINABLE),
            "bias": (ZEROS, TRAINABLE),
            "mean": (W[0], "batch-norm statistic"),
            "variance": (ONES, "batch-norm statistic"),
        },
    ),
    "spelled-out batch norm": (
        "h = Relu(x) y = Sub(h, running_mean)",
        {"running_mean": (W[0], "batch-norm statistic")},
    ),
    "masks": (
        """s = MatMul(x, x) t = Transpose(added) a = Add(s, t) b = Mul(a, multiplied)
        c = Where(seen, b, fill) d = Add(c, open) e = Add(d, position_bias) y = Softmax(e)""",
        {
            "added": ((1 - TRIANGLE) * -1e4, "mask"),
            "multiplied": (TRIANGLE, "mask"),
            "seen": (TRIANGLE > 0, "mask or condition"),
            "fill": (ONES * -9, "mask"),
            "open": (TRIANGLE * 0, "mask"),
            "position_bias": (W, TRAINABLE),
        },
    ),
    "zeros and ones that are no masks": (
        "a = MatMul(x, w) b = Add(a, shift) y = Mul(b, gain)",
        {"w": (TRIANGLE, TRAINABLE), "shift": (TRIANGLE[1], TRAINABLE), "gain": (ONES, TRAINABLE)},
    ),
    "tables": (
        """r = Relu(x) c = Gather(cosines, at) a = Mul(r, c) p = Gather(positions, at) b = Add(a, p)
        l = Gather(learned, at) y = Add(b, l)""",
        {
            "at": (np.arange(4), "integers"),
            "cosines": (np.cos(np.tile(ANGLES, 2), dtype=F32), "rotary or sinusoidal table"),
            "positions": (
                np.hstack([np.sin(ANGLES + 3), np.cos(ANGLES + 3)], dtype=F32),
                "rotary or sinusoidal table",
            ),
            "learned": (random(8, 4) * np.arange(8, dtype=F32)[:, None] / 30, TRAINABLE),
        },
    ),
    "frequencies": (
        "a = Mul(x, frequencies) c = Cos(a) b = MatMul(c, siren) y = Sin(b)",
        {
            "frequencies": (np.geomspace(1, 1e-3, 4, dtype=F32), "rotary frequencies"),
            "siren": (W, TRAINABLE),
        },
    ),
    "settings and scalars": (
        """r = Relu(x) doubled = Mul(half, two) s = Cast<to = 7>(doubled) a = Reshape(r, s)
        b = Mul(a, one) y = Mul(b, two) dead = MatMul(x, unread)""",
        {
            "half": (np.array([2, 2], F32), "shape, index or setting"),
            "two": (F32(2), "scalar constant"),
            "one": (ONES[:1], "scalar constant"),
            "unread": (W, "unused"),
            "spare": (W[0], "unused"),
        },
    ),
    "single weights": (
        "a = MatMul(x, w) b = Add(a, b0) c = Add(b, x) y = PRelu(c, slope)",
        {"w": (W[:, :1], TRAINABLE), "b0": (ZEROS[:1], TRAINABLE), "slope": (ONES[:1], TRAINABLE)},
    ),
    "input normalisation": (
        "a = Sub(x, mean) b = Div(a, deviation) c = MatMul(b, w) y = Sub(c, shift)",
        {
            "mean": (W[0], "input normalisation"),
            "deviation": (W[1], "input normalisation"),
            "w": (W, TRAINABLE),
            "shift": (W[2], TRAINABLE),
        },
    ),
    "a layer on the input": (
        "a = Mul(x, gain) y = Add(a, shift)",
        {"gain": (W[0], TRAINABLE), "shift": (W[1], TRAINABLE)},
    ),
    "class token": (
        """t = Expand(token, size) row = ReduceMax(x, axis) a = Concat<axis = 0>(t, row)
        y = Add(a, table)""",
        {
            "token": (ZEROS, TRAINABLE),
            "table": (TRIANGLE * 0, TRAINABLE),
            "size": (np.array([3, 4]), "integers"),
            "axis": (np.array([0]), "integers"),
        },
    ),
    "quantisation": (
        """w = DequantizeLinear(bytes, scales) a = MatMul(x, w)
        q, s, z = DynamicQuantizeLinear(a) p = MatMulInteger(q, more, z) f = Cast<to = 1>(p)
        both = Mul(s, channels) b = Mul(f, both) y = Add(b, bias)""",
        {
            "bytes": (W.astype(np.int8), "quantised"),
            "scales": (W[0], "quantisation scale or zero point"),
            "more": (W.astype(np.int8), "quantised"),
            "channels": (W[1], "quantisation scale or zero point"),
            "bias": (W[2], TRAINABLE),
        },
    ),
    "recurrent": (
        """s = Unsqueeze(x, axis) all = LSTM<hidden_size = 4>(s, w, r, b, , state, state)
        y = Squeeze(all)""",
        {
            "axis": (np.array([1]), "integers"),
            "w": (random(1, 16, 4), TRAINABLE),
            "r": (random(1, 16, 4, seed=1), TRAINABLE),
            "b": (np.zeros((1, 32), F32), TRAINABLE),
            "state": (np.zeros((1, 1, 4), F32), "initial state"),
        },
    ),
    "subgraphs": (
        """m = If(flag) <then_branch = t () => (float[4,4] a) { a = Identity(mask) },
                         else_branch = e () => (float[4,4] b) { b = Transpose(mask) }>
        h = Mul(x, m)
        y, same = Loop(steps, flag, h, variance) <body = l (int64 i, bool c, float[4,4] p,
                                                            float[4] v) => (c, q, v) {
            q = BatchNormalization(p, scale, scale, v, v) }>""",
        {
            "flag": (np.array(True), "mask or condition"),
            "steps": (np.array(2), "integers"),
            "mask": (TRIANGLE, "mask"),
            "variance": (ONES, "batch-norm statistic"),
            "scale": (W[0], TRAINABLE),
        },
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_use_decides_what_is_trainable(rule, verdicts):
    body, tensors = RULES[rule]
    proto = layers(body, **{name: array for name, (array, _) in tensors.items()})
    expected = {name: verdict for name, (_, verdict) in tensors.items()}
    assert verdicts(proto) == expected
    trainable = sorted(name for name in expected if expected[name] == TRAINABLE)
    if trainable:
        assert sorted(grad(proto, {"x": X})) == trainable


def test_weights_before_a_choice_of_class_are_trainable(verdicts):
    graph = "(float[4,4] x) => (int64[4,1] y) { p = MatMul(x, w) s = Add(p, b) y = ArgMax(s) }"
    proto = model(graph, initializers={"w": W, "b": W[0]})
    assert verdicts(proto) == {"w": TRAINABLE, "b": TRAINABLE}


def test_constant_nodes_hold_weights_where_there_are_no_initializers(verdicts):
    body = """scale = Constant<value = float[4] {1, 1, 1, 1}>() n = LayerNormalization(x, scale)
        b = Constant<value = float[4] {1, 2, 3, 5}>() h = Add(n, b)"""
    assert verdicts(layers(f"{body} y = Relu(h)")) == {"scale": TRAINABLE, "b": TRAINABLE}
    assert verdicts(layers(f"{body} y = MatMul(h, w)", w=W)) == {"w": TRAINABLE}


def test_the_constants_of_a_function_that_is_called_twice_are_fixed(verdicts):
    function = """<domain: "local", opset_import: ["": 18]> f (a) => (b) {
        k = Constant<value = float[4] {1, 2, 3, 5}>() b = PRelu(a, k) }"""
    assert verdicts(layers("h = local.f(x) y = local.f(h)", function)) == {}


def test_weights_of_one_name_in_two_branches_get_two(verdicts):
    branch = "() => (float[4,4] r) <float[4] w = {1, 2, 3, 5}> { r = PRelu(x, w) }"
    body = f"y = If(flag) <then_branch = t {branch}, else_branch = e {branch}>"
    proto = layers(body, flag=np.array(True))
    assert verdicts(proto) == {"flag": "mask or condition", "w": TRAINABLE, "w#2": TRAINABLE}


def test_a_pattern_makes_floats_trainable(verdicts, tmp_path):
    proto = layers("a = Sub(x, mean) y = Mul(a, heat)", mean=W[0], heat=F32(2))
    assert verdicts(proto, "--trainable", "h*t|none") == {
        "mean": "input normalisation",
        "heat": TRAINABLE,
    }
    assert_same(grad(proto, {"x": X}, "--trainable", "heat"), {"heat": np.sum(X - W[0])})
    failed = cotan("inspect", tmp_path / "model.onnx", "--trainable", "x", status=1)
    assert '"x" names no stored tensor' in failed.stderr


def test_a_transposed_copy_is_tied(verdicts):
    body = "h = MatMul(x, w) y = MatMul(h, val_1)"
    w = random(4, 6)
    proto = layers(body, val_1=w.T, w=w)
    assert verdicts(proto) == {"w": TRAINABLE, "val_1": "tied to w"}
    assert_same(run(proto, {"x": X}), {"y": X @ w @ w.T})
    expected = grad(layers(f"val_1 = Transpose(w) {body}", w=w), {"x": X})
    assert_same(grad(proto, {"x": X}), expected)


def nearly(w):
    return np.where(w == w[1, 1], np.nextafter(w, 9), w)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (0 * W[:, :3], 0 * W[:3]),
        (TRIANGLE, TRIANGLE.T),
        (W + W.T, W + W.T),
        (W, nearly(W).T),
        (W, W),
    ],
    ids=["zeros", "triangles", "symmetric", "nearly", "clones"],
)
def test_equality_by_accident_ties_nothing(a, b, verdicts):
    proto = layers("h = MatMul(x, a) y = MatMul(h, b)", a=a, b=b)
    assert verdicts(proto) == {"a": TRAINABLE, "b": TRAINABLE}


def test_merged_weights_are_untied_and_judged_apart(verdicts):
    body = "h = BatchNormalization(x, scale, bias, mean, variance) y = Add(h, shift)"
    aliases = "bias = Identity(mean) shift = Identity(mean) variance = Identity(scale)"
    proto = layers(f"{aliases} {body}", scale=ONES, mean=ZEROS)
    assert verdicts(proto) == {
        "scale": TRAINABLE,
        "variance": "batch-norm statistic",
        "mean": "batch-norm statistic",
        "bias": "untied from mean",
        "shift": "untied from mean",
    }
    plain = layers(body, scale=ONES, variance=ONES, mean=ZEROS, bias=ZEROS, shift=ZEROS)
    assert_same(grad(proto, {"x": X}), grad(plain, {"x": X}))


def test_a_weight_that_is_only_read_through_identities_is_shared(verdicts):
    proto = layers("a = Identity(w) b = Identity(w) h = MatMul(x, a) y = MatMul(h, b)", w=W)
    assert verdicts(proto) == {"w": TRAINABLE}


@pytest.mark.parametrize(("second", "untied"), [("/fc_1/MatMul", False), ("/clone/MatMul", True)])
def test_a_layer_that_is_called_twice_stays_one(second, untied, verdicts):
    proto = layers("val_2 = Identity(val_1) h = MatMul(x, val_1) y = MatMul(h, val_2)", val_1=W)
    proto.graph.node[1].name, proto.graph.node[2].name = "/fc/MatMul", second
    assert ("val_2" in verdicts(proto)) == untied


def noted(proto, tensors, calls, folded=None):
    """With the notes of PyTorch's newer exporter."""
    lines = [f"{short}: {kind} target='{name}'" for short, (kind, name) in tensors.items()]
    signature = "pkg.torch.export.ExportedProgram.graph_signature"
    proto.graph.metadata_props.add(key=signature, value="\n".join(["# inputs", *lines]))
    for node, (target, arguments) in zip(proto.graph.node, calls, strict=True):
        call = f"%y : call_function[target=torch.ops.aten.{target}.default](args = ({arguments}))"
        node.metadata_props.add(key="pkg.torch.onnx.fx_node", value=call)
    for each in proto.graph.initializer:
        info = proto.graph.value_info.add(name=each.name)
        if each.name in (folded or {}):
            key = "pkg.onnxscript.optimizer.folded_from"
            info.metadata_props.add(key=key, value=str(folded[each.name]))
    return proto


def test_notes_part_what_was_merged_without_identities(verdicts):
    body = """h = LayerNormalization(x, aw, abias) i = LayerNormalization(h, {}, {})
        j = LayerNormalization(i, aw, abias) y = LayerNormalization(j, {})"""
    tensors = {f"p_{name}": ("PARAMETER", name) for name in ("aw", "abias", "bw", "bbias")}
    first, second = "%x, [4], %p_aw, %p_abias, 1e-05", "%h, [4], %p_bw, %p_bbias, 1e-05"
    calls = [("layer_norm", c) for c in (first, second, first, "%j, [4], None, None, 1e-05")]
    proto = noted(layers(body.format("aw", "abias", "aw"), aw=ONES, abias=ZEROS), tensors, calls)
    assert verdicts(proto) == {
        "aw": TRAINABLE,
        "abias": TRAINABLE,
        "bw": "untied from aw",
        "bbias": "untied from abias",
        "aw@constant": "no parameter in PyTorch",
    }
    plain = layers(
        body.format("bw", "bbias", "k"), aw=ONES, bw=ONES, k=ONES, abias=ZEROS, bbias=ZEROS
    )
    asked = {"cotangents": {"y": W}, "wrt": "aw,abias,bw,bbias"}
    assert_same(grad(proto, {"x": X}, **asked), grad(plain, {"x": X}, **asked))


def test_the_transpose_of_a_copy_is_tied_to_the_original(verdicts):
    body = "a = MatMul(x, val_1) b = MatMul(a, val_2) y = MatMul(b, w)"
    folded = {"val_1": ["w"], "val_2": ["w"]}
    proto = layers(body, val_1=W.T, val_2=W, w=W)
    noted(proto, {"p_w": ("PARAMETER", "w")}, [("matmul", "%x")] * 3, folded)
    plain = layers(f"val_1 = Transpose(val_2) n = Neg(val_2) w = Neg(n) {body}", val_2=W)
    assert_same(grad(proto, {"x": X}), grad(plain, {"x": X}))
    assert verdicts(proto) == {"val_1": "tied to val_2", "val_2": TRAINABLE, "w": "tied to val_2"}


def test_notes_tell_copies_from_clones_and_constants(verdicts):
    body = """a = MatMul(x, val_1) b = MatMul(a, val_2) c = MatMul(b, val_3) d = MatMul(c, val_4)
        y = Add(d, table)"""
    tensors = {"p_w": ("PARAMETER", "w"), "p_v": ("PARAMETER", "v"), "b_t": ("BUFFER", "table")}
    folded = {"val_1": ["w"], "val_2": ["w"], "val_3": ["v"], "val_4": ["val_0", "table"]}
    proto = layers(body, val_1=W, val_2=W, val_3=W, val_4=X, table=W[0])
    assert verdicts(noted(proto, tensors, [("matmul", "%x")] * 5, folded)) == {
        "val_1": TRAINABLE,
        "val_2": "tied to val_1",
        "val_3": TRAINABLE,
        "val_4": "no parameter in PyTorch",
        "table": "no parameter in PyTorch",
    }
