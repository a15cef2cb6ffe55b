"""The core operators refuse shapes that do not fit, and widen to a batch only where they may."""

import re

import numpy as np
import pytest

import lanner
from graphs import Graph
from support import assert_close, noise

# Each is given an input of shape [1, 3, 4, 4].
REFUSALS = {
    "broadcast, found [1, 3, 4, 4] and [5]": lambda g, x: g.Add(x, g.weights(5)),
    "second input to be float32, found int64": lambda g, x: g.Add(x, [1]),
    "expected 2 input channels, found 3": lambda g, x: g.Conv(x, g.weights(4, 2, 1, 1)),
    "groups that divides 4": lambda g, x: g.Conv(x, g.weights(4, 1, 1, 1), group=3),
    "bias to have 4 elements": lambda g, x: g.Conv(x, g.weights(4, 3, 1, 1), g.weights(5)),
    "window of 5 cells, found 4": lambda g, x: g.MaxPool(x, kernel_shape=[5, 1]),
    "found 8589934592": lambda g, x: g.MaxPool(x, kernel_shape=[1, 1], strides=[1 << 33, 1]),
    "less than 4 cells of padding": lambda g, x: g.ConvTranspose(
        x, g.weights(3, 1, 1, 1), pads=[2] * 4
    ),
    "inner sizes agree": lambda g, x: g.MatMul(x, g.weights(5, 2)),
    "leading axes that broadcast": lambda g, x: g.MatMul(x, g.weights(2, 4, 2)),
    "differ only along axis 1": lambda g, x: g.Concat(x, g.weights(1, 3, 4, 5), axis=1),
    "indices from -3 to 2, found 3": lambda g, x: g.Gather(x, [0, 3], axis=1),
    "expected floats, found int32": lambda g, x: g.Softmax(g.Cast(x, to=6)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_the_node_and_the_cause(message):
    g = Graph()
    y = REFUSALS[message](g, g.input(1, 3, 4, 4))
    with pytest.raises(lanner.Error, match=f'"{y}": .*{re.escape(message)}'):
        lanner.load(g.bytes(y)).run(g.feeds)


def row(g, x):
    return g.Reshape(x, [1, 16])


def one(g, x):
    return g.Reshape(g.ReduceMax(x), [1])


def index(g, x):
    return g.Cast(g.Less(x, 0.0), to=7)


# Each is given an input of shape [1, 4, 4], and says whether a batch can run as one.
BATCHES = {
    "elementwise": (True, lambda g, x: g.Mul(x, g.weights(1, 4, 1))),
    "product of two inputs": (True, lambda g, x: g.MatMul(x, x)),
    "constant on the left": (True, lambda g, x: g.MatMul(g.weights(4, 4), x)),
    "embedding": (True, lambda g, x: g.Gather(g.weights(2, 3), index(g, x))),
    "first item": (True, lambda g, x: g.Unsqueeze(g.Gather(g.Sin(x), 0), [0])),
    "softmax inside the item": (True, lambda g, x: g.Softmax(x, axis=1)),
    "softmax over the batch": (False, lambda g, x: g.Softmax(x, axis=0)),
    "lower rank": (False, lambda g, x: g.Add(g.Reshape(x, [1, 1, 16]), g.Sin(row(g, x)))),
    "expansion to a higher rank": (False, lambda g, x: g.Expand(row(g, x), [1, 3, 16])),
    "constant joined on": (False, lambda g, x: g.Concat(x, g.weights(1, 2, 4), axis=1)),
    "matrix of one row": (False, lambda g, x: g.MatMul(g.Reshape(x, [1, 16, 1]), row(g, x))),
    "vector of one element": (False, lambda g, x: g.MatMul(one(g, x), g.weights(1, 1))),
    "table and indices": (False, lambda g, x: g.Gather(x, index(g, x), axis=1)),
    "fill from the item": (False, lambda g, x: g.Pad(x, [0, 1, 0, 0, 0, 0], one(g, x))),
    "normalised as a whole": (
        False,
        lambda g, x: g.LayerNormalization(x, g.weights(1, 4, 4), axis=0),
    ),
}


@pytest.mark.parametrize("name", BATCHES)
def test_each_item_of_a_batch_gets_its_own_result(name):
    g, (widens, build) = Graph(), BATCHES[name]
    y = build(g, g.input(1, 4, 4))
    model, batch = lanner.load(g.bytes(y), threads=1), noise(4, 4, 4)
    alone = [model.run({"x0": item[None]})[y] for item in batch]
    assert_close(model.run({"x0": batch})[y], np.concatenate(alone), 1e-5)
    assert (len(model.profile({"x0": batch})) < 4 * len(model.profile(g.feeds))) == widens
