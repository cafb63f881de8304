"""Attention as older releases of Hugging Face's models spell it, which published files keep."""

import json

import numpy as np
import onnx
import pytest
from support import check, cotan, model, random, save

LOWEST = np.finfo(np.float32).min
INPUTS = "float[2,2,Q,4] q, float[2,2,K,4] k, float[2,2,K,4] v, int64[2,K] mask"
PRODUCTS = "t = Transpose<perm = [0, 1, 3, 2]>(k) p = MatMul(q, t)"
ATTEND = "w = Softmax<axis = -1>(masked) y = MatMul(w, v)"
GPT2 = """keys = Shape<start = 2, end = 3>(k) queries = Shape<start = 2, end = 3>(q)
    first = Sub(keys, queries) rows = Slice(triangle, first, keys, two)
    part = Slice(rows, zero, keys, three) seen = Cast<to = 9>(part)
    scores = Div(p, root) ordered = Where(seen, scores, lowest)
    f = Cast<to = 1>(wide) hidden = Sub(one, f) bias = Mul(hidden, lowest)
    masked = Add(ordered, bias)"""
DISTILBERT = """hidden = Equal(wide, zero) size = Shape(p) all = Expand(hidden, size)
    b = Cast<to = 9>(all) masked = Where(b, lowest, p)"""
TRIANGLE = np.tril(np.ones((1, 1, 40, 40), np.uint8))


def rules_of(body, triangle, queries, folder):
    """It also checks the outputs and the gradients."""
    constants = {"zero": [0], "two": [2], "three": [3], "middle": [1, 2], "triangle": triangle}
    constants |= {"lowest": LOWEST, "one": np.float32(1), "root": np.float32(2)}
    nodes = f"{PRODUCTS} wide = Unsqueeze(mask, middle) {body} {ATTEND}"
    proto = model(f"({INPUTS}) => (float[2,2,Q,4] y) {{ {nodes} }}", initializers=constants)
    inputs = {"q": random(2, 2, queries, 4), "k": random(2, 2, 6, 4, seed=1)}
    inputs |= {"v": random(2, 2, 6, 4, seed=2), "mask": np.tri(2, 6, 4, np.int64)}
    check(proto, inputs)
    onnx.save(proto, folder / "model.onnx")
    arrays = save(folder / "in.npz", inputs)
    report = cotan("explain", folder / "model.onnx", "--inputs", arrays, "--json")
    return {rule for rule in json.loads(report.stdout)["rules"] if rule.startswith("attention")}


@pytest.mark.parametrize("queries", [6, 2])
def test_a_slice_of_a_large_triangle_is_causal(queries, tmp_path):
    assert rules_of(GPT2, TRIANGLE, queries, tmp_path) == {"attention-causal"}


def test_a_band_is_not(tmp_path):
    assert rules_of(GPT2, np.triu(TRIANGLE, -2), 6, tmp_path) == set()


def test_an_expanded_mask_that_fills_is_a_mask(tmp_path):
    assert rules_of(DISTILBERT, TRIANGLE, 6, tmp_path) == {"attention-masked"}
