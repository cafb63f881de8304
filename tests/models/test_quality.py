"""Fine-tunes with default flags, beside the same in PyTorch. `-s` shows the figures."""

import csv
import gzip
import itertools
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from exports import BANKING, exported, published
from huggingface_hub import hf_hub_download
from PIL import Image
from support import cotan
from tokenizers import Tokenizer
from torch import nn
from tuning import Pooled, descend, fold_norms, train
from zoo import MODELS

FASHION = Path("/usr/share/datasets/fashion-mnist")
BATCH, HEAD_RATE, SIDE = 32, 3e-3, 64


def compare(model, data, test, flags, body, head, batches, test_batches):
    """PyTorch gets the rates that Cotan chose, and its own head and order of rows."""
    out = model.with_name("tuned.onnx")
    start = time.monotonic()
    rates = [step["lr"] for step in train(model, data, out, f"--loss cross-entropy {flags}")]
    seconds = time.monotonic() - start
    ours = json.loads(cotan("eval", out, "--data", test, "--json").stdout)["accuracy"]

    start = time.monotonic()
    descend(body, head, batches, rates, HEAD_RATE / max(rates), clip=1)
    peer_seconds = time.monotonic() - start
    with torch.no_grad():
        right = torch.cat([head(body(*x)).argmax(1) == y for x, y in test_batches])
    theirs = right.float().mean().item()
    print(f"\nCotan {ours:.2%} in {seconds:.0f} s, PyTorch {theirs:.2%} in {peer_seconds:.0f} s")
    assert theirs > 0.8
    assert ours > theirs - 0.02


def shuffled(lengths):
    """Endless batches of row numbers, with rows of like length together."""
    rng = np.random.default_rng(0)
    while True:
        windows = itertools.batched(rng.permutation(len(lengths)), 50 * BATCH)
        rows = [row for window in windows for row in sorted(window, key=lengths.__getitem__)]
        batches = [rows[i : i + BATCH] for i in range(0, len(rows), BATCH)]
        yield from (batches[i] for i in rng.permutation(len(batches)))


def in_order(count):
    return [list(range(i, min(i + BATCH, count))) for i in range(0, count, BATCH)]


@pytest.mark.skipif(not BANKING.exists(), reason="COTAN_BANKING77 names no folder with the data")
def test_minilm_on_customer_queries(tmp_path):
    model = Path(shutil.copy(published(), tmp_path))
    file = shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"), tmp_path)
    tokenizer = Tokenizer.from_file(file)
    tokenizer.no_padding()

    def read(name):
        with (BANKING / name).open(newline="", encoding="utf-8") as table:
            rows = list(csv.DictReader(table))
        ids = [torch.tensor(tokenizer.encode(row["text"]).ids) for row in rows]
        return ids, np.unique([row["category"] for row in rows], return_inverse=True)[1]

    def batches(ids, labels, order):
        for rows in order:
            x = nn.utils.rnn.pad_sequence([ids[row] for row in rows], batch_first=True)
            yield (x, (x != 0).long(), 0 * x), torch.tensor(labels[rows])

    (ids, labels), (test_ids, test_labels) = read("train.csv"), read("test.csv")
    compare(
        model,
        BANKING / "train.csv",
        BANKING / "test.csv",
        "--text text --target category",
        Pooled(MODELS["minilm"].module()),
        nn.Linear(384, 77),
        batches(ids, labels, shuffled([len(row) for row in ids])),
        batches(test_ids, test_labels, in_order(len(test_ids))),
    )


def clothes(part, count, folder):
    """Writes Fashion-MNIST's first images to a folder for each class, and gives them as tensors."""

    def read(name, header):
        return np.frombuffer(
            gzip.decompress((FASHION / f"{part}-{name}").read_bytes())[header:], "u1"
        )

    labels = read("labels-idx1-ubyte.gz", 8)[:count]
    pictures = []
    for i, pixels in enumerate(read("images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)[:count]):
        (folder / f"kind {labels[i]}").mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(pixels)
        picture.save(folder / f"kind {labels[i]}/{i}.png")
        pictures.append(np.array(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))
    x = torch.tensor(np.stack(pictures))[:, None] / 255
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (x - mean) / deviation, torch.tensor(labels).long()


def test_resnet_on_a_folder_of_images(tmp_path):
    model = Path(shutil.copy(exported("resnet18", MODELS["resnet18"], "torchscript"), tmp_path))
    config = {"size": {"height": SIDE, "width": SIDE}, "do_center_crop": False, "resample": 2}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    x, y = clothes("train", 2000, tmp_path / "train")
    test_x, test_y = clothes("t10k", 4000, tmp_path / "test")
    body = fold_norms(MODELS["resnet18"].module())
    body.fc = nn.Identity()
    compare(
        model,
        tmp_path / "train",
        tmp_path / "test",
        "",
        body,
        nn.Linear(512, 10),
        (((x[rows],), y[rows]) for rows in shuffled([1] * len(y))),
        (((test_x[rows],), test_y[rows]) for rows in in_order(len(test_y))),
    )
