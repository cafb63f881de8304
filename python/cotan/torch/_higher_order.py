"""Mending two operators that TorchDynamo makes with only the default back end in mind.

Run as they are, each would give wrong gradients and no error.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

CHECKPOINTS = {"tag_activation_checkpoint", "wrap_activation_checkpoint"}


def _checkpointed(body: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo's own would draw new random numbers when it runs the body again."""

    def checkpointed(_: GraphModule, *args: Any, **__: object) -> Any:
        return checkpoint(body, *args, use_reentrant=False)

    return checkpointed


def _refuse_recording(_: object) -> None:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "torch.compile has traced a torch.autograd.Function for its first derivative only; for "
            "create_graph=True, call it from a function under torch.compiler.disable"
        )


def autograd_function_apply(*args: Any, **kwargs: Any) -> Any:
    """Dynamo's copy of a backward function records nothing, even in a pass that should."""
    results = torch.ops.higher_order.autograd_function_apply(*args, **kwargs)
    for node in {y.grad_fn for y in tree_leaves(results) if torch.is_tensor(y)} - {None}:
        node.register_prehook(_refuse_recording)
    return results


def mend(module: GraphModule, compile_body: Callable[[GraphModule], Any]) -> None:
    for node in module.graph.nodes:
        name = node.target.name() if isinstance(node.target, torch._ops.HigherOrderOperator) else ""
        if name in CHECKPOINTS:
            node.target = _checkpointed(compile_body(module.get_submodule(node.args[0].target)))
        elif name == "autograd_function_apply":
            node.target = autograd_function_apply
