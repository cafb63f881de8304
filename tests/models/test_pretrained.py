"""Pretrained models, at other sizes than they were exported with."""

import pytest
from checks import check_fused, check_gradients, check_outputs
from exports import EXPORTERS, exported, published
from zoo import MODELS

FILES = [("minilm", None)] + [(name, e) for name in MODELS if name != "minilm" for e in EXPORTERS]
# The newer exporter drops a bias of zeros from a Gemm, and this head is untrained.
LOST = {"distilbert-dynamo": ("model.pre_classifier.bias", "model.classifier.bias")}


@pytest.fixture(params=FILES, ids=lambda file: f"{file[0]}-{file[1] or 'published'}")
def case(request):
    name, exporter = request.param
    return MODELS[name], exported(name, MODELS[name], exporter) if exporter else published()


def test_outputs_match_onnx_runtime(case, tmp_path):
    model, path = case
    check_outputs(path, model.inputs, tmp_path)


def test_gradients_match_pytorch(case, tmp_path):
    model, path = case
    check_gradients(model, path, tmp_path, LOST.get(path.parent.name, ()))


def test_attention_norms_and_activations_are_fused(case, tmp_path):
    model, path = case
    check_fused(path, model.inputs, tmp_path, model.fused)
