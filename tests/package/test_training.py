"""Optimizers, checkpoints and ONNX files."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cotan
from cotan import nn, optim

RNG = np.random.default_rng(2)
X, W = RNG.standard_normal((64, 3)), RNG.standard_normal((3, 2))
Y = X @ np.array([[1, -1], [2, 0], [0, 3.0]])


def slope_at(w):
    return 2 * X.T @ (X @ w - Y) / Y.size


def adamw_by_hand(steps, rate=lambda _: 0.1):
    w, m, v = W, 0, 0
    for t in range(1, steps + 1):
        g = slope_at(w)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w = w - rate(t - 1) * (0.01 * w + m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8))
    return w


@pytest.fixture
def w():
    return cotan.parameter(W, "w")


def loss_for(w):
    return lambda x, y: nn.squared_error(x @ w, y)


def test_a_trainer_with_a_schedule(w):
    step = optim.trainer(loss_for(w), optim.adamw(0.1, schedule=lambda t: 1 / (1 + t)))
    losses = [step(X, Y).item() for _ in range(5)]
    assert losses[0] == pytest.approx(np.mean((X @ W - Y) ** 2))
    assert_allclose(w, adamw_by_hand(5, lambda t: 0.1 / (1 + t)))


def test_an_optimizer_in_a_step_of_your_own_and_on_the_tape(w):
    adamw, params = optim.adamw(0.1), {"layer": [w]}

    @cotan.jit
    def step():
        adamw(optim.pairs(params, cotan.grad(lambda p: loss_for(p["layer"][0])(X, Y))(params)))

    step()
    adamw(cotan.grad(loss_for(w), "parameters")(X, Y))
    with cotan.record():
        loss_for(w)(X, Y).backward()
    adamw(cotan.take_gradients())
    assert_allclose(w, adamw_by_hand(3))


def test_the_other_optimizers(w):
    g = slope_at(W)
    firsts = [
        (optim.sgd(0.1, momentum=0.5, nesterov=True), 0.15 * g),
        (optim.adam(0.1), 0.1 * np.sign(g)),
        (
            optim.adagrad(0.1, schedule=optim.warmup(4, optim.cosine_schedule(9))),
            0.025 * np.sign(g),
        ),
        (optim.rmsprop(0.1, alpha=0.75), 0.2 * np.sign(g)),
    ]
    for optimizer, change in firsts:
        w.assign(W)
        optim.trainer(loss_for(w), optimizer)(X, Y)
        assert_allclose(W - w, change, 1e-6)
    optim.lbfgs(loss_for(w))(X, Y)
    assert_allclose(X @ w, Y, atol=1e-4)


def test_a_checkpoint_resumes(w, tmp_path):
    step = optim.trainer(loss_for(w), optim.adamw(0.1))
    step(X, Y)
    cotan.save_checkpoint(tmp_path / "c", step)
    fresh, adamw = cotan.parameter(0 * W, "w"), optim.adamw(0.1)
    cotan.load_checkpoint(tmp_path / "c", [fresh, adamw])
    optim.trainer(loss_for(fresh), adamw)(X, Y)
    assert_allclose(fresh, adamw_by_hand(2))
    cotan.save(tmp_path / "t", {"w": W})
    assert_array_equal(cotan.load(tmp_path / "t")["w"], W)


def test_layers():
    image = RNG.standard_normal((1, 4, 4, 1))
    sums = nn.conv(image, np.ones((2, 2, 1, 1)), stride=2)
    assert_allclose(sums, image.reshape(1, 2, 2, 2, 2, 1).sum((2, 4)))
    assert_allclose(nn.avg_pool(image, 2), sums / 4)
    assert nn.max_pool(image, (4, 4), padding=0).item() == image.max()
    assert_allclose(nn.layer_norm(X, eps=0), (X - X.mean(1)[:, None]) / X.std(1)[:, None])
    weights = np.tril(np.exp(X @ X.T / 3**0.5))
    assert_allclose(nn.attention(X, X, Y, causal=True), weights / weights.sum(1)[:, None] @ Y)
    first, second = (
        cotan.random.normal(key, 1000) for key in cotan.random.split(cotan.random.key(0))
    )
    assert (first - second).std().item() == pytest.approx(2**0.5, rel=0.1)


def test_a_step_is_explained_and_exported(w, tmp_path):
    step = optim.trainer(loss_for(w), optim.adamw(0.1))
    assert "matmul" in cotan.explain(step, X, Y)
    cotan.export(step, X, Y, folder=tmp_path)
    printed = subprocess.check_output("cc *.c -lm && ./a.out", shell=True, cwd=tmp_path, text=True)
    assert_allclose(
        [float(line.split()[1]) for line in printed.splitlines()],
        [step(X, Y).item() for _ in range(10)],
        1e-8,
    )


@pytest.fixture
def model(tmp_path):
    proto = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]>'
        "g (float[n,3] x) => (float[n,2] y) { y = MatMul(x, w) }"
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(W.astype(np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx")
    return cotan.onnx.load(tmp_path / "m.onnx")


def run_in_onnx_runtime(model, path):
    model.save(path)
    return onnxruntime.InferenceSession(path).run(None, {"x": X.astype(np.float32)})[0]


def test_an_onnx_model_is_loaded_trained_and_saved(model, tmp_path):
    assert (model.inputs, model.outputs) == ({"x": "f32[n,3]"}, {"y": "f32[n,2]"})
    assert_allclose(model(x=X)["y"], X @ W, atol=1e-5)
    step = optim.trainer(lambda x, y: nn.squared_error(model(x)["y"], y), optim.adamw(0.1))
    for _ in range(3):
        step(X.astype(np.float32), Y.astype(np.float32))
    assert_allclose(model.parameters["w"], adamw_by_hand(3), atol=1e-5)
    assert_allclose(
        run_in_onnx_runtime(model, tmp_path / "new.onnx"), X @ adamw_by_hand(3), atol=1e-4
    )


def test_an_onnx_model_is_tuned_on_a_file(model, tmp_path):
    np.savez(data := tmp_path / "data.npz", x=X, t=Y)
    tuned = model.tune(
        data, "mse", target="t", head="keep", optimizer="sgd", learning_rate=0.5, steps=100
    )
    assert_allclose(run_in_onnx_runtime(tuned, tmp_path / "new.onnx"), Y, atol=1e-3)
    assert tuned.score(data)["loss"] < 1e-6
    tuned.predict(data, tmp_path / "p.csv")
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 65
    with pytest.raises(TypeError, match="no option 'epoch'"):
        tuned.tune(data, "mse", epoch=1)


def test_a_trainer_takes_an_optimizer_written_in_python():
    def descend(pairs):
        for parameter, gradient in pairs:
            parameter.assign(parameter - gradient / 4)

    w = cotan.parameter(8.0)
    step = optim.trainer(lambda: w * w, descend)
    assert [step().item() for _ in range(3)] == [64, 16, 4]


def test_an_export_of_lbfgs_is_refused_by_name(tmp_path):
    w = cotan.parameter(8.0, "w")
    with pytest.raises(cotan.UnsupportedError, match="the host call lbfgs"):
        cotan.export(optim.lbfgs(lambda: w * w), folder=tmp_path, max_iterations=9)
