"""ONNX's own library writes the tensors that Cotan reads, and reads the models that it saves."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import support
from onnx.numpy_helper import from_array, to_array
from support import cotan, random

TYPES = [*"?BHILbhilefd", ml_dtypes.bfloat16]


def write(folder, weights, source="model.onnx", out="new.onnx"):
    support.save(folder / "weights.npz", weights)
    cotan("write", folder / source, "--weights", folder / "weights.npz", "--out", folder / out)
    onnx.checker.check_model(folder / out)
    return onnx.load(folder / out)


def rewritten(folder, proto, weights):
    onnx.save(proto, folder / "model.onnx")
    return write(folder, weights)


def initializers(graph):
    return {each.name: to_array(each) for each in graph.initializer}


def assert_equal(got, expected):
    support.assert_same(got, expected, rtol=0, atol=0)


def extremes(dtype, count):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return np.resize(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1], dtype), count)
    return np.resize(np.array([0, -2.5, 1e-3]).astype(dtype), count)


def of_every_type():
    """Small and large tensors, in raw_data and in the typed fields, each of them an output."""
    helper, tensors = onnx.helper, []
    for x in (extremes(dtype, count) for dtype in TYPES for count in (3, 1024)):
        element = helper.np_dtype_to_tensor_dtype(x.dtype)
        tensors.append(from_array(x, f"raw {x.dtype} {x.size}"))
        tensors.append(helper.make_tensor(f"typed {x.dtype} {x.size}", element, x.shape, x))
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    graph = helper.make_graph([], "g", [], outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


@pytest.mark.parametrize("external", [False, True])
def test_every_type_is_read_and_written(tmp_path, external):
    proto = of_every_type()
    expected = initializers(proto.graph)
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=external, size_threshold=0)
    files = ["--inputs", support.save(tmp_path / "in.npz", {}), "--out", tmp_path / "out.npz"]
    cotan("run", tmp_path / "model.onnx", *files, "--eager")
    assert_equal(support.load(tmp_path / "out.npz"), expected)
    weights = {"raw float32 1024": random(1024), "typed float16 3": random(3, dtype=np.float16)}
    saved = initializers(write(tmp_path, weights).graph)
    assert {name: (x.dtype, x.tobytes()) for name, x in saved.items()} == {
        name: (x.dtype, x.tobytes()) for name, x in (expected | weights).items()
    }


def test_only_the_weights_change(tmp_path):
    proto = support.model(
        """(float[2, 16] x, bool c) => (float[2, 16] y) {
            k = Constant <value = float[1] {0}> ()
            h = MatMul(x, k)
            y = If (c) <then_branch = t () => (float[2, 16] a) { a = MatMul(h, inner) },
                        else_branch = e () => (float[2, 16] b) { b = Identity(h) }>
        }"""
    )
    constant = proto.graph.node[0].attribute[0].t
    inner = proto.graph.node[2].attribute[0].g.initializer.add()
    constant.CopyFrom(from_array(random(16, 16), "k"))
    inner.CopyFrom(from_array(random(16, 16, seed=1), "inner"))
    for each in (proto, proto.graph, proto.graph.node[0], proto.graph.input[0], constant, inner):
        each.doc_string = "kept"
        each.metadata_props.add(key="also", value="kept")
        each.MergeFromString(b"\xa2\x77\x07unknown")

    weights = {"k": random(16, 16, seed=2), "inner": random(16, 16, seed=3)}
    saved = rewritten(tmp_path, proto, weights)
    constant.raw_data, inner.raw_data = weights["k"].tobytes(), weights["inner"].tobytes()
    assert saved.SerializeToString() == proto.SerializeToString()


def test_a_transposed_copy_follows_its_weight(tmp_path):
    table = random(5, 3)
    proto = support.model(
        "(int64[2] ids) => (float[2, 5] y) { h = Gather(table, ids) y = MatMul(h, val_0) }",
        initializers={"table": table, "val_0": table.T},
    )
    new = random(5, 3, seed=1)
    saved = rewritten(tmp_path, proto, {"table": new})
    assert_equal(initializers(saved.graph), {"table": new, "val_0": new.T})


@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_untied_weight_gets_an_initializer(tmp_path, ir_version):
    a = random(3, 3)
    proto = support.model(
        """(float[1, 3] x, float[3, 3] a) => (float[1, 3] y) {
            b = Identity(a) h = MatMul(x, a) y = MatMul(h, b)
        }""",
        opset=8,
        initializers={"a": a},
    )
    proto.ir_version = ir_version
    saved = rewritten(tmp_path, proto, {"b": a.T})
    assert [node.op_type for node in saved.graph.node] == ["MatMul", "MatMul"]
    assert [each.name for each in saved.graph.input] == ["x", "a", "b"][: 2 + (ir_version == 3)]
    assert_equal(initializers(saved.graph), {"a": a, "b": a.T})

    # Though it now looks like a transposed copy, it stays a weight of its own.
    again = write(tmp_path, {"a": a + 1}, source="new.onnx", out="newer.onnx")
    assert_equal(initializers(again.graph), {"a": a + 1, "b": a.T})


def test_a_constant_of_a_function_is_written_once(tmp_path):
    proto = support.model(
        """(float[1024] x) => (float[1024] y) { g = Mul(x, w) h = own.scale(g) y = own.scale(h) }
        <domain: "own", opset_import: ["": 18]>
        scale (p) => (q) { k = Constant <value = float[1] {0}> () q = Mul(p, k) }""",
        initializers={"w": random(1024)},
        opsets={"own": 1},
    )
    proto.functions[0].node[0].attribute[0].t.CopyFrom(from_array(random(1024), "k"))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, convert_attribute=True)
    saved = write(tmp_path, {"w": random(1024, seed=1)})
    np.testing.assert_array_equal(to_array(saved.functions[0].node[0].attribute[0].t), random(1024))
    assert [file.stat().st_size for file in tmp_path.glob("new.onnx.*.data")] == [2 * 4096]


def test_onnx_runtime_reads_the_external_data(tmp_path):
    proto = support.model(
        "(float[1, 20] x) => (float[1, 20] y) { h = MatMul(x, a) y = Gemm(h, b, c) }",
        initializers={"a": random(20, 30), "b": random(30, 20), "c": random(20)},
    )
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    x, a = random(1, 20), random(20, 30, seed=1)
    write(tmp_path, {"a": a})
    (tmp_path / "weights.bin").unlink()
    assert (tmp_path / "new.onnx").stat().st_size < 1024
    (y,) = onnxruntime.InferenceSession(tmp_path / "new.onnx").run(None, {"x": x})
    support.assert_same({"y": y}, {"y": x @ a @ random(30, 20) + random(20)})
