"""ONNX models: running, training and saving them."""

import os
from typing import Any, TypeAlias

from . import _core
from ._dtypes import DTypeLike, as_dtype
from ._function import Function, Tree
from ._tensor import Tensor
from ._transforms import choice, precision_number
from ._variable import Variable

__all__ = ["Model", "load"]

Path: TypeAlias = str | os.PathLike[str]

_LOSSES = "stored", "cross-entropy", "mse", "bce", "causal-lm"
_TASK = {
    "target", "output", "batch", "text", "text_pair", "tokenizer", "max_length", "ignore",
    "skip_bad_rows", "image_height", "image_width",
}  # fmt: skip


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    return {k: os.fsencode(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}


def _task(data: Path, loss: str, options: dict[str, Any]) -> dict[str, Any]:
    return _plain(options | {"data": data, "loss": choice("loss", loss, _LOSSES)})


class Model:
    """A function from the inputs, in order or by name, to a dictionary of the outputs.

    It can be differentiated and compiled like any other, and its trainable weights are parameters.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        inputs, outputs, weights = _core.describe_model(function)
        # From names to types, such as "f32[batch,784]".
        self.inputs, self.outputs = dict(inputs), dict(outputs)
        self.parameters = {name: w for name, w in weights if isinstance(w, Variable)}

    def __call__(self, *args: Tree, **kwargs: Tree) -> dict[str, Tensor]:
        if len(args) > len(self.inputs):
            raise TypeError(f"the model takes {list(self.inputs)}, but got {len(args)} inputs")
        return dict(self.function(dict(**dict(zip(self.inputs, args, strict=False)), **kwargs)))

    def save(self, path: Path) -> None:
        """Writes the file that it came from, with its present weights."""
        _core.save_onnx(os.fsencode(path), self.function)

    def tune(self, data: Path, loss: str, **options: Any) -> "Model":
        """What `cotan train` does. The result takes over this model's weights.

        The options are the fields of ct_task_options and ct_tune_options, such as `target`,
        `epochs` and `learning_rate`. Those for callbacks, meshes, and the mean and deviation of
        pixels are left out.
        """
        task = {name: options.pop(name) for name in _TASK & options.keys()}
        if "head" in options:
            options["head"] = choice("head", options["head"], ("if-needed", "new", "keep"))
        if "precision" in options:
            options["precision"] = precision_number(options["precision"])
        return Model(_core.tune(self.function, _task(data, loss, task), _plain(options)))

    def score(self, data: Path, loss: str = "stored", **options: Any) -> dict[str, Any]:
        """What `cotan eval` does."""
        figures = _core.score(self.function, _task(data, loss, options))
        return {name: figure.tolist() for name, figure in figures.items()}

    def predict(self, data: Path, out: Path, **options: Any) -> None:
        """What `cotan predict` does."""
        _core.predict(self.function, _task(data, "stored", options), os.fsencode(out))


def load(path: Path, *, floats: DTypeLike = None, trainable: str | None = None) -> Model:
    """It computes in the type `floats`, if given. `trainable` is a pattern of further weights."""
    options = {"floats": 0 if floats is None else as_dtype(floats), "trainable": trainable}
    return Model(_core.load_onnx(os.fsencode(path), options))
