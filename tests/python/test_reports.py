"""`cotan inspect` and `cotan explain`."""

import json

import numpy as np
import onnx
import pytest
from support import cotan, model, random, save

W = random(3, 200)
NETWORK = model(
    """(float[batch_size,s7,3] x, float[?,1,1] gain) => (float[batch_size,s7,3] y) {
        other = Identity(bias)  p = MatMul(x, w)  a = Add(p, bias)  t = Tanh(a)  b = Add(t, other)
        q = MatMul(b, copy)  half = Mul(q, factor)  y = Mul(half, gain) }""",
    initializers={"w": W, "copy": W.T, "bias": random(200), "factor": np.float32(0.5)},
)
PICKY = model(
    "(float[2,3] x, bool[400] keep) => (float[n] y) { p = MatMul(x, w)  y = Compress(p, keep) }",
    initializers={"w": W},
)
FOREIGN = model(
    """(float[2,3] x) => (float[2,200] y) {
        p = MatMul(x, w)  a = acme.Twist(p)  b = acme.Twist(a)  y = Frobnicate(b) }""",
    initializers={"w": W},
    opsets={"acme": 1},
)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Gives the text, or with --json what it holds. A failure gives its message."""
    monkeypatch.chdir(tmp_path)

    def call(proto, words, status=0):
        onnx.save(proto, "m.onnx")
        done = cotan(*words.split(), "m.onnx", status=status)
        if status:
            assert not done.stdout
            return done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout + done.stderr

    return call


def types(inputs):
    return [each["type"] for each in inputs]


def test_inspect_as_json(report):
    found = report(NETWORK, "inspect --json")
    assert (found["opset"], found["nodes"], found["parameters"]) == (18, 8, 1000)
    assert found["inputs"][0] == {
        "name": "x",
        "type": "f32[batch_size,s7,3]",
        "dtype": "f32",
        "shape": ["batch_size", "s7", 3],
        "optional": False,
    }
    assert found["inputs"][1]["shape"] == [None, 1, 1]
    assert types(found["outputs"]) == ["f32[batch_size,s7,3]"]
    trainable = {w["name"]: (w["shape"], w.get("untied_from")) for w in found["trainable"]}
    assert trainable == {"w": ([3, 200], None), "bias": ([200], None), "other": ([200], "bias")}
    assert found["tied"] == [
        {"name": "copy", "dtype": "f32", "shape": [200, 3], "tied_to": "w", "transposed": True}
    ]
    assert found["not_trainable"] == [
        {"name": "factor", "dtype": "f32", "shape": [], "reason": "scalar constant"}
    ]
    assert (found["quantized"], found["unsupported"]) == (False, [])


def test_inspect_as_text(report):
    text = " ".join(report(NETWORK, "inspect").split())
    for phrase in (
        "m.onnx: 8 nodes, opset 18",
        "Inputs x f32[batch_size,s7,3] gain f32[?,1,1] Outputs y",
        "Trainable: 3 weights, with 1,000 parameters",
        "other f32[200], untied from bias",
        "copy f32[200,3], the transpose of w",
        'Not trainable: 1 scalar constant: "factor"',
        "Unsupported operators: none",
        "AdamW state 8.0 kB",
        "for x f32[1,1,3], gain f32[1,1,1]",
        '--size sets "batch_size", "s7"',
    ):
        assert phrase in text
    assert "factor  f32[], scalar constant" in report(NETWORK, "inspect --all")
    assert "Trainable: 4 weights" in report(NETWORK, "inspect --trainable factor")


def test_training_memory(report):
    small = report(NETWORK, "inspect --json")["training_memory"]
    large = report(NETWORK, "inspect --json --size batch=8,sequence=128")["training_memory"]
    fixed = [large[f"{part}_bytes"] for part in ("weights", "gradients", "optimizer")]
    assert fixed == [4004, 4000, 8000]
    assert types(large["inputs"]) == ["f32[8,128,3]", "f32[1,1,1]"]
    # The backward pass needs the result of Tanh.
    activation = 8 * 128 * 200 * 4
    assert small["workspace_bytes"] < activation <= large["workspace_bytes"] < 5 * activation
    assert large["total_bytes"] == 4004 + 8000 + large["workspace_bytes"]

    save("in.npz", {"x": np.ones((8, 128, 3)), "gain": np.ones((1, 1, 1))})
    assert report(NETWORK, "inspect --json --inputs in.npz")["training_memory"] == large
    wide = report(NETWORK, "inspect --json --floats f64")["training_memory"]
    assert wide["optimizer_bytes"] == 16000


def test_large_model_is_planned_without_optimizer_state(report):
    weight = np.resize(random(1001), (8192, 4100))
    proto = model("(float[1,8192] x) => (float[1,4100] y) { y = MatMul(x, w) }", 18, {"w": weight})
    memory = report(proto, "inspect --json")["training_memory"]
    assert memory["optimizer_bytes"] == 2 * weight.nbytes
    assert weight.nbytes <= memory["workspace_bytes"] < 1.1 * weight.nbytes


def test_unsupported_operators_are_listed_at_once(report):
    found = report(FOREIGN, "inspect --json")
    listed = [(note["op"], note["count"], note["first_node"]) for note in found["unsupported"]]
    assert listed == [("acme.Twist", 2, "a"), ("Frobnicate", 1, "y")]
    assert found["training_memory"]["total_bytes"] == 4 * W.nbytes
    for text in (report(FOREIGN, "inspect"), report(FOREIGN, "explain", status=1)):
        assert 'acme.Twist "a"' in text
        assert 'Frobnicate "y"' in text


def test_step_that_cannot_be_planned(report):
    memory = report(PICKY, "inspect --json")["training_memory"]
    assert (memory["workspace_bytes"], memory["weights_bytes"]) == (None, W.nbytes)
    assert "depends on data" in memory["unplanned_because"]
    assert "No step could be planned: " in report(PICKY, "inspect")


def test_quantised_model(report):
    graph = "(float[4,3] x) => (float[4,2] y) { w = DequantizeLinear(q, scale)  y = MatMul(x, w) }"
    proto = model(graph, initializers={"q": np.ones((3, 2), np.int8), "scale": np.float32(2)})
    assert report(proto, "inspect --json")["quantized"]
    text = report(proto, "inspect")
    assert "Trainable: none" in text
    assert "The model is quantised, in 1 weight." in text


@pytest.mark.parametrize("command", ["inspect", "explain"])
def test_wrong_sizes(report, command):
    message = report(NETWORK, f"{command} --size width=2", status=1)
    assert 'no input has an axis "width"; the named axes are batch_size, s7' in message
    assert "twice" in report(NETWORK, f"{command} --size batch=2,batch_size=3", status=1)
    assert report(NETWORK, f"{command} --size batch={2**62},s7={2**62}", status=1)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("", ["i64[1,1]", "i64[1,1]", "f32[1,2,0,4]"]),
        ("--size batch=3,sequence=5", ["i64[3,5]", "i64[3,5]", "f32[3,2,0,4]"]),
        ("--size sequence=5,past=7", ["i64[1,5]", "i64[1,12]", "f32[1,2,7,4]"]),
    ],
)
@pytest.mark.parametrize("mask_axis", ["past_length_and_more", "sequence", "?"])
def test_made_up_inputs_of_a_decoder_agree(report, sizes, expected, mask_axis):
    graph = f"""(int64[batch,sequence] ids, int64[batch,{mask_axis}] attention_mask,
        float[batch,2,past_length,4] past_key_0) => (int64[batch,sequence] y) {{ y = Neg(ids) }}"""
    assert types(report(model(graph), f"explain --json {sizes}")["inputs"]) == expected


def test_explain_as_json(report):
    found = report(NETWORK, "explain --json --size batch=2,s7=5")
    assert found["kernels"] == len(found["kernel_list"]) > 0
    assert isinstance(found["arena_bytes"], int)
    assert found["arena_bytes"] >= 2 * 5 * 200 * 4
    assert isinstance(found["compile_ms"], float | int)
    assert found["rules"]
    assert all(isinstance(count, int) and count > 0 for count in found["rules"].values())
    assert (found["eager"], "before" in found, "run_ms" in found) == ([], False, False)

    more = report(NETWORK, "explain --json --ir --profile --threads 1")
    assert {"before", "run_ms"} <= more.keys()
    assert more["device"].endswith("1 thread")


def test_explain_takes_a_batch(report):
    assert types(report(NETWORK, "explain --json --batch 7")["inputs"])[0] == "f32[7,1,3]"


def test_explain_gradient(report):
    counts = [
        report(NETWORK, f"explain --json {flags}")["kernels"]
        for flags in ("", "--of y --wrt bias", "--of y")
    ]
    assert max(counts[:2]) < counts[2]
    assert types(report(NETWORK, "explain --json --of t")["inputs"]) == ["f32[1,1,3]"]


def test_explain_as_text_page_and_trace(report, tmp_path):
    text = report(NETWORK, "explain")
    assert text.startswith("m.onnx, for x f32[1,1,3], gain f32[1,1,1]\n")
    assert "arena_bytes" in text
    assert "# after" not in text
    assert report(NETWORK, "explain --html page.html --trace t.json").endswith("Wrote page.html\n")
    assert '"before"' in (tmp_path / "page.html").read_text()
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]


def test_explain_names_eager_nodes(report):
    (note,) = report(PICKY, "explain --json")["eager"]
    assert (note["op"], note["first_node"]) == ("Compress", "y")
    assert 'Compress "y": its output shape depends on data' in report(PICKY, "explain")
    assert "the gradient comes from the tape" in report(PICKY, "explain --of y")
