"""ONNX files of the models. Each is made once, and kept in $COTAN_MODELS."""

import os
import warnings
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

FOLDER = Path(os.environ.get("COTAN_MODELS", Path(__file__).parents[2] / "build-exports"))
BANKING = Path(os.environ.get("COTAN_BANKING77", Path(__file__).parents[3] / "shared/banking77"))
EXPORTERS = ("torchscript", "dynamo")


def cached(name, write):
    """The file that `write` makes. Its folder gets its name only once it is whole."""
    folder = FOLDER / name
    if not folder.exists():
        partial = FOLDER / f"{name}.partial"
        partial.mkdir(parents=True, exist_ok=True)
        write(partial / "model.onnx")
        partial.rename(folder)
    return folder / "model.onnx"


def write_export(model, exporter, path, opset=None):
    module = model.module()
    example = tuple(torch.from_numpy(array) for array in model.example.values())
    if exporter == "dynamo":
        shapes = torch.export.ShapesCollection()
        for tensor in example:
            shapes[tensor] = model.axes
        options = {"dynamic_shapes": shapes.dynamic_shapes(module, example), "verbose": False}
    else:
        options = {"dynamic_axes": dict.fromkeys(model.example, model.axes)}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            example,
            path,
            input_names=list(model.example),
            output_names=[model.output],
            opset_version=opset,
            dynamo=exporter == "dynamo",
            **options,
        )


def exported(name, model, exporter, opset=None):
    folder = f"{name}-{exporter}" + (f"-{opset}" if opset else "")
    return cached(folder, lambda path: write_export(model, exporter, path, opset))


def published(file="model.onnx"):
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
