"""The passes change how many steps a model takes, and never its results."""

import math

import numpy as np
import pytest
from onnx import TensorProto

from graphs import Graph, kinds
from support import noise

ROOT_2, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)


def relu6_plus_3(g, x):
    return g.Clip(g.Add(x, 3.0), 0.0, 6.0)


def erf_gate(g, x, divisor=ROOT_2):
    return g.Add(g.Erf(g.Div(x, divisor)), 1.0)


def tanh_gate(g, x, cubed):
    return g.Add(1.0, g.Tanh(g.Mul(g.Add(x, cubed), SLOPE)))


def factored_tanh_gate(g, x):
    inner = g.Mul(g.Mul(x, SLOPE), g.Add(1.0, g.Mul(g.Mul(x, 0.044715), x)))
    return g.Add(g.Tanh(inner), 1.0)


ACTIVATIONS = {
    "swish": lambda g, x: g.Mul(g.Sigmoid(x), x),
    "mish": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "mish by logarithm": lambda g, x: g.Mul(x, g.Tanh(g.Log(g.Add(g.Exp(x), 1.0)))),
    "hard sigmoid": lambda g, x: g.Div(relu6_plus_3(g, x), 6.0),
    "hard swish": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=0.3, beta=0.4)),
    "hard swish, divided first": lambda g, x: g.Mul(x, g.Div(relu6_plus_3(g, x), 6.0)),
    "hard swish, divided last": lambda g, x: g.Div(g.Mul(x, relu6_plus_3(g, x)), 6.0),
    "clip": lambda g, x: g.Min(g.Max(-0.5, x), 0.7),
    "clips that do not overlap": lambda g, x: g.Min(g.Max(x, 2.0), 1.0),
    "prelu": lambda g, x: g.PRelu(x, np.float32([0.2])),
    "gelu, halved last": lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5),
    "gelu, halved first": lambda g, x: g.Mul(g.Mul(0.5, x), erf_gate(g, x)),
    "gelu, gate halved": lambda g, x: g.Mul(x, g.Mul(erf_gate(g, x), 0.5)),
    "tanh gelu": lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x, g.Mul(g.Pow(x, 3.0), 0.044715))),
    "tanh gelu by products": lambda g, x: g.Mul(
        x, g.Mul(0.5, tanh_gate(g, x, g.Mul(x, g.Mul(x, g.Mul(0.044715, x)))))
    ),
    "tanh gelu, factored": lambda g, x: g.Mul(g.Mul(x, 0.5), factored_tanh_gate(g, x)),
}
NEAR_MISSES = {
    "another divisor": lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x, 1.4)), 0.5),
    "not halved": lambda g, x: g.Mul(x, erf_gate(g, x)),
    "a square": lambda g, x: g.Mul(g.Mul(x, 0.5), tanh_gate(g, x, g.Mul(g.Pow(x, 2.0), 0.044715))),
    "another gate": lambda g, x: g.Mul(x, g.Sigmoid(g.Neg(x))),
    "a higher rank": lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), np.float32([[[0.5]]])),
    "a fifth": lambda g, x: g.Div(g.Mul(x, relu6_plus_3(g, x)), 5.0),
}


def dense(g, x, inputs=7, outputs=19):
    return g.MatMul(x, g.weights(inputs, outputs))


def convolve(g, x, channels=5, **attributes):
    return g.Conv(x, g.weights(channels, channels, 3, 3), **{"pads": [1] * 4, **attributes})


def batch_norm(g, x, channels=5):
    variance = np.abs(noise(channels)) + np.float32(0.1)
    return g.BatchNormalization(x, *(g.weights(channels) for _ in range(3)), variance)


def layer_norm(g, x, *, centred=True, axes=(-1,), divide=None):
    if centred:
        x = g.Sub(x, g.ReduceMean(x, axes=axes))
    spread = g.Add(g.ReduceMean(g.Pow(x, 2.0), axes=axes), 1e-5)
    return divide(x, spread) if divide else g.Div(x, g.Sqrt(spread))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_spelled_out_activation_joins_its_layer(name):
    g = Graph()
    assert kinds(g.check(ACTIVATIONS[name](g, dense(g, g.input(9, 7))))) == ["MatMul"]


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_only_resembles_an_activation_keeps_its_meaning(name):
    g = Graph()
    g.check(NEAR_MISSES[name](g, dense(g, g.input(9, 7))))


@pytest.mark.parametrize("residual_last", [False, True])
def test_padding_norm_residual_and_activation_join_a_convolution(residual_last):
    g = Graph()
    x = g.input(1, 5, 9, 7)
    y = convolve(g, g.Pad(x, [0, 0, 2, 0, 0, 0, 0, 1]), pads=[0, 1, 0, 0])
    y = g.Div(g.Sub(batch_norm(g, y), g.weights(5, 1, 1)), 3.0)
    y = g.Add(x, g.Relu(y)) if residual_last else g.Relu(g.Add(y, x))
    assert kinds(g.check(y)) == ["Conv"]


def test_bias_activation_and_residual_join_a_product_across_reshapes():
    g = Graph()
    x = g.input(2, 3, 7)
    y = g.Reshape(dense(g, g.Reshape(x, [6, 7]), 7, 7), [2, 3, 7])
    assert kinds(g.check(g.Add(x, g.Tanh(g.Add(y, g.weights(1, 1, 7)))))) == ["MatMul"]


@pytest.mark.parametrize("shape", [(5,), (5, 1), (1, 1, 5, 1, 1), (5, 1, 1, 1)])
@pytest.mark.parametrize("operator", ["Add", "Mul"])
def test_constant_along_another_axis_is_not_taken_for_channels(shape, operator):
    g = Graph()
    g.check(getattr(g, operator)(convolve(g, g.input(1, 5, 5, 5)), g.weights(*shape)))


def test_infinite_scale_is_not_folded():
    g = Graph()
    g.check(g.Mul(g.Add(dense(g, g.input(9, 7)), g.weights(19)), math.inf))


def test_layers_that_share_weights_keep_their_own_scales():
    g = Graph()
    x, weights = g.input(1, 5, 6, 6), g.weights(5, 5, 3, 3)
    g.check(*(g.Mul(g.Conv(x, weights), g.weights(5, 1, 1)) for _ in range(2)), g.Conv(x, weights))


def test_weights_may_serve_a_plain_and_a_depthwise_layer():
    g = Graph()
    weights = g.weights(40, 1, 3, 3)
    g.check(g.Conv(g.Conv(g.input(1, 1, 7, 7), weights), weights, group=40))


def test_moves_that_cancel_and_repeated_work_cost_nothing():
    g = Graph()
    x = g.input(2, 3, 4)
    back = g.Transpose(g.Transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1])
    back = g.Reshape(g.Reshape(back, [4, 6]), [2, 3, 4])
    back = g.Cast(g.Cast(back, to=TensorProto.DOUBLE), to=TensorProto.FLOAT)
    assert kinds(g.check(g.Softmax(x), g.Softmax(back))) == ["Softmax"]


@pytest.mark.parametrize("between", [TensorProto.FLOAT16, TensorProto.INT32, TensorProto.BOOL])
def test_cast_that_loses_digits_stays(between):
    g = Graph()
    g.check(g.Cast(g.Cast(g.input(50), to=between), to=TensorProto.FLOAT), tolerance=0)


def test_chain_with_a_shared_value_is_one_formula():
    g = Graph()
    shared = g.Sub(g.input(6, 37), g.input(37))
    assert len(kinds(g.check(g.Mul(g.Tanh(shared), g.Add(g.Abs(shared), g.input(6, 1)))))) == 1


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("form", ["divide", "reciprocal", "power"])
def test_spelled_out_normalisation_is_one_step(centred, form):
    g = Graph()
    divide = {
        "reciprocal": lambda x, spread: g.Mul(x, g.Div(1.0, g.Sqrt(spread))),
        "power": lambda x, spread: g.Mul(g.Pow(spread, -0.5), x),
    }.get(form)
    y = layer_norm(g, g.input(2, 5, 37), centred=centred, divide=divide)
    steps = g.check(g.Add(g.Mul(g.weights(37), y), g.weights(1, 37)))
    assert [step.kernel for step in steps] == ["normalize"]


@pytest.mark.parametrize("axes", [(1,), (0, 2), (1, 2)])
@pytest.mark.parametrize("scale", [(4,), (4, 1), (4, 4), (4, 1, 1)])
def test_normalisation_over_other_axes_keeps_its_meaning(axes, scale):
    g = Graph()
    g.check(g.Mul(layer_norm(g, g.input(4, 4, 4), axes=axes), g.weights(*scale)))


def heads(g, x, count, perm=(0, 2, 1, 3)):
    return g.Transpose(g.Reshape(x, [0, 0, count, -1]), perm=perm)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("style", ["bert", "gpt2", "bart", "torch", "grouped"])
def test_exported_attention_is_one_step(style, batch):
    g = Graph()
    groups = 2 if style == "grouped" else 4
    q = heads(g, g.input(batch, 5, 24), 4)
    k, v = (heads(g, g.input(batch, 7, 6 * groups), groups) for _ in range(2))
    if style == "grouped":
        spread = [batch, 2, 2, 7, 6]
        k, v = (g.Reshape(g.Expand(g.Unsqueeze(x, [2]), spread), [batch, 4, 7, 6]) for x in (k, v))
    if style == "bart":
        q, k, v = (g.Reshape(x, [batch * 4, -1, 6]) for x in (q, k, v))
    k = g.Transpose(k, perm=[0, 2, 1] if style == "bart" else [0, 1, 3, 2])
    mask = noise(batch, 1, 5, 7)
    if style == "torch":
        mask[:, :, 2] = -np.inf
        scores = g.MatMul(g.Mul(q, 0.6), g.Mul(k, 0.6))
    else:
        scores = g.Div(g.MatMul(q, k), 2.5)
    if style == "gpt2":
        scores = g.Where(np.tri(5, 7, dtype=bool), scores, float(np.finfo(np.float32).min))
    if style == "bart":
        scores = g.Reshape(scores, [batch, 4, 5, 7])
    scores = g.Add(scores, g.input(data=mask))
    weights = g.Softmax(g.Reshape(scores, [-1, 5, 7]) if style == "bart" else scores)
    if style == "torch":
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    steps = g.check(g.MatMul(weights, v))
    assert [step.kernel for step in steps if step.multiply_adds] == ["attention"]


@pytest.mark.parametrize("queries", [1, 5, 40])
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_where_mask_hides_keys_that_are_not_finite(queries, special):
    g, keys = Graph(), noise(1, 2, 6, 7)
    keys[..., 5] = special
    scores = g.MatMul(g.input(1, 2, queries, 6), g.input(data=keys))
    scores = g.Where(np.arange(7) < 4, scores, float(np.finfo(np.float32).min))
    steps = g.check(g.MatMul(g.Softmax(scores), g.input(1, 2, 7, 6)))
    assert [step.kernel for step in steps if step.multiply_adds] == ["attention"]


@pytest.mark.parametrize("order", ["add where", "where add", "where where", "add add"])
def test_two_masks_apply_in_order_to_a_row_that_is_all_padding(order):
    g, lowest = Graph(), float(np.finfo(np.float32).min)
    padding = np.zeros((5, 7), np.float32)
    padding[1] = lowest
    scores = g.MatMul(g.input(1, 2, 5, 6), g.input(1, 2, 6, 7))
    for mask, kept in zip(order.split(), (np.tri(5, 7, dtype=bool), padding == 0), strict=True):
        if mask == "add":
            scores = g.Add(scores, g.input(data=np.where(kept, 0, np.float32(lowest))))
        else:
            scores = g.Where(kept, scores, lowest)
    steps = g.check(g.MatMul(g.Softmax(scores), g.input(1, 2, 7, 6)))
    assert [step.kernel for step in steps if step.multiply_adds] == ["attention"]


@pytest.mark.parametrize("mask", [np.zeros((5, 7)), np.ones((5, 7)), noise(5, 1), noise(7, 5).T])
def test_attention_takes_a_mask_of_any_shape(mask):
    g = Graph()
    scores = g.Add(g.MatMul(g.input(1, 2, 5, 6), g.input(1, 2, 6, 7)), np.float32(mask))
    steps = g.check(g.MatMul(g.Softmax(scores), g.input(1, 2, 7, 6)))
    assert [step.kernel for step in steps if step.multiply_adds] == ["attention"]


def test_attention_whose_weights_are_returned_or_whose_mask_is_scaled_keeps_its_meaning():
    g = Graph()
    scores = g.MatMul(g.input(1, 2, 5, 6), g.input(1, 2, 6, 7))
    weights, values = g.Softmax(g.Mul(scores, 0.3)), g.input(1, 2, 7, 6)
    g.check(g.MatMul(weights, values), weights)
    g.check(g.MatMul(g.Softmax(g.Mul(g.Add(scores, g.input(5, 7)), 0.3)), values))
    g.check(g.MatMul(g.Softmax(g.Where(np.tri(5, 7, dtype=bool), scores, -2.0)), values))


def test_half_floats_are_computed_in_single_precision():
    g = Graph()
    x = g.input(data=noise(9, 32, dtype=np.float16))
    y = g.Add(g.MatMul(x, noise(32, 32, dtype=np.float16)), noise(32, dtype=np.float16))
    y = g.Softmax(g.Transpose(g.Add(g.Relu(y), x)))
    assert "reference" not in [step.kernel for step in g.check(y, tolerance=1e-2)]
