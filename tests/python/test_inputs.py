"""How `cotan run` matches arrays with a model's inputs."""

import numpy as np
import onnx
import pytest
from support import MODES, check, cotan, load, model, random, refused, run, save

PAIR = """(float[batch,3] x, float[batch,3] mask) => (float[batch,3] y) {
    product = Mul(x, mask)  y = Neg(product) }"""
ONES = np.ones((2, 3))
DECODER = """(float[batch,tokens,4] x, int64[batch,total] attention_mask, bool[1] use_cache_branch,
    float[batch,past,4] past_key_0, float[2,batch,3,length,4] past_0)
    => (float[batch,total,4] keys, float[2,batch,3,length,4] both, bool[1] flag) {
    keys = Concat<axis = 1>(past_key_0, x)  both = Identity(past_0)
    flag = Identity(use_cache_branch) }"""
TOKENS = {"x": random(5, 2, 4), "attention_mask": np.ones((5, 2))}


def identity(element_type):
    return f"({element_type}[n] x) => ({element_type}[n] y) {{ y = Identity(x) }}"


@pytest.mark.parametrize(
    ("wanted", "dtype", "given"),
    [
        ("float", np.float32, np.array([0.1, np.inf, np.nan, 1e-60])),
        ("float", np.float32, np.array([2**40 + 1, -3])),
        ("float16", np.float16, np.array([65504, 0.1], np.float32)),
        ("int32", np.int32, np.array([2**31 - 1, -(2**31)])),
        ("int64", np.int64, np.array([2**63 - 1], np.uint64)),
        ("int64", np.int64, np.array([-(2.0**63), 3.0, -0.0])),
        ("int64", np.int64, np.array([True, False])),
        ("int64", np.int64, np.zeros(0)),
        ("bool", bool, np.array([1, 0])),
        ("bool", bool, np.array([1.0, 0.0])),
    ],
)
def test_conversion(wanted, dtype, given):
    y = run(identity(wanted), {"x": given})["y"]
    np.testing.assert_array_equal(y, given.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("wanted", "given", "shown"),
    [
        ("float", np.array([0, 1e300]), "1e+300"),
        ("float16", np.array([0, 70000]), "70000"),
        ("int32", np.array([0, 2**31]), "2147483648"),
        ("uint64", np.array([0, -1]), "-1"),
        ("int8", np.array([0, 200], np.uint8), "200"),
        ("uint16", np.array([0, -1], np.int8), "-1"),
        ("int64", np.array([0, 1.5]), "1.5"),
        ("int64", np.array([0, np.nan]), "nan"),
        ("int64", np.array([0, 2.0**63]), "9.22337203685478e+18"),
        ("int32", np.array([0, 2.0**31], np.float32), "2147483648"),
        ("bool", np.array([0, 2]), "2"),
    ],
)
def test_element_that_does_not_fit(wanted, given, shown):
    refused(identity(wanted), {"x": given}, f'input "x": element 1 is {shown}, which')


def test_all_missing_inputs_are_named_with_what_was_given():
    refused(
        PAIR,
        {"X": ONES},
        'ignoring "X"',
        'missing inputs: "x", "mask"',
        "the model's inputs are x f32[batch,3], mask f32[batch,3]",
    )


def test_all_misshapen_inputs_are_named():
    inputs = {"x": np.ones((2, 4)), "mask": np.ones(3, np.float32)}
    refused(PAIR, inputs, '"x" is f64[2,4] and not f32[batch,3], "mask" is f32[3] and not')


def test_long_lists_are_cut_short():
    declared = ", ".join(f"float[2] input_number_{i}" for i in range(200))
    graph = f"({declared}) => (float[2] y) {{ y = Neg(input_number_0) }}"
    assert refused(graph, {}, "more; the model's inputs are").endswith(" more\n")


def test_named_axes_may_disagree_where_the_model_still_runs():
    check(PAIR, {"x": random(2, 3), "mask": random(1, 3)}, gradients=False)


@pytest.mark.parametrize("mode", MODES)
def test_disagreement_is_named_where_the_model_fails(mode):
    hint = 'axis "batch" has the size 2 in the input "x" f32[batch,3], but 4 in "mask"'
    refused(PAIR, {"x": ONES, "mask": np.ones((4, 3))}, "Mul", hint, flags=mode)


def test_undeclared_shapes_take_anything():
    graph = "(float[] a, float b) => (float[] y) { y = Add(a, b) }"
    check(graph, {"a": random(2, 3), "b": random(3)}, gradients=False)


def test_unsupported_input_type():
    refused(identity("string"), {"x": np.ones(2)}, '"x" has the element type STRING')


def test_other_files_of_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model("(float[2,3] x) => (float[2,3] x) {}"), "m.onnx")
    x = np.asfortranarray(random(2, 3), float)
    np.save("in.npy", x)
    np.savez_compressed("in.npz", x=x, labels=x)
    cotan("run", "m.onnx", "--inputs", "in.npy", "--out", "a.safetensors")
    cotan("run", "m.onnx", "--inputs", "a.safetensors", "--out", "a.npz")
    note = cotan("run", "m.onnx", "--inputs", "in.npz", "--out", "b.npz").stderr
    assert note == 'cotan: note: in.npz: ignoring "labels", which the model does not take\n'
    for name in ("a.npz", "b.npz"):
        np.testing.assert_array_equal(load(name)["x"], x.astype(np.float32), strict=True)
    save("none.npz", {})
    cotan("run", "m.onnx", "--inputs", "none.npz", "--out", "b.npz", status=1)


def test_inner_values_need_only_their_own_inputs():
    graph = "(float[2] a, float[2] b) => (float[2] y) { minus = Neg(a)  y = Add(minus, b) }"
    outputs = run(graph, {"a": [1, 2]}, "--output", "minus, a,minus")
    assert {name: x.tolist() for name, x in outputs.items()} == {"minus": [-1, -2], "a": [1, 2]}
    refused(graph, {}, 'no value "minsu"; did you mean "minus"?', flags=["--output", "y,minsu"])
    refused(graph, {}, 'no value "logits"; it has "y", ', flags=["--output", "logits"])


def test_floats_option():
    graph = "(float[1] x) => (float[1] y) { y = Exp(x) }"
    y = run(graph, {"x": np.array([0.1])}, "--floats", "f64")["y"]
    np.testing.assert_allclose(y, np.exp([0.1]), 1e-15, strict=True)
    assert run(identity("float16"), {"x": [1]}, "--floats", "f32")["y"].dtype == np.float32


@pytest.mark.parametrize("mode", MODES)
def test_arrays_override_weights(mode):
    graph = "(float[2,3] x) => (float[2,2] y) { p = MatMul(x, w)  y = Mul(p, gain) }"
    proto = model(graph, initializers={"w": random(3, 2), "gain": np.float32(2)})
    y = run(proto, {"x": ONES, "w": ONES.T, "gain": np.array(5)}, *mode)["y"]
    np.testing.assert_array_equal(y, np.full((2, 2), 15))
    refused(proto, {"x": ONES, "w": ONES}, '"w" is f64[2,3] and not f32[3,2]', flags=mode)


def test_initializer_that_is_an_input_is_only_a_default():
    graph = "(float[2,3] x, float[3,n] w) => (float[2,n] y) { y = MatMul(x, w) }"
    proto = model(graph, initializers={"w": random(3, 2)})
    check(proto, {"x": random(2, 3)}, gradients=False)
    check(proto, {"x": random(2, 3), "w": random(3, 5)})


@pytest.mark.parametrize(
    "caches",
    [
        {},
        {"past_key_0": np.zeros(0), "past_0": np.zeros((2, 1, 3, 0, 4))},
        {"past_key_0": np.zeros((5, 0, 4)), "past_0": np.zeros((2, 5, 3, 0, 4))},
    ],
)
def test_empty_caches_get_the_batch_size(caches):
    outputs = run(DECODER, TOKENS | caches)
    np.testing.assert_array_equal(outputs["keys"], TOKENS["x"])
    assert (outputs["both"].shape, outputs["flag"].tolist()) == ((2, 5, 3, 0, 4), [False])


def test_filled_caches_are_checked():
    assert run(DECODER, TOKENS | {"past_key_0": random(5, 7, 4)})["keys"].shape == (5, 9, 4)
    refused(DECODER, TOKENS | {"past_key_0": random(5, 7)}, '"past_key_0" is f32[5,7] and not')


def test_what_only_looks_like_a_cache_is_required():
    graph = """(float[batch,steps,4] past_values, float[batch,2,16,4] past_key_0)
        => (float[batch,steps,4] y) { y = Neg(past_values) }"""
    refused(graph, {}, 'missing inputs: "past_values", "past_key_0"')


def test_sequences_and_optionals():
    graph = """(seq(float[]) s, optional(float[2]) maybe)
        => (seq(float[]) s, optional(float[2]) maybe) {}"""
    outputs = run(graph, {"s": [np.ones(1), np.ones((2, 3))]})
    assert {name: (x.dtype, x.shape) for name, x in outputs.items()} == {
        "s.0": (np.float32, (1,)),
        "s.1": (np.float32, (2, 3)),
    }
    assert run(graph, {"s": [ONES], "maybe": np.array([1, 2])})["maybe"].tolist() == [1, 2]
    refused(graph, {"s": ONES}, '"s" is f64[2,3] and not sequence(f32[...])')
