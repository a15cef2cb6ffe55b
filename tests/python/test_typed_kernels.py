"""Kernels for other types than float32, against the reference or NumPy on each instruction set."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import lanner
from graphs import Graph, each_instruction_set
from support import noise
from test_selection_kernels import check

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64]
TYPES = [np.bool_, *INTEGERS, np.float16, np.float32, np.float64]
# Shorter than a group, with a ragged last one, and longer than a run.
SHAPES = [(3, 5), (50, 3), (2, 67), (2, 1100)]


def numbers(dtype, *shape, seed=0):
    """Small numbers, and those at and around the ends of every type."""
    rng = np.random.default_rng([seed, *shape])
    ends = [
        sign * 2**bits + by for sign in (1, -1) for bits in (7, 8, 15, 16, 31, 32) for by in (-1, 0)
    ]
    pool = np.array([*ends, 2**63 - 1, -(2**63), *range(-9, 10), 63, 64])
    if np.dtype(dtype).kind == "f":
        pool = np.array([*pool, -0.0, 0.5, -0.7, 254.6, 1e-40, 1e30, np.inf, -np.inf, np.nan])
    with np.errstate(over="ignore"):
        return rng.choice(pool % 2 if dtype is np.bool_ else pool, shape).astype(dtype)


def check_exactly(g, outputs):
    source = g.bytes(*outputs)
    expected = lanner.load(source, reference=True).run(g.feeds)
    for model in each_instruction_set(source, 2):
        assert "reference" not in {step.kernel for step in model.profile(g.feeds)}
        for name, found in model.run(g.feeds).items():
            np.testing.assert_array_equal(found, expected[name], name, strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_casts(dtype):
    g = Graph()
    inputs = [g.input(data=numbers(dtype, *shape)) for shape in SHAPES]
    inputs += [
        g.Expand(g.input(data=numbers(dtype, 2, 1)), [2, 99]),
        g.Slice(inputs[-1], [1], [999], [1], [3]),
    ]
    codes = [helper.np_dtype_to_tensor_dtype(np.dtype(to)) for to in TYPES]
    outputs = [g.Cast(x, to=code) for x in inputs for code in codes]
    outputs += [g.Cast(g.Cast(x, to=TensorProto.BFLOAT16), to=TensorProto.DOUBLE) for x in inputs]
    check_exactly(g, outputs)


@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS, np.uint64, np.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_functions(dtype, shape):
    g, kind = Graph(opset=20), np.dtype(dtype).kind
    unary, binary = {
        "b": ("Not", "And Or Xor Equal"),
        "f": ("Abs Neg Sqrt Tanh Relu", "Add Sub Mul Div Max Min Pow Equal Less GreaterOrEqual"),
    }.get(
        kind,
        (
            "Abs Neg BitwiseNot Sign Relu",
            "Add Sub Mul Div Mod Max Min Pow Equal Less GreaterOrEqual"
            " BitwiseAnd BitwiseOr BitwiseXor",
        ),
    )
    x = g.input(data=numbers(dtype, *shape))
    outputs = [getattr(g, name)(x) for name in unary.split()]
    outputs += [g.Pow(x, np.int64(3))] if kind in "iu" else []
    for other in shape, shape[1:], (shape[0], 1), ():
        y = g.input(data=np.array(numbers(dtype, *other, seed=1)))
        outputs += [getattr(g, name)(*pair) for name in binary.split() for pair in [(x, y), (y, x)]]
        outputs.append(g.Where(g.input(data=np.array(numbers(np.bool_, *other))), y, x))
        if kind in "iu":
            outputs += [g.BitShift(x, y, direction=way) for way in ("LEFT", "RIGHT")]
            outputs.append(g.Mod(x, y, fmod=1))
    check_exactly(g, outputs)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize("shape", SHAPES)
def test_quantizing_by_channel(dtype, shape):
    g, outputs = Graph(opset=21), []
    x, q = (g.input(data=numbers(each, *shape)) for each in (np.float32, dtype))
    for axis, size in enumerate(shape):
        grid = np.resize(np.float32([2, 0.3, 1, 77]), size), numbers(dtype, size)
        outputs += [g.QuantizeLinear(x, *grid, axis=axis), g.DequantizeLinear(q, *grid, axis=axis)]
        outputs.append(g.DequantizeLinear(q, grid[0], axis=axis))
    check_exactly(g, outputs)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1,), (7, 2), (3, 37, 5), (1, 150, 300)])
def test_totals(dtype, shape):
    g, expected, is_real = Graph(opset=18), {}, np.dtype(dtype).kind == "f"
    data = 1 + noise(*shape, dtype=dtype) / 300 if is_real else numbers(dtype, *shape)
    x = g.input(data=data)
    for axes in {(0,), (len(shape) - 1,), (0, len(shape) - 1), tuple(range(len(shape)))}:
        axes = tuple(set(axes))
        for name, ufunc in {
            "Sum": np.add,
            "Prod": np.multiply,
            "Max": np.maximum,
            "Min": np.minimum,
        }.items():
            total = ufunc.reduce(data, axes, np.float64 if is_real else dtype, keepdims=True)
            expected[getattr(g, "Reduce" + name)(x, axes)] = total.astype(dtype)
    for axis in range(len(shape)):
        sums = np.cumsum(data, axis, np.float64 if is_real else dtype)
        expected[g.CumSum(x, axis)] = sums.astype(dtype)
        back = np.flip(np.cumsum(np.flip(data, axis), axis, sums.dtype), axis)
        expected[g.CumSum(x, axis, reverse=1, exclusive=1)] = (back - data).astype(dtype)
        expected[g.ArgMin(x, axis=axis)] = data.argmin(axis, keepdims=True)
        expected[g.ArgMax(x, axis=axis)] = data.argmax(axis, keepdims=True)
    check(g, expected, 1e-6)


def test_a_nan_reaches_the_largest_float64():
    g, data = Graph(opset=18), noise(70, 70, dtype=np.float64)
    data[np.arange(0, 70, 2), np.arange(35)] = np.nan
    x = g.input(data=data)
    check(g, {g.ReduceMax(x, [axis], keepdims=0): data.max(axis) for axis in (0, 1)})


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
@pytest.mark.parametrize(
    "shapes",
    [
        ((5,), (5,)),
        ((9,), (2, 9, 31)),
        ((3, 17, 4), (4,)),
        ((2, 1, 13, 7), (3, 7, 50)),
        ((600, 33), (33, 24)),
    ],
)
def test_products(dtype, shapes):
    g = Graph()
    a, b = (noise(*s, dtype=dtype) if dtype is np.float64 else numbers(dtype, *s) for s in shapes)
    with np.errstate(over="ignore"):
        expected = {g.MatMul(g.input(data=a), g.input(data=b)): a @ b}
    if a.ndim == b.ndim == 2:
        turned = g.input(data=a.T.copy()), b.T.copy()
        expected[g.Gemm(*turned, b[0], transA=1, transB=1)] = a @ b + b[0]
    check(g, expected, 1e-14)
    assert "wide matmul" in {
        step.kernel for step in lanner.load(g.bytes(*expected)).profile(g.feeds)
    }


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 37])
def test_scattering(dtype, width):
    g, expected, rows = Graph(opset=18), {}, np.random.default_rng(0).integers(0, 40, 60)
    data, updates = (numbers(dtype, count, width).clip(-99, 99) for count in (40, 60))
    inputs = [g.input(data=x) for x in (data, rows[:, None], updates)]
    ufuncs = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    for name, ufunc in {**ufuncs, "none": lambda _, update: update}.items():
        result = expected[g.ScatterND(*inputs, reduction=name)] = data.copy()
        for row, update in zip(rows, updates, strict=True):
            result[row] = ufunc(result[row], update)
    check(g, expected, 1e-6)
