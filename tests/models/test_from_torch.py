"""cotan.torch on whole models, beside eager PyTorch. No operator may fall back."""

import pytest
import torch
import transformers
from twins import check_backend, check_steps
from zoo import texts

from bench.peers.torch_models import WORKLOADS

TOLERANCE = 1e-4
checks = pytest.mark.parametrize("check", [check_backend, check_steps])


@checks
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_benchmarks_models(name, check):
    torch.manual_seed(0)
    w = WORKLOADS[name]()
    if name == "resnet":  # In f32, PyTorch's own gradients are 0.7% off its f64 ones.
        check(w.model.double(), w.loss, (w.inputs.double(), w.targets), 1e-9)
    else:
        check(w.model, w.loss, (w.inputs, w.targets), TOLERANCE)


def distilbert(_):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased", dropout=0, attention_dropout=0, seq_classif_dropout=0
    )
    return model, torch.tensor([1, 0, 1])


def distilgpt2(inputs):
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_pdrop=0, embd_pdrop=0, resid_pdrop=0
    )
    return model, inputs["input_ids"].where(inputs["attention_mask"] == 1, -100)


@checks
@pytest.mark.parametrize("load", [distilbert, distilgpt2])
def test_pretrained_models(load, check):
    def loss(model, inputs, labels):
        result = model(**inputs, labels=labels)
        return (result.loss, result.logits) if check is check_backend else result.loss

    torch.manual_seed(0)
    inputs = {name: torch.tensor(x) for name, x in texts(3, 13).items()}
    model, labels = load(inputs)
    check(model.train(), loss, (inputs, labels), TOLERANCE)
