"""Hands tests/c/test_failures.c, which fails each allocation in turn, models of every kind."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import BUILD, declare, node, noise, onnx_model


def control_flow():
    def branch(operator):
        return helper.make_graph(
            [node(operator, ["sum"], ["r"])], operator, [], [declare("r", None)]
        )

    steps = [
        node("Identity", ["going"], ["still"]),
        node("Less", ["turn", "two"], ["early"]),
        node("If", ["early"], ["more"], then_branch=branch("Tanh"), else_branch=branch("Neg")),
        node("ReduceSum", ["more"], ["total"]),
    ]
    inputs = {"turn": np.int64(0), "going": np.True_, "sum": None}
    outputs = {"still": np.True_, "more": None, "total": None}
    tensors = ([declare(*pair) for pair in side.items()] for side in (inputs, outputs))
    body = helper.make_graph(steps, "body", *tensors)
    loop = node("Loop", ["three", "", "x"], ["y", "totals"], body=body)
    constants = {"two": np.int64(2), "three": np.int64(3)}
    return onnx_model([loop], {"x": ["n", 4]}, constants, outputs=["y", "totals"])


def shapes_from_data():
    nodes = [
        node("Relu", ["x"], ["positive"]),
        node("NonZero", ["positive"], ["places"]),
        node("Cast", ["places"], ["y"], to=TensorProto.FLOAT),
        node("TopK", ["x", "k"], ["best", "where"]),
    ]
    return onnx_model(nodes, {"x": ["n", 9]}, {"k": np.int64([2])}, outputs=["y", "best", "where"])


def many_shapes_from_data():
    """So many in a row that those which wait are put in groups."""
    nodes = [node("Flatten", ["x"], ["x0"], axis=0)]
    for i in range(8):
        nodes.append(node("Unique", [f"x{i}"], [f"distinct{i}"]))
        nodes += [node("Neg", [f"distinct{i}"], [f"y{i}"]), node("Abs", [f"y{i}"], [f"x{i + 1}"])]
    return onnx_model(nodes, {"x": ["n", 3]}, outputs=["x8"])


def item_by_item():
    nodes = [node("Reshape", ["x", "shape"], ["rows"]), node("Softmax", ["rows"], ["y"], axis=0)]
    return onnx_model(nodes, {"x": [1, 12]}, {"shape": np.int64([3, 4])})


def sequence():
    nodes = [
        node("Gather", ["table", "tokens"], ["embedded"]),
        node("LSTM", ["embedded", "w", "r"], ["", "state"], hidden_size=8),
        node("LayerNormalization", ["state", "scale"], ["normal"]),
        node("Transpose", ["normal"], ["keys"], perm=[0, 2, 1]),
        node("MatMul", ["normal", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["attention"]),
        node("MatMul", ["attention", "normal"], ["y"]),
    ]
    constants = {
        "table": noise(5, 8),
        "w": noise(1, 32, 8),
        "r": noise(1, 32, 8),
        "scale": noise(8),
    }
    return onnx_model(nodes, {"tokens": np.zeros((3, 2), np.int64)}, constants)


def large_weights():
    """Large enough for mapped pages, and for Winograd's transforms."""
    nodes = [node("Conv", ["x", "w"], ["z"], pads=[1] * 4), node("Resize", ["z", "", "s"], ["y"])]
    constants = {"w": noise(128, 128, 3, 3) / 32, "s": np.float32([1, 1, 2, 2])}
    return onnx_model(nodes, {"x": [1, 128, 8, 8]}, constants)


def quantized():
    def rounded(name):
        yield node("QuantizeLinear", [name, "step", "zero"], [f"{name} bytes"])
        yield node("DequantizeLinear", [f"{name} bytes", "step", "zero"], [f"{name} rounded"])

    nodes = [
        *rounded("x"),
        node("DequantizeLinear", ["integers", "step"], ["w"]),
        node("Conv", ["x rounded", "w"], ["z"], pads=[1] * 4),
        *rounded("z"),
        node("DynamicQuantizeLinear", ["z rounded"], ["bytes", "scale", "offset"]),
        node("MatMulInteger", ["bytes", "matrix", "offset"], ["sums"]),
        node("Cast", ["sums"], ["y"], to=TensorProto.FLOAT),
    ]
    constants = {"step": np.float32(0.05), "zero": np.uint8(128)}
    constants |= {"integers": np.int8(noise(16, 16, 3, 3) * 3), "matrix": np.int8(noise(8, 5) * 9)}
    return onnx_model(nodes, {"x": [1, 16, 8, 8]}, constants)


def point_clouds():
    def point(kind, inputs, outputs, **attributes):
        return node(kind, inputs.split(), outputs.split(), domain="ai.lanner", **attributes)

    grid = {"voxel_size": [0.5] * 3, "range": [-1.0] * 3 + [1.0] * 3}
    nodes = [
        node("Cast", ["x"], ["wide"], to=TensorProto.DOUBLE),
        node("Neg", ["wide"], ["mirrored"]),
        point("FurthestPointSampling", "wide", "picks", count=70),
        point("ThreeNN", "wide mirrored", "weights near"),
        node("Reshape", ["x", "fives"], ["boxes"]),
        node("ReduceMax", ["boxes"], ["scores"], axes=[1], keepdims=0),
        point("Voxelization", "boxes", "voxels", **grid),
        point("VoxelCoordinates", "boxes", "cells", **grid),
        point("DynamicScatter", "boxes cells", "reduced"),
        point("BoxOverlap", "boxes boxes", "overlaps", aligned=1),
        point("BoxNMS", "boxes scores", "kept", threshold=0.5),
    ]
    outputs = ["picks", "near", "voxels", "reduced", "overlaps", "kept"]
    constants = {"fives": np.int64([-1, 5])}
    return onnx_model(nodes, {"x": [2, 800, 3]}, constants, outputs=outputs, domains=["ai.lanner"])


@pytest.mark.parametrize(
    "make",
    [
        point_clouds,
        quantized,
        control_flow,
        shapes_from_data,
        many_shapes_from_data,
        item_by_item,
        sequence,
        large_weights,
    ],
)
def test_each_allocation_may_fail(tmp_path, make):
    if not (BUILD / "test_failures").exists():
        pytest.skip("needs a build with -DLANNER_TESTS=ON")
    onnx.save(onnx.load_from_string(make()), tmp_path / "m.onnx", save_as_external_data=True)
    subprocess.run([BUILD / "test_failures", tmp_path / "m.onnx"], check=True)
