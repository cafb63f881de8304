"""Tensors and checkpoints in safetensors files. Each file is written whole or not at all."""

import os
from collections.abc import Mapping

from . import _core
from ._function import Transformed, Tree
from ._tensor import Tensor, TensorLike
from .onnx import Model, Path

__all__ = ["load", "load_checkpoint", "save", "save_checkpoint"]


def save(path: Path, tensors: Mapping[str, TensorLike]) -> None:
    _core.save_safetensors(os.fsencode(path), dict(tensors))


def load(path: Path) -> dict[str, Tensor]:
    return _core.load_safetensors(os.fsencode(path))


def _holders(tree: Tree) -> Tree:
    if isinstance(tree, dict | list | tuple):
        return [_holders(each) for each in (tree.values() if isinstance(tree, dict) else tree)]
    if isinstance(tree, Transformed):
        return tree._functions()
    return tree.function if isinstance(tree, Model) else tree


def save_checkpoint(path: Path, state: Tree) -> None:
    """Saves by name the variables in any container of them, of optimizers, models and steps."""
    _core.save_checkpoint(os.fsencode(path), _holders(state))


def load_checkpoint(
    path: Path, state: Tree, *, allow_missing: bool = False, allow_extra: bool = False
) -> None:
    """A step knows its variables only once it has been called, so list them and its optimizer."""
    options = {"allow_missing": allow_missing, "allow_extra": allow_extra}
    _core.load_checkpoint(os.fsencode(path), _holders(state), options)
