"""The operators on images, in the versions and corners that ONNX's node tests leave out."""

import itertools

import numpy as np
import onnx
import pytest
from support import check, model, random, reference, refused


def graph(inputs, nodes, opset, constants=None):
    """A model whose outputs are the results of these nodes. "i, j = ..." names further ones."""
    lines = [n if " = " in n else f"y{i} = {n}" for i, n in enumerate(nodes)]
    proto = model("() => () {" + "\n".join(lines) + "}", opset, constants)
    for name, x in inputs.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        proto.graph.input.append(onnx.helper.make_tensor_value_info(name, element, x.shape))
    for node in proto.graph.node:
        proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, node.output))
    return proto


def check_nodes(inputs, nodes, opset=22, constants=None, **how):
    check(graph(inputs, nodes, opset, constants), inputs, **how)


def floats(*values):
    return np.array(values, np.float32)


def test_convolutions():
    inputs = {"x": random(2, 4, 7, 6), "w": random(4, 2, 3, 2), "b": random(4)}
    inputs |= {"line": random(1, 4, 9), "v": random(4, 4, 1)}
    nodes = [
        "Conv<group=2, pads=[2,0,1,3], dilations=[2,1], strides=[1,2]>(x, w, b)",
        'Conv<group=2, auto_pad="SAME_UPPER", strides=[3,3]>(x, w)',
        'Conv<group=2, auto_pad="SAME_LOWER">(x, w)',
        'Conv<auto_pad="VALID", strides=[4]>(line, v, b)',
        "ConvTranspose<group=2, strides=[2,3], pads=[1,0,1,1], output_padding=[1,2]>(x, w, b)",
        'ConvTranspose<group=2, strides=[2,1], auto_pad="SAME_UPPER">(x, w)',
        'ConvTranspose<group=2, strides=[2,1], auto_pad="SAME_LOWER">(x, w)',
        "ConvTranspose<group=2, strides=[2,2], output_shape=[12,11]>(x, w)",
        "ConvTranspose<strides=[2], output_padding=[1]>(line, v, b)",
    ]
    check_nodes(inputs, nodes, opset=11)


def test_pools():
    window = "kernel_shape=[3,2], strides=[2,3], pads=[1,0,2,1]"
    nodes = [
        f"a, i = MaxPool<{window}, dilations=[2,2]>(x)",
        f"b, j = MaxPool<{window}, ceil_mode=1, storage_order=1>(x)",
        f"AveragePool<{window}, ceil_mode=1>(x)",
        f"AveragePool<{window}, ceil_mode=1, count_include_pad=1>(x)",
        f"LpPool<{window}, p=3, ceil_mode=1>(x)",
        'LpPool<kernel_shape=[2,2], auto_pad="SAME_LOWER", p=1>(x)',
        "GlobalLpPool<p=3>(x)",
        "GlobalMaxPool(x)",
        "c, k = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
        "MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(c, k)",
        f"d, m = MaxPool<{window}>(bytes)",
    ]
    ties = np.random.default_rng(0).integers(-3, 1, (2, 2, 6, 7), np.int8)
    check_nodes({"x": random(2, 3, 8, 6), "bytes": ties}, nodes, opset=19)


def test_lp_pool_has_gradient_zero_at_zero():
    x = random(1, 1, 4) * floats(0, 0, 1, 1)
    check_nodes({"x": x}, ["LpPool<kernel_shape=[2], strides=[2]>(x)"], opset=18)


def test_norms():
    inputs = {"x": random(3, 4, 2, 5), "s": random(4), "b": random(4), "m": random(4, seed=1)}
    inputs |= {"v": floats(1, 2, 0.5, 3), "row": random(5, 4), "g": random(2), "h": floats(1, -2)}
    nodes = [
        "BatchNormalization<epsilon=0.1>(x, s, b, m, v)",
        "BatchNormalization(row, s, b, m, v)",
        "y, mean, var = BatchNormalization<training_mode=1, momentum=0.7>(x, s, b, m, v)",
        "InstanceNormalization(x, s, b)",
        "GroupNormalization<num_groups=2>(x, g, h)",
        "MeanVarianceNormalization<axes=[1,3]>(x)",
        "LpNormalization<p=1, axis=-3>(x)",
        "LRN<size=3, alpha=0.5>(x)",
        "LRN<size=11, alpha=0.5, beta=0.4, bias=2.0>(x)",
    ]
    check_nodes(inputs, nodes, opset=18)


def test_batch_norm_of_each_position():
    inputs = {"x": random(3, 2, 4), "s": random(2, 4), "v": np.abs(random(2, 4, seed=1))}
    check_nodes(inputs, ["BatchNormalization<spatial=0>(x, s, s, s, v)"], opset=7)


GRIDS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]


def test_resize_with_each_filter_and_grid():
    constants = {"roi": floats(0, 0, -0.2, 0.1, 1, 1, 0.9, 1.3), "sizes": np.array([2, 2, 9, 4])}
    nodes = [
        f'Resize<mode="{mode}", coordinate_transformation_mode="{grid}">(x, roi, , sizes)'
        for mode, grid in itertools.product(["nearest", "linear", "cubic"], GRIDS)
    ]
    check_nodes({"x": random(2, 2, 5, 7)}, nodes, 19, constants)


def test_resize_along_any_axis():
    constants = {"scales": floats(1.5, 0.5, 2), "sizes": np.array([3, 5]), "one": floats(2.5)}
    nodes = [
        'Resize<mode="linear">(x, , scales)',
        'Resize<mode="cubic", antialias=1, exclude_outside=1>(x, , scales)',
        'Resize<mode="linear", axes=[1,0], keep_aspect_ratio_policy="not_larger">(x, , , sizes)',
        'Resize<mode="linear">(line, , one)',
        'Resize<mode="linear">(bytes, , one)',
    ]
    inputs = {"x": random(3, 7, 2), "line": random(3), "bytes": np.array([0, 77, 250], np.uint8)}
    check_nodes(inputs, nodes, 19, constants, judge=reference)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, "Upsample<MODE, scales=[1.0,1.0,1.7,2.0]>(x)"),
        (9, "Upsample<MODE>(x, up)"),
        (10, "Resize<MODE>(x, mixed)"),
        (11, 'Resize<MODE, coordinate_transformation_mode="tf_half_pixel_for_nn">(x, no, mixed)'),
    ],
)
def test_older_resizing(opset, node):
    constants = {"up": floats(1, 1, 2.5, 3), "mixed": floats(1, 1, 0.7, 1.6), "no": floats()}
    nodes = [node.replace("MODE", f'mode="{mode}"') for mode in ("nearest", "linear")]
    check_nodes({"x": random(1, 2, 10, 4)}, nodes, opset, constants, gradients=False)


def test_grid_sample():
    nodes = [
        f'GridSample<mode="{mode}", padding_mode="{border}", align_corners={corners}>(x, grid)'
        for mode in ["bilinear", "nearest", "bicubic"]
        for border in ["zeros", "border", "reflection"]
        for corners in [0, 1]
    ]
    check_nodes({"x": random(2, 2, 4, 5), "grid": 1.5 * random(2, 3, 4, 2)}, nodes, opset=16)


def test_sampling_in_other_ranks_and_groups():
    inputs = {"line": random(2, 2, 5), "at": random(2, 4, 1), "theta": random(2, 2, 3)}
    inputs |= {"x": random(2, 4, 4, 3), "w": random(2, 2, 2, 2), "b": random(2)}
    inputs |= {"offsets": random(2, 16, 2, 2), "mask": random(2, 8, 2, 2), "cols": random(2, 8, 6)}
    constants = {"size": np.array([2, 1, 3, 2]), "image": np.array([4, 3]), "block": [2, 2]}
    nodes = [
        'GridSample<mode="cubic">(line, at)',
        "AffineGrid(theta, size)",
        "DeformConv<group=2, offset_group=2, strides=[2,1]>(x, w, offsets, b, mask)",
        "Col2Im<pads=[1,0,1,1], strides=[2,2], dilations=[1,1]>(cols, image, block)",
    ]
    check_nodes(inputs, nodes, 22, constants, judge=reference)


@pytest.mark.parametrize("opset", [10, 16])
def test_regions(opset):
    rois = floats([0.3, 1.1, 9.2, 7.9], [-5.2, 3.3, 4.7, 15.4], [2.2, 2.3, 2.6, 2.9])
    constants = {"images": np.array([1, 0, 1]), "boxes": np.c_[floats(1, 0, 1), rois]}
    bins = "output_height=2, output_width=3, spatial_scale=0.7"
    nodes = [
        f"RoiAlign<{bins}>(x, rois, images)",
        f"RoiAlign<{bins}, sampling_ratio=2>(x, rois, images)",
        f'RoiAlign<{bins}, sampling_ratio=1, mode="max">(x, rois, images)',
        "MaxRoiPool<pooled_shape=[3,4], spatial_scale=0.7>(x, boxes)",
    ]
    check_nodes({"x": random(2, 2, 6, 7), "rois": rois}, nodes, opset, constants)


def test_halves_and_empty_batches():
    inputs = {"h": random(1, 2, 4, 4, dtype=np.float16), "k": random(2, 2, 3, 3, dtype=np.float16)}
    inputs |= {"none": random(0, 2, 4, 4), "w": random(2, 2, 3, 3)}
    nodes = [
        "Conv(h, k)",
        "AveragePool<kernel_shape=[2,2]>(h)",
        "LRN<size=3>(h)",
        'Resize<mode="linear">(h, , scales)',
        "Conv(none, w)",
        "y, i = MaxPool<kernel_shape=[2,2]>(none)",
        "Resize(none, , scales)",
    ]
    check_nodes(inputs, nodes, 19, {"scales": floats(1, 1, 2, 2)}, gradients=False)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("Conv<group=0>(x, x)", "0 groups"),
        ("Conv<strides=[0,1]>(x, x)", "strides holds 0"),
        ("Conv<pads=[1,1]>(x, x)", "pads must have length 4"),
        ("Conv<kernel_shape=[2,2]>(x, x)", "kernel_shape differs"),
        ("Conv(x, x, four)", "the bias has 4 elements"),
        ("Conv(four, four)", "a spatial axis"),
        ("ConvTranspose<output_shape=[-1,2]>(x, x)", "out of range"),
        ("MaxPool<kernel_shape=[9,1]>(x)", "spans 9 pixels"),
        ("MaxPool<kernel_shape=[1,1,1,1]>(deep)", "4 spatial axes"),
        ("LpPool<kernel_shape=[1,1], p=0>(x)", "p is 0"),
        ("MaxUnpool<kernel_shape=[2,2]>(x, x, sizes)", "output_shape differs"),
        ("BatchNormalization(x, four, four, four, four)", "the scale has 4 elements"),
        ("GroupNormalization<num_groups=0>(x, four, four)", "into 0 groups"),
        ("Resize(x, , four)", "cannot get the size"),
        ("Resize<axes=[1,-3]>(x, , , sizes)", "an axis twice"),
        ("GridSample(x, x)", "the grid is not"),
        ("DeformConv(x, x, x)", "the offsets"),
        ("RoiAlign(x, x, sizes)", "rois"),
        ("MaxRoiPool<pooled_shape=[1,1]>(x, box)", "image 3"),
    ],
)
def test_bad_nodes_are_refused(node, phrase):
    inputs = {"x": random(2, 2, 3, 3)}
    constants = {"four": floats(1, 1, 1, 1e30), "sizes": np.array([2, 2, 5, 5])}
    constants |= {"deep": random(1, 1, 1, 1, 1, 1), "box": floats([3, 0, 0, 1, 1])}
    refused(graph(inputs, [node], 22, constants), inputs, phrase)
