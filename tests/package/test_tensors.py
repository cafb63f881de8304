"""Operators and indexing, against NumPy."""

import operator
import pickle

import numpy as np
import pytest

import cotan

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((3, 4)), RNG.standard_normal(4)
CUBE = RNG.standard_normal((3, 4, 5))


def assert_like(got, expected):
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    tolerance = 8 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(got.numpy(), expected, tolerance, tolerance)


ARITHMETIC = "add sub mul truediv floordiv mod eq ne lt le gt ge"
INTEGERS = np.array([[-7, -1, 2, 9]], np.int32)
OPERANDS = [
    (A, B),
    (A.astype(np.float32), B),
    (A.astype(np.float32), 0.3),
    (A.astype(np.float16), 3),
    (INTEGERS, INTEGERS.T.astype(np.int8)),
    (INTEGERS, np.array([3, 1, 2, 200], np.uint8)),
    (INTEGERS, -2),
    (INTEGERS, 0.5),
    (INTEGERS, A.astype(np.float32)),
    (np.array([2**62 + 1]), 2**60 + 3),
    (np.array([np.inf, -np.inf, np.nan, 1, -1]), np.array([[2.0], [-np.inf]])),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ARITHMETIC.split())
def test_arithmetic(name):
    op = getattr(operator, name)
    for a, b in OPERANDS:
        assert_like(op(cotan.tensor(a), b), op(a, b))
        assert_like(op(b, cotan.tensor(a)), op(b, a))


def test_the_other_operators():
    x, n = cotan.tensor(A), cotan.tensor(INTEGERS)
    assert_like(x @ B, A @ B)
    assert_like(A.T @ x, A.T @ A)
    assert_like(abs(-x) ** 1.5 + 2**x, abs(A) ** 1.5 + 2**A)
    assert_like(~(n & 6 | 1) ^ n << 2 >> 1, ~(INTEGERS & 6 | 1) ^ INTEGERS << 2 >> 1)
    assert_like((x > 0) + (x > 1) * ~(x > 2), (A > 0) + (A > 1) * ~(A > 2))


def test_a_tensor_with_no_axes_does_not_widen_one_with_axes():
    x = cotan.tensor(A, "float32")
    assert (x * cotan.tensor(0.1)).dtype == np.float32
    assert (x.astype(cotan.bfloat16) + x).dtype is cotan.float32
    with pytest.raises(ValueError, match="u8 cannot hold 300"):
        cotan.tensor([1], "uint8") + 300


ROWS, COLUMNS = np.array([2, -1, 0]), np.array([[0], [3]])
S = np.s_
INDICES = [
    *(S[1], S[-1, 2], S[1, 2, 3], S[()], S[...], S[None], S[..., None, 1], S[:, 1:3], S[::-1]),
    *(S[5:, :-9], S[:, 3:0:-2, ::3], S[-9::-1], S[np.int8(1)], S[np.array(2)], S[[]], S[[0, 0]]),
    *(S[ROWS], S[:, COLUMNS], S[ROWS, COLUMNS], S[:, COLUMNS, ROWS], S[ROWS, :, COLUMNS]),
    *(S[0, :, ROWS], S[:, 0, ROWS], S[ROWS, None, ROWS], S[:, ROWS, ..., ROWS], S[1:, ROWS, ::2]),
    *(S[CUBE > 0], S[A > 0], S[:, B > 0, 1], S[..., CUBE[0] > 9], S[ROWS.astype(np.int8), 1]),
]


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_indexing(index):
    x = cotan.tensor(CUBE)
    assert_like(x[index], CUBE[index])
    update = RNG.standard_normal(CUBE[index].shape)
    replaced, added = CUBE.copy(), CUBE.copy()
    replaced[index] = update
    np.add.at(added, index, update)
    assert_like(x.at[index].set(update), replaced)
    assert_like(x.at[index].add(update), added)
    assert_like(cotan.grad(lambda x: (x[index] * update).sum())(x) + x, added)


@pytest.mark.parametrize(
    "index",
    [
        S[3],
        S[0, 0, 0, 0],
        S[[3]],
        S[[-4]],
        S[[0], [4]],
        S[[0.5]],
        S[B > 0],
        S[..., 0, ...],
        S[[0, 1], [0, 1, 2]],
    ],
)
def test_bad_indices(index):
    with pytest.raises(IndexError):
        cotan.tensor(CUBE)[index]


def test_traced_indices():
    assert_like(cotan.jit(lambda x, i: x[i, :, i])(CUBE, -2), CUBE[-2, :, -2])
    with pytest.raises(cotan.TracedValueError, match=r"cotan\.where"):
        cotan.jit(lambda x: x[x > 0])(B)


CALLS = [
    *((name, (np.tanh(A) / 2 + 0.5,)) for name in ("sqrt", "log", "arcsin", "arccos", "arctanh")),
    *((name, (A,)) for name in ("exp", "expm1", "tan", "sinh", "arctan", "sign", "round", "isnan")),
    *((name, (CUBE, 1)) for name in ("sum", "prod", "mean", "var", "std", "max", "min", "cumsum")),
    *((name, (CUBE,)) for name in ("sum", "argmax", "argmin", "sort", "argsort", "flip", "tril")),
    *((name, (A, B)) for name in ("maximum", "minimum", "arctan2", "matmul")),
    *((name, (INTEGERS,)) for name in ("sum", "mean", "cumsum", "any", "all", "cos", "ones_like")),
    ("where", (A > 0, A, 0)),
    ("clip", (A, None, 0.5)),
    ("concatenate", ([A, INTEGERS], 0)),
    ("stack", ([B, B], -1)),
    ("roll", (A, -5, 1)),
    ("repeat", (A, 2, 0)),
    ("pad", (A, 1)),
    ("pad", (A, ((0, 2), (1, 0)), "reflect")),
    ("transpose", (CUBE, (1, 2, 0))),
    ("expand_dims", (A, -1)),
    ("take_along_axis", (A, np.array([[3], [0], [1]]), 1)),
    ("einsum", ("ijk,j->ki", CUBE, B)),
    ("arange", (5,)),
    ("arange", (1, 2, 0.25)),
    ("eye", (2, 3, 1)),
    ("full", ((2, 1), 7)),
]


@pytest.mark.parametrize(("name", "args"), CALLS, ids=[name for name, _ in CALLS])
def test_functions(name, args):
    assert_like(getattr(cotan, name)(*args), getattr(np, name)(*args))


@pytest.mark.parametrize("name", ["inv", "cholesky", "det", "vector_norm"])
def test_linear_algebra(name):
    matrix = A @ A.T + np.eye(3)
    np.testing.assert_allclose(
        getattr(cotan.linalg, name)(matrix), getattr(np.linalg, name)(matrix), 1e-12
    )


def test_python_s_own_conversions():
    x = cotan.tensor([[1.5, 2]], np.float32)
    assert (len(x), x.size, [row.tolist() for row in x]) == (1, 2, [[1.5, 2]])
    assert (float(x[0, 0]), int(x[0, 1]), f"{x.sum():.2f}", "ab"[cotan.tensor(1)]) == (
        1.5,
        2,
        "3.50",
        "b",
    )
    assert cotan.tensor(2**63 - 1).item() == 2**63 - 1
    assert repr(x) == "Tensor([[1.5, 2. ]], dtype=float32)"
    assert_like(pickle.loads(pickle.dumps(x)), x.numpy())
    assert_like(cotan.tensor([x[0, 0], x[0, 1]]), x.numpy()[0])
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError, match="immutable"):
        x[0] = 1


def test_variables():
    v = cotan.Variable(B, "v")
    before, view = v.read(), v.numpy()
    v += 1
    v[0] = 9
    assert_like(v, [9, *B[1:] + 1])
    assert_like(before, B)
    np.testing.assert_array_equal(view, B)
    assert cotan.jit(lambda: [v])()[0] is v
    with pytest.raises(ValueError, match=r"f64\[4\]"):
        v.assign(A)


def test_no_result_follows_a_variable_or_a_borrowed_array():
    v, array = cotan.Variable([1.0, 2.0]), np.array([1.0, 2.0])
    results = [v[:], v[...], +v, v.astype(float), *map(cotan.tensor, (v, cotan.asarray(array)))]
    v += 1
    array += 1
    assert [each.tolist() for each in results] == [[1, 2]] * 6
    assert cotan.grad(lambda x: cotan.tensor(x) * 3)(1.0) == 3


AUGMENTED = "add sub mul floordiv mod pow matmul and or xor lshift rshift"


@pytest.mark.parametrize("name", AUGMENTED.split())
def test_each_augmented_assignment_assigns(name):
    update, array = getattr(operator, f"i{name}"), np.array([[9, 5], [6, 7]])
    v, other = cotan.Variable(array), np.array([[2, 1], [3, 2]])
    assert update(v, other) is v
    assert_like(v, update(array, other))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64])
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_integers_are_compared_by_value(name, dtype):
    compare, values = getattr(operator, name), [0, 44, np.iinfo(dtype).max // 2 + 1]
    x, compiled = cotan.tensor(np.array(values, dtype)), cotan.jit(compare)
    for number in [44, 300, -1, 2**63 - 1]:
        expected = [compare(each, number) for each in values]
        assert compare(x, number).tolist() == compiled(x, number).tolist() == expected


def test_take_along_axis_wraps_and_broadcasts():
    for x, indices, axis in [(A, [[-1, 0]], 1), (A[:1], [[1], [-2]], -1), (A, [[2], [-3]], 0)]:
        expected = np.take_along_axis(x, np.array(indices), axis)
        assert_like(cotan.take_along_axis(x, indices, axis), expected)


def test_python_s_and_numpy_s_own_functions_take_tensors():
    x = cotan.tensor(A)
    assert A[1, 2] in x
    assert 100 not in x
    assert_like(np.transpose(x), A.T)
    assert pickle.loads(pickle.dumps(x.dtype)) is cotan.float64
    assert_like(cotan.asarray(b"ab"), np.uint8([97, 98]))
    with pytest.raises(cotan.ArgumentError, match="at least one tensor"):
        cotan.concatenate([])


def test_linspace_rounds_integers_down():
    assert_like(cotan.linspace(-2, 2, 7, cotan.int32), np.linspace(-2, 2, 7, dtype=np.int32))


def test_attention_with_a_scale_of_zero_is_a_mean():
    got = cotan.nn.attention(CUBE, CUBE, CUBE, scale=0)
    assert_like(got, np.broadcast_to(CUBE.mean(1, keepdims=True), CUBE.shape))
