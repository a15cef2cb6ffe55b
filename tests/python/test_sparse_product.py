"""Products pass over the zeros of their input, and no result shows it."""

import numpy as np
import pytest

from graphs import Graph
from support import noise

# Many rows, and a lone row whose weights outgrow the cache.
SIZES = [(70, 200, 150), (1, 2100, 1030)]


def mostly_zeros(*shape):
    return np.maximum(noise(*shape) - np.float32(0.8), 0)


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_zero_times_a_weight_that_is_not_finite_is_nan(rows, depth, columns, special):
    g, x, weights = Graph(), mostly_zeros(rows, depth), noise(depth, columns)
    x[:, 7] = 0
    weights[7, 5] = special
    g.check(g.MatMul(g.input(data=x), weights))


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_an_input_that_is_not_finite_is_not_passed_over(rows, depth, columns, special):
    g, x = Graph(), mostly_zeros(rows, depth)
    x[rows // 2, depth - 1] = special
    g.check(g.MatMul(g.input(data=x), g.weights(depth, columns)))


@pytest.mark.parametrize(("rows", "depth", "columns"), SIZES)
def test_nothing_but_zeros_gives_the_bias(rows, depth, columns):
    g = Graph()
    x = g.input(data=np.zeros((rows, depth), np.float32))
    g.check(g.Gemm(x, g.weights(depth, columns), g.weights(columns)), tolerance=0)


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_and_rows_of_every_density(threads):
    g, x = Graph(), noise(900, 130)
    x[noise(900, 130, seed=1) < 3 * np.sin(np.arange(900) / 40)[:, None]] = 0
    x[::17] = 1
    y = g.MatMul(g.input(data=x), g.weights(130, 171))
    g.check(g.Relu(g.Add(y, g.input(900, 171))), threads=threads)
