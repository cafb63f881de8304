"""What every model is held to. Each check takes a file, and a folder for its own files."""

import json

import numpy as np
import onnxruntime
import torch
from correspondence import pull_back
from support import cotan, load, random, save


def onnx_runtime(path, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def call(command, path, inputs, folder, *flags):
    arrays = save(folder / "in.npz", inputs)
    cotan(command, path, "--inputs", arrays, "--out", folder / "out.npz", *flags)
    return load(folder / "out.npz")


def explain(path, inputs, folder, *flags):
    arrays = save(folder / "in.npz", inputs)
    return json.loads(cotan("explain", path, "--inputs", arrays, "--json", *flags).stdout)


def assert_close(name, got, expected, tolerance, floor=0):
    """Rounding goes by the largest elements of an array, not by each."""
    assert got.shape == expected.shape, name
    error, size = np.abs(got - expected).max(initial=0), np.abs(expected).max(initial=0)
    assert error <= tolerance * size + floor, f"{name} is off by {error:.3g} in {size:.3g}"


def check_outputs(path, inputs, folder):
    expected = onnx_runtime(path, inputs)
    outputs = call("run", path, inputs, folder)
    assert sorted(outputs) == sorted(expected)
    for name, array in expected.items():
        assert_close(name, outputs[name], array, 2e-5)
    return outputs


def gradients_of_both(model, module, path, folder):
    """Each element of the output has a random weight, since a norm would flatten a plain sum."""
    output = module(*map(torch.from_numpy, model.inputs.values()))
    weights = random(*output.shape)
    output.backward(torch.from_numpy(weights))
    cotangents = save(folder / "cotangents.npz", {model.output: weights})
    flags = ("--of", model.output, "--cotangents", cotangents)
    expected = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
    return call("grad", path, model.inputs, folder, *flags), expected


def check_gradients(model, path, folder, lost=()):
    """Each parameter that PyTorch gives a gradient must get that gradient, and no other may.

    `lost` names those that the exporter has left out of the file.
    """
    module = model.module()
    gradients, expected = gradients_of_both(model, module, path, folder)
    pulled = {name: g for name, g in pull_back(module, path, gradients).items() if g is not None}
    unmatched = pulled.keys() ^ expected.keys()
    assert unmatched == set(lost), f"only one side has {unmatched}"
    # A softmax ignores the bias of attention's keys, so that its gradient is only rounding.
    floor = 1e-5 * np.median([g.abs().max() for g in expected.values()])
    for name, g in pulled.items():
        assert_close(name, g.numpy(), expected[name].numpy(), 3e-4, floor)


def check_fused(path, inputs, folder, expected):
    report = explain(path, inputs, folder)
    assert report["fused_operators"] == expected
    assert not report["eager"]
