"""Operators that make, reshape, cut and pad tensors. The node tests have only their plain uses."""

import json

import numpy as np
import onnx
import pytest
from graphs import graph, ints
from support import check, cotan, model, random, reference, refused, run

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def test_opset_7_has_its_lists_in_attributes():
    text = graph(
        "float[1,4,1,6] x",
        "squeezed = Squeeze<axes=[2]>(x)",
        "bare = Squeeze(x)",
        "wider = Unsqueeze<axes=[4,0]>(x)",
        "part = Slice<starts=[-3,1], ends=[100,-1], axes=[1,3]>(x)",
        "leading = Slice<starts=[0,2], ends=[1,3]>(x)",
        "a, b = Split<axis=3, split=[2,4]>(x)",
        "c, d, e = Split<axis=-1>(x)",
        "filled = Pad<pads=[0,1,0,-2,0,0,2,1], value=1.5>(x)",
        'mirrored = Pad<pads=[0,0,0,2,0,1,0,3], mode="reflect">(x)',
        "row = Flatten<axis=0>(x)",
        "column = Flatten<axis=4>(x)",
        "deep = DepthToSpace<blocksize=2>(x)",
        "back = SpaceToDepth<blocksize=2>(deep)",
    )
    check(text, {"x": random(1, 4, 1, 6)}, opset=7)


def test_constant_fill_as_pytorch_writes_it_before_opset_9():
    text = """(float[2,3] x) => (float[] sized, int64[] alike, float[] listed) {
      sizes = Shape(x)
      sized = ConstantFill<dtype = 1, input_as_shape = 1, value = 1.5>(sizes)
      alike = ConstantFill<dtype = 7, value = 4.0>(x)
      listed = ConstantFill<shape = [4]>() }"""
    expected = [np.full((2, 3), 1.5, np.float32), np.full((2, 3), 4), np.zeros(4, np.float32)]
    check(text, {"x": random(2, 3)}, judge=lambda *_: expected, gradients=False, opset=7)


def test_shapes_with_scalars_and_empty_tensors():
    text = graph(
        "float s, float[2,0,3] e, float[2,1,3] x",
        "no_axes = Shape(s)",
        "crossed = Shape<start=2, end=1>(x)",
        "clamped = Shape<start=-9, end=9>(x)",
        "one = Size(s)",
        "turned = Transpose(s)",
        "vector = Reshape(s, rest)",
        "scalar = Reshape(vector, none)",
        "copied = Reshape(e, copy_two)",
        "literal = Reshape<allowzero=1>(e, zero_first)",
        "inferred = Reshape(e, rest)",
        "flat = Flatten<axis=-1>(e)",
        "grown = Expand(x, wide)",
        "shrunk = Expand(x, zero_first)",
        "same = Expand(x, none)",
        "tiled = Tile(x, repeats)",
        "joined = Concat<axis=-2>(e, x, e, x)",
        "nothing = Concat<axis=0>(e, e)",
        "point = ConstantOfShape(none)",
        "void = ConstantOfShape<value=int32[1] {7}>(zero_first)",
        "a, b, c = Split<axis=2>(x, sizes)",
        "d, f = Split<axis=2, num_outputs=2>(x)",
    )
    lists = ints(rest=[-1], none=[], copy_two=[0, 0, 5], zero_first=[0, 3], wide=[2, 1, 4, 1])
    lists |= ints(repeats=[2, 3, 1], sizes=[1, 0, 2])
    check(text, {"s": 2.0, "e": random(2, 0, 3), "x": random(2, 1, 3)}, initializers=lists)


def test_an_empty_vector_joins_tensors_of_any_rank():
    text = graph("float[0] e, float[2,3] x", "y = Concat<axis=-2>(e, x)")
    x = random(2, 3)
    check(text, {"e": random(0), "x": x}, judge=lambda *_: [x], wrt=["x"])


def test_slices_clamp_their_bounds():
    bounds = [LOWEST, -6, -2, 0, 3, 5, HIGHEST]
    steps = [LOWEST, -2, -1, 1, 2, HIGHEST]
    cases = [(a, b, step) for a in bounds for b in bounds for step in steps]
    names = {value: f"n{i}" for i, value in enumerate({*bounds, *steps})}
    text = graph(
        "float[5] x",
        *(
            f"_{i} = Slice(x, {names[a]}, {names[b]}, {names[0]}, {names[step]})"
            for i, (a, b, step) in enumerate(cases)
        ),
        f"y = Concat<axis=0>({', '.join(f'_{i}' for i in range(len(cases)))})",
    )
    x = random(5)
    # Unlike NumPy, ONNX moves a start that is before the first element onto it.
    expected = np.concatenate([x[max(a, -5) : b : step] for a, b, step in cases])
    lists = ints(**{name: [value] for value, name in names.items()})
    check(text, {"x": x}, judge=lambda *_: [expected], initializers=lists)


def test_padding_crops_and_takes_axes():
    text = graph(
        "float[3,4] x, float fill",
        "zeros = Pad(x, mixed)",
        "filled = Pad(x, mixed, fill)",
        'edge = Pad<mode="edge">(x, mixed)',
        'mirrored = Pad<mode="reflect">(x, mixed)',
        'wrapped = Pad<mode="wrap">(x, far, , last)',
        "centered = CenterCropPad(x, window)",
        "narrow = CenterCropPad<axes=[-1,0]>(x, window)",
    )
    lists = ints(mixed=[-1, 2, 1, -1], far=[3, 6], last=[-1], window=[6, 1])
    check(text, {"x": random(3, 4), "fill": 2.5}, initializers=lists, opset=19)


def test_a_crop_may_reach_into_the_padding():
    text = graph("float[2] x, float fill", "y = Pad(x, ahead, fill)", "z = Pad(x, behind)")
    outputs = run(text, {"x": [1, 2], "fill": 7}, initializers=ints(ahead=[-3, 3], behind=[4, -5]))
    assert (outputs["y"].tolist(), outputs["z"].tolist()) == ([7, 7], [0])


def test_ranges_have_gradients_and_exact_lengths():
    text = graph(
        "float start, float delta",
        "_limit = Constant<value_float=3.0>()",
        "up = Range(start, _limit, delta)",
        "none = Range(_limit, start, delta)",
    )
    check(text, {"start": 0.25, "delta": 0.5})
    text = graph("int64 a, int64 b, int64 c", "y = Range(a, b, c)")
    for bounds in [(LOWEST, HIGHEST, 2**62 + 1), (HIGHEST, LOWEST, LOWEST), (2**60, 2**60 + 3, 1)]:
        assert run(text, dict(zip("abc", bounds, strict=True)))["y"].tolist() == [*range(*bounds)]


def test_constants_and_masks():
    text = graph(
        "float[2,3] x, float[4] labels, float[2] values",
        "i = Constant<value_int=9007199254740993>()",
        "some = Constant<value_ints=[1,-2]>()",
        "f = Constant<value_floats=[0.1,2.0]>()",
        "_depth = Constant<value_float=3.7>()",
        "first = OneHot<axis=0>(labels, _depth, values)",
        "last = OneHot(labels, _depth, values)",
        "eye = EyeLike<k=-1, dtype=7>(x)",
        "_k = Constant<value_int=-1>()",
        "upper = Trilu(x, _k)",
        "whole = Trilu<upper=0>(x, i)",
    )
    check(
        text, {"x": random(2, 3), "labels": [-1, 1, 3, -4], "values": [0.5, 2]}, wrt=["x", "values"]
    )


def test_one_hot_of_opset_9_does_not_count_from_the_end():
    text = graph(
        "int64[2] labels, int64 depth, int64[2] values", "y = OneHot(labels, depth, values)"
    )
    y = run(text, {"labels": [-1, 1], "depth": 2, "values": [0, 1]}, opset=9)["y"]
    assert y.tolist() == [[0, 0], [0, 1]]


def test_every_element_type_is_moved_exactly():
    types = ["bool", "uint8", "int16", "uint32", "int64", "uint64", "float16", "double"]
    nodes = [
        "{t}_a = Transpose({t}_x)",
        "{t}_b = Tile({t}_x, twice)",
        "{t}_c = Pad({t}_x, pads)",
        '{t}_d = Pad<mode="edge">({t}_x, pads)',
        "{t}_e = Trilu({t}_x)",
        "{t}_f = Slice({t}_x, twice, stop, , back)",
        "{t}_g = GatherElements({t}_x, at)",
        "{t}_h = ScatterElements({t}_x, at, {t}_g)",
        "{t}_i = EyeLike({t}_x)",
    ]
    text = graph(
        ", ".join(f"{t}[3,3] {t}_x" for t in types),
        *(node.format(t=t) for t in types for node in nodes),
    )
    large = np.arange(9).reshape(3, 3) * (2**59 + 1)
    inputs = {f"{t}_x": (large % 7 if t == "float16" else large).astype(t) for t in types}
    lists = ints(twice=[2, 2], pads=[1, 0, 0, 2], stop=[0, 0], back=[-1, -1], at=[[2, -2, 0]])
    check(text, inputs, judge=reference, gradients=False, initializers=lists)


def test_shape_arithmetic_leaves_no_kernel(tmp_path):
    text = """(float[batch,6] x) => (y) {
        shape = Shape(x)
        zero = Constant<value_int=0>()
        axis = Constant<value_ints=[0]>()
        rows = Gather(shape, zero)
        first = Unsqueeze(rows, axis)
        rest = Constant<value_ints=[-1,2]>()
        target = Concat<axis=0>(first, rest)
        cube = Reshape(x, target)
        rank = Shape(target)
        ones = ConstantOfShape<value=int64[1] {1}>(rank)
        same = Expand(cube, ones)
        picked = Gather<axis=1>(same, axis)
        y = Exp(picked)
    }"""
    onnx.save(model(text), tmp_path / "model.onnx")
    assert json.loads(cotan("explain", tmp_path / "model.onnx", "--json").stdout)["kernels"] == 1


@pytest.mark.parametrize(
    ("node", "values", "phrase"),
    [
        ("Reshape(x, n)", [HIGHEST, HIGHEST], "reshape"),
        ("Reshape(x, n)", [2, 3, 0], "axis 2"),
        ("Squeeze(x, n)", [0], "axis 0 has size 2, not 1"),
        ("Unsqueeze(x, n)", [0, -4], "axis 0 is listed twice"),
        ("Unsqueeze(x, n)", range(7), "9 axes"),
        ("Expand(x, n)", [3, 3], "cannot broadcast"),
        ("Tile(x, n)", [2], "repeats must have length 2, not 1"),
        ("Tile(x, n)", [HIGHEST, 1], "cannot repeat"),
        ("Slice(x, n, n, , n)", [0], "the step on axis 0 is 0"),
        ("Slice(x, n, n)", [0] * 12, "axis 2 is out of range"),
        ("Pad(x, n)", [LOWEST, 0, LOWEST, 0], "cannot pad axis 0"),
        ("Pad(x, n)", [-2, 0, -1, 0], "cannot pad axis 0"),
        ("CenterCropPad(x, n)", [LOWEST, 1], "is negative"),
        ("Split(x, n)", [1, 1], "split must have length 1, not 2"),
        ("ConstantOfShape(n)", [-1], "-1"),
        ("Range(n, n, n)", 0, "in steps of 0"),
        ("OneHot(n, n, x)", LOWEST, "the depth must be a positive size"),
        ("DepthToSpace<blocksize=2>(x)", 0, "must have 4 axes"),
        ('Constant<value_string="a">()', 0, "strings"),
    ],
)
def test_a_bad_node_is_refused(node, values, phrase):
    text = graph("float[2,3] x", f"y = {node}")
    refused(text, {"x": random(2, 3)}, 'node "y"', phrase, initializers=ints(n=values))
