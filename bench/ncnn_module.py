"""Time lanner.ncnn beside lanner.load, and its work on pictures beside ncnn's.

python bench/ncnn_module.py MODEL.param...

Each model needs its .bin beside it, and gets an input of its declared size.
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import ncnn
import numpy as np

import lanner
import lanner.ncnn

Job = Callable[[], object]


def race(jobs: tuple[Job, Job], seconds: float, rest: float = 0) -> list[float]:
    """Run two jobs in turn, and return the median milliseconds of each.

    With a `rest`, each has several calls in a row, once the other's threads have stopped spinning.
    """
    times: tuple[list[float], ...] = ([], [])
    while len(times[0]) < 9 or sum(times[0]) + sum(times[1]) < seconds:
        for job, taken in zip(jobs, times, strict=True):
            if rest:
                time.sleep(rest)
            taken += timeit.repeat(job, number=1, repeat=200 if rest else 1)
    return [1e3 * statistics.median(taken) for taken in times]


def time_model(path: Path, threads: int) -> None:
    """Print what an extractor adds to a run."""
    model, net = lanner.load(path, threads=threads), lanner.ncnn.Net()
    net.opt.num_threads = threads
    if net.load_param(path) or net.load_model(path.with_suffix(".bin")):
        raise SystemExit(1)
    name, shape = model.inputs[0].name, model.inputs[0].shape
    batch = np.random.default_rng(0).random(shape or (1, 3, 352, 352), np.float32)
    image, outputs = lanner.ncnn.Mat(batch[0]), net.output_names()

    def extract() -> None:
        with net.create_extractor() as extractor:
            extractor.input(name, image)
            for output in outputs:
                extractor.extract(output)

    jobs = partial(model.run, {name: batch}), extract
    race(jobs, 0)
    direct, layered = race(jobs, 1)
    print(f"{path.stem:<40}{direct:9.3f} ms{layered:9.3f} ms{100 * (layered / direct - 1):+8.1f}%")


def picture_jobs(module: ModuleType) -> dict[str, Job]:
    """Return the usual steps from a picture to an input."""
    mat, kinds = module.Mat, module.Mat.PixelType
    jobs: dict[str, Job] = {}
    for name, channels in [("BGR2RGB", 3), ("RGBA2RGB", 4), ("GRAY", 1), ("BGR2GRAY", 3)]:
        kind = getattr(kinds, f"PIXEL_{name}")
        for w, h, side in [(224, 224, 0), (640, 480, 224), (1920, 1080, 640), (320, 240, 640)]:
            pixels = np.random.default_rng(0).integers(0, 256, (h, w, channels), np.uint8)
            label = f"{name} {w}x{h}" + (f" to {side}x{side}" if side else "")
            convert = mat.from_pixels_resize if side else mat.from_pixels
            jobs[label] = partial(convert, pixels, kind, w, h, *([side, side] if side else []))
    for side in (224, 640):
        image = mat(side, side, 3)
        image.fill(1.0)
        jobs[f"mean and norm {side}x{side}"] = partial(
            image.substract_mean_normalize, [1, 2, 3], [1, 1, 1]
        )
        jobs[f"border {side}x{side}"] = partial(
            module.copy_make_border, image, 8, 8, 4, 4, 0, 114.0
        )
    return jobs


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{'':<40}{'lanner.load':>12}{'lanner.ncnn':>12}")
    for path in arguments.models:
        time_model(path, arguments.threads)
    print(f"\n{'':<40}{'ncnn':>12}{'lanner.ncnn':>12}")
    theirs, ours = picture_jobs(ncnn), picture_jobs(lanner.ncnn)
    for label in theirs:
        peer, own = race((theirs[label], ours[label]), 0.02, rest=0.02)
        print(f"{label:<40}{peer:9.3f} ms{own:9.3f} ms{peer / own:8.2f}x")


if __name__ == "__main__":
    main()
