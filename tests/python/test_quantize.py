"""Quantisation, and products of quantised tensors."""

import numpy as np
import pytest
from nodes import check_nodes, expect_nodes, f32, integers, refuse_node
from support import random


def scales(*shape):
    return np.exp(random(*shape, seed=1)) / 50


def test_tensors_axes_and_blocks():
    nodes = [
        "QuantizeLinear(x, s)",
        "QuantizeLinear(ties, two, odd)",
        "QuantizeLinear<axis = -2>(x, s_axis, z_axis)",
        "QuantizeLinear<output_dtype = 5>(x, s)",
        "QuantizeLinear<axis = 1, block_size = 2>(x, s_block, z_block)",
        "DequantizeLinear(q, s_axis, z_axis)",
        "DequantizeLinear<block_size = 2>(q, s_block, z_block)",
        "DequantizeLinear<block_size = 1000000000000>(q, s_whole)",
        "DequantizeLinear(wide, s)",
        "com.microsoft.DequantizeLinear(q, s_axis, z_axis)",
    ]
    inputs = {
        "x": 3 * random(2, 5, 3),
        "q": integers(np.int8, 2, 5, 3),
        "wide": integers(np.int32, 4),
        "ties": f32([-3, -1, 1, 3, 5, np.inf, -np.inf]),
        "two": f32(2),
        "odd": np.array(7, np.uint8),
        "s": f32(0.01),
        "s_axis": scales(5),
        "z_axis": integers(np.int8, 5),
        "s_block": scales(2, 3, 3),
        "z_block": integers(np.int8, 2, 3, 3),
        "s_whole": scales(2, 1, 3),
    }
    check_nodes(nodes, inputs, opset=21, wrt=["s_axis", "s_block", "s_whole"])


def test_dynamic_ranges():
    inputs = {"x": random(3, 7), "positive": scales(5), "zeros": f32([0, 0])}
    nodes = [f"q_{x}, s_{x}, z_{x} = DynamicQuantizeLinear({x})" for x in inputs]
    check_nodes(nodes, inputs, opset=11, wrt=["x", "positive"])


@pytest.mark.parametrize("depth", [258, 40000])
def test_the_largest_sums_are_exact(depth):
    """The first is the most that f32 holds. The second wraps."""
    a, b = np.full((2, depth), 255, np.uint8), np.full((depth, 3), -128, np.int8)
    a[:, 0] = 254
    rows, columns = np.uint8([0, 9]), np.int8([127, 0, -5])
    sums = (a.astype(np.int64) - rows[:, None]) @ (b.astype(np.int64) - columns)
    inputs = {"a": a, "b": b, "rows": rows, "columns": columns}
    expect_nodes({"MatMulInteger(a, b, rows, columns)": sums.astype(np.int32)}, inputs)


def test_products():
    nodes = [
        "MatMulInteger(a, b, , zb)",
        "QLinearMatMul(a, s, za, b, sb, zb, sy, za)",
        "com.microsoft.MatMulIntegerToFloat(a, b, s, sb, za, zb, bias)",
        "com.microsoft.DynamicQuantizeMatMul(x, b, sb, zb, bias)",
        "com.microsoft.DynamicQuantizeMatMul(x, b, s)",
    ]
    # Unsigned weights, since ONNX Runtime's sums of signed ones saturate on some processors.
    inputs = {
        "x": random(2, 3, 300),
        "a": integers(np.uint8, 2, 3, 300),
        "b": integers(np.uint8, 300, 4),
        "za": np.array(120, np.uint8),
        "zb": integers(np.uint8, 4),
        "s": f32(0.002),
        "sb": scales(4),
        "sy": f32(0.1),
        "bias": random(4),
    }
    check_nodes(nodes, inputs, wrt=["s", "sb", "bias"])


def test_convolutions():
    nodes = [
        "ConvInteger<pads = [1, 0, 2, 1], strides = [2, 1]>(x, w, zx, zx)",
        'ConvInteger<group = 2, auto_pad = "SAME_LOWER">(x, halves)',
        "QLinearConv<pads = [1, 1, 1, 1]>(x, sx, zx, w, sw, zw, sy, zx, bias)",
    ]
    inputs = {
        "x": integers(np.uint8, 2, 32, 5, 4),
        "w": integers(np.uint8, 4, 32, 3, 3),
        "halves": integers(np.uint8, 4, 16, 2, 1),
        "zx": np.array(120, np.uint8),
        "zw": np.full(4, 130, np.uint8),
        "sx": f32(0.002),
        "sw": scales(4),
        "sy": f32(0.1),
        "bias": np.int32([-30000, 0, 5, 70000]),
    }
    check_nodes(nodes, inputs)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("QuantizeLinear<axis = 0>(x, s)", "the scale f32[3] does not fit f32[2,3]"),
        ("QuantizeLinear<block_size = -1>(x, s)", "block_size -1"),
        ("QuantizeLinear<output_dtype = 22>(x, s)", "INT4"),
        ("QuantizeLinear(x, s, s)", "must be of integers"),
        ("DequantizeLinear<block_size = 2>(q, x)", "does not fit"),
        ("MatMulInteger(x, q)", "8-bit integers, not f32[2,3]"),
        ("MatMulInteger(q, q, q)", "not one for each row"),
        ("ConvInteger(q, q, q)", "takes a single scale and zero point"),
    ],
)
def test_a_damaged_node_is_explained(node, phrase):
    inputs = {"x": random(2, 3), "s": scales(3), "q": integers(np.int8, 2, 3)}
    refuse_node(node, inputs, phrase, opset=21)
