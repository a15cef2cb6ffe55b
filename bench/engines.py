"""Open one model in Lanner or a peer, and time several engines in turns.

Each engine has a process of its own, which is suspended while another is timed, so that no
spinning thread pool disturbs its rivals.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Arrays = list[NDArray[Any]]
Run = Callable[[Feeds], Arrays]

ROUND_SECONDS = 0.1


@dataclass(frozen=True)
class Setup:
    """A model and how to run it. Engines that read ncnn files find them beside the ONNX file."""

    path: Path
    threads: int
    precision: str = "fp32"
    outputs: list[str] | None = None


def open_lanner(setup: Setup, suffix: str = ".onnx") -> Run:
    """Load the file with this suffix in Lanner."""
    import lanner

    model = lanner.load(
        setup.path.with_suffix(suffix),
        threads=setup.threads,
        precision=setup.precision,
        outputs=setup.outputs,
    )
    return lambda feeds: list(model.run(feeds).values())


def open_ncnn(setup: Setup) -> Run:
    """Load the model in ncnn, which takes a batch one item at a time."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = setup.threads, False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = setup.precision == "bf16"
    param, weights = (str(setup.path.with_suffix(suffix)) for suffix in (".param", ".bin"))
    if net.load_param(param) or net.load_model(weights):
        raise RuntimeError(f"ncnn cannot load {param}")

    def run_item(feeds: Feeds, index: int) -> Arrays:
        with net.create_extractor() as extractor:
            for name, batch in feeds.items():
                extractor.input(name, ncnn.Mat(batch[index]))
            return [np.array(extractor.extract(name)[1]) for name in setup.outputs or []]

    def run(feeds: Feeds) -> Arrays:
        items = [run_item(feeds, i) for i in range(len(next(iter(feeds.values()))))]
        return [np.stack(results) for results in zip(*items, strict=True)]

    return run


def open_onnxruntime(setup: Setup, *, as_written: bool = False) -> Run:
    """Load the model in ONNX Runtime; `as_written` turns its rewrites off."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = setup.threads, 3
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(setup.path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: list(session.run(setup.outputs, feeds))


def compile_openvino(setup: Setup, hint: str, model: Any = None) -> Any:
    """Compile the model, or one that was already read, for latency or throughput."""
    import openvino

    config = {
        "PERFORMANCE_HINT": hint,
        "INFERENCE_NUM_THREADS": setup.threads,
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[setup.precision],
    }
    return openvino.Core().compile_model(model or setup.path, "CPU", config)


def open_openvino(setup: Setup) -> Run:
    """Load the model in OpenVINO, tuned for latency."""
    request = compile_openvino(setup, "LATENCY").create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).values())


def open_openvino_streams(setup: Setup) -> Run:
    """Load the model in OpenVINO's throughput mode, which runs a batch's items side by side."""
    import openvino

    model = openvino.Core().read_model(setup.path)
    model.reshape({x: [1, *list(x.partial_shape)[1:]] for x in model.inputs})
    queue = openvino.AsyncInferQueue(compile_openvino(setup, "THROUGHPUT", model))
    done: dict[int, Arrays] = {}
    queue.set_callback(lambda request, i: done.update({i: list(request.results.values())}))

    def run(feeds: Feeds) -> Arrays:
        count = len(next(iter(feeds.values())))
        for i in range(count):
            queue.start_async({name: x[i : i + 1] for name, x in feeds.items()}, i, True)
        queue.wait_all()
        return [np.concatenate(ys) for ys in zip(*(done[i] for i in range(count)), strict=True)]

    return run


OPENERS: dict[str, Callable[[Setup], Run]] = {
    "ncnn": open_ncnn,
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "openvino.streams": open_openvino_streams,
    "lanner": open_lanner,
    "lanner.param": lambda setup: open_lanner(setup, ".param"),
}


def serve(engine: str, setup: Setup, play: Callable[[Run], Arrays], pipe: Connection) -> None:
    """Send the results of `play`, and then its time in each round that is asked for."""
    run = OPENERS[engine](setup)
    pipe.send([np.array(y) for y in play(run)])
    while pipe.recv():
        play(run)
        samples: list[float] = []
        while sum(samples) < ROUND_SECONDS or len(samples) < 2:
            start = time.perf_counter()
            play(run)
            samples.append(time.perf_counter() - start)
        pipe.send(statistics.median(samples) * 1e3)


def take_turns(
    engines: Iterable[str], setup: Setup, play: Callable[[Run], Arrays], rounds: int
) -> tuple[dict[str, float], dict[str, Arrays]]:
    """Return the median milliseconds and the results of each engine that can run the model."""
    context = multiprocessing.get_context("spawn")
    workers, results = {}, {}
    try:
        for engine in engines:
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(engine, setup, play, theirs))
            process.start()
            theirs.close()
            try:
                results[engine] = ours.recv()
            except EOFError:
                continue
            assert process.pid
            os.kill(process.pid, signal.SIGSTOP)
            workers[engine] = (process.pid, ours)
        samples: dict[str, list[float]] = {engine: [] for engine in workers}
        for _ in range(rounds):
            for engine, (pid, pipe) in workers.items():
                os.kill(pid, signal.SIGCONT)
                pipe.send(True)
                samples[engine].append(pipe.recv())
                os.kill(pid, signal.SIGSTOP)
    finally:
        for pid, _ in workers.values():
            os.kill(pid, signal.SIGKILL)
    return {engine: statistics.median(times) for engine, times in samples.items()}, results


def norm(x: NDArray[Any]) -> Any:
    """Return the Euclidean norm without BLAS, whose threads would spin into the next timing."""
    return np.sqrt(np.square(x, dtype=np.float64).sum())


def relative_error(found: Arrays, expected: Arrays) -> float:
    """Return the largest relative error of any output, in the Euclidean norm."""
    errors = [
        norm(a.ravel() - b.ravel()) / norm(b) if a.size == b.size else np.inf
        for a, b in zip(found, expected, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=np.inf).max())
