"""Build a PointNet++ classifier, run it as one model, and check it against plain NumPy.

The network is the single-scale one of Qi, Yi, Su and Guibas (2017), with batch norm folded in.
To need no download, its weights are random, but for the last layer, which is fitted here by least
squares to tell four solids apart.
"""

import itertools
import time

import numpy as np
from numpy.typing import NDArray

import lanner

Floats = NDArray[np.float32]
Layers = list[tuple[Floats, Floats]]

POINTS = 1024
# Centers, radius, neighbours and layer widths. The last level sees the whole cloud as one group.
LEVELS = [(512, 0.2, 32, [3, 64, 64, 128]), (128, 0.4, 64, [3 + 128, 128, 128, 256])]
WHOLE, HEAD = [3 + 256, 256, 512, 1024], [1024, 512, 256]
# Each solid's surface is where its function is 1.
SOLIDS = {
    "sphere": lambda x, y, z: np.sqrt(x * x + y * y + z * z),
    "cube": lambda x, y, z: np.maximum.reduce([x, y, z]),
    "cylinder": lambda x, y, z: np.maximum(np.hypot(x, y), z),
    "octahedron": lambda x, y, z: x + y + z,
}
random = np.random.default_rng(0)


def random_layers(widths: list[int]) -> Layers:
    """Return weights [outputs, inputs] and biases for layers of these widths."""
    return [
        (random.standard_normal((m, n), "f4") * (2 / n) ** 0.5, random.random(m, "f4") / 100)
        for n, m in itertools.pairwise(widths)
    ]


def random_solids(each: int) -> tuple[Floats, NDArray[np.int64]]:
    """Return clouds on the surfaces of slightly stretched solids, and their classes."""
    rays = random.standard_normal((len(SOLIDS), each, POINTS, 3), "f4")
    for group, solid in zip(rays, SOLIDS.values(), strict=True):
        group /= solid(*np.abs(np.moveaxis(group, 2, 0)))[..., None]
    clouds = rays.reshape(-1, POINTS, 3) * (
        1 + random.random((len(SOLIDS) * each, 1, 3), "f4") / 10
    )
    clouds /= np.linalg.norm(clouds, axis=2, keepdims=True).max(axis=1, keepdims=True)
    return clouds, np.repeat(np.arange(len(SOLIDS)), each)


def build(blocks: list[Layers], last: Floats) -> lanner.Model:
    """Return the network as one model, from clouds [B, N, 3] to scores."""
    builder = lanner.Builder()
    node = builder.node

    def perceptron(x: str, layers: Layers) -> str:
        for weights, biases in layers:
            x = node("Relu", node("Conv", x, weights[..., None, None], biases))
        return x

    xyz = builder.input("clouds", [None, None, 3])
    columns, features = node("Transpose", xyz, perm=[0, 2, 1]), None
    for (centers, radius, neighbours, _), layers in zip(LEVELS, blocks, strict=False):
        picks = node("ai.lanner.FurthestPointSampling", xyz, count=centers)
        picked = node("ai.lanner.GatherPoints", columns, picks)
        picked_xyz = node("Transpose", picked, perm=[0, 2, 1])
        near = node("ai.lanner.BallQuery", xyz, picked_xyz, count=neighbours, max_radius=radius)
        x = node(
            "Sub", node("ai.lanner.GatherPoints", columns, near), node("Unsqueeze", picked, [3])
        )
        if features:
            x = node("Concat", x, node("ai.lanner.GatherPoints", features, near), axis=1)
        features = node("ReduceMax", perceptron(x, layers), [3], keepdims=0)
        xyz, columns = picked_xyz, picked
    x = node("Unsqueeze", node("Concat", columns, features, axis=1), [3])
    x = perceptron(node("GlobalMaxPool", perceptron(x, blocks[-2])), blocks[-1])
    builder.output(node("MatMul", node("Flatten", x), last), "scores")
    return builder.finish()


def reference(xyz: Floats, blocks: list[Layers], last: Floats) -> Floats:
    """Return one cloud's scores by the definitions."""

    def perceptron(x: Floats, layers: Layers) -> Floats:
        for weights, biases in layers:
            x = np.maximum(x @ weights.T + biases, 0)
        return x

    features = xyz[:, :0]
    for (centers, radius, neighbours, _), layers in zip(LEVELS, blocks, strict=False):
        squared = ((xyz[:, None] - xyz) ** 2).sum(axis=2)
        picks, nearest = [0], squared[0]
        while len(picks) < centers:
            picks.append(int(nearest.argmax()))
            nearest = np.minimum(nearest, squared[picks[-1]])
        hits = [np.flatnonzero(row < np.float32(radius) ** 2) for row in squared[picks]]
        near = np.array([np.r_[hit, [hit[0]] * neighbours][:neighbours] for hit in hits])
        groups = np.concatenate([xyz[near] - xyz[picks, None], features[near]], axis=2)
        xyz, features = xyz[picks], perceptron(groups, layers).max(axis=1)
    whole = perceptron(np.hstack([xyz, features]), blocks[-2]).max(axis=0)
    return perceptron(whole, blocks[-1]) @ last


def main() -> None:
    """Fit the last layer, classify new clouds, and compare."""
    blocks = [random_layers(widths) for widths in [*(level[3] for level in LEVELS), WHOLE, HEAD]]
    clouds, classes = random_solids(6)
    features = build(blocks, np.eye(HEAD[-1], dtype="f4")).run({"clouds": clouds})["scores"]
    last = np.linalg.lstsq(features, np.eye(len(SOLIDS), dtype="f4")[classes], rcond=None)[0]

    model, (clouds, classes) = build(blocks, last), random_solids(1)
    model.run({"clouds": clouds})
    started = time.perf_counter()
    scores = model.run({"clouds": clouds})["scores"]
    print(f"{len(clouds)} clouds in {1e3 * (time.perf_counter() - started):.1f} ms")
    for found, truth in zip(scores.argmax(axis=1), classes, strict=True):
        print(f"{list(SOLIDS)[truth]}: {list(SOLIDS)[found]}")
    expected = [reference(cloud, blocks, last) for cloud in clouds]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    print(f"The scores are within {np.abs(scores - expected).max():.0e} of NumPy's.")


if __name__ == "__main__":
    main()
