"""Batches on models made for one item, the cache of plans, and the memory budget."""

import json

import numpy as np
import pytest

import lanner
from graphs import Graph
from support import assert_close, noise, onnx_model, run_onnxruntime


def only(outputs):
    (array,) = outputs.values()
    return array


def steps_for(model, feeds):
    return len(model.profile(feeds))


@pytest.mark.parametrize("is_short_of_memory", [False, True])
def test_a_wide_batch_equals_its_items_in_any_number_of_parts(is_short_of_memory):
    g = Graph()
    x = g.input(1, 3, 64, 64)
    y = g.Relu(g.Conv(x, g.weights(24, 3, 3, 3), pads=[1] * 4))
    y = g.Conv(y, g.weights(24, 1, 3, 3), group=24, strides=[2, 2])
    y = g.Reshape(g.GlobalAveragePool(y), np.int64([1, 24]))
    source = g.bytes(g.MatMul(y, g.weights(24, 5)))
    model = lanner.load(source, threads=2)
    if is_short_of_memory:
        model = lanner.load(source, threads=2, memory_budget=8 * model.describe().workspace_bytes)
    batch = noise(13, 3, 64, 64)
    alone = np.concatenate([only(model.run({x: item[None]})) for item in batch])
    assert_close(only(model.run({x: batch})), alone, 1e-5)
    parts = steps_for(model, {x: batch}) / steps_for(model, g.feeds)
    assert 1 < parts < 13 if is_short_of_memory else parts == 1


def test_items_that_would_mix_run_alone_and_gain_a_batch_axis():
    g = Graph()
    x = g.input(1, 4, 3)
    outputs = g.Softmax(x, axis=0), g.ReduceSum(x, keepdims=0), g.Reshape(x, np.int64([6, 2]))
    batch = noise(5, 4, 3)
    ones, sums, pairs = lanner.load(g.bytes(*outputs)).run({x: batch}).values()
    assert_close(ones, np.ones_like(batch))
    assert_close(sums, batch.sum(axis=(1, 2)))
    np.testing.assert_array_equal(pairs, batch.reshape(5, 6, 2))


def test_an_input_of_one_item_serves_the_whole_batch():
    g = Graph()
    x, shift = g.input(1, 7), g.input(1, 7)
    model, batch = lanner.load(g.bytes(g.Sub(x, shift))), noise(3, 7)
    assert_close(only(model.run({x: batch, shift: g.feeds[shift]})), batch - g.feeds[shift])
    with pytest.raises(lanner.Error, match="expected a batch of 3 like the others, found 2"):
        model.run({x: batch, shift: batch[:2]})


def test_items_with_results_of_unequal_size_are_refused():
    g = Graph()
    x = g.input(1, 3)
    model = lanner.load(g.bytes(g.NonZero(x)))
    with pytest.raises(lanner.Error, match="one at a time"):
        model.run({x: np.float32([[1, 0, 0], [1, 1, 0]])})


def test_plans_stay_right_as_the_cache_turns_over():
    g = Graph()
    x = g.input(1)
    kept = g.Gather(x, g.Squeeze(g.NonZero(g.Relu(x)), np.int64([0])))
    source = onnx_model(g.nodes, {x: ["length"]}, g.constants, outputs=[kept], opset=g.opset)
    model = lanner.load(source)
    for length in [*range(1, 100), *range(1, 100, 7)]:
        numbers = noise(length, seed=length)
        np.testing.assert_array_equal(only(model.run({x: numbers})), numbers[numbers > 0])


def test_the_memory_budget_refuses_a_run_and_leaves_the_model_usable():
    g = Graph()
    x = g.input(1)
    square = g.ReduceSum(g.Mul(g.Unsqueeze(x, np.int64([1])), x), keepdims=0)
    source = onnx_model(g.nodes, {x: ["length"]}, g.constants, outputs=[square], opset=g.opset)
    model = lanner.load(source, memory_budget=1_000_000)
    with pytest.raises(lanner.Error, match="memory limit"):
        model.run({x: np.ones(1000, np.float32)})
    assert only(model.run({x: np.ones(100, np.float32)})) == 10_000


@pytest.mark.parametrize(
    "name",
    ["mnist", "ultraface-rfb320-onnx", "fastestdet-onnx", "yunet-dynamic", "silero-vad", "magika"],
)
def test_trained_models_match_onnx_runtime(shared, name):
    entry = json.loads((shared / "data/models/manifest.json").read_text())[name]
    path, rng = shared / "data/models" / entry["file"], np.random.default_rng(0)
    feeds = {
        key: np.array(rng.uniform(*spec["range"], spec["shape"]), spec["dtype"])
        for key, spec in entry["inputs"].items()
    }
    expected = run_onnxruntime(path.read_bytes(), feeds)
    for key, found in lanner.load(path, threads=2).run(feeds).items():
        error = np.linalg.norm(found - expected[key]) / np.linalg.norm(expected[key])
        assert error <= entry["tolerance"], key


def test_a_huge_stride_costs_no_more_than_its_one_output():
    g = Graph()
    g.check(g.Conv(g.input(1, 3, 8, 8), g.weights(4, 3, 3, 3), strides=[2**24, 2**24]))
