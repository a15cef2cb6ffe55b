"""Time what each way of calling Lanner adds.

    python bench/interfaces.py mobilenet_v2.onnx

Prints the cost of a call on a model that does next to nothing, beside ONNX Runtime's, then the
given model's time through each Python interface, then the command's picture pipeline beside
Pillow's. The candidates take turns, and each figure is a median.
"""

import argparse
import importlib.util
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from PIL import Image

import lanner

COMMAND = Path(__file__).resolve().parents[1] / "build/lanner"
THREADS = 2


def one_node(operator: str, shape: list[int]) -> bytes:
    """Return a model of one operator, from "x" to "y"."""
    graph = helper.make_graph(
        [helper.make_node(operator, ["x"], ["y"])],
        operator,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def compare(title: str, calls: dict[str, Callable[[], object]], rounds: int, number: int) -> None:
    """Print each call's time, and its ratio to the first's."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=number) / number)
    print(title)
    first = next(iter(times.values()))
    for name, seconds in times.items():
        ratio = statistics.median(a / b for a, b in zip(seconds, first, strict=True))
        print(f"  {name:32}{1e6 * statistics.median(seconds):12.2f} us{ratio:8.3f}x")


def time_calls() -> None:
    """Time a ReLU of 16 numbers."""
    contents, feed = one_node("Relu", [1, 16]), {"x": np.ones((1, 16), np.float32)}
    model, ours = lanner.load(contents), lanner.InferenceSession(contents)
    theirs = onnxruntime.InferenceSession(contents)
    calls = {
        "onnxruntime.InferenceSession.run": lambda: theirs.run(None, feed),
        "lanner.Model.run": lambda: model.run(feed),
        "lanner.InferenceSession.run": lambda: ours.run(None, feed),
    }
    compare("A call that does next to nothing", calls, rounds=30, number=2000)


def time_layers(path: Path) -> None:
    """Time one model through each layer. They share it, so that only the layers differ."""
    session = lanner.InferenceSession(path, lanner.SessionOptions(intra_op_num_threads=THREADS))
    model = session._model
    feed = {x.name: np.ones([size or 1 for size in x.shape or ()], x.dtype) for x in model.inputs}
    calls = {
        "lanner.Model.run": lambda: model.run(feed),
        "lanner.InferenceSession.run": lambda: session.run(None, feed),
    }
    if importlib.util.find_spec("ray"):
        predictor = lanner.ray.Predictor(model)
        calls["lanner.ray.Predictor"] = lambda: predictor(feed)
    compare(path.name, calls, rounds=300, number=1)


def time_pictures(width: int, height: int, count: int) -> None:
    """Time decoding, resizing and normalising JPEG files, with a model that costs nothing."""
    coarse = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        model, photo = Path(folder, "mean.onnx"), Path(folder, "photo.jpg")
        model.write_bytes(one_node("GlobalAveragePool", [1, 3, 224, 224]))
        Image.fromarray(coarse).resize((width, height)).save(photo, quality=90)
        wide = 256 * width // height

        def with_pillow() -> None:
            for _ in range(count):
                resized = Image.open(photo).resize((wide, 256), Image.Resampling.BILINEAR)
                middle = resized.crop((wide // 2 - 112, 16, wide // 2 + 112, 240))
                (np.asarray(middle, np.float32) - 114) / 58

        def with_lanner(threads: int) -> None:
            words = [COMMAND, "classify", f"--threads={threads}", model, *[photo] * count]
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)

        calls = {
            "Pillow, 1 thread": with_pillow,
            "lanner classify, 1 thread": lambda: with_lanner(1),
            f"lanner classify, {THREADS} threads": lambda: with_lanner(THREADS),
        }
        compare(f"{count} photos of {width} x {height}", calls, rounds=3, number=1)


def main() -> None:
    """Run each comparison."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    path = parser.parse_args().model
    time_calls()
    time_layers(path)
    time_pictures(640, 480, 100)
    time_pictures(4000, 3000, 4)


if __name__ == "__main__":
    main()
