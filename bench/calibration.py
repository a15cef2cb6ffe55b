"""Measure what calibration costs in accuracy, on the digit model and on ResNet-50.

    calibration.py PICTURE...

ResNet-50 is timm's resnet50.a1_in1k, from huggingface.co. Lanner and ONNX Runtime calibrate on
crops of every other picture, and are compared with fp32 on crops of the rest.
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization
from PIL import Image
from safetensors.numpy import load_file

import lanner

Floats = NDArray[np.float32]
DIGITS = Path(__file__).resolve().parent.parent / "examples" / "digits"
CROPS, SIDE = 24, 224


def measure_digits(folder: Path) -> None:
    """Print the digit model's accuracy on the held-out digits, in fp32 and in int8."""
    sys.path.insert(0, str(DIGITS))
    (seen, _), (pictures, labels) = importlib.import_module("train").split_digits()
    path = DIGITS / "digits.onnx"
    calibrated = lanner.calibrate(path, seen[:100], folder / "digits.calibration").model
    for name, model in ("fp32", lanner.load(path)), ("int8", calibrated):
        (scores,) = model.run({model.inputs[0].name: pictures}).values()
        print(f"digits, {name}: {np.mean(scores.argmax(1) == labels):.1%} of {len(labels)}")


def make_resnet50() -> onnx.ModelProto:
    """Return timm's ResNet-50 as ONNX, with its batch norms folded."""
    weights = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add(kind: str, *inputs: str | Floats, **attributes: Any) -> str:
        name = f"{kind}{len(nodes)}"
        names = [x if isinstance(x, str) else f"{name}_{i}" for i, x in enumerate(inputs)]
        pairs = zip(inputs, names, strict=True)
        constants.extend(numpy_helper.from_array(x, n) for x, n in pairs if not isinstance(x, str))
        nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def convolve(x: str, layer: str, norm: str, stride: int = 1) -> str:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        kernels = weights[f"{layer}.weight"] * scale[:, None, None, None]
        return add("Conv", x, kernels, bias, strides=[stride] * 2, pads=[kernels.shape[2] // 2] * 4)

    x = add("Relu", convolve("x", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate([3, 4, 6, 3], 1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = add("Relu", convolve(x, f"{at}.conv1", f"{at}.bn1"))
            y = add("Relu", convolve(y, f"{at}.conv2", f"{at}.bn2", stride))
            if block == 0:
                x = convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = add("Relu", add("Add", convolve(y, f"{at}.conv3", f"{at}.bn3"), x))
    x = add("Flatten", add("GlobalAveragePool", x))
    x = add("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", [1, 3, SIDE, SIDE]), (x, [1, 1000]))
    ]
    graph = helper.make_graph(nodes, "resnet50", ports[0], ports[1], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def make_crops(paths: list[Path]) -> list[dict[str, Floats]]:
    """Return seeded square crops of the pictures, normalised as for ImageNet."""
    rng, crops = np.random.default_rng(0), []
    for index in range(CROPS):
        picture = Image.open(paths[index % len(paths)]).convert("RGB")
        side = int(min(picture.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in picture.size)
        pixels = np.asarray(picture.resize((SIDE, SIDE), box=(left, top, left + side, top + side)))
        normal = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        crops.append({"x": np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32)})
    return crops


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Hands samples to ONNX Runtime's quantiser."""

    def __init__(self, samples: list[dict[str, Floats]]) -> None:
        self.left = iter(samples)

    def get_next(self) -> dict[str, Floats] | None:
        """Return the next sample, or None after the last."""
        return next(self.left, None)


def measure_resnet50(folder: Path, pictures: list[Path]) -> None:
    """Print how far the logits of each quantiser's model are from fp32."""
    path, theirs = folder / "resnet50.onnx", folder / "quantised.onnx"
    onnx.save(make_resnet50(), path)
    samples, tests = make_crops(pictures[::2]), make_crops(pictures[1::2])

    def logits(model: lanner.Model) -> Floats:
        return np.concatenate([next(iter(model.run(test).values())) for test in tests])

    def report(name: str, found: Floats) -> None:
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print(f"ResNet-50, {name}: logits differ from fp32 by {error:.2%}", flush=True)

    expected = logits(lanner.load(path))
    ours = lanner.calibrate(path, samples, folder / "resnet50.calibration")
    count = sum(layer.is_int8 for layer in ours.layers)
    report(f"Lanner, {count} of {len(ours.layers)} layers in int8", logits(ours.model))
    for precision in "bf16", "fp16":
        report(f"Lanner in {precision}", logits(lanner.load(path, precision=precision)))
    for method in quantization.CalibrationMethod.MinMax, quantization.CalibrationMethod.Percentile:
        quantization.quantize_static(
            path,
            theirs,
            Reader(samples),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=method,
        )
        session = onnxruntime.InferenceSession(theirs)
        found = np.concatenate([session.run(None, test)[0] for test in tests])
        report(f"ONNX Runtime, {method.name}", found)


def main() -> None:
    """Run both measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path, help="two or more photographs")
    pictures = parser.parse_args().pictures
    with tempfile.TemporaryDirectory() as folder:
        measure_digits(Path(folder))
        measure_resnet50(Path(folder), pictures)


if __name__ == "__main__":
    main()
