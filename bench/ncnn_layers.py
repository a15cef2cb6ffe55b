#!/usr/bin/env python3
"""Time one layer of each family beside ncnn, through its module and lanner.ncnn.

    python bench/ncnn_layers.py [FAMILY...]

These are the layers that bench/operators.py has no twin for, or that ncnn spells in its own way.
Figures are ncnn's time over Lanner's, on a small and a large input.
"""

from __future__ import annotations

import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import ncnn
import numpy as np
from engines import Arrays, Feeds, Run
from families import RANDOM, below, noise
from operators import ROUNDS, SIDES, report, seconds

import lanner.ncnn

# A layer's type and parameters, its inputs, and its weights.
Layer = tuple[str, list[Any], bytes]


def bare(count: int) -> bytes:
    """Return a buffer of positive weights."""
    return (np.abs(noise(count)) + np.float32(0.1)).tobytes()


def tagged(count: int) -> bytes:
    """Return a layer's main weights."""
    return bytes(4) + (noise(count) / 16).tobytes()


def make_detections(side: int) -> dict[str, Layer]:
    """Return the last layers of detectors, on scores of which few are high."""
    count, grid = side * 80, side // 2
    corners = RANDOM.random((count, 2), np.float32) * np.float32(0.8)
    priors = np.stack([np.hstack([corners, corners + 0.2]).ravel(), np.full(count * 4, 0.1, "f")])
    scores = np.exp(noise(count, 21) + np.eye(21, dtype="f")[0] * 4)
    scores /= scores.sum(axis=1, keepdims=True)
    anchors, cells = "4=10.0,14.0,23.0,27.0,37.0,58.0", noise(75, grid, grid) - 2
    maps = [noise(18, grid, grid), noise(36, grid, grid) / 4, np.float32([grid * 16, grid * 16, 1])]
    return {
        "ssd": (
            "DetectionOutput 0=21 1=0.45 2=100 4=0.25",
            [noise(count * 4), scores.ravel(), priors],
            b"",
        ),
        "yolo": (f"YoloDetectionOutput 0=20 1=3 2=0.1 {anchors}", [cells], b""),
        "yolo v3": (
            f"Yolov3DetectionOutput 0=20 1=3 2=0.25 {anchors} 5=0.0,1.0,2.0 6=32.0,16.0",
            [cells],
            b"",
        ),
        "proposal": ("Proposal", maps, b""),
        "prior box": (
            "PriorBox -23300=1,30.0 -23302=1,2.0 9=-233 10=-233",
            [cells, noise(3, 30, 30)],
            b"",
        ),
    }


def make_layers(side: int) -> dict[str, Layer]:
    """Return a layer of each family, for images of this side."""
    image, rows, tokens = noise(48, side, side), noise(side * 8, 200), noise(side * 2, 128)
    region, heads = np.float32([1, 2, side - 3, side - 2]), noise(4, side * 2, 64)
    sums, cell = below(999, *image.shape, dtype=np.int32), tagged(512 * 128)
    plain = {
        "adaptive average": "Pooling 0=1 7=1 8=6",
        "adaptive max": "Pooling 0=0 7=1 8=6",
        "statistics": "StatisticsPooling 0=1",
        "reduction": "Reduction 0=2 1=0 -23303=1,0 5=1",
        "cumulative sum": "CumulativeSum 0=1",
        "lrn, within channel": "LRN 0=1 1=3",
        "mvn": "MVN 0=1",
        "softmax": "Softmax 0=1 1=1",
        "glu": "GLU 0=0",
        "bnll": "BNLL",
        "power": "Power 0=2.0 1=0.5 2=1.0",
        "threshold": "Threshold 0=0.3",
        "permute": "Permute 0=3",
        "pixel shuffle": "PixelShuffle 0=2",
        "reorg": "Reorg 0=2",
        "shuffle channel": "ShuffleChannel 0=2",
        "flip": "Flip -23300=1,2",
        "tile": "Tile 0=2 1=2",
        "crop": "Crop 0=1 1=1 3=-233 4=-233 5=-233",
        "padding": "Padding 0=2 1=2 2=2 3=2",
        "padding, replicate": "Padding 0=2 1=2 2=2 3=2 4=1",
        "nearest": "Interp 0=1 1=2.0 2=2.0",
        "bilinear": "Interp 0=2 1=0.6 2=0.6",
        "bicubic": "Interp 0=3 1=1.5 2=1.5",
        "unfold": "Unfold 1=3 4=1",
    }
    return {
        **{name: (layer, [image], b"") for name, layer in plain.items()},
        "eltwise": ("Eltwise 0=1 1=0.5,2.0", [image, image], b""),
        "atan2": ("BinaryOp 0=10", [image, noise(*image.shape)], b""),
        "copy to": ("CopyTo 0=1 1=1", [image, image[:, 2:, 2:]], b""),
        "fold": (f"Fold 1=3 4=1 20={side} 21={side}", [noise(144, side * side)], b""),
        "normalize": ("Normalize 0=0 3=48 4=1", [image], bare(48)),
        "group norm": ("GroupNorm 0=8 1=48", [image], bare(96)),
        "rms norm": ("RMSNorm 0=200", [rows], bare(200)),
        "inner product": (
            f"InnerProduct 0=64 2={image.size * 8}",
            [image[:6]],
            tagged(image.size * 8),
        ),
        "gemm": ("Gemm 3=1", [rows, rows[:50]], b""),
        "embed": (
            "Embed 0=200 1=900 3=180000",
            [below(900, side * 8, dtype=np.int32)],
            tagged(180000),
        ),
        "attention": (
            f"MultiHeadAttention 0=128 1=4 2={128 * 128}",
            [tokens],
            (tagged(128 * 128) + bare(128)) * 4,
        ),
        "sdpa": ("SDPA", [heads] * 3, b""),
        "rotary": ("RotaryEmbed", [heads, heads[0, :, :32], heads[1, :, :32]], b""),
        "lstm": (f"LSTM 0=128 1={512 * 128}", [tokens], cell + tagged(512) + cell),
        "spectrogram": ("Spectrogram 0=400 1=2 2=160", [noise(side * 200)], b""),
        "inverse spectrogram": ("InverseSpectrogram 0=256 1=1 2=64", [noise(129, side, 2)], b""),
        "deformable conv": (
            "DeformableConv2D 0=48 1=3 4=1 6=20736",
            [image, noise(18, side, side)],
            tagged(20736),
        ),
        "grid sample": ("GridSample", [image, noise(side, side, 2) / 2], b""),
        "roi pooling": ("ROIPooling 0=7 1=7", [image, region], b""),
        "roi align": ("ROIAlign 0=7 1=7", [image, region], b""),
        "roi by position": ("PSROIPooling 0=4 1=4 2=1.0 3=3", [image, region], b""),
        "quantize": ("Quantize 0=48", [image], bare(48)),
        "dequantize": ("Dequantize 0=48 1=48", [sums], bare(96)),
        "requantize": ("Requantize 0=48 1=48", [sums], bare(96)),
        **make_detections(side),
    }


def open_net(module: ModuleType, path: Path, blobs: list[Any], threads: int) -> Run:
    """Load the layer, and return a call that leaves its result in a Mat."""
    net = module.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise SystemExit(f"{module.__name__} cannot load {path.read_text()}")
    mats = [module.Mat(np.ascontiguousarray(blob)).clone() for blob in blobs]

    def run(_: Feeds) -> Arrays:
        with net.create_extractor() as extractor:
            for i, mat in enumerate(mats):
                extractor.input(f"x{i}", mat)
            status, result = extractor.extract("y")
        if status:
            raise SystemExit(f"{module.__name__} cannot run {path.read_text()}")
        return [result]

    return run


def time_alone(run: Run) -> float:
    """Return the time of a call, once the other module's threads have stopped spinning."""
    time.sleep(0.02)
    return seconds(run, {})


def compare(layer: Layer, threads: int) -> float:
    """Return ncnn's time over Lanner's."""
    line, blobs, weights = layer
    kind, _, parameters = line.partition(" ")
    names = [f"x{i}" for i in range(len(blobs))]
    lines = [
        "7767517",
        f"{len(names) + 1} {len(names) + 1}",
        *(f"Input {x} 0 1 {x}" for x in names),
    ]
    lines.append(f"{kind} layer {len(names)} 1 {' '.join(names)} y {parameters}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layer.param")
        path.write_text("\n".join(lines))
        path.with_suffix(".bin").write_bytes(weights)
        runs = [open_net(module, path, blobs, threads) for module in (ncnn, lanner.ncnn)]
    theirs, ours = np.median([list(map(time_alone, runs)) for _ in range(ROUNDS)], axis=0)
    return float(theirs / ours)


if __name__ == "__main__":
    report([make_layers(side) for side in SIDES], compare, __doc__)
