"""Time single ONNX operators beside ONNX Runtime, on one thread.

PYTHONPATH=build/python:tests/python python bench/operators.py [NAME...]
"""

import sys
import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np
import onnxruntime

import lanner
from onnx_cases import Case, Fed, one
from support import assert_close, noise


def cases() -> Iterator[Case]:
    """Yield operators that have no tuned kernel, at sizes that real models give them."""
    image, logits = noise(1, 64, 64, 64), noise(8, 50_000)
    places = np.random.default_rng(0).integers(0, 64, image.shape)
    corners = np.abs(noise(5000, 2)) * 20
    boxes = np.concatenate([corners, corners + 4 + np.abs(noise(5000, 2, seed=1)) * 8], axis=1)
    yield one("ArgMax", 13, logits, axis=1)
    yield one("ArgMax", 13, noise(1, 21, 128, 128), axis=1)
    yield one("TopK", 11, logits, [50], results=2)
    yield one("CumSum", 14, logits, 1)
    yield one("NonZero", 13, image > 1)
    yield one("Unique", 11, places[0, :8], results=4)
    yield one("GatherElements", 13, image, Fed(places), axis=1)
    yield one("GatherND", 13, image[0], Fed(places.reshape(-1, 2)[:4096]))
    yield one("ScatterElements", 16, image, Fed(places), Fed(image), axis=1, reduction="add")
    yield one("ScatterND", 16, image[0], Fed(np.arange(32)[:, None]), Fed(image[0, :32]))
    yield one("GridSample", 16, image, Fed(noise(1, 64, 64, 2) / 2))
    regions = Fed(boxes[:100]), Fed(np.zeros(100, np.int64))
    yield one("RoiAlign", 16, image, *regions, output_height=7, output_width=7, sampling_ratio=2)
    yield one("DeformConv", 19, image, noise(64, 64, 3, 3), Fed(noise(1, 18, 62, 62)))
    yield one("NonMaxSuppression", 11, boxes[None], Fed(noise(1, 4, 5000)), [100], [0.5], [0.0])
    yield one("Col2Im", 18, noise(1, 64 * 9, 62 * 62), [64, 64], [3, 3])
    yield one("MaxPool", 12, image, results=2, kernel_shape=[2, 2], strides=[2, 2])
    yield one("STFT", 17, noise(1, 16000, 1), 160, noise(400))
    yield one("DFT", 17, noise(100, 512, 1))
    yield one("Einsum", 12, noise(8, 128, 64), Fed(noise(8, 128, 64)), equation="hqd,hkd->hqk")
    yield one("Trilu", 14, image)
    yield one("OneHot", 11, places[0, 0], 256, [0.0, 1.0])


def main(names: list[str]) -> None:
    """Print each operator's best times."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print(f"{'operator':20} {'Lanner, ms':>12} {'ONNX Runtime':>13} {'speed':>7}")
    for case in cases():
        name = case.name.partition("-")[0]
        if names and name not in names:
            continue
        ours = partial(lanner.load(case.model, threads=1).run, case.inputs)
        theirs = partial(onnxruntime.InferenceSession(case.model, options).run, None, case.inputs)
        for found, expected in zip(ours().values(), theirs(), strict=True):
            assert_close(found, expected, 1e-3)
        mine, peer = (1e3 * min(timeit.repeat(run, number=1, repeat=7)) for run in (ours, theirs))
        print(f"{name:20} {mine:12.3f} {peer:13.3f} {peer / mine:6.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
