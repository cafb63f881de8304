"""Freezing, halves, quantised weights and LoRA."""

import json

import numpy as np
import onnx
import pytest
from learning import cross_entropy, ends, softmax, train, weights
from safetensors.numpy import load_file
from support import check, model, random

IDS = np.arange(6)
LABELS = np.array([0, 1, 2, 2, 1, 0])
DATA = {"ids": IDS, "y": LABELS}
WEIGHTS = {
    "embed.weight": random(6, 4),
    "onnx::MatMul_1": random(4, 5),
    "up.weight": random(7, 5),
    "val_2": random(7, 5, seed=1),
    "down.bias": random(5),
    "fc.weight": random(3, 5),
}


def network(dtype="float"):
    kind = np.float32 if dtype == "float" else np.float16
    return model(
        f"""(int64[n] ids) => ({dtype}[n,3] scores) {{
            e = Gather("embed.weight", ids)
            ["/blocks/blocks.0/query/MatMul"] q = MatMul(e, "onnx::MatMul_1")
            u = Gemm<transB=1, alpha=0.5>(q, "up.weight") t = Tanh(u)
            d = MatMul(t, val_2) h = Add("down.bias", d)
            scores = Gemm<transB=1>(h, "fc.weight")
        }}""",
        initializers={name: w.astype(kind) for name, w in WEIGHTS.items()},
    )


def changed(tuned, before=WEIGHTS):
    now = weights(tuned)
    return {name for name, w in before.items() if (now[name] != w).any()}


def test_freezing_goes_by_modules_too(tmp_path):
    tuned = train(tmp_path, network(), DATA, "--freeze", "blocks.0.*|down.*|embed*").model
    assert changed(tuned) == {"up.weight", "fc.weight"}
    assert "matches no weight" in train(tmp_path, network(), DATA, "--freeze", "x*", status=1)
    assert "nothing to train" in train(tmp_path, network(), DATA, "--freeze", "*", status=1)
    run = train(tmp_path, network(), DATA, "--freeze", "*", "--head", "new", steps=2, lr=0.01)
    assert not changed(run.model)
    assert run.losses[1] < run.losses[0]


@pytest.mark.parametrize("flags", [(), ("--head", "new")])
def test_halves_train_in_f32(tmp_path, flags):
    halves = network("float16")
    wide = network()
    for t, (name, w) in zip(wide.graph.initializer, weights(halves).items(), strict=True):
        t.CopyFrom(onnx.numpy_helper.from_array(w.astype(np.float32), name))
    run, expected = (train(tmp_path, each, DATA, *flags, steps=3) for each in (halves, wide))
    assert run.losses == pytest.approx(expected.losses, 1e-6)
    for name in WEIGHTS:
        got, want = weights(run.model)[name], weights(expected.model)[name]
        np.testing.assert_array_equal(got, want.astype(np.float16), strict=True)
    check(run.model, {"ids": IDS}, gradients=False, rtol=2e-2, atol=2e-2)


def test_bfloat16_is_written_back(tmp_path):
    kind = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    before = {"table": random(6, 3).astype(kind)}
    graph = "(int64[n] ids) => (bfloat16[n,3] scores) { scores = Gather(table, ids) }"
    tuned = train(tmp_path, model(graph, initializers=before), DATA, lr=6).model
    table = before["table"].astype(np.float32)
    expected = table - softmax(table) + np.eye(3)[LABELS]
    np.testing.assert_array_equal(weights(tuned)["table"], expected.astype(kind), strict=True)


def test_a_new_head_trains_on_quantised_weights(tmp_path):
    before = {"q": (random(6, 9) * 40).astype(np.int8), "s": np.float32(0.02), "b": random(9)}
    proto = model(
        """(int64[n] ids) => (float[n,9] embedding) {
            table = DequantizeLinear(q, s) e = Gather(table, ids) embedding = Add(e, b)
        }""",
        initializers=before,
    )
    run = train(tmp_path, proto, DATA, steps=20)
    assert "quantised" in run.notes
    assert not changed(run.model, before)
    assert cross_entropy(ends(run.model, {"ids": IDS}), LABELS) < 0.8


def test_lora_is_merged_and_saved_as_peft_does(tmp_path):
    flags = ["--lora", "2", "--lora-alpha", "3"]
    longer = train(tmp_path, network(), DATA, *flags, steps=4, lr=0.05)
    tuned = train(
        tmp_path, network(), DATA, *flags, "--lora-out", tmp_path / "out", steps=3, lr=0.05
    ).model
    expected = [cross_entropy(ends(each, {"ids": IDS}), LABELS) for each in (network(), tuned)]
    assert longer.losses[::3] == pytest.approx(expected, 1e-4)
    assert weights(tuned).keys() == WEIGHTS.keys()
    assert changed(tuned) == {"onnx::MatMul_1", "up.weight", "val_2", "fc.weight"}

    saved = load_file(tmp_path / "out/adapter_model.safetensors")
    saved = {name.removeprefix("base_model.model."): x for name, x in saved.items()}
    modules = {"blocks.0.query": "onnx::MatMul_1", "up": "up.weight", "down": "val_2"}
    for module, name in modules.items():
        update = 1.5 * saved.pop(f"{module}.lora_B.weight") @ saved.pop(f"{module}.lora_A.weight")
        got = weights(tuned)[name] - WEIGHTS[name]
        np.testing.assert_allclose(got if module == "up" else got.T, update, atol=1e-6)
    np.testing.assert_array_equal(saved.pop("fc.weight"), weights(tuned)["fc.weight"])
    assert not saved.pop("fc.bias").any()
    assert not saved
    config = json.loads((tmp_path / "out/adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], config["modules_to_save"]) == (2, 3, ["fc"])
    assert sorted(config["target_modules"]) == sorted(modules)


def test_lora_targets(tmp_path):
    tuned = train(tmp_path, network(), DATA, "--lora=1", "--lora-targets=query|val_*").model
    assert changed(tuned) == {"onnx::MatMul_1", "val_2", "fc.weight"}
    message = train(tmp_path, network(), DATA, "--lora=1", "--lora-targets=embed", status=1)
    assert "those are blocks.0.query, up, down" in message


def test_lora_leaves_a_matrix_that_is_an_embedding_too(tmp_path):
    before = {"table": random(6, 4), "w": random(4, 4), "v": random(6, 3)}
    proto = model(
        """(int64[n] ids) => (float[n,3] scores) {
            e = Gather(table, ids) a = MatMul(e, w) b = MatMul(a, w) t = Transpose(table)
            c = MatMul(b, t) scores = MatMul(c, v)
        }""",
        initializers=before,
    )
    longer, run = (train(tmp_path, proto, DATA, "--lora=2", steps=n, lr=1e-3) for n in (3, 2))
    assert changed(run.model, before) == {"w", "v"}
    expected = cross_entropy(ends(run.model, {"ids": IDS}), LABELS)
    assert longer.losses[2] == pytest.approx(expected, 1e-4)
