"""Exceptions, threads and memory."""

import gc
import os
import re
import subprocess
import sys
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import cotan


def test_an_error_is_an_exception_and_does_not_stick():
    with pytest.raises(
        cotan.ArgumentError, match=r"matmul: cannot multiply f64\[2,3\] by f64\[2,3\]"
    ):
        cotan.ones((2, 3)) @ cotan.ones((2, 3))
    with pytest.raises(IndexError, match="label 7"):
        cotan.jit(cotan.nn.cross_entropy)(np.ones((1, 3)), np.array([7]))
    with pytest.raises(OSError, match="nowhere"):
        cotan.load("nowhere")
    assert cotan.ones(2).sum().item() == 2


class OwnError(Exception):
    pass


def fail(*_):
    raise OwnError("mine", 3)


def through_a_rule(x):
    return cotan.custom_gradient(cotan.sin, fail)(x)


def at_run_time(x):
    return cotan.scan(lambda s, _: (cotan.host(fail, like=0.0)(s), None), x, length=3)[0]


@pytest.mark.parametrize(
    "f",
    [
        cotan.jit(fail),
        cotan.grad(cotan.jit(lambda x: cotan.cond(x > 0, fail, cotan.sin, x))),
        cotan.grad(through_a_rule),
        cotan.jit(at_run_time),
    ],
)
def test_an_exception_in_a_callback_comes_through_intact(f):
    for _ in range(2):
        with pytest.raises(OwnError) as caught:
            f(1.0)
        assert caught.value.args == ("mine", 3)
        assert traceback.extract_tb(caught.tb)[-1].name == "fail"


def test_a_callback_may_catch_an_error_and_go_on():
    def f(x):
        try:
            return x.reshape(7)
        except ValueError:
            return x + 1

    assert cotan.jit(f)(np.ones(2)).tolist() == [2, 2]


def test_python_cannot_branch_on_a_traced_value():
    with pytest.raises(TypeError, match=r"traced\. Use cotan\.cond"):
        cotan.grad(lambda x: x if x > 0 else -x)(1.0)
    with pytest.raises(cotan.TracedValueError, match="no elements yet"):
        cotan.jit(np.sin)(1.0)


def test_a_traced_value_that_escapes_is_refused():
    escaped = []
    cotan.jit(escaped.append)(1.0)
    assert repr(escaped[0]) == "Tensor(traced float64[])"
    with pytest.raises(cotan.Error):
        escaped[0] + 1


def test_containers_that_cannot_pass():
    endless = []
    endless.append(endless)
    for tree, message in [(endless, "nest"), ({1: 2.0}, "must be strings"), ({"a\0": 1}, "zero")]:
        with pytest.raises((TypeError, ValueError), match=message):
            cotan.jit(lambda x: x)(tree)


def test_nans_can_be_found():
    cotan.check_nans()
    try:
        with pytest.raises(FloatingPointError, match="sqrt"):
            cotan.sqrt(-1.0)
    finally:
        cotan.check_nans(False)


@contextmanager
def switching_threads_after(seconds):
    before = sys.getswitchinterval()
    sys.setswitchinterval(seconds)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


def test_other_threads_run_while_a_plan_does():
    """Python never takes the GIL from this thread, so the other runs only if Cotan lets go."""
    count = cotan.jit(lambda n: cotan.while_loop(lambda i: i < n, lambda i: i + 1, 0))
    f, args = count._prepare(cotan.tensor(20000))
    f(*args)
    go, has_run = threading.Event(), []
    other = threading.Thread(target=lambda: has_run.append(go.wait()))
    with switching_threads_after(1000):
        other.start()
        go.set()
        ran_meanwhile = any(f(*args) is not None and has_run for _ in range(10000))
    other.join()
    assert ran_meanwhile


def test_threads_take_turns_and_record_apart():
    def work(n):
        slope = cotan.grad(lambda x: (x**n).sum())
        for _ in range(100):
            with cotan.record(n % 2 == 0):
                x = cotan.watch(np.full(3, 2.0))
                y = (x * x).sum()
            assert slope(x).tolist() == [n * 2 ** (n - 1)] * 3
            if n % 2:
                with pytest.raises(cotan.Error):
                    y.backward()
            else:
                assert cotan.gradients(y, x).tolist() == [4] * 3

    with switching_threads_after(1e-5), ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_nothing_leaks():
    big = np.ones(4096)

    def work(rounds):
        for _ in range(rounds):
            captured = big.copy()
            y = cotan.jit(lambda t, c=captured: {"y": [t[0] + c]})((cotan.asarray(big.copy()),))
            np.from_dlpack(y["y"][0]), np.asarray(cotan.parameter(big)), cotan.tensor(big[::2])
            with pytest.raises(OwnError):
                cotan.jit(fail)(big)

    work(100)
    before = resident_bytes()
    work(1000)
    assert resident_bytes() - before < 4e6


def test_settings_come_before_the_first_use():
    program = """
import sys, cotan
try:
    cotan.configure(device="abacus")
except ValueError as error:
    print(error)
cotan.configure(threads=3)
print(cotan.device(), "torch" in sys.modules)
"""
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert "abacus" in lines[0]
    assert lines[1].endswith("3 threads False")
    cotan.ones(1)
    with pytest.raises(RuntimeError, match="before"):
        cotan.configure(threads=1)


def test_exit_does_not_wait_for_a_daemon_thread():
    program = """
import os, sys, threading, cotan
started = threading.Event()

def wait(x):
    started.set()
    threading.Event().wait()

class Last:
    x = cotan.ones(2)

    def __del__(self, write=os.write):
        try:
            self.x.shape
        except RuntimeError as error:
            write(1, str(error).encode())

threading.Thread(target=cotan.jit(wait), args=(1,), daemon=True).start()
started.wait()
sys.last = Last()
"""
    output = subprocess.check_output([sys.executable, "-c", program], timeout=120)
    assert b"Python is exiting" in output


def test_a_variable_comes_back_while_its_object_is_destroyed():
    held, found = [cotan.parameter(2.0, "v")], []
    slopes = cotan.grad(lambda x: x * held[0], "parameters")
    slopes(1.0)
    weakref.finalize(held[0], lambda: found.append(slopes(1.0)[0][0]))
    held.clear()
    assert slopes(1.0)[0][0] is found[0]
    assert (found[0].name, found[0].item()) == ("v", 2)


def test_a_rule_does_not_keep_its_owner_alive():
    class Reversal:
        def __init__(self):
            self.apply = cotan.custom_gradient(lambda x: x, self.backward)

        def backward(self, arguments, result, cotangent):
            return [-cotangent]

    layer = Reversal()
    assert cotan.grad(layer.apply)(1.0) == -1
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


def test_the_stub_lists_the_extension_s_names():
    stub = Path(cotan.__file__).with_name("_core.pyi").read_text()
    listed = set(re.findall(r"^(?:def |class )?([a-zA-Z]\w*)[:(]", stub, re.MULTILINE))
    assert listed == {name for name in dir(cotan._core) if not name.startswith("_")}
