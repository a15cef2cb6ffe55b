"""Elementwise, reducing and moving kernels against the reference, on odd sizes and layouts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

import lanner
from graphs import Graph, each_instruction_set
from support import noise

SPECIAL = [
    0,
    -0.0,
    0.9999999,
    1.0000001,
    89.2,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2.5,
    88.7,
    -103,
    np.inf,
    -np.inf,
    np.nan,
    3e38,
    -3e38,
]
MAGNITUDES = np.geomspace(1e-20, 1e9, 1500)
NUMBERS = np.float32([*SPECIAL, *MAGNITUDES, *-MAGNITUDES, *np.linspace(-20, 20, 2001)])
# The absolute error allowed, where a function crosses zero or its tail is approximated.
FLOORS = {"Gelu": 2e-7, "HardSigmoid": 1e-7, "HardSwish": 3e-7, "Sin": 1e-9, "Cos": 1e-9}
FUNCTIONS = """Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg
    Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tan Tanh ThresholdedRelu
    Acos Acosh Asin Asinh Atan Atanh Cosh Sinh"""


def check_each_number(g, y, floor=0.0):
    source = g.bytes(y)
    expected = lanner.load(source, reference=True).run(g.feeds)[y]
    for model in each_instruction_set(source, 1):
        np.testing.assert_allclose(model.run(g.feeds)[y], expected, rtol=2e-6, atol=floor + 1e-35)


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_unary_function(name):
    g = Graph(opset=20)
    check_each_number(g, getattr(g, name)(g.input(data=NUMBERS)), FLOORS.get(name, 0))


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "PRelu"])
def test_binary_function(name):
    g = Graph()
    others = np.float32([0, 1, -1, 0.3, -2.7, 2, 7, 100, np.inf, -np.inf, np.nan])
    x = g.input(data=np.tile(NUMBERS[np.abs(NUMBERS) != np.float32(3e38)], (len(others), 1)))
    check_each_number(g, getattr(g, name)(x, g.input(data=others[:, None])))


SIZES = st.sampled_from([1, 1, 2, 3, 4, 7, 16, 17, 35])
SHAPES = st.lists(SIZES, min_size=1, max_size=4).filter(lambda shape: np.prod(shape) < 50_000)


def scattered(g, draw, shape, dtype=np.float32):
    """A value of this shape that lies in memory transposed, strided or reversed."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, 3, -1, -2])) for _ in shape]
    whole = np.array(shape) * np.abs(steps)
    data = np.random.default_rng(len(g.feeds)).uniform(-9, 9, whole[np.argsort(order)])
    x = g.Transpose(g.input(data=data.astype(dtype)), perm=order)
    starts, ends = [min(step, 0) for step in steps], [step * 1000 for step in steps]
    return g.Slice(x, starts, ends, list(range(len(shape))), steps)


@settings(max_examples=100)
@given(st.data(), SHAPES)
def test_broadcasting(data, shape):
    g, inputs = Graph(), []
    for _ in range(3):
        own = [data.draw(st.sampled_from([size, size, 1])) for size in shape]
        inputs.append(scattered(g, data.draw, own[data.draw(st.integers(0, len(own) - 1)) :]))
    a, b, c = inputs
    g.check(g.Sub(g.Mul(a, b), g.Abs(c)), g.Where(g.Less(a, b), c, a), threads=2)


@settings(max_examples=150)
@given(st.data(), SHAPES, st.sampled_from(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"]))
def test_reductions_and_softmax(data, shape, name):
    g = Graph(opset=18)
    x = scattered(g, data.draw, shape)
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    outputs = [getattr(g, name)(g.Abs(x), axes), g.Softmax(x, axis=axes[0])]
    outputs += [g.LogSoftmax(x, axis=axes[0]), g.LayerNormalization(x, g.weights(shape[-1]))]
    if len(shape) == 4:
        outputs.append(g.LRN(x, size=data.draw(st.integers(1, 6)), alpha=0.1))
    g.check(*outputs, threads=2)


@settings(max_examples=150)
@given(
    st.data(),
    SHAPES,
    st.sampled_from([np.float32, np.float32, np.int8, np.int8, np.float16, np.int64]),
)
def test_movement(data, shape, dtype):
    g, rank = Graph(), len(shape)
    x, axis = scattered(g, data.draw, shape, dtype), data.draw(st.integers(0, rank - 1))
    other = [data.draw(SIZES) if i == axis else size for i, size in enumerate(shape)]
    joined = g.Concat(g.Neg(x), scattered(g, data.draw, other, dtype), x, axis=axis)
    pads = data.draw(st.lists(st.integers(0, 2), min_size=2 * rank, max_size=2 * rank))
    indices = data.draw(st.lists(st.integers(-shape[axis], shape[axis] - 1), min_size=1))
    outputs = [g.Pad(joined, pads, dtype(5)), g.Gather(x, indices, axis=axis)]
    outputs += [g.Reshape(joined, [-1]), g.Expand(x, [3, *shape]), g.Reshape(x, shape[::-1])]
    g.check(*outputs, threads=2, tolerance=0)


@settings(max_examples=60)
@given(st.data(), SHAPES, st.sampled_from(["nearest", "linear", "cubic"]))
def test_resizing(data, shape, mode):
    g = Graph()
    sizes = [data.draw(st.sampled_from([size, size, 2 * size, 5])) for size in shape]
    g.check(g.Resize(scattered(g, data.draw, shape), "", "", sizes, mode=mode), threads=2)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("width", [2, 3, 4, 5, 8])
def test_short_rows(dtype, width):
    g, count = Graph(), 203
    x = g.input(data=(noise(count, width) * 20 + 128).astype(dtype))
    planes = g.input(data=(noise(width, count) * 20 + 128).astype(dtype))
    outputs = [g.Transpose(x), g.Transpose(planes), g.Slice(x, [1], [width], [1])]
    outputs += [g.Slice(x, [-1], [-999], [axis], [-1]) for axis in (0, 1)]
    outputs += [g.Expand(g.Slice(x, [0], [1], [axis]), [count, width]) for axis in (0, 1)]
    outputs += [g.Slice(planes, [1], [count], [1], [width]), g.ArgMax(x, axis=1)]
    g.check(*outputs, threads=2, tolerance=0)


@pytest.mark.parametrize("size", [2, 7, 16, 45, 4000])
def test_softmax_of_numbers_that_are_not_finite(size):
    g, data = Graph(), noise(40, size) * 9
    data[np.arange(30), np.arange(30) % size] = np.repeat([np.nan, np.inf, -np.inf], 10)
    data[30] = -np.inf
    x = g.input(data=data)
    g.check(g.Softmax(x), g.LogSoftmax(x))


@pytest.mark.parametrize("channels", [1, 3, 16, 37])
@pytest.mark.parametrize("outside", ["zeros", "border"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_bilinear_samples(channels, outside, aligns):
    g, image, grid = Graph(), noise(2, channels, 9, 14), noise(2, 13, 21, 2)
    grid[0, 0, :5, 0] = grid[0, 1, :5, 1] = [np.nan, np.inf, -np.inf, 1e30, -3e9]
    image[1, :, 0, 0] = np.nan
    y = g.GridSample(
        g.input(data=image), g.input(data=grid), padding_mode=outside, align_corners=aligns
    )
    assert "sample" in [step.kernel for step in g.check(y, threads=2)]


@pytest.mark.parametrize("channels", [1, 2, 19])
@pytest.mark.parametrize("kernel", [[3, 3], [5, 5], [13, 9], [4, 5, 3]])
@pytest.mark.parametrize("stride", [1, 2])
def test_pools_that_are_separated_or_have_few_channels(channels, kernel, stride):
    g, rank = Graph(), len(kernel)
    x = g.input(2, channels, *[18, 41, 7][:rank])
    window = {"kernel_shape": kernel, "strides": [stride] * rank, "pads": [1] * rank + [2] * rank}
    g.check(g.MaxPool(x, ceil_mode=1, **window), g.AveragePool(x, **window), threads=2)
    g.check(g.MaxPool(g.Cast(g.Mul(x, 40.0), to=TensorProto.INT8), **window), tolerance=0)


@pytest.mark.parametrize("stride", [1, 2])
def test_wide_depthwise_kernels(stride):
    g, window = Graph(), {"group": 19, "pads": [4, 6, 3, 5], "strides": [stride] * 2}
    x = g.Pad(g.Conv(g.input(2, 3, 12, 21), g.weights(19, 3, 1, 1)), [0, 0, 1, 2] * 2)
    g.check(g.Relu(g.Conv(x, g.weights(19, 1, 9, 13), g.weights(19), **window)), threads=2)


def test_pieces_that_are_joined_again_are_not_copied():
    g = Graph()
    x = g.Conv(g.input(1, 3, 5, 7), g.weights(32, 3, 1, 1))
    first, second = g.Split(x, [12, 20], axis=1, outputs=2)
    joined = g.Concat(first, second, g.Conv(second, g.weights(16, 20, 1, 1)), axis=1)
    steps = g.check(g.Conv(joined, g.weights(4, 48, 1, 1)))
    assert "Concat" not in [step.kind for step in steps]
    orders = [(second, first), (first, first, second, second), (first, second, first)]
    g.check(*(g.Concat(*parts, axis=1) for parts in orders))
