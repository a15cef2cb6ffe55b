"""bf16 and fp16 on the CPU. With operands that 16 bits hold exactly, they must equal fp32."""

import numpy as np
import pytest

import lanner
from graphs import Graph
from support import assert_close, noise
from test_quantized import variants


def coarse(*shape, seed=0):
    return np.round(noise(*shape, seed=seed) * 16) / np.float32(16)


LAYERS = [
    ("MatMul", (1, 1000), (1000, 77), {}),
    ("MatMul", (2, 67, 256), (256, 300), {}),
    ("MatMul", (5, 33), (33, 600), {}),
    ("MatMul", (4, 512), (512, 400), {}),
    ("Conv", (1, 256, 1, 1), (592, 128, 1, 1), {"group": 2, "pads": [0, 0, 0, 1]}),
    ("Gemm", (9, 1030), (70, 1030), {"transB": 1}),
    ("Conv", (1, 130, 7, 9), (540, 130, 1, 1), {}),
    ("Conv", (1, 128, 9, 9), (560, 128, 1, 1), {"strides": [2, 2], "pads": [1] * 4}),
    ("Conv", (1, 256, 4, 4), (592, 128, 1, 1), {"group": 2}),
    ("Conv", (2, 70, 9, 8), (110, 70, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
    ("Conv", (1, 64, 20, 20), (120, 64, 3, 3), {"pads": [1] * 4}),
    ("Conv", (1, 192, 7, 7), (96, 192, 3, 3), {"pads": [1] * 4}),
    ("Conv", (1, 20, 3, 3), (200, 10, 3, 3), {"pads": [1] * 4, "group": 2}),
    ("Conv", (1, 256, 14, 14), (64, 256, 3, 3), {"pads": [1] * 4}),
    ("ConvTranspose", (1, 96, 5, 5), (96, 180, 2, 2), {"strides": [2, 2]}),
]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(("kind", "shape", "kernel", "attributes"), LAYERS)
@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "mostly zeros"])
def test_sums_keep_all_their_bits(precision, kind, shape, kernel, attributes, threshold):
    g = Graph()
    x = g.input(data=coarse(*shape) * (np.abs(noise(*shape, seed=2)) > threshold))
    y = g.Relu(getattr(g, kind)(x, coarse(*kernel, seed=1), **attributes))
    expected = lanner.load(g.bytes(y), reference=True).run(g.feeds)[y]
    for model in variants(g.bytes(y), precision=precision):
        assert_close(model.run(g.feeds)[y], expected, 5e-5)


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 1e-2), ("fp16", 1e-3)])
@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_weights_of_any_size_take_half_the_memory(precision, tolerance, size):
    g = Graph()
    y = g.MatMul(g.input(3, 2048), noise(2048, 1024) * np.float32(size))
    full = lanner.load(g.bytes(y))
    for model in variants(g.bytes(y), precision=precision):
        assert_close(model.run(g.feeds)[y] / size, full.run(g.feeds)[y] / size, tolerance)
        assert model.describe().weight_bytes < 0.6 * full.describe().weight_bytes


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_zero_times_an_infinite_weight_is_nan(precision):
    g, weights = Graph(), coarse(256, 300)
    weights[7, 5] = np.inf
    y = g.MatMul(g.input(data=np.zeros((20, 256), np.float32)), weights)
    for model in variants(g.bytes(y), precision=precision):
        assert np.isnan(model.run(g.feeds)[y][:, 5]).all()
