"""The same models as other tools leave them, and as Cotan writes them back."""

import json

import numpy as np
import onnx
import pytest
import torch
import transformers
from architectures import ARCHITECTURES
from checks import (
    assert_close,
    call,
    check_fused,
    check_gradients,
    check_outputs,
    gradients_of_both,
    onnx_runtime,
)
from correspondence import stored_values
from exports import EXPORTERS, cached, exported, published
from onnxruntime.transformers.optimizer import optimize_model
from support import cotan, random, save
from zoo import MODELS, Model, texts

MINILM, GPT2 = MODELS["minilm"], MODELS["distilgpt2"]
LAYERS, HEADS, DEPTH = 6, 12, 64
CACHE = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = GPT2.module().model

    def forward(self, ids, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def with_cache(batch, tokens, past):
    inputs = texts(batch, past + tokens)
    inputs["input_ids"] = inputs["input_ids"][:, past:]
    shape = (batch, HEADS, past, DEPTH)
    return inputs | {f"past_key_values.{n}": random(*shape, seed=i) for i, n in enumerate(CACHE)}


def write_decoder(path):
    example = with_cache(2, 4, 5)
    axes = {name: {0: "batch", 2: "past"} for name in example}
    axes |= {"input_ids": {0: "batch", 1: "tokens"}, "attention_mask": {0: "batch", 1: "all"}}
    torch.onnx.export(
        Decoder().eval(),
        tuple(map(torch.from_numpy, example.values())),
        path,
        input_names=list(example),
        output_names=["logits", *(f"present.{name}" for name in CACHE)],
        dynamic_axes=axes,
        dynamo=False,
    )


@pytest.mark.parametrize("past", [0, 7])
def test_a_decoder_runs_with_its_cache(past, tmp_path):
    check_outputs(cached("distilgpt2-cache", write_decoder), with_cache(3, 9, past), tmp_path)


def test_a_decoder_trains_without_its_cache(tmp_path):
    check_gradients(GPT2, cached("distilgpt2-cache", write_decoder), tmp_path)


def test_the_transformer_optimisers_operators_run_and_train(tmp_path):
    def write(path):
        optimize_model(str(published()), "bert", 12, 384, opt_level=0).save_model_to_file(str(path))

    path = cached("minilm-optimized", write)
    fused = {node.op_type for node in onnx.load(path).graph.node if node.domain == "com.microsoft"}
    assert {"Attention", "SkipLayerNormalization", "BiasGelu"} <= fused
    check_outputs(path, MINILM.inputs, tmp_path)
    check_fused(path, MINILM.inputs, tmp_path, MINILM.fused)
    check_gradients(MINILM, path, tmp_path)


def test_a_quantised_model_runs_and_says_what_it_is(tmp_path):
    path = published("model_quantized.onnx")
    # A sum that rounds the other way moves a byte, and later layers spread that. So the measure is
    # how far quantisation itself moves the outputs.
    theirs, exact = (onnx_runtime(p, MINILM.inputs)[MINILM.output] for p in (path, published()))
    ours = call("run", path, MINILM.inputs, tmp_path)[MINILM.output]
    assert np.linalg.norm(ours - theirs) < 0.5 * np.linalg.norm(exact - theirs)
    report = json.loads(cotan("inspect", path, "--json").stdout)
    assert report["quantized"]
    vectors = [name for name, p in MINILM.module().model.named_parameters() if p.ndim == 1]
    assert {w["name"] for w in report["trainable"]} == set(vectors) - {"pooler.dense.bias"}


def fresh(name):
    """With the equal weights of a model that has not been trained."""
    return Model(**vars(ARCHITECTURES[name]))


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", ["bert-sdpa", "llama-sdpa"])
def test_a_fresh_models_equal_weights_each_get_their_own_gradient(name, exporter, tmp_path):
    check_gradients(fresh(name), exported(f"{name}-fresh", fresh(name), exporter), tmp_path)


def test_a_merged_bias_that_cross_attention_splits(tmp_path):
    inputs = {"source": random(2, 3, 8), "target": random(2, 4, 8)}
    sizes = {"d_model": 8, "nhead": 2, "num_encoder_layers": 1, "num_decoder_layers": 1}
    model = Model(lambda: torch.nn.Transformer(**sizes, batch_first=True), "y", inputs, inputs, {})
    path = exported("transformer-fresh", model, "dynamo")
    got, expected = gradients_of_both(model, model.module(), path, tmp_path)
    for layer in ("encoder.layers.0.self_attn", "decoder.layers.0.multihead_attn"):
        name = f"{layer}.in_proj_bias"
        assert_close(name, got[name], expected[name].numpy(), 1e-4)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize(
    ("name", "model"), [("distilgpt2", GPT2), ("bert-sdpa-fresh", fresh("bert-sdpa"))]
)
def test_onnx_runtime_loads_a_model_after_a_step_of_descent(name, model, exporter, tmp_path):
    path, tuned = exported(name, model, exporter), tmp_path / "tuned.onnx"
    module = model.module()
    gradients = call("grad", path, model.inputs, tmp_path, "--of", model.output)
    rate = 0.01 / max(float(np.abs(g).max()) for g in gradients.values())
    values = dict(module.state_dict()) | stored_values(path)
    weights = {name: np.asarray(values[name]) - rate * g for name, g in gradients.items()}
    cotan("write", path, "--weights", save(tmp_path / "weights.npz", weights), "--out", tuned)

    inputs = tuple(map(torch.from_numpy, model.inputs.values()))
    before = module(*inputs)
    before.sum().backward()
    torch.optim.SGD(module.parameters(), rate).step()
    after = module(*inputs).detach().numpy()
    change = np.abs(after - before.detach().numpy()).max()
    got = check_outputs(tuned, model.inputs, tmp_path)[model.output]
    assert_close("the output", got, after, 0, floor=0.01 * change)
