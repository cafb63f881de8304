"""Gathers and scatters, operators that search their data, and sequences."""

import numpy as np
import pytest
from graphs import graph, ints
from support import MODES, check, random, reference, refused, run


def test_gathers_count_from_either_end():
    text = graph(
        "float[2,4,3] x, int32[2,2] any, int64[0] none, int64[2,2,2] places, int64[2,2] lengths",
        "picked = Gather<axis=-2>(x, any)",
        "empty = Gather<axis=1>(x, none)",
        "single = Gather<axis=2>(x, last)",
        "stretch = Gather<axis=1>(x, tail)",
        "across = Gather<axis=1>(x, around)",
        "elements = GatherElements<axis=-1>(x, places)",
        "points = GatherND(x, places)",
        "batched = GatherND<batch_dims=1>(x, places)",
        "_lengths = Gather(lengths, last)",
        "reversed = ReverseSequence<batch_axis=0, time_axis=1>(x, _lengths)",
    )
    inputs = {
        "x": random(2, 4, 3),
        "any": [[-4, 3], [3, -1]],
        "none": [],
        "places": [[[-2, -3], [1, 2]], [[0, -1], [-1, 0]]],
        "lengths": [[0, 0], [3, 1]],
    }
    check(text, inputs, initializers=ints(last=-1, tail=[[-3, -2, -1]], around=[-1, 0, 1]))


def test_scatters_combine_repeated_indices():
    ways = ["add", "mul", "max", "min"]
    text = graph(
        "float[3,2] x, float[2,2] updates, int32[2,2] places, int64[2,1] rows",
        *(f'each_{w} = ScatterElements<reduction="{w}">(x, places, updates)' for w in ways),
        *(f'rows_{w} = ScatterND<reduction="{w}">(x, rows, updates)' for w in ways),
        "replaced = ScatterElements(x, places, updates)",
    )
    inputs = {"x": random(3, 2), "updates": random(2, 2)}
    check(text, inputs | {"places": [[-1, 0], [2, 1]], "rows": [[-2], [1]]})


@pytest.mark.parametrize("dtype", ["int64", "bool"])
def test_scatters_combine_other_types(dtype):
    text = graph(
        f"{dtype}[3,1] x, {dtype}[4,1] updates",
        *(
            f'{way} = ScatterND<reduction="{way}">(x, at, updates)'
            for way in ["add", "mul", "max", "min"]
        ),
    )
    inputs = {"x": [[2**60 + 1], [0], [3]], "updates": [[1], [2], [5], [0]]}
    check(text, inputs, judge=reference, initializers=ints(at=[[0], [0], [1], [2]]))


def test_a_cache_is_written_in_a_line_or_a_circle():
    text = graph(
        "float[2,2,3,2] cache, float[2,2,2,2] update, int64[2] inside, int64[2] beyond",
        "first = TensorScatter(cache, update)",
        "line = TensorScatter(cache, update, inside)",
        'circle = TensorScatter<mode="circular", axis=2>(cache, update, beyond)',
    )
    inputs = {"cache": random(2, 2, 3, 2), "update": random(2, 2, 2, 2)}
    check(text, inputs | {"inside": [1, 0], "beyond": [2, 7]}, judge=reference, opset=24)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("node", "index"),
    [("Gather(x, i)", -3), ("GatherElements(x, i)", 2), ("ScatterND(x, i, _first)", -(2**63))],
)
def test_an_index_out_of_range_is_named_as_it_was_given(node, index, mode):
    text = graph("float[2,1] x, int64[1,1] i", "_first = Gather(x, zero)", f"y = {node}")
    inputs, phrases = {"x": random(2, 1), "i": [[index]]}, ['node "y"', f"index {index} at"]
    refused(text, inputs, *phrases, flags=mode, initializers=ints(zero=[0]))


def test_searches_pass_gradients_to_what_they_keep():
    text = graph(
        "float[3,4] x, bool[3] keep",
        "_positive = Relu(x)",
        "where = NonZero(_positive)",
        "columns = Compress<axis=-1>(x, keep)",
        "flat = Compress(x, keep)",
        "ordered, first, inverse, counts = Unique(x)",
        "_none = Greater(x, x)",
        "nowhere = NonZero(_none)",
    )
    check(text, {"x": random(3, 4), "keep": [True, False, True]})


def test_unique_compares_whole_slices():
    text = graph(
        "int64[2,5] x",
        "a, b, c, d = Unique<axis=1>(x)",
        "e, f, g, h = Unique<axis=-1, sorted=0>(x)",
        "i, j, k, l = Unique<sorted=0>(x)",
    )
    check(text, {"x": [[2**60 + 1, -1, 2**60, -1, 2**60 + 1], [0, 5, 0, 4, 0]]})


def test_searches_of_bools_and_of_nothing():
    text = graph(
        "bool[3] x, float[0] e, float s",
        "a, b, c, d = Unique(x)",
        "f, g, h, i = Unique(e)",
        "j = NonZero(e)",
        "k = NonZero(s)",
    )
    got = run(text, {"x": [True, False, True], "e": [], "s": 1})
    assert [got[name].tolist() for name in "abcd"] == [[False, True], [1, 0], [1, 0, 1], [1, 2]]
    assert [got[name].shape for name in "fghijk"] == [(0,)] * 4 + [(1, 0), (0, 1)]


def test_boxes_are_suppressed_for_each_image_and_class():
    text = graph(
        "float[2,40,4] boxes, float[2,3,40] scores, float[1] overlap, float[1] least",
        "corners = NonMaxSuppression(boxes, scores, many, overlap)",
        "centers = NonMaxSuppression<center_point_box=1>(boxes, scores, few, overlap, least)",
        "apart = NonMaxSuppression(boxes, scores, many)",
        "none = NonMaxSuppression(boxes, scores)",
    )
    inputs = {"boxes": np.abs(random(2, 40, 4)), "scores": random(2, 3, 40).round(1)}
    inputs |= {"overlap": [0.25], "least": [0.5]}
    check(text, inputs, initializers=ints(many=[1000], few=[7]))


def test_sequences_count_from_either_end():
    text = graph(
        "float[2,5] x, float[2,1] extra",
        "pairs = SplitToSequence<axis=1>(x, two)",
        "rows = SplitToSequence<keepdims=0>(x)",
        "inserted = SequenceInsert(pairs, extra, back)",
        "appended = SequenceInsert(pairs, extra)",
        "erased = SequenceErase(inserted, back)",
        "popped = SequenceErase(pairs)",
        "item = SequenceAt(inserted, back)",
        "length = SequenceLength(inserted)",
        "joined = ConcatFromSequence<axis=-1>(erased)",
        "stacked = ConcatFromSequence<axis=-1, new_axis=1>(rows)",
        "_empty = SequenceEmpty()",
        "single = SequenceInsert(_empty, x)",
        "_held = Optional(pairs)",
        "_copy = Identity(_held)",
        "has = OptionalHasElement(_copy)",
        "got = OptionalGetElement(_copy)",
    )
    check(text, {"x": random(2, 5), "extra": random(2, 1)}, initializers=ints(two=2, back=-3))


@pytest.mark.parametrize(
    ("node", "values", "phrase"),
    [
        ("Gather(x, x)", 0, "the indices must be i32 or i64, not f32"),
        ("GatherND(x, n)", [0, 0, 0], "cannot take 3 coordinates"),
        ("ScatterND(x, n, x)", [[0]], "must have the shape [1,3], not f32[2,3]"),
        ("TensorScatter(x, x)", 0, "axis 0, which is the batch"),
        ("TensorScatter<axis=1>(x, x, n)", [0, 1], "index 3"),
        ("ReverseSequence(x, n)", [1, 3, 1], "out of range"),
        ("ReverseSequence(x, n)", [1, -1, 1], "out of range"),
        ("NonMaxSuppression(x, x)", 0, "must have 3 axes"),
        ("SequenceAt(_rows, n)", -3, "position -3 is out of range for a sequence of 2"),
        ("SequenceErase(_empty)", 0, "out of range for a sequence of 0"),
        ("SequenceLength(x)", 0, "must be a sequence"),
        ("SequenceInsert(_rows, n)", 0, "one element type"),
        ("SplitToSequence(x, n)", 0, "split must be positive"),
        ("ConcatFromSequence<axis=0>(_empty)", 0, "the sequence is empty"),
        ("OptionalGetElement(_absent)", 0, "the optional is empty"),
    ],
)
def test_a_bad_node_is_refused(node, values, phrase):
    others = ["_rows = SplitToSequence(x)", "_empty = SequenceEmpty()", "_absent = Optional()"]
    text = graph("float[2,3] x", *others, f"y = {node}")
    refused(text, {"x": random(2, 3)}, 'node "y"', phrase, initializers=ints(n=values), opset=24)
