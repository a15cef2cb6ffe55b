"""Small ONNX models, repeatable inputs, and comparison of results."""

import contextlib
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LANNER_BUILD", ROOT / "build")).resolve()

node = helper.make_node


def noise(*shape, seed=0, dtype=np.float32):
    """Normally distributed values that depend only on the arguments."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def declare(name, example):
    """An input like an array, or a float32 one of a shape in which a string is a free axis."""
    if isinstance(example, np.ndarray | np.generic):
        element = helper.np_dtype_to_tensor_dtype(example.dtype)
        return helper.make_tensor_value_info(name, element, example.shape)
    return helper.make_tensor_value_info(name, helper.TensorProto.FLOAT, example)


def onnx_model(nodes, inputs, constants=None, *, outputs=("y",), opset=17, domains=()):
    """The bytes of a model. `inputs` maps names to what declare() takes."""
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, example) for name, example in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def run_onnxruntime(model, inputs, *, optimized=True):
    """ONNX Runtime's outputs for a path or bytes, as Model.run() would give them."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_close(found, expected, tolerance=1e-4):
    """Same type and shape. Floats are within `tolerance` of the largest finite magnitude."""
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(found, expected)
        return
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def endless_loop():
    """The bytes of a model that adds 1 to "x", a float32 [1], for ever."""
    steps = [node("Identity", ["going"], ["still"]), node("Add", ["sum", "one"], ["more"])]
    examples = {"turn": np.int64(0), "going": np.True_, "sum": [1], "still": np.True_, "more": [1]}
    tensors = [declare(name, example) for name, example in examples.items()]
    body = helper.make_graph(steps, "body", tensors[:3], tensors[3:])
    loop = node("Loop", ["", "true", "x"], ["y"], body=body)
    return onnx_model([loop], {"x": [1]}, {"true": np.True_, "one": np.float32(1)})


@contextlib.contextmanager
def expect_ctrl_c_to_stop():
    # A shell starts its background jobs with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread needs the GIL, so this also shows that the call releases it.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        yield
    signal.signal(signal.SIGINT, inherited)


def command(*arguments, status=0, **options):
    """Run the lanner command, check its exit status, and return the finished process."""
    words = [BUILD / "lanner", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", check=False, **options)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


def code_blocks(page, language):
    """The examples on a page of the manual."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert found
    return found
