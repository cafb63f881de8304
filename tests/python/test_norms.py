"""Softmax, layer norms, dropout, the losses, and ONNX Runtime's fused forms of such."""

import numpy as np
import onnx
import onnxruntime
import pytest
from nodes import arrays, check_nodes, model_of, randoms, refuse_node, run_nodes
from support import assert_same, check_gradients, grad, model, onnx_runtime, reference


@pytest.mark.parametrize("opset", [7, 12, 13])
def test_softmax_flattens_before_opset_13(opset):
    nodes = """
        a = Softmax(x)
        b = LogSoftmax<axis = 0>(x)
        c = Hardmax(x)
        d = Softmax<axis = -1>(x)
        e = Hardmax<axis = -2>(ties)
        f = Softmax(empty)
        g = Hardmax<axis = 1>(empty)"""
    inputs = randoms(x=(2, 3, 4), empty=(2, 0, 3)) | {"ties": np.ones((2, 3, 2), np.float32)}
    check_nodes(nodes, inputs, opset, wrt=["x", "empty"])


@pytest.mark.parametrize("opset", [11, 23])
def test_layer_norms(opset):
    nodes = """
        a, mean, inverse = LayerNormalization<axis = 1, epsilon = 0.1>(x, plane, plane)
        b, "", only_inverse = LayerNormalization(x, scale)
        c = SimplifiedLayerNormalization<epsilon = 0.5>(x, scale)
        d = LayerNormalization(empty, scale, scale)"""
    check_nodes(nodes, randoms(x=(2, 3, 4), plane=(3, 4), scale=(4,), empty=(0, 4)), opset)


def test_norms_of_halves_keep_f32_statistics():
    nodes = """
        a, mean, inverse = LayerNormalization(x, scale, scale)
        b = RMSNormalization(x, scale)"""
    inputs = randoms(np.float16, x=(3, 8), scale=(8,))
    check_nodes(nodes, inputs | {"x": inputs["x"] * 500}, 23, gradients=False)


def test_skip_norms():
    nodes = """
        a, "", "", sum = com.microsoft.SkipLayerNormalization(x, skip, gamma, beta, bias)
        b = com.microsoft.SkipLayerNormalization<epsilon = 0.1>(x, shared, gamma)
        c, "", "", other = com.microsoft.SkipSimplifiedLayerNormalization(x, skip, gamma, bias)
        d = com.microsoft.SkipSimplifiedLayerNormalization(shared, shared, gamma)"""
    shapes = {"x": (2, 3, 4), "skip": (2, 3, 4), "shared": (3, 4)}
    check_nodes(nodes, randoms(**shapes, gamma=(4,), beta=(4,), bias=(4,)))


EMBEDDINGS = randoms(words=(7, 4), places=(5, 4), kinds=(2, 4), gamma=(4,), beta=(4,)) | arrays(
    np.int32,
    ids=[[6, 0, 2], [2, 2, 5]],
    segments=[[0, 0, 1], [0, 1, 1]],
    mask=[[1, 1, 1], [1, 0, 0]],
    positions=[[4, 1, 0], [2, 3, 4]],
    shared=[[1, 2, 4]],
    long=[[0] * 6],
)


def test_embed_layer_norm():
    op = "com.microsoft.EmbedLayerNormalization"
    nodes = f"""
        a, lengths, sum = {op}(ids, segments, words, places, kinds, gamma, beta, mask)
        b, zeros = {op}<epsilon = 0.1>(ids, "", words, places, "", gamma, beta, "", positions)
        c, others = {op}(ids, "", words, places, "", gamma, beta, segments, shared)"""
    check_nodes(nodes, EMBEDDINGS)
    too_long = f'y = {op}(long, "", words, places, "", gamma, beta)'
    refuse_node(too_long, EMBEDDINGS, "there are 6 tokens, but position_embedding has only 5")


def test_bias_softmax():
    """ONNX Runtime has it for GPUs only, so the judge is what it stands for."""
    op = "com.microsoft.BiasSoftmax"
    nodes = f"""
        a = {op}<axis = 3, is_inner_broadcast = 1>(x, inner)
        b = {op}<axis = 2, is_inner_broadcast = 0>(x, outer)"""
    plain = """
        s = Add(x, inner)
        a = Softmax<axis = 3>(s)
        t = Add(x, outer)
        b = Softmax<axis = 2>(t)"""
    inputs = randoms(x=(2, 2, 3, 4), inner=(2, 1, 1, 4), outer=(2, 3, 4))
    judged = model_of(plain, inputs, 12)
    check_nodes(nodes, inputs, judge=lambda _, given: onnx_runtime(judged, given)[1::2])


def test_gelus_and_fused_products():
    nodes = """
        a = com.microsoft.Gelu(x)
        b = com.microsoft.BiasGelu(x, bias)
        c = com.microsoft.FastGelu(x, bias)
        d = com.microsoft.FastGelu(x)
        e = com.microsoft.QuickGelu(x)
        f = com.microsoft.QuickGelu<alpha = 1.0>(x)
        g = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, x)
        h = com.microsoft.FusedMatMul<transA = 1>(x, x)
        i = com.microsoft.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(image, image)
        j = com.microsoft.FusedMatMul<transB = 1>(x, bias)"""
    check_nodes(nodes, randoms(x=(2, 3, 4), bias=(4,), image=(2, 3, 4, 5)))


def test_fused_activations():
    gemms = [
        '"Relu"',
        '"Tanh"',
        '"Softplus"',
        '"LeakyRelu", activation_alpha = 0.3',
        '"HardSigmoid", activation_alpha = 0.3, activation_beta = 0.4',
        '"Selu", activation_alpha = 1.5, activation_gamma = 1.25',
        '"ParametricSoftplus", activation_alpha = 1.5, activation_beta = 0.25',
    ]
    convs = ['"Sigmoid"', '"Clip", activation_params = [-0.5, 2.0]']
    nodes = [
        f"g{i} = com.microsoft.FusedGemm<transB = 1, beta = 0.5, activation = {f}>(x, w, bias)"
        for i, f in enumerate(gemms)
    ] + [
        f"c{i} = com.microsoft.FusedConv<pads = [1, 0, 0, 1], activation = {f}>(image, k, bias{z})"
        for i, (f, z) in enumerate(zip(convs, ["", ", z"], strict=True))
    ]
    shapes = {"image": (2, 2, 4, 5), "k": (3, 2, 2, 2), "z": (2, 3, 4, 5)}
    check_nodes("\n".join(nodes), randoms(x=(5, 4), w=(3, 4), bias=(3,), **shapes))


BLOCK = """(float[2, 3, 4] x) => (float[2, 3, 4] y) <float two = {2}, float half = {0.5},
        float one = {1}, float root = {1.4142135}, float epsilon = {1e-5}> {
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    unit = Div(centred, deviation)
    stretched = Mul(unit, gamma)
    normed = Add(stretched, beta)
    product = MatMul(normed, w)
    halved = Div(product, two)
    sum = Add(halved, bias)
    inner = Div(sum, root)
    erf = Erf(inner)
    gate = Add(erf, one)
    gated = Mul(sum, gate)
    y = Mul(gated, half)
}"""


def test_an_optimised_file_has_the_same_gradients(tmp_path):
    plain = model(BLOCK, 14, randoms(gamma=(4,), beta=(4,), w=(4, 4), bias=(4,)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(plain.SerializeToString(), options)
    fused = onnx.load(options.optimized_model_filepath)
    assert [n.op_type for n in fused.graph.node] == [
        "LayerNormalization",
        "FusedMatMul",
        "BiasGelu",
    ]
    inputs = randoms(x=(2, 3, 4))
    gradients = grad(fused, inputs)
    assert sorted(gradients) == ["beta", "bias", "gamma", "w"]
    assert_same(gradients, grad(plain, inputs))


def test_dropout_is_the_identity_outside_training():
    inputs = randoms(x=(2, 3)) | {"ratio": np.array(0.9, np.float32), "off": np.array(False)}
    check_nodes("y, mask = Dropout(x, ratio, off)", inputs, wrt=["x"])
    for opset, dtype in [(7, np.float32), (10, bool)]:
        old = run_nodes("y, mask = Dropout<ratio = 0.9>(x)", inputs, opset=opset)
        assert_same(old, {"y": inputs["x"], "mask": np.ones((2, 3), dtype)})


def test_dropout_in_training():
    nodes = 'y, mask = Dropout<seed = 1>(x, ratio, on) z, half = Dropout(x, "", on)'
    inputs = randoms(x=(100, 100)) | {"ratio": np.array(0.25, np.float32), "on": np.array(True)}
    out = run_nodes(nodes, inputs)
    assert abs(out["mask"].mean() - 0.75) < 0.02
    assert abs(out["half"].mean() - 0.5) < 0.02
    np.testing.assert_allclose(out["y"], inputs["x"] * out["mask"] / 0.75, rtol=1e-6)
    assert_same(run_nodes(nodes, inputs, "--eager"), out)
    check_gradients(model_of(nodes, inputs, 13), inputs, wrt=["x"])


LOSSES = randoms(scores=(2, 4, 3), rows=(3, 4)) | {
    "weights": np.array([0.5, 1, 2, 3], np.float32),
    **arrays(np.int32, labels=[[0, 3, 1], [1, 1, 2]]),
    **arrays(np.int64, padded=[2, -100, 0]),
}


def test_losses():
    nodes = """
        a, logs = SoftmaxCrossEntropyLoss<ignore_index = 1>(scores, labels, weights)
        b = SoftmaxCrossEntropyLoss<ignore_index = -100, reduction = "none">(rows, padded)
        c = NegativeLogLikelihoodLoss<ignore_index = 1>(scores, labels, weights)
        d = NegativeLogLikelihoodLoss<ignore_index = -100>(rows, padded)"""
    check_nodes(nodes, LOSSES, 13, judge=reference)


@pytest.mark.parametrize(
    ("node", "phrase"),
    [
        ("SoftmaxCrossEntropyLoss(rows, padded)", "-100"),
        ("NegativeLogLikelihoodLoss(rows, padded)", "-100"),
        ("NegativeLogLikelihoodLoss(scores, padded)", "the labels must have the shape [2,3]"),
        ("SoftmaxCrossEntropyLoss(rows, rows)", "the labels must hold integers"),
        ("SoftmaxCrossEntropyLoss(weights, padded)", "an axis of samples and one of classes"),
        ("Softmax<axis = 2>(rows)", "axis"),
        ('com.microsoft.FusedGemm<transB = 1, activation = "Cube">(rows, rows)', '"Cube"'),
    ],
)
def test_refusals(node, phrase):
    refuse_node(node, LOSSES, phrase)
