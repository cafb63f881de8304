"""Python's loops become scans where their steps are alike, and give the same results anyway."""

import pytest
import torch
from torch.nn import functional
from twins import check, compiled, doubles

import cotan

STEPS = 18


@pytest.fixture
def scans(monkeypatch):
    lengths, real = [], cotan._core.scan

    def scan(*args):
        lengths.append(args[-1]["length"])
        return real(*args)

    monkeypatch.setattr(cotan._core, "scan", scan)
    return lengths


def last_state(xs, w):
    h = c = xs.new_zeros(3)
    for x in xs.unbind(0):
        a, b = (torch.stack([x, h]) @ w).flatten().chunk(2)
        c = c * a.sigmoid() + b
        h = c.tanh()
    return h.sum()


def every_state(xs, w):
    h, states = xs[0].cos(), []
    for x in xs.sin().unbind(0):
        h = (h @ w + x).tanh()
        states.append(h)
    return torch.stack(states)


def both_ways(xs, w):
    h, columns = w.sum(0), xs.T
    for i in range(1, STEPS):
        h = (w @ h).sin() * columns[:, i]
    middle = h
    for i in range(-1, -STEPS, -1):
        h = (h @ w).cos() + columns[:, i]
    return h * middle


def a_first_state_that_broadcasts(xs, w):
    h = xs.sum()
    for _ in range(STEPS):
        h = (h * w).sin() @ w
    return h


def two_steps_back(xs, w):
    states = [xs.sum(0), xs.mean(0)]
    for _ in range(STEPS):
        states.append((states[-1] @ w).sin() + states[-2])
    return states[-1]


def rows_out_of_order(xs, w):
    h = w.sum(0)
    for i in (*range(8), 9, 8, *range(10, STEPS)):
        h = (h @ w).sin() + xs[i]
    return h


def a_number_that_changes(xs, w):
    h = xs.sum(0)
    for i in range(STEPS):
        h = (h @ w).sin() * (1 + i / 8)
    return h


def one_step_that_looks_back_further(xs, w):
    states = [xs.sum(0)]
    for i in range(STEPS):
        states.append((states[-2 if i == 6 else -1] @ w).sin() + states[-1])
    return states[-1]


@pytest.mark.parametrize(
    ("f", "lengths"),
    [
        (last_state, [18]),
        (every_state, [18]),
        (both_ways, [17, 17]),
        (a_first_state_that_broadcasts, [17]),
        (two_steps_back, []),
        (rows_out_of_order, []),
        (a_number_that_changes, []),
        (one_step_that_looks_back_further, []),
    ],
)
def test_results_and_gradients(f, lengths, scans):
    check(f, (STEPS, 3), (3, 3))
    assert scans == lengths


def test_second_derivatives(scans):
    assert torch.autograd.gradgradcheck(compiled(every_state), (doubles(STEPS, 2), doubles(2, 2)))
    assert scans


def test_each_step_draws_anew(scans):
    def f(x, w):
        total = torch.zeros_like(x)
        for _ in range(STEPS):
            total = total @ w + functional.dropout(x)
        return total

    total = compiled(f)(torch.ones(2000, 2), torch.eye(2))
    assert total.mean() == pytest.approx(STEPS, rel=0.05)
    assert total.var() == pytest.approx(STEPS, rel=0.15)
    assert scans == [STEPS]
