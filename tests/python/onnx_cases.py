"""Small ONNX models for what ONNX's own tests leave out: older opsets, odd arguments, control flow,
sequences, functions and Microsoft's operators. They also seed the fuzzer."""

import itertools
from typing import NamedTuple

import numpy as np
import onnx
from onnx import parser

from support import node, noise, onnx_model

BIG = 2**63 - 1


class Case(NamedTuple):
    name: str
    model: bytes
    inputs: dict


class Fed(NamedTuple):
    """An argument that is an input of the model. The first always is; the rest are constants."""

    array: np.ndarray


def one(kind, opset, *arguments, results=1, **attributes):
    """A model of one node. None is an absent input, and a list an int64 or float32 constant."""
    inputs, constants, names = {}, {}, []
    for index, given in enumerate(arguments):
        names.append("" if given is None else f"in{index}")
        if given is None:
            continue
        array = np.asarray(given.array if isinstance(given, Fed) else given)
        if isinstance(given, list | float) and array.dtype.kind == "f":
            array = array.astype(np.float32)
        (inputs if index == 0 or isinstance(given, Fed) else constants)[names[-1]] = array
    domain, _, kind = kind.rpartition(".")
    outputs = [f"out{i}" for i in range(results)] if isinstance(results, int) else results
    nodes = [node(kind, names, outputs, domain=domain, **attributes)]
    model = onnx_model(
        nodes,
        inputs,
        constants,
        outputs=filter(None, outputs),
        opset=opset,
        domains=["com.microsoft"],
    )
    return Case(f"{kind}-{opset} {attributes}", model, inputs)


def written(text, opset=17, **inputs):
    """A model in ONNX's text format."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = parser.parse_model(header + text)
    return Case(
        model.graph.name, model.SerializeToString(), {k: np.asarray(v) for k, v in inputs.items()}
    )


def grid(**choices):
    """Every combination of the attributes' values."""
    return (dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values()))


def older_opsets():
    x, cube = noise(2, 3, 4, 5), noise(2, 3, 4)
    for kind, axis in itertools.product(["Softmax", "LogSoftmax", "Hardmax"], [0, 1, 2]):
        yield one(kind, 7, cube, axis=axis)
    yield one("Softmax", 11, x)
    for kind in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]:
        yield one(f"Reduce{kind}", 11, x, axes=[1, -1], keepdims=0)
        yield one(f"Reduce{kind}", 7, x)
    yield one("Clip", 7, x, min=-0.5, max=0.25)
    yield one("Clip", 7, x, max=0.25)
    yield one("Clip", 13, np.int64([-BIG, 3, BIG]), np.int64(2 - BIG), np.int64(BIG - 2))
    for mode in ["constant", "edge", "reflect"]:
        yield one("Pad", 7, x, pads=[0, 0, 1, 2, 0, 0, 3, 1], mode=mode, value=1.5)
    yield one("Slice", 9, x, starts=[1, -3], ends=[BIG, -1], axes=[0, 3])
    yield one("Split", 7, x, results=2, axis=3, split=[4, 1])
    yield one("Split", 11, x, results=3, axis=-3)
    yield one("Squeeze", 7, noise(1, 3, 1), axes=[2])
    yield one("Squeeze", 7, noise(1, 3, 1))
    yield one("Unsqueeze", 11, cube, axes=[-1, 0])
    yield one("TopK", 9, x, results=2, k=2, axis=1)
    yield one("Dropout", 7, x, ratio=0.5)
    yield one("Dropout", 13, x, 0.5, np.False_, results=2)
    yield one("Flatten", 7, x, axis=4)
    yield one("Scatter", 9, cube, np.int64([[[1, 0]], [[2, 2]]]), noise(2, 1, 2), axis=1)
    yield one("OneHot", 11, np.int64([0, -1, 7, 2]), 3, [0.5, 2.0], axis=0)
    yield one("PRelu", 7, x, noise(3, 1, 1))
    yield one("BatchNormalization", 7, x, *noise(3, 3), noise(3) ** 2, epsilon=0.1)
    yield one("BatchNormalization", 7, x, *noise(3, 3, 4, 5), noise(3, 4, 5) ** 2, spatial=0)
    yield one("BatchNormalization", 15, noise(4, 3), *noise(3, 3), Fed(noise(3) ** 2))
    for mode in ["nearest", "linear"]:
        yield one("Upsample", 7, x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
        yield one("Upsample", 9, x, [1.0, 1.0, 3.0, 2.0], mode=mode)
        yield one("Resize", 10, x, [1.0, 1.0, 0.6, 1.7], mode=mode)


def layers():
    x = noise(2, 4, 7, 6)
    pads = ["SAME_UPPER", "SAME_LOWER", "VALID"]
    for given in grid(auto_pad=pads, strides=[[1, 1], [2, 3]]):
        yield one("Conv", 11, x, noise(6, 2, 2, 3), noise(6), group=2, **given)
        yield one("ConvTranspose", 11, x, noise(4, 3, 4, 3), noise(6), group=2, **given)
        yield one("MaxPool", 12, x, results=2, kernel_shape=[3, 4], **given)
        yield one("AveragePool", 11, x, kernel_shape=[3, 4], **given)
    for sizes in [[13, 12], [14, 11], [15, 13]]:
        yield one("ConvTranspose", 11, x, noise(4, 2, 3, 3), strides=[2, 2], output_shape=sizes)
    yield one("ConvTranspose", 11, noise(1, 4, 9), noise(4, 2, 8), strides=[4], pads=[2, 2])
    yield one("Conv", 11, x, Fed(noise(3, 4, 3, 3)), dilations=[2, 1], pads=[2, 0, 1, 1])
    for given in grid(
        ceil_mode=[0, 1], strides=[[2, 2]], kernel_shape=[[3, 3]], pads=[[1, 0, 1, 0]]
    ):
        yield one("LpPool", 18, x, p=3, **given)
        yield one("AveragePool", 19, x, count_include_pad=1, **given)
        yield one("MaxPool", 12, x, results=2, storage_order=1, **given)
    yield one("GlobalLpPool", 7, x, p=3)
    for given, shape in itertools.product(
        grid(transA=[0, 1], transB=[0, 1]), [(), (4,), (4, 1), (1, 4)]
    ):
        yield one("Gemm", 9, noise(4, 4), noise(4, 4, seed=1), noise(*shape), **given)
    yield one("Gemm", 13, noise(2, 3), noise(3, 4), Fed(noise(2, 4)), alpha=0.5, beta=2.0)
    yield one("LayerNormalization", 17, x, noise(7, 6), noise(6), results=3, axis=2)
    yield one("InstanceNormalization", 7, x, *noise(2, 4))
    yield one("GroupNormalization", 21, x, *noise(2, 4), num_groups=2)
    yield one("LpNormalization", 7, np.float32([[0, 0], [3, -4]]), p=1)
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
        ("iji->j", (3, 2, 3)),
        ("ab,cd->dbc", (2, 3), (4, 5)),
        ("ba", (2, 3)),
        ("ij,ij->", (2, 3), (2, 3)),
    ]:
        yield one("Einsum", 12, *(noise(*shape) for shape in shapes), equation=equation)


def resizes():
    x = noise(1, 2, 6, 7)
    places = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ]
    kernels = [
        *grid(nearest_mode=["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        *grid(mode=["linear", "cubic"]),
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    ]
    targets = [([1.0, 1.0, 2.0, 0.6],), (None, [1, 2, 1, 10]), (None, [1, 2, 14, 3])]
    for place, kernel, target in itertools.product(places, kernels, targets):
        yield one("Resize", 19, x, None, *target, coordinate_transformation_mode=place, **kernel)
    for mode in ["linear", "cubic"]:
        yield one("Resize", 18, x, None, None, [1, 2, 2, 3], mode=mode, antialias=1)
    empty = np.float32([])
    yield one(
        "Resize",
        11,
        x,
        empty,
        empty,
        [1, 2, 9, 3],
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )
    yield one("Resize", 13, noise(1, 1, 2, 3, 4), None, [1.0, 1.0, 2.0, 2.0, 1.5], mode="linear")
    yield one(
        "Resize", 13, np.arange(12, dtype=np.uint8).reshape(1, 1, 3, 4), None, [1.0, 1.0, 2.0, 2.0]
    )


def sampling():
    x = noise(2, 4, 5, 6)
    for given in grid(
        mode=["linear", "nearest", "cubic"],
        padding_mode=["zeros", "border", "reflection"],
        align_corners=[0, 1],
    ):
        yield one("GridSample", 20, x, Fed(noise(2, 3, 4, 2)), **given)
    yield one("GridSample", 20, noise(1, 35, 3, 4, 5), Fed(noise(1, 2, 2, 3, 3)))
    boxes = np.float32([[0, 0, 9, 8], [2.5, 1, 3, 7.5], [-4, -3, 20, 5], [3, 3, 3, 3]])
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for opset, given in itertools.product(
        [10, 16], grid(mode=["avg", "max"], sampling_ratio=[0, 2])
    ):
        yield one("RoiAlign", opset, x, Fed(boxes), Fed(np.int64([1, 0, 1, 0])), **bins, **given)
    yield one("RoiAlign", 16, noise(1, 19, 5, 6), Fed(boxes), Fed(np.zeros(4, np.int64)), **bins)
    regions = np.insert(boxes, 0, [1, 0, 1, 0], axis=1)
    yield one("MaxRoiPool", 7, x, Fed(regions), pooled_shape=[2, 3], spatial_scale=0.5)
    window = {
        "strides": [2, 1],
        "pads": [1, 0, 1, 1],
        "dilations": [1, 2],
        "group": 2,
        "offset_group": 2,
    }
    offsets, mask = Fed(noise(2, 24, 3, 5)), Fed(noise(2, 12, 3, 5))
    yield one("DeformConv", 19, x, noise(6, 2, 3, 2), offsets, noise(6), mask, **window)
    yield one("Col2Im", 18, noise(2, 12, 15), [5, 6], [3, 2], strides=[2, 1], pads=[1, 0, 1, 0])
    yield one("Col2Im", 18, noise(1, 6, 7), [13], [3], strides=[2], pads=[1, 1])
    yield one("Col2Im", 18, noise(2, 4, 48), [3, 4, 7], [2, 1, 2])
    for length in [1, 8, 12, 17]:
        yield one("DFT", 17, noise(2, 9, 3, 2), length)
    yield one("DFT", 20, noise(2, 9, 1), None, 1, onesided=1)
    yield one("STFT", 17, noise(2, 50, 1), 7, noise(10))


def selections():
    x, ties = noise(3, 4, 5), np.round(noise(6, 40))
    for given in grid(largest=[0, 1], axis=[0, 1]):
        yield one("TopK", 11, ties, [5], results=2, **given)
    for kind, given in itertools.product(
        ["ArgMax", "ArgMin"], grid(select_last_index=[0, 1], axis=[0, -1])
    ):
        yield one(kind, 13, ties, keepdims=0, **given)
    for given in grid(sorted=[0, 1]):
        yield one("Unique", 11, ties, results=4, **given)
        yield one("Unique", 11, np.int64(ties[:2] > 0), results=4, axis=1, **given)
    for array in [ties, np.zeros((2, 3), bool), np.zeros((0, 3), np.float32), np.float32(2)]:
        yield one("NonZero", 13, array)
    yield one("Compress", 11, x, Fed(np.array([False, True, True])), axis=1)
    boxes, scores = 10 * np.abs(noise(2, 60, 4)), Fed(np.round(noise(2, 3, 60), 1))
    for given in grid(center_point_box=[0, 1]):
        yield one("NonMaxSuppression", 11, boxes, scores, [BIG], [0.3], [0.1], **given)
    yield one("NonMaxSuppression", 11, boxes, scores, [4], [0.3], [9.0])
    yield one("GatherND", 12, x, Fed(np.int64([[[1], [-1]]] * 3)), batch_dims=1)
    yield one("GatherElements", 11, x, Fed(np.int32([[[-1, 0], [2, 3]]])), axis=-1)
    yield one("ScatterND", 16, x, [[0, 1], [0, 1], [-1, 3]], Fed(noise(3, 5)), reduction="add")
    yield one("ReverseSequence", 10, x, Fed(np.int64([4, 1, 3])), batch_axis=0, time_axis=1)
    yield one("CumSum", 14, x, -2, exclusive=1, reverse=1)
    yield one("Det", 11, noise(2, 5, 5))


def edges():
    x, empty = noise(3, 4, 5), noise(0, 4)
    bounds = [-BIG - 1, -7, -1, 0, 2, 7]
    for start, end, step in itertools.product([*bounds, BIG], bounds, [-BIG, -2, 3]):
        yield one("Slice", 13, noise(5), [start], [end], [0], [step])
    for mode in ["constant", "edge", "wrap"]:
        yield one("Pad", 19, x, [0, -1, 2, 0, 2, -2], mode=mode)
    yield one("Reshape", 13, empty, [-1, 2])
    yield one("Reshape", 13, x, [-1, 0])
    yield one("Concat", 13, empty, noise(2, 4), axis=-2)
    yield one("MatMul", 13, noise(3, 0), empty)
    yield one("ReduceSum", 13, empty, [0])
    yield one("Gather", 13, x, np.zeros((0, 2), np.int64), axis=-1)
    yield one("Expand", 13, noise(3, 1), [2, 1, 0])
    yield one("Tile", 13, x, [2, 0, 3])
    yield one("Range", 11, np.int64(10), -3, -4)
    yield one("Range", 11, np.float32(0), 1.0, 0.1)
    yield one("Trilu", 14, x, -BIG // 2, upper=0)
    yield one("Shape", 15, x, start=-9, end=-1)
    yield one("Cast", 13, np.float32([-1.7, 0, 2.9]), to=onnx.TensorProto.INT32)


def recurrent_layers():
    x, lengths = noise(5, 3, 4), Fed(np.int32([5, 2, 4]))
    for (kind, gates), direction in itertools.product(
        {"RNN": 1, "GRU": 3, "LSTM": 4}.items(), ["reverse", "bidirectional"]
    ):
        sides, states = 1 + (direction == "bidirectional"), 1 + (kind == "LSTM")
        weights = [noise(sides, gates * 2, 4), noise(sides, gates * 2, 2), noise(sides, gates * 4)]
        first = [Fed(noise(sides, 3, 2, seed=seed)) for seed in range(states)]
        common = {"results": 1 + states, "hidden_size": 2, "direction": direction}
        yield one(kind, 14, x, *weights, lengths, *first, **common)
        yield one(kind, 7, x, *map(Fed, weights[:2]), **common)
    weights = [noise(1, 8, 4), noise(1, 8, 2)]
    yield one("LSTM", 14, x, *weights, *[None] * 4, noise(1, 6), hidden_size=2, results=["", "h"])
    for names, alphas, betas in [
        (["HardSigmoid", "Softsign", "LeakyRelu"], [0.3, 0.1], [0.4]),
        (["Sigmoid", "ScaledTanh", "Affine"], [0.7, 0.5], [1.5, 0.2]),
    ]:
        yield one(
            "LSTM",
            14,
            x,
            *weights,
            hidden_size=2,
            activations=names,
            activation_alpha=alphas,
            activation_beta=betas,
        )
    yield one(
        "GRU",
        14,
        x,
        noise(1, 6, 4),
        noise(1, 6, 2),
        noise(1, 12),
        hidden_size=2,
        linear_before_reset=1,
    )


def packed_products():
    x = noise(2, 3, 72)
    for bits, size in [(4, 32), (4, 16), (8, 32), (2, 32)]:
        blocks, random = -(-72 // size), np.random.default_rng(bits)
        codes = random.integers(0, 256, (5, blocks, size * bits // 8), np.uint8)
        zeros = random.integers(0, 256, (5, -(-blocks * bits // 8)), np.uint8)
        layer = "com.microsoft.MatMulNBits", 17, x, codes, noise(5, blocks)
        sizes = {"K": 72, "N": 5, "bits": bits, "block_size": size}
        yield one(*layer, **sizes)
        yield one(*layer, zeros, None, noise(5), **sizes)
        if bits == 4:
            yield one(*layer, noise(5, blocks, seed=1), **sizes)


def microsoft_layers():
    x, vectors = noise(2, 3, 8), list(noise(3, 8))
    yield one("com.microsoft.Gelu", 17, x)
    yield one("com.microsoft.QuickGelu", 17, x)
    for kind in ["BiasGelu", "FastGelu"]:
        yield one(f"com.microsoft.{kind}", 17, x, vectors[0])
    yield one(
        "com.microsoft.FusedMatMul", 17, x, Fed(noise(2, 5, 3)), transA=1, transB=1, alpha=0.5
    )
    layer = [noise(1, 2, 4, 4), noise(3, 2, 1, 1), noise(3), Fed(noise(1, 3, 4, 4))]
    yield one(
        "com.microsoft.FusedConv", 17, *layer, activation="Clip", activation_params=[0.0, 1.0]
    )
    leak = {"activation": "LeakyRelu", "activation_alpha": 0.3}
    yield one("com.microsoft.FusedGemm", 17, x[0], Fed(noise(8, 4)), noise(4), **leak)
    yield one("SimplifiedLayerNormalization", 17, x, vectors[0], epsilon=0.1)
    skip, results = Fed(noise(2, 3, 8, seed=1)), ["y", "", "", "sum"]
    yield one(
        "com.microsoft.SkipLayerNormalization", 17, x, skip, *vectors, results=results, epsilon=0.1
    )
    yield one(
        "com.microsoft.SkipSimplifiedLayerNormalization", 17, x, skip, *vectors[:2], results=results
    )
    words, mask = np.int32([[1, 4, 2], [0, 3, 3]]), Fed(np.int32([[1, 1, 0], [1, 1, 1]]))
    tables = [noise(5, 8), noise(4, 8), noise(2, 8)]
    yield one(
        "com.microsoft.EmbedLayerNormalization",
        17,
        words,
        Fed(words % 2),
        *tables,
        *vectors[:2],
        mask,
        results=3,
    )
    angles = [np.cos(noise(9, 2)), np.sin(noise(9, 2))]
    for given, positions in itertools.product(grid(interleaved=[0, 1]), [[2], words]):
        yield one(
            "com.microsoft.RotaryEmbedding", 17, x, Fed(np.int64(positions)), *angles, **given
        )
    yield one(
        "com.microsoft.RotaryEmbedding",
        17,
        x,
        np.int64(words),
        *angles,
        num_heads=1,
        rotary_embedding_dim=4,
    )


def microsoft_attention():
    x, projection = noise(2, 3, 8), [noise(8, 24) / 2, noise(24)]
    flags = np.int32([[1, 1, 0], [1, 0, 1]])
    attention, heads = "com.microsoft.Attention", "com.microsoft.MultiHeadAttention"
    for mask in [
        None,
        np.int32([2, 3]),
        np.int32([3, 2, 1, 0]),
        flags,
        np.int32(noise(2, 3, 3) > -1),
    ]:
        yield one(attention, 17, x, *projection, mask if mask is None else Fed(mask), num_heads=2)
    yield one(
        attention,
        17,
        x,
        *projection,
        None,
        None,
        noise(1, 2, 3, 3),
        num_heads=2,
        qkv_hidden_sizes=[6, 6, 12],
    )
    yield one(
        attention,
        17,
        x,
        *projection,
        None,
        Fed(noise(2, 2, 2, 5, 4)),
        num_heads=2,
        unidirectional=1,
        results=2,
    )
    keys, values = Fed(noise(2, 3, 8, seed=1)), Fed(noise(2, 3, 8, seed=2))
    past = [Fed(noise(2, 2, 5, 4, seed=seed)) for seed in range(2)]
    yield one(heads, 17, x, keys, values, noise(24), Fed(flags), num_heads=2, scale=0.3)
    yield one(
        heads, 17, x, keys, values, None, None, noise(2, 1, 3, 8), *past, num_heads=2, results=3
    )
    yield one(heads, 17, x, keys, values, num_heads=2, unidirectional=1)
    yield one(heads, 17, x, *past, num_heads=2)
    angles = [np.cos(noise(9, 8)), np.sin(noise(9, 8))]
    extras = [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 2},
        {"softcap": 0.5},
    ]
    for extra, (steps, stored, last) in itertools.product(
        extras, [(4, 0, [3, 3]), (1, 5, [5, 5]), (1, 5, [5, 2]), (2, 3, [4])]
    ):
        batch = len(last)
        new = [noise(batch, steps, 64), *(Fed(part) for part in noise(2, batch, steps, 32))]
        past = [Fed(part) for part in noise(2, batch, 2, stored, 16)]
        rest = [
            Fed(np.int32(last)),
            Fed(np.int32(stored + steps)),
            *angles * ("do_rotary" in extra),
        ]
        common = {"num_heads": 4, "kv_num_heads": 2, "results": 3, **extra}
        yield one("com.microsoft.GroupQueryAttention", 17, *new, *past, *rest, **common)
    yield one(
        "com.microsoft.GroupQueryAttention",
        17,
        noise(1, 2, 128),
        None,
        None,
        *past,
        *rest,
        **common,
    )


def control_flow():
    x = noise(3, 4)
    for flag in [False, True]:
        yield written(
            """nested_if (float[3,4] x, bool c) => (float[] y) <float[1] two = {2}> {
                outer = Neg(x)
                y = If(c) <then_branch = a () => (float[] same) { same = Identity(outer) },
                           else_branch = b () => (float[] r) {
                    d = Not(c)
                    r = If(d) <then_branch = p () => (float[] m) { m = Mul(x, two) },
                               else_branch = q () => (float[] n) { n = Transpose(outer) }>
                }>
            }""",
            x=x,
            c=flag,
        )
    for trips in [1, 3, 50]:
        yield written(
            """growing_loop (float[3,4] x, int64 n) => (float[] y, float[] sizes)
            <float limit = {40}, bool yes = {1}> {
                y, sizes = Loop(n, yes, x) <body = step (int64 i, bool go, float[] rows)
                        => (bool more, float[] longer, float size) {
                    longer = Concat<axis = 0>(rows, x)
                    count = Size(longer)
                    size = Cast<to = 1>(count)
                    more = Less(size, limit)
                }>
            }""",
            x=x,
            n=trips,
        )
    yield written(
        """scan_with_axes (float[3] s, float[3,4] x, float[4,3] z) => (float[] last, float[] y) {
            last, y = Scan(s, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [1, 0],
                scan_output_axes = [1], scan_output_directions = [1],
                body = step (float[3] sum, float[3] a, float[3] b)
                        => (float[3] next, float[3] out) {
                    product = Mul(a, b)
                    next = Add(sum, product)
                    out = Sub(next, s)
                }>
        }""",
        s=noise(3),
        x=x,
        z=noise(4, 3),
    )
    yield written(
        """shape_from_data (float[3,4] x) => (float[] y, int64[] shape) <float zero = {0}> {
            positive = Greater(x, zero)
            places = NonZero(positive)
            tuples = Transpose(places)
            picked = GatherND(x, tuples)
            shape = Shape(picked)
            y = Softmax(picked)
        }""",
        x=x,
    )
    yield written(
        """functions (float[3,4] x) => (float[] y) {
            a = local.Twice<slope = 0.5>(x)
            y = local.Twice(a)
        }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Twice <slope: float = 0.25> (u) => (w) {
            v = local.Leak<amount: float = @slope>(u)
            w = local.Leak(v)
        }
        <domain: "local", opset_import: ["": 17]>
        Leak <amount> (u) => (v) { v = LeakyRelu<alpha: float = @amount>(u) }""",
        x=x,
    )


def sequences():
    x = noise(5, 4)
    yield written(
        """edited_sequence (float[5,4] x, int64 at) => (float[] y, float[] one, int64 n)
        <int64 two = {2}, int64 first = {0}> {
            parts = SplitToSequence(x, two)
            negated = Neg(x)
            longer = SequenceInsert(parts, negated, at)
            shorter = SequenceErase(longer, first)
            y = ConcatFromSequence<axis = 0>(shorter)
            one = SequenceAt(shorter, at)
            n = SequenceLength(shorter)
        }""",
        x=x,
        at=-1,
    )
    yield written(
        """stacked_sequence (float[5,4] x) => (float[] y, float[] z) <float[2] c = {1, 2}> {
            columns = SplitToSequence<axis = 1, keepdims = 0>(x)
            y = ConcatFromSequence<axis = -2, new_axis = 1>(columns)
            constants = SequenceConstruct(c, c)
            z = ConcatFromSequence<axis = 0>(constants)
        }""",
        x=x,
    )
    yield written(
        """sequence_in_loop (float[5,4] x, int64 n) => (float[] y, float[] one)
        <bool yes = {1}, int64[1] zero = {0}, int64 second = {1}> {
            none = SequenceEmpty()
            all = Loop(n, yes, none) <body = step (int64 i, bool go, seq(float[]) before)
                    => (bool more, seq(float[]) after) {
                more = Identity(go)
                end = Unsqueeze(i, zero)
                rows = Slice(x, zero, end)
                after = SequenceInsert(before, rows)
            }>
            y = ConcatFromSequence<axis = 0>(all)
            one = SequenceAt(all, second)
        }""",
        x=x,
        n=4,
    )
    yield written(
        """mapped_sequence (float[5,4] x, float[4] b) => (float[] y) <int64[2] sizes = {1, 4}> {
            parts = SplitToSequence(x, sizes)
            mapped = SequenceMap(parts, b, parts) <body = each (float[] p, float[] q, float[] r)
                    => (float[] out) {
                sum = Add(p, q)
                out = Mul(sum, r)
            }>
            y = ConcatFromSequence<axis = 0>(mapped)
        }""",
        x=x,
        b=noise(4),
    )
    yield written(
        """optional_value (float[5,4] x) => (float[] y, bool has) {
            maybe = Optional(x)
            has = OptionalHasElement(maybe)
            y = OptionalGetElement(maybe)
        }""",
        x=x,
    )


FAMILIES = [
    older_opsets,
    layers,
    resizes,
    sampling,
    selections,
    edges,
    recurrent_layers,
    microsoft_layers,
    packed_products,
    microsoft_attention,
    control_flow,
    sequences,
]
