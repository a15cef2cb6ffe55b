"""Ranking, indexing, padding and other work that threads share, against NumPy and ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import lanner
from graphs import Graph, each_instruction_set
from support import assert_close, noise

AWKWARD = np.float32([0, -0.0, 1e-42, -1e-42, 1, -1, 2, np.inf, -np.inf, np.nan, -np.nan])


def check(g, expected, tolerance=0):
    source = g.bytes(*expected)
    for model in [lanner.load(source, reference=True), *each_instruction_set(source, 2)]:
        for name, found in model.run(g.feeds).items():
            assert_close(found, expected[name], tolerance)


def check_with_onnxruntime(g, y, tolerance=0):
    (expected,) = onnxruntime.InferenceSession(g.bytes(y)).run(None, g.feeds)
    check(g, {y: expected}, tolerance)


@pytest.mark.parametrize("shape", [(1,), (3, 16), (300, 67), (2, 9, 3), (3, 21, 10, 37)])
@pytest.mark.parametrize("numbers", [AWKWARD, AWKWARD[-3:], noise(500)], ids=len)
@pytest.mark.parametrize("transposed", [False, True])
def test_ranking(shape, numbers, transposed):
    g, expected = Graph(), {}
    data = np.random.default_rng(0).choice(numbers, shape)
    x = g.Transpose(g.input(data=data.T.copy())) if transposed else g.input(data=data)
    keys = np.unique(data, return_inverse=True)[1].reshape(shape)
    for axis, size in enumerate(shape):
        for largest, name in enumerate(["ArgMin", "ArgMax"]):
            order = np.argsort(-keys if largest else keys, axis, kind="stable")
            expected[getattr(g, name)(x, axis=axis)] = order.take([0], axis)
            backwards = np.flip(-keys if largest else keys, axis).argmin(axis, keepdims=True)
            expected[getattr(g, name)(x, axis=axis, select_last_index=1)] = size - 1 - backwards
            for count in {min(size, 2), min(size, 8), (size + 1) // 3 or 1, size}:
                values, indices = g.TopK(x, [count], axis=axis, largest=largest, outputs=2)
                expected[indices] = order.take(range(count), axis)
                expected[values] = np.take_along_axis(data, expected[indices], axis)
    check(g, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float16, np.int64])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather_elements(dtype, index_type, axis):
    g = Graph()
    x = g.input(data=(noise(7, 45, 103) * 20).astype(dtype))
    indices = np.random.default_rng(0).integers(-7, 7, (5, 41, 101), index_type)
    y = g.GatherElements(x, g.input(data=indices), axis=axis)
    check_with_onnxruntime(g, y)
    indices[-1, -1, -1] = -104
    with pytest.raises(lanner.Error, match=r"expected indices from .* found -104"):
        lanner.load(g.bytes(y), threads=2).run(g.feeds)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(1, 1, 1, 1), (0, 3, 2, 0), (29, 4, 29, 36), (30, 0, 70, 37)])
def test_borders_between_convolutions(mode, pads):
    g, data = Graph(opset=19), noise(2, 19, 30, 37)
    same = np.eye(19, dtype=np.float32)[..., None, None]
    x, amounts = g.input(data=data), [0, 0, *pads[:2], 0, 0, *pads[2:]]
    padded = np.pad(data, np.reshape(amounts, (2, 4)).T, mode)
    inside = g.Conv(g.Pad(g.Conv(x, same), amounts, mode=mode), same)
    check(g, {g.Pad(x, amounts, mode=mode): padded, inside: padded}, 1e-6)


@pytest.mark.parametrize(
    "repeats", [(1,), (3,), (2, 0), (1, 1, 4), (2, 1, 3, 1), (2,) * 8, (1, 1, 2, 2, 2, 3, 1, 2)]
)
def test_tile(repeats):
    g, data = Graph(), noise(*(2, 3, 1, 2, 3, 1, 2, 2)[: len(repeats)])
    check(g, {g.Tile(g.input(data=data), repeats): np.tile(data, repeats)})


@pytest.mark.parametrize("axis", [1, 2])
def test_running_sums(axis):
    g, data = Graph(), noise(31, 17, 53)
    y = g.CumSum(g.input(data=data), np.int64(axis))
    check(g, {y: np.cumsum(data, axis, np.float64).astype(np.float32)})


@pytest.mark.parametrize("channels", [3, 37])
def test_grid_sample(channels):
    g = Graph()
    check_with_onnxruntime(
        g, g.GridSample(g.input(3, channels, 9, 11), g.input(3, 23, 19, 2)), 1e-5
    )


@pytest.mark.parametrize("most", [1, 40, 1000])
def test_suppression_with_tied_scores(most):
    g = Graph()
    boxes, scores = g.input(2, 300, 4), g.input(data=noise(2, 3, 300).round(1))
    boxes = g.Concat(*(g.Add(g.Slice(boxes, [0], [2], [2]), side) for side in (0.0, 0.5)), axis=2)
    check_with_onnxruntime(g, g.NonMaxSuppression(boxes, scores, [most], 0.3, -1.0))


@pytest.mark.parametrize("numbers", [AWKWARD, noise(500)], ids=len)
def test_pool_indices_of_float32_are_those_of_float64(numbers):
    data, found = np.random.default_rng(0).choice(numbers, (2, 7, 9, 11)), []
    for x in (data, data.astype(np.float64)):
        g = Graph()
        _, y = g.MaxPool(g.input(data=x), kernel_shape=[3, 2], pads=[1, 0, 2, 1], outputs=2)
        found.append(lanner.load(g.bytes(y), threads=2).run(g.feeds)[y])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("length", [-1, 5])
def test_reverse_sequence_refuses_lengths_outside_the_sequence(length):
    g = Graph()
    y = g.ReverseSequence(g.input(4, 3), g.input(data=np.int64([0, length, 4])))
    with pytest.raises(lanner.Error, match=f"expected lengths from 0 to 4, found {length}"):
        lanner.load(g.bytes(y)).run(g.feeds)


def test_a_large_constant_result_is_copied_whole():
    g = Graph()
    check(g, {g.EyeLike(g.input(301, 299), k=2): np.eye(301, 299, 2, np.float32)})
