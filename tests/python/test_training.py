"""cotan train, eval and predict, against NumPy."""

import csv
import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import numpy as np
import onnx
import pytest
from support import COTAN, ENVIRONMENT, cotan, model, onnx_runtime, random, save

ROWS = 22
X = random(ROWS, 4)
WEIGHTS = {"w": random(4, 3), "b": random(3)}
LINEAR = "(float[N,4] x) => (float[N,3] z) { h = MatMul(x, w)  z = Add(h, b) }"
TARGETS = {
    "cross-entropy": np.argmax(X[:, :3] + random(ROWS, 3), 1),
    "mse": random(ROWS, 3, seed=1),
    "bce": (random(ROWS, 3, seed=2) > 0).astype(np.float32),
}


def softmax(z):
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def loss_and_slope(loss, z, y):
    if loss == "mse":
        return np.mean((z - y) ** 2), 2 * (z - y) / z.size
    if loss == "bce":
        return np.mean(np.logaddexp(0, z) - z * y), (1 / (1 + np.exp(-z)) - y) / z.size
    p, hot = softmax(z), np.eye(z.shape[1])[y]
    return -np.mean(np.log(p[hot == 1])), (p - hot) / len(z)


def numpy_run(loss, rates, size, adam=False, momentum=0.0, decay=0.0, clip=np.inf):
    """The losses and the last weights, for rows in their order."""
    weights = {name: w.astype(float) for name, w in WEIGHTS.items()}
    first, second = ({name: 0 * w for name, w in weights.items()} for _ in range(2))
    starts, losses = range(0, ROWS, size), []
    for step, rate in enumerate(rates, 1):
        rows = slice(start := starts[(step - 1) % len(starts)], start + size)
        value, slope = loss_and_slope(
            loss, X[rows] @ weights["w"] + weights["b"], TARGETS[loss][rows]
        )
        losses.append(value)
        gradients = {"w": X[rows].T @ slope, "b": slope.sum(0)}
        factor = min(1, clip / np.sqrt(sum(np.sum(g**2) for g in gradients.values())))
        for name, w in weights.items():
            g = factor * gradients[name]
            if adam:
                first[name] = 0.9 * first[name] + 0.1 * g
                second[name] = 0.999 * second[name] + 0.001 * g**2
                root = np.sqrt(second[name] / (1 - 0.999**step))
                w -= rate * (decay * w + first[name] / (1 - 0.9**step) / (root + 1e-8))  # noqa: PLW2901
            else:
                first[name] = momentum * first[name] + g + decay * w
                w -= rate * first[name]  # noqa: PLW2901
    return losses, weights


class Folder:
    def __init__(self, path):
        self.path, self.out = path, path / "tuned.onnx"

    def prepare(self, loss="cross-entropy", graph=LINEAR, weights=WEIGHTS, **arrays):
        onnx.save(model(graph, initializers=weights), self.path / "m.onnx")
        self.data = save(self.path / "d.npz", arrays or {"x": X, "y": TARGETS[loss]})
        self.task = ["--data", self.data, "--target", "y", "--loss", loss]
        return self

    def words(self, flags):
        words = flags.replace("@", f"{self.path}/").split()
        return ["train", self.path / "m.onnx", *self.task, "--out", self.out, *words]

    def train(self, flags, status=0):
        return cotan(*self.words(flags), status=status)

    def steps(self, flags):
        return [json.loads(line) for line in self.train(f"--json {flags}").stdout.splitlines()]

    def weights(self):
        return {
            t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(self.out).graph.initializer
        }

    def figures(self, file="m.onnx"):
        return json.loads(cotan("eval", self.path / file, *self.task, "--json").stdout)

    def predictions(self, *flags, file="tuned.onnx"):
        cotan(
            "predict", self.path / file, "--data", self.data, "--out", self.path / "p.csv", *flags
        )
        with (self.path / "p.csv").open(newline="", encoding="utf-8") as table:
            return list(csv.DictReader(table))


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


STEADY = [0.1] * 10
RISING_AND_FALLING = [0.05, 0.1, *(0.1 * (1 - i / 8) for i in range(8))]
COSINE = [0.05 * (1 + np.cos(np.pi * i / 10)) for i in range(10)]
ADAMW = {"adam": True, "decay": 0.01}


@pytest.mark.parametrize(
    ("loss", "flags", "rates", "how"),
    [
        ("cross-entropy", "--batch 8", STEADY, ADAMW),
        ("mse", "--batch 8 --optimizer sgd", STEADY, {}),
        ("bce", "--batch 4 --accumulate 2", STEADY, ADAMW),
        ("mse", "--batch 8 --schedule linear --warmup 2", RISING_AND_FALLING, ADAMW),
        (
            "cross-entropy",
            "--batch 2 --accumulate 4 --optimizer sgd --momentum 0.9 --weight-decay 0.1 "
            "--clip 0.5 --schedule cosine",
            COSINE,
            {"momentum": 0.9, "decay": 0.1, "clip": 0.5},
        ),
    ],
)
def test_ten_steps(folder, loss, flags, rates, how):
    steps = folder.prepare(loss).steps(f"--lr 0.1 --steps 10 --no-shuffle {flags}")
    losses, weights = numpy_run(loss, rates, 8, **how)
    assert [step["step"] for step in steps] == list(range(1, 11))
    assert all(step["ms"] > 0 for step in steps)
    np.testing.assert_allclose([step["lr"] for step in steps], rates, 1e-6)
    np.testing.assert_allclose([step["loss"] for step in steps], losses, 1e-5)
    for name, w in folder.weights().items():
        np.testing.assert_allclose(w, weights[name], 0, 1e-5)


@pytest.mark.parametrize(
    "graph",
    [
        # It mixes rows, so it can only run one at a time.
        """(float[1,4] x) => (float[1,3] z) { first = Constant<value_ints = [0]>()
             s = ReduceSum(x, first)  h = MatMul(s, w)  z = Add(h, b) }""",
        # Its shapes depend on data, so it trains on the tape.
        """(float[N,4] x) => (float[N,3] z) { same = Equal(x, x)  one = Constant<value_int = 1>()
             all = Gather<axis = 1>(same, one)  kept = Compress<axis = 0>(x, all)
             h = MatMul(kept, w)  z = Add(h, b) }""",
    ],
)
def test_awkward_models_take_the_same_steps(folder, graph):
    flags = "--lr 0.1 --steps 4 --no-shuffle --batch 4 --accumulate 2"
    steps = folder.prepare(graph=graph).steps(flags)
    losses, _ = numpy_run("cross-entropy", STEADY[:4], 8, **ADAMW)
    np.testing.assert_allclose([step["loss"] for step in steps], losses, 1e-5)


@pytest.mark.parametrize(("flags", "loss"), [("", (32 + 2**-5) ** 2), ("--precision bf16", 32**2)])
def test_mixed_precision_rounds_a_products_operands(folder, flags, loss):
    ones = np.ones((32, 32), np.float32)
    graph = "(float[N,32] x) => (float[N,32] z) { z = MatMul(x, w) }"
    folder.prepare("mse", graph, {"w": ones}, x=ones + 2**-10, y=0 * ones)
    assert folder.steps(f"--trainable w --steps 1 {flags}")[0]["loss"] == pytest.approx(loss, 1e-5)


def test_a_language_model_predicts_the_next_token(folder):
    table, ids = random(5, 5), np.array([[1, 2, 3, 4], [0, 2, 0, 0]])
    y = np.where([[1, 1, 1, 1], [1, 1, 0, 0]], ids, -100)
    graph = "(int64[N,T] ids) => (float[N,T,5] z) { z = Gather(table, ids) }"
    folder.prepare("causal-lm", graph, {"table": table}, ids=ids, y=y)
    expected = -np.mean(np.log(softmax(table)[[1, 2, 3, 0], [2, 3, 4, 2]]))
    assert folder.steps("--steps 1 --batch 1 --accumulate 2")[0]["loss"] == pytest.approx(expected)
    assert folder.figures()["perplexity"] == pytest.approx(np.exp(expected))


def test_padding_is_neither_learnt_nor_continued(folder):
    table, ids = np.roll(np.eye(5, dtype=np.float32), 1, 1), np.array([[1, 2, 0], [0, 2, 3]])
    graph = "(int64[N,T] ids, int64[N,T] mask) => (float[N,T,5] z) { z = Gather(table, ids) }"
    folder.prepare("causal-lm", graph, {"table": table}, ids=ids, mask=(ids > 0) * 1, y=ids)
    rows = folder.predictions("--loss", "causal-lm", file="m.onnx")
    assert [row["label"] for row in rows] == ["3", "4"]
    assert folder.figures()["majority_baseline"] == pytest.approx(2 / 3)
    assert folder.figures()["accuracy"] == pytest.approx(2 / 3)


def test_each_epoch_has_every_row_once_in_an_order_of_its_own(folder):
    def losses(seed):
        steps = folder.steps(f"--lr 0 --batch 1 --epochs 2 --seed {seed}")
        return [step["loss"] for step in steps]

    first = folder.prepare("mse") and losses(0)
    in_order, _ = numpy_run("mse", [0] * ROWS, 1)
    for epoch in (first[:ROWS], first[ROWS:]):
        np.testing.assert_allclose(sorted(epoch), sorted(in_order), 1e-5)
    assert first[:ROWS] != first[ROWS:]
    assert losses(0) == first != losses(1)


def test_the_defaults_learn(folder):
    x = random(600, 4)
    folder.prepare(x=x, y=np.argmax(x[:, :3], 1))
    assert "adamw at a rate of" in folder.train("").stderr
    assert folder.figures()["accuracy"] < 0.6 < 0.95 < folder.figures("tuned.onnx")["accuracy"]


def test_eval_of_classes(folder):
    z, y = X @ WEIGHTS["w"] + WEIGHTS["b"], TARGETS["cross-entropy"]
    right = z.argmax(1) == y
    figures = folder.prepare().figures()
    assert figures.pop("recall") == pytest.approx({str(c): right[y == c].mean() for c in range(3)})
    assert figures.pop("counts") == {str(c): np.sum(y == c) for c in range(3)}
    assert figures == pytest.approx(
        {
            "rows": ROWS,
            "loss": loss_and_slope("cross-entropy", z, y)[0],
            "accuracy": right.mean(),
            "majority_baseline": np.bincount(y).max() / ROWS,
        }
    )
    text = cotan("eval", folder.path / "m.onnx", *folder.task, "--batch", "5").stdout
    assert f"{100 * right.mean():.2f}%, where the majority baseline" in text


def test_eval_prints_a_table_of_recall(folder):
    lines = cotan("eval", folder.prepare().path / "m.onnx", *folder.task).stdout.splitlines()
    assert lines[3:5] == ["", " recall     rows  class"]


@pytest.mark.parametrize("names", ["bc", "abcd"])
def test_eval_guesses_no_order_for_another_number_of_classes(folder, names):
    folder.prepare(x=X, y=np.resize(list(names), ROWS))
    done = cotan("eval", folder.path / "m.onnx", *folder.task, status=1)
    assert f"3 classes with no names, and the data has {len(names)}" in done.stderr


ONE_SCORE = """(float[N,4] x) => (float[N,1] z) { h = MatMul(x, w)  s = Add(h, b)
  a = Constant<value = int64[1] {1}>()  z = ReduceSum(s, a) }"""


def test_one_score_is_not_taken_for_a_certain_class(folder):
    folder.prepare(graph=ONE_SCORE)
    done = cotan("predict", folder.path / "m.onnx", *folder.task, "--out", folder.out, status=1)
    assert "--loss bce" in done.stderr


def test_the_length_of_a_run_is_announced_plainly(folder):
    assert "for 1 step (1 epoch)" in folder.prepare().train("--steps 1").stderr
    assert "for 1000 steps (1000 epochs)" in folder.train("--steps 1000").stderr


def test_eval_of_numbers(folder):
    error = X @ WEIGHTS["w"] + WEIGHTS["b"] - TARGETS["mse"]
    figures = folder.prepare("mse").figures()
    assert figures["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert figures["mae"] == pytest.approx(np.mean(np.abs(error)))
    assert figures["baseline_rmse"] == pytest.approx(np.sqrt(TARGETS["mse"].var(0).mean()))


def test_predict_agrees_with_onnx_runtime(folder):
    names, x = np.array(["a,b", 'say "c"', "é"]), random(130, 4)
    folder.prepare(x=x, y=names[np.arange(130) % 3]).train("--steps 3")
    p = softmax(onnx_runtime(onnx.load(folder.out), {"x": x})[0])
    rows = folder.predictions("--batch", "2")
    assert [row["label"] for row in rows] == list(names[p.argmax(1)])
    np.testing.assert_allclose([float(row["probability"]) for row in rows], p.max(1), 1e-5)


@pytest.mark.parametrize(
    ("loss", "column", "ending"),
    [("mse", "prediction", lambda z: z), ("bce", "probability", lambda z: 1 / (1 + np.exp(-z)))],
)
def test_predict_of_numbers(folder, loss, column, ending):
    folder.prepare(loss).train("--steps 1 --lr 0")
    got = [[float(row[f"{column}_{i}"]) for i in range(3)] for row in folder.predictions()]
    np.testing.assert_allclose(got, ending(X @ WEIGHTS["w"] + WEIGHTS["b"]), 1e-5, 1e-6)


def test_the_best_weights_are_kept(folder):
    folder.prepare()
    # Training makes this worse, after the first steps.
    opposite = save(folder.path / "v.npz", {"x": -X, "y": TARGETS["cross-entropy"]})
    steps = folder.steps("--lr 0.3 --batch 8 --steps 20 --validation @v.npz --keep-best")
    measured = [step for step in steps if "validation_loss" in step]
    assert [step["step"] for step in measured] == [3, 6, 9, 12, 15, 18, 20]
    best = max(measured, key=lambda step: (step["validation_accuracy"], -step["validation_loss"]))
    assert best["step"] < 20
    folder.task[1] = opposite
    assert folder.figures("tuned.onnx")["loss"] == pytest.approx(best["validation_loss"])


def test_a_split_is_held_out(folder):
    steps = folder.prepare("mse").steps("--lr 0 --batch 1 --epochs 1 --validation-split 0.25")
    assert len(steps) == 16
    total = sum(step["loss"] for step in steps) + 6 * steps[-1]["validation_loss"]
    assert total == pytest.approx(sum(numpy_run("mse", [0] * ROWS, 1)[0]))


def test_the_report_has_curves_and_keeps_text_as_text(folder):
    folder.prepare()
    folder.task[1] = folder.data.rename(folder.path / "<b>&.npz")
    folder.train("--steps 2500 --validation-split 0.2 --html @r.html")
    page = (folder.path / "r.html").read_text()
    assert "&lt;b>&amp;.npz" in page
    curves = re.findall(r"points='([^']*)'", page)
    assert len(curves) == 3
    assert len(curves[0].split()) == 625
    assert re.findall(r"middle>(\d+)<", page)[:6] == [str(500 * i) for i in range(6)]


NOISY = """(float[N,4] x) => (float[N,3] z) { r = Constant<value = float {0.3}>()
  on = Constant<value = bool {1}>()  d = Dropout(x, r, on)  h = MatMul(d, w)  z = Add(h, b) }"""
RESUMABLE = "--lr 0.05 --batch 4 --accumulate 2 --validation-split 0.2 --keep-best"


def test_a_longer_run_takes_up_a_shorter_one(folder):
    whole = folder.prepare(graph=NOISY).steps(f"{RESUMABLE} --steps 11")
    unbroken = folder.out.read_bytes()
    first = folder.train(f"{RESUMABLE} --steps 4 --checkpoint @a/b --resume")
    assert "starts afresh" in first.stderr
    rest = folder.steps(f"{RESUMABLE} --steps 11 --checkpoint @a/b --resume")
    assert [step["loss"] for step in rest] == [step["loss"] for step in whole[4:]]
    assert folder.out.read_bytes() == unbroken
    assert folder.steps(f"{RESUMABLE} --steps 11 --checkpoint @a/b --resume") == []
    assert folder.out.read_bytes() == unbroken


@pytest.mark.parametrize(
    ("stop", "flags", "place"),
    [
        (signal.SIGINT, "", "tuned.onnx.checkpoint"),
        (signal.SIGTERM, "--checkpoint @c", "c"),
        (signal.SIGHUP, "--checkpoint @c", "c"),
        (signal.SIGKILL, "--checkpoint @c --checkpoint-every 100", "c"),
    ],
)
def test_a_stopped_run_resumes_with_the_same_bits(folder, stop, flags, place):
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # A child would inherit nohup's choice.
    # Its lines fill the pipe long before its end, so it cannot finish first.
    run = "--batch 8 --steps 1500"
    folder.prepare(graph=NOISY).train(run)
    unbroken = folder.out.read_bytes()
    folder.out.unlink()
    words = [COTAN, *folder.words(f"{run} --json {flags}")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=ENVIRONMENT, **pipes) as process:
        for _ in range(150):
            process.stdout.readline()
        process.send_signal(stop)
        _, errors = process.communicate()
    assert not folder.out.exists()
    if stop != signal.SIGKILL:
        assert process.returncode == 1
        assert f"--checkpoint {folder.path / place} --resume" in errors
    assert folder.steps(f"{run} --checkpoint @{place} --resume")[0]["step"] > 100
    assert folder.out.read_bytes() == unbroken


def test_a_checkpoint_of_another_run_is_refused(folder):
    folder.prepare().train("--steps 3 --checkpoint @c")
    file = folder.path / "c/checkpoint.safetensors"
    saved = file.read_bytes()
    for flags, phrase in [
        ("--steps 3", "--resume"),
        ("--steps 2 --resume", "past this run's 2 steps"),
        ("--steps 3 --resume --batch 5", "batch was 22 and not 5"),
        ("--steps 3 --resume --freeze b", "weights to train was different"),
        ("--steps 3 --resume --warmup 2", "warmup was different"),
        ("--steps 3 --resume --validation @d.npz", "validation data was different"),
    ]:
        assert phrase in folder.train(f"--checkpoint @c {flags}", status=1).stderr
    folder.prepare(x=X + 1, y=TARGETS["cross-entropy"])
    assert "data was" in folder.train("--checkpoint @c --resume", status=1).stderr
    assert file.read_bytes() == saved


def test_a_checkpoint_of_another_column_or_scale_is_refused(folder):
    folder.prepare()
    table = folder.path / "d.csv"
    table.write_text("a,b,c,d,y,z\n" + "".join(f"{i},1,2,3,{i % 3},c{i % 3}\n" for i in range(6)))
    folder.task = ["--data", table, "--loss", "cross-entropy", "--checkpoint", folder.path / "c"]
    lora = "--lora 1 --lora-targets w"
    folder.train(f"{lora} --steps 1 --target y --ignore z")
    for flags, phrase in [
        ("--target z --ignore y", "target was different"),
        ("--target y --ignore z --lora-alpha 9", "lora-alpha was different"),
    ]:
        assert phrase in folder.train(f"{lora} --steps 2 --resume {flags}", status=1).stderr


def test_nan_stops_the_run_and_the_last_checkpoint_stays_good(folder):
    x = X.copy()
    x[13, 2] = np.nan
    folder.prepare("mse", x=x, y=TARGETS["mse"])
    flags = "--lr 0.1 --batch 2 --no-shuffle --checkpoint @c --checkpoint-every 4 --json"
    done = folder.train(flags, status=1)
    assert "NaN at step 7; the checkpoint of step 4 is kept" in done.stderr
    assert len(done.stdout.splitlines()) == 6
    assert not folder.out.exists()
    folder.train(f"{flags} --resume --steps 4")
    np.testing.assert_allclose(
        folder.weights()["w"], numpy_run("mse", STEADY[:4], 2, **ADAMW)[1]["w"], 0, 1e-5
    )


def test_weights_that_overflow_are_not_written(folder):
    done = folder.prepare("mse").train("--optimizer sgd --lr 1e39 --steps 1", status=1)
    assert "the weights turned NaN or infinite at step 1" in done.stderr
    assert not folder.out.exists()


def test_a_terminal_gets_a_bar(folder):
    reader, writer = pty.openpty()
    cotan(*folder.prepare().words("--steps 5"), stderr=writer)
    os.close(writer)
    shown = b""
    with suppress(OSError):
        while part := os.read(reader, 4096):
            shown += part
    os.close(reader)
    assert b"\r[" + b"#" * 24 + b"] step 5/5" in shown
    assert "\r" not in folder.train("--steps 5").stderr


@pytest.mark.parametrize(
    ("flags", "status", "phrase"),
    [
        ("--lr fast", 2, "a number from 0 up"),
        ("--lr nan", 2, "a number from 0 up"),
        ("--epochs 1 --steps 1", 2, "do not go together"),
        ("--resume", 2, "needs --checkpoint"),
        ("--validation-split 1", 2, "between 0 and 1"),
        ("--mean 1,2", 2, "or three"),
        ("--image-size 3x", 2, "a size like"),
        ("--html @d.npz", 2, "would overwrite"),
        ("--keep-best", 2, "needs --validation or --validation-split"),
        ("--momentum 0.9", 2, "needs --optimizer sgd"),
        ("--momentum 0.9 --optimizer adamw", 2, "needs --optimizer sgd"),
        ("--memory-limit 1GB", 2, "needs --parallel auto"),
        ("--validation-split 0.99", 1, "too few rows"),
        ("--html @nowhere/r.html", 1, "cannot write in its folder"),
        ("--checkpoint @d.npz", 1, "Not a directory"),
        ("--epochs 9223372036854775807", 1, "too many steps"),
    ],
)
def test_wrong_calls_end_before_training(folder, flags, status, phrase):
    done = folder.prepare().train(f"--json {flags}", status=status)
    assert phrase in done.stderr
    assert not done.stdout


def test_explain_shows_the_training_step(folder):
    def explain(*flags):
        return json.loads(cotan("explain", folder.path / "m.onnx", "--json", *flags).stdout)

    forward = folder.prepare() and explain()
    for flags in (["--loss", "mse"], ["--loss", "cross-entropy", "--batch", "8"], folder.task):
        report = explain(*flags)
        assert report["kernels"] > forward["kernels"]
        assert any("adam" in rule for rule in report["rules"])
