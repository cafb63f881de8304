"""NumPy writes what Cotan reads, and reads what it writes."""

import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
import support
from support import cotan

TYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]


def echo(folder, arrays, status=0):
    """Runs in.npz through a model that returns each array, with a ! after its name."""
    helper = onnx.helper

    def port(name, x):
        element = helper.np_dtype_to_tensor_dtype(x.dtype.newbyteorder("="))
        return helper.make_tensor_value_info(name, element, x.shape)

    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}!"]) for name in arrays],
        "echo",
        [port(name, x) for name, x in arrays.items()],
        [port(f"{name}!", x) for name, x in arrays.items()],
    )
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), folder / "echo.onnx")
    files = ["--inputs", folder / "in.npz", "--out", folder / "out.npz"]
    return cotan("run", folder / "echo.onnx", *files, "--eager", status=status)


def assert_echoed(folder, arrays):
    echo(folder, arrays)
    native = {f"{name}!": x.astype(x.dtype.newbyteorder("=")) for name, x in arrays.items()}
    support.assert_same(support.load(folder / "out.npz"), native, rtol=0, atol=0)


def of_every_kind():
    arrays = {"/layer/x::0": np.float32(3)[...], "größe": np.zeros((2, 0, 3), order="F")}
    for code in TYPES:
        x = (np.arange(24).reshape(2, 3, 4) % 7 * 15).astype(code)
        big = x.astype(x.dtype.newbyteorder(">"))
        arrays |= {code: x, f"{code} big": big, f"{code} fortran": np.asfortranarray(big)}
    return arrays


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_type_and_order(tmp_path, save):
    arrays = of_every_kind() | {"packs well": np.ones(300_000, np.int8)}
    save(tmp_path / "in.npz", **arrays)
    assert_echoed(tmp_path, arrays)


def test_every_version_and_zip64(tmp_path, monkeypatch):
    arrays = {f"v{major}": support.random(major, 2) for major in (1, 2, 3)}
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.writestr("folder/", "")
        for major, (name, x) in enumerate(arrays.items(), 1):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, x, version=(major, 0))
    assert_echoed(tmp_path, arrays)


def test_bfloat16_is_read_and_becomes_float32(tmp_path):
    arrays = {"x": support.random(5).astype(ml_dtypes.bfloat16)}
    np.savez(tmp_path / "in.npz", **arrays)
    assert_echoed(tmp_path, arrays)


def test_an_archive_has_no_trace_of_when_it_was_written(tmp_path):
    arrays = {"x": support.random(2)}
    np.savez(tmp_path / "in.npz", **arrays)
    echo(tmp_path, arrays)
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        assert archive.testzip() is None
        assert [member.date_time for member in archive.infolist()] == [(1980, 1, 1, 0, 0, 0)]


@pytest.mark.parametrize(
    ("array", "what"),
    [
        (np.array([{}]), "Python objects"),
        (np.array(["text"]), "strings"),
        (np.array([1j]), "complex numbers"),
        (np.zeros(1, [("a", "f4"), ("b", "i4")]), "records"),
        (np.array(["2020-01-01"], "datetime64[D]"), "dates"),
    ],
)
def test_other_types_are_refused_by_name(tmp_path, array, what):
    np.savez(tmp_path / "in.npz", odd=array)
    message = echo(tmp_path, {"odd": support.random(1)}, status=1).stderr
    assert f'in.npz: "odd": it holds {what}' in message
