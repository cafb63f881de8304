"""cotan train under mpirun, against the same run in one process."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from learning import weights
from pictures import noise, write
from support import COTAN, ENVIRONMENT, cotan, model, random, save
from tokenizers import Tokenizer, models, pre_tokenizers

# Containers often run as root, and may forbid a process to read another's memory. Open MPI does not
# free all that it allocates.
UNDER_MPI = ENVIRONMENT | {
    "ASAN_OPTIONS": "exitcode=99:detect_leaks=0",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def mpirun(ranks, *arguments, status=0):
    """A job that hangs is stopped through its launcher, which takes the ranks with it."""
    words = ["timeout", "--kill-after=10", "300", "mpirun", "-n", str(ranks), COTAN, *arguments]
    done = subprocess.run(words, env=UNDER_MPI, text=True, check=False, **PIPES)
    assert done.returncode == status, f"exit status {done.returncode}: {done.stderr}"
    return done


def call(folder, graph, initializers, data, flags):
    onnx.save(model(graph, initializers=initializers), folder / "m.onnx")
    flags = f"--lr 0.1 --json --out @tuned.onnx {flags}".replace("@", f"{folder}/")
    return ["train", folder / "m.onnx", "--data", data, *flags.split()]


def numbers(folder, first="h = MatMul(x, v)"):
    graph = f"""(float[N,4] x) => (float[N,3] z) {{ {first}  t = Tanh(h)
        r = Constant<value = float {{0.3}}>()  on = Constant<value = bool {{1}}>()
        d = Dropout(t, r, on)  z = MatMul(d, w) }}"""
    data = save(folder / "d.npz", {"x": random(22, 4), "y": random(22, 3, seed=1)})
    flags = "--target y --loss mse --batch 5"
    return call(folder, graph, {"v": random(4, 16), "w": random(16, 3)}, data, flags)


def texts(folder):
    """The shares of a batch have longest texts of their own, and unequal numbers of labels."""
    words = ["[UNK]", "[PAD]", *"abcdef"]
    tokenizer = Tokenizer(models.WordPiece({word: i for i, word in enumerate(words)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    rng = np.random.default_rng(0)
    lines = [" ".join(rng.choice(words[2:], rng.integers(2, 30))) for _ in range(14)]
    (folder / "d.csv").write_text("\n".join(["text", *lines]))
    graph = """(int64[N,T] input_ids, int64[N,T] attention_mask) => (float[N,T,8] logits) {
        v = Gather(e, input_ids)  n = LayerNormalization(v, g)  logits = MatMul(n, w) }"""
    initializers = {"e": random(8, 6), "g": random(6), "w": random(6, 8)}
    flags = "--loss causal-lm --batch 3 --accumulate 2 --no-shuffle --validation @d.csv"
    return call(folder, graph, initializers, folder / "d.csv", flags)


def images(folder):
    """The model was exported for one row, and gets a new head."""
    for i in range(10):
        write(folder / "data" / "abc"[i % 3] / f"{i}.png", noise(9, 12, seed=i))
    graph = """(float[1,3,6,6] x) => (float[1,5] y) { c = Conv(x, k)  r = Tanh(c)
        s = Constant<value_ints = [1, 64]>()  f = Reshape(r, s)  y = MatMul(f, w) }"""
    initializers = {"k": random(4, 3, 3, 3) / 5, "w": random(64, 5) / 8}
    flags = "--loss cross-entropy --batch 4 --random-crops --random-flips --optimizer sgd"
    return call(folder, graph, initializers, folder / "data", flags)


def take_model(folder):
    tuned = weights(onnx.load(folder / "tuned.onnx"))
    (folder / "tuned.onnx").unlink()
    return tuned


def assert_same_steps(lines, expected):
    """Each is printed once."""
    for line, other in zip(lines, expected, strict=True):
        assert json.loads(line) | {"ms": 0} == pytest.approx(json.loads(other) | {"ms": 0}, 1e-4)


def assert_same_weights(got, expected):
    assert got.keys() == expected.keys()
    for name, w in expected.items():
        np.testing.assert_allclose(got[name], w, 1e-4, 1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("make", "ranks", "mode"),
    [(numbers, 4, "data"), (texts, 3, "data"), (images, 3, "data"), (texts, 2, "auto")],
)
def test_ranks_train_as_one_process_does(tmp_path, make, ranks, mode):
    words = [*make(tmp_path), "--steps", "7"]
    alone, expected = cotan(*words), take_model(tmp_path)
    done = mpirun(ranks, *words, "--parallel", mode)
    assert_same_steps(done.stdout.splitlines(), alone.stdout.splitlines())
    assert_same_weights(take_model(tmp_path), expected)
    assert f"Running on {ranks} ranks" in done.stderr
    for note in alone.stderr.splitlines():
        assert done.stderr.count(note) == 1


def test_ranks_on_a_gpu_train_as_the_cpu_does(tmp_path):
    words = [*numbers(tmp_path), "--steps", "4"]
    alone, expected = cotan(*words), take_model(tmp_path)
    done = mpirun(2, *words, "--parallel", "data", "--device", "opencl")
    assert_same_steps(done.stdout.splitlines(), alone.stdout.splitlines())
    assert_same_weights(take_model(tmp_path), expected)


def children_of(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text():
                yield int(status.parent.name)


def test_a_signal_to_one_rank_stops_all_and_one_process_resumes(tmp_path):
    words = [*numbers(tmp_path), "--checkpoint", tmp_path / "c"]
    job = ["mpirun", "-n", "2", COTAN, *words, "--parallel", "data", "--steps", "100000000"]
    with subprocess.Popen(job, env=UNDER_MPI, text=True, **PIPES) as process:
        try:
            for _ in range(3):
                process.stdout.readline()
            os.kill(max(children_of(process.pid)), signal.SIGUSR1)
            _, errors = process.communicate(timeout=300)
        finally:
            process.terminate()
    assert process.returncode == 1
    assert errors.count("stopped after step") == 1
    assert not (tmp_path / "tuned.onnx").exists()
    step = int(errors.split("stopped after step ")[1].split(";")[0])
    rest = cotan(*words, "--resume", "--steps", str(step + 2)).stdout.splitlines()
    assert [json.loads(line)["step"] for line in rest] == [step + 1, step + 2]


SIFTING = """same = Equal(x, x)  one = Constant<value_int = 1>()  all = Gather<axis = 1>(same, one)
    kept = Compress<axis = 0>(x, all)  h = MatMul(kept, v)"""


def test_a_mistake_is_told_once(tmp_path):
    def told_once(part, *words, status=1):
        assert mpirun(2, *words, "--parallel=data", status=status).stderr.count(part) == 1

    words = numbers(tmp_path)
    told_once("--steps takes a whole number", *words, "--steps=x", status=2)
    told_once("cannot write in its folder", *words, "--html", tmp_path / "none/r.html")
    told_once("its step cannot be compiled", *numbers(tmp_path, SIFTING))
    (tmp_path / "m.onnx").unlink()
    told_once("m.onnx", *words)


def test_ranks_without_the_option_get_a_warning(tmp_path):
    done = mpirun(2, *numbers(tmp_path), "--steps=1")
    assert done.stderr.count("Each of these 2 processes trains by itself") == 1


def test_the_launcher_of_another_mpi_is_refused(tmp_path):
    words = [COTAN, *numbers(tmp_path), "--parallel=data"]
    environment = UNDER_MPI | {"PMI_SIZE": "2", "PMI_RANK": "1"}
    done = subprocess.run(words, env=environment, text=True, check=False, **PIPES)
    assert done.returncode == 1
    assert "2 processes were started, but MPI sees only this one" in done.stderr


@pytest.mark.parametrize("size", ["0", "4GiB", "MB", "-1GB", "nan", "1e30"])
def test_a_memory_limit_must_be_a_size(tmp_path, size):
    done = cotan(*numbers(tmp_path), f"--memory-limit={size}", status=2)
    assert "a size like 800MB" in done.stderr


def test_a_memory_limit_is_kept(tmp_path):
    words = [*numbers(tmp_path), "--steps=1", "--parallel=auto", "--memory-limit=0.1kB"]
    assert mpirun(2, *words, status=1).stderr.count("fits in 100 bytes") == 1


def test_the_command_needs_mpi_only_for_the_option(tmp_path):
    for library in ("libcotan.so.0", "libcotan-io.so.0"):
        shutil.copy(COTAN.parent / library, tmp_path)
    words = [COTAN, *numbers(tmp_path), "--steps=1"]
    how = {"env": ENVIRONMENT | {"LD_LIBRARY_PATH": os.fspath(tmp_path)}, "text": True} | PIPES
    subprocess.run(words, check=True, **how)
    done = subprocess.run([*words, "--parallel=data"], check=False, **how)
    assert done.returncode == 1
    assert "--parallel needs libcotan-mpi" in done.stderr
