"""Ten steps of training on each pretrained model."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from exports import exported, published
from support import cotan, load, save
from test_pretrained import FILES, LOST
from torch import nn
from tuning import Pooled, descend, fold_norms, train
from zoo import MODELS

RATE = 1e-5
LABELS = {"minilm": [2, 0, 1], "distilbert": [1, 0, 1], "resnet18": [3, 500, 999], "vit": [7, 300]}


def new_head(original, tuned):
    known = {each.name for each in onnx.load(original).graph.initializer}
    added = [each for each in onnx.load(tuned).graph.initializer if each.name not in known]
    arrays = {a.shape: a for a in map(onnx.numpy_helper.to_array, added)}
    weight = arrays[384, 3].T if (384, 3) in arrays else arrays[3, 384]
    head = nn.Linear(384, 3)
    head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(arrays[3,])})
    return head


@pytest.mark.parametrize(("name", "exporter"), FILES)
def test_ten_steps_give_the_losses_of_pytorch(name, exporter, tmp_path):
    model, out = MODELS[name], tmp_path / "tuned.onnx"
    path = exported(name, model, exporter) if exporter else published()
    inputs = model.example if name == "vit" else model.inputs
    body, head = fold_norms(model.module()), nn.Identity()
    for lost in LOST.get(path.parent.name, ()):
        body.get_parameter(lost).requires_grad_(False)

    if name == "distilgpt2":
        labels = np.where(inputs["attention_mask"], inputs["input_ids"], -100)
        data, task = save(tmp_path / "data.npz", inputs), "--target input_ids --loss causal-lm"
        labels = np.pad(labels[:, 1:], [(0, 0), (0, 1)], constant_values=-100)
    else:
        labels = np.array(LABELS[name])
        data = save(tmp_path / "data.npz", inputs | {"y": labels})
        task = "--target y --loss cross-entropy" + " --head keep" * (name != "minilm")
    if name == "minilm":
        train(path, data, out, f"{task} --lr 0 --steps 1")
        body, head = Pooled(body), new_head(path, out)

    # Where there are three rows, every other batch is a short one.
    steps = train(path, data, out, f"{task} --lr {RATE} --steps 10 --batch 2 --no-shuffle")
    batches = [
        ([torch.tensor(x[i : i + 2]) for x in inputs.values()], torch.tensor(labels[i : i + 2]))
        for i in range(0, len(labels), 2)
    ]
    expected = descend(body, head, itertools.cycle(batches), [RATE] * 10)
    assert expected[8] < 0.99 * expected[0]
    np.testing.assert_allclose([step["loss"] for step in steps], expected, 1e-3)

    session = onnxruntime.InferenceSession(out)
    cotan("run", out, "--inputs", save(tmp_path / "in.npz", inputs), "--out", tmp_path / "y.npz")
    got = load(tmp_path / "y.npz")
    for port, want in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(got[port.name], want, 0, 1e-4 * np.abs(want).max())
