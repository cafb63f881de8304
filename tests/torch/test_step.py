"""cotan.torch.TrainingStep beside the loop that it stands for."""

import copy
import gc
import random
import weakref
from functools import partial

import pytest
import torch
from torch import nn, optim
from torch.nn import functional
from twins import compiled, eager_step

import cotan
from cotan.torch import TrainingStep


def network():
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)).double()


def batch(rows=4):
    return torch.randn(rows, 3).double(), torch.randn(rows, 2).double()


def squared_error(model, x, y):
    return functional.mse_loss(model(x), y)


def three_steps(step, *_):
    return [step(*batch()) for _ in range(3)]


def adamw(model):
    return optim.AdamW(model.parameters(), 0.05, weight_decay=0.2)


def check(model=network, loss=squared_error, optimizer=adamw, use=three_steps, **options):
    """`use(step, model, optimizer)` trains, and gives whatever else should agree."""

    def run(make_step):
        torch.manual_seed(1)
        m = model()
        o = optimizer(m)
        results = use(make_step(m, loss, o, **options), m, o)
        return results, m.state_dict(), o.state_dict()["state"]

    tolerance = 1e-5 if options else 1e-9  # PyTorch adds 1e-6 to the norm that it clips by.
    torch.testing.assert_close(run(TrainingStep), run(eager_step), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "kind",
    [
        partial(optim.SGD, maximize=True),
        partial(optim.SGD, momentum=0.8, nesterov=True, weight_decay=0.1),
        partial(optim.Adam, betas=(0.0, 0.9), eps=1e-3, weight_decay=0.1),
        partial(optim.AdamW, fused=True),
        partial(optim.Adagrad, lr_decay=0.1, initial_accumulator_value=0.5, weight_decay=0.1),
        partial(optim.RMSprop, momentum=0.5, centered=True, weight_decay=0.1),
        optim.RMSprop,
    ],
)
def test_each_optimizer(kind):
    check(optimizer=lambda model: kind(model.parameters(), lr=0.05))


def test_clipping():
    check(optimizer=lambda model: optim.SGD(model.parameters(), 0.5), max_norm=0.3)


@pytest.mark.filterwarnings("error")
def test_groups_and_a_scheduler_with_no_new_compilation():
    def optimizer(model):
        first = {"params": model[0].parameters(), "lr": 0.2, "weight_decay": 0}
        return optim.AdamW(
            [first, {"params": model[2].parameters()}], lr=torch.tensor(0.03).double()
        )

    def use(step, _, optimizer):
        scheduler = optim.lr_scheduler.LambdaLR(optimizer, [lambda i: i / 9, lambda i: 0.8**i])
        return [(step(*batch()), scheduler.step()) for _ in range(10)]

    check(optimizer=optimizer, use=use)


def test_a_scheduler_that_changes_the_momentum_is_followed_with_a_warning():
    def use(step, _, optimizer):
        scheduler = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)
        return [(step(*batch()), scheduler.step()) for _ in range(9)]

    with pytest.warns(RuntimeWarning, match="compiled again at every call"):
        check(use=use)


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.unused = (nn.Linear(3, 3).double() for _ in range(3))
        self.second.weight = self.first.weight
        self.table = nn.Embedding(6, 3).double()
        self.out = nn.Parameter(torch.randn(2, 3).double().T)
        self.shift = torch.randn(3, 2).double()[:, 0]
        self.register_buffer("mean", torch.zeros(3).double())
        self.register_buffer("earlier_mean", torch.zeros(3).double())
        self.register_buffer("calls", torch.tensor(0))
        self.last = torch.empty(0)

    def forward(self, x):
        self.last = self.second(self.first(x).tanh()) + self.table(x.argmax(1)) + self.shift
        self.mean, self.earlier_mean = self.last.detach().mean(0), self.mean
        self.calls += 1
        with torch.no_grad():
            fixed = self.unused(x) * self.first.bias
        return (self.last - self.earlier_mean + fixed) @ self.out


def test_tied_unused_and_transposed_parameters_and_buffers_of_each_kind():
    def use(step, model, _):
        results = three_steps(step)
        model.shift.add_(1)
        return results + three_steps(step)

    check(Awkward, use=use)


def test_a_parameter_outside_the_model():
    def run(make_step):
        torch.manual_seed(1)
        model, scale = network(), torch.ones((), dtype=torch.float64, requires_grad=True)
        optimizer = optim.Adam([scale, *model[0].parameters()], 0.1)
        step = make_step(model, lambda m, x, y: squared_error(m, x * scale, y), optimizer)
        return three_steps(step), scale, model.state_dict()

    torch.testing.assert_close(run(TrainingStep), run(eager_step))


def replace_parameter(model, optimizer):
    model[2].bias = nn.Parameter(model[2].bias.detach().clone())
    optimizer.add_param_group({"params": [model[2].bias]})


def reload(model, optimizer):
    saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
    three_steps(eager_step(model, squared_error, optimizer))
    model.load_state_dict(saved[0])
    optimizer.load_state_dict(saved[1])


@pytest.mark.parametrize(
    "change",
    [
        replace_parameter,
        reload,
        lambda model, _: setattr(model[0].weight, "data", model[0].weight.data * 2),
        lambda model, _: nn.init.ones_(model[0].weight),
        lambda model, _: model[0].requires_grad_(False),
        lambda model, _: model.insert(1, nn.ReLU()),
        lambda model, _: model[1].register_forward_hook(lambda _, __, y: 2 * y),
        lambda _, optimizer: optimizer.state.clear(),
        lambda model, optimizer: optimizer.state[model[0].bias]["exp_avg"].share_memory_(),
        lambda _, optimizer: optimizer.param_groups[0].update(weight_decay=0),
        lambda model, optimizer: three_steps(eager_step(model, squared_error, optimizer)),
    ],
)
def test_it_follows_a_change_between_steps(change):
    def use(step, model, optimizer):
        results = three_steps(step)
        change(model, optimizer)
        return results + three_steps(step)

    check(use=use)


def test_modes_and_sizes_in_turn_are_traced_once_each():
    calls = []

    class Counted(nn.BatchNorm1d):
        def forward(self, x):
            calls.append(type(x) is not torch.Tensor)
            return super().forward(x)

    def use(step, model, _):
        results = []
        for training, rows in [(True, 4), (False, 4), (True, 3)] * 2:
            model.train(training)
            results.append(step(*batch(rows)))
        return results

    check(lambda: nn.Sequential(network(), nn.Tanh(), Counted(2)).double(), use=use)
    assert sum(calls) == 3


def test_numbers_that_the_loss_takes_from_python():
    weight = 1

    def loss(model, data, power):
        return weight * squared_error(model, data["x"], data["y"]) ** power

    def use(step, *_):
        nonlocal weight
        results = []
        for weight, power in [(1, 1), (3, 1), (3, 2)]:  # noqa: B007
            results.append(step(dict(zip("xy", batch(), strict=True)), power))
        return results

    check(loss=loss, use=use)


SCALE = 1


def test_a_global_of_the_loss(monkeypatch):
    def use(step, *_):
        monkeypatch.setitem(globals(), "SCALE", 1)
        first = step(*batch())
        monkeypatch.setitem(globals(), "SCALE", 2)
        return first, step(*batch())

    check(loss=lambda *args: SCALE * squared_error(*args), use=use)


def test_a_model_that_is_compiled_already():
    check(lambda: compiled(network()))


def test_a_loss_module():
    model, (x, y) = network(), batch()
    expected = squared_error(model, x, y)
    torch.testing.assert_close(TrainingStep(model, nn.MSELoss(), adamw(model))(x, y), expected)


def test_gradients_inside_the_loss():
    def loss(model, x, y):
        early = x.sin()
        x.requires_grad_()
        hidden = model[0](x + early)
        u = model[2](hidden.tanh())
        (penalty,) = torch.autograd.grad(u, x, y * u, create_graph=True)
        (fixed,) = torch.autograd.grad([u.sum(), u], hidden, [None, y], retain_graph=True)
        return penalty.square().sum() + (fixed * hidden).sum()

    check(loss=loss)


def test_a_gradient_for_the_parameters_inside_the_loss():
    def loss(model, x, y):
        own = dict(model.named_parameters())
        slopes = torch.autograd.grad(squared_error(model, x, y), [*own.values()], create_graph=True)
        adapted = {name: own[name] - slope for name, slope in zip(own, slopes, strict=True)}
        return torch.func.functional_call(model, adapted, x).square().mean()

    check(loss=loss)


def test_dropout_follows_the_seed_and_is_the_same_for_an_inner_gradient():
    def loss(model, x):
        y = functional.dropout(x)
        (slope,) = torch.autograd.grad(y.sum(), x)
        return (slope * x - y).abs().sum() + y.sum() * 1e-3 + 0 * model.bias.sum()

    model, x = nn.Linear(1, 1), torch.ones(1000, requires_grad=True)
    step = TrainingStep(model, loss, adamw(model))
    torch.manual_seed(5)
    losses = [step(x).item() for _ in range(3)]
    torch.manual_seed(5)
    assert step(x) == losses[0]
    assert len(set(losses)) > 1
    assert losses == pytest.approx([1] * 3, abs=0.15)


def test_a_graph_from_before_the_step_is_stale():
    model = network()
    before = squared_error(model, *batch())
    TrainingStep(model, squared_error, adamw(model))(*batch())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        before.backward()


def test_a_step_that_fails_changes_nothing():
    model = nn.Sequential(network(), nn.BatchNorm1d(2)).double()
    optimizer = adamw(model)
    step = TrainingStep(model, nn.CrossEntropyLoss(), optimizer)
    step(batch()[0], torch.tensor([0, 1, 1, 0]))
    before = copy.deepcopy((model.state_dict(), optimizer.state_dict()["state"]))
    with pytest.raises(IndexError, match="5"):
        step(batch()[0], torch.tensor([0, 1, 5, 0]))
    after = model.state_dict(), optimizer.state_dict()["state"]
    torch.testing.assert_close(after, before, rtol=0, atol=0)


def test_a_step_lets_go_of_the_model():
    model = network()
    TrainingStep(model, squared_error, adamw(model))(*batch())
    memory = weakref.ref(model[0].weight.untyped_storage())
    del model
    gc.collect()
    assert memory() is None


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x

    @staticmethod
    def backward(_, gradient):
        return -gradient


def count(model, x):
    model.calls += 1
    return model(x)


def hook(model, x):
    y = model(x)
    y.register_hook(torch.neg)
    return y


def clip_weights(model, x):
    model[0].weight.data.clamp_(-0.1, 0.1)
    return model(x)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda model, x: model(x).lgamma(), "aten.lgamma"),
        (lambda model, x: model(x) if x.sum() > 0 else -model(x), "a tensor's values"),
        (lambda model, x: Reversal.apply(model(x)), "autograd.Function"),
        (lambda model, x: model(x.mul_(2)), "the batch in place"),
        (lambda model, x: model(x) * random.random(), "from Python or NumPy"),
        (lambda model, x: model(x.unsqueeze_(0)), "the shape or the memory of an input"),
        (count, '"calls"'),
        (lambda model, x: setattr(model, "hidden", model(x)) or model.hidden, '"hidden"'),
        (hook, "register_hook"),
        (clip_weights, "without autograd's knowledge"),
    ],
)
def test_a_loss_that_it_cannot_follow(forward, message):
    model = network()
    model.calls = 0
    step = TrainingStep(model, lambda model, x: forward(model, x).sum(), adamw(model))
    with pytest.raises(cotan.UnsupportedError, match=message):
        step(batch()[0])
    assert model.calls == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model, _: model[0].bias.register_hook(torch.neg), "a parameter has a hook"),
        (lambda model, _: model[2].register_full_backward_hook(print), "backward hook"),
        (lambda model, _: setattr(model[2].bias, "data", model[0].bias.data[:2]), "overlaps"),
        (lambda _, optimizer: optimizer.register_step_pre_hook(print), "optimizer's hooks"),
        (lambda _, optimizer: optimizer.param_groups[0].update(amsgrad=True), "amsgrad"),
    ],
)
def test_a_change_that_it_cannot_follow(change, message):
    model = network()
    optimizer = adamw(model)
    step = TrainingStep(model, squared_error, optimizer)
    step(*batch())
    change(model, optimizer)
    with pytest.raises(cotan.UnsupportedError, match=message):
        step(*batch())


def test_mistakes():
    model = network()
    with pytest.raises(cotan.UnsupportedError, match="not LBFGS"):
        TrainingStep(model, squared_error, optim.LBFGS(model.parameters()))
    with pytest.raises(TypeError, match="one float"):
        TrainingStep(model, lambda model, x, _: model(x), adamw(model))(*batch())
    with pytest.raises(cotan.UnsupportedError, match="let the loss capture it"):
        TrainingStep(model, lambda model, x: model(x).sum(), adamw(model))(model[0].weight)
    with pytest.raises(ValueError, match="reaches a parameter"):
        TrainingStep(model, squared_error, adamw(network()))(*batch())
