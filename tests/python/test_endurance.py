"""What a model must survive in a process that runs for months."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import lanner
from support import assert_close, node, noise, onnx_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

CONSTANTS = {"w": noise(16, 2, 3, 3), "table": noise(16, 64, 64)[None]}
NODES = [node("Conv", ["x", "w"], ["z"], pads=[1] * 4), node("Add", ["z", "table"], ["y"])]
ANY_SIZE = onnx_model(NODES, {"x": [1, 2, "h", "w"]}, CONSTANTS, outputs=["z"])
WITH_TABLE = onnx_model(NODES, {"x": [1, 2, 64, 64]}, CONSTANTS)


def in_fresh_process(function):
    """Memory and threads are measured where nothing else has run."""
    words = [sys.executable, __file__, function.__name__]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def growth_over(action, count):
    """Bytes gained from the end of the first fifth to the end."""
    for turn in range(count):
        if turn == count // 5:
            settled = resident_bytes()
        action(turn)
    return resident_bytes() - settled


def growth_over_runs():
    model, inputs = lanner.load(ANY_SIZE), {"x": noise(1, 2, 3, 3)}
    return growth_over(lambda _: model.run(inputs), 100_000)


def growth_over_shapes():
    model = lanner.load(ANY_SIZE, threads=1)
    shapes = [(1, 2, height, width) for height in range(100, 0, -1) for width in range(100, 0, -1)]
    return growth_over(lambda turn: model.run({"x": np.ones(shapes[turn], "f4")}), len(shapes))


def growth_over_loads_and_refusals():
    def load_and_fail(_):
        with pytest.raises(lanner.Error):
            lanner.load(WITH_TABLE[:-20])
        model = lanner.load(WITH_TABLE, threads=1)
        model.run({"x": np.ones((1, 2, 64, 64), "f4")})
        with pytest.raises(lanner.Error):
            model.run({"x": np.ones((1, 3, 64, 64), "f4")})

    return growth_over(load_and_fail, 1000)


@pytest.mark.parametrize(
    "growth", [growth_over_runs, growth_over_shapes, growth_over_loads_and_refusals]
)
def test_memory_is_flat(growth):
    assert in_fresh_process(growth) < 2**20


def large_results():
    """Return the bytes held while sizes change, and those left when the model has gone."""
    source = onnx_model([node("Add", ["x", "z"], ["y"])], {"x": ["h", 1], "z": [1, 4096]}, {})
    model, row = lanner.load(source, threads=1), np.zeros((1, 4096), "f4")

    def run(number, height=2100):
        return model.run({"x": np.full((height, 1), number, "f4"), "z": row})["y"]

    before, first = resident_bytes(), run(1)
    addresses = {run(number).ctypes.data for number in range(3)}
    held = [run(number) for number in range(10)]
    assert len(addresses) == 1
    assert all((y == number).all() for number, y in [(1, first), *enumerate(held)])
    del held, first
    for height in range(2101, 2111):
        run(0, height)
    changing, last = resident_bytes() - before, run(2)
    run(3)
    model = None
    assert (last == 2).all()
    del last
    return changing, resident_bytes() - before


def test_the_memory_of_large_results_is_reused_and_given_back():
    changing, left = in_fresh_process(large_results)
    block = 2100 * 4096 * 4
    assert changing < 1.5 * block
    assert left < 0.5 * block


def threads_on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return lanner.load(ANY_SIZE).describe().threads


def test_threads_follow_the_affinity_mask():
    assert in_fresh_process(threads_on_one_core) == 1


def status_of_a_forked_child():
    model, inputs = lanner.load(ANY_SIZE, threads=2), {"x": noise(1, 2, 256, 256)}
    expected = model.run(inputs)["z"]
    if not os.fork():
        signal.alarm(300)
        os._exit(not np.array_equal(model.run(inputs)["z"], expected))
    assert_close(model.run(inputs)["z"], expected, tolerance=0)
    return os.wait()[1]


def test_a_model_works_on_both_sides_of_a_fork():
    assert in_fresh_process(status_of_a_forked_child) == 0


def processor_seconds_while_idle():
    model = lanner.load(ANY_SIZE, threads=2)
    model.run({"x": noise(1, 2, 256, 256)})
    time.sleep(0.5)  # NumPy's own threads spin for a while after they start.
    before = time.process_time()
    time.sleep(0.5)
    return time.process_time() - before


def test_an_idle_model_uses_no_processor():
    assert in_fresh_process(processor_seconds_while_idle) < 0.01


def save_onnx(folder):
    (folder / "m.onnx").write_bytes(WITH_TABLE)
    return folder / "m.onnx"


def save_onnx_with_external_data(folder):
    onnx.save(onnx.load_from_string(WITH_TABLE), folder / "m.onnx", save_as_external_data=True)
    return folder / "m.onnx"


def save_ncnn(folder):
    layers = ["Input in 0 1 x", "Convolution conv 1 1 x z 0=16 1=3 4=1 6=288"]
    layers += ["MemoryData table 0 1 t 0=64 1=64 2=16", "BinaryOp add 2 1 z t y"]
    (folder / "m.param").write_text("\n".join(["7767517", "4 4", *layers]))
    (folder / "m.bin").write_bytes(bytes(4) + b"".join(c.tobytes() for c in CONSTANTS.values()))
    return folder / "m.param"


@pytest.mark.parametrize("save", [save_onnx, save_onnx_with_external_data, save_ncnn])
@pytest.mark.parametrize("reference", [False, True])
def test_files_may_be_overwritten_after_loading(tmp_path, save, reference):
    model = lanner.load(save(tmp_path), reference=reference)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    for file in tmp_path.iterdir():
        file.write_bytes(b"\xff" * file.stat().st_size)
    inputs = {"x": noise(2, 2, 64, 64)}
    assert_close(model.run(inputs)["y"], lanner.load(WITH_TABLE).run(inputs)["y"])
    assert model.inputs[0].name == "x"


def test_bytes_may_be_overwritten_after_loading():
    contents = bytearray(WITH_TABLE)
    model = lanner.load(contents)
    contents[:] = bytes(len(contents))
    inputs = {"x": noise(1, 2, 64, 64)}
    assert_close(model.run(inputs)["y"], lanner.load(WITH_TABLE).run(inputs)["y"])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
