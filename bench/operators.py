#!/usr/bin/env python3
"""Time one node of each operator family beside ONNX Runtime, on a small and a large input.

    python bench/operators.py [FAMILY...]

A lone node pays for changes of layout that a network would share among many, so this is each
family's worst case. Figures are ONNX Runtime's time over Lanner's.
"""

from __future__ import annotations

import argparse
import functools
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from engines import Feeds, Run, Setup, open_lanner, open_onnxruntime, relative_error
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SIDES = (14, 120)
ROUNDS = 3
RANDOM = np.random.default_rng(0)
# An operator, its inputs, and its attributes. An input in a list is a constant.
Family = tuple[str, list[Any], dict[str, Any]]


def noise(*shape: int) -> NDArray[np.float32]:
    """Return normal numbers."""
    return RANDOM.standard_normal(shape, np.float32)


def whole(*numbers: int) -> list[NDArray[np.int64]]:
    """Return a constant list of integers."""
    return [np.array(numbers, np.int64)]


def make_families(side: int) -> dict[str, Family]:
    """Return a node of each family, for images of this side."""
    image, rows = noise(1, 48, side, side), noise(side * 8, 200)
    numbers = RANDOM.integers(0, 200, rows.shape)
    same, half = {"pads": [1] * 4}, {"kernel_shape": [3, 3], "strides": [2, 2]}
    corners = np.sort(RANDOM.random((1, side * 20, 2, 2), np.float32), axis=2).reshape(1, -1, 4)
    regions = corners[0, :side] * side
    doubled = ["", [np.array([1, 1, 2, 2], np.float32)]]
    cell = [noise(side, 1, 64), [noise(1, 512, 64) / 8], [noise(1, 512, 128) / 8]]
    return {
        "conv 3x3": ("Conv", [image, [noise(48, 48, 3, 3)]], same),
        "conv 1x1": ("Conv", [image, [noise(96, 48, 1, 1)]], {}),
        "conv dilated": ("Conv", [image, [noise(48, 48, 3, 3)]], {"dilations": [2, 2]}),
        "conv 1-D": ("Conv", [noise(1, 48, side * side), [noise(48, 48, 5)]], {}),
        "conv 3-D": ("Conv", [noise(1, 16, 6, side, side), [noise(16, 16, 3, 3, 3)]], {}),
        "depthwise": ("Conv", [image, [noise(48, 1, 3, 3)]], {**same, "group": 48}),
        "deconvolution": ("ConvTranspose", [image, [noise(48, 24, 4, 4)]], {"strides": [2, 2]}),
        "matmul": ("MatMul", [noise(4, side * 2, 64), noise(4, 64, side * 2)], {}),
        "einsum": ("Einsum", [rows, noise(50, 200)], {"equation": "ik,jk->ij"}),
        "lstm": ("LSTM", cell, {"hidden_size": 128}),
        "max pool": ("MaxPool", [image], half),
        "average pool": ("AveragePool", [image], half),
        "global pool": ("GlobalAveragePool", [image], {}),
        "instance norm": ("InstanceNormalization", [image, [noise(48)], [noise(48)]], {}),
        "layer norm": ("LayerNormalization", [rows, [noise(200)]], {}),
        "softmax": ("Softmax", [rows], {}),
        "softmax, channels": ("Softmax", [image], {"axis": 1}),
        "reduce": ("ReduceSum", [rows, whole(0)], {}),
        "argmax": ("ArgMax", [rows], {"axis": 1}),
        "argmax, channels": ("ArgMax", [image], {"axis": 1}),
        "top k": ("TopK", [rows, whole(5)], {}),
        "cumsum": ("CumSum", [rows, [np.int64(1)]], {}),
        "add": ("Add", [image, noise(48, 1, 1)], {}),
        "add, integers": ("Add", [numbers, numbers[0]], {}),
        "tanh": ("Tanh", [image], {}),
        "compare": ("Less", [rows, rows[0]], {}),
        "where": ("Where", [rows > 0, rows, rows[0]], {}),
        "cast": ("Cast", [numbers.astype(np.uint8)], {"to": onnx.TensorProto.FLOAT}),
        "transpose": ("Transpose", [image], {"perm": [0, 2, 3, 1]}),
        "concat": ("Concat", [image, image], {"axis": 1}),
        "slice": ("Slice", [image, whole(0), whole(side), whole(3), whole(2)], {}),
        "pad": ("Pad", [image, whole(0, 0, 1, 1, 0, 0, 1, 1)], {}),
        "pad, reflect": ("Pad", [image, whole(0, 0, 1, 1, 0, 0, 1, 1)], {"mode": "reflect"}),
        "tile": ("Tile", [rows, whole(2, 2)], {}),
        "depth to space": ("DepthToSpace", [image], {"blocksize": 2, "mode": "CRD"}),
        "resize, nearest": ("Resize", [image, *doubled], {}),
        "resize, linear": ("Resize", [image, *doubled], {"mode": "linear"}),
        "gather": ("Gather", [noise(200, 200), numbers[:, 0]], {}),
        "gather elements": ("GatherElements", [rows, numbers], {"axis": 1}),
        "scatter": ("ScatterElements", [rows, numbers[:, :1], rows[:, :1]], {"axis": 1}),
        "nonzero": ("NonZero", [rows > 1], {}),
        "grid sample": ("GridSample", [image, noise(1, side, side, 2) / 2], {}),
        "roi align": ("RoiAlign", [image, regions, np.zeros(side, np.int64)], {"output_width": 7}),
        "nms": (
            "NonMaxSuppression",
            [corners, noise(1, 1, side * 20), whole(100), [np.float32(0.5)]],
            {},
        ),
        "dft": ("DFT", [noise(side, 512, 1)], {}),
    }


def save(family: Family, path: Path) -> Feeds:
    """Write the node as a model, and return its inputs."""
    operator, operands, attributes = family
    names = ["" if isinstance(x, str) else f"x{i}" for i, x in enumerate(operands)]
    named = list(zip(names, operands, strict=True))
    feeds = {name: np.ascontiguousarray(x) for name, x in named if isinstance(x, np.ndarray)}
    outputs = ["y", "indices"] if operator == "TopK" else ["y"]
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x[0]), n) for n, x in named if isinstance(x, list)],
    )
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return feeds


def seconds(run: Run, feeds: Feeds) -> float:
    """Return the time of a call."""
    start = time.perf_counter()
    samples: list[float] = []
    while time.perf_counter() - start < 0.03 or len(samples) < 5:
        samples.append(timeit.timeit(functools.partial(run, feeds), number=1))
    return float(np.median(samples))


def compare(family: Family, threads: int) -> float:
    """Return ONNX Runtime's time over Lanner's, after checking that they agree."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        setup = Setup(Path(file.name), threads)
        feeds = save(family, setup.path)
        # Each is closed before the other runs, so that its threads are gone.
        engines = (open_onnxruntime, open_lanner)
        rounds = [[seconds(engine(setup), feeds) for engine in engines] for _ in range(ROUNDS)]
        results = [engine(setup)(feeds) for engine in (open_lanner, open_onnxruntime)]
    if relative_error(*([y.astype(np.float64) for y in ys] for ys in results)) > 2e-4:
        raise SystemExit(f"{family[0]}: Lanner differs from ONNX Runtime")
    theirs, ours = np.median(rounds, axis=0)
    return float(theirs / ours)


def main() -> None:
    """Print a table with a row for each family."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    sizes = [make_families(side) for side in SIDES]
    print(f"{'':20}{'small':>8}{'large':>8}")
    for name in args.families or sizes[0]:
        print(f"{name:20}" + "".join(f"{compare(size[name], args.threads):8.2f}" for size in sizes))


if __name__ == "__main__":
    main()
