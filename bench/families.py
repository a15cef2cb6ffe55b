"""One node of each operator family, for bench/operators.py, at a size that an image's side sets."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
# An operator, its inputs, and its attributes. An input in a list is a constant. The attribute
# "outputs" counts the results, and an operator that begins with "com.microsoft." is of that domain.
Family = tuple[str, list[Any], dict[str, Any]]
Families = dict[str, Family]
SAME, HALF = {"pads": [1] * 4}, {"kernel_shape": [3, 3], "strides": [2, 2]}


def noise(*shape: int) -> NDArray[np.float32]:
    """Return normal numbers."""
    return RANDOM.standard_normal(shape, np.float32)


def below(limit: int, *shape: int, dtype: Any = np.int64) -> NDArray[Any]:
    """Return integers from 0 up to the limit."""
    return RANDOM.integers(0, limit, shape).astype(dtype)


def whole(*numbers: int) -> list[NDArray[np.int64]]:
    """Return a constant list of integers."""
    return [np.array(numbers, np.int64)]


def layers(side: int) -> Families:
    """Return convolutions and products."""
    image, line, volume = (
        noise(1, 48, side, side),
        noise(1, 48, side * side),
        noise(1, 16, 6, side, side),
    )
    rows, filters, n = noise(side * 8, 200), [noise(48, 48, 3, 3)], side * 2
    stacks = [noise(4, n, 64), noise(4, 64, n)]
    return {
        "conv 3x3": ("Conv", [image, filters], SAME),
        "conv 1x1": ("Conv", [image, [noise(96, 48, 1, 1)]], {}),
        "conv 1x7": ("Conv", [image, [noise(48, 48, 1, 7)]], {"pads": [0, 3, 0, 3]}),
        "conv 7x7, first": ("Conv", [noise(1, 3, n, n), [noise(32, 3, 7, 7)]], {"strides": [2, 2]}),
        "conv to 1 channel": ("Conv", [image, [noise(1, 48, 3, 3)]], SAME),
        "conv of 1 channel": ("Conv", [noise(1, 1, n * 2, n * 2), [noise(1, 1, 5, 5)]], {}),
        "conv patches": (
            "Conv",
            [noise(1, 3, n * 2, n * 2), [noise(96, 3, 8, 8)]],
            {"strides": [8, 8]},
        ),
        "conv dilated": ("Conv", [image, filters], {"dilations": [2, 2]}),
        "conv grouped": ("Conv", [image, [noise(48, 6, 3, 3)]], {"group": 8}),
        "conv, fed weights": ("Conv", [image, filters[0]], SAME),
        "conv 1-D": ("Conv", [line, [noise(48, 48, 5)]], {}),
        "conv 1-D, audio": (
            "Conv",
            [noise(1, 1, side * 800), [noise(64, 1, 251)]],
            {"strides": [10]},
        ),
        "conv 3-D": ("Conv", [volume, [noise(16, 16, 3, 3, 3)]], {}),
        "depthwise": ("Conv", [image, [noise(48, 1, 3, 3)]], {**SAME, "group": 48}),
        "depthwise 13x13": (
            "Conv",
            [image, [noise(48, 1, 13, 13)]],
            {"pads": [6] * 4, "group": 48},
        ),
        "depthwise, doubling": ("Conv", [image, [noise(96, 1, 3, 3)]], {"group": 48}),
        "depthwise 1-D": ("Conv", [line, [noise(48, 1, 31)]], {"group": 48}),
        "depthwise 3-D": ("Conv", [volume, [noise(16, 1, 3, 3, 3)]], {"group": 16}),
        "deconvolution": ("ConvTranspose", [image, [noise(48, 24, 4, 4)]], {"strides": [2, 2]}),
        "deconvolution 1-D": ("ConvTranspose", [line, [noise(48, 24, 8)]], {"strides": [4]}),
        "deconvolution 3-D": (
            "ConvTranspose",
            [volume, [noise(16, 8, 2, 2, 2)]],
            {"strides": [2] * 3},
        ),
        "deconvolution, depthwise": (
            "ConvTranspose",
            [image, [noise(48, 1, 4, 4)]],
            {"strides": [2, 2], "group": 48},
        ),
        "deconvolution to 1": ("ConvTranspose", [line, [noise(48, 1, 16)]], {"strides": [8]}),
        "deformable conv": ("DeformConv", [image, filters, noise(1, 18, side, side)], SAME),
        "matmul": ("MatMul", stacks, {}),
        "matmul, tiny": ("MatMul", [noise(side * side, 4, 4), noise(side * side, 4, 4)], {}),
        "matmul, vector": ("MatMul", [rows, noise(200)], {}),
        "matmul, row": ("MatMul", [noise(1, side * 8), rows], {}),
        "matmul, float64": ("MatMul", [x.astype(np.float64) for x in stacks], {}),
        "matmul, integers": ("MatMul", [(x * 9).astype(np.int32) for x in stacks], {}),
        "matmul, float16": (
            "MatMul",
            [rows.astype(np.float16), [noise(200, 96).astype(np.float16)]],
            {},
        ),
        "einsum, batched": ("Einsum", [noise(2, n, 4, 32)] * 2, {"equation": "bqhd,bkhd->bhqk"}),
        "einsum, diagonal": ("Einsum", [noise(8, n, n)], {"equation": "bii->bi"}),
        "gemm, transposed": ("Gemm", [rows, rows], {"transA": 1}),
        "einsum": ("Einsum", [rows, noise(50, 200)], {"equation": "ik,jk->ij"}),
        "einsum, dots": ("Einsum", [rows, rows], {"equation": "ik,ik->i"}),
        "einsum, outer": ("Einsum", [noise(side * 8), noise(200)], {"equation": "i,j->ij"}),
        "determinant": ("Det", [noise(side * 8, 4, 4)], {}),
    }


def sequences(side: int) -> Families:
    """Return attention, recurrent cells and signals."""
    heads, tokens = noise(1, 4, side * 2, 64), noise(1, side * 2, 256)
    angles = [noise(1, side * 2, 32)] * 2

    def cell(gates: int, batch: int = 1, ways: int = 1) -> list[Any]:
        weights = [[noise(ways, gates * 128, width) / 12] for width in (64, 128)]
        return [noise(side, batch, 64), *weights]

    return {
        "attention": ("Attention", [heads] * 3, {}),
        "attention, causal": ("Attention", [heads] * 3, {"is_causal": 1}),
        "attention, one query": (
            "Attention",
            [noise(1, 8, 1, 64), *[noise(1, 2, side * 16, 64)] * 2],
            {},
        ),
        "attention, multi-head": (
            "com.microsoft.MultiHeadAttention",
            [tokens] * 3,
            {"num_heads": 8},
        ),
        "attention, grouped": (
            "com.microsoft.GroupQueryAttention",
            [
                tokens,
                *[tokens[..., :64]] * 2,
                "",
                "",
                np.int32([side * 2 - 1]),
                np.array(side * 2, np.int32),
            ],
            {"num_heads": 8, "kv_num_heads": 2, "outputs": 3},
        ),
        "attention, packed": (
            "com.microsoft.Attention",
            [tokens, [noise(256, 768) / 16], [noise(768)]],
            {"num_heads": 8},
        ),
        "embed and norm": (
            "com.microsoft.EmbedLayerNormalization",
            [
                below(900, 4, side, dtype=np.int32),
                "",
                [noise(900, 256)],
                [noise(512, 256)],
                "",
                [noise(256)],
                [noise(256)],
            ],
            {"outputs": 2},
        ),
        "rotary": ("RotaryEmbedding", [heads, *angles], {}),
        "rotary, interleaved": ("RotaryEmbedding", [heads, *angles], {"interleaved": 1}),
        "lstm": ("LSTM", cell(4), {"hidden_size": 128}),
        "lstm, both ways": (
            "LSTM",
            cell(4, 8, 2),
            {"hidden_size": 128, "direction": "bidirectional"},
        ),
        "lstm, batch": ("LSTM", cell(4, 8), {"hidden_size": 128}),
        "lstm, peepholes": (
            "LSTM",
            [*cell(4), "", "", "", "", [noise(1, 384)]],
            {"hidden_size": 128},
        ),
        "lstm, clipped": ("LSTM", cell(4), {"hidden_size": 128, "clip": 3.0}),
        "rnn, relu": ("RNN", cell(1), {"hidden_size": 128, "activations": ["Relu"]}),
        "gru": ("GRU", cell(3), {"hidden_size": 128}),
        "rnn": ("RNN", cell(1, 4), {"hidden_size": 128}),
        "dft, prime": ("DFT", [noise(side, 257, 2)], {}),
        "n-grams": (
            "TfIdfVectorizer",
            [below(300, side, 100)],
            {
                "mode": "TF",
                "min_gram_length": 1,
                "max_gram_length": 2,
                "max_skip_count": 0,
                "ngram_counts": [0, 200],
                "ngram_indexes": range(300),
                "pool_int64s": [*range(200)] * 2,
            },
        ),
        "dft": ("DFT", [noise(side, 512, 1)], {}),
        "dft of 400": ("DFT", [noise(side, 400, 2)], {"inverse": 1}),
        "stft": ("STFT", [noise(1, side * 400, 1), [np.int64(128)], [noise(512)]], {}),
    }


def pools(side: int) -> Families:
    """Return pooling and normalisation."""
    image, line, volume = (
        noise(1, 48, side, side),
        noise(1, 48, side * side),
        noise(1, 16, 6, side, side),
    )
    rows, scale, cube = (
        noise(side * 8, 200),
        [np.abs(noise(48))],
        {"kernel_shape": [2] * 3, "strides": [2] * 3},
    )
    places = np.arange(image.size).reshape(image.shape) * 4
    return {
        "max pool": ("MaxPool", [image], HALF),
        "max pool 13x13": ("MaxPool", [image], {"kernel_shape": [13, 13], "pads": [6] * 4}),
        "max pool, 1 channel": (
            "MaxPool",
            [noise(1, 1, side * 4, side * 4)],
            {"kernel_shape": [3, 3], **SAME},
        ),
        "max pool 1-D": ("MaxPool", [line], {"kernel_shape": [4], "strides": [4]}),
        "max pool 3-D": ("MaxPool", [volume], cube),
        "max pool, indices": ("MaxPool", [image], {**HALF, "outputs": 2}),
        "max pool, bytes": ("MaxPool", [below(256, *image.shape, dtype=np.uint8)], HALF),
        "max unpool": ("MaxUnpool", [image, places], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        "average pool": ("AveragePool", [image], HALF),
        "average pool 1-D": ("AveragePool", [line], {"kernel_shape": [5]}),
        "average pool 3-D": ("AveragePool", [volume], cube),
        "lp pool": ("LpPool", [image], HALF),
        "global pool": ("GlobalAveragePool", [image], {}),
        "global lp pool": ("GlobalLpPool", [image], {}),
        "average pool 9x9": ("AveragePool", [image], {"kernel_shape": [9, 9]}),
        "max pool, float64": ("MaxPool", [image.astype(np.float64)], HALF),
        "max pool, int8": ("MaxPool", [(image * 30).astype(np.int8)], HALF),
        "global max pool": ("GlobalMaxPool", [image], {}),
        "batch norm": ("BatchNormalization", [image, *[scale] * 4], {}),
        "instance norm": ("InstanceNormalization", [image, scale, scale], {}),
        "group norm": ("GroupNormalization", [image, scale, scale], {"num_groups": 8}),
        "layer norm": ("LayerNormalization", [rows, [noise(200)]], {}),
        "layer norm, narrow": ("LayerNormalization", [noise(side * side, 12), [noise(12)]], {}),
        "layer norm, skip": (
            "com.microsoft.SkipLayerNormalization",
            [rows[None], rows[None], [noise(200)]],
            {},
        ),
        "layer norm, float64": (
            "LayerNormalization",
            [rows.astype(np.float64), [np.ones(200)]],
            {},
        ),
        "rms norm": ("RMSNormalization", [rows, [noise(200)]], {}),
        "lp norm": ("LpNormalization", [image], {"axis": 1}),
        "mean and variance": ("MeanVarianceNormalization", [image], {}),
        "lrn": ("LRN", [image], {"size": 5}),
    }


def reductions(side: int) -> Families:
    """Return reductions, scans and rankings."""
    image, rows, narrow = noise(1, 48, side, side), noise(side * 8, 200), noise(side * 400, 4)
    numbers, flat = below(200, *rows.shape), rows.ravel()
    return {
        "softmax": ("Softmax", [rows], {}),
        "softmax, channels": ("Softmax", [image], {"axis": 1}),
        "softmax, narrow": ("Softmax", [narrow], {}),
        "softmax, one row": ("Softmax", [flat], {}),
        "softmax, float64": ("Softmax", [rows.astype(np.float64)], {}),
        "log softmax": ("LogSoftmax", [rows], {}),
        "hardmax": ("Hardmax", [rows], {}),
        "cross entropy": ("SoftmaxCrossEntropyLoss", [rows, numbers[:, 0]], {}),
        "reduce": ("ReduceSum", [rows, whole(0)], {}),
        "reduce, rows": ("ReduceMean", [rows, whole(1)], {}),
        "reduce, narrow": ("ReduceSum", [narrow, whole(1)], {}),
        "reduce, tall": ("ReduceMax", [narrow, whole(0)], {}),
        "reduce, all": ("ReduceMax", [rows], {}),
        "reduce, two axes": ("ReduceSum", [image, whole(1, 3)], {}),
        "reduce, l1": ("ReduceL1", [rows, whole(1)], {}),
        "reduce, l2": ("ReduceL2", [image, whole(1)], {}),
        "reduce, product": ("ReduceProd", [1 + rows / 100, whole(1)], {}),
        "reduce, log sum exp": ("ReduceLogSumExp", [rows, whole(1)], {}),
        "reduce, integers": ("ReduceSum", [numbers, whole(1)], {}),
        "reduce, int32": ("ReduceMax", [numbers.astype(np.int32), whole(0)], {}),
        "reduce, float64": ("ReduceSum", [rows.astype(np.float64), whole(1)], {}),
        "argmax": ("ArgMax", [rows], {"axis": 1}),
        "argmax, channels": ("ArgMax", [image], {"axis": 1}),
        "argmin, narrow": ("ArgMin", [narrow], {"axis": 1}),
        "argmax, last": ("ArgMax", [rows], {"axis": 1, "select_last_index": 1}),
        "argmax, bytes": ("ArgMax", [below(256, *image.shape, dtype=np.uint8)], {"axis": 1}),
        "argmax, integers": ("ArgMax", [numbers.astype(np.int32)], {"axis": 1}),
        "top k": ("TopK", [rows, whole(5)], {"outputs": 2}),
        "top k, one row": ("TopK", [flat, whole(300)], {"outputs": 2}),
        "top k, 50": ("TopK", [rows, whole(50)], {"outputs": 2}),
        "top k, columns": ("TopK", [rows, whole(5)], {"axis": 0, "outputs": 2}),
        "top k, integers": ("TopK", [numbers, whole(5)], {"outputs": 2}),
        "sort": ("TopK", [rows, whole(200)], {"outputs": 2}),
        "cumsum": ("CumSum", [rows, [np.int64(1)]], {}),
        "cumsum, columns": ("CumSum", [rows, [np.int64(0)]], {}),
        "cumsum, integers": ("CumSum", [numbers, [np.int64(1)]], {}),
    }


def elementwise(side: int) -> Families:
    """Return functions of each element, in several types and broadcasts."""
    image, rows, narrow = noise(1, 48, side, side), noise(side * 8, 200), noise(side * 400, 3)
    numbers, doubles, halves = (
        below(200, *rows.shape) + 1,
        rows.astype(np.float64),
        rows.astype(np.float16),
    )
    words, small, unit = numbers.astype(np.int32), numbers.astype(np.uint8), np.tanh(rows) * 0.99
    signed = "Relu Sigmoid Tanh Erf Gelu Exp Elu Selu Celu Softplus Mish HardSwish Shrink Round Sin"
    return {
        **{name.lower(): (name, [rows], {}) for name in signed.split()},
        **{name.lower(): (name, [unit], {}) for name in ("Tan", "Asin", "Atan", "Sinh", "Atanh")},
        **{name.lower(): (name, [unit + 2], {}) for name in ("Log", "Sqrt", "Acosh")},
        "isnan": ("IsNaN", [np.where(rows > 2, np.nan, rows)], {}),
        "isinf": ("IsInf", [np.where(rows > 2, np.inf, rows)], {}),
        "bias gelu": ("com.microsoft.BiasGelu", [rows, [noise(200)]], {}),
        "fast gelu": ("com.microsoft.FastGelu", [rows], {}),
        "quick gelu": ("com.microsoft.QuickGelu", [rows], {}),
        "dropout": ("Dropout", [rows], {}),
        "prelu": ("PRelu", [image, [noise(48, 1, 1)]], {}),
        "clip, fed bounds": ("Clip", [rows, np.array(0, np.float32), np.array(1, np.float32)], {}),
        "power": ("Pow", [unit + 2, [np.float32(1.7)]], {}),
        "power, cube": ("Pow", [rows, [np.int64(3)]], {}),
        "remainder": ("Mod", [rows, unit + 2], {"fmod": 1}),
        "add": ("Add", [image, noise(48, 1, 1)], {}),
        "add, alike": ("Add", [image, image], {}),
        "add, outer": ("Add", [noise(side * 8, 1), noise(200)], {}),
        "add, narrow": ("Add", [narrow, noise(3)], {}),
        "multiply, narrow": ("Mul", [narrow, noise(side * 400, 1)], {}),
        "subtract, pairs": ("Sub", [noise(side * 4, 1, 2), noise(1, 200, 2)], {}),
        "sum of four": ("Sum", [rows] * 4, {}),
        "add, integers": ("Add", [numbers, numbers[0]], {}),
        "add, int32": ("Add", [words, words], {}),
        "add, bytes": ("Add", [small, small], {}),
        "add, float16": ("Add", [halves, halves], {}),
        "multiply, float64": ("Mul", [doubles, doubles], {}),
        "exp, float64": ("Exp", [doubles], {}),
        "sigmoid, float64": ("Sigmoid", [doubles], {}),
        "power, float64": ("Pow", [doubles, [np.float64(2)]], {}),
        "power, integers": ("Pow", [numbers, [np.int64(2)]], {}),
        "relu, integers": ("Relu", [words - 99], {}),
        "sign, integers": ("Sign", [words - 99], {}),
        "add, uint64": ("Add", [numbers.astype(np.uint64)] * 2, {}),
        "sqrt, float64": ("Sqrt", [doubles**2], {}),
        "divide, integers": ("Div", [numbers, [np.int64(7)]], {}),
        "modulo, integers": ("Mod", [words, words[0]], {}),
        "max, integers": ("Max", [words, words[0]], {}),
        "clip, integers": ("Clip", [numbers, [np.int64(9)], [np.int64(99)]], {}),
        "abs, integers": ("Abs", [words], {}),
        "shift": ("BitShift", [small, small % 8], {"direction": "RIGHT"}),
        "compare": ("Less", [rows, rows[0]], {}),
        "compare, narrow": ("Greater", [narrow, noise(3)], {}),
        "equal, integers": ("Equal", [words, [np.int32(7)]], {}),
        "and": ("And", [rows > 0, rows < 1], {}),
        "xor": ("Xor", [rows > 0, rows < 1], {}),
        "not": ("Not", [rows > 0], {}),
        "where": ("Where", [rows > 0, rows, rows[0]], {}),
        "where, integers": ("Where", [rows > 0, numbers, [np.int64(0)]], {}),
        "cast": ("Cast", [small], {"to": TensorProto.FLOAT}),
        "cast to bytes": ("Cast", [unit * 99 + 99], {"to": TensorProto.UINT8}),
        "cast to int64": ("Cast", [rows * 99], {"to": TensorProto.INT64}),
        "cast to float16": ("Cast", [rows], {"to": TensorProto.FLOAT16}),
        "cast from float16": ("Cast", [halves], {"to": TensorProto.FLOAT}),
        "cast from float64": ("Cast", [doubles], {"to": TensorProto.FLOAT}),
        "cast from bool": ("Cast", [rows > 0], {"to": TensorProto.FLOAT}),
    }


def movement(side: int) -> Families:
    """Return operators that only move or make elements."""
    image, rows, narrow = noise(1, 48, side, side), noise(side * 8, 200), noise(side * 400, 4)
    photo, border = (
        below(256, 1, side * 4, side * 4, 3, dtype=np.uint8),
        whole(0, 0, 1, 1, 0, 0, 1, 1),
    )
    return {
        "transpose": ("Transpose", [image], {"perm": [0, 2, 3, 1]}),
        "transpose, heads": ("Transpose", [noise(1, side * 4, 8, 40)], {"perm": [0, 2, 1, 3]}),
        "transpose, photo": ("Transpose", [photo.astype(np.float32)], {"perm": [0, 3, 1, 2]}),
        "transpose, bytes": ("Transpose", [photo], {"perm": [0, 3, 1, 2]}),
        "transpose, byte planes": ("Transpose", [image.astype(np.int8)], {"perm": [0, 2, 3, 1]}),
        "transpose, integers": ("Transpose", [rows.astype(np.int64)], {}),
        "concat": ("Concat", [image, image], {"axis": 1}),
        "transpose, float16": ("Transpose", [image.astype(np.float16)], {"perm": [0, 2, 3, 1]}),
        "concat, integers": ("Concat", [narrow.astype(np.int64)] * 2, {"axis": 1}),
        "concat, many": ("Concat", [rows[:side]] * 100, {"axis": 0}),
        "concat, narrow": ("Concat", [narrow[:, :1], narrow[:, :2], narrow], {"axis": 1}),
        "split": ("Split", [rows], {"axis": 1, "num_outputs": 4, "outputs": 4}),
        "split, narrow": ("Split", [narrow], {"axis": 1, "num_outputs": 4, "outputs": 4}),
        "slice": ("Slice", [image, whole(0), whole(side), whole(3), whole(2)], {}),
        "flip": ("Slice", [image, whole(-1), whole(-side - 1), whole(3), whole(-1)], {}),
        "pad": ("Pad", [image, border], {}),
        "pad, reflect": ("Pad", [image, border], {"mode": "reflect"}),
        "pad, edge": ("Pad", [photo, whole(0, 3, 3, 0, 0, 3, 3, 0)], {"mode": "edge"}),
        "tile": ("Tile", [rows, whole(2, 2)], {}),
        "expand": ("Expand", [rows[:, :1], whole(2, 1, 200)], {}),
        "expand, mask": ("Expand", [rows[:, :1] > 0, whole(2, 1, 200)], {}),
        "depth to space": ("DepthToSpace", [image], {"blocksize": 2, "mode": "CRD"}),
        "space to depth": ("SpaceToDepth", [image], {"blocksize": 2}),
        "eye": ("EyeLike", [rows], {}),
        "range": ("Range", [np.array(x) for x in (0, side * 400, 1)], {}),
        "constant of shape": (
            "ConstantOfShape",
            [np.array(rows.shape)],
            {"value": numpy_helper.from_array(noise(1))},
        ),
        "reshape, fed shape": ("Reshape", [rows, np.array([-1, 8])], {}),
        "trilu": ("Trilu", [noise(4, side * 2, side * 2)], {}),
        "one hot": ("OneHot", [below(200, side * 8), [np.int64(200)], [np.float32([0, 1])]], {}),
        "col2im": ("Col2Im", [noise(1, 144, side * side), whole(side, side), whole(3, 3)], SAME),
        "reverse sequence": ("ReverseSequence", [noise(side * 2, 8, 100), below(side, 8) + 1], {}),
        "random": ("RandomNormalLike", [rows], {}),
        "multinomial": ("Multinomial", [rows], {"sample_size": 4}),
        "random, uniform": ("RandomUniformLike", [rows], {}),
    }


def indexing(side: int) -> Families:
    """Return gathers, scatters and selections."""
    rows, count = noise(side * 8, 200), side * 8
    numbers, order = below(200, *rows.shape), RANDOM.permutation(count)[: count // 2, None]
    pairs = np.stack([below(count, side * 200), below(200, side * 200)], 1)
    corners = np.sort(RANDOM.random((1, side * 20, 2, 2), np.float32), axis=2).reshape(1, -1, 4)
    limits = [whole(100), [np.float32(0.5)]]
    return {
        "gather": ("Gather", [noise(200, 200), numbers[:, 0]], {}),
        "gather, columns": ("Gather", [rows, numbers[0]], {"axis": 1}),
        "gather, table": ("Gather", [[numbers[0]], numbers], {}),
        "gather, bytes": ("Gather", [[below(256, 256, dtype=np.uint8)], numbers], {}),
        "gather, narrow": ("Gather", [noise(side * 400, 3), below(side * 400, side * 200)], {}),
        "gather, one column": ("Gather", [noise(side * 400, 6), [np.int64(4)]], {"axis": 1}),
        "gather elements": ("GatherElements", [rows, numbers], {"axis": 1}),
        "gather elements, rows": ("GatherElements", [rows, numbers % count], {"axis": 0}),
        "gather nd": ("GatherND", [rows, pairs], {}),
        "gather nd, rows": ("GatherND", [rows, order], {}),
        "scatter": ("ScatterElements", [rows, numbers[:, :1], rows[:, :1]], {"axis": 1}),
        "scatter, add": ("ScatterElements", [rows, numbers % count, rows], {"reduction": "add"}),
        "scatter, max": ("ScatterElements", [rows, numbers % count, rows], {"reduction": "max"}),
        "scatter, integers": ("ScatterElements", [numbers, numbers, numbers], {"axis": 1}),
        "scatter nd": ("ScatterND", [rows, order, rows[: count // 2]], {}),
        "scatter nd, add": ("ScatterND", [rows, order, rows[: count // 2]], {"reduction": "add"}),
        "tensor scatter": (
            "TensorScatter",
            [noise(2, 4, count, 64), noise(2, 4, 1, 64), below(9, 2)],
            {},
        ),
        "nonzero": ("NonZero", [rows > 1], {}),
        "compress": ("Compress", [rows, rows[:, 0] > 0], {"axis": 0}),
        "compress, flat": ("Compress", [rows, rows.ravel() > 0], {}),
        "unique": ("Unique", [numbers[:, :20].ravel()], {"outputs": 4}),
        "nms": ("NonMaxSuppression", [corners, noise(1, 1, side * 20), *limits], {}),
        "nms, classes": (
            "NonMaxSuppression",
            [corners, noise(1, 20, side * 20), *limits, [np.float32(1.5)]],
            {},
        ),
    }


def sampling(side: int) -> Families:
    """Return resizing and sampling."""
    image, volume, grid = (
        noise(1, 48, side, side),
        noise(1, 16, 6, side, side),
        noise(1, side, side, 2) / 2,
    )
    photo, linear = below(256, 1, side * 4, side * 4, 3, dtype=np.uint8), {"mode": "linear"}
    planes = noise(1, 3, side * 4, side * 4)
    regions = np.sort(RANDOM.random((side, 2, 2), np.float32), axis=1).reshape(-1, 4) * side

    def by(*scales: float) -> list[Any]:
        return ["", [np.array(scales, np.float32)]]

    return {
        "resize, nearest": ("Resize", [image, *by(1, 1, 2, 2)], {}),
        "resize, linear": ("Resize", [image, *by(1, 1, 2, 2)], linear),
        "resize, cubic": ("Resize", [planes, *by(1, 1, 1.5, 1.5)], {"mode": "cubic"}),
        "resize, shrinking": ("Resize", [planes, *by(1, 1, 0.3, 0.3)], linear),
        "resize, antialias": ("Resize", [planes, *by(1, 1, 0.3, 0.3)], {**linear, "antialias": 1}),
        "resize, bytes": ("Resize", [photo, *by(1, 0.5, 0.5, 1)], linear),
        "resize, nearest bytes": ("Resize", [photo, *by(1, 2, 2, 1)], {}),
        "resize 1-D": ("Resize", [noise(1, 48, side * side), *by(1, 1, 2)], {}),
        "resize 3-D": ("Resize", [volume, *by(1, 1, 2, 2, 2)], linear),
        "grid sample": ("GridSample", [image, grid], {}),
        "grid sample, photo": ("GridSample", [planes, noise(1, side * 4, side * 4, 2) / 2], {}),
        "grid sample, reflect": (
            "GridSample",
            [planes, noise(1, side * 4, side * 4, 2)],
            {"padding_mode": "reflection"},
        ),
        "grid sample, nearest": ("GridSample", [image, grid], {"mode": "nearest"}),
        "grid sample, cubic": ("GridSample", [image, grid], {"mode": "cubic"}),
        "grid sample 3-D": ("GridSample", [volume, noise(1, 4, side, side, 3) / 2], {}),
        "affine grid": ("AffineGrid", [noise(2, 2, 3), whole(2, 3, side * 2, side * 2)], {}),
        "roi align": ("RoiAlign", [image, regions, np.zeros(side, np.int64)], {"output_width": 7}),
        "roi pool": (
            "MaxRoiPool",
            [image, np.pad(regions, [(0, 0), (1, 0)])],
            {"pooled_shape": [7, 7]},
        ),
    }


def quantized(side: int) -> Families:
    """Return operators on 8-bit numbers."""
    image, rows = (
        below(256, 1, 48, side, side, dtype=np.uint8),
        below(256, side * 8, 200, dtype=np.uint8),
    )
    weights, filters = ([below(64, *s, dtype=np.int8) - 32] for s in [(200, 96), (48, 48, 3, 3)])
    code, signed = [[np.float32(0.05)], [np.uint8(120)]], [[np.float32(0.01)], [np.int8(0)]]
    channels, wide = (
        [[np.abs(noise(48)) + 0.1], [below(256, 48, dtype=np.uint8)]],
        [[np.float32(0.3)], code[1]],
    )
    return {
        "quantize": ("QuantizeLinear", [noise(*rows.shape), *code], {}),
        "quantize, channels": ("QuantizeLinear", [noise(*image.shape), *channels], {}),
        "quantize, dynamic": ("DynamicQuantizeLinear", [noise(*rows.shape)], {"outputs": 3}),
        "dequantize": ("DequantizeLinear", [rows, *code], {}),
        "dequantize, channels": ("DequantizeLinear", [image, *channels], {}),
        "conv, integer": ("ConvInteger", [image, filters], SAME),
        "conv, quantized": ("QLinearConv", [image, *code, filters, *signed, *wide], SAME),
        "depthwise, quantized": (
            "QLinearConv",
            [image, *code, [filters[0][:, :1]], *signed, *wide],
            {"group": 48},
        ),
        "matmul, dynamic": (
            "com.microsoft.DynamicQuantizeMatMul",
            [noise(*rows.shape), weights, *signed],
            {},
        ),
        "multiply, quantized": ("com.microsoft.QLinearMul", [rows, *code, rows, *code, *wide], {}),
        "leaky, quantized": ("com.microsoft.QLinearLeakyRelu", [rows, *code, *code], {}),
        "softmax, quantized": (
            "com.microsoft.QLinearSoftmax",
            [rows, *code, [np.float32(1 / 256)], [np.uint8(0)]],
            {"opset": 13},
        ),
        "concat, quantized": (
            "com.microsoft.QLinearConcat",
            [*wide, rows, *code, rows, *wide],
            {"axis": 1},
        ),
        "average, quantized": ("com.microsoft.QLinearAveragePool", [image, *code, *code], HALF),
        "matmul, integer": ("MatMulInteger", [rows, weights], {}),
        "matmul, fed integers": ("MatMulInteger", [rows, weights[0]], {}),
        "matmul, quantized": ("QLinearMatMul", [rows, *code, weights, *signed, *wide], {}),
        "add, quantized": ("com.microsoft.QLinearAdd", [rows, *code, rows, *wide, *wide], {}),
        "sigmoid, quantized": ("com.microsoft.QLinearSigmoid", [rows, *code, *code], {}),
        "pool, quantized": ("com.microsoft.QLinearGlobalAveragePool", [image, *code, *code], {}),
    }


def control(side: int) -> Families:
    """Return loops around two small nodes."""

    def body(operator: str, inputs: dict[str, int], outputs: dict[str, int]) -> GraphProto:
        nodes = [helper.make_node(operator, ["a", "a"], ["b"])]
        nodes += [
            helper.make_node("Neg", ["b"], ["c"]),
            helper.make_node("Identity", ["go"], ["on"]),
        ][: len(outputs) - 1]
        sides = [
            [helper.make_tensor_value_info(n, t, [64] * (t == real)) for n, t in x.items()]
            for x in (inputs, outputs)
        ]
        return helper.make_graph(nodes, "body", *sides)

    real, truth, row = TensorProto.FLOAT, TensorProto.BOOL, noise(64)
    looped = body(
        "Max", {"i": TensorProto.INT64, "go": truth, "a": real}, {"on": truth, "b": real, "c": real}
    )
    scanned = body("Max", {"a": real, "next": real}, {"b": real, "c": real})
    return {
        "loop": ("Loop", [np.array(side * 4), np.array(True), row], {"body": looped, "outputs": 2}),
        "scan": (
            "Scan",
            [row, noise(side * 4, 64)],
            {"body": scanned, "num_scan_inputs": 1, "outputs": 2},
        ),
    }


def make_families(side: int) -> Families:
    """Return a node of each family."""
    groups = (
        layers,
        sequences,
        pools,
        reductions,
        elementwise,
        movement,
        indexing,
        sampling,
        quantized,
        control,
    )
    return {name: family for group in groups for name, family in group(side).items()}
