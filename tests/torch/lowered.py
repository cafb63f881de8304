"""Runs a function of PyTorch's through the lowering alone, with no Dynamo."""

import torch
from torch.utils._pytree import tree_leaves

import cotan
from cotan.torch._capture import capture
from cotan.torch._lowering import evaluate, refusal


def calls(graph):
    return [node for node in graph.graph.nodes if node.op == "call_function"]


def trace(f, inputs):
    return capture(lambda args: tree_leaves(f(*args)), inputs).module


def refusals(graph):
    return {str(node.target): reason for node in calls(graph) if (reason := refusal(node))}


def to_cotan(tensors):
    return tuple(cotan.tensor(x.detach().contiguous()) for x in tensors)


def to_torch(tensors):
    return [torch.from_dlpack(x, copy=True) for x in tensors]


def results_and_gradients(graph, inputs, wrt, cotangents):
    """`wrt` lists the places of some inputs, and `cotangents` is by the place of a result."""

    def both(values, given):
        def forward(*chosen):
            args = dict(enumerate(values)) | dict(zip(wrt, chosen, strict=True))
            results = evaluate(graph, list(args.values()), None)
            return tuple(results[i] for i in cotangents)

        gradients = cotan.vjp(forward, [values[i] for i in wrt], given)[1] if cotangents else ()
        return evaluate(graph, values, None), gradients

    return map(to_torch, cotan.jit(both)(to_cotan(inputs), to_cotan(cotangents.values())))


def check(f, inputs, graph, **tolerance):
    """Compares the graph with `f`, for the results and the gradients of inputs that ask for one."""
    expected = tree_leaves(f(*inputs))
    wrt = [i for i, x in enumerate(inputs) if x.requires_grad]
    generator = torch.Generator().manual_seed(1)
    cotangents = {
        i: torch.randn(y.shape, generator=generator).to(y.dtype)
        for i, y in enumerate(expected)
        if y.requires_grad and wrt
    }
    results, gradients = results_and_gradients(graph, inputs, wrt, cotangents)
    torch.testing.assert_close(results, expected, equal_nan=True, **tolerance)
    if cotangents:
        outputs, chosen = [expected[i] for i in cotangents], [inputs[i] for i in wrt]
        wanted = torch.autograd.grad(
            outputs, chosen, [*cotangents.values()], materialize_grads=True
        )
        torch.testing.assert_close(gradients, wanted, equal_nan=True, **tolerance)
