"""Long rows of branches, loops and data-dependent shapes, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import lanner
from graphs import Graph
from support import assert_close, declare, node, noise, run_onnxruntime


def branch(g, x, other):
    def side(operator):
        name = f"{operator}{len(g.nodes)}"
        return helper.make_graph(
            [node(operator, [x, other], [name])], name, [], [declare(name, None)]
        )

    return g.If(g.Less(g.ReduceSum(x), 0.0), then_branch=side("Max"), else_branch=side("Min"))


def loop(g, x, other):
    turn, going, carried, still, more = (f"{name}{len(g.nodes)}" for name in "tgcsm")
    body = helper.make_graph(
        [node("Identity", [going], [still]), node("Sub", [other, carried], [more])],
        "body",
        [declare(turn, np.int64(0)), declare(going, np.True_), declare(carried, None)],
        [declare(still, np.True_), declare(more, None)],
    )
    return g.Loop(np.int64(3), np.True_, x, body=body)


def selection(g, x, other):
    return g.Sub(g.Mul(other, 0.5), g.ReduceMax(g.Compress(x, g.Less(x, 9e9))))


def arithmetic(g, x, other):
    return g.Reshape(g.Neg(g.Min(x, other)), g.Shape(other))


@pytest.mark.parametrize("seed", range(4))
def test_values_cross_any_number_of_plans(seed):
    rng, g = np.random.default_rng(seed), Graph()
    values = [g.input(5)]
    for make in rng.choice([branch, loop, selection, arithmetic], 150):
        values.append(make(g, values[-1], str(rng.choice(values))))
    source = g.bytes(*values[:0:-11])
    model = lanner.load(source, threads=1)
    for turn in (0, 1, 0):
        feeds = {values[0]: noise(5, seed=turn)}
        found = model.run(feeds)
        for name, expected in run_onnxruntime(source, feeds).items():
            assert_close(found[name], expected)
