#!/usr/bin/env python3
"""Check and time Lanner beside ncnn, ONNX Runtime and OpenVINO, in one run.

    python bench/race.py --threads 2 build/zoo/*.onnx

ncnn joins where a .param stands beside the .onnx, as bench/zoo.py leaves them. Lanner then runs
both files and is charged the slower. Times are median milliseconds through each engine's Python
API. A ratio is a peer's time over Lanner's, and a wrong result stops the race.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import re
import statistics
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from engines import OPENERS, Arrays, Feeds, Run, Setup, open_onnxruntime, relative_error, take_turns

PEERS = ("ncnn", "onnxruntime", "openvino")
MAX_RELATIVE_ERROR = {"fp32": 2e-4, "bf16": 0.15, "int8": 0.25}
Figures = dict[str, float]


@dataclass(frozen=True)
class Call:
    """One call of a model, in a form that can be sent to another process."""

    feeds: Feeds

    def __call__(self, run: Run) -> Arrays:
        """Make the call."""
        return run(self.feeds)


def read_model(path: Path, batch: int) -> tuple[Call, list[str]]:
    """Return a call with random inputs, and the names of the outputs."""
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    rng, feeds = np.random.default_rng(0), {}
    for value in (v for v in graph.input if v.name not in weights):
        sizes = [axis.dim_value or 1 for axis in value.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        feeds[value.name] = rng.standard_normal([sizes[0] * batch, *sizes[1:]]).astype(dtype)
    return Call(feeds), [value.name for value in graph.output]


def with_batch(path: Path, batch: int, folder: Path) -> Path:
    """Write the model again for a batch, since the peers take only the declared one."""
    model = onnx.load(path)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    onnx.save(model, folder / path.name)
    for sibling in (path.with_suffix(".param"), path.with_suffix(".bin")):
        (folder / sibling.name).symlink_to(sibling.resolve())
    return folder / path.name


def engines_for(path: Path) -> list[str]:
    """Return the engines that have a file of this model."""
    engines = ["onnxruntime", "openvino", "lanner"]
    return ["ncnn", *engines, "lanner.param"] if path.with_suffix(".param").exists() else engines


def by_product(figures: Figures) -> Figures:
    """Give Lanner the worse of its two files, and OpenVINO the better of its two modes."""
    merged = {engine: figure for engine, figure in figures.items() if "." not in engine}
    merged["lanner"] = max(merged["lanner"], figures.get("lanner.param", 0))
    if "openvino.streams" in figures:
        merged["openvino"] = min(merged["openvino"], figures["openvino.streams"])
    return merged


def race(setup: Setup, call: Call, batch: int, rounds: int) -> Figures:
    """Return the milliseconds of a run, after checking Lanner's results."""
    engines = engines_for(setup.path) + ["openvino.streams"] * (batch > 1)
    with tempfile.TemporaryDirectory() as folder:
        if batch > 1:
            setup = replace(setup, path=with_batch(setup.path, batch, Path(folder)))
        times, results = take_turns(engines, setup, call, rounds)
        is_int8 = "int8" in setup.path.stem
        if is_int8:  # ONNX Runtime's fused integer kernels saturate on some CPUs.
            results["onnxruntime"] = call(open_onnxruntime(setup, as_written=True))
    # ncnn's bf16 kernels are wrong on some networks, and crash on others.
    home = "ncnn" if setup.precision == "fp32" else "onnxruntime"
    for ours, theirs in (("lanner", "onnxruntime"), ("lanner.param", home)):
        error = relative_error(results[ours], results[theirs]) if ours in engines else 0
        if error > MAX_RELATIVE_ERROR["int8" if is_int8 else setup.precision]:
            raise SystemExit(f"{setup.path.stem}: {ours} differs from {theirs} by {error:.1e}")
    return by_product(times)


def process_megabytes(field: str) -> float:
    """Return a line of this process's status."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def start_once(engine: str, setup: Setup, call: Call) -> tuple[float, float]:
    """Return the milliseconds to the first result, and the megabytes by which the peak grew."""
    importlib.import_module(engine.partition(".")[0])
    Path("/proc/self/clear_refs").write_text("5")
    resident, start = process_megabytes("VmRSS"), time.perf_counter()
    run = OPENERS[engine](setup)
    call(run)
    return (time.perf_counter() - start) * 1e3, process_megabytes("VmHWM") - resident


def race_start(setup: Setup, call: Call, rounds: int) -> tuple[Figures, Figures]:
    """Return the medians of `start_once`, each time in a new process."""
    samples: dict[str, list[tuple[float, float]]] = {e: [] for e in engines_for(setup.path)}
    for _ in range(rounds):
        for engine, found in samples.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                found.append(pool.apply(start_once, (engine, setup, call)))
    times, peaks = (
        {e: statistics.median(x[i] for x in samples[e]) for e in samples} for i in (0, 1)
    )
    return by_product(times), by_product(peaks)


def ratio(figures: Figures, peers: tuple[str, ...] = PEERS) -> float:
    """Return the best of these peers' figures over Lanner's."""
    return min(figures[peer] for peer in peers if peer in figures) / figures["lanner"]


def print_row(name: str, figures: Figures) -> None:
    """Print a row of a Markdown table."""
    cells = [f"{figures[e]:.3g}" if e in figures else "-" for e in (*PEERS, "lanner")]
    cells = [f"{float(cell):.0f}" if "e" in cell else cell for cell in cells]
    print(f"| {name} | {' | '.join(cells)} | {ratio(figures):.2f} |", flush=True)


def draw_chart(table: dict[str, Figures], title: str, path: Path) -> None:
    """Draw each peer's time as a multiple of Lanner's."""
    from matplotlib.figure import Figure

    names = sorted(table, key=lambda name: ratio(table[name]))
    figure = Figure(figsize=(7.5, 1.2 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    for peer, label, marker in zip(PEERS, ("ncnn", "ONNX Runtime", "OpenVINO"), "os^", strict=True):
        ratios = [table[name].get(peer, np.nan) / table[name]["lanner"] for name in names]
        axes.plot(ratios, names, marker, label=label)
    axes.axvline(1, color="black", label="Lanner")
    axes.set(title=title, xlabel="Time, as a multiple of Lanner's", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    """Print a table with a row for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--start", action="store_true", help="time loading and the first run")
    parser.add_argument("--chart", type=Path, help="a picture to write")
    args = parser.parse_args()

    print("| Network | ncnn | ONNX Runtime | OpenVINO | Lanner | Best peer / Lanner |")
    print("|---" + "|--:" * 5 + "|")
    table = {}
    for path in args.models:
        call, outputs = read_model(path, args.batch)
        setup = Setup(path, args.threads, args.precision, outputs)
        if args.start:
            table[path.stem], peaks = race_start(setup, call, args.rounds)
            print_row(f"{path.stem}, peak MB", peaks)
        else:
            table[path.stem] = race(setup, call, args.batch, args.rounds)
        print_row(path.stem + ", ms" * args.start, table[path.stem])
    for peers in (*((peer,) for peer in PEERS), PEERS):
        if ratios := [ratio(row, peers) for row in table.values() if set(peers) & set(row)]:
            name = peers[0] if len(peers) == 1 else "the best peer"
            mean = statistics.geometric_mean(ratios)
            print(f"Over {name}: {mean:.2f}x as a geometric mean, {min(ratios):.2f}x at worst")
    if args.chart:
        draw_chart(table, f"{args.precision}, {args.threads} threads", args.chart)


if __name__ == "__main__":
    main()
