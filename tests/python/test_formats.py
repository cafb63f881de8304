"""The command's files in tests/formats must open for good, and so must what it writes today.

With $COTAN_NEW_FORMATS set, a file that is missing there is written. tests/io/test_formats.c has
the library's.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pictures
import pytest
from learning import ends, softmax, weights
from safetensors import safe_open
from support import cotan, model
from tokenizers import Tokenizer, models, pre_tokenizers

KEPT = Path(__file__).parents[1] / "formats"
LINEAR = "(float[N,2] x) => (float[N,2] z) { z = MatMul(x, w) }"
W = np.array([[1, -1], [0.5, 2]], np.float32)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


def kept(name, written):
    """The file of that name, of which `written` is today's form."""
    if "COTAN_NEW_FORMATS" in os.environ and not (KEPT / name).exists():
        shutil.copy(written, KEPT / name)
    return KEPT / name


def train(words, status=0):
    return cotan("train", "m.onnx", "--out", "tuned.onnx", *words.split(), status=status)


def with_version_2(file, before):
    contents = Path(file).read_bytes()
    assert contents.count(before + b"1") == 1
    return contents.replace(before + b"1", before + b"2")


# ---- The checkpoint of a run ----

RUN = "--data d.csv --target y,z --loss mse --lr 0.1 --batch 2 --no-shuffle --checkpoint c"
ROWS = np.array([[1, 0, 2, 1], [0, 1, -1, 0], [2, 1, 0, 3], [1, -1, 1, 1]])
CHECKPOINT = Path("c/checkpoint.safetensors")


def adamw_weights(steps):
    w, mean, square = W.astype(float), 0, 0
    for step in range(1, steps + 1):
        x, y = np.hsplit(ROWS[:2] if step % 2 else ROWS[2:], 2)
        g = x.T @ (2 * (x @ w - y) / y.size)
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        root = np.sqrt(square / (1 - 0.999**step))
        w = w - 0.1 * (0.01 * w + mean / (1 - 0.9**step) / (root + 1e-8))
    return w


@pytest.fixture
def run():
    onnx.save(model(LINEAR, initializers={"w": W}), "m.onnx")
    np.savetxt("d.csv", ROWS, "%d", ",", header="a,b,y,z", comments="")
    train(f"{RUN} --steps 3")
    return kept("run-1.safetensors", CHECKPOINT)


def test_a_run_resumes(run):
    with safe_open(run, "numpy") as old, safe_open(CHECKPOINT, "numpy") as new:
        assert (new.keys(), new.metadata().keys()) == (old.keys(), old.metadata().keys())
    shutil.copy(run, CHECKPOINT)
    steps = train(f"{RUN} --steps 5 --resume --json").stdout.splitlines()
    assert [json.loads(line)["step"] for line in steps] == [4, 5]
    np.testing.assert_allclose(weights(onnx.load("tuned.onnx"))["w"], adamw_weights(5), 1e-5)


@pytest.mark.parametrize(
    ("before", "name"), [(b'version\\":', "run"), (b'"cotan.checkpoint":"', "checkpoint")]
)
def test_a_newer_run_is_refused_and_left_alone(run, before, name):
    CHECKPOINT.write_bytes(newer := with_version_2(run, before))
    refusal = train(f"{RUN} --steps 5 --resume", status=1).stderr
    assert f"{CHECKPOINT}: the {name} has format version 2, but" in refusal
    assert CHECKPOINT.read_bytes() == newer


def test_weights_are_not_taken_from_a_newer_checkpoint(run):
    cotan("write", "m.onnx", "--weights", run, "--out", "new.onnx")
    np.testing.assert_allclose(weights(onnx.load("new.onnx"))["w"], adamw_weights(3), 1e-5)
    CHECKPOINT.write_bytes(with_version_2(run, b'"cotan.checkpoint":"'))
    done = cotan("write", "m.onnx", "--weights", CHECKPOINT, "--out", "new.onnx", status=1)
    assert "the checkpoint has format version 2, but" in done.stderr


# ---- Recipes. Each of these tunes a model, and gives new data with the inputs that it stands for.

ONE_STEP = "--loss cross-entropy --steps 1 --lr 0.01"


def on_columns():
    onnx.save(model(LINEAR, initializers={"w": W}), "m.onnx")
    Path("d.csv").write_text("a,b,y\n1,0,no\n0,1,yes\n")
    train(f"--data d.csv --target y {ONE_STEP}")
    Path("new.csv").write_text("b,other,a\n1,9,0\n0,9,2\n")
    return "new.csv", {"x": np.array([[0, 1], [2, 0]], np.float32)}, ["no", "yes"]


def on_texts():
    graph = "(int64[N,T] ids) => (float[N,T,2] hidden) { hidden = Gather(e, ids) }"
    onnx.save(model(graph, initializers={"e": np.vstack([W, -3 * W])}), "m.onnx")
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "b": 2, "c": 3}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    Path("d.csv").write_text("words,y\na b,x\nb c,y\nc a,z\n")
    train(f"--data d.csv --text words --target y --max-length 2 {ONE_STEP}")
    Path("tokenizer.json").unlink()
    Path("new.csv").write_text("other,words\nb,c what a\nb,a b\n")
    return "new.csv", {"ids": np.array([[3, 0], [1, 2]])}, ["x", "y", "z"]


def on_images():
    graph = "(float[N,3,2,2] x) => (float[N,2] z) { f = Flatten(x)  z = MatMul(f, w) }"
    onnx.save(model(graph, initializers={"w": np.tile(W, (6, 1)) / 9}), "m.onnx")
    pictures.write(Path("photos/cat/1.png"), pictures.noise(2, 2))
    pictures.write(Path("photos/dog/1.png"), image := pictures.noise(2, 2, seed=1))
    train(f"--data photos --mean 0.5,0.4,0.3 --std 0.2,0.3,0.4 {ONE_STEP}")
    x = (np.array(image) / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.3, 0.4]
    return "photos/dog/1.png", {"x": np.float32([x.transpose(2, 0, 1)])}, ["cat", "dog"]


def on_pixels():
    onnx.save(model(LINEAR, initializers={"w": W}), "m.onnx")
    Path("images").write_bytes(bytes([0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 2, 255, 0, 51, 102]))
    Path("labels").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 2, 0, 1]))
    train(f"--data images --mean 0.5,0.5,0.5 --std 0.4,0.4,0.4 {ONE_STEP}")
    return "images", {"x": (np.float32([[1, 0], [0.2, 0.4]]) - 0.5) / 0.4}, ["0", "1"]


@pytest.mark.parametrize("tune", [on_columns, on_texts, on_images, on_pixels])
def test_a_tuned_model_prepares_its_data(tune):
    data, inputs, classes = tune()
    for file in (
        kept(f"tuned-{tune.__name__.replace('_', '-')}-1.onnx", "tuned.onnx"),
        "tuned.onnx",
    ):
        cotan("predict", file, "--data", data, "--out", "p.csv")
        rows = [line.split(",")[-2:] for line in Path("p.csv").read_text().splitlines()[1:]]
        chances = softmax(ends(onnx.load(file), inputs))
        assert [label for label, _ in rows] == [classes[i] for i in chances.argmax(1)]
        np.testing.assert_allclose([float(chance) for _, chance in rows], chances.max(1), 1e-5)


def test_a_newer_recipe_is_refused():
    Path("m.onnx").write_bytes(with_version_2(KEPT / "tuned-on-columns-1.onnx", b'"version":'))
    Path("d.csv").write_text("a,b,y\n1,0,no\n0,1,yes\n")
    for command in ("eval", "predict --out p.csv", f"train --out t.onnx {ONE_STEP}"):
        done = cotan(*command.split(), "m.onnx", "--data", "d.csv", status=1)
        assert "m.onnx: the recipe has format version 2, but" in done.stderr


# ---- The report, which only other programs read ----


def keys_of(value, place=""):
    """Each key's place and kind. Those named after passes and rules may come and go."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, f"{place}[]")}
    own = {(place, "float" if type(value) is int else type(value).__name__)}
    if not isinstance(value, dict) or place.endswith(("rules", "known_passes")):
        return own
    return own.union(*(keys_of(item, f"{place}.{key}") for key, item in value.items()))


def test_a_report_of_the_same_version_has_all_the_keys():
    onnx.save(model(LINEAR, initializers={"w": W}), "m.onnx")
    today = cotan("explain", "m.onnx", "--json", "--ir", "--profile").stdout
    Path("report.json").write_text(today)
    old, new = json.loads(kept("report-1.json", "report.json").read_text()), json.loads(today)
    assert new["version"] == old["version"] == 1
    assert keys_of(old) <= keys_of(new)
