"""Time an ONNX model through Lanner's OpenVX library beside `lanner.load`.

python bench/openvx.py build/libopenvx.so mobilenet_v2.onnx

The model is rebuilt from OpenVX calls, as MIVisionX's model compiler would write them.
"""

import ctypes
import statistics
import sys
import time
from ctypes import byref, c_float, c_int32, c_size_t, c_void_p
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import lanner

TYPES = {"float32": 0x00A, "float16": 0x00F}
INT32, ENUM, READ, WRITE, HOST = 0x006, 0x00C, 0x11001, 0x11002, 0xE001
POOLS = {"MaxPool": 0x1B000, "AveragePool": 0x1B001, "GlobalAveragePool": 0x1B001}
ACROSS_MAPS, LEAKY_RELU = 0x1C001, 0xD1D009
ACTIVATIONS = {"LeakyRelu": LEAKY_RELU} | {
    name: 0x1D000 + index
    for index, name in enumerate(["Sigmoid", "Tanh", "Relu", "Clip", "Softplus", "Abs", "", "Sqrt"])
}
ONE_TO_ONE = {"Softmax": "Softmax", "Resize": "UpsampleNearest"}
ONE_TO_ONE |= dict.fromkeys(["Reshape", "Flatten", "Identity"], "Reshape")
LOG = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int32, ctypes.c_char_p)


def sizes(*numbers: int) -> Any:
    """Return a C array of vx_size."""
    return (c_size_t * len(numbers))(*numbers)


class Graph:
    """An OpenVX graph of an ONNX model whose shapes are all fixed."""

    def __init__(self, library: str, model: onnx.ModelProto) -> None:
        self.library, self.messages = ctypes.CDLL(library), []
        self.context = self.create("vxCreateContext")
        self.log = LOG(lambda *entry: self.messages.append(entry[3].decode()))
        self.library.vxRegisterLogCallback(self.context, self.log, 0)
        self.graph = self.create("vxCreateGraph", self.context)
        source = onnx.shape_inference.infer_shapes(model).graph
        self.constants = {c.name: onnx.numpy_helper.to_array(c) for c in source.initializer}
        self.dtype = onnx.helper.tensor_dtype_to_np_dtype(
            source.input[0].type.tensor_type.elem_type
        )
        self.shapes = {name: array.shape for name, array in self.constants.items()}
        for value in [*source.input, *source.value_info, *source.output]:
            self.shapes[value.name] = tuple(d.dim_value for d in value.type.tensor_type.shape.dim)
        self.outputs = [value.name for value in source.output]
        self.visible = {*self.constants, *self.outputs, *(value.name for value in source.input)}
        self.tensors: dict[str, c_void_p] = {}
        for node in source.node:
            self.add(node)
        self.call("vxVerifyGraph", self.graph)

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function that returns a status."""
        if status := getattr(self.library, name)(*arguments):
            raise RuntimeError(f"{name}: status {status}: {self.messages}")

    def create(self, name: str, *arguments: Any) -> c_void_p:
        """Call a function that returns an object."""
        getattr(self.library, name).restype = c_void_p
        result = c_void_p(getattr(self.library, name)(*arguments))
        self.call("vxGetStatus", result)
        return result

    def copy(self, name: str, array: NDArray[Any], usage: int) -> NDArray[Any]:
        """Copy an array to or from the whole of a tensor."""
        patch = c_size_t(array.ndim), None, None, sizes(*array.strides[::-1])
        self.call("vxCopyTensorPatch", self.tensor(name), *patch, array.ctypes, usage, HOST)
        return array

    def tensor(self, name: str) -> c_void_p:
        """Return the tensor of this name, making it if it is new."""
        if name not in self.tensors:
            dims = self.shapes[name][::-1]
            maker = ("vxCreateTensor", self.context)
            if name not in self.visible:
                maker = ("vxCreateVirtualTensor", self.graph)
            kind = c_size_t(len(dims)), sizes(*dims), TYPES[self.dtype.name], 0
            self.tensors[name] = self.create(*maker, *kind)
            if name in self.constants:
                self.copy(name, self.constants[name], WRITE)
        return self.tensors[name]

    def scalar(self, kind: int, value: Any) -> c_void_p:
        """Return a scalar that holds a ctypes value."""
        return self.create("vxCreateScalar", self.context, kind, byref(value))

    def add(self, node: onnx.NodeProto) -> None:
        """Add the layer that does what an ONNX node does."""
        kind, given = (
            node.op_type,
            {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute},
        )
        names = node.input[:1] if kind in (*ONE_TO_ONE, "Clip", "Split") else node.input
        x, *others = [*map(self.tensor, names), *[None] * 8]
        y, *parts = [*map(self.tensor, node.output), *[None] * 8]
        pads, dilations = given.get("pads", [0, 0])[1::-1], given.get("dilations", [1, 1])[::-1]

        def layer(name: str, *arguments: Any) -> c_void_p:
            return self.create(f"vx{name}", self.graph, *arguments)

        if kind == "Conv":
            settings = sizes(*pads, 0, 0, *(d - 1 for d in dilations))
            made = layer("ConvolutionLayer", x, *others[:2], settings, c_size_t(48), y)
            groups = self.scalar(INT32, c_int32(given.get("group", 1)))
            self.call("vxSetParameterByIndex", made, 6, groups)
        elif kind in POOLS:
            window = [*given.get("kernel_shape", self.shapes[names[0]][2:])[::-1], *pads]
            made = layer("PoolingLayer", x, POOLS[kind], *map(c_size_t, window), 0, y)
            border = self.scalar(ENUM, c_int32(not given.get("count_include_pad")))
            self.call("vxSetParameterByIndex", made, 8, border)
        elif kind in ACTIVATIONS:
            a = self.constants[node.input[2]].item() if kind == "Clip" else given.get("alpha", 0)
            layer("ActivationLayer", x, ACTIVATIONS[kind], c_float(a), c_float(0), y)
        elif kind == "ConvTranspose":
            inputs, outputs, *window = self.shapes[names[1]]
            dims = c_size_t(4), sizes(*window[::-1], inputs, outputs), TYPES[self.dtype.name], 0
            weights = self.create("vxCreateVirtualTensor", self.graph, *dims)
            layer("ReshapeLayer", others[0], weights)
            layer(
                "DeconvolutionLayer", x, weights, others[1], sizes(*pads, 0, 0, 0), c_size_t(40), y
            )
        elif kind == "Gemm":
            layer("FullyConnectedLayer", x, *others[:2], 0, 0, y)
        elif kind == "BatchNormalization":
            epsilon = c_float(given.get("epsilon", 1e-5))
            layer("BatchNormalizationLayer", x, *others[2:4], *others[:2], epsilon, y)
        elif kind == "LRN":
            settings = c_size_t(given["size"]), c_float(given["alpha"]), c_float(given["beta"])
            layer("NormalizationLayer", x, ACROSS_MAPS, *settings, y)
        elif kind in ("Add", "Sub"):
            layer("TensorAddNode" if kind == "Add" else "TensorSubtractNode", x, others[0], 0, y)
        elif kind == "Mul":
            one = self.scalar(TYPES["float32"], c_float(1))
            layer("TensorMultiplyNode", x, others[0], one, 0, 0, y)
        elif kind == "Concat":
            layer("ConcatLayer", y, x, *others[:7])
        elif kind == "Split":
            layer("SliceLayer", x, y, *parts[:7])
        else:
            layer(f"{ONE_TO_ONE[kind]}Layer", x, y)

    def run(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Copy the inputs in, process the graph, and copy the outputs out."""
        for name, array in inputs.items():
            self.copy(name, array, WRITE)
        self.call("vxProcessGraph", self.graph)
        return {n: self.copy(n, np.empty(self.shapes[n], self.dtype), READ) for n in self.outputs}

    def close(self) -> None:
        """Free everything."""
        self.call("vxReleaseContext", byref(self.context))


def main(library: str, path: str) -> None:
    """Check that both ways agree, and time them in turns."""
    graph, model = Graph(library, onnx.load(path)), lanner.load(path)
    random = np.random.default_rng(0)
    inputs = {i.name: random.random(graph.shapes[i.name], np.float32) for i in model.inputs}
    for name, found in graph.run(inputs).items():
        np.testing.assert_allclose(found, model.run(inputs)[name], rtol=1e-3, atol=1e-5)
    jobs = {
        "lanner.load": lambda: model.run(inputs),
        "vxProcessGraph": lambda: graph.call("vxProcessGraph", graph.graph),
        "with copies in and out": lambda: graph.run(inputs),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(20):
        for name, job in jobs.items():
            for _ in range(20):
                started = time.perf_counter()
                job()
                times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    for name, median in medians.items():
        print(f"{name:<24}{1e3 * median:8.3f} ms {median / medians['lanner.load'] - 1:+7.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
