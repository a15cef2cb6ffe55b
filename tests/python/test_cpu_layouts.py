"""Whole patterns that the CPU back end lays out or divides in a way of its own."""

import pytest

from graphs import Graph
from support import noise


@pytest.mark.parametrize("threads", [1, 3])
def test_concatenations_of_one_growing_list_copy_nothing(threads):
    g = Graph()
    parts = [g.Conv(g.input(1, 3, 20, 21), g.weights(10, 3, 1, 1))]
    for count in range(1, 5):
        joined = g.Relu(g.Concat(*parts, axis=1))
        parts.append(g.Conv(joined, g.weights(10, 10 * count, 3, 3), pads=[1] * 4))
    steps = g.check(g.GlobalMaxPool(g.Concat(*parts, axis=1)), threads=threads)
    assert "Concat" not in [step.kind for step in steps]


def test_slices_joined_again_in_any_order():
    g = Graph()
    a, b, c = g.Split(g.Exp(g.input(2, 3, 4)), axis=1, outputs=3)
    orders = [(a, b), (b, a), (a, c), (b, c), (b, b), (a, b, c)]
    g.check(*(g.Concat(*order, axis=axis) for order in orders for axis in range(3)))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dilation", [9, 14, 30])
def test_wide_dilations_leave_out_the_padding(threads, dilation):
    g = Graph()
    x = g.Relu(g.Conv(g.input(2, 3, 17, 19), g.weights(70, 3, 1, 1)))
    settings = {"dilations": [dilation] * 2, "pads": [dilation] * 4}
    y = g.Conv(x, g.weights(70, 70, 3, 3), g.weights(70), **settings)
    g.check(
        g.GlobalMaxPool(g.Relu(g.Add(y, x))),
        g.Elu(g.Conv(x, g.weights(9, 70, 3, 3), **settings)),
        threads=threads,
        tolerance=5e-5,
    )


@pytest.mark.parametrize("depth", [1537, 2050, 3072])
def test_deep_products_in_parts(depth):
    g = Graph()
    y = g.Gemm(g.input(data=noise(19, depth)), g.weights(depth, 150), g.weights(150))
    g.check(g.Relu(g.Add(y, g.Neg(g.input(19, 150)))), tolerance=4e-6, threads=2)


@pytest.mark.parametrize("columns", [16, 48, 101])
@pytest.mark.parametrize("rows", [1, 9])
def test_few_rows_read_computed_weights_where_they_lie(rows, columns):
    g = Graph()
    weights = g.Exp(g.input(3, 37, 2, columns))
    heads = g.Transpose(weights, perm=[0, 2, 1, 3])
    backwards = g.Slice(g.input(37, columns), [-1], [-99], [0], [-1])
    x = g.input(3, 2, rows, 37)
    outputs = [
        g.Tanh(g.MatMul(x, heads)),
        g.MatMul(g.input(rows, 37), heads),
        g.Add(g.MatMul(g.input(rows, 37), backwards), g.input(rows, columns)),
    ]
    assert "pack" not in [step.kernel for step in g.check(*outputs, threads=2)]
