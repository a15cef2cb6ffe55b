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
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from engines import Feeds, Run, Setup, open_lanner, open_onnxruntime, relative_error
from families import Family, make_families
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SIDES = (14, 120)
ROUNDS = 3
Case = TypeVar("Case")
# ONNX Runtime lacks the later versions of these.
NOT_AFTER_21 = (
    "GlobalLpPool",
    "MaxRoiPool",
    "Multinomial",
    "RandomNormalLike",
    "RandomUniformLike",
    "RoiAlign",
)


def save(family: Family, path: Path) -> Feeds:
    """Write the node as a model, and return its inputs."""
    operator, operands, attributes = family
    names = ["" if isinstance(x, str) else f"x{i}" for i, x in enumerate(operands)]
    named = list(zip(names, operands, strict=True))
    feeds = {name: x.copy() for name, x in named if isinstance(x, np.ndarray)}
    attributes = dict(attributes)
    outputs = [f"y{i}" for i in range(attributes.pop("outputs", 1))]
    domain, _, operator = operator.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, domain=domain, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x[0]), n) for n, x in named if isinstance(x, list)],
    )
    version = 21 if operator in NOT_AFTER_21 else 24
    opsets = [helper.make_opsetid("", version), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=11), path)
    return feeds


def seconds(run: Run, feeds: Feeds) -> float:
    """Return the time of a call."""
    start = time.perf_counter()
    samples: list[float] = []
    while time.perf_counter() - start < 0.03 or len(samples) < 5:
        samples.append(timeit.timeit(functools.partial(run, feeds), number=1))
    return float(np.median(samples))


def agree(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Return whether two results are the same, but for rounding."""
    a, b = found.astype(np.float64), expected.astype(np.float64)
    if found.dtype == np.uint8:
        return bool(np.abs(a - b).max() <= 1)
    return np.array_equal(a, b) or relative_error([a], [b]) < 2e-4


def compare(family: Family, threads: int) -> float:
    """Return ONNX Runtime's time over Lanner's, after checking that they agree."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        setup = Setup(Path(file.name), threads)
        feeds = save(family, setup.path)
        # Each is closed before the other runs, so that its threads are gone.
        engines = (open_onnxruntime, open_lanner)
        rounds = [[seconds(engine(setup), feeds) for engine in engines] for _ in range(ROUNDS)]
        results = [engine(setup)(feeds) for engine in (open_lanner, open_onnxruntime)]
    if not family[0].startswith(("Random", "Multinomial")) and not all(map(agree, *results)):
        raise SystemExit(f"{family[0]}: Lanner differs from ONNX Runtime")
    theirs, ours = np.median(rounds, axis=0)
    return float(theirs / ours)


def report(
    sizes: list[dict[str, Case]], ratio: Callable[[Case, int], float], about: str | None
) -> None:
    """Print a row for each family that the command line names, or for all, and then a summary."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--threads", type=int, default=2)
    args, rows = parser.parse_args(), {}
    print(f"{'':26}{'small':>8}{'large':>8}")
    for name in args.families or sizes[0]:
        rows[name] = [ratio(size[name], args.threads) for size in sizes]
        print(f"{name:26}" + "".join(f"{x:8.2f}" for x in rows[name]), flush=True)
    means = np.exp(np.log(list(rows.values())).mean(axis=0))
    print(f"{'geometric mean':26}" + "".join(f"{x:8.2f}" for x in means))
    print("under 0.8:", "; ".join(name for name, row in rows.items() if min(row) < 0.8) or "none")


if __name__ == "__main__":
    report([make_families(side) for side in SIDES], compare, __doc__)
