"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from nodes import arrays, check_nodes, randoms, refuse_node, run_nodes
from support import assert_same

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def operands(op, directions, steps=4, dtype=np.float32):
    """For 3 samples with 5 inputs, and a hidden size of 2."""
    width = 2 * GATES[op]
    weights = {"w": (width, 5), "r": (width, 2), "b": (2 * width,), "p": (6,)}
    shapes = weights | {"h": (3, 2), "c": (3, 2)}
    each = {name: (directions, *shape) for name, shape in shapes.items()}
    return randoms(dtype, x=(steps, 3, 5), **each) | arrays(np.int32, lengths=[4, 0, 2])


def layers(op, *variants):
    """A node for each pair of further attributes and inputs, with all its outputs."""
    outputs = ["y", "last", "memory"] if op == "LSTM" else ["y", "last"]
    return "\n".join(
        f"{', '.join(f'{name}{i}' for name in outputs)} = "
        f"{op}<hidden_size = 2{attributes}>(x, w, r{inputs})"
        for i, (attributes, inputs) in enumerate(variants)
    )


def test_rnn():
    both = ', direction = "bidirectional"'
    numbers = ", activation_alpha = [0.3, 0.7], activation_beta = [0.5, 0.5]"
    nodes = layers(
        "RNN",
        (both, ", b, lengths, h"),
        (both + ', clip = 1.5, activations = ["LeakyRelu", "Elu"]' + numbers, ""),
    )
    check_nodes(nodes, operands("RNN", 2), 7)


def test_gru():
    both = ', direction = "bidirectional"'
    activations = """, activations = ["HardSigmoid", "Softsign", "Sigmoid", "ScaledTanh"],
        activation_alpha = [0.3, 0.7], activation_beta = [0.4, 1.5]"""
    nodes = layers(
        "GRU",
        (both, ", b, lengths, h"),
        (both + ", linear_before_reset = 1, clip = 1.5", ', b, "", h'),
        (both + ", linear_before_reset = 1" + activations, ""),
    )
    check_nodes(nodes, operands("GRU", 2), 14)


def test_lstm():
    activations = """, activations = ["Sigmoid", "ThresholdedRelu", "Affine"],
        activation_alpha = [0.3, 0.7], activation_beta = [0.4]"""
    nodes = layers(
        "LSTM",
        (', direction = "reverse"', ", b, lengths, h, c, p"),
        (", input_forget = 1, clip = 0.75", ', b, "", "", c, p'),
        (activations, ""),
    )
    check_nodes(nodes, operands("LSTM", 1), 22)


def test_batch_first_is_the_same_layer():
    """ONNX Runtime lacks that layout."""
    inputs = operands("LSTM", 2)
    variant = (', direction = "bidirectional"', ", b, lengths, h, c")
    usual = check_nodes(layers("LSTM", variant), inputs, gradients=False)
    swapped = inputs | {name: inputs[name].swapaxes(0, 1) for name in "xhc"}
    got = run_nodes(layers("LSTM", (variant[0] + ", layout = 1", variant[1])), swapped)
    assert_same(got, {name: np.moveaxis(y, -2, 0) for name, y in usual.items()})


def test_no_steps():
    inputs = operands("GRU", 1, steps=0)
    for mode in ([], ["--eager"]):
        got = run_nodes(layers("GRU", ("", ', b, "", h')), inputs, *mode)
        assert_same(got, {"y0": np.zeros((0, 1, 3, 2), np.float32), "last0": inputs["h"]})


def test_halves():
    nodes = layers("LSTM", ("", ', b, "", h, c'))
    check_nodes(nodes, operands("LSTM", 1, dtype=np.float16), gradients=False)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("GRU<hidden_size = 4611686018427387904>(x, w, r)", "hidden_size is"),
        ('GRU<direction = "bidirectional">(x, w, r)', "W must have the shape [2,6,5]"),
        ('GRU<activations = ["Tanh"]>(x, w, r)', "it needs 2 activations, but has 1"),
        ('GRU(x, w, r, b, "", p)', "initial_h must have the shape [1,3,2]"),
        ("GRU(b, w, r)", "X"),
    ],
)
def test_refusals(node, phrase):
    refuse_node(node, operands("GRU", 1), phrase)
