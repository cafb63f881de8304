"""Arrays as data for train, eval and predict.

A model that passes its input through shows the rows that were read, and its loss the target.
"""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from support import ENVIRONMENT, cotan, model, random

X = random(6, 3)
Y = np.array([2, 0, 1, 1, 0, 2])
TOKENS = """(int64[n,t] input_ids, int64[n,t] attention_mask) => (float[n,t,5] logits) {
    logits = Gather(table, input_ids)
}"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_model("3")


def write_model(row):
    graph = f"(float[n,{row}] x) => (float[n,{row}] y) {{ y = Mul(x, w) }}"
    onnx.save(model(graph, initializers={"w": np.ones(1, np.float32)}), "m.onnx")


def npz(name="d.npz", **arrays):
    np.savez(name, **arrays)
    return name


def npy(name, x):
    np.save(name, x)
    return name


def idx(name, x):
    data = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">u4").tobytes() + x.astype("u1").tobytes()
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


def predict(data, *flags, model="m.onnx"):
    """The cells, and the notes."""
    notes = cotan("predict", model, "--data", data, "--out", "p.csv", *flags).stderr
    with Path("p.csv").open(encoding="utf-8") as file:
        return np.array(list(csv.reader(file))[1:]), notes


def assert_reads(data, expected, *flags, **how):
    cells, notes = predict(data, *flags, **how)
    np.testing.assert_array_equal(cells.astype("f4"), expected.reshape(len(expected), -1))
    return notes


def loss_of(data, loss, *flags, model="m.onnx"):
    done = cotan("eval", model, "--data", data, "--loss", loss, "--json", *flags)
    return pytest.approx(json.loads(done.stdout)["loss"], rel=1e-5)


def train(data, *flags, loss="cross-entropy", status=0):
    """Leaves the weights as they are, and gives the notes or the error."""
    flags += ("--loss", loss, "--steps=1", "--lr=1e-30", "--trainable=*", "--out=t.onnx")
    return cotan("train", "m.onnx", "--data", data, *flags, status=status).stderr


def recipe():
    return json.loads({p.key: p.value for p in onnx.load("t.onnx").metadata_props}["cotan"])


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def cross_entropy(logits, labels):
    picked = np.take_along_axis(log_softmax(logits), np.maximum(labels, 0)[..., None], -1)
    return -picked[labels != -100].mean()


@pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", ">f8", "f2", ">i2", "i1", "u4", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_types_and_orders(dtype, order):
    write_model("2,3")
    x = random(5, 2, 3) * [1e-6, 1, 30]
    x = (np.abs(x) if dtype == "u4" else x > 0 if dtype == "?" else x).astype(dtype, order=order)
    assert_reads(npy("x.npy", x), x.astype("f4"))


class Unseekable(io.BytesIO):
    """So that each member of an archive is followed by its sizes."""

    def seek(self, *_):
        raise OSError


def test_containers():
    arrays = {"names": np.array(["a", "b"]), "things": np.array([{}]), "x": X, "y": Y}
    np.savez_compressed("packed.npz", **arrays)
    safetensors.numpy.save_file({"x": X, "y": Y, "a": np.ones(3, "u1")}, "d.safetensors")
    streamed = Unseekable()
    with zipfile.ZipFile(streamed, "w") as archive:
        for name, x in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, x)
    Path("streamed.csv").write_bytes(streamed.getvalue())
    for data in (npz(**arrays), "packed.npz", "d.safetensors", "streamed.csv"):
        assert loss_of(data, "cross-entropy", "--target=y") == cross_entropy(X, Y)
    Path("x.gz").write_bytes(gzip.compress(Path(npy("x.npy", X)).read_bytes()))
    assert loss_of("x.gz", "cross-entropy", "--target", npy("y.npy", Y)) == cross_entropy(X, Y)


def test_only_compressed_arrays_need_a_temporary_file(monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "TMPDIR", "nowhere")
    assert_reads(npz(first=Y, x=X), X)
    np.savez_compressed("packed.npz", x=X, y=Y)
    assert "temporary copy in nowhere" in train("packed.npz", "--target=y", status=1)


def test_one_input_takes_the_only_other_array():
    data = npz(features=X, label=Y, names=np.array(list("abcdef")))
    assert '"features" feeds the model\'s input "x"' in train(data, "--target=label")
    assert_reads(data, X)
    assert loss_of(npz(x=X), "mse", "--target=x") == 0


@pytest.mark.parametrize(
    ("stored", "declared", "axes"),
    [
        ((4, 5), "20", None),
        ((4, 5), "1,h,w", None),
        ((4, 5, 1), "1,4,5", None),
        ((20,), "1,4,5", None),
        ((), "1", None),
        ((4, 5, 3), "3,h,w", (0, 3, 1, 2)),
        ((3, 4, 5), "4,5,3", (0, 2, 3, 1)),
    ],
)
def test_rows_get_the_declared_shape(stored, declared, axes):
    write_model(declared)
    x = random(2, *stored)
    notes = assert_reads(npy("x.npy", x), x.transpose(axes) if axes else x)
    assert ("channels moved" if axes else "reshaped") in notes


@pytest.mark.parametrize(("stored", "declared"), [((60,), "3,4,5"), ((5, 4), "4,5"), ((4,), "3")])
def test_rows_are_not_scrambled(stored, declared):
    write_model(declared)
    message = train(npz(x=random(6, *stored), y=Y), "--target=y", status=1)
    assert f'"x": its rows are [{",".join(map(str, stored))}], but' in message


def test_mnist():
    write_model("6")
    pixels = np.arange(36).reshape(6, 2, 3) * 7
    labels = np.arange(6)
    for part, end in (("train", ".gz"), ("t10k", "")):
        idx(f"{part}-images-idx3-ubyte{end}", pixels)
        idx(f"{part}-labels-idx1-ubyte{end}", labels)
        labels = labels[::-1]
    flags = ("--validation=t10k-images-idx3-ubyte", "--mean=0.5,0.5,0.5", "--std=2,2,2")
    notes = train("train-images-idx3-ubyte.gz", "--target=labels", *flags)
    assert "from 0 to 1, less the mean" in notes
    assert "t10k-labels-idx1-ubyte" in notes
    expected = cross_entropy((pixels.reshape(6, 6) / 255 - 0.5) / 2, np.arange(6)[::-1])
    assert loss_of("t10k-images-idx3-ubyte", "cross-entropy", model="t.onnx") == expected
    assert "as it is" in assert_reads(npy("x.npy", pixels.astype("u1")), pixels)


def test_the_path_of_the_labels_is_not_remembered():
    train(npy("x.npy", X), "--target", npy("y.npy", Y))
    assert "--target must be" in cotan("eval", "t.onnx", "--data=x.npy", status=1).stderr
    assert "validation needs" in train("x.npy", "--target=y.npy", "--validation=x.npy", status=1)


@pytest.mark.parametrize(("column", "place"), [(0, 0), (1, 1), (-1, 3)])
def test_a_column_as_the_target(column, place):
    data = npy("all.npy", np.asfortranarray(np.insert(X, place, Y, axis=1)))
    assert loss_of(data, "cross-entropy", f"--target={column}") == cross_entropy(X, Y)
    train(data, f"--target={column}")
    for each in (data, npy("x.npy", X)):
        assert list(predict(each, model="t.onnx")[0][:, 0].astype(int)) == list(X.argmax(1))


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (Y.astype(">f8"), "0 1 2"),
        (Y.astype("u1")[:, None], "0 1 2"),
        (np.eye(3, dtype=bool)[Y], "0 1 2"),
        (np.array([-1, 2005, 2**60 + 1])[Y], f"-1 2005 {2**60 + 1}"),
        (np.array([0, 2**60, 2**60 + 1], "u8")[Y], f"0 {2**60} {2**60 + 1}"),
        (np.array(["a", "bé", "猫🐈"], ">U4")[Y], "a bé 猫🐈"),
        (np.array([b"a", b"bb", b"ccc"])[Y], "a bb ccc"),
    ],
)
def test_labels(labels, names):
    train(npz(x=X, y=labels), "--target=y")
    assert recipe()["classes"] == names.split()
    assert loss_of("d.npz", "cross-entropy", model="t.onnx") == cross_entropy(X, Y)


def test_probabilities_and_amounts():
    shares = np.exp(log_softmax(random(6, 3, seed=1, dtype=float)))
    data = npz(x=X, y=shares)
    assert loss_of(data, "cross-entropy", "--target=y") == -(shares * log_softmax(X)).sum(1).mean()
    assert loss_of(data, "mse", "--target=y") == ((X - shares) ** 2).mean()
    assert loss_of(data, "bce", "--target=y") == (np.logaddexp(0, X) - shares * X).mean()


@pytest.mark.parametrize("names", [[False, True], [1, 2], [-1, 1], ["no", "yes"]])
def test_two_classes_for_bce(names):
    write_model("1")
    x, y = X[:, 0], Y % 2
    train(npz(x=x, y=np.array(names)[y]), "--target=y", loss="bce")
    for each in (0, 1):
        data = npz(x=x, y=np.full(6, names[each]))
        assert loss_of(data, "bce", model="t.onnx") == (np.logaddexp(0, x) - each * x).mean()


def test_neighbouring_labels_that_a_double_would_merge():
    onnx.save(model(TOKENS, initializers={"table": random(5, 2)}), "m.onnx")
    ids = np.array([[1, 0, 0, 1], [1, 1, 0, 0]])
    train(npz(input_ids=ids, attention_mask=np.ones_like(ids), y=ids + 2**60), "--target=y")
    assert recipe()["classes"] == [str(2**60), str(2**60 + 1)]


def test_tokens():
    table = random(5, 5)
    onnx.save(model(TOKENS, initializers={"table": table}), "m.onnx")
    ids = np.array([[1, 4, 2, 0], [3, 3, 0, 0]])
    mask = np.array([[1, 1, 1, 1], [1, 1, 0, 0]])
    tags = np.array([[-100, 0, 0, 4], [2, 1, -100, -100]])
    few = np.array([[0, 0, 1, 0], [1, 0, 0, 0]])
    data = npz(input_ids=ids.astype("u2"), attention_mask=mask > 0, tags=tags, few=few)
    assert loss_of(data, "cross-entropy", "--target=tags") == cross_entropy(table[ids], tags)
    assert loss_of(data, "cross-entropy", "--target=few") == cross_entropy(table[ids], few)
    for flags, wanted in (([], ids), (["--target=input_ids"], ids), (["--target=few"], few)):
        expected = cross_entropy(table[ids][:, :-1], np.where(mask, wanted, -100)[:, 1:])
        assert loss_of(data, "causal-lm", *flags) == expected
    assert 'no array named "attention_mask"' in train(
        npz(input_ids=ids), loss="causal-lm", status=1
    )
    assert "several inputs" in train(npy("x.npy", ids), loss="causal-lm", status=1)


def test_predictions_take_the_configured_names():
    names = np.array(["up", "flat", "down"])
    Path("config.json").write_text(json.dumps({"id2label": dict(enumerate(names))}))
    cells, _ = predict(npz(x=X), "--loss=cross-entropy")
    assert list(cells[:, 0]) == list(names[X.argmax(1)])


def test_classes_of_one_name_count_together():
    Path("config.json").write_text('{"id2label": {"0": "crane", "1": "stork", "2": "crane"}}')
    data = npz(x=np.eye(3, dtype="f4")[[2, 0, 1, 0, 0, 1]], y=Y)
    done = cotan("eval", "m.onnx", "--data", data, "--target=y", "--loss=cross-entropy", "--json")
    figures = json.loads(done.stdout)
    assert figures["counts"] == {"crane": 4, "stork": 2}
    assert figures["recall"] == {"crane": 0.75, "stork": 0.5}


def test_a_nan_among_the_inputs_is_only_noted():
    x = X.copy()
    x[4:, 1] = np.nan
    assert '"x" holds NaN, first in row 4' in assert_reads(npz(x=x), x)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X, "y": Y[:5]}, '"y": it has 5 rows, but d.npz: "x" has 6'),
        ({"x": X[:0], "y": Y[:0]}, "it has no rows"),
        ({"x": X, "y": 3}, '"y": it is a single value'),
        ({"x": X, "label": Y}, 'no array "y" for --target; its arrays are "x", "label"'),
        ({"a": X, "b": X, "y": Y}, 'no array named "x"'),
        ({"x": X.astype(str), "y": Y}, "it holds strings"),
        ({"x": X, "y": Y.astype(object)}, '"y": it holds Python objects'),
        ({"x": X, "y": [0, 1, 2, np.inf, np.nan, 0]}, '"y": row 3 holds NaN or an infinity'),
        ({"x": X, "y": Y / 2}, '"y": row 2 is no whole number'),
        ({"x": X, "y": np.abs(X)}, "row 0 is no list of probabilities"),
        ({"x": X, "y": ["a", "b", "", "a", "b", "a"]}, "row 2 has an empty label"),
        ({"x": X, "y": np.full(6, -100)}, "it has no labels"),
    ],
)
def test_bad_arrays(arrays, cause):
    assert cause in train(npz(**arrays), "--target=y", status=1)


def test_an_unknown_label_has_its_row():
    train(npz(x=X, y=Y), "--target=y")
    message = cotan("eval", "t.onnx", "--data", npz(x=X, y=Y * 2), status=1).stderr
    assert 'd.npz: "y": row 0: the label "4" is not among' in message


def test_missing_foreign_and_damaged_files():
    with zipfile.ZipFile("book.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    whole = Path(npy("x.npy", X)).read_bytes()
    assert "gone: cannot open: No such file" in train("gone", status=1)
    for contents, cause in (
        (b"", "the file is empty"),
        (Path("book.xlsx").read_bytes(), "spreadsheet, save it as CSV"),
        (b"PAR1\x15\x04\x15\0", "a Parquet file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"\1\0\2\0", "not an .npy"),
        (whole[:-1], "truncated: it has 71 of the 72 bytes"),
        (gzip.compress(whole + b"\0"), "trailing bytes"),
        (gzip.compress(whole)[:-3], "truncated"),
        (Path(npz(x=X)).read_bytes()[:-30], "truncated"),
        (gzip.compress(Path("d.npz").read_bytes()), "unpack it first"),
    ):
        Path("bad.npy").write_bytes(contents)
        assert cause in train("bad.npy", "--target=0", status=1)
