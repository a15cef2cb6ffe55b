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
