"""Quantised ONNX and ncnn models, on every instruction set, against their home engines and the
reference."""

import struct

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import lanner
from graphs import Graph
from ncnn_support import bare, param_text, run_ncnn, save, tagged
from support import assert_close, noise, onnx_model, run_onnxruntime

CAPS = ["portable", "asimd", "neon", "avx2", "avxvnni", "avx512bw", "avx512"]


def variants(source, **options):
    for cap in CAPS:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LANNER_ISA", cap)
            yield lanner.load(source, **{"threads": 1, **options})


def integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape, dtype)


def kernels(model, feeds):
    return [step.kernel for step in model.profile(feeds) if step.kernel != "copy"]


def check_exact(g, y, threads=1):
    source = g.bytes(y)
    expected = lanner.load(source, reference=True).run(g.feeds)[y]
    for model in variants(source, threads=threads):
        np.testing.assert_array_equal(model.run(g.feeds)[y], expected, strict=True)
    assert "reference" not in kernels(model, g.feeds)
    return expected


def assert_same_steps(found, expected, step=1.0):
    """Folding scales together may move a result that lies on a tie, and no other."""
    difference = np.abs(found.astype(float) - expected.reshape(found.shape)) / step
    assert difference.max() < 1.01
    assert np.mean(difference > 0.01) < 0.004


TYPE_PAIRS = [(np.uint8, np.int8), (np.int8, np.int8), (np.uint8, np.uint8), (np.int8, np.uint8)]


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
@pytest.mark.parametrize(
    "size", [(1, 1, 1), (7, 5, 17), (13, 64, 33), (61, 130, 100), (5, 999, 48)]
)
@pytest.mark.parametrize("has_zeros", [False, True])
def test_integer_products_are_exact(x_type, w_type, size, has_zeros):
    rows, depth, columns = size
    a, b = integers(x_type, 2, rows, depth), integers(w_type, depth, columns, seed=1)
    zeros = [integers(x_type, seed=2), integers(w_type, columns, seed=3)] if has_zeros else []
    g = Graph()
    found = check_exact(g, g.MatMulInteger(g.input(data=a), b, *zeros))
    a_zero, b_zero = zeros or (0, 0)
    np.testing.assert_array_equal(found, (a.astype(int) - a_zero) @ (b.astype(int) - b_zero))


def test_the_largest_products_do_not_saturate():
    a, b = np.full((9, 512), 255, np.uint8), np.tile(np.int8([-128, 127]), (512, 20))
    g = Graph()
    found = check_exact(g, g.MatMulInteger(g.input(data=a), b))
    np.testing.assert_array_equal(found, a.astype(int) @ b.astype(int))


@pytest.mark.parametrize(("channels", "kernel"), [(224, "int8 winograd"), (232, "int8 product")])
@pytest.mark.parametrize("level", [0, 255])
def test_winograd_is_used_only_where_it_cannot_overflow(channels, kernel, level):
    x = integers(np.uint8, 1, channels, 26, 27)
    x[..., :9] = level
    w = np.full((17, channels, 3, 3), -128, np.int8)
    w[1:] = np.where(integers(np.int8, 16, channels, 3, 3) < 0, -128, 127)
    g = Graph()
    y = g.ConvInteger(g.input(data=x), w, np.uint8(3), pads=[1] * 4)
    check_exact(g, y, 2)
    model = lanner.load(g.bytes(y), threads=1)
    has_winograd = model.describe().instruction_set.startswith("avx")
    assert kernels(model, g.feeds) == [kernel if has_winograd else "int8 product"]


def test_an_empty_image_gives_only_padding():
    g = Graph()
    y = g.ConvInteger(
        g.input(data=np.zeros((1, 70, 0, 4), np.uint8)),
        integers(np.int8, 40, 70, 1, 1),
        pads=[1] * 4,
    )
    assert not check_exact(g, y).any()


def test_weights_from_a_run_are_summed_exactly():
    a, b = np.full((3, 700), 255, np.uint8), np.full((2, 700, 5), 253, np.uint8)
    zeros = np.uint8([0, 1, 2])
    g = Graph()
    y = g.MatMulInteger(g.input(data=a), g.input(data=b), zeros)
    found = lanner.load(g.bytes(y)).run(g.feeds)[y]
    np.testing.assert_array_equal(found, (a.astype(int) - zeros[:, None]) @ b.astype(int))


CONVOLUTIONS = [
    ((1, 3, 13, 12), (20, 3, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    ((2, 16, 9, 7), (70, 16, 1, 1), {}),
    ((1, 10, 8, 9), (6, 10, 1, 1), {"strides": [2, 2]}),
    ((1, 40, 7, 7), (33, 40, 3, 3), {"pads": [2, 0, 1, 2], "dilations": [2, 1]}),
    ((2, 32, 19, 18), (64, 32, 3, 3), {"pads": [1] * 4}),
    ((1, 12, 6, 6), (8, 6, 3, 3), {"pads": [1] * 4, "group": 2}),
    ((1, 32, 5, 5), (12, 8, 1, 1), {"group": 4}),
    ((2, 83, 9, 10), (83, 1, 3, 3), {"pads": [1] * 4, "group": 83}),
    ((1, 32, 11, 11), (32, 1, 3, 3), {"pads": [0, 0, 1, 1], "strides": [2, 2], "group": 32}),
    ((1, 128, 6, 17), (128, 1, 3, 3), {"pads": [1] * 4, "group": 128}),
    ((1, 24, 9, 9), (24, 1, 5, 5), {"pads": [2] * 4, "strides": [2, 2], "group": 24}),
    ((1, 3, 5, 5), (6, 1, 2, 2), {"group": 3}),
    ((1, 8, 30), (5, 8, 4), {"pads": [3, 1]}),
    ((1, 4, 3, 4, 5), (9, 4, 2, 3, 2), {"pads": [1] * 6}),
]


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS[::3])
@pytest.mark.parametrize(("shape", "kernel", "attributes"), CONVOLUTIONS)
def test_integer_convolutions_are_exact(x_type, w_type, shape, kernel, attributes):
    x, w = integers(x_type, *shape), integers(w_type, *kernel, seed=1)
    x_zero, w_zero = integers(x_type, seed=2), w_type(0 if w_type == np.int8 else 99)
    g = Graph()
    found = check_exact(g, g.ConvInteger(g.input(data=x), w, x_zero, w_zero, **attributes), 2)
    g = Graph()
    y = g.Conv(g.input(data=x - np.float32(x_zero)), w - np.float32(w_zero), **attributes)
    np.testing.assert_array_equal(found, run_onnxruntime(g.bytes(y), g.feeds)[y])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("channels", [3, 20, 150])
def test_conversions_pools_and_sums_equal_the_reference(dtype, channels):
    g = Graph()

    def rounded(x, scale, zero):
        return g.DequantizeLinear(g.QuantizeLinear(x, scale, dtype(zero)), scale, dtype(zero))

    x = np.round(noise(2, channels, 9, 8) * 40) / 4
    x.flat[:4] = [np.nan, np.inf, -np.inf, 1e30]
    a, b = rounded(g.input(data=x), 0.5, 7), rounded(g.input(2, channels, 9, 8), 0.03, 100)
    both = g.Concat(rounded(g.Relu(g.Add(a, b)), 0.11, 3), b, axis=1)
    pooled = g.MaxPool(both, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    check_exact(g, g.QuantizeLinear(pooled, 0.07, dtype(5)))


def test_dynamic_quantisation_equals_the_reference():
    g = Graph()
    q, scale, zero = g.DynamicQuantizeLinear(g.input(3, 11, 37), outputs=3)
    for y in (q, scale, zero):
        check_exact(g, y)


@pytest.mark.parametrize("seed", range(60))
def test_passes_change_no_result(seed):
    """Every scale is a power of two, so nothing rounds but the model."""
    rng, g = np.random.default_rng(seed), Graph()
    channels, dtype = int(rng.choice([3, 8, 21])), [np.uint8, np.int8][seed % 2]

    def rounded(x):
        scale, zero = float(2.0 ** rng.integers(-5, -2)), dtype(rng.integers(0, 120))
        return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero), scale, zero)

    def convolve(x, kernel, group=1):
        w = integers(np.int8, channels, channels // group, kernel, kernel, seed=len(g.nodes))
        w = g.DequantizeLinear(w, np.float32(2.0 ** rng.integers(-11, -8, channels)), axis=0)
        return g.Conv(rounded(x), w, pads=[kernel // 2] * 4, group=group)

    def part(x, axis, start, size):
        return g.Slice(x, [start], [start + size], [axis])

    moves = [
        lambda x, _: convolve(x, int(rng.choice([1, 3]))),
        lambda x, _: convolve(x, 3, channels),
        lambda x, y: g.Add(rounded(convolve(x, 1)), y),
        lambda x, y: g.Add(x, y),
        lambda x, _: g.Add(x, np.float32(rng.integers(-4, 4, (channels, 1, 1))) / 4),
        lambda x, _: rounded(x),
        lambda x, _: g.Clip(x, -0.25, 1.5),
        lambda x, _: g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda x, _: g.Transpose(x, perm=[0, 1, 3, 2]),
        lambda x, y: part(rounded(g.Concat(x, y, axis=1)), 1, 2, channels),
        lambda x, _: part(rounded(g.Pad(x, [0, 0, 2, 0, 0, 0, 0, 0])), 2, 1, 6),
    ]
    tensors = [rounded(g.input(2, channels, 6, 6))]
    for move in rng.integers(len(moves), size=12):
        tensors.append(moves[move](tensors[-1], tensors[rng.integers(len(tensors))]))
    source = g.bytes(rounded(tensors[-1]), tensors[rng.integers(len(tensors))])
    expected = lanner.load(source, reference=True).run(g.feeds)
    for name, found in lanner.load(source, threads=2).run(g.feeds).items():
        np.testing.assert_array_equal(found, expected[name])


def residual_network():
    g = Graph()
    x = g.Relu(g.Conv(g.input(1, 3, 16, 16), g.weights(24, 3, 3, 3), g.weights(24), pads=[1] * 4))
    y = g.Clip(g.Conv(x, g.weights(24, 1, 3, 3), group=24, pads=[1] * 4), 0.0, 6.0)
    y = g.Relu(g.Add(g.Conv(y, g.weights(24, 24, 1, 1), g.weights(24)), x))
    y = g.Concat(y, g.Conv(x, g.weights(8, 24, 1, 1)), axis=1)
    return g, g.Conv(g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]), g.weights(40, 32, 1, 1))


def quantise_with_onnxruntime(g, y, folder, **options):
    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    samples = iter([g.feeds])
    model = onnx.load_from_string(g.bytes(y))
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", Reader(), **options)
    return (folder / "int8.onnx").read_bytes()


U8, I8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"), [(U8, I8, True), (I8, I8, False), (U8, U8, True)]
)
def test_activations_stay_in_eight_bits(tmp_path, form, activations, weights, per_channel):
    g, y = residual_network()
    options = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel}
    source = quantise_with_onnxruntime(g, y, tmp_path, quant_format=form, **options)
    expected = lanner.load(source, reference=True).run(g.feeds)[y]
    for model in variants(source):
        found = model.run(g.feeds)[y]
        assert_same_steps(found, expected, np.diff(np.unique(expected)).min())
    steps = kernels(model, g.feeds)
    assert (steps[0], steps[-1]) == ("quantize", "dequantize")
    assert {step.split()[0] for step in steps[1:-1]} <= {"int8", "requantize"}
    batch = {name: np.concatenate([x, -x]) for name, x in g.feeds.items()}
    np.testing.assert_array_equal(model.run(batch)[y][:1], found)


def test_microsoft_operators_match_onnxruntime(tmp_path):
    g = Graph()
    x = g.LeakyRelu(g.input(1, 8, 8, 8))
    x = g.AveragePool(g.Mul(g.Sigmoid(x), x), kernel_shape=[2, 2], strides=[2, 2])
    x = g.Flatten(g.GlobalAveragePool(g.Concat(x, g.Add(x, x), axis=1)))
    x = g.Gemm(x, g.weights(12, 16), g.weights(12), transB=1)
    y = g.Softmax(g.MatMul(x, g.weights(12, 5)))
    form = quantization.QuantFormat.QOperator
    source = quantise_with_onnxruntime(g, y, tmp_path, quant_format=form, activation_type=U8)
    model = lanner.load(source)
    assert sum("com.microsoft" in name for name in model.operator_counts) >= 8
    np.testing.assert_allclose(
        model.run(g.feeds)[y], run_onnxruntime(source, g.feeds)[y], atol=0.01
    )


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_layer_is_one_product(tmp_path, per_channel):
    g = Graph()
    x = g.input(2, 9, 40)
    y = g.Add(g.Add(g.MatMul(x, g.weights(40, 40)), g.weights(40)), x)
    (tmp_path / "float.onnx").write_bytes(g.bytes(y))
    path = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", path, per_channel=per_channel, weight_type=U8
    )
    for model in variants(path):
        assert_close(model.run(g.feeds)[y], run_onnxruntime(path.read_bytes(), g.feeds)[y], 1e-5)
    assert kernels(model, g.feeds) == ["range", "range", "quantize", "int8 product"]


def test_blocked_weights_are_dequantised_at_load():
    w, scales = integers(np.int8, 10, 6), np.abs(noise(3, 6))
    g = Graph(opset=21)
    y = g.MatMul(g.input(4, 10), g.DequantizeLinear(w, scales, axis=0, block_size=4))
    expected = g.feeds["x0"] @ (w * np.repeat(scales, 4, axis=0)[:10])
    assert_close(lanner.load(g.bytes(y)).run(g.feeds)[y], expected)


@pytest.mark.parametrize(
    ("scale", "zero", "message"),
    [
        (np.ones(5, np.float32), np.zeros(5, np.uint8), r"suit shape \[2, 3\], found \[5\]"),
        (np.float32(1), np.int32(0), "8- or 16-bit integers, found int32"),
    ],
)
def test_wrong_parameters_are_named(scale, zero, message):
    nodes = [onnx.helper.make_node("QuantizeLinear", ["x", "s", "z"], ["y"])]
    feeds = {"x": noise(2, 3)}
    with pytest.raises(lanner.Error, match=message):
        lanner.load(onnx_model(nodes, feeds, {"s": scale, "z": zero})).run(feeds)


def floats(*numbers):
    return np.float32(numbers).tobytes()


def int8_weights(count):
    weights = np.maximum(integers(np.int8, count), -127)
    return struct.pack("<I", 0x000D4B38) + weights.tobytes() + bytes(-count % 4)


def scales(count):
    return floats(*np.linspace(150, 300, count))


NCNN_LAYERS = [
    ("Convolution", "0=12 1=3 4=1 5=1 6=864 8=2 9=1", [int8_weights(864), bare(12), scales(12)]),
    ("Convolution", "0=12 1=1 6=96 8=2 9=2 -23310=1,0.1", [tagged(96), scales(12)]),
    ("Convolution", "0=4 1=3 4=1 6=288 8=2 18=9.0", [int8_weights(288), scales(4)]),
    ("ConvolutionDepthWise", "0=8 1=3 4=1 6=72 7=8 8=1", [int8_weights(72), scales(8)]),
    ("ConvolutionDepthWise", "0=8 1=3 3=2 6=72 7=8 8=2", [tagged(72), scales(1)]),
    ("ConvolutionDepthWise", "0=6 1=1 6=24 7=2 8=1", [int8_weights(24), scales(2)]),
    ("InnerProduct", "0=5 1=1 2=1200 8=2", [int8_weights(1200), bare(5), scales(5)]),
]


@pytest.mark.parametrize(("kind", "keys", "buffers"), NCNN_LAYERS, ids=range(len(NCNN_LAYERS)))
def test_ncnn_layers_match_ncnn(tmp_path, kind, keys, buffers):
    text = param_text("Input x 0 1 x", f"{kind} layer 1 1 x y {keys}")
    path = save(tmp_path, text, b"".join(buffers) + floats(37.3))
    feeds = {"x": noise(1, 8, 5, 6) * 2}
    expected = run_ncnn(path, feeds, ["y"])["y"]
    # ncnn's own depthwise kernel divides by a reciprocal that has only 12 bits or so.
    tolerance = 2**-11 if "7=8" in keys else 1e-5
    for model in variants(path):
        assert_close(model.run(feeds)["y"], expected, tolerance)


def test_an_int8_blob_is_read_with_its_readers_scale(tmp_path):
    text = param_text(
        "Input x 0 1 x",
        "Convolution a 1 1 x a 0=8 1=1 6=64 8=102 9=1",
        "Convolution b 1 1 a y 0=8 1=1 6=64 8=2",
    )
    layer = int8_weights(64) + scales(8)
    path = save(tmp_path, text, layer + floats(40.7, 31.3) + layer + floats(17))
    feeds = {"x": noise(1, 8, 5, 6)}
    model = lanner.load(path)
    assert_close(model.run(feeds)["y"], run_ncnn(path, feeds, ["y"])["y"], 1e-5)
    assert kernels(model, feeds) == ["quantize", "int8 product", "int8 product"]


def test_ncnn_rounds_ties_away_from_zero(tmp_path):
    x = np.float32([[-300, -2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 3.4999998, 300]])
    path = save(tmp_path, param_text("Input x 0 1 x", "Quantize q 1 1 x y"), floats(1))
    for model in variants(path):
        assert model.run({"x": x})["y"].tolist() == [[-127, -3, -1, 0, 1, 2, 3, 3, 127]]


@pytest.mark.parametrize("is_requantised", [False, True])
def test_ncnn_scales_sums_by_channel(tmp_path, is_requantised):
    sums = np.arange(-12, 12, dtype=np.int32).reshape(1, 2, 3, 4) * 7
    expected = sums * np.float32([[[0.3]], [[0.7]]]) + 1
    layer, weights = "Dequantize d 1 1 x y 0=2 1=1", floats(0.3, 0.7, 1)
    if is_requantised:
        layer, weights = "Requantize r 1 1 x y 0=2 1=1 2=1 3=1", floats(0.3, 0.7, 3.01, 1)
        expected = np.clip(np.round(expected * 3.01), 0, 127)
    path = save(tmp_path, param_text("Input x 0 1 x", layer), weights)
    assert_close(lanner.load(path).run({"x": sums})["y"], expected.astype(np.float32))
