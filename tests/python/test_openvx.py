"""The OpenVX layers against ONNX Runtime, and the C++ example."""

import runpy
import struct
import subprocess

import numpy as np
import onnx
import pytest

from support import BUILD, ROOT, assert_close, node, noise, onnx_model, run_onnxruntime

Graph = runpy.run_path(ROOT / "bench/openvx.py")["Graph"]

CONSTANTS = {
    "kernels": noise(6, 4, 3, 2),
    "grouped": noise(6, 2, 3, 3),
    "transposed": noise(4, 6, 4, 3),
    "matrix": noise(6, 4 * 16 * 13),
    "biases": noise(6),
    "spread": noise(1, 4, 1, 1),
    **{name: np.abs(noise(4, seed=seed)) for seed, name in enumerate("abcd")},
    "zero": np.float32(0),
    "most": np.float32(0.75),
    "parts": np.int64([1, 3]),
    "scales": np.float32([1, 1, 3, 2]),
}
FLAT = node("Flatten", ["x"], ["flat"])


def layer(kind, *inputs, **attributes):
    return [node(kind, ["x", *inputs], ["y"], **attributes)]


LAYERS = [
    layer("Conv", "kernels", "biases", pads=[1, 0, 1, 0], strides=[2, 1]),
    layer("Conv", "kernels", dilations=[2, 3]),
    layer("Conv", "kernels", strides=[2, 2], pads=[0, 0, 1, 1]),
    layer("Conv", "grouped", "biases", group=2, strides=[14, 1]),
    layer("ConvTranspose", "transposed", "biases", strides=[2, 3], pads=[1, 0, 1, 0]),
    layer("ConvTranspose", "transposed", strides=[2, 2], output_padding=[1, 0]),
    layer("MaxPool", kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 0]),
    layer("MaxPool", kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
    layer("MaxPool", kernel_shape=[3, 2], strides=[2, 2], pads=[0, 0, 1, 0]),
    layer("AveragePool", kernel_shape=[3, 3], pads=[1] * 4),
    layer("AveragePool", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
    layer("AveragePool", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1),
    layer("GlobalAveragePool"),
    *map(layer, ["Sigmoid", "Tanh", "Relu", "Softplus", "Abs", "Sqrt"]),
    layer("LeakyRelu", alpha=0.2),
    layer("Clip", "zero", "most"),
    layer("Softmax", axis=1),
    layer("LRN", size=3, alpha=0.5, beta=0.75),
    layer("BatchNormalization", *"abcd", epsilon=0.01),
    *(layer(kind, other) for kind in ("Add", "Sub", "Mul") for other in ("x", "spread")),
    layer("Concat", "x", "x", axis=1),
    layer("Resize", "", "scales"),
    [node("Split", ["x", "parts"], ["p", "q"], axis=1), node("Concat", ["q", "p"], ["y"], axis=1)],
    [FLAT, node("Gemm", ["flat", "matrix", "biases"], ["y"], transB=1)],
    [FLAT, node("Softmax", ["flat"], ["y"])],
]


def run_openvx(model, inputs):
    graph = Graph(str(BUILD / "libvx_nn.so"), onnx.load_from_string(model))
    outputs = graph.run(inputs)
    graph.close()
    return outputs


@pytest.mark.parametrize("nodes", LAYERS, ids=lambda nodes: nodes[-1].op_type)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_layers(nodes, dtype, tolerance):
    def model_in(floats):
        arrays = {"x": noise(2, 4, 16, 13)} | CONSTANTS
        for name in arrays.keys() - {"parts", "scales"}:
            arrays[name] = arrays[name].astype(dtype).astype(floats)
        inputs = {"x": arrays.pop("x")}
        return onnx_model(nodes, inputs, arrays, opset=19), inputs

    expected = run_onnxruntime(*model_in(np.float32))["y"].astype(dtype)
    assert_close(run_openvx(*model_in(dtype))["y"], expected, tolerance)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    flags = ["-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT}/include"]
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lopenvx", "-lvx_nn"]
    source = ROOT / "examples/openvx/digits.cpp"
    subprocess.run(["c++", *flags, source, *libraries], cwd=folder, check=True)

    def run(weights, pixels):
        answers = subprocess.check_output(["./a.out", weights, pixels, "out"], cwd=folder)
        return list(map(int, answers.split())), np.fromfile(folder / "out", "f4").reshape(4, 10)

    return run


def test_the_example_with_random_weights(digits, tmp_path):
    shapes = {"conv1": (20, 1, 5, 5), "conv2": (50, 20, 5, 5), "fc1": (500, 800), "fc2": (10, 500)}
    weights, stored = {}, struct.pack("<I", 0xF00DD1E0)
    for name, shape in shapes.items():
        weights |= {name: noise(*shape) / 20, f"{name}b": noise(shape[0])}
    for array in weights.values():
        stored += struct.pack("<II", 0xF00DD1E1, array.nbytes) + array.tobytes()
    (tmp_path / "weights").write_bytes(stored + struct.pack("<I", 0xF00DD1E2))
    inputs, halves = {"0": noise(4, 1, 28, 28)}, {"kernel_shape": [2, 2], "strides": [2, 2]}
    inputs["0"].tofile(tmp_path / "pixels")
    steps = [
        ("Conv", ["conv1", "conv1b"], {}),
        ("MaxPool", [], halves),
        ("Conv", ["conv2", "conv2b"], {}),
        ("MaxPool", [], halves),
        ("Flatten", [], {}),
        ("Gemm", ["fc1", "fc1b"], {"transB": 1}),
        ("Relu", [], {}),
        ("Gemm", ["fc2", "fc2b"], {"transB": 1}),
        ("Softmax", [], {}),
    ]
    nodes = [node(k, [f"{i}", *more], [f"{i + 1}"], **a) for i, (k, more, a) in enumerate(steps)]
    expected = run_onnxruntime(onnx_model(nodes, inputs, weights, outputs=["9"]), inputs)["9"]
    assert_close(digits(tmp_path / "weights", tmp_path / "pixels")[1], expected)


def test_the_example_reads_dgtests_digits(digits, shared):
    folder = shared / "data/dgtest"
    answers, probabilities = digits(folder / "weights.bin", folder / "input.f32")
    assert answers == [6, 7, 8, 9]
    assert_close(probabilities, np.eye(10, dtype=np.float32)[6:])
