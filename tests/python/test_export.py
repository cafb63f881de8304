"""`cotan export`. The code is built as a user would, and called through ctypes."""

import ctypes
import json
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_same, cotan, grad, model, onnx_runtime, random, save

STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-O1"]
WEIGHTS = {"w": random(4, 6), "b": random(6), "v": random(6, 3)}
NETWORK = """(float[batch,4] x) => (float[batch,3] y) {
    p = MatMul(x, w)  s = Add(p, b)  h = Tanh(s)  y = MatMul(h, v) }"""
HALVING = """(float[1] x) => (float[1] y) {
    one = Constant<value = float[1] {1}>()  half = Constant<value = float[1] {0.5}>()
    large = Greater(x, one)
    y = Loop("", large, x) <body = step (int64 i, bool go, float[1] a) => (bool[1] on, float[1] b) {
        b = Mul(a, half)  on = Greater(b, one) }> }"""
X = random(5, 4)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model(NETWORK, initializers=WEIGHTS), "net.onnx")


class Exported:
    """The export in the folder c/."""

    def __init__(self, name):
        sources = [f"c/{name}.c", f"c/{name}_weights.c"]
        subprocess.run([*STRICT, "-shared", "-fPIC", *sources, "-lm", "-o", "c/lib.so"], check=True)
        self.library = ctypes.CDLL(Path("c/lib.so").resolve())
        self.header = Path(f"c/{name}.h").read_text()
        self.name = name
        self.state = ctypes.create_string_buffer(self.constant("STATE_BYTES") + 8)
        self.library[f"{name}_init"](self.state)

    def constant(self, name):
        return int(re.search(rf"#define {self.name.upper()}_{name} (\d+)", self.header)[1])

    def run(self, status=0, **inputs):
        """Takes and gives arrays under their identifiers, without the prefixes."""
        arrays, results = [], {}
        for kind, name, dtype, shape in re.findall(
            r"(in|out)_(\w+) +([fi]\d+)(\[.*?\])", self.header
        ):
            array = np.zeros(json.loads(shape), f"{dtype[0]}{int(dtype[1:]) // 8}")
            if kind == "in":
                array[...] = inputs.pop(name)
            else:
                results[name] = array
            arrays.append(array)
        assert not inputs
        workspace = ctypes.create_string_buffer(self.constant("WORKSPACE_BYTES"))
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
        assert self.library[f"{self.name}_run"](self.state, workspace, *pointers) == status
        return results


def export(*flags, path="net.onnx", name="net"):
    cotan("export", path, "--out", "c", *flags)
    return Exported(name)


def run_example(*arguments):
    subprocess.run([*STRICT, *Path("c").resolve().glob("*.c"), "-lm", "-o", "example"], check=True)
    return subprocess.run(
        ["./example", *arguments], check=True, capture_output=True, text=True
    ).stdout


def test_inference_matches_onnx_runtime():
    expected = onnx_runtime(onnx.load("net.onnx"), {"x": X})[0]
    assert_same(export("--batch", "5").run(x=X), {"y": expected})


def test_the_example_runs_on_the_given_inputs():
    cotan("export", "net.onnx", "--out", "c", "--inputs", save("in.npz", {"x": X}), "--output", "h")
    name, *numbers, more = run_example().split()
    assert (name, more) == ("h", "...")
    expected = np.tanh(X @ WEIGHTS["w"] + WEIGHTS["b"])[0, :4]
    np.testing.assert_allclose(np.array(numbers, float), expected, 1e-5)


def test_the_example_prints_halves_as_bits():
    onnx.save(model("(float16[2] x) => (float16[2] y) { y = Neg(x) }"), "half.onnx")
    inputs = save("in.npz", {"x": np.float16([1, -2])})
    cotan("export", "half.onnx", "--out", "c", "--inputs", inputs)
    assert run_example().split() == ["y", "0xbc00", "0x4000"]


def test_a_gradient():
    results = export("--of", "y", "--wrt", "x,w", "--batch", "5").run(x=X)
    expected = grad(onnx.load("net.onnx"), {"x": X}, wrt="x,w")
    total = onnx_runtime(onnx.load("net.onnx"), {"x": X})[0].sum(dtype=float)
    np.testing.assert_allclose(results.pop("sum"), total, 1e-5)
    assert_same(results, {f"gradient_{name}": g for name, g in expected.items()})


def test_a_jacobian():
    results = export("--of", "y", "--wrt", "x", "--jacobian").run(x=X[:1])
    w, b, v = WEIGHTS.values()
    slopes = 1 - np.tanh(X[0] @ w + b) ** 2
    assert_same(results, {"jacobian_x": ((w * slopes) @ v).T.reshape(1, 3, 1, 4)})


def stored_weights(path):
    return {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


@pytest.mark.parametrize(
    ("loss", "target", "flags"),
    [
        ("cross-entropy", np.array([0, 2, 1, 1, 0]), ["--lr", "0.05"]),
        ("mse", random(5, 3), ["--optimizer", "sgd", "--momentum", "0.5", "--freeze", "b"]),
    ],
)
def test_a_step_trains_as_the_command_does(loss, target, flags):
    flags = ["--loss", loss, "--batch", "5", "--steps", "10", *flags]
    save("data.npz", {"x": X, "t": target})
    done = cotan(
        *("train", "net.onnx", "--data", "data.npz", "--target", "t", "--head", "keep"),
        *("--no-shuffle", "--json", "--out", "tuned.onnx", *flags),
    )
    expected = [
        line["loss"] for line in map(json.loads, done.stdout.splitlines()) if "step" in line
    ]
    step = export(*flags)
    losses = [step.run(x=X, target=target)["loss"] for _ in expected]
    assert len(losses) == 10
    np.testing.assert_allclose(losses, expected, 1e-4)

    size = step.constant("FILE_HEADER_BYTES")
    header = bytes((ctypes.c_uint8 * size).in_dll(step.library, "net_file_header"))
    Path("trained.safetensors").write_bytes(header + step.state[: step.constant("STATE_BYTES")])
    cotan("write", "net.onnx", "--weights", "trained.safetensors", "--out", "back.onnx")
    assert_same(stored_weights("back.onnx"), stored_weights("tuned.onnx"))


def test_the_example_trains_and_saves():
    cotan("export", "net.onnx", "--out", "c", "--loss", "mse", "--batch", "2")
    losses = [float(line.split()[1]) for line in run_example("after.safetensors").splitlines()]
    assert len(losses) == 10
    assert losses[-1] < 0.9 * losses[0]
    cotan("write", "net.onnx", "--weights", "c/net_state.safetensors", "--out", "before.onnx")
    assert_same(stored_weights("before.onnx"), WEIGHTS, 0, 0)
    cotan("write", "net.onnx", "--weights", "after.safetensors", "--out", "after.onnx")
    ones = {"x": np.ones((1, 4), np.float32)}
    assert np.mean(onnx_runtime(onnx.load("after.onnx"), ones)[0] ** 2) < losses[-1]


def test_a_large_state_stays_in_its_file():
    table = np.arange(2100 * 2100, dtype=np.float32).reshape(2100, 2100) % 7
    graph = "(float[1,2100] x) => (float[1,2100] y) { y = MatMul(x, w) }"
    onnx.save(model(graph, initializers={"w": table}), "wide.onnx")
    cotan("export", "wide.onnx", "--out", "c")
    assert Path("c/wide_weights.c").stat().st_size < 2000
    assert [float(x) for x in run_example().split()[1:5]] == list(table.sum(0)[:4])


def test_a_loop_takes_a_bound():
    onnx.save(model(HALVING), "loop.onnx")
    assert "--max-iterations" in cotan("export", "loop.onnx", "--out", "c", status=1).stderr
    halve = export("--max-iterations", "3", path="loop.onnx", name="loop")
    assert halve.run(x=6)["y"] == 0.75
    halve.run(x=9, status=2)


def test_names_stay_text():
    names = ["*/ #error x", "a\n#error y", "??/", 'int"\\', "é", "a_error_y"]
    proto = model("(float[2] x) => (float[2] y) { y = Identity(x) }")
    graph = proto.graph
    graph.ClearField("node")
    graph.input[0].name = value = "*/ x \\"
    for i, name in enumerate(names):
        graph.initializer.append(onnx.numpy_helper.from_array(random(2, seed=i), name))
        graph.node.append(onnx.helper.make_node("Add", [value, name], [f"*/{i}"], f"/*{name}"))
        value = f"*/{i}"
    graph.output[0].name = value = f'{value}"%n'
    graph.node[-1].output[0] = value
    onnx.save(proto, "1 odd*.onnx")
    cotan("export", "1 odd*.onnx", "--out", "c", "--trainable", "*")
    expected = 1 + sum(random(2, seed=i) for i in range(len(names)))
    np.testing.assert_allclose(np.array(run_example().split()[1:], float), expected, 1e-5)
    weights = ["--weights", "c/model_state.safetensors", "--trainable", "*"]
    assert "6 new weights" in cotan("write", "1 odd*.onnx", *weights, "--out", "b.onnx").stdout


@pytest.mark.parametrize(
    ("graph", "flags", "message"),
    [
        ("(float[3] x) => (int64[1,n] y) { y = NonZero(x) }", [], "the NonZero node"),
        ("(float[3] x) => (float[3] y) { y = Relu(x) }", ["--batch", "2"], "fixes its size"),
        ("(float[3] x) => (float[3] y) { y = Relu(x) }", ["--name", "a-b"], "may only hold"),
        ("(float[3] x) => (float[3] y) { y = Relu(x) }", ["--loss", "mse"], "no trainable weight"),
    ],
)
def test_refusals(graph, flags, message):
    onnx.save(model(graph), "m.onnx")
    assert message in cotan("export", "m.onnx", "--out", "c", *flags, status=1).stderr
    assert not Path("c").exists()


def contents_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_it_replaces_only_its_own_files_and_all_or_none():
    cotan("export", "net.onnx", "--out", "c", "--batch", "2")
    cotan("export", "net.onnx", "--out", "c")
    before = contents_of("c")
    assert b"f32[1,4]" in before["net.h"]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    cotan("export", "net.onnx", "--out", "c", "--loss", "mse", status=1, preexec_fn=limit_files)
    assert contents_of("c") == before

    Path("c/net_weights.c").write_bytes(mine := b"int mine;\n")
    refusal = cotan("export", "net.onnx", "--out", "c", "--loss", "mse", status=1).stderr
    assert "c/net_weights.c: no export wrote it" in refusal
    assert contents_of("c") == before | {"net_weights.c": mine}
