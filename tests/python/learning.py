"""Tunes small models with the command, and looks at the results."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import onnx
import support


def weights(proto):
    return {t.name: onnx.numpy_helper.to_array(t) for t in proto.graph.initializer}


def metadata(proto):
    return {entry.key: json.loads(entry.value) for entry in proto.metadata_props}


def outputs(proto):
    return [each.name for each in proto.graph.output]


def ends(proto, inputs):
    """The first output, by ONNX Runtime."""
    return support.onnx_runtime(proto, inputs)[0]


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def cross_entropy(logits, labels):
    return -np.log(np.take_along_axis(softmax(logits), labels[..., None], -1)).mean()


def _arguments(folder, proto, data):
    onnx.save(proto, folder / "model.onnx")
    if isinstance(data, dict):
        return [folder / "model.onnx", "--data", support.save(folder / "data.npz", data)]
    (folder / "data.csv").write_text(data)
    return [folder / "model.onnx", "--data", folder / "data.csv"]


def train(folder, proto, data, *flags, loss="cross-entropy", steps=1, lr=0.1, status=0):
    """Plain SGD on whole batches. `data` is arrays or a table, whose target is "y"."""
    out = folder / "tuned.onnx"
    flags += ("--loss", loss, "--steps", str(steps), "--lr", str(lr), "--optimizer", "sgd")
    flags += ("--target", "y", "--no-shuffle", "--json", "--out", out)
    done = support.cotan("train", *_arguments(folder, proto, data), *flags, status=status)
    if status:
        return done.stderr
    tuned = onnx.load(out)
    onnx.checker.check_model(tuned, full_check=True)
    losses = [json.loads(line)["loss"] for line in done.stdout.splitlines()]
    return SimpleNamespace(model=tuned, losses=losses, notes=done.stderr)


def predict(folder, proto, data, *flags):
    """The rows of the file, and the notes."""
    out = folder / "predictions.csv"
    done = support.cotan("predict", *_arguments(folder, proto, data), *flags, "--out", out)
    with out.open() as file:
        return list(csv.DictReader(file)), done.stderr
