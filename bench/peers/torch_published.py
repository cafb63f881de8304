"""Well-known architectures with random weights, as `cotan train` gets them from an ONNX file.

An export for inference has no dropout, and its batch norms are folded into the convolutions. These
modules are made so beforehand, so that PyTorch does no more work than Cotan.
"""

import importlib
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from bench.peers.torch_models import Workload, cross_entropy, labels

BATCH, CLASSES, TOKENS, SIDE = 16, 10, 128, 224


class TextClassifier(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, ids: Tensor) -> Tensor:
        return self.inner(input_ids=ids, attention_mask=ids != 0).logits


class ImageClassifier(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, images: Tensor) -> Tensor:
        return self.inner(images).logits


def from_transformers(family: str, task: str, **settings: object) -> nn.Module:
    """Imported late, or its memory would count against every workload."""
    transformers = importlib.import_module("transformers")
    config = getattr(transformers, f"{family}Config")(num_labels=CLASSES, **settings)
    return getattr(transformers, f"{family}For{task}Classification")(config)


def fold_norms(model: nn.Module, images: Tensor) -> None:
    """They first take the images' statistics, which keeps the activations at their usual size."""
    pairs = [layer for layer in model.modules() if hasattr(layer, "normalization")]
    pairs = [layer for layer in pairs if isinstance(layer.normalization, nn.BatchNorm2d)]
    for layer in pairs:
        layer.normalization.momentum = 1
    with torch.no_grad():
        model.train()(images)
    model.eval()
    for layer in pairs:
        layer.convolution = fuse_conv_bn_eval(layer.convolution, layer.normalization)
        layer.normalization = nn.Identity()
    # A bias that the folding made is frozen at first.
    model.requires_grad_()


def roughen(model: nn.Module) -> None:
    """The exporter would drop biases of zero, and merge equal weights."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.02 * torch.randn_like(parameter)


def image_workload(inner: nn.Module) -> Workload:
    model = ImageClassifier(inner)
    images = torch.randn(BATCH, 3, SIDE, SIDE).to(memory_format=torch.channels_last)
    roughen(model)
    fold_norms(model, images[:4])
    model.to(memory_format=torch.channels_last)
    return Workload(model, images, labels(CLASSES, BATCH), cross_entropy)


def distilbert() -> Workload:
    model = TextClassifier(from_transformers("DistilBert", "Sequence")).eval()
    roughen(model)
    ids = torch.randint(1, model.inner.config.vocab_size, (BATCH, TOKENS))
    ids[1::2, -TOKENS // 4 :] = 0
    return Workload(model, ids, labels(CLASSES, BATCH), cross_entropy)


def resnet18() -> Workload:
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    return image_workload(from_transformers("ResNet", "Image", layer_type="basic", **sizes))


def mobilenetv2() -> Workload:
    return image_workload(from_transformers("MobileNetV2", "Image", tf_padding=False))


PUBLISHED = {"distilbert": distilbert, "resnet18": resnet18, "mobilenetv2": mobilenetv2}


def export(w: Workload, folder: Path) -> None:
    """Writes model.onnx, and the batch as data.npz."""
    inputs = w.inputs.contiguous()
    np.savez(folder / "data.npz", inputs=inputs.numpy(), labels=w.targets.numpy())
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            w.model.to(memory_format=torch.contiguous_format),
            (inputs,),
            folder / "model.onnx",
            input_names=["inputs"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
