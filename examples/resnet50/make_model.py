"""Write a trained ResNet-50 as a static batch-1 ONNX file, with its labels beside it.

    pip install huggingface_hub safetensors onnx
    python examples/resnet50/make_model.py build/resnet50

The weights are timm/resnet50.a1_in1k (Ross Wightman, Apache-2.0), from huggingface.co. The graph is
laid out as PyTorch's exporter would lay it out, batch norms and all.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet50.a1_in1k"
LABELS = "microsoft/resnet-50"  # whose configuration names ImageNet's classes
BLOCKS_IN_EACH_STAGE = (3, 4, 6, 3)


class Network:
    """The nodes so far. Each method returns the name of the tensor that it makes."""

    def __init__(self, weights: dict[str, NDArray[np.float32]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, name: str, inputs: list[str], **attributes: object) -> str:
        """Add a node whose output has the node's name."""
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolve(self, x: str, convolution: str, norm: str, stride: int = 1) -> str:
        """Add a convolution and its batch norm."""
        kernel = self.weights[f"{convolution}.weight"].shape[-1]
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        x = self.add("Conv", convolution, [x, f"{convolution}.weight"], **window)
        statistics = [f"{norm}.{n}" for n in ("weight", "bias", "running_mean", "running_var")]
        return self.add("BatchNormalization", norm, [x, *statistics])

    def bottleneck(self, x: str, block: str, stride: int) -> str:
        """Add three convolutions and the shortcut around them."""
        shortcut = x
        if f"{block}.downsample.0.weight" in self.weights:
            shortcut = self.convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        for n in (1, 2, 3):
            x = self.convolve(x, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == 2 else 1)
            if n == 3:
                x = self.add("Add", f"{block}.sum", [x, shortcut])
            x = self.add("Relu", f"{block}.act{n}", [x])
        return x


def make_model(weights: dict[str, NDArray[np.float32]]) -> onnx.ModelProto:
    """Return ResNet-50 with these weights."""
    network = Network(weights)
    x = network.add("Relu", "act1", [network.convolve("x", "conv1", "bn1", stride=2)])
    x = network.add("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate(BLOCKS_IN_EACH_STAGE, 1):
        for block in range(blocks):
            stride = 2 if stage > 1 and block == 0 else 1
            x = network.bottleneck(x, f"layer{stage}.{block}", stride)
    x = network.add("Flatten", "features", [network.add("GlobalAveragePool", "pool", [x])])
    network.add("Gemm", "scores", [x, "fc.weight", "fc.bias"], transB=1)

    read = {name for node in network.nodes for name in node.input}
    graph = helper.make_graph(
        network.nodes,
        "resnet50",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, 1000])],
        [numpy_helper.from_array(value, name) for name, value in weights.items() if name in read],
    )
    opsets = [helper.make_opsetid("", 16)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, doc_string=WEIGHTS)


def main() -> None:
    """Download what is needed and write resnet50.onnx and labels.txt."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
    names = json.loads(Path(hf_hub_download(LABELS, "config.json")).read_bytes())["id2label"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.txt").write_text("".join(f"{names[str(i)]}\n" for i in range(len(names))))
    onnx.save(make_model(weights), folder / "resnet50.part", format="protobuf")
    (folder / "resnet50.part").replace(folder / "resnet50.onnx")


if __name__ == "__main__":
    main()
