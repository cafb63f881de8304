"""Which files of a folder become rows, and in which class."""

import json
import os
import shutil

import onnx
import pytest
from pictures import inputs, noise, passing, predictions, write
from PIL import Image
from support import cotan, model, random

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def classes(root, names=COLOURS):
    for name, colour in zip(names, COLOURS.values(), strict=False):
        for i in range(3):
            image = Image.blend(Image.new("RGB", (9, 7), colour), noise(7, 9, seed=i), 0.2)
            write(root / name / f"{i}.{'jpg' if i else 'png'}", image)
    return root


def train(folder, data, *flags, loss="cross-entropy", outputs=3, status=0):
    """Gives the tuned model's path, and the notes."""
    graph = f"""(float[n,3,h,w] x) => (float[n,{outputs}] y) {{
        p = GlobalAveragePool(x) f = Flatten(p) y = MatMul(f, m) }}"""
    onnx.save(model(graph, initializers={"m": random(3, outputs) / 100}), folder / "m.onnx")
    out = folder / "tuned.onnx"
    flags += ("--image-size", "6", "--loss", loss, "--lr", "0.1", "--epochs", "5", "--out", out)
    return out, cotan("train", folder / "m.onnx", "--data", data, *flags, status=status).stderr


def recipe(path):
    return json.loads({p.key: p.value for p in onnx.load(path).metadata_props}["cotan"])


@pytest.mark.parametrize(("loss", "outputs", "count"), [("cross-entropy", 3, 3), ("bce", 1, 2)])
def test_a_tuned_model_names_the_folders(tmp_path, loss, outputs, count):
    data = classes(tmp_path / "data", list(COLOURS)[:count])
    flags = ["--std", "0.5,0.25,0.5", "--random-crops", "--random-flips", "--target", "ignored"]
    tuned, _ = train(tmp_path, data, *flags, loss=loss, outputs=outputs)
    assert recipe(tuned)["images"] == {
        "size": [6, 6],
        "resize": [6, 6],
        "stretch": False,
        "filter": "bilinear",
        "mean": [0.485, 0.456, 0.406],
        "deviation": [0.5, 0.25, 0.5],
    }
    rows, _ = predictions(tuned, data)
    assert len(rows) == 3 * count
    assert all(name.split("/")[0] == label for name, (label, _) in rows.items())
    # The recipe goes before a file that turns up later.
    (tmp_path / "preprocessor_config.json").write_text('{"size": 2, "image_mean": 9}')
    assert predictions(tuned, data)[0] == rows


def test_clutter_changes_nothing_and_is_counted(tmp_path):
    data = classes(tmp_path / "data")
    clean = train(tmp_path, data)[0].read_bytes()

    jpeg = (data / "red/1.jpg").read_bytes()
    for name in ("red/.DS_Store", "red/Thumbs.db", "red/._1.jpg", "notes.txt", "blue/fake.jpg"):
        (data / name).write_bytes(b"\0\5 no image")
    for name in ("__MACOSX/red/1.png", ".thumbnails/1.png", "loose.png", "red/new.webp"):
        write(data / name, noise(4, 4))
    (data / "green/empty.png").touch()
    (data / "green/cut.jpg").write_bytes(jpeg[:-10])
    (data / "green/damaged.jpg").write_bytes(jpeg[:-20] + jpeg[-2:])
    (data / "green/lost.jpg").symlink_to("nowhere")
    (data / "blue/other").symlink_to("../red")
    (data / "blue/self").symlink_to(".")
    (data / "blue/up").symlink_to(tmp_path)
    (data / "yellow").mkdir()
    os.mkfifo(data / "red/pipe")

    tuned, notes = train(tmp_path, data)
    assert tuned.read_bytes() == clean
    for phrase in (
        "skipped 17 files",
        "7 unusable",
        "10 stray",
        "green/cut.jpg (truncated)",
        "WebP",
    ):
        assert phrase in notes


def test_rows_go_in_the_order_of_their_bytes_a_folder_at_a_time(tmp_path):
    names = ["B.png", "a/10.png", "a/9.png", "a/deep/er/1.png", "a/z.png", "a b/1.png", "é.png"]
    for name in reversed(names):
        write(tmp_path / "data" / name, noise(2, 2))
    (tmp_path / "data/ü").symlink_to(write(tmp_path / "elsewhere/1.png", noise(2, 2)).parent)
    got, _ = inputs(passing(tmp_path / "m.onnx", "float[n,4]"), f"{tmp_path}/data/")
    assert list(got) == [*names, "ü/1.png"]


def test_a_class_name_need_not_be_utf8(tmp_path):
    data = classes(
        tmp_path / "data", [os.fsdecode(name) for name in (b"caf\xe8", b"caf\xe9", "thé".encode())]
    )
    assert recipe(train(tmp_path, data)[0])["classes"] == ["caf\\xe8", "caf\\xe9", "thé"]


def test_folders_that_are_no_classes_are_refused(tmp_path):
    data = classes(tmp_path / "data")
    for split in ("Train", "val"):
        shutil.copytree(data, tmp_path / "split" / split)
    (tmp_path / "split/docs").mkdir()
    (tmp_path / "split/docs/README").write_text("Photos")
    (tmp_path / "empty").mkdir()
    shutil.copytree(data, tmp_path / "other", ignore=lambda *_: ["red"])
    shutil.copytree(data / "red", tmp_path / "other/pink")
    for where, flags, loss, phrase in [
        ("split", [], "cross-entropy", "--validation"),
        ("empty", [], "cross-entropy", "no PNG or JPEG images"),
        ("data/red", [], "cross-entropy", "a folder for each class"),
        ("data/red/0.png", [], "cross-entropy", "one image has no label"),
        ("data", ["--validation", tmp_path / "other"], "cross-entropy", '"pink"'),
        ("data", [], "bce", "BCE takes two classes"),
        ("data", [], "mse", "--loss cross-entropy"),
    ]:
        assert phrase in train(tmp_path, tmp_path / where, *flags, loss=loss, status=1)[1]
