#!/usr/bin/env python3
"""Check and time Lanner beside ncnn on a GPU, both through Vulkan.

Each MODEL.param needs its .bin, and an .onnx twin that gives the input shape and the outputs.
Times are median milliseconds from an array in the host's memory to arrays in the host's memory.
"Load" runs from opening the GPU to the first result, in a new process, after an earlier process
has filled the caches on disk. With fp16, both engines store halves and add in floats. A ratio is
ncnn's time over Lanner's, and counts only if both engines agree with Lanner on the CPU.
"""

from __future__ import annotations

import argparse
import logging
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
from engines import relative_error
from numpy.typing import NDArray

import lanner

Arrays = list[NDArray[np.float32]]
Run = Callable[[], Arrays]

MAX_RELATIVE_ERROR = {"fp32": 2e-4, "fp16": 0.05}
FEWEST_RUNS = 3


@dataclass(frozen=True)
class Job:
    """What both engines are asked to do."""

    path: Path
    name: str
    array: NDArray[np.float32]
    outputs: list[str]
    precision: str
    gpu: int
    seconds: float


@dataclass(frozen=True)
class Result:
    """An engine's outputs, and its times in milliseconds."""

    outputs: Arrays
    load: float
    run: float


def load_lanner(job: Job) -> lanner.Model:
    """Load the model onto the GPU."""
    logging.getLogger("lanner").addHandler(logging.NullHandler())
    device = f"vulkan:{job.gpu}"
    return lanner.load(job.path, device=device, precision=job.precision, outputs=job.outputs)


def open_lanner(job: Job) -> Run:
    """Return a function that runs the job in Lanner."""
    model = load_lanner(job)
    return lambda: list(model.run({job.name: job.array}).values())


def open_ncnn(job: Job) -> Run:
    """Return a function that runs the job in ncnn."""
    import ncnn

    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = job.precision == "fp16"
    net.opt.use_fp16_arithmetic = False
    # The two engines number the devices differently.
    wanted = lanner.devices()[job.gpu].name if ncnn.get_gpu_count() > 1 else None
    names = [ncnn.get_gpu_info(i).device_name() for i in range(ncnn.get_gpu_count())]
    net.set_vulkan_device(names.index(wanted) if wanted else 0)
    if net.load_param(str(job.path)) or net.load_model(str(job.path.with_suffix(".bin"))):
        raise RuntimeError("ncnn could not load the model")
    mat = ncnn.Mat(job.array, batch_index=0).clone()

    def run() -> Arrays:
        with net.create_extractor() as extractor:
            extractor.input(job.name, mat)
            results = [extractor.extract(name)[1] for name in job.outputs]
            return [result.numpy(batch_index=0).copy() for result in results]

    return run


def measure(opener: Callable[[Job], Run], job: Job) -> Result:
    """Load, and then time runs for `job.seconds`, if that is not zero."""
    import ncnn  # noqa: F401 (so that importing it is not timed)

    start = time.perf_counter()
    run = opener(job)
    outputs = run()
    load = time.perf_counter() - start
    samples: list[float] = []
    while job.seconds and (sum(samples) < job.seconds or len(samples) < FEWEST_RUNS):
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    return Result(outputs, load * 1e3, statistics.median(samples or [0]) * 1e3)


def measure_apart(opener: Callable[[Job], Run], job: Job) -> Result | None:
    """Measure in a new process, and return None if the engine fails."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(measure, opener, job).result()
        except (BrokenProcessPool, RuntimeError, lanner.Error) as failure:
            print(f"{job.path.stem}: {opener.__name__}: {failure}")
            return None


def count_commands(job: Job) -> list[str]:
    """Return the dispatches and the barriers in Lanner's plan, which it logs."""
    logger, records = logging.getLogger("lanner"), BufferingHandler(1000)
    logger.setLevel(logging.INFO)
    logger.addHandler(records)
    load_lanner(job).describe({job.name: job.array.shape})
    logger.removeHandler(records)
    log = " ".join(record.getMessage() for record in records.buffer)
    return list(re.findall(r"(\d+) dispatches, (\d+) barriers", log)[-1])


def race(job: Job, warm: bool) -> list[Result]:
    """Return ncnn's result and Lanner's, less any that is wrong."""
    on_cpu = lanner.load(job.path, outputs=job.outputs).run({job.name: job.array})
    results = []
    for opener in (open_ncnn, open_lanner):
        if not warm:
            measure_apart(opener, replace(job, seconds=0))
        if result := measure_apart(opener, job):
            error = relative_error(result.outputs, list(on_cpu.values()))
            if error <= MAX_RELATIVE_ERROR[job.precision]:
                results.append(result)
            else:
                print(f"{job.path.stem}: {opener.__name__}: differs from the CPU by {error:.2g}")
    return results


def describe(path: Path, options: argparse.Namespace) -> Job:
    """Make the job for a model, with noise for its input."""
    twin = lanner.load(path.with_suffix(".onnx"))
    (first,) = twin.inputs
    shape = (options.batch, *first.shape[1:])
    array = np.random.default_rng(0).standard_normal(shape, np.float32)
    outputs = [output.name for output in twin.outputs]
    return Job(path, first.name, array, outputs, options.precision, options.gpu, options.seconds)


def main() -> None:
    """Race the models that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.param")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--precision", choices=MAX_RELATIVE_ERROR, default="fp32")
    parser.add_argument("--gpu", type=int, default=0, help="the N of vulkan:N")
    parser.add_argument("--seconds", type=float, default=1, help="of runs, for each engine")
    parser.add_argument("--warm", action="store_true", help="the caches on disk are filled already")
    options = parser.parse_args()

    row = "{:20}{:>11}{:>10}" + "{:>12}" * 6
    print(f"{lanner.devices()[options.gpu].name}, {options.precision}, batch {options.batch}")
    headings = "ncnn", "lanner", "ratio", "ncnn load", "lanner load", "ratio"
    print(row.format("model", "dispatches", "barriers", *headings))
    ratios = []
    for path in options.models:
        job = describe(path, options)
        cells = ["-"] * 6
        if len(results := race(job, options.warm)) == 2 and job.seconds:
            theirs, ours = results
            ratios.append((theirs.run / ours.run, theirs.load / ours.load))
            figures = theirs.run, ours.run, ratios[-1][0], theirs.load, ours.load, ratios[-1][1]
            cells = [f"{figure:.2f}" for figure in figures]
        print(row.format(path.stem, *count_commands(job), *cells), flush=True)
    if ratios:
        run, load = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
        print(f"geometric mean of {len(ratios)} models: {run:.2f}x to run, {load:.2f}x to load")


if __name__ == "__main__":
    main()
