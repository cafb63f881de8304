"""Tensors cross without copies, so each way of sharing or writing to them is tried here."""

import pytest
import torch
from twins import backward, check, check_use, compiled, doubles


def written_to_in_turn(f):
    """Shows which of the input and the results share memory."""
    x = doubles(3, 4).detach()
    tensors = [x, *f(x)]
    for i, y in enumerate(tensors):
        y.add_(2**i)
    return tensors, f(x.clone())


def views_of_the_input(x):
    return x, x[1], x.T.detach(), x.clone(), x + 0


def views_of_one_another(x):
    y = x.sin()
    return y.T, y[1:, ::2], *y.split(2, 1), y.clone()


def one_value_twice(x):
    return x.sin(), x.sin()


def constants(x):
    return torch.ones(3), torch.zeros_like(x), torch.tensor([1.0, 2.0])


def a_written_input(x):
    row = x[1]
    row.mul_(2)
    return x, row, x.view(-1), x + 1


def a_written_result(x):
    y = x.sin()
    row = y[0]
    row += 1
    return y, row


def strides(x):
    return x.T * 2, x.sin()[:, 1], (x * 2).T.contiguous()


SHARING = [
    *(views_of_the_input, views_of_one_another, one_value_twice, constants),
    *(a_written_input, a_written_result, strides),
]


@pytest.mark.parametrize("f", SHARING)
def test_results_share_memory_as_in_pytorch(f):
    check_use(f, written_to_in_turn)


@pytest.mark.parametrize("f", [f for f in SHARING if f is not constants])
def test_and_have_the_same_gradients(f):
    def use(f):
        x = doubles(3, 4)
        return backward(f(x * 1)), x.grad

    # There the graph is cut after `row`, so the second part takes two inputs that overlap.
    check_use(f, use, ["mul_", "view", "add"] if f is a_written_input else [])


def test_a_result_may_be_changed_before_the_backward_pass():
    x = doubles(3, 2)
    for y in compiled(lambda x: (x.exp(), x.T.sin()))(x):
        y.mul_(3).sum().backward(retain_graph=True)
    torch.testing.assert_close(x.grad, 3 * (x.exp() + x.cos()))


def test_so_may_an_input_that_it_does_not_read():
    def use(f):
        x, w = doubles(3), doubles(3)
        y = x * 1
        y += f(y, w)
        return backward(y), x.grad, w.grad

    check_use(lambda y, w: (y + w).sin(), use)


@pytest.mark.parametrize("create_graph", [False, True])
def test_one_that_it_reads_may_not(create_graph):
    x, scale = doubles(3), doubles(3).detach()
    y = compiled(lambda x, scale: (x * scale).sum())(x, scale)
    scale[0] = 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(y, x, create_graph=create_graph)


@pytest.mark.parametrize(
    "move", [torch.Tensor.share_memory_, lambda x: setattr(x, "data", x.clone())]
)
def test_an_input_may_get_other_memory(move):
    x, scale = doubles(100_000), doubles(100_000).detach()
    expected = scale.clone()
    y = compiled(lambda x, scale: (x * scale).sum())(x, scale)
    move(scale)
    torch.zeros_like(scale)  # It would get the memory, if that were free.
    y.backward()
    torch.testing.assert_close(x.grad, expected)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_the_graph_may_overwrite_what_its_backward_pass_reads(mode):
    def f(x, state):
        y = x * state.clone()
        with mode():
            state.add_(1)
        return y

    def use(f):
        x, state = doubles(3), doubles(3).detach()
        return backward(f(x, state) * f(x, state)), x.grad, state

    check_use(f, use)


def test_gradients_are_not_shared():
    def use(f):
        x, y, z = doubles(3), doubles(3), doubles(3)
        seed = torch.ones(3).double()
        for _ in range(3):
            torch.autograd.backward(f(x, y, z), [seed, seed])
            x.grad.mul_(2)
            z.grad.add_(1)
        return x.grad, y.grad, z.grad, seed

    check_use(lambda x, y, z: (x + y, z.floor()), use)


def test_one_tensor_as_two_inputs():
    def use(f):
        x = doubles(3)
        return backward(f(x, x[:])), x.grad

    check_use(lambda x, y: x * y.sin(), use)


def test_inputs_that_overlap_and_are_written():
    def f(x, y):
        x.mul_(2)
        return x + y

    def use(f):
        x = doubles(5).detach()
        return f(x[:4].clone(), x[1:]), f(x[:4], x[1:]), x

    check_use(f, use, ["mul_", "add"])


def through_detach(x):
    y = x * 2
    y.detach().clamp_(-1, 1)
    return y.sin()


def without_gradients(x):
    y = x * 2
    with torch.no_grad():
        y.clamp_(-1, 1)
    return y.sin()


@pytest.mark.parametrize(("f", "names"), [(through_detach, ["clamp_"]), (without_gradients, [])])
def test_a_write_that_autograd_does_not_see_lets_the_gradient_through(f, names):
    check(f, (9,), in_pytorch=names)
