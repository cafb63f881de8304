"""What all subcommands share: help, wrong calls, exit statuses and safe output."""

import json
import os
import re
import resource
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import cotan, load, model, random, save

TUNING = ["train", "eval", "predict"]
COMMANDS = [*TUNING, "inspect", "run", "grad", "explain", "export", "write"]
LINEAR = "(float[batch,sequence,3] x) => (float[batch,sequence,2] logits) { logits = MatMul(x, w) }"
RUN = "run model.onnx --inputs in.npz"
GRAD = "grad model.onnx --inputs in.npz --of logits"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(LINEAR, initializers={"w": random(3, 2)}), "model.onnx")
    save("in.npz", {"x": random(1, 4, 3)})
    return tmp_path


def test_version():
    assert re.fullmatch(r"cotan \d+\.\d+\.\d+\n", cotan("--version").stdout)


def test_overview():
    text = cotan("help").stdout
    assert re.findall(r"^  (\w+)  ", text, re.MULTILINE) == COMMANDS
    assert cotan("--help").stdout == cotan("-h").stdout == cotan(status=2).stderr == text
    assert cotan("help", "help").stdout == text


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_works(name):
    text = cotan(name, "--help").stdout
    assert text == cotan("help", name).stdout == cotan(name, "--no-such", "-h").stdout
    assert max(map(len, text.splitlines())) <= 100
    save("tuned.npz", {"w": random(3, 2, seed=1)})
    if name in TUNING:
        graph = "(float[N,3] x) => (float[N,2] logits) { logits = MatMul(x, w) }"
        onnx.save(model(graph, initializers={"w": random(3, 2)}), "model.onnx")
        for file in ("train.csv", "test.csv", "new.csv"):
            Path(file).write_text("a,b,c,kind\n1,2,3,yes\n3,2,1,no\n")
        task = ["--data", "train.csv", "--target", "kind", "--loss", "cross-entropy"]
        cotan("train", "model.onnx", *task, "--steps", "1", "--out", "tuned.onnx")
    program, *words = shlex.split(text.split("Example:\n")[1])
    assert (program, words[0]) == ("cotan", name)
    cotan(*words)


@pytest.mark.parametrize("name", COMMANDS)
def test_manual_has_every_option(name):
    pages = ["command", "fine-tuning", "data", "export"]
    manual = "".join((Path(__file__).parents[2] / f"docs/{page}.md").read_text() for page in pages)
    for option in re.findall(r"^  (--[\w-]+)", cotan(name, "--help").stdout, re.MULTILINE):
        assert re.search(rf"[`\[]{option}[ `]", manual)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("rn", 'no command "rn"; did you mean "run"?'),
        ("help inspcet", 'did you mean "inspect"?'),
        ("version", 'did you mean "--version"?'),
        ("frobnicate", 'no command "frobnicate"\n'),
        ("inspect", "the model is missing"),
        ("inspect model.onnx other.onnx", '"other.onnx" is one argument too many'),
        ("inspect model.onnx --jsno", 'no option "--jsno"; did you mean "--json"?'),
        ("inspect model.onnx -json", 'did you mean "--json"?'),
        ("inspect model.onnx --eager", 'inspect has no option "--eager"\n'),
        ("inspect model.onnx --json=yes", "--json takes no value"),
        ("inspect model.onnx --json --json", "--json is given twice"),
        ("inspect model.onnx --floats f16", '--floats takes f32|f64, not "f16"'),
        ("inspect model.onnx --threads 0", "--threads takes a whole number from 1 up"),
        ("inspect model.onnx --threads 2x", "--threads takes a whole number from 1 up"),
        ("inspect model.onnx --threads 99999999999999999999", "--threads takes a whole number"),
        ("inspect model.onnx --size 8", "--size takes sizes like batch=8"),
        ("inspect model.onnx --size batch=-1", "--size takes sizes like"),
        ("inspect model.onnx --size batch=1 --inputs in.npz", "do not go together"),
        ("explain model.onnx --wrt w", "--wrt needs --of"),
        ("explain model.onnx --loss mse --target y", "--target needs --data"),
        ("run model.onnx --out out.npz", "--inputs is missing"),
        (RUN, "--out is missing"),
        (f"{RUN} --out", "--out needs a value: FILE.npz"),
        (f"{RUN} --out --eager", "--out needs a value"),
        (f"{RUN} --out=", "--out needs a value"),
        ("grad model.onnx --inputs in.npz --out out.npz", "--of is missing"),
        ("write model.onnx --out new.onnx", "--weights is missing"),
        (f"{RUN} --out ./model.onnx", "--out would overwrite the model"),
        (f"{RUN} --out link", "--out would overwrite the file of --inputs"),
        (f"{GRAD} --cotangents c.npz --out c.npz", "the file of --cotangents"),
        ("explain model.onnx --html page --trace page", "the file of --trace"),
        ("write model.onnx --weights in.npz --out model.onnx", "would overwrite the model"),
    ],
)
def test_wrong_call(call, message, folder):
    Path("link").symlink_to("in.npz")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = cotan(*call.split(), status=2)
    assert message in done.stderr
    assert not done.stdout
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_spellings_of_options():
    cotan(*RUN.split(), "--out", "plain.npz")
    Path("model.onnx").rename("--model")
    done = cotan("run", "--out=a=b.npz", "--threads=2", "--inputs", "in.npz", "--", "--model")
    assert (done.stdout, done.stderr) == ("Wrote 1 array to a=b.npz\n", "")
    np.testing.assert_array_equal(load("a=b.npz")["logits"], load("plain.npz")["logits"])


@pytest.mark.parametrize(
    ("call", "culprit"),
    [
        ("inspect nowhere.onnx", "nowhere.onnx"),
        ("inspect in.npz --json", "in.npz"),
        ("run model.onnx --inputs nowhere.npz --out out.npz", "nowhere.npz"),
        ("explain model.onnx --inputs model.onnx --json", "model.onnx"),
        ("inspect model.onnx --inputs nowhere.npz", "nowhere.npz"),
        (f"{RUN} --out nowhere/out.npz", "nowhere/out.npz"),
        (f"{GRAD} --out out.npz --cotangents nowhere.npz", "nowhere.npz"),
        ("explain model.onnx --html nowhere/page.html", "nowhere/page.html"),
        ("write model.onnx --weights nowhere.npz --out new.onnx", "nowhere.npz"),
    ],
)
def test_failure_is_one_line_about_the_file(call, culprit):
    done = cotan(*call.split(), status=1)
    assert re.fullmatch(f"cotan: {culprit}: .*\n", done.stderr)
    assert not done.stdout


@pytest.mark.parametrize("call", ["--version", "inspect model.onnx --json", "explain model.onnx"])
def test_full_disk_or_closed_pipe_on_standard_output(call):
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("w") as full, os.fdopen(writer, "w") as pipe:
        for stream in (full, pipe):
            done = cotan(*call.split(), stdout=stream, status=1)
            assert "cannot write to standard output" in done.stderr


def test_failed_write_keeps_the_earlier_file(folder):
    Path("out.npz").write_text("earlier")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = cotan(*RUN.split(), "--out", "out.npz", status=1, preexec_fn=limit_files)
    assert "out.npz: " in done.stderr
    assert Path("out.npz").read_text() == "earlier"
    assert sorted(path.name for path in folder.iterdir()) == ["in.npz", "model.onnx", "out.npz"]


def test_names_are_safe_for_terminals_and_json():
    name = "é\x1b[2J\n\x9b\u202e".encode() + b'\xff\xed\xa0\x80"'
    placeholder = "n" * len(name)
    graph = "(float[2,3] $) => (float[2,2] y) { y = MatMul($, $w) }".replace("$", placeholder)
    proto = model(graph, initializers={f"{placeholder}w": random(3, 2)})
    Path("odd.onnx").write_bytes(proto.SerializeToString().replace(placeholder.encode(), name))

    shown = r'é\x1b[2J\x0a\xc2\x9b\xe2\x80\xae\xff\xed\xa0\x80"'
    for text in (
        cotan("inspect", "odd.onnx").stdout,
        cotan("explain", "odd.onnx", "--ir").stdout,
        cotan("run", "odd.onnx", "--inputs", "in.npz", "--out", "out.npz", status=1).stderr,
    ):
        assert shown in text
        assert text.replace("\n", "").isprintable()
    for command in ("inspect", "explain"):
        text = cotan(command, "odd.onnx", "--json").stdout
        assert text.isascii()
        assert json.loads(text)["inputs"][0]["name"] == name.decode(errors="replace")
