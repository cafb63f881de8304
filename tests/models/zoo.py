"""The pretrained models, as PyTorch modules with inputs of any size."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

TEXT_AXES = {0: "batch", 1: "tokens"}


class Named(nn.Module):
    """A Hugging Face model that takes its inputs by position and gives one output."""

    def __init__(self, model, inputs, output, **fixed):
        super().__init__()
        self.model, self.inputs, self.output, self.fixed = model, inputs, output, fixed

    def forward(self, *inputs):
        named = dict(zip(self.inputs, inputs, strict=True))
        return self.model(**named, **self.fixed)[self.output]


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(after))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (y + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With timm's names. timm itself would bring torchvision, and with it CUDA."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def resnet18():
    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model


def texts(batch, tokens, vocabulary=30000):
    """Each row is padded more than the one before."""
    ids = np.random.default_rng(0).integers(vocabulary // 30, vocabulary, (batch, tokens))
    mask = (np.arange(tokens) < tokens - 3 * np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask}


def typed_texts(batch, tokens):
    inputs = texts(batch, tokens)
    return inputs | {"token_type_ids": inputs["attention_mask"] * (np.arange(tokens) > 4)}


def images(batch, height, width):
    shape = (batch, 3, height, width)
    return {"pixel_values": np.random.default_rng(0).standard_normal(shape, np.float32)}


@dataclass(frozen=True)
class Model:
    build: Callable
    output: str
    # The exporter sees the first inputs, and the tests use the second.
    example: dict = field(repr=False)
    inputs: dict = field(repr=False)
    axes: dict = field(repr=False)
    # How many of each fused operator its plan should have.
    fused: dict = field(default_factory=dict)

    def module(self):
        torch.manual_seed(0)
        module = self.build().eval()
        # PyTorch withholds the gradient of the row for padding, which a file does not mark.
        for layer in module.modules():
            if isinstance(layer, nn.Embedding):
                layer.padding_idx = None
        return module


def pretrained(kind, name, output, example, inputs, axes, fused, **fixed):
    def build():
        model = getattr(transformers, kind).from_pretrained(name)
        return Named(model, list(example), output, **fixed)

    return Model(build, output, example, inputs, axes, fused)


MODELS = {
    "minilm": pretrained(
        "AutoModel",
        "sentence-transformers/all-MiniLM-L6-v2",
        "last_hidden_state",
        typed_texts(2, 8),
        typed_texts(3, 13),
        TEXT_AXES,
        {"attention": 6, "layer_norm": 13, "gelu": 6},
    ),
    "distilbert": pretrained(
        "AutoModelForSequenceClassification",
        "distilbert/distilbert-base-uncased",
        "logits",
        texts(2, 8),
        texts(3, 13),
        TEXT_AXES,
        {"attention": 6, "layer_norm": 13, "gelu": 6},
    ),
    "distilgpt2": pretrained(
        "AutoModelForCausalLM",
        "distilbert/distilgpt2",
        "logits",
        texts(2, 8),
        texts(3, 13),
        TEXT_AXES,
        {"attention": 6, "layer_norm": 13, "gelu_tanh": 6},
        use_cache=False,
    ),
    "resnet18": Model(
        resnet18,
        "logits",
        images(2, 64, 64),
        images(3, 96, 80),
        {0: "batch", 2: "height", 3: "width"},
    ),
    "vit": pretrained(
        "AutoModelForImageClassification",
        "google/vit-base-patch16-224",
        "logits",
        images(2, 224, 224),
        images(1, 224, 224),
        {0: "batch"},
        {"attention": 12, "layer_norm": 25, "gelu": 12},
    ),
}
