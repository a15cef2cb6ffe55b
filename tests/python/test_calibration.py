"""lanner.calibrate, its table, and the command."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import lanner
from graphs import Graph
from support import command, declare, endless_loop, expect_ctrl_c_to_stop, node, noise, onnx_model

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits"


def write_network(path, seed=0):
    g = Graph()
    x = g.Conv(g.input(1, 3, 8, 8), noise(16, 3, 3, 3, seed=seed), pads=[1] * 4)
    ones = np.ones(16, np.float32)
    x = g.Relu(g.BatchNormalization(x, -ones, ones, ones / 2, ones * 9))
    x = g.Flatten(g.Relu(g.Conv(x, g.weights(8, 16, 1, 1))))
    path.write_bytes(g.bytes(g.MatMul(x, g.weights(512, 10))))
    return path


SAMPLES = [noise(1, 3, 8, 8, seed=seed) for seed in range(1, 21)]
FEEDS = {"x0": noise(1, 3, 8, 8, seed=99)}


def run(model):
    return next(iter(model.run(FEEDS).values()))


@pytest.fixture
def files(tmp_path):
    path, table = write_network(tmp_path / "model.onnx"), tmp_path / "model.calibration"
    lanner.calibrate(path, SAMPLES, table, threads=1)
    return path, table


def test_a_calibrated_model_runs_in_int8_close_to_fp32(tmp_path):
    path, table, progress = write_network(tmp_path / "model.onnx"), tmp_path / "table", []
    found = lanner.calibrate(path, iter(SAMPLES), table, progress=lambda *n: progress.append(n))
    assert progress == [(done, 80) for done in range(1, 81)]
    assert [(0 < layer.error < 0.03, layer.is_int8) for layer in found.layers] == [(True, True)] * 3
    model, expected = lanner.load(path, precision="int8", calibration=table), run(lanner.load(path))
    assert 0 < np.linalg.norm(run(model) - expected) < 0.04 * np.linalg.norm(expected)
    assert 0 < found.error < 0.04
    steps = [step.kernel for step in model.profile(FEEDS) if step.kernel != "copy"]
    assert steps == ["quantize"] + ["int8 product"] * 3
    for same in (found.model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(run(same), run(model))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "table"]


def test_a_sensitive_layer_stays_in_float(tmp_path):
    g = Graph()
    weights = noise(64, 8)
    weights[0] = 1e4  # meets only zeros, and leaves the other weights no steps
    samples = [noise(4, 64, seed=seed) * (np.arange(64) > 0) for seed in range(4)]
    y = g.MatMul(g.MatMul(g.input(4, 64), weights), g.weights(8, 8))
    (tmp_path / "model.onnx").write_bytes(g.bytes(y))
    found = lanner.calibrate(tmp_path / "model.onnx", samples, tmp_path / "table")
    assert [layer.is_int8 for layer in found.layers] == [False, True]
    assert found.layers[0].error > 0.9
    assert found.error < 0.02


def test_another_models_table_is_refused(files, tmp_path):
    other = write_network(tmp_path / "other.onnx", seed=1)
    with pytest.raises(lanner.Error, match="made for another model"):
        lanner.load(other, calibration=files[1])


def test_a_table_serves_a_part_of_its_model(files):
    path, table = files
    model = lanner.load(path, calibration=table, outputs=["v0_0"])
    assert "int8 product" in [step.kernel for step in model.profile(FEEDS)]


def test_int8_needs_a_table(files):
    with pytest.raises(lanner.Error, match="needs a calibration table"):
        lanner.load(files[0], precision="int8")


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r\n"), ("\n", "\r"), ("\n", " \n\n"), (" ", "\t"), ("lanner", "\ufefflanner")],
)
def test_a_table_reads_the_same_as_editors_save_it(files, old, new):
    path, table = files
    expected = run(lanner.load(path, calibration=table))
    table.write_bytes(table.read_text().replace(old, new).encode())
    np.testing.assert_array_equal(run(lanner.load(path, calibration=table)), expected)


def test_a_comma_decimal_locale_changes_nothing(files, request):
    path, table = files
    text, expected = table.read_bytes(), run(lanner.load(path, calibration=table))
    request.getfixturevalue("comma_locale")
    found = lanner.calibrate(path, SAMPLES, table, threads=1)
    assert table.read_bytes() == text
    np.testing.assert_array_equal(run(found.model), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("calibration 1", "calibration 2", "line 1: expected a table of version 1, found 2"),
        ("lanner ", "", "not a table"),
        (".", ",", "line 2: expected a number"),
        ("int8", "int4", "line 2: expected a layer's key"),
        ("end", "", "cut short"),
    ],
)
def test_a_damaged_table_is_refused(files, old, new, message):
    path, table = files
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(lanner.Error, match=message):
        lanner.load(path, calibration=table)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "at least one sample"),
        ([SAMPLES[0], noise(1, 4, 8, 8)], "sample 2: "),
        ([SAMPLES[0] * np.float32("nan")], "NaN or infinity"),
    ],
)
def test_a_failure_leaves_the_old_table(files, samples, message):
    path, table = files
    before = table.read_bytes()
    with pytest.raises(lanner.Error, match=message):
        lanner.calibrate(path, samples, table)
    assert table.read_bytes() == before


def test_the_command_calibrates_from_pictures(tmp_path):
    model, table = DIGITS / "digits.onnx", tmp_path / "digits.calibration"
    options = [DIGITS / "samples", "--stretch", "--mean", "0", "--std", "1"]
    assert "4 of 4 layers run in int8" in command("calibrate", model, *options, "-o", table).stdout
    rankings = [
        command("classify", model, *options, "--top", "1", *extra).stdout
        for extra in ([], ["--calibration", table])
    ]
    assert rankings[0] != rankings[1]
    assert len(rankings[0].splitlines()) == len(rankings[1].splitlines())


def test_the_command_reports_a_bad_picture_and_goes_on(tmp_path):
    folder = shutil.copytree(DIGITS / "samples", tmp_path / "samples")
    arguments = ["calibrate", DIGITS / "digits.onnx", folder, "-o"]
    command(*arguments, tmp_path / "clean")
    (folder / "cut.png").write_bytes((folder / "3.png").read_bytes()[:-40])
    done = command(*arguments, tmp_path / "table", status=1)
    assert "cut.png: damaged" in done.stderr and "1 of 11 pictures" in done.stderr
    assert (tmp_path / "table").read_text() == (tmp_path / "clean").read_text()


def test_the_command_takes_the_shape_of_raw_samples(tmp_path):
    nodes, weights = [node("Conv", ["x", "w"], ["y"])], {"w": noise(4, 3, 1, 1)}
    (tmp_path / "m.onnx").write_bytes(onnx_model(nodes, {"x": [1, 3, "h", "w"]}, weights))
    noise(3, 5, 6).tofile(tmp_path / "x.bin")
    assert "--shape" in command("calibrate", "m.onnx", "x.bin", cwd=tmp_path, status=1).stderr
    done = command("calibrate", "m.onnx", "x.bin", "--shape", "1,3,5,-1", cwd=tmp_path)
    assert "1 of 1 layers" in done.stdout


def test_only_a_table_or_an_empty_file_is_replaced(files, tmp_path):
    path, table = files
    np.save(tmp_path / "x.npy", SAMPLES[0])
    for precious in (path, tmp_path / "x.npy"):
        before = precious.read_bytes()
        with pytest.raises(lanner.Error, match="would replace"):
            lanner.calibrate(path, SAMPLES, precious)
        done = command("calibrate", path, tmp_path / "x.npy", "-o", precious, status=1)
        assert "would replace" in done.stderr
        assert precious.read_bytes() == before
    whole = table.read_bytes()
    for old in (b"", b"\xef\xbb\xbf# edited\r\n" + whole[:40]):
        table.write_bytes(old)
        lanner.calibrate(path, SAMPLES, table, threads=1)
        assert table.read_bytes() == whole


def test_ctrl_c_stops_an_endless_loop(tmp_path):
    model = onnx.load_from_string(endless_loop())
    model.graph.node.append(node("MatMul", ["row", "w"], ["z"]))
    model.graph.input.append(declare("row", [1, 4]))
    model.graph.output.append(declare("z", [1, 4]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(4, 4), "w"))
    onnx.save(model, tmp_path / "m.onnx")
    with expect_ctrl_c_to_stop():
        lanner.calibrate(tmp_path / "m.onnx", {"x": [0], "row": noise(1, 4)}, tmp_path / "table")
    assert not (tmp_path / "table").exists()
