import pytest
import torch

import cotan.torch


@pytest.fixture(autouse=True)
def _afresh():
    torch.manual_seed(0)
    cotan.torch.report(clear=True)
