"""torch.compile(backend="cotan") on programs that are more than one plain graph."""

import gc
import subprocess
import sys
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from twins import backward, check, check_use, compiled, doubles, fallbacks, gradients, observe

import cotan
from cotan.torch import _backend


def network():
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double()


def test_importing_cotan_leaves_torch_alone():
    subprocess.run([sys.executable, "-c", "import sys, cotan; assert 'torch' not in sys.modules"],
                   check=True)  # fmt: skip


def test_a_graph_is_one_node_on_the_tape():
    model = network()
    node = compiled(model)(torch.zeros(4, 3).double()).grad_fn
    assert node.name() == "CotanGraphBackward"
    leaves = [edge.variable for edge, _ in node.next_functions if edge]
    assert set(leaves) == set(model.parameters())


def test_graph_breaks():
    def f(x, y):
        z = (x * y).sin()
        z = z.exp() if z.sum() > 0 else z * x
        torch._dynamo.graph_break()
        return z @ y.T

    check(f, (3, 4), (3, 4))


@pytest.mark.parametrize("dynamic", [None, True])
def test_changing_sizes(dynamic):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.norm = network(), nn.LayerNorm(2).double()

        def forward(self, x):
            y = self.norm(self.inner(x)).reshape(x.shape[0] * 2)
            return y / x.size(0) ** 0.5, x.shape[0] + 1

    def use(f):
        return [backward(f(doubles(rows, 3))) for rows in (4, 7, 2, 7, 1)], gradients(f)

    check_use(Model(), use, dynamic=dynamic)


def test_too_many_sizes_go_to_pytorch(monkeypatch):
    monkeypatch.setattr(_backend, "MOST_SIGNATURES", 2)
    check_use(
        lambda x: x.sin(), lambda f: [f(doubles(n)) for n in (2, 3, 4)], ["sin"], dynamic=True
    )


def test_a_number_that_changes_does_not_compile_the_rest_again():
    def use(f):
        return [f(doubles(3), scale) for scale in (0.5, 1.5, 2.5)]

    check_use(lambda x, scale: (x.sin() * scale).cos(), use, ["mul"])


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(2, 0, 1),
        lambda x: x[1:, ::2],
        lambda x: x[:, :1].expand(4, 4, 4),
        lambda x: x[2:],
    ],
)
def test_inputs_with_any_strides(view):
    def use(f):
        x = doubles(4, 4, 4)
        return backward(f(view(x))), x.grad

    check_use(lambda x: (x.sin(), x.sum(0).contiguous()), use)


def test_buffers_and_modes():
    def use(f):
        results = []
        for training in (True, True, False, True):
            f.train(training)
            results.append(f(doubles(4, 3)) + f(doubles(4, 3)))
            backward(results[-1])
        return results, gradients(f), list(f.buffers())

    check_use(nn.Sequential(network(), nn.BatchNorm1d(2)).double(), use)


def test_dropout_follows_the_seed_and_the_mode():
    f, x = compiled(nn.Dropout(0.25)), doubles(4000)
    torch.manual_seed(5)
    first, second = f(x), f(x)
    torch.manual_seed(5)
    assert torch.equal(f(x), first)
    assert not torch.equal(first, second)
    kept = first != 0
    assert 0.72 < kept.double().mean() < 0.78
    for create_graph in (True, False):
        (slope,) = torch.autograd.grad(first.sum(), x, create_graph=create_graph)
        torch.testing.assert_close(slope, kept.double() / 0.75)
    assert torch.equal(f.eval()(x), x)
    assert not fallbacks()


def test_gradients_of_any_order():
    f = compiled(lambda x, y: ((x @ y).tanh() * x.sum(), y.T.exp()))
    inputs = doubles(2, 3), doubles(2, 3).detach().T.requires_grad_()
    assert torch.autograd.gradcheck(f, inputs)
    assert torch.autograd.gradgradcheck(f, inputs)
    assert not fallbacks()


def test_only_the_gradients_that_are_needed_are_asked_for(monkeypatch):
    counts, real = [], cotan._core.gradients
    monkeypatch.setattr(
        cotan._core, "gradients", lambda y, wrt, how: counts.append(len(wrt)) or real(y, wrt, how)
    )

    def use(f):
        next(f.parameters()).requires_grad_(False)
        x = doubles(4, 3)
        return torch.autograd.grad(f(x).sum(), x), backward(f(x.detach())), gradients(f)

    check_use(network(), use)
    assert counts == [1, 3]


def test_what_no_gradient_reaches_keeps_none():
    def use(f):
        x, y, z = doubles(3), doubles(3), doubles(3)
        results = f(x, y, z)
        backward(results[0])
        backward(f(x, y, z.detach())[2])
        return results, gradients(x, y, z)

    check_use(lambda x, y, z: (x * y.detach() + torch.ones_like(z), z.exp(), x.floor()), use)


def test_a_second_backward_pass_needs_retain_graph():
    x = doubles(3)
    y = compiled(lambda x: x.sin().exp().sum())(x)
    y.backward(retain_graph=True)
    y.backward()
    torch.testing.assert_close(x.grad, 2 * x.cos() * x.sin().exp())
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


def test_cotangents_that_are_sparse_or_have_no_memory():
    f, x, ids = compiled(lambda x: x.exp()), doubles(3, 2), torch.tensor([2, 0])
    functional.embedding(ids, f(x), sparse=True).sum().backward()
    f(x).sgn().sum().backward()
    torch.testing.assert_close(x.grad, x.exp() * torch.tensor([[1], [0], [1]]))


def test_a_result_that_the_graph_uses_too_gets_its_whole_gradient():
    def f(x):
        hidden = x.sin()
        return hidden, hidden.exp()

    def use(f):
        hidden, y = f(doubles(3))
        hidden.retain_grad()
        backward([hidden, y])
        return hidden.grad

    check_use(f, use)


def test_hooks():
    def use(f):
        next(f.parameters()).register_hook(lambda gradient: 2 * gradient)
        list(f.modules())[-2].register_forward_hook(lambda _, __, y: y * y)
        return backward(f(doubles(4, 3))), gradients(f)

    check_use(network(), use)


def test_regions_without_gradients():
    def f(x):
        with torch.no_grad():
            scale = x.exp()
        return x * scale, scale

    check(f, (3,))
    for mode in (torch.no_grad, torch.inference_mode):
        check_use(network(), mode()(lambda f: f(doubles(4, 3))))


def test_a_mode_outlasts_the_graph_that_sets_it():
    def f(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        compiled(f)(doubles(3))
        assert not torch.is_grad_enabled()


def test_autocast():
    def f(x):
        with torch.autocast("cpu", torch.bfloat16):
            y = x @ x
        return y, x @ x

    x, g = torch.randn(4, 4), compiled(f)
    torch.testing.assert_close(g(x), f(x))
    with torch.autocast("cpu", torch.float16):
        torch.testing.assert_close(g(x), f(x))
    assert not fallbacks()


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return -gradient


@torch.compiler.allow_in_graph
def hidden_reversal(x):
    return Reversal.apply(x)


@torch.library.custom_op("tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


doubled.register_fake(torch.empty_like)
doubled.register_autograd(lambda _, gradient: 3 * gradient)


@pytest.mark.parametrize(
    ("middle", "names"),
    [
        (torch.lgamma, ["aten.lgamma.default"]),
        (lambda x: torch.fft.fft(x).real, ["aten._fft_r2c.default", "aten.view_as_real.default"]),
        (lambda x: Reversal.apply(x), ["autograd_function_apply"]),  # noqa: PLW0108
        (hidden_reversal, ["hidden_reversal"]),
        (doubled, ["doubled.default"]),
        (lambda x: checkpoint(torch.cos, x, use_reentrant=False), []),
        (lambda x: x[1:].as_strided((2,), (1,), 0), ["as_strided"]),
    ],
)
def test_what_cotan_lacks_runs_in_pytorch_and_the_rest_does_not(middle, names):
    check(lambda x: middle(x.exp()).sin(), (4,), in_pytorch=names)


def test_a_second_derivative_of_a_traced_function_is_an_error_and_the_advice_works():
    def slope_of(f):
        x = doubles(3)
        return backward(torch.autograd.grad(f(x).sum(), x, create_graph=True)), x.grad

    with pytest.raises(RuntimeError, match=r"torch\.compiler\.disable"):
        observe(slope_of, compiled(lambda x: Reversal.apply(x.sin()) * x))
    cotan.torch.report(clear=True)
    untraced = torch.compiler.disable(lambda x: Reversal.apply(x))  # noqa: PLW0108
    check_use(lambda x: untraced(x.sin()) * x, slope_of)


def test_shapes_that_depend_on_the_data():
    def f(x):
        return x.exp().masked_select(x > 0).sin()

    check(f, (9,), in_pytorch=["masked_select"], fullgraph=True)


@torch.library.custom_op("tests::negate", mutates_args=["x"])
def negate(x: torch.Tensor) -> None:
    x.neg_()


def test_an_operator_with_no_result():
    def f(x):
        y = x.exp()
        negate(y)
        return y.sin()

    check_use(f, lambda f: f(doubles(3).detach()), ["negate.default"])


def test_a_failure_of_cotans_is_no_failure_of_the_program(monkeypatch):
    def fail(*_):
        raise cotan.LimitError("it is too deep")

    monkeypatch.setattr(cotan._core, "call", fail)
    check(lambda x: x.sin(), (3,), in_pytorch=["sin"])


def test_a_subclass_keeps_its_own_meaning():
    class Contrary(torch.Tensor):
        @classmethod
        def __torch_function__(cls, f, types, args=(), kwargs=None):
            return super().__torch_function__(
                torch.cos if f is torch.sin else f, types, args, kwargs
            )

    x = torch.randn(3)
    y = observe(lambda f: f(x.as_subclass(Contrary)), compiled(lambda x: torch.sin(x) + 1))
    assert type(y) is Contrary
    torch.testing.assert_close(y.as_subclass(torch.Tensor), x.cos() + 1)


def test_transforms_of_torch_func():
    f = compiled(lambda x: torch.func.grad(lambda y: y.tanh().sum())(x) * x)
    with pytest.warns(cotan.torch.FallbackWarning):
        assert torch.autograd.gradcheck(f, doubles(3))


def test_a_tangent_is_not_lost():
    forward_ad, x = torch.autograd.forward_ad, torch.randn(3)
    with forward_ad.dual_level(), pytest.warns(cotan.torch.FallbackWarning, match="forward-mode"):
        tangent = forward_ad.unpack_dual(compiled(torch.sin)(forward_ad.make_dual(x, x))).tangent
    torch.testing.assert_close(tangent, x * x.cos())


def test_the_report_says_what_and_where_and_why():
    def f(x):
        return x.sin()

    with pytest.warns(cotan.torch.FallbackWarning, match="sin runs in PyTorch"):
        assert compiled(f)(torch.ones(3, device="meta")).device.type == "meta"
    (fallback,) = cotan.torch.report(clear=True)
    assert fallback.place == f"{__file__}:{f.__code__.co_firstlineno + 1}"
    assert "CPU" in fallback.reason
    assert not cotan.torch.report()


def test_a_bad_index_is_an_index_error():
    f = compiled(nn.Embedding(4, 2))
    with pytest.raises(IndexError, match="7"):
        f(torch.tensor([7]))
    assert f(torch.tensor([3])).shape == (1, 2)
    assert not fallbacks()


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_a_checkpoint_inside_or_around_a_graph_draws_the_same_again(use_reentrant):
    def checkpointed(f):
        return lambda x: checkpoint(f, x, use_reentrant=use_reentrant)

    for f in (checkpointed(compiled(nn.Dropout())), compiled(checkpointed(nn.Dropout()))):
        x = doubles(100)
        y = f(x)
        y.sum().backward()
        torch.testing.assert_close(x.grad * x, y)
    assert not fallbacks()


@pytest.mark.parametrize("goes_backward", [True, False])
def test_a_node_lets_go_of_its_inputs(goes_backward):
    f = compiled(lambda x: x.sin().sum())
    f(doubles(3) * 2)
    x = doubles(3) * 2
    memory, y = weakref.ref(x.untyped_storage()), f(x)
    del x
    assert memory() is not None
    if goes_backward:
        y.backward()
    else:
        y = y.detach()
    gc.collect()
    assert memory() is None
