"""Where the CPU gains by pairing the steps of a product, its results stay accurate."""

import numpy as np
import pytest

import lanner
from graphs import Graph
from support import noise


def multiply(x, weights, threads=1):
    g = Graph()
    model = lanner.load(g.bytes(g.MatMul(g.input(data=x), weights)), threads=threads)
    return next(iter(model.run(g.feeds).values())), model.describe().steps[-1].kernel


@pytest.fixture(autouse=True, scope="module")
def needs_pairing():
    if multiply(noise(16, 96), noise(96, 96))[1] != "paired matmul":
        pytest.skip("this CPU does not gain by the paired product")


@pytest.mark.parametrize("rows", [8, 13, 17, 29, 300])
@pytest.mark.parametrize(("depth", "columns"), [(96, 96), (97, 113), (194, 130), (771, 161)])
def test_odd_sizes_and_epilogues(rows, depth, columns):
    g = Graph()
    x, residual = g.input(rows, depth), g.input(rows, columns)
    g.feeds[x][2::5] *= np.float32(1e-20)  # too small to be paired
    layers = [g.Add(g.MatMul(x, g.weights(depth, columns)), g.weights(columns)) for _ in range(3)]
    outputs = [layers[0], g.Relu(g.Add(layers[1], residual)), g.Add(g.Elu(layers[2]), residual)]
    steps = g.check(*outputs, threads=1 + rows % 2, tolerance=4e-6)
    assert {step.kernel for step in steps} == {"paired matmul"}


def scaled(array, where, factor):
    array[where] *= np.float32(factor)
    return array


def powers(*shape):
    return (10.0 ** np.random.default_rng(0).uniform(-12, 12, shape)).astype(np.float32)


DEPTH = 384
HARD_CASES = {
    "rows of every size": lambda x, w: (x * powers(40, 1), w),
    "columns of every size": lambda x, w: (x, w * powers(192) ** 0.5),
    "huge and tiny rows": lambda x, w: (scaled(scaled(x, 3, 1e30), 5, 1e-30), w),
    "an outlier": lambda x, w: (scaled(x, np.s_[:, 7], 1000), w),
    "two outliers in one pair": lambda x, w: (scaled(x, np.s_[:, [6, 7]], 1000), w),
    "an outlier that the weights ignore": lambda x, w: (
        scaled(x, np.s_[:, 7], 1e7),
        scaled(w, 7, 0),
    ),
    "inputs in other units": lambda x, w: (
        x * powers(DEPTH) ** 0.5,
        w / powers(DEPTH)[:, None] ** 0.5,
    ),
    "outliers in the weights": lambda x, w: (x, scaled(w, np.s_[::50, ::7], 50)),
    "one small column": lambda x, w: (x, scaled(w, np.s_[:, 100], 1e-4)),
    "columns a little apart": lambda x, w: (
        x,
        scaled(scaled(w, np.s_[:, 9], 0.055), np.s_[:, 8], 7),
    ),
    "all positive": lambda x, w: (np.abs(x), np.abs(w)),
    "positive inputs": lambda x, w: (np.abs(x) + 3, w),
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_error_stays_near_the_rounding_of_each_sums_own_terms(case):
    x, weights = HARD_CASES[case](noise(40, DEPTH), noise(DEPTH, 192))
    wide = x.astype(np.float64)
    terms = np.abs(wide) @ np.abs(weights)
    error = np.abs(multiply(x, weights)[0] - wide @ weights)
    assert (error / terms).max() < 1e-5
    assert np.median(error / terms) < 3e-7


def test_selections_and_rows_of_zeros_are_exact():
    x, order = scaled(noise(20, 96), 4, 0), np.random.default_rng(0).permutation(96)
    np.testing.assert_array_equal(
        multiply(x, np.eye(96, dtype=np.float32)[:, order])[0], x[:, order]
    )
    assert not multiply(x, noise(96, 96))[0][4].any()


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize("operand", [0, 1])
def test_infinity_and_nan_reach_only_their_own_sums(special, operand):
    g, operands = Graph(), [noise(20, 200), noise(200, 100)]
    operands[operand][3, 5] = special
    g.check(g.MatMul(g.input(data=operands[0]), operands[1]))
