"""Drives the cotan command on small ONNX models. $COTAN names the program.

A `graph` is a ModelProto, or a graph in ONNX's text syntax without its name:

    "(float[2] x) => (float[2] y) { y = Relu(x) }"

Further keywords then go to `model`. `inputs` is a dictionary of arrays, or of numbers and nested
lists, which get the types that the model declares. A sequence is a list of arrays.
"""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

COTAN = Path(os.environ.get("COTAN", Path(__file__).parents[2] / "build/cotan")).resolve()
MODES = ([], ["--eager"])
F64 = ["--floats", "f64"]
# A sanitizer's exit status would otherwise be that of an ordinary failure.
ENVIRONMENT = {
    "OMP_WAIT_POLICY": "passive",
    "COTAN_CACHE": "",
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
} | dict(os.environ)


def cotan(*arguments, status=0, **how):
    """Runs the command, which must exit with `status`. Keywords go to subprocess.run."""
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | how
    how.setdefault("timeout", 600)
    done = subprocess.run([COTAN, *arguments], env=ENVIRONMENT, check=False, **how)
    assert done.returncode == status, f"exit status {done.returncode}: {done.stderr}"
    return done


def random(*shape, seed=0, dtype=np.float32):
    """Normal numbers, which depend only on the shape and the seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def model(graph, opset=18, initializers=None, opsets=None):
    """`opsets` gives the versions of other domains. `graph` may be followed by local functions."""
    if isinstance(graph, onnx.ModelProto):
        return graph
    imports = ", ".join(f'"{name}": {n}' for name, n in ({"": opset} | (opsets or {})).items())
    proto = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")
    for name, array in (initializers or {}).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return proto


def _typed(proto, inputs):
    types = {each.name: each.type.tensor_type.elem_type for each in proto.graph.input}

    def convert(name, x):
        if isinstance(x, np.ndarray | np.generic) or not types.get(name):
            return x
        return np.array(x, onnx.helper.tensor_dtype_to_np_dtype(types[name]))

    return {name: convert(name, x) for name, x in inputs.items() if x is not None}


def _flat(values):
    """As the command's files have them: item 0 of a sequence "s" is "s.0"."""
    arrays = {}
    for name, x in values.items():
        if isinstance(x, list):
            arrays |= _flat({f"{name}.{i}": item for i, item in enumerate(x)})
        elif x is not None:
            arrays[name] = np.asarray(x)
    return arrays


def _storable(x):
    """NumPy's files have no bfloat16."""
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else x


def save(path, values):
    np.savez(path, **{name: _storable(x) for name, x in _flat(values).items()})
    return path


def load(path):
    with np.load(path) as arrays:
        return dict(arrays)


@contextmanager
def _files(proto, inputs):
    """Gives a folder, and the arguments that name the files in it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(proto, folder / "model.onnx")
        save(folder / "in.npz", _typed(proto, inputs))
        paths = [folder / "model.onnx", "--inputs", folder / "in.npz", "--out", folder / "out.npz"]
        yield folder, paths


def run(graph, inputs, *flags, **building):
    """The outputs of `cotan run`, by name."""
    with _files(model(graph, **building), inputs) as (folder, paths):
        cotan("run", *paths, *flags)
        return load(folder / "out.npz")


def grad(graph, inputs, *flags, of=None, wrt=None, cotangents=None, **building):
    """The gradients of `cotan grad`: by default of the first output, for the trainable weights."""
    proto = model(graph, **building)
    with _files(proto, inputs) as (folder, paths):
        flags += (f"--of={of or proto.graph.output[0].name}",)
        if wrt:
            flags += ("--wrt", wrt if isinstance(wrt, str) else ",".join(wrt))
        if cotangents:
            flags += ("--cotangents", save(folder / "cotangents.npz", cotangents))
        cotan("grad", *paths, *flags)
        return load(folder / "out.npz")


def refused(graph, inputs, *phrases, flags=(), command="run", **building):
    """The command must fail with a message that has these phrases. Returns the message."""
    with _files(model(graph, **building), inputs) as (folder, paths):
        message = cotan(command, *paths, *flags, status=1).stderr
        assert not (folder / "out.npz").exists()
    for phrase in phrases:
        assert phrase in message
    return message


def onnx_runtime(proto, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, inputs)


def reference(proto, inputs):
    return ReferenceEvaluator(proto).run(None, inputs)


def assert_same(got, expected, rtol=None, atol=None):
    """Two dictionaries of arrays, whose floats may differ by rounding."""
    assert sorted(got) == sorted(expected)
    for name, array in expected.items():
        x, want = got[name], _storable(array)
        assert (x.dtype, x.shape) == (want.dtype, want.shape), (
            f"{name} is {x.dtype}{x.shape}, not {want.dtype}{want.shape}"
        )
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(x, want, err_msg=name)
            continue
        usual = {"bfloat16": (2e-2, 2e-2), "float16": (4e-3, 4e-3), "float64": (1e-7, 1e-9)}
        relative, absolute = usual.get(array.dtype.name, (1e-4, 1e-5))
        relative, absolute = relative if rtol is None else rtol, absolute if atol is None else atol
        np.testing.assert_allclose(x, want, relative, absolute, err_msg=name)


def check(
    graph, inputs, judge=onnx_runtime, gradients=True, wrt=None, rtol=None, atol=None, **building
):
    """Compares the outputs, compiled and eager, with the judge's, and returns them.

    The judge is `onnx_runtime`, `reference`, or a function like them. Unless `gradients` is false,
    `check_gradients` follows.
    """
    proto = model(graph, **building)
    inputs = _typed(proto, inputs)
    names = [each.name for each in proto.graph.output]
    expected = _flat(dict(zip(names, judge(proto, inputs), strict=True)))
    for mode in MODES:
        outputs = run(proto, inputs, *mode)
        assert_same(outputs, expected, rtol, atol)
    if gradients:
        check_gradients(proto, inputs, wrt, outputs)
    return outputs


def _holds_floats(x):
    return any(_storable(array).dtype.kind == "f" for array in _flat({"": x}).values())


def _assert_slope(proto, arrays, cotangents, gradients, seed):
    """Compares the gradients with a central difference along one random direction."""
    step = 1e-6
    direction = {
        name: random(*g.shape, seed=seed + i, dtype=float)
        for i, (name, g) in enumerate(gradients.items())
    }

    def terms(distance):
        moved = {name: arrays[name].astype(float) + distance * d for name, d in direction.items()}
        outputs = run(proto, arrays | moved, "--eager", *F64)
        return np.concatenate([outputs[name][c != 0] * c[c != 0] for name, c in cotangents.items()])

    ahead, behind = terms(step), terms(-step)
    difference = np.sum(ahead - behind) / (2 * step)
    parts = np.concatenate([np.ravel(gradients[name] * d) for name, d in direction.items()])
    rounding = 1e-14 * np.linalg.norm(ahead) / step
    assert abs(parts.sum() - difference) <= 1e-6 * np.linalg.norm(parts) + rounding + 1e-9, (
        f"the gradient for {', '.join(gradients)} has the slope {parts.sum()}, not {difference}"
    )


def check_gradients(graph, inputs, wrt=None, outputs=None, **building):
    """Checks the gradient of all float outputs at once, each element with a random weight.

    In f64 it must match central differences, so keep the inputs away from kinks and ties. The tape
    and the model's own types must then match that. `wrt` names inputs or weights, by default
    all inputs of floats.
    """
    proto = model(graph, **building)
    inputs = _typed(proto, inputs)
    outputs = outputs or run(proto, inputs)
    wrt = [name for name, x in inputs.items() if _holds_floats(x)] if wrt is None else wrt
    cotangents = {
        name: np.where(np.isfinite(y), random(*y.shape, seed=100 + i), 0)
        for i, (name, y) in enumerate(outputs.items())
        if y.dtype.kind == "f"
    }
    of = [y.name for y in proto.graph.output if {y.name, f"{y.name}.0"} & cotangents.keys()]
    if not wrt or not of:
        return
    asked = {"of": ",".join(of), "wrt": wrt, "cotangents": cotangents}
    exact = grad(proto, inputs, *F64, **asked)

    arrays = _flat(inputs)
    if weights := sorted(exact.keys() - arrays.keys()):
        arrays |= run(proto, inputs, "--output", ",".join(weights))
    try:
        _assert_slope(proto, arrays, cotangents, exact, seed=200)
    except AssertionError:
        for name, g in exact.items():  # Only to tell which is wrong.
            _assert_slope(proto, arrays, cotangents, {name: g}, seed=300)
        raise

    assert_same(grad(proto, inputs, "--eager", *F64, **asked), exact)
    has_halves = any(
        x.dtype.name in ("float16", "bfloat16") for x in (*arrays.values(), *outputs.values())
    )
    for name, g in grad(proto, inputs, **asked).items():
        bound = (3e-2 if has_halves else 1e-4) * np.abs(exact[name]).max(initial=1)
        np.testing.assert_allclose(g, exact[name], 0, bound, err_msg=name)
