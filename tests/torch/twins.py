"""Running the same code in eager PyTorch and through Cotan, and comparing all that it leaves."""

import copy
import warnings

import torch
from torch.utils._pytree import tree_leaves

import cotan.torch

# An installed package has an entry point, and a build's folder has none.
if "cotan" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(cotan.torch.backend, name="cotan")


def compiled(f, **options):
    torch.compiler.reset()
    return torch.compile(f, backend="cotan", **options)


def doubles(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def fallbacks():
    return {each.operator for each in cotan.torch.report()}


def observe(use, f):
    torch.manual_seed(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cotan.torch.FallbackWarning)
        return use(f)


def check_use(f, use, in_pytorch=(), **options):
    """`use` makes its own inputs, calls f, and gives whatever should agree."""
    expected = observe(use, copy.deepcopy(f))
    found = observe(use, compiled(copy.deepcopy(f), **options))
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-11, check_stride=True)
    flags = [[getattr(x, "requires_grad", None) for x in tree_leaves(y)] for y in (found, expected)]
    assert flags[0] == flags[1]
    assert fallbacks() == set(in_pytorch), cotan.torch.report()


def backward(results):
    """With cotangents that tell the elements apart."""
    outputs = [y for y in tree_leaves(results) if torch.is_tensor(y) and y.requires_grad]
    sum((y * torch.arange(y.numel()).reshape(y.shape).cos()).sum() for y in outputs).backward()
    return results


def gradients(*sources):
    leaves = [x.parameters() if isinstance(x, torch.nn.Module) else [x] for x in sources]
    return [x.grad for each in leaves for x in each]


def check(f, *shapes, in_pytorch=(), **options):
    def use(f):
        inputs = [doubles(*shape) for shape in shapes]
        results = backward(f(*inputs))
        return results, gradients(*inputs, *[f] * isinstance(f, torch.nn.Module))

    check_use(f, use, in_pytorch, **options)


def assert_near(found, expected, tolerance):
    """Relative to the largest element of all, since some gradients are only rounding."""
    largest = max(x.abs().max().item() for x in expected if x is not None and x.numel())
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance * largest)


def check_backend(model, loss, batch, tolerance):
    """`loss(model, *batch)` gives a loss, or one and other results."""

    def run(model, call):
        results = tree_leaves(loss(call, *batch))
        results[0].backward()
        return results, gradients(model), [x.double() for x in model.buffers()]

    twin = copy.deepcopy(model)
    expected, found = run(twin, twin), run(model, compiled(model))
    assert not fallbacks(), cotan.torch.report()
    for ours, theirs in zip(found[0], expected[0], strict=True):
        assert_near([ours], [theirs], tolerance)
    assert_near(found[1], expected[1], tolerance)
    torch.testing.assert_close(found[2], expected[2], rtol=tolerance, atol=tolerance)


def eager_step(model, loss, optimizer, max_norm=None):
    def step(*batch):
        optimizer.zero_grad()
        value = loss(model, *batch)
        value.backward()
        if max_norm:
            torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimizer.step()
        return value.detach()

    return step


def check_steps(model, loss, batch, tolerance):
    """Plain SGD, so that each parameter's change is its gradient."""

    def run(make_step):
        own = copy.deepcopy(model)
        step = make_step(own, loss, torch.optim.SGD(own.parameters(), 0.01))
        losses = [step(*batch)]
        pairs = zip(own.parameters(), model.parameters(), strict=True)
        changes = [(new - old).detach() for new, old in pairs]
        return [*losses, step(*batch)], changes, [x.double() for x in own.buffers()]

    found, expected = run(cotan.torch.TrainingStep), run(eager_step)
    assert_near(found[0], expected[0], tolerance)
    assert_near(found[1], expected[1], tolerance)
    torch.testing.assert_close(found[2], expected[2], rtol=tolerance, atol=tolerance)
