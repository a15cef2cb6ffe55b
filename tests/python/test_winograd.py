"""Winograd convolution keeps what is not finite inside the windows that hold it."""

import numpy as np
import pytest

from graphs import Graph


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(("kernel", "side", "channels"), [(3, 30, 24), (3, 7, 130), (5, 15, 20)])
def test_special_values_reach_only_their_own_outputs(special, kernel, side, channels):
    g = Graph()
    x = g.input(1, 2 * channels, side, side)
    for y, column in [(0, 0), (side - 1, side - 1), (5, 6)]:
        g.feeds[x][0, 3 + y, y, column] = special
    weights = g.weights(2 * channels, channels, kernel, kernel)
    convolved = g.Conv(x, weights, group=2, pads=[kernel // 2] * 4)
    steps = g.check(g.Relu(g.Add(convolved, g.Neg(x))), tolerance=5e-5, threads=2)
    assert any(step.kernel.startswith("winograd") for step in steps)


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize(
    ("shape", "kernel", "settings"),
    [
        ((3, 61, 64), (7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((3, 90, 90), (11, 11), {"strides": [4, 4]}),
        ((24, 36, 35), (3, 3), {"dilations": [3, 2], "pads": [3, 2, 3, 2]}),
        ((40, 9, 30), (1, 5), {"pads": [1, 2, 0, 2]}),
        ((40, 200), (3,), {"dilations": [5], "pads": [5, 5]}),
    ],
)
def test_special_values_under_strides_dilations_and_lines(special, shape, kernel, settings):
    g = Graph()
    x = g.input(1, *shape)
    g.feeds[x].reshape(-1)[:: g.feeds[x].size // 11 + 1] = special
    convolved = g.Conv(x, g.weights(64, shape[0], *kernel), **settings)
    steps = g.check(g.Elu(convolved), tolerance=5e-5, threads=2)
    assert any(step.kernel.startswith("winograd") for step in steps)


def test_one_kernel_at_several_strides():
    g = Graph()
    x, weights = g.input(1, 8, 60, 60), g.weights(48, 8, 5, 5)
    layers = [g.Conv(x, weights, strides=[stride] * 2) for stride in (1, 2, 3)]
    steps = g.check(*layers, tolerance=5e-5)
    assert sum(step.kernel.startswith("winograd") for step in steps) >= 2
