"""Attention, normalisation, recurrent cells, look-ups and mixed types, against the reference."""

import itertools

import numpy as np
import pytest
from onnx import helper

import lanner
from graphs import Graph
from support import noise

INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64]
TYPES = [np.float32, np.float16, np.bool_, *INTEGERS]


def kernels(steps):
    found = {step.kernel for step in steps}
    assert "reference" not in found
    return found


def masks(queries, keys):
    padding = np.zeros((2, 1, 1, keys), np.float32)
    padding[1, ..., keys // 2 + 1 :] = np.finfo(np.float32).min
    late = noise(queries, keys)
    late[:, : keys - 1] = -np.inf
    return {"padding": padding, "full": noise(2, 4, queries, keys), "late": late}


@pytest.mark.parametrize("mask", ["none", "padding", "full", "late"])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [(1, 1, 1, 1), (1, 270, 16, 83), (3, 5, 7, 2), (17, 64, 32, 9), (67, 261, 5, 33)],
)
def test_attention(queries, keys, depth, width, causal, mask):
    g = Graph(opset=23)
    inputs = [g.input(2, 4, queries, depth), g.input(2, 2, keys, depth), g.input(2, 2, keys, width)]
    if mask != "none":
        inputs.append(g.input(data=masks(queries, keys)[mask]))
    y = g.Attention(*inputs, is_causal=causal, scale=2.0)
    assert "attention" in kernels(g.check(y, threads=2))


@pytest.mark.parametrize("shape", [(1, 1), (3, 15), (2, 3, 33), (70, 384), (2, 9001), (2, 3, 4, 5)])
@pytest.mark.parametrize("offset", [0, 1000])
def test_normalisation(shape, offset):
    g = Graph(opset=23)
    x, axis = g.input(data=noise(*shape) + np.float32(offset)), 2 if len(shape) == 4 else -1
    scale, bias = g.weights(*shape[axis:]), g.input(*shape[axis:])
    layer, root = (
        g.LayerNormalization(x, scale, bias, axis=axis),
        g.RMSNormalization(x, scale, axis=axis),
    )
    assert kernels(g.check(layer, root, threads=2, tolerance=2e-6)) == {"normalize"}


@pytest.mark.parametrize(
    ("operator", "gates", "attributes"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
@pytest.mark.parametrize(("batch", "size"), [(1, 1), (1, 67), (2, 16), (3, 5), (9, 35)])
@pytest.mark.parametrize("style", ["bare", "full", "batch first"])
def test_recurrent_cells(operator, gates, attributes, batch, size, style):
    g, layout = Graph(), int(style == "batch first")
    state_weights = noise(2, gates * size, size) / np.float32(size**0.5)
    x = g.input(batch, 6, 7) if layout else g.input(6, batch, 7)
    inputs = [x, g.weights(2, gates * size, 7), state_weights]
    if style == "full":
        lengths = g.input(data=np.arange(batch, dtype=np.int32) * 5 % 6 + 1)
        states = [g.input(2, batch, size) for _ in range(1 + (operator == "LSTM"))]
        inputs += [g.weights(2, 2 * gates * size), lengths, *states]
    outputs = getattr(g, operator)(
        *inputs,
        outputs=2 + (operator == "LSTM"),
        hidden_size=size,
        direction="bidirectional",
        layout=layout,
        **attributes,
    )
    assert "recurrent" in kernels(g.check(*outputs, threads=2))


def test_sequence_longer_than_its_input_is_refused():
    g = Graph()
    lengths = g.input(data=np.int32([4]))
    y = g.RNN(g.input(3, 1, 2), g.weights(1, 2, 2), g.weights(1, 2, 2), "", lengths, hidden_size=2)
    with pytest.raises(lanner.Error, match="lengths from 0 to 3, found 4"):
        lanner.load(g.bytes(y)).run(g.feeds)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_lookup(axis):
    g = Graph()
    indices = np.random.default_rng(0).integers(-7, 7, (3, 301))
    y = g.Gather(g.weights(7, 9, 11), g.input(data=indices), axis=axis)
    assert kernels(g.check(y, threads=2, tolerance=0)) == {"lookup"}
    g.feeds["x0"][2, 300] = 11
    with pytest.raises(lanner.Error, match=r"expected indices from .* found 11"):
        lanner.load(g.bytes(y), threads=2).run(g.feeds)


def samples(dtype, *shape, seed=0):
    rng = np.random.default_rng(seed)
    if dtype is np.bool_:
        return rng.random(shape) < 0.5
    if dtype in INTEGERS:
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 3]
    else:
        edges = [np.nan, np.inf, -np.inf, -0.0, -2.5, 300.7, 6e-8, 60000]
    return rng.choice(np.array([0, 1, 2, 3, *edges], dtype), shape)


@pytest.mark.parametrize("source", TYPES)
def test_casts(source):
    g = Graph()
    x = g.Transpose(g.input(data=samples(source, 3, 299)))
    targets = [helper.np_dtype_to_tensor_dtype(np.dtype(each)) for each in TYPES]
    assert "mixed" in kernels(g.check(*(g.Cast(x, to=to) for to in targets), tolerance=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, *INTEGERS])
@pytest.mark.parametrize(
    "shapes", [((), ()), ((5, 1), (257,)), ((3, 64), (3, 64)), ((600, 3), (1,))]
)
def test_comparisons_selection_and_integer_arithmetic(dtype, shapes):
    g = Graph(opset=18)
    a, b = (g.input(data=samples(dtype, *shape, seed=i)) for i, shape in enumerate(shapes))
    tests = [g.Equal(a, b), g.Less(a, b), g.Not(g.GreaterOrEqual(a, b))]
    outputs = [*tests, g.Where(tests[1], b, a)]
    outputs += [
        getattr(g, name)(*pair)
        for name in ("And", "Or", "Xor")
        for pair in itertools.pairwise(tests)
    ]
    if dtype in INTEGERS:
        outputs += [getattr(g, name)(a, b) for name in ("Add", "Sub", "Mul", "Div", "Mod", "Max")]
        outputs += [g.Abs(a), g.BitwiseNot(a)]
    assert "mixed" in kernels(g.check(*outputs, threads=2, tolerance=0))


@pytest.mark.parametrize(("channels", "size"), [(8, (1, 3)), (19, (5, 7)), (70, (33, 31))])
def test_instance_norm_between_convolutions_copies_nothing(channels, size):
    g = Graph()
    x = g.Conv(g.input(2, 3, *size), g.weights(channels, 3, 1, 1), np.float32([30] * channels))
    y = g.InstanceNormalization(x, g.weights(channels), g.weights(channels))
    steps = g.check(g.Conv(y, g.weights(1, channels, 1, 1)), threads=2, tolerance=1e-4)
    assert "normalize" in kernels(steps)
    assert "copy" not in [step.kernel for step in steps if step.kind == "InstanceNormalization"]


@pytest.mark.parametrize(
    ("groups", "size"), [(2, (9, 257)), (8, (5, 7)), (24, (40,)), (1, (3, 2, 4))]
)
def test_group_norm_between_convolutions_copies_nothing(groups, size):
    g, ones = Graph(), [1] * len(size)
    x = g.Conv(g.input(2, 3, *size), g.weights(24, 3, *ones), np.float32([30] * 24))
    y = g.InstanceNormalization(
        g.Reshape(x, [0, groups, -1]), *np.float32([[1] * groups, [0] * groups])
    )
    y = g.Mul(g.Reshape(y, g.Shape(x)), g.weights(24, *ones))
    steps = g.check(g.Conv(y, g.weights(1, 24, *ones)), threads=2, tolerance=1e-4)
    assert {step.kind for step in steps if step.kernel == "copy"} <= {"Conv"}


def test_half_float_cells_are_computed_in_single_precision():
    g = Graph()
    x, *weights = (noise(*shape, dtype=np.float16) for shape in [(4, 2, 3), (1, 20, 3), (1, 20, 5)])
    outputs = g.LSTM(g.input(data=x), *weights, hidden_size=5, outputs=3)
    assert "recurrent" in kernels(g.check(*outputs, tolerance=1e-3))
