"""Small files under the names that the manual's examples use."""

import gzip
import shutil
import struct

import numpy as np
import onnx
from installed import ROOT
from pictures import noise, write
from support import model, random, save
from tokenizers import Tokenizer, models, pre_tokenizers

ROWS = 16
LABELS = np.arange(ROWS) % 2


def save_model(path, graph, **shapes):
    weights = {name: random(*shape) for name, shape in shapes.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model(graph, initializers=weights), path)


def save_table(path, header, *rows):
    path.write_text("\n".join([header, *rows * (ROWS // len(rows)), ""]))


def linear_model(path):
    save_model(path, "(float[N,4] x) => (float[N,2] logits) { logits = MatMul(x, w) }", w=(4, 2))


def text_model(path):
    graph = """(int64[batch,sequence] input_ids) => (float[batch,sequence,4] last_hidden_state) {
        last_hidden_state = Gather(words, input_ids) }"""
    save_model(path, graph, words=(4, 4))


def image_model(path):
    graph = """(float[N,3,8,8] x) => (float[N,2] logits) {
        flat = Flatten(x)  logits = MatMul(flat, w) }"""
    save_model(path, graph, w=(192, 2))


def tokenizer(folder):
    vocabulary = {"[PAD]": 0, "[UNK]": 1, "lost": 2, "card": 3}
    words = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    words.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    words.save(str(folder / "tokenizer.json"))


def texts(folder, *names):
    for name in names:
        save_table(folder / name, "text,category", "lost card,loss", "new card,order")


def photos(folder):
    for i in range(8):
        write(folder / f"photos/{('cats', 'dogs')[i % 2]}/{i}.png", noise(8, 8, seed=i))


def idx_file(path, array):
    header = struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


# ---- For whole examples ----


def minilm(folder):
    text_model(folder / "minilm/onnx/model.onnx")
    tokenizer(folder / "minilm")
    texts(folder, "train.csv", "test.csv")


def queries(folder):
    text_model(folder / "model.onnx")
    tokenizer(folder)
    texts(folder, "train.csv", "test.csv", "new.csv")


def pets(folder):
    image_model(folder / "model.onnx")
    image_model(folder / "resnet.onnx")
    photos(folder)


def kinds(folder):
    linear_model(folder / "model.onnx")
    save_table(folder / "train.csv", "a,b,c,d,kind", "1,2,3,4,up", "4,3,2,1,down")


def net(folder):
    linear_model(folder / "net.onnx")


def sequences(folder):
    graph = """(float[batch,sequence,3] x) => (float[batch,sequence,2] logits) {
        logits = MatMul(x, w) }"""
    save_model(folder / "model.onnx", graph, w=(3, 2))
    save(folder / "in.npz", {"x": random(1, 4, 3)})
    save(folder / "tuned.npz", {"w": random(3, 2, seed=1)})


def arrays(folder):
    linear_model(folder / "model.onnx")
    save(folder / "train.npz", {"x": random(ROWS, 4), "y": LABELS})
    np.save(folder / "x.npy", random(ROWS, 4))
    np.save(folder / "y.npy", random(ROWS, 2))
    idx_file(folder / "train-images-idx3-ubyte.gz", np.arange(ROWS * 4).reshape(ROWS, 2, 2))
    idx_file(folder / "train-labels-idx1-ubyte.gz", LABELS)


def tables(folder):
    linear_model(folder / "mlp.onnx")
    save_table(folder / "houses.csv", "id,a,b,c,d,price", "1,1,2,3,4,10", "2,4,3,2,1,20")
    text_model(folder / "minilm.onnx")
    tokenizer(folder)
    texts(folder, "queries.csv")


def program(folder):
    shutil.copy(ROOT / "examples/fit_line.c", folder / "program.c")


# By page, and for the shell by block.
FOR_C = {"files": tokenizer, "fine-tuning": pets, "onnx": pets}
FOR_SHELL = {
    ("README", "fine-tune-an-onnx-file"): minilm,
    ("README", "export-a-step-as-plain-c"): net,
    ("api", "using-the-c-api"): program,
    ("command", "the-cotan-command"): sequences,
    ("data", "arrays"): arrays,
    ("data", "tables"): tables,
    ("export", "export-as-plain-c"): net,
    ("fine-tuning", "fine-tuning"): queries,
    ("fine-tuning", "on-several-ranks"): pets,
    ("gpu", "gpus"): kinds,
    ("install", "with-cmake"): program,
    ("precision", "mixed-precision"): kinds,
}
