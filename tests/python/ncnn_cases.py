"""One-layer networks for every ncnn layer type, with the parameters that converters write."""

from itertools import product
from math import prod

import numpy as np

from ncnn_support import bare, case, tagged
from support import noise

VECTOR, MATRIX, IMAGE, VOLUME = RANKS = [(6,), (6, 5), (6, 5, 7), (6, 3, 5, 7)]
ACTIVATIONS = ["9=1", "9=2 10=0.1,0.0", "9=3 -23310=2,-0.5,0.5", "9=4", "9=5", "9=6 10=0.2,0.5"]


def uniform(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def floats(*numbers):
    return np.array(numbers, np.float32)


def convolution(kind, keys, shape, kernel, groups=1, outputs=4):
    count = outputs * shape[0] // groups * prod(kernel)
    sizes = " ".join(f"{1 + 10 * i}={size}" for i, size in enumerate(reversed(kernel)))
    layer = f"{kind} 0={outputs} {sizes} 5=1 6={count} 7={groups} {keys}"
    return case(layer, shape, weights=tagged(count) + bare(outputs))


def convolutions():
    for rank, suffix in [(1, "1D"), (2, ""), (3, "3D")]:
        shape, kernel = (6, *(7, 8, 9)[-rank:]), (2, 2, 3)[-rank:]
        size = "25=15 26=14 27=12" if rank == 3 else "20=15 21=14"
        shared = ["", "2=2 12=1 3=2 13=3 4=1 14=2 15=0 24=1 17=2 9=1"]
        for grouped, groups in [("", 1), ("DepthWise", 2)]:
            for keys in [*shared, "3=2 4=-233", "3=2 4=-234", "4=1 18=0.5", "4=-233 3=2 18=-1.0"]:
                yield convolution(f"Convolution{grouped}{suffix}", keys, shape, kernel, groups)
            for keys in [*shared, "3=2 18=1 4=1", f"3=2 4=-233 {size}", f"3=2 4=-234 {size}"]:
                yield convolution(f"Deconvolution{grouped}{suffix}", keys, shape, kernel, groups)
        for kind in ["Convolution", "Deconvolution"]:
            yield convolution(f"{kind}DepthWise{suffix}", "3=2 4=1", shape, kernel, 6, 6)
    for keys in ACTIVATIONS:
        yield convolution("Convolution", keys, IMAGE, (3, 3))
    yield convolution("Convolution", "", VECTOR, (1, 1))
    yield convolution("Convolution", "", (6, 1, 1), (1, 1))
    yield case("Convolution 0=2 1=3 6=18", MATRIX, weights=tagged(18))
    yield case("Convolution 4=1 5=1 18=0.5 19=1", IMAGE, (4, 6, 3, 2), (4,))
    yield case("ConvolutionDepthWise 7=2 19=1", IMAGE, (4, 3, 3, 2))
    yield case("Convolution1D 4=-233 19=1", MATRIX, (4, 6, 3))
    yield case("Deconvolution 3=2 5=1 28=1", IMAGE, (6, 4, 3, 2), (4,))
    yield case("DeconvolutionDepthWise 3=2 7=2 28=1", IMAGE, (6, 2, 3, 2))
    yield case("Deconvolution1D 3=2 28=1", MATRIX, (6, 4, 3))


def pools():
    windows = [f"1=3 2=2 5={mode}" for mode in range(4)]
    windows += ["1=3 2=2 3=1", "1=3 2=2 3=1 6=1", "1=2 11=3 2=1 12=2 3=1 14=0 5=1"]
    windows += ["4=1", "7=1 8=3", "7=1 8=1", "7=1 8=2 18=-233", "7=1 8=11"]
    layers = [("Pooling1D", (3, 8)), ("Pooling", (3, 7, 8)), ("Pooling3D", (3, 6, 7, 8))]
    for (kind, shape), average, keys in product(layers, [0, 1], windows):
        yield case(f"{kind} 0={average} {keys}", shape)
    yield case("Pooling 1=1 2=3", (3, 8, 8))
    for kind in range(11):
        yield case(f"Reduction 0={kind} 1=0 2=0.5 -23303=1,1 5=1", uniform(0.5, 2, *IMAGE))
    for shape, keep in product(RANKS, [0, 1]):
        yield case(f"CumulativeSum 0={-keep}", shape)
        yield case(f"Reduction 0=3 4={keep}", shape)
        yield case(f"Reduction 0=4 1=0 -23303=2,0,-1 4={keep} 5=1", shape)
    for shape, deviation in product([IMAGE, VOLUME], [0, 1]):
        yield case(f"StatisticsPooling 0={deviation}", shape)


def arithmetic():
    layers = "AbsVal BNLL CELU DeepCopy Dropout ELU Erf Exp GELU HardSigmoid HardSwish Mish Noop"
    layers += " Packing ReLU SELU Shrink Sigmoid Softplus Swish TanH Threshold Clip"
    settings = ["CELU 0=0.5", "Clip 0=-0.5 1=0.25", "Dropout 0=0.5", "ELU 0=1.5", "GELU 0=1"]
    settings += ["Exp 0=2.0 1=0.5 2=1.0", "HardSwish 0=0.3 1=0.4", "ReLU 0=0.1", "Threshold 0=0.3"]
    settings += [
        "SELU 0=1.5 1=2.0",
        "Shrink 0=0.2 1=0.7",
        "Power 0=2.0 1=0.5 2=1.0",
        "Cast 0=1 1=1",
    ]
    for layer in layers.split() + settings:
        yield case(layer, IMAGE)
    for layer in ["Log", "Log 0=10.0 1=2.0 2=1.0", "Power 0=-0.5"]:
        yield case(layer, uniform(0.1, 4, *IMAGE))
    for kind in range(28):
        low, high = {12: (-1, 1), 13: (-1, 1), 25: (1, 4), 26: (-0.9, 0.9)}.get(kind, (-1.5, 1.5))
        low = 0.1 if kind in (5, 6, 8, 15, 17, 27) else low
        yield case(f"UnaryOp 0={kind}", uniform(low, high, *IMAGE))
    for kind in range(19):
        positive = kind in (6, 9)
        a, b = (uniform(0.1 if positive else -3, 3, *shape) for shape in [IMAGE, (6, 1, 7)])
        yield case(f"BinaryOp 0={kind}", a, b)
        yield case(f"BinaryOp 0={kind} 1=1 2=1.5", a)
    pairs = [(a, b) for a in RANKS for b in [a[:1], a[-1:], a[:2], a[:3], (1,)]]
    for a, b in dict.fromkeys(pairs):
        yield case("BinaryOp 0=1", a, b)
        yield case("BinaryOp 0=1", b, a)
    for keys in ["0=0", "0=1", "0=1 1=1.0,-2.0,0.5", "0=2"]:
        yield case(f"Eltwise {keys}", IMAGE, IMAGE, IMAGE)
    for shape in RANKS:
        yield case("PReLU 0=6", shape, weights=bare(6))
        yield case("PReLU 0=1", shape, weights=bare(1))
        yield case("GLU", shape)
    yield case("GLU 0=-1", (3, 5, 8))


def quantizers():
    for shape, count in [(VECTOR, 1), *product([MATRIX, IMAGE], [1, 6])]:
        sums, scales = (noise(*shape) * 40).astype(np.int32), bare(count, positive=True)
        yield case(f"Quantize 0={count}", noise(*shape) * 90, weights=scales)
        yield case(f"Dequantize 0={count} 1={count}", sums, weights=scales + bare(count))
        yield case(f"Requantize 0={count} 1={count} 2={count} 3=1", sums, weights=scales * 3)


def normalizations():
    statistics = bare(6, 1) + bare(6, 2) + bare(6, 3, positive=True) + bare(6, 4)
    for shape in RANKS:
        yield case("BatchNorm 0=6 1=0.001", shape, weights=statistics)
        yield case("Scale 0=6 1=1", shape, weights=bare(12))
        yield case("Scale 0=-233", shape, VECTOR)
        yield case("Bias 0=6", shape, weights=bare(6))
        yield case("GroupNorm 0=2 1=6", shape, weights=bare(12))
        for size in {prod(shape[first:]) for first in range(len(shape) > 1, len(shape))}:
            yield case(f"LayerNorm 0={size} 1=0.01", shape, weights=bare(2 * size))
            yield case(f"RMSNorm 0={size}", shape, weights=bare(size))
        for axis in range(-1, len(shape)):
            yield case(f"Softmax 0={axis} 1=1", shape)
    yield case("BatchNorm 0=6", IMAGE, weights=bare(12) + bytes(24) + bare(6))
    for layer in ["LayerNorm 0=7 2=0", "RMSNorm 0=35 2=0", "GroupNorm 0=3 1=6 3=0"]:
        yield case(layer, IMAGE)
    for shape in [IMAGE, VOLUME]:
        yield case("InstanceNorm 0=6 1=0.01", shape, weights=bare(12))
        yield case("InstanceNorm 0=6 2=0", shape)
        yield case("InstanceNorm 0=6 1=0.01", (6, *shape[3:]), weights=bare(12))
        for variance, across in product([0, 1], [0, 1]):
            yield case(f"MVN 0={variance} 1={across} 2=0.1", shape)
    for space, channels, mode in product([0, 1], [0, 1], [0, 1, 2]):
        keys = f"0={space} 4={channels} 9={mode} 2=2.5 3=6"
        yield case(f"Normalize {keys}", IMAGE, weights=bare(6))
    yield case("Normalize 0=1 1=1 3=1", VECTOR, weights=bare(1))
    for region, size in product([0, 1], [3, 4]):
        yield case(f"LRN 0={region} 1={size} 2=0.5 4=2.0", IMAGE)


def reshapes():
    for shape in RANKS:
        yield case("Flatten", shape)
        yield case("Split", shape, outputs=2)
        yield case("Flip -23300=2,0,-1", shape)
        yield case(f"Tile 0={len(shape) - 1} 1=3", shape)
        for repeats in ["1,2", "2,2,3", "3,2,1,3", "4,2,3,1,2"]:
            yield case(f"Tile -23302={repeats}", shape)
        for order in range([1, 2, 6, 24][len(shape) - 1]):
            yield case(f"Permute 0={order}", shape)
    for keys in ["0=-1", "0=0 1=-1", "0=5 1=-1 2=0", "0=7 1=5 11=-1 2=2", '6="-1,*(0h,2)"']:
        yield case(f"Reshape {keys}", IMAGE)
    for keys in ["0=-1 1=0 12=0", "0=-1 1=0 2=0 12=0 13=0", '6="7,5,1,-1,2" 12=1 13=-3']:
        yield case(f"Reshape {keys}", IMAGE)
    sizes = ["//(+(0w,1w),4)", "ceil(/(0h,2))", "max(neg(0c),sqrt(9))", "and(7,rshift(0c,1))"]
    sizes += ["round(*(0.5,0h))", "remainder(-1,0h)", "min(pow(2,1),0w)", "trunc(exp(1.2))"]
    for size in sizes:
        yield case(f'Reshape 6="{size},-1,1h"', (6, 5, 4), (2, 9))
    for keys in ["0=1", "1=1 2=1", "0=1 1=1 11=1 2=1", "-23303=2,0,-1"]:
        for shape in [(1,), (1, 5), (1, 5, 1), (1, 1, 5, 1)]:
            yield case(f"Squeeze {keys}", shape)
    for shape, axes in product(RANKS[:2], ["1,0", "1,-1", "2,0,2"]):
        yield case(f"ExpandDims -23303={axes}", shape)
    for mode in [0, 1]:
        yield case(f"ShuffleChannel 0=2 1={mode}", IMAGE)
        yield case(f"ShuffleChannel 0=3 1={mode}", VOLUME)
        yield case(f"PixelShuffle 0=2 1={mode}", (12, 3, 5))
        yield case(f"Reorg 0=2 1={mode}", (3, 6, 9))
    for keys, count in [("0=6", 6), ("0=2 1=3", 6), ("0=2 1=3 2=4", 24), ("0=2 1=1 11=3 2=4", 24)]:
        yield case(f"MemoryData {keys}", weights=bare(count))
    yield case("MemoryData 0=6 21=0", weights=tagged(6))


def cuts():
    for shape in RANKS:
        for axis in range(-1, len(shape)):
            yield case(f"Concat 0={axis}", shape, shape, shape)
            yield case(f"Slice 0=1,-233,-233 1={axis}", shape, outputs=3)
            yield case(f"Slice 2=1,-1 1={axis}", shape, outputs=3)
            yield case(f"Crop -23309=1,1 -23310=1,-1 -23311=1,{axis}", shape)
        yield case("Crop -23309=1,-2 -23310=1,2147483647 -23311=1,0", shape)
        yield case("Crop 0=1 1=2 13=1 2=3 3=2 4=-233 14=1 5=9", shape)
        yield case("Crop 0=1 3=-233 4=-233 14=-233 5=-233 6=1 7=1 8=2 15=1", shape)
        smaller = tuple(size - 2 for size in shape)
        yield case("Crop 0=1 1=2 13=1 2=1", shape, smaller)
        yield case("CopyTo 0=1 1=2 13=1 2=0", shape, smaller)
        yield case("CopyTo -23309=1,-4 -23311=1,0", shape, smaller)
        for kind in range(3):
            yield case(f"Padding 0=1 1=2 2=3 3=0 4={kind} 5=0.5 7=1 8=2", shape)
    yield case("Crop 9=1,-233,2 10=-233,3,0", IMAGE)
    yield case('Crop 19="1,-(0w,1w)" 20="-(0h,1),0w" 21="1,2"', IMAGE, (3,))
    yield case("Crop 0=-233", IMAGE, np.array([1, 2, 3, 4, 2, 2], np.int32))
    yield case("Padding 0=1 2=2 6=6", IMAGE, weights=bare(6))
    yield case("Padding 0=1 2=2 7=1 6=6", VOLUME, weights=bare(6))
    for shape, offset in product([VECTOR, MATRIX, (3, 7)], [0, 2, -1]):
        yield case(f"Diag 0={offset}", shape)


def products():
    for shape, inputs in [(VECTOR, 6), (MATRIX, 5), (MATRIX, 30), (IMAGE, 210), (VOLUME, 630)]:
        layer = f"InnerProduct 0=4 1=1 2={4 * inputs} 9=1"
        yield case(layer, shape, weights=tagged(4 * inputs) + bare(4))
    for flip_a, flip_b, has_a, has_b, flip_y in product([0, 1], repeat=5):
        keys = f"0=0.5 1=2.0 2={flip_a} 3={flip_b} 4={has_a} 5={has_b} 7=3 8=4 9=5 14={flip_y}"
        blobs = [(5, 3) if flip_a else (3, 5)] * (1 - has_a)
        blobs += [(4, 5) if flip_b else (5, 4)] * (1 - has_b)
        weights = tagged(15) * has_a + tagged(20) * has_b
        yield case(f"Gemm {keys}", *blobs, (3, 4), weights=weights)
    for kind, count in [(-1, 0), (0, 1), (1, 3), (2, 3), (3, 12), (4, 4)]:
        keys, addend = f"1=2.0 6=1 7=3 8=4 9=5 10={kind}", tagged(count) if count else b""
        yield case(f"Gemm 3=1 5=1 {keys}", (3, 5), weights=tagged(20) + addend)
        yield case(f"Gemm 4=1 {keys}", (5, 4), weights=tagged(15) + addend)
    for addend in [(1,), (3,), (4,), (3, 1), (1, 4)]:
        yield case("Gemm", (3, 5), (5, 4), addend)
    yield case("Gemm 11=1", (3, 1, 5), (5, 1, 4))
    for a, b in product([(5,), (3, 5), (2, 3, 5), (4, 1, 3, 5)], [(5,), (5, 6), (2, 5, 6)]):
        yield case("MatMul", a, b)
    yield case("MatMul 0=1", (5,), (4, 2, 6, 5))
    yield case("MatMul 0=1", (2, 3, 5), (4, 2, 6, 5))
    for equation, *shapes in [
        ("ii", (4, 4)),
        ("ji->i", MATRIX),
        ("ik,kj->ij", (3, 5), (5, 4)),
        ("ijl,ikl->ijk", (2, 3, 5), (2, 4, 5)),
        ("ik,jkl,il->ij", (2, 5), (3, 5, 4), (2, 4)),
    ]:
        yield case(f"Einsum 0={','.join(str(ord(letter)) for letter in equation)}", *shapes)
    words = np.array([3, 0, 9, 12, -1], np.int32)
    yield case("Embed 0=4 1=10 2=1 3=40", words, weights=tagged(40) + bare(4))


def attention(keys, *blobs, sizes=(6, 6, 6), outputs=1):
    weights = b"".join(tagged(8 * size, i) + bare(8, i) for i, size in enumerate(sizes))
    weights += tagged(8 * sizes[0], 4) + bare(sizes[0])
    layer = f"MultiHeadAttention 0=8 1=2 2={8 * sizes[0]} 3={sizes[1]} 4={sizes[2]} {keys}"
    return case(layer, *blobs, weights=weights, outputs=outputs)


def sequences():
    yield attention("", (5, 6))
    yield attention("5=1 6=0.3", (5, 6), (5, 5))
    yield attention("5=1", (5, 6), (3, 4), (2, 5, 3), sizes=(6, 4, 4))
    yield attention("", (5, 6), (3, 4), (3, 7), sizes=(6, 4, 7))
    nothing = np.zeros(0, np.float32)
    for past in [nothing, (2, 3, 4)]:
        yield attention("7=1", (5, 6), past, past, outputs=3)
        yield attention("7=1", (5, 6), (3, 6), past, past, outputs=3)
    heads = [(4, 5, 6), (2, 3, 6), (2, 3, 7)]
    yield case("SDPA", *heads)
    yield case("SDPA 5=1 6=0.3", *heads, (5, 3))
    yield case("SDPA 5=1", *heads, (4, 5, 3))
    for interleaved in [0, 1]:
        yield case(f"RotaryEmbed 0={interleaved}", (2, 5, 8), (5, 4), (5, 4))
    cells = [("RNN", 1, 1, 4), ("GRU", 3, 4, 4), ("LSTM", 4, 4, 4), ("LSTM", 4, 4, 7)]
    for (kind, gates, biases, size), direction in product(cells, range(3)):
        ways = 1 + direction // 2
        counts = [gates * size * 5, biases * size, gates * size * 4] + [4 * size] * (size != 4)
        weights = b"".join(tagged(ways * count, i) for i, count in enumerate(counts))
        layer = f"{kind} 0=4 1={ways * counts[0]} 2={direction} 3={size}"
        states = [(ways, 4), (ways, size)][: 1 + (kind == "LSTM")]
        yield case(layer, MATRIX, weights=weights)
        yield case(layer, MATRIX, *states, weights=weights, outputs=1 + len(states))


def spectra():
    settings = ["", "2=3 3=9 4=1 7=1", "4=2 5=0 7=2"]
    for keys, result in product(settings, range(3)):
        yield case(f"Spectrogram 0=12 1={result} {keys}", (50,))
        yield case(f"InverseSpectrogram 0=12 1={result} {keys}", (12, 6, 2))
    for keys in ["0=12 6=0 8=0", "0=9 1=1 6=1 8=0"]:
        yield case(f"Spectrogram {keys}", (50,))
    for size in [12, 13]:
        yield case(f"InverseSpectrogram 0={size} 1=1 4=2", (7, 6, 2))


def resizes():
    sizes = [
        "1=2.0 2=2.0",
        "1=1.7 2=0.6",
        "1=1.1 2=1.5",
        "1=1.5 2=1.1",
        "1=1.1 2=1.1",
        "3=9 4=4",
        "3=9 4=11 6=1",
        '9="*(0w,3),+(0h,1)"',
    ]
    for kind, keys, shape in product([1, 2, 3], sizes, [MATRIX, IMAGE]):
        yield case(f"Interp 0={kind} {keys}", shape)
    yield case("Interp 0=1 3=2 4=3", VECTOR)
    yield case("Interp 0=2 5=1", IMAGE, (1, 8, 9))


def patches():
    for keys in ["1=3", "1=2 11=3 2=2 12=1 3=2 4=1 14=2 18=0.5", "1=3 3=2 4=-233"]:
        yield case(f"Unfold {keys}", IMAGE)
    yield case("Fold 1=3 20=7 21=5", (18, 15))
    yield case("Fold 1=2 11=3 2=2 12=1 3=2 4=1 20=7 21=5", (12, 12))
    layer = "DeformableConv2D 0=4 1=3 11=2 3=2 4=1 5=1 6=144 9=1"
    for mask in [[], [(6, 3, 4)]]:
        yield case(layer, IMAGE, (12, 3, 4), *mask, weights=tagged(144) + bare(4))
    for kind, outside, corners in product([1, 2, 3], [1, 2, 3], [0, 1]):
        layer = f"GridSample 0={kind} 1={outside} 2={corners}"
        yield case(layer, IMAGE, uniform(-1.3, 1.3, 4, 3, 2))
        if kind != 3:
            yield case(layer, VOLUME, uniform(-1.3, 1.3, 2, 4, 3, 3))
    yield case("GridSample 3=1", IMAGE, (2, 4, 3))
    yield case("GridSample 3=1", VOLUME, (3, 2, 4, 3))
    for region in [floats(2.5, 1.2, 15.3, 12.9), floats(-7, -9.5, 8.2, 11), floats(3, 3, 3.4, 3)]:
        yield case("ROIPooling 0=7 1=5 2=0.5", (3, 9, 10), region)
        yield case("PSROIPooling 0=3 1=2 2=0.5 3=2", (12, 9, 10), region)
        for samples, aligned, version in product([0, 2], [0, 1], [0, 1]):
            keys = f"3={samples} 4={aligned} 5={version}"
            yield case(f"ROIAlign 0=3 1=2 2=0.5 {keys}", (3, 9, 10), region)


def prior_boxes(count):
    corners = uniform(0, 0.7, count, 2)
    return np.concatenate([corners, corners + uniform(0.1, 0.3, count, 1)], axis=1)


def detections():
    caffe = "-23300=2,4.0,6.0 -23301=2,8.0,9.0 -23302=2,2.0,3.0 13=0.5"
    for keys in ["9=-233 10=-233", "9=30 10=20 7=0 8=1 11=4.0 12=5.0", "9=30 10=22 14=1 15=1"]:
        yield case(f"PriorBox {caffe} {keys}", (2, 3, 4), (3, 20, 30))
    yield case("PriorBox 0=0.2,0.3 2=1.0,2.0,0.5 8=1 9=-233 10=-233 13=0.5", (2, 3, 4))
    scores = np.exp(2 * noise(200, 5))
    scores /= scores.sum(axis=1, keepdims=True)
    priors = np.stack([prior_boxes(200).ravel(), uniform(0.1, 0.2, 800)])
    for keys in ["1=0.45 4=0.3", "1=0.3 2=20 3=30 4=0.1"]:
        yield case(f"DetectionOutput 0=5 {keys}", (800,), scores.ravel(), priors)
        yield case(f"DetectionOutput 0=-233 {keys}", (800,), scores.T, prior_boxes(200))
    anchors = "4=1.0,1.5,3.0,2.0,4.0,5.0,7.0,6.0"
    yield case(f"YoloDetectionOutput 0=3 1=2 2=0.3 {anchors}", (16, 6, 7), (16, 3, 4))
    layer = f"Yolov3DetectionOutput 0=3 1=2 2=0.3 {anchors} 5=2.0,3.0,0.0,1.0 6=4.2,2.1"
    yield case(layer, (16, 3, 4), (16, 6, 8))
    yield case(layer, np.zeros((16, 3, 4), np.float32), np.zeros((16, 6, 8), np.float32))
    for keys, outputs in [("", 1), ("0=8 1=4 2=100 3=20 4=0.5 5=30", 2)]:
        maps = (18, 6, 7), noise(36, 6, 7) / 4
        yield case(f"Proposal {keys}", *maps, floats(200, 300, 1.2), outputs=outputs)


FAMILIES = [convolutions, pools, arithmetic, normalizations, reshapes, cuts, products, sequences]
FAMILIES += [quantizers, spectra, resizes, patches, detections]
CASES = [one for family in FAMILIES for one in family()]
