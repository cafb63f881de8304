"""Elements that pass to and from NumPy without a copy."""

import gc
import weakref

import numpy as np
import pytest

import cotan

DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"


class Unversioned:
    """A library from before DLPack 1.0."""

    def __init__(self, x):
        self.x = x

    def __dlpack__(self, stream=None):
        return self.x.__dlpack__()

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_both_ways_share_memory(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    ways_in = cotan.asarray, cotan.from_dlpack, lambda a: cotan.from_dlpack(Unversioned(a))
    for x in (way(array) for way in ways_in):
        for back in (np.asarray(x), np.from_dlpack(x), np.from_dlpack(Unversioned(x)), x.numpy()):
            assert (back.dtype, back.shape, back.ctypes.data) == (dtype, (2, 3), array.ctypes.data)
            assert not back.flags.writeable


def test_copies_are_apart():
    array = np.ones(3)
    x, v = cotan.tensor(array), cotan.Variable(array)
    out = np.from_dlpack(x, copy=True)
    array[0] = out[1] = np.array(x)[2] = 5
    assert x.tolist() == v.tolist() == [1, 1, 1]


def test_a_variable_never_writes_to_what_it_borrowed():
    array = np.ones(3)
    v = cotan.Variable(cotan.asarray(array))
    cotan.jit(lambda: v.assign(v + 1))()
    assert (v.tolist(), array.tolist()) == ([2, 2, 2], [1, 1, 1])


CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
MISALIGNED = np.frombuffer(b"-" + CUBE.tobytes(), np.float32, offset=1)


@pytest.mark.parametrize(
    "array",
    [
        CUBE.T,
        CUBE[::-1, 1:, ::2],
        CUBE[:, :2],
        CUBE[:0],
        CUBE[:, :0].T,
        np.broadcast_to(CUBE[0], (2, 4, 5)),
    ],
)
def test_any_strides(array):
    for way in (cotan.asarray, cotan.from_dlpack):
        np.testing.assert_array_equal(way(array) + 0, array, strict=True)


def test_other_layouts_of_memory():
    for array in (MISALIGNED, CUBE.astype(">f4").ravel(), memoryview(CUBE.ravel())):
        np.testing.assert_array_equal(cotan.asarray(array) * 1, CUBE.ravel(), strict=True)


def test_each_side_keeps_the_other_alive_and_no_longer():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    view = np.from_dlpack(cotan.asarray(array).reshape(2, 2))
    del array
    gc.collect()
    assert view.tolist() == [[0, 1], [2, 3]]
    unused_capsule = cotan.asarray(alive()).__dlpack__()
    del view
    assert alive() is not None
    del unused_capsule
    assert alive() is None


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(2, complex), "complex128"),
        (np.array(["a"]), "str"),
        (np.ones([1] * 9), "8 axes"),
        ({}, "dict"),
    ],
)
def test_what_cannot_be_a_tensor(array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cotan.asarray(array)


def test_bfloat16_has_no_buffer():
    x = cotan.tensor([1.5], cotan.bfloat16)
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(x)
    assert x.numpy().dtype == np.float32
    assert cotan.from_dlpack(x).dtype is cotan.bfloat16
