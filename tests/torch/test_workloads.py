"""The benchmark's models, made small. tests/models has them at their full sizes."""

import pytest
import torch
from torch import nn
from twins import check_backend, check_steps

from bench.peers import torch_models as models
from bench.peers.torch_models import Workload, cross_entropy, labels, perceptron


def resnet():
    model = nn.Sequential(
        *models.conv_norm(3, 4, 3, 1),
        *(nn.ReLU(), models.Residual(4, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)),
    ).to(memory_format=torch.channels_last)
    images = torch.randn(4, 3, 8, 8).to(memory_format=torch.channels_last)
    return Workload(model, images, labels(3, 4), cross_entropy)


def gpt():
    model = models.Transformer(vocabulary=11, tokens=6, width=8, heads=2, layers=1)
    return Workload(model, torch.randint(11, (2, 6)), labels(11, 12), cross_entropy)


SMALL = {
    "tiny": models.tiny,
    "mlp": lambda: Workload(
        perceptron(nn.ReLU, 7, 9, 3), torch.randn(5, 7), labels(3, 5), cross_entropy
    ),
    "rnn": lambda: Workload(
        models.Recurrent(3, 4, 5), torch.randn(17, 2, 3), labels(5, 2), cross_entropy
    ),
    "pinn": lambda: Workload(
        perceptron(nn.Tanh, 2, 8, 8, 1),
        torch.rand(9, 2, requires_grad=True),
        torch.empty(0),
        models.burgers_residual,
    ),
    "resnet": resnet,
    "gpt": gpt,
}


@pytest.fixture(params=SMALL)
def workload(request):
    torch.set_default_dtype(torch.float64)
    yield SMALL[request.param]()
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("check", [check_backend, check_steps])
def test_it_trains_as_in_pytorch(workload, check):
    check(workload.model, workload.loss, (workload.inputs, workload.targets), 1e-9)
