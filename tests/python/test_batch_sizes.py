"""Models that were exported for a fixed number of rows."""

import numpy as np
import pytest
from learning import cross_entropy, ends, predict, train
from safetensors.numpy import load_file
from support import model, random

X = random(7, 4, 6)
LABELS = np.arange(7) % 3
SLOW = "which is slower"
WEIGHTS = {
    "w": random(6, 6),
    "v": random(6, 3),
    "token": random(1, 1, 6),
    "wi": random(1, 24, 6),
    "wh": random(1, 24, 6, seed=1),
    "n": np.abs(random(4)),
    "half": np.float32(0.5),
    "yes": np.True_,
}
# Each takes x [1,4,6] to h [1,6].
BODIES = {
    "tokens merged with the rows": """
        a = Reshape(x, {4,6}) b = Gemm(a, w) c = Reshape(b, {1,-1,6})
        h = ReduceMax<keepdims=0>(c, {1})""",
    "heads merged with the rows": """
        a = Reshape(x, {1,4,2,3}) b = Transpose<perm=[0,2,1,3]>(a) q = Reshape(b, {2,4,3})
        k = Transpose<perm=[0,2,1]>(q) s = MatMul(k, q) m = ReduceMean<keepdims=0>(s, {1})
        h = Reshape(m, {1,6})""",
    "tokens first": """
        a = Transpose<perm=[1,0,2]>(x) b = Reshape(a, {4,6}) c = Gemm(b, w) d = Reshape(c, {4,1,6})
        e = Reshape(d, {4,2,3}) f = Softmax(e) g = Reshape(f, {4,1,6})
        h = ReduceMax<keepdims=0>(g, {0})""",
    "a class token": """
        t = Expand(token, {1,1,6}) a = Concat<axis=1>(t, x) b = MatMul(a, w)
        h = ReduceMean<keepdims=0>(b, {1})""",
    "a first state": """
        a = Transpose<perm=[1,0,2]>(x) z = ConstantOfShape({1,1,6})
        o, last = LSTM<hidden_size=6>(a, wi, wh, "", "", z, z) h = Reshape(last, {1,6})""",
    "sizes of an image": """
        a = Unsqueeze(x, {1}) b = Resize(a, "", "", {1,1,2,3}) h = Reshape(b, {1,6})""",
    "row 0 by its number": """
        a = Gather(x, {0}) s = Shape(a) b = Reshape(a, s) c = Squeeze(b) d = MatMul(c, w)
        h = ReduceMean(d, {0})""",
}


def graph(body, rows="1", inputs=""):
    """Numbers in braces are a constant."""
    constants = {}
    while "{" in body:
        numbers = body[body.index("{") + 1 : body.index("}")]
        name = f"c{len(constants)}"
        constants[name] = np.array(numbers.split(","), np.int64)
        body = body.replace(f"{{{numbers}}}", name, 1)
    return model(
        f"(float[{rows},4,6] x{inputs}) => (float[{rows},3] out) {{ {body} out = MatMul(h, v) }}",
        initializers=constants | WEIGHTS,
    )


def row_by_row(proto, **inputs):
    rows = [{name: x[i : i + 1] for name, x in inputs.items()} for i in range(len(X))]
    return np.concatenate([ends(proto, row) for row in rows])


def check_losses(folder, proto, **inputs):
    """Two steps, of which the second shows the first one's gradient."""
    run = train(folder, proto, inputs | {"y": LABELS}, steps=2, lr=1e-3)
    once = train(folder, proto, inputs | {"y": LABELS}, "--batch=1", "--accumulate=7", lr=1e-3)
    expected = [cross_entropy(row_by_row(each, **inputs), LABELS) for each in (proto, once.model)]
    assert run.losses == pytest.approx(expected, 2e-5)
    assert run.model.graph.input == proto.graph.input
    assert run.model.graph.node == proto.graph.node
    return run.notes


@pytest.mark.parametrize("name", BODIES)
def test_a_batch_of_1_takes_any_number(tmp_path, name):
    assert SLOW not in check_losses(tmp_path, graph(BODIES[name]), x=X)


def test_a_1_may_be_baked_into_a_dynamic_batch(tmp_path):
    assert SLOW not in check_losses(tmp_path, graph(BODIES["tokens first"], "n"), x=X)


def test_equal_masks_in_the_sample_hide_nothing(tmp_path):
    mask = np.ones((7, 4, 1), np.float32) * np.ones(6, np.float32)
    mask[-1, 2:] = 0
    body = "m = Gather(mask, {0}) a = Mul(x, m) h = ReduceSum<keepdims=0>(a, {1})"
    assert SLOW not in check_losses(
        tmp_path, graph(body, "n", ", float[n,4,6] mask"), x=X, mask=mask
    )


def test_a_batch_of_3_is_filled_up(tmp_path):
    body = "a = Transpose<perm=[1,0,2]>(x) b = Reshape(a, {12,6}) c = Gemm(b, w)"
    proto = graph(body + " d = Reshape(c, {4,3,6}) h = ReduceMax<keepdims=0>(d, {0})", "3")
    run = train(tmp_path, proto, {"x": X, "y": LABELS})
    logits = (X @ WEIGHTS["w"]).max(1) @ WEIGHTS["v"]
    assert run.losses == pytest.approx([cross_entropy(logits, LABELS)], 1e-5)
    assert SLOW not in run.notes


def test_rows_go_one_by_one_where_nothing_else_is_right(tmp_path):
    body = "a = Reshape(x, {4,6}) b = Transpose(a) c = Gemm(w, b) d = Gemm<transA=1>(b, w)"
    body += " e = Gemm(c, d) f = Gemm(w, w, e) h = ReduceMean(f, {0})"
    notes = check_losses(tmp_path, graph(body), x=X / 4)
    assert "the model 1 at a time" in notes


def test_shapes_that_depend_on_data_train_on_the_tape(tmp_path):
    body = "a = Reshape(x, {4,6}) s = ReduceSum<keepdims=0>(a, {1}) z = Sub(s, s) k = Greater(s, z)"
    body += " c = Compress<axis=0>(a, k) h = ReduceSum(c, {0})"
    check_losses(tmp_path, graph(body), x=X)


@pytest.mark.parametrize("rows", ["1", "n"])
def test_dropout_and_batch_statistics_are_no_faults(tmp_path, rows):
    body = """d = Dropout(x, half, yes) b, m, s = BatchNormalization<training_mode=1>(d, n, n, n, n)
        h = ReduceMax<keepdims=0>(b, {1})"""
    folder = tmp_path / "checkpoint"
    run = train(tmp_path, graph(body, rows), {"x": X, "y": LABELS}, "--checkpoint", folder, steps=2)
    assert SLOW not in run.notes
    saved = load_file(folder / "checkpoint.safetensors")
    assert [n for name, n in saved.items() if name.endswith("draws")] == [2]


def test_predictions_are_those_of_single_rows(tmp_path):
    proto = graph(BODIES["heads merged with the rows"])
    rows, notes = predict(tmp_path, proto, {"x": X}, "--batch", "5")
    got = [[float(cell) for cell in row.values()] for row in rows]
    np.testing.assert_allclose(got, row_by_row(proto, x=X), 1e-4, 1e-5)
    assert SLOW not in notes
