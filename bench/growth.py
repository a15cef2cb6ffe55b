#!/usr/bin/env python3
"""Time loading, the first run and later runs at a usual size and at ten times that size.

    python bench/growth.py [CASE...]

Each figure is the larger job's time over the smaller's. A case is marked if one is over twice the
growth of its work, which leaves room for data that no longer fits in cache.
"""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import Feeds
from families import RANDOM, SAME, noise
from interfaces import COMMAND, THREADS
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

import lanner


class Network:
    """Writes an ONNX model whose input is "x". An array among a node's inputs is a constant."""

    def __init__(self, x: Any) -> None:
        self.feeds: Feeds = {"x": x}
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, data: Any) -> str:
        """Add an initializer, and return its name."""
        self.constants.append(numpy_helper.from_array(np.asarray(data), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def save(self, folder: Path, outputs: list[str]) -> Path:
        """Write the model."""
        graph = subgraph(self.nodes, {"x": self.feeds["x"]}, outputs)
        graph.initializer.extend(self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"


def subgraph(nodes: list[NodeProto], inputs: Feeds, outputs: list[str]) -> GraphProto:
    """Return a graph whose inputs are like these examples."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    return helper.make_graph(
        nodes, "g", declared, list(map(helper.make_empty_tensor_value_info, outputs))
    )


def block(g: Network, x: str) -> str:
    """Add an inverted residual block of 32 channels."""
    y = g("Relu", g("Conv", x, noise(96, 32, 1, 1) / 9))
    y = g("Relu", g("Conv", y, noise(96, 1, 3, 3) / 9, group=96, **SAME))
    return g("Add", x, g("Conv", y, noise(32, 96, 3, 3) / 99, **SAME))


def attend(g: Network, x: str) -> str:
    """Add a layer of attention over 128 channels."""
    queries = g("MatMul", g("LayerNormalization", x, noise(128)), noise(128, 128) / 9)
    return g("Add", x, g("Attention", queries, x, x, q_num_heads=4, kv_num_heads=4))


def recur(g: Network, x: str) -> str:
    """Add an LSTM of 64 cells."""
    return g("Squeeze", g("LSTM", x, *noise(2, 1, 256, 64) / 9, hidden_size=64), [1])


def select(g: Network, x: str) -> str:
    """Add a shape that depends on the data."""
    return g("Neg", g("Compress", x, g("Less", x, np.float32(9))))


def branch(g: Network, x: str) -> str:
    """Add an If."""
    sides = [subgraph([helper.make_node(op, [x], [op + x])], {}, [op + x]) for op in ("Neg", "Sin")]
    return g(
        "If",
        g("Less", g("ReduceSum", x), np.float32(0)),
        then_branch=sides[0],
        else_branch=sides[1],
    )


def loop(g: Network, x: str, turns: int = 2) -> str:
    """Add a Loop."""
    inputs: Any = {"turn": np.int64(0), "going": np.True_, "carried": g.feeds["x"]}
    body = subgraph([helper.make_node("Sin", ["carried"], ["next"])], inputs, ["going", "next"])
    return g("Loop", turns, True, x, body=body)


def scale(g: Network, x: str) -> str:
    """Add elementwise nodes and a reshape to a computed shape."""
    return g("Reshape", g("Tanh", g("Mul", x, noise(16))), g("Shape", x))


def stack(
    layer: Callable[[Network, str], str], count: int, *shape: int
) -> tuple[Network, list[str]]:
    """Return layers in a row."""
    g, x = Network(noise(*shape)), "x"
    for _ in range(count):
        x = layer(g, x)
    return g, [x]


def fan(count: int, *, joined: bool) -> tuple[Network, list[str]]:
    """Return layers side by side."""
    g = Network(noise(8, 16))
    parts = [g("Relu", g("MatMul", "x", noise(16, 16))) for _ in range(count)]
    return g, [g("Concat", *parts, axis=1)] if joined else parts


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the least time of a call."""
    return min(timeit.repeat(call, number=1, repeat=repeats))


def time_file(path: Path, feeds: Feeds) -> list[float]:
    """Return the times of loading, the first run, a later run, and the whole command."""
    models: list[lanner.Model] = []
    load = seconds(lambda: models.append(lanner.load(path, threads=THREADS)))
    # Or the smaller job would run in pages that the heap already has.
    ctypes.CDLL(None).malloc_trim(0)
    first = min(seconds(partial(model.run, feeds), 1) for model in models)
    np.save(path.with_name("x.npy"), feeds["x"])
    words = [
        COMMAND,
        "run",
        f"--threads={THREADS}",
        f"--output={path.parent}/",
        path,
        path.with_name("x.npy"),
    ]
    command = partial(subprocess.run, words, check=True, capture_output=True)
    return [load, first, seconds(partial(models[0].run, feeds), 5), seconds(command, 2)]


def time_network(make: Callable[[int], tuple[Network, list[str]]], n: int) -> list[float]:
    """Time the network of this size."""
    network, outputs = make(n)
    with tempfile.TemporaryDirectory() as folder:
        return time_file(network.save(Path(folder), outputs), network.feeds)


def time_ncnn(n: int) -> list[float]:
    """Time a .param file of so many pairs of layers."""
    lines = ["7767517", f"{2 * n + 1} {3 * n + 1}", "Input x 0 1 x"]
    for i in range(n):
        lines.append(f"Split s{i} 1 2 {f'y{i - 1}' if i else 'x'} a{i} b{i}")
        lines.append(f"BinaryOp m{i} 2 1 a{i} b{i} y{i} 0=4")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.param").write_text("\n".join(lines))
        Path(folder, "model.bin").touch()
        return time_file(Path(folder, "model.param"), {"x": noise(1, 4, 4, 4)})


def time_points(call: Callable[[Any], object], n: int) -> list[float]:
    """Time a call on a cloud that keeps its density."""
    cloud = RANDOM.random((1, n, 3), np.float32) * np.float32([n**0.5, n**0.5, 8]) / 4
    return [np.nan, np.nan, seconds(partial(call, cloud)), np.nan]


def boxes(cloud: Any) -> Any:
    """Return a turned box at each point."""
    return np.hstack([cloud[0], np.ones_like(cloud[0]), cloud[0, :, :1]])


def make_cases() -> dict[str, tuple[Callable[[int], list[float]], int, int]]:
    """Return each case's timer, its usual size, and by how much its work grows."""
    points = lanner.points
    networks: dict[str, tuple[Any, int, int]] = {
        "nodes: convolutions": (lambda n: stack(block, n, 1, 32, 14, 14), 30, 10),
        "nodes: attention": (lambda n: stack(attend, n, 1, 16, 128), 30, 10),
        "nodes: elementwise": (lambda n: stack(scale, n, 4, 16), 1000, 10),
        "nodes: one Concat": (partial(fan, joined=True), 500, 10),
        "nodes: outputs": (partial(fan, joined=False), 500, 10),
        "nodes: shapes from data": (lambda n: stack(select, n, 16), 100, 10),
        "nodes: If": (lambda n: stack(branch, n, 16), 100, 10),
        "nodes: Loop": (lambda n: stack(loop, n, 16), 100, 10),
        "turns of a Loop": (lambda n: stack(partial(loop, turns=n), 1, 16), 1000, 10),
        "batch: convolutions": (lambda n: stack(block, 4, n, 32, 28, 28), 8, 10),
        "batch: attention": (lambda n: stack(attend, 4, n, 64, 128), 8, 10),
        "picture area": (lambda n: stack(block, 4, 1, 32, *[round(n**0.5)] * 2), 112**2, 10),
        "sequence: attention": (lambda n: stack(attend, 2, 1, n, 128), 400, 100),
        "sequence: LSTM": (lambda n: stack(recur, 2, n, 1, 64), 400, 10),
    }
    clouds: dict[str, Callable[[Any], object]] = {
        "furthest": lambda x: points.furthest_point_sampling(x, x.shape[1] // 16),
        "knn": partial(points.knn, 16),
        "ball query": lambda x: points.ball_query(0, 0.5, 16, x, x),
        "three nearest": lambda x: points.three_nn(x, x[:, ::4]),
        "voxels": lambda x: points.voxelization(x[0], 0.5, [0, 0, 0, 200, 200, 2], 8, x.shape[1]),
        "scatter": lambda x: points.dynamic_scatter(x[0], x[0].astype(np.int32)),
        "nms": lambda x: points.nms3d(boxes(x[:, : x.shape[1] // 10] * 3), x[0, ::10, 2], 0.3),
    }
    return {
        **{name: (partial(time_network, make), *rest) for name, (make, *rest) in networks.items()},
        "nodes: ncnn": (time_ncnn, 1000, 10),
        **{
            f"points: {name}": (partial(time_points, call), 20000, 10)
            for name, call in clouds.items()
        },
    }


def main() -> None:
    """Print a table with a row for each case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    cases = make_cases()
    titles = "size", "work", "load", "first run", "later run", "command"
    print(f"{'':26}" + "".join(f"{title:>10}" for title in titles) + "   larger, ms")
    for name in parser.parse_args().cases or cases:
        timer, size, work = cases[name]
        small, large = np.array([timer(size), timer(10 * size)])
        ratios = "".join(f"{x:10.1f}" for x in large / small).replace("nan", "   ")
        times = " ".join(f"{1e3 * x:.1f}" for x in large if x > 0)
        print(
            f"{name:26}{size:10}{work:10}{ratios}   {times}",
            "!" * any(large / small > 2 * work),
            flush=True,
        )


if __name__ == "__main__":
    main()
