"""Small models of more kinds. The older exporter writes opset 14, which spells out norms."""

import pytest
from architectures import ARCHITECTURES
from checks import check_fused, check_gradients, check_outputs
from exports import exported

OPSETS = {"torchscript": 14, "dynamo": None}
# PyTorch fails to export these.
BROKEN = {("t5-sdpa", "dynamo"), ("swin-sdpa", "dynamo")}
FILES = [(n, e, OPSETS[e]) for n in ARCHITECTURES for e in OPSETS if (n, e) not in BROKEN]
# Softmax had another meaning in opset 11, and opset 23 has an operator for attention.
FILES += [("bert-eager", "torchscript", 11), ("swin-eager", "torchscript", 12)]
FILES += [("bert-sdpa", "dynamo", 23)]


@pytest.fixture(params=FILES, ids=lambda file: "-".join(str(part) for part in file if part))
def case(request):
    name, exporter, opset = request.param
    return ARCHITECTURES[name], exported(name, ARCHITECTURES[name], exporter, opset)


def test_outputs_match_onnx_runtime(case, tmp_path):
    model, path = case
    check_outputs(path, model.inputs, tmp_path)


def test_gradients_match_pytorch(case, tmp_path):
    check_gradients(*case, tmp_path)


def test_attention_norms_and_activations_are_fused(case, tmp_path):
    model, path = case
    check_fused(path, model.inputs, tmp_path, model.fused)


def test_rotary_embeddings_of_opset_23(tmp_path):
    """ONNX Runtime refuses this export at other sizes, so only PyTorch judges it."""
    model = ARCHITECTURES["llama-sdpa"]
    path = exported("llama-sdpa", model, "dynamo", 23)
    check_gradients(model, path, tmp_path)
    check_fused(path, model.inputs, tmp_path, model.fused)
