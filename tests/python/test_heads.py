"""Which value of a model is trained, and the new heads that go on it."""

import numpy as np
import onnx
import pytest
from learning import cross_entropy, ends, metadata, outputs, predict, softmax, train, weights
from support import check, model, random

X = random(6, 4)
LABELS = np.array([0, 1, 2, 2, 1, 0])
DATA = {"x": X, "y": LABELS}
IDS = np.random.default_rng(0).integers(1, 9, (6, 5))
MASK = (np.arange(5) < np.array([[5], [2], [3], [4], [1], [5]])).astype(np.int64)
TEXTS = {"ids": IDS, "attention_mask": MASK}


def classifier(width, ending="", declared=None, **building):
    return model(
        f"""(float[n,4] x) => ({declared or f"float[n,{width}] scores"}) {{
            a = MatMul(x, inner) h = Tanh(a) scores = Gemm<transB=1>(h, fc.weight, fc.bias) {ending}
        }}""".replace("fc.weight", '"fc.weight"').replace("fc.bias", '"fc.bias"'),
        initializers={
            "inner": random(4, 5),
            "fc.weight": random(width, 5),
            "fc.bias": random(width),
        },
        **building,
    )


def encoder(**building):
    return model(
        """(int64[n,t] ids, int64[n,t] attention_mask) => (float[n,t,7] states) {
            e = Gather(table, ids) m = MatMul(e, w) states = Tanh(m)
        }""",
        initializers={"table": random(9, 4), "w": random(4, 7)},
        **building,
    )


def convolution(ending, declared):
    return model(
        f"(float[n,2,3,3] x) => ({declared} out) {{ c = Conv(x, w) {ending} }}",
        initializers={"w": random(3, 2, 1, 1)},
    )


def table(labels):
    return "a,b,c,d,y\n" + "".join(
        ",".join(map(str, [*row, label])) + "\n" for row, label in zip(X, labels, strict=True)
    )


def test_a_softmax_is_left_out_of_training_and_stays_in_the_file(tmp_path):
    ending = "p = Softmax(scores) q = Identity(p) label = ArgMax<axis=1, keepdims=0>(p)"
    proto = classifier(3, ending, "int64[n] label, float[n,3] q")
    run = train(tmp_path, proto, DATA)
    assert run.losses == pytest.approx([cross_entropy(ends(classifier(3), {"x": X}), LABELS)])
    assert run.model.graph.node == proto.graph.node
    assert metadata(run.model)["labels"] == ["0", "1", "2"]
    rows, _ = predict(tmp_path, proto, {"x": X})
    expected = softmax(ends(classifier(3), {"x": X})).max(1)
    assert [float(row["probability"]) for row in rows] == pytest.approx(expected, abs=1e-4)


def test_a_sigmoid_is_left_out_and_a_column_meets_a_vector(tmp_path):
    y = (LABELS > 0).astype(np.float32)
    proto = classifier(1, "p = Sigmoid(scores)", "float[n,1] p")
    p = ends(proto, {"x": X})[:, 0]
    run = train(tmp_path, proto, {"x": X, "y": y}, loss="bce")
    assert run.losses == pytest.approx([-np.log(np.where(y, p, 1 - p)).mean()], 1e-5)
    run = train(tmp_path, proto, {"x": X, "y": y}, loss="mse")
    assert run.losses == pytest.approx([np.square(p - y).mean()], 1e-5)


def test_classes_on_axis_1_of_a_cube(tmp_path):
    x, y = random(6, 2, 3, 3), np.arange(54).reshape(6, 3, 3) % 3
    proto = convolution("out = Identity(c)", "float[n,3,3,3]")
    expected = cross_entropy(np.moveaxis(ends(proto, {"x": x}), 1, -1), y)
    assert train(tmp_path, proto, {"x": x, "y": y}).losses == pytest.approx([expected], 1e-5)
    proto = convolution("out = GlobalAveragePool(c)", "float[n,3,1,1]")
    expected = cross_entropy(ends(proto, {"x": x})[:, :, 0, 0], LABELS)
    assert train(tmp_path, proto, {"x": x, "y": LABELS}).losses == pytest.approx([expected], 1e-5)


def test_a_last_layer_is_replaced_and_its_outputs_go(tmp_path):
    proto = classifier(50, "top = ArgMax<axis=1>(scores)", "float[n,50] scores, int64[n,1] top")
    run = train(tmp_path, proto, DATA, steps=30, lr=0.5)
    assert 'on "h" in place of the layer "fc"' in run.notes
    assert outputs(run.model) == ["logits"]
    assert run.model.graph.node[:4] == proto.graph.node[:]
    assert run.losses[0] == pytest.approx(np.log(3), abs=0.03)
    assert cross_entropy(check(run.model, {"x": X}, gradients=False)["logits"], LABELS) < 0.5


def test_numbers_fit_a_somewhat_wider_output(tmp_path):
    tuned = train(tmp_path, classifier(5), DATA).model
    assert (outputs(tuned), metadata(tuned)["labels"]) == (["scores"], list("01234"))
    assert outputs(train(tmp_path, classifier(5), DATA, "--head", "new").model) == ["logits"]
    assert outputs(train(tmp_path, classifier(50), DATA, "--head", "keep").model) == ["scores"]
    message = train(tmp_path, classifier(2), DATA, "--head", "keep", status=1)
    assert "has 2 classes, and the data 3" in message


@pytest.mark.parametrize(("opset", "ir"), [(7, 3), (12, 7), (13, 7), (18, 10)])
def test_padding_never_changes_a_prediction(tmp_path, opset, ir):
    proto = encoder(opset=opset)
    proto.ir_version = ir
    if ir < 4:
        proto.graph.input.extend(
            onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims)
            for t in proto.graph.initializer
        )
    tuned = train(tmp_path, proto, TEXTS | {"y": LABELS}, steps=2, lr=1).model
    assert outputs(tuned) == ["logits", "states"]
    got, w = check(tuned, TEXTS, gradients=False), weights(tuned)
    mean = (got["states"] * MASK[..., None]).sum(1) / MASK.sum(1, keepdims=True)
    expected = mean @ w["new_head.weight"] + w["new_head.bias"]
    np.testing.assert_allclose(got["logits"], expected, atol=1e-6)


def test_a_layer_is_replaced_behind_the_choice_of_a_token(tmp_path):
    proto = model(
        """(int64[n,t] ids, int64[n,t] attention_mask) => (float[n,7] scores) {
            e = Gather(table, ids) m = MatMul(e, w) scores = Gather<axis=1>(m, last)
        }""",
        initializers={"table": random(9, 4), "w": random(4, 7), "last": np.int64(-1)},
    )
    run = train(tmp_path, proto, TEXTS | {"y": LABELS})
    assert 'the masked mean of "e" in place of' in run.notes


def test_labels_for_each_token_or_pixel_are_not_pooled(tmp_path):
    tuned = train(tmp_path, encoder(), TEXTS | {"y": IDS % 3}).model
    assert ends(tuned, TEXTS).shape == (6, 5, 3)
    x, y = random(6, 2, 3, 3), np.arange(54).reshape(6, 3, 3) % 5
    proto = convolution("out = Relu(c)", "float[n,3,3,3]")
    tuned = train(tmp_path, proto, {"x": x, "y": y}, lr=1).model
    got, w = check(tuned, {"x": x}, gradients=False), weights(tuned)
    expected = np.einsum("nchw,ck->nkhw", got["out"], w["new_head.weight"])
    np.testing.assert_allclose(got["logits"], expected + w["new_head.bias"][:, None, None], 0, 1e-6)


@pytest.mark.parametrize("loss", ["mse", "bce"])
def test_a_feature_map_is_pooled_by_its_mean(tmp_path, loss):
    x, y = random(6, 2, 3, 3), (random(6, 2) > 0).astype(np.float32)
    proto = convolution("out = Relu(c)", "float[n,3,3,3]")
    tuned = train(tmp_path, proto, {"x": x, "y": y}, loss=loss, lr=1).model
    got, w = check(tuned, {"x": x}, gradients=False), weights(tuned)
    expected = got["out"].mean((2, 3)) @ w["new_head.weight"] + w["new_head.bias"]
    np.testing.assert_allclose(got["logits"], expected, atol=1e-6)


def test_an_embedding_or_a_chosen_value_gets_the_head_on_top(tmp_path):
    proto = classifier(4, "embedding = Identity(scores)", "float[n,4] embedding")
    assert metadata(train(tmp_path, proto, DATA).model)["cotan"]["head"]["on"] == "embedding"
    tuned = train(tmp_path, classifier(3), DATA, "--output", "a").model
    assert metadata(tuned)["cotan"]["head"]["on"] == "a"
    assert 'no value "b"' in train(tmp_path, proto, DATA, "--output", "b", status=1)


def test_names_do_not_clash_and_the_seed_counts(tmp_path):
    ending = 'logits = Identity(scores) "new_head.weight" = Neg(x)'
    proto = classifier(50, ending, "float[n,50] logits")
    tuned = [train(tmp_path, proto, DATA, "--seed", seed).model for seed in "112"]
    assert outputs(tuned[0]) == ["new_logits"]
    first, again, other = (weights(each)["new_head2.weight"] for each in tuned)
    assert (first == again).all()
    assert (first != other).all()


def test_tuning_again_keeps_or_replaces_the_head(tmp_path):
    first = train(tmp_path, classifier(50), table("abccba"), lr=1).model
    same = train(tmp_path, first, table("abccba"))
    assert same.losses == pytest.approx([cross_entropy(ends(first, {"x": X}), LABELS)], 1e-5)
    for labels in ("xyzzyx", "pqpqpq"):
        other = train(tmp_path, first, table(labels))
        assert "in place of the earlier one" in other.notes
        assert other.model.graph.node == first.graph.node
        assert weights(other.model).keys() == weights(first).keys()
        assert metadata(other.model)["labels"] == sorted(set(labels))
        assert ends(other.model, {"x": X}).shape == (6, len(set(labels)))
    amounts = train(tmp_path, first, table(X[:, 0]), loss="mse").model
    assert "labels" not in metadata(amounts)


def test_nothing_is_broadcast(tmp_path):
    data = {"x": X, "y": random(6, 3)}
    message = train(tmp_path, classifier(1), data, "--head", "keep", loss="mse", status=1)
    assert "does not fit the target" in message


@pytest.mark.parametrize("dtype", ["float", "double"])
def test_a_model_of_one_layer(tmp_path, dtype):
    x = X.astype(np.float32 if dtype == "float" else np.float64)
    proto = model(
        f"({dtype}[n,4] x) => ({dtype}[n,2] y) {{ y = MatMul(x, w) }}",
        initializers={"w": random(4, 2, dtype=x.dtype)},
    )
    tuned = train(tmp_path, proto, {"x": x, "y": LABELS}).model
    assert check(tuned, {"x": x}, gradients=False)["logits"].dtype == x.dtype


def test_weights_in_functions_and_branches_stay_with_a_head(tmp_path):
    proto = model(
        """(float[n,4] x) => (float[n,5] embedding) {
            a = local.layer(x, w) b = local.layer(a, w) yes = Constant<value = bool {1}>()
            embedding = If(yes) <
                then_branch = one () => (float[n,5] p) <float[1,5] k = {1, 2, 3, 4, 6}> {
                    m = MatMul(b, v) p = Mul(m, k)
                },
                else_branch = other () => (float[n,5] q) { q = MatMul(a, v) }>
        }
        <domain: "local", opset_import: ["": 18]> layer(i, w) => (o) {
            m = MatMul(i, w) c = Constant<value = float[4] {1, 2, 3, 5}>() s = Div(m, c) o = Tanh(s)
        }""",
        initializers={"w": random(4, 4), "v": random(4, 5)},
        opsets={"local": 1},
    )
    longer, run = (train(tmp_path, proto, DATA, steps=n) for n in (3, 2))
    expected = cross_entropy(ends(run.model, {"x": X}), LABELS)
    assert longer.losses[2] == pytest.approx(expected, 1e-5)
    assert run.model.graph.node[3] != proto.graph.node[3]
