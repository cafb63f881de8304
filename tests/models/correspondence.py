"""Relates a file's weights to PyTorch's parameters.

Exporters rename, transpose, split and fold them. Each such form is computed here from the
parameters, and found in the file by its value. The chain rule then takes the file's gradients back.
"""

import itertools
import math
from collections import defaultdict

import numpy as np
import onnx
import torch
from torch import nn


def folded(conv, norm):
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    bias = 0 if conv.bias is None else conv.bias
    return conv.weight * scale[:, None, None, None], (bias - norm.running_mean) * scale + norm.bias


def stacked(lstm, layer):
    """ONNX has the gates in the order input, output, forget, cell."""

    def gates(kind):
        ends = ("", "_reverse")[: 1 + lstm.bidirectional]
        parts = [getattr(lstm, f"{kind}_l{layer}{end}").chunk(4) for end in ends]
        return torch.stack([torch.cat([i, o, f, c]) for i, f, c, o in parts])

    biases = torch.cat([gates("bias_ih"), gates("bias_hh")], 1)
    return gates("weight_ih"), gates("weight_hh"), biases


def spread(table, index):
    """Swin looks up a bias for each pair of positions."""
    side = math.isqrt(index.numel())
    return table[index.flatten()].T.reshape(-1, side, side)


def forms_of(module):
    for parameter in module.parameters():
        yield parameter
        if parameter.ndim == 2:
            yield parameter.T
    for layer, following in itertools.pairwise([*module.modules(), None]):
        if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            yield from folded(layer, following)
        # ONNX Runtime's optimiser joins the three projections of attention.
        if hasattr(layer, "query"):
            yield torch.cat([layer.query.weight, layer.key.weight, layer.value.weight]).T
            yield torch.cat([layer.query.bias, layer.key.bias, layer.value.bias])
        if hasattr(layer, "relative_position_bias_table"):
            yield spread(layer.relative_position_bias_table, layer.relative_position_index)
        if isinstance(layer, nn.LSTM):
            for i in range(layer.num_layers):
                yield from stacked(layer, i)


def stored_values(path):
    graph = onnx.load(path).graph
    values = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in values:
            values[node.output[0]] = values[node.input[0]]
    return values


def is_equal(form, value):
    """A folded weight was rounded in another order. Axes of size 1 may have been added."""
    form, value = form.detach().numpy().squeeze(), value.squeeze()
    corner = (slice(4),) * value.ndim
    return form.shape == value.shape and all(
        np.allclose(form[part], value[part], 1e-5, 1e-6) for part in (corner, ...)
    )


def match(module, path, names):
    """The form of each of these weights. No two may have the same, as untied copies would."""
    by_size = defaultdict(list)
    for form in forms_of(module):
        by_size[form.numel()].append(form)
    parameters, values = dict(module.named_parameters(remove_duplicate=False)), stored_values(path)
    forms = {}
    for name in names:
        # The name decides between equal ones. It is all that is left of one that was merged.
        value = values[name] if name in values else parameters[name].detach().numpy()
        named = [parameters[name]] if name in parameters else []
        found = next((f for f in named + by_size[value.size] if is_equal(f, value)), None)
        assert found is not None, f"{name} is trainable, but comes from no parameter"
        assert found.requires_grad, f"{name} is trainable, but PyTorch has it frozen"
        forms[name] = found
    owners = [id(form._base if form._base is not None else form) for form in forms.values()]
    assert len(set(owners)) == len(owners), "one parameter is trained as two"
    return forms


def pull_back(module, path, gradients):
    """The gradients for PyTorch's parameters that the file's imply. None for one that it lacks."""
    forms = match(module, path, gradients)
    given = [torch.from_numpy(gradients[name]).reshape(form.shape) for name, form in forms.items()]
    trained = [(name, p) for name, p in module.named_parameters() if p.requires_grad]
    names, parameters = zip(*trained, strict=True)
    pulled = torch.autograd.grad(list(forms.values()), parameters, given, allow_unused=True)
    return dict(zip(names, pulled, strict=True))
