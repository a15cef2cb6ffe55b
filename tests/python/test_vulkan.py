"""Whole networks on the GPU, under the validation layer, and the GPU as users meet it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanner
from graphs import Graph
from support import assert_close, command, node, noise, onnx_model

NO_DRIVER = os.environ | {"VK_ICD_FILENAMES": os.devnull, "VK_DRIVER_FILES": os.devnull}


@pytest.fixture(scope="module")
def anchor():
    """Keeps one device open, under the layer, for all the models in this file."""
    if not lanner.devices():
        pytest.skip("needs a Vulkan device")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        patch.setenv(
            "VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
        )
        patch.setenv("LANNER_CACHE_DIR", "")
        return lanner.load(RELU, device="vulkan")


@pytest.fixture
def gpu(anchor, capfd):
    yield lambda model, **options: lanner.load(model, device="vulkan", threads=1, **options)
    assert "Validation Error" not in capfd.readouterr().out


RELU = onnx_model([node("Relu", ["x"], ["y"])], {"x": ("n", 4)})


def on_cpu(model, inputs):
    return lanner.load(model, threads=1).run(inputs)


def cpu_steps(model, inputs):
    steps = model.describe({name: x.shape for name, x in inputs.items()}).steps
    return [step.kind for step in steps if step.device == "cpu"]


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", "import lanner, os, sys\n" + script, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def relu_file(tmp_path):
    (tmp_path / "relu.onnx").write_bytes(RELU)
    return tmp_path / "relu.onnx"


def test_reshape_and_transpose_are_exact(gpu):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    flat = gpu(onnx_model([node("Reshape", ["x", "to"], ["y"])], {"x": x}, {"to": [24]}))
    assert flat.run({"x": x})["y"].tolist() == list(range(24))
    assert [step.kernel for step in flat.describe({}).steps] == ["upload", "download"]
    turned = gpu(onnx_model([node("Transpose", ["x"], ["y"], perm=[1, 2, 0])], {"x": x}))
    y = turned.run({"x": x})["y"]
    assert y.shape == (3, 4, 2)
    assert y.ravel().tolist() == [i + shift for i in range(12) for shift in (0, 12)]


def test_convolution_with_batch_norm_and_relu_is_one_exact_dispatch(gpu):
    x = np.tile(np.float32([1, 2, 3, 4]).reshape(1, 4, 1, 1), (1, 1, 3, 3))
    nodes = [
        node("Conv", ["x", "w", "bias"], ["sum"], pads=[1] * 4, strides=[2, 2]),
        node("BatchNormalization", ["sum", "one", "one", "zero", "one"], ["norm"], epsilon=0.0),
        node("Relu", ["norm"], ["y"]),
    ]
    constants = {"w": np.ones((4, 4, 3, 3), np.float32), "bias": np.float32([1, 1, 1, 100])}
    constants |= {"one": np.ones(4, np.float32), "zero": np.zeros(4, np.float32)}
    model = gpu(onnx_model(nodes, {"x": x}, constants))
    assert model.run({"x": x})["y"][0].reshape(4, 4).T.tolist() == [[42, 42, 42, 141]] * 4
    assert sum(step.multiply_adds > 0 for step in model.describe({}).steps) == 1
    assert len(model.describe({}).steps) == 4  # with the transfers and a change of layout


def vision_network():
    """The blocks of ResNet, SqueezeNet, ShuffleNet, EfficientNet and SSD, one after another."""
    nodes = [
        node("Conv", ["x", "stem"], ["a"], pads=[1] * 4),
        node("Conv", ["a", "wide"], ["b"], pads=[1] * 4),
        node("Add", ["a", "b"], ["c"]),
        node("Relu", ["c"], ["d"]),
        node("MaxPool", ["d"], ["e"], kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
        node("Conv", ["e", "left"], ["f"]),
        node("Conv", ["e", "right"], ["g"]),
        node("Concat", ["f", "g"], ["h"], axis=1),
        node("Reshape", ["h", "split"], ["i"]),
        node("Transpose", ["i"], ["j"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["j", "merged"], ["k"]),
        node("Conv", ["k", "depthwise"], ["l"], group=12, pads=[1] * 4),
        node("GlobalAveragePool", ["l"], ["m"]),
        node("Sigmoid", ["m"], ["n"]),
        node("Mul", ["l", "n"], ["map"]),
        node("Transpose", ["map"], ["o"], perm=[0, 2, 3, 1]),
        node("Flatten", ["o"], ["p"]),
        node("Gemm", ["p", "dense"], ["q"], transB=1),
        node("Softmax", ["q"], ["y"]),
    ]
    shapes = {"stem": (32, 3, 3, 3), "wide": (32, 32, 3, 3), "left": (5, 32, 1, 1)}
    shapes |= {"right": (7, 32, 1, 1), "depthwise": (12, 1, 3, 3), "dense": (10, 12 * 7 * 8)}
    constants = {k: noise(*v) / np.float32(np.prod(v[1:])) ** 0.5 for k, v in shapes.items()}
    constants |= {"split": [1, 2, 6, 7, 8], "merged": [1, 12, 7, 8]}
    return onnx_model(nodes, {"x": (1, 3, 15, 16)}, constants, outputs=("y", "map"))


def test_a_network_matches_the_cpu_as_its_workspace_grows_and_is_shared(gpu):
    model = gpu(vision_network())
    for batch in (1, 3, 1):
        inputs = {"x": noise(batch, 3, 15, 16)}
        assert not cpu_steps(model, inputs)
        expected = on_cpu(vision_network(), inputs)
        for name, found in model.run(inputs).items():
            assert_close(found, expected[name], 2e-5)


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_mask_hides_keys_that_are_not_finite(gpu, special):
    g, keys = Graph(), noise(1, 2, 6, 7)
    keys[..., 5] = special
    scores = g.MatMul(g.input(1, 2, 5, 6), g.input(data=keys))
    scores = g.Where(np.arange(7) < 4, scores, float(np.finfo(np.float32).min))
    y = g.MatMul(g.Softmax(scores), g.input(1, 2, 7, 6))
    model = gpu(g.bytes(y))
    assert not cpu_steps(model, g.feeds)
    assert_close(model.run(g.feeds)[y], lanner.load(g.bytes(y), reference=True).run(g.feeds)[y])


def test_half_precision_is_used_only_when_asked_for(gpu):
    inputs = {"x": noise(1, 3, 15, 16)}
    expected = on_cpu(vision_network(), inputs)["map"]
    found = gpu(vision_network(), precision="fp16").run(inputs)["map"]
    assert_close(found, expected, 1e-2)
    assert np.abs(found - expected).max() > 2e-5 * np.abs(expected).max()
    with pytest.raises(lanner.Error, match="fp32 or fp16"):
        gpu(RELU, precision="bf16")


@pytest.mark.parametrize("name", ["mnist/model.onnx", "ultraface-rfb320-ncnn/model.param"])
def test_trained_models_match_the_cpu(gpu, shared, name):
    path = shared / "data/models" / name
    model = gpu(path)
    inputs = {model.inputs[0].name: noise(1, 1, 28, 28) if "mnist" in name else noise(1, 3, 48, 64)}
    assert not cpu_steps(model, inputs)
    expected = on_cpu(path, inputs)
    for output, found in model.run(inputs).items():
        assert_close(found, expected[output], 2e-4)


def test_int8_layers_run_on_the_cpu_between_segments(gpu):
    nodes = [
        node("Tanh", ["x"], ["a"]),
        node("QuantizeLinear", ["a", "step", "zero"], ["b"]),
        node("QLinearMatMul", ["b", "step", "zero", "w", "step", "zero", "step", "zero"], ["c"]),
        node("DequantizeLinear", ["c", "step", "zero"], ["d"]),
        node("Softmax", ["d"], ["y"]),
    ]
    weights = (noise(8, 5) * 9).astype(np.int8)
    constants = {"step": np.float32(1 / 32), "zero": np.int8(0), "w": weights}
    source, inputs = onnx_model(nodes, {"x": (2, 8)}, constants), {"x": noise(2, 8)}
    model = gpu(source)
    assert "QLinearMatMul" in cpu_steps(model, inputs)
    assert "Softmax" not in cpu_steps(model, inputs)
    assert_close(model.run(inputs)["y"], on_cpu(source, inputs)["y"])


def test_threads_may_share_models_and_shapes(gpu):
    models = [gpu(RELU), gpu(RELU)]

    def run(rows):
        x = noise(rows, 4)
        np.testing.assert_array_equal(models[rows % 2].run({"x": x})["y"], np.maximum(x, 0))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [*range(2, 150)] * 2))


def test_steps_on_the_cpu_are_named_by_info_and_profile(gpu, tmp_path):
    nodes = [node("Relu", ["x"], ["a"]), node("CumSum", ["a", "axis"], ["b"], name="running")]
    source = onnx_model([*nodes, node("Relu", ["b"], ["y"])], {"x": (1, 4)}, {"axis": np.int64(1)})
    inputs = {"x": noise(3, 4)}
    model = gpu(source)
    assert_close(model.run(inputs)["y"], on_cpu(source, inputs)["y"])
    steps = model.profile({"x": noise(1, 4)})
    assert [step.device for step in steps] == ["vulkan:0"] * 3 + ["cpu"] + ["vulkan:0"] * 3
    assert all(0 <= step.seconds < 60 for step in steps)
    assert sum(step.seconds for step in steps if step.kernel == "formula") > 0

    (tmp_path / "model.onnx").write_bytes(source)
    info = ["info", tmp_path / "model.onnx", "--device", "vulkan"]
    assert "running  CumSum" in command(*info).stdout.partition("run on the CPU")[2]
    plan = json.loads(command(*info, "--json").stdout)["plan"]
    assert plan["cpu_steps"] == [{"name": "running", "operator": "CumSum"}]


def test_devices_are_listed():
    listed = json.loads(command("info", "--devices", "--json").stdout)
    assert listed == [device._asdict() for device in lanner.devices()]
    assert all(device["name"] in command("info", "--devices").stdout for device in listed)
    assert command("info", "--devices", env=NO_DRIVER).stdout.startswith("No GPU")


def test_a_missing_gpu_is_an_error(relu_file):
    result = command("info", relu_file, "--device", "vulkan", env=NO_DRIVER, status=1)
    assert "no GPU" in result.stderr
    with pytest.raises(lanner.Error, match="no GPU"):
        lanner.load(RELU, device="vulkan:99")
    for name in ("vulkan:", "vulkan:-1", "vulkan:0x", "vulkan:" + "9" * 30, "cuda"):
        with pytest.raises(lanner.Error, match="expected the device"):
            lanner.load(RELU, device=name)


RUN = """
model = lanner.load(sys.argv[1], device="vulkan")
assert model.run({"x": [[-1, 2, 3, 4]]})["y"].tolist() == [[0, 2, 3, 4]]
"""


def test_a_damaged_or_unwritable_cache_is_ignored(anchor, relu_file, tmp_path):
    folder = tmp_path / "new" / "cache"
    assert python(RUN, relu_file, LANNER_CACHE_DIR=str(folder)).returncode == 0
    (cache,) = folder.iterdir()
    intact = cache.read_bytes()
    for damaged in (intact[:-1] + bytes([intact[-1] ^ 1]), intact[:9]):
        cache.write_bytes(damaged)
        assert python(RUN, relu_file, LANNER_CACHE_DIR=str(folder)).returncode == 0
        assert len(cache.read_bytes()) == len(intact)
        assert cache.read_bytes() != damaged
    assert python(RUN, relu_file, LANNER_CACHE_DIR=str(relu_file)).returncode == 0


def test_a_forked_child_gets_an_error_and_exit_is_clean(anchor, relu_file):
    script = """
if not os.fork():
    try:
        model.run({"x": [[1, 2, 3, 4]]})
    except lanner.Error as error:
        print(error, flush=True)
    del model
    os._exit(0)
assert os.wait()[1] == 0
import ctypes
ctypes.pythonapi.Py_IncRef(ctypes.py_object(model))  # still loaded at exit
"""
    result = python(RUN + script, relu_file, LANNER_CACHE_DIR="")
    assert result.returncode == 0, result.stderr
    assert "after fork" in result.stdout
