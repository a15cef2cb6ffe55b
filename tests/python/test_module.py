"""The Python module: arrays in and out, options, errors, pickling and interruption."""

import copy
import gc
import logging
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest

import lanner
from support import assert_close, endless_loop, expect_ctrl_c_to_stop, node, noise, onnx_model

WEIGHTS = noise(3, 4)
DENSE = onnx_model(
    [node("MatMul", ["x", "w"], ["product"], "dense"), node("Relu", ["product"], ["y"])],
    {"x": ["rows", 3]},
    {"w": WEIGHTS},
)
INNER_PRODUCT = b"7767517\n2 2\nInput in 0 1 x\nInnerProduct dense 1 1 x y 0=4 2=12\n"
TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES += ["float16", "float32", "float64", ml_dtypes.bfloat16]


def dense(x):
    return np.maximum(x @ WEIGHTS, 0)


def identity(example):
    return lanner.load(onnx_model([node("Identity", ["x"], ["y"])], {"x": example}))


@pytest.fixture
def model():
    return lanner.load(DENSE, threads=1)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "modèle.onnx").write_bytes(DENSE)
    return tmp_path / "modèle.onnx"


def test_a_model_describes_itself(model):
    assert model.inputs == [("x", np.float32, (None, 3), ("rows", None))]
    assert [(y.name, y.dtype, y.shape) for y in model.outputs] == [("y", np.float32, (None, 4))]
    assert model.properties["format"] == "onnx"
    assert model.operator_counts == {"MatMul": 1, "Relu": 1}
    summary = model.describe({"x": (5, 3)})
    assert (summary.multiply_adds, summary.threads, summary.partial) == (60, 1, False)
    assert model.describe().multiply_adds == 12


def test_a_profile_times_each_step(model):
    (step,) = (step for step in model.profile({"x": noise(50, 3)}) if step.kind == "MatMul")
    assert (step.name, step.multiply_adds, step.device) == ("dense", 600, "cpu")
    assert step.seconds > 0


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_goes_through(dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    model = identity(x)
    assert model.inputs[0].dtype == dtype
    for given in (x, x.copy(order="F"), x[()]):
        assert_close(model.run({"x": given})["y"], x, tolerance=0)


def test_arrays_are_read_as_numpy_shows_them(model):
    x = noise(6, 3)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    repeated = np.broadcast_to(x[0], x.shape)
    for given in (
        x[::-2],
        x.astype(">f4"),
        unaligned,
        repeated,
        memoryview(x),
        x.view(np.recarray),
    ):
        assert_close(model.run(MappingProxyType({"x": given}))["y"], dense(np.float32(given)))


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint8", "float16", "complex64", "U3"])
def test_an_array_of_another_type_is_refused(model, dtype):
    with pytest.raises(lanner.Error, match=r'"x".*float32.*' + str(np.dtype(dtype))):
        model.run({"x": np.ones((1, 3), dtype)})


def test_python_numbers_take_the_inputs_type_if_it_holds_them(model):
    assert_close(model.run({"x": [[1, 2, 0.1]]})["y"], dense(np.float32([[1, 2, 0.1]])))
    small = identity(np.zeros(2, np.uint8))
    assert_close(small.run({"x": [0, 255]})["y"], np.uint8([0, 255]))
    for lossy in ([0, 256], [-1, 0], [0.5, 1], [1, 2**70], [1, [2]]):
        with pytest.raises(lanner.Error, match='"x"'):
            small.run({"x": lossy})
    with pytest.raises(lanner.Error, match="float64"):
        model.run({"x": [[1e300, 0, 0]]})
    wide = identity(np.zeros(2, np.uint64))
    for mixed in ([1, 2**63 + 1], [1.0, 2**60 + 1]):
        assert wide.run({"x": mixed})["y"].tolist() == mixed
    for lossy in ([-1.0, 1], [float("nan"), 1], [float("inf"), 1]):
        with pytest.raises(lanner.Error, match='"x"'):
            wide.run({"x": lossy})


@pytest.mark.parametrize(
    ("inputs", "status", "cause"),
    [
        ({"z": noise(1, 3)}, "invalid_argument", '"z"'),
        ({"x\0": noise(1, 3)}, "invalid_argument", "x.x00"),
        ({7: noise(1, 3)}, "invalid_argument", "7"),
        ({}, "invalid_argument", '"x"'),
        ({"x": None}, "invalid_argument", "object"),
        (noise(1, 3), "invalid_argument", "dict"),
        ({"x": noise(1, 4)}, "invalid_shape", r"\[1, 4\]"),
        ({"x": noise(*[1] * 9)}, "limit_exceeded", "9"),
    ],
)
def test_a_bad_input_is_named_and_the_model_goes_on(model, inputs, status, cause):
    with pytest.raises(lanner.Error, match=cause) as caught:
        model.run(inputs)
    assert pickle.loads(pickle.dumps(caught.value)).status == status
    assert_close(model.run({"x": noise(2, 3)})["y"], dense(noise(2, 3)))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"threads": 2**40}, "threads"),
        ({"precision": "fp8"}, "fp8"),
        ({"precision": 16}, "16"),
        ({"device": "abacus"}, "abacus"),
        ({"outputs": ["nothing"]}, "nothing"),
        ({"outputs": [3]}, "3"),
        ({"shapes": {"z": [1]}}, '"z"'),
        ({"shapes": {"x": [1, -5]}}, "-5"),
        ({"shapes": [1, 3]}, "dict"),
        ({"memory_budget": -1}, "memory_budget"),
        ({"weights": b""}, "given as bytes"),
        ({"weights": 100}, "bytes of a .bin file, found 100"),
        ({"operators": [abs]}, "Operator"),
        ({"outputs": ["\ud800"]}, "name"),
        ({"calibration": 3}, "path"),
    ],
)
def test_a_bad_option_is_named(path, option, cause):
    with pytest.raises(lanner.Error, match=cause):
        lanner.load(path, **option)


def test_a_bad_model_is_named(tmp_path):
    cases = {
        "No such file": tmp_path / "absent.onnx",
        "folder": tmp_path,
        "empty": b"",
        "HTML": b"<!DOCTYPE html><html>",
        "ONNX": DENSE[: len(DENSE) // 2],
        "Dance": onnx_model([node("Dance", ["x"], ["y"])], {"x": [1]}),
        "None": None,
        "path": "a\0b",
    }
    for cause, source in cases.items():
        with pytest.raises(lanner.Error, match=cause):
            lanner.load(source)


def test_options_choose_inputs_outputs_and_shapes():
    x = noise(2, 3)
    both = lanner.load(DENSE, outputs=("y", "product"), reference=True).run({"x": x})
    assert list(both) == ["y", "product"]
    assert_close(both["product"], x @ WEIGHTS)
    tail = lanner.load(DENSE, inputs=["product"])
    assert_close(tail.run({"product": x @ WEIGHTS})["y"], dense(x))
    assert lanner.load(DENSE, shapes={"x": (2, None, 3)}).inputs[0].shape == (2, None, 3)
    with pytest.raises(lanner.Error, match="limit"):
        lanner.load(DENSE, memory_budget=1000).run({"x": noise(1000, 3)})


def test_outputs_are_the_callers_own(model):
    x = noise(2, 3)
    first, second = (model.run({"x": x})["y"] for _ in range(2))
    second[:] = -1
    del model
    gc.collect()
    assert_close(first, dense(x))
    assert not np.shares_memory(identity(x).run({"x": x})["y"], x)


def test_runs_keep_no_references(model):
    x = noise(2, 3)
    strided = x[::-1]
    before = [sys.getrefcount(kept) for kept in (x, strided, x.dtype, model)]
    for _ in range(100):
        model.run({"x": x})
        model.profile({"x": strided})
        with pytest.raises(lanner.Error):
            model.run({"x": x, "z": strided})
    gc.collect()
    assert [sys.getrefcount(kept) for kept in (x, strided, x.dtype, model)] == before


def test_threads_share_a_model(model):
    inputs = [noise(1 + seed % 9, 3, seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(lambda x: model.run({"x": x}), inputs), strict=True):
            assert_close(found["y"], dense(x))


def test_names_that_are_not_utf8_survive():
    model = lanner.load(DENSE.replace(b"\x01x", b"\x01\xff"))
    assert_close(model.run({model.inputs[0].name: noise(1, 3)})["y"], dense(noise(1, 3)))


def test_the_log_goes_to_the_logging_module(caplog):
    with caplog.at_level(logging.INFO, "lanner"):
        lanner.load(DENSE)
    assert any(r.name == "lanner" and "loaded" in r.message for r in caplog.records)


def test_ctrl_c_stops_an_endless_loop():
    model = lanner.load(endless_loop())
    with expect_ctrl_c_to_stop():
        model.run({"x": np.float32([0])})


def test_a_pickle_carries_the_model_and_its_options(path):
    wanted = ["product"]
    model = lanner.load(path, outputs=wanted, threads=1)
    wanted.clear()
    pickled = pickle.dumps(model)
    path.unlink()
    again = copy.deepcopy(pickle.loads(pickled))
    assert again.describe().threads == 1
    assert_close(again.run({"x": noise(2, 3)})["product"], noise(2, 3) @ WEIGHTS)


@pytest.mark.parametrize(
    "names", ["m.param m.bin", "m m.bin", "m.onnx m.bin", ".param .bin", "m.1.PARAM m.1.BIN"]
)
def test_a_pickle_carries_ncnn_weights(tmp_path, names):
    weights = bytes(4) + WEIGHTS.T.tobytes()
    param, binary = (tmp_path / name for name in names.split())
    param.write_bytes(INNER_PRODUCT)
    binary.write_bytes(weights)
    for model in (lanner.load(param), lanner.load(INNER_PRODUCT, weights=weights)):
        found = pickle.loads(pickle.dumps(model)).run({"x": noise(2, 3)})["y"]
        assert_close(found, noise(2, 3) @ WEIGHTS)


def test_a_pickle_finds_external_data(tmp_path, monkeypatch):
    external = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load_from_string(DENSE), tmp_path / "m.onnx", **external)
    monkeypatch.chdir(tmp_path)
    model = lanner.load("m.onnx")
    monkeypatch.chdir("/")
    assert_close(pickle.loads(pickle.dumps(model)).run({"x": noise(2, 3)})["y"], dense(noise(2, 3)))


def test_a_changed_file_is_not_pickled_in_the_models_place(path):
    model = lanner.load(path)
    path.write_bytes(DENSE + b" ")
    with pytest.raises(lanner.Error, match="changed"):
        pickle.dumps(model)


def test_submodules_are_attributes():
    assert lanner.points.__name__ == "lanner.points"
    assert not hasattr(lanner, "nothing")
