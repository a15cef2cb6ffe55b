"""The lanner command on tensors: run, info, bench, profile and diff."""

import json
import os
import re
import resource
import subprocess
import time

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support import BUILD, ROOT, assert_close, command, declare, node, noise, onnx_model

DIGITS = ROOT / "examples/digits/digits.onnx"
NASTY = 'a"\\\n\x1b[31m\x9b\u202e/../é'
TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(*arguments, **options):
    with open("m.onnx", "wb") as file:
        file.write(onnx_model(*arguments, **options))
    return "m.onnx"


def identity(example):
    return save_model([node("Identity", ["x"], ["y"])], {"x": example})


def two_ways():
    nodes = [node("Add", ["a", "b"], ["sum"]), node("Sub", ["a", "b"], ["difference"])]
    return save_model(nodes, {"a": ["n"], "b": [1]}, outputs=["sum", "difference"])


def printed(x):
    np.save("x.npy", x)
    return command("run", identity(x), "x.npy").stdout


# ---- Arguments ----


def test_each_command_has_help_with_an_example():
    names = re.findall(r"^  (\w+)  ", command("--help").stdout, re.MULTILINE)
    assert {"run", "classify", "info", "bench", "profile", "diff"} <= set(names)
    for name in names:
        page = command(name, "--help").stdout
        assert f"Examples:\n  lanner {name} " in page
        assert max(map(len, page.splitlines())) <= 100
        assert command("help", name).stdout == page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dance"], "dance"),
        (["run"], "MODEL"),
        (["info", "a", "b"], "MODEL"),
        (["run", DIGITS, "--colour"], "--colour"),
        (["run", DIGITS, "-Z"], "-Z"),
        (["run", DIGITS, "--threads"], "needs a value"),
        (["run", DIGITS, "--threads", "0"], '"0"'),
        (["run", DIGITS, "--threads", "1.5"], '"1.5"'),
        (["run", DIGITS], '"picture"'),
        (["calibrate", DIGITS, "1", "--most-error", "0"], "above 0"),
        (["bench", DIGITS, "--format", "xml"], "xml"),
        (["bench", DIGITS, "--shape", "1,two"], "1,two"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    assert cause in command(*arguments, status=2).stderr


def test_a_bad_model_is_named(tmp_path):
    files = {
        "LFS": b"version https://git-lfs.github.com/spec/v1\n",
        "HTML": b"<!DOCTYPE html>",
        "ONNX": DIGITS.read_bytes()[:5000],
        "Dance.*Sing": onnx_model(
            [node("Dance", ["x"], ["z"]), node("Sing", ["z"], ["y"])], {"x": [1]}
        ),
    }
    for cause, contents in files.items():
        (tmp_path / "bad.onnx").write_bytes(contents)
        for name in ("run", "info", "bench", "profile", "diff"):
            assert re.search(cause, command(name, "bad.onnx", status=1).stderr)
    assert "absent.onnx" in command("info", "absent.onnx", status=1).stderr


# ---- Printing ----


def test_results_are_printed_in_nested_brackets():
    np.arange(24, dtype=np.float32).tofile("x.f32")
    transpose = save_model([node("Transpose", ["x"], ["y"], perm=[1, 2, 0])], {"x": [2, 3, 4]})
    blocks = (",\n".join(f"  [{i}.0, {i + 12}.0]" for i in range(n, n + 4)) for n in (0, 4, 8))
    expected = "[\n" + ",\n".join(f" [\n{rows}\n ]" for rows in blocks) + "\n]\n"
    assert command("run", transpose, "x.f32").stdout == expected
    assert printed(np.float32([0, 1, 2])) == "[0.0, 1.0, 2.0]\n"
    assert printed(np.int64(-(2**63))) == f"{-(2**63)}\n"
    assert printed(np.uint64([2**64 - 1])) == f"[{2**64 - 1}]\n"
    assert printed(np.array([True, False])) == "[true, false]\n"
    assert printed(np.zeros((2, 0), np.float32)) == "[]\n"
    special = np.float32([-0.0, -np.nan, -np.inf, 0.1, 1e6, 1e16, 1e-5, 1e-45])
    assert printed(special) == "[-0.0, nan, -inf, 0.1, 1000000.0, 1e+16, 1e-05, 1e-45]\n"


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ml_dtypes.bfloat16])
def test_floats_are_printed_shortest_and_read_back_the_same(dtype):
    x = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    with np.errstate(invalid="ignore"):
        x = x[np.isfinite(x)]
    found = json.loads(printed(x))
    np.testing.assert_array_equal(np.array(found).astype(dtype), x)
    if dtype != ml_dtypes.bfloat16:
        assert found == [float(np.format_float_scientific(number)) for number in x]


# ---- Files in and out ----


@pytest.mark.parametrize("dtype", TYPES)
def test_npy_files_of_any_layout_read_the_same(dtype):
    x = (50 * np.abs(noise(2, 3, 4)) % 100 * (noise(2, 3, 4, seed=1) > 0)).astype(dtype)
    model = identity(x)
    layouts = [x, np.asfortranarray(x), np.asfortranarray(x.astype(">" + dtype))]
    for version, stored in enumerate(layouts, 1):
        with open("é.NPY", "wb") as file:
            np.lib.format.write_array(file, stored, (version, 0))
        command("run", model, "é.NPY", "--output", "y.npy")
        assert_close(np.load("y.npy"), x, tolerance=0)


def test_a_bad_tensor_is_named(tmp_path):
    model = identity([2, 3])
    np.save("good.npy", noise(2, 3))
    good = (tmp_path / "good.npy").read_bytes()
    np.save("wide.npy", np.zeros((2, 3)))
    np.save("long.npy", noise(2, 4))
    np.save("text.npy", np.array(["a"]))
    (tmp_path / "cut.npy").write_bytes(good[:-1])
    (tmp_path / "huge.npy").write_bytes(
        good.replace(b"(2, 3), }" + b" " * 19, b"(" + b"9" * 21 + b", 3),}")
    )
    (tmp_path / "other.npy").write_bytes(b"PK\3\4")
    (tmp_path / "short.f32").write_bytes(bytes(20))
    causes = {
        "wide.npy": "float64",
        "long.npy": "[2, 4]",
        "text.npy": "elements",
        "cut.npy": "truncated",
        "huge.npy": "truncated",
        "other.npy": "not a .npy",
        "short.f32": "20 bytes",
        "absent.npy": "No such file",
        "z=good.npy": 'its inputs are: "x"',
        ".": "directory",
    }
    for file, cause in causes.items():
        assert cause in command("run", model, file, "-o", "y.npy", status=1).stderr
    assert not os.path.exists("y.npy")


def test_a_raw_file_settles_one_axis():
    np.arange(24, dtype=np.float32).tofile("x.bin")

    def shape_for(declared, *options):
        command("run", identity(declared), "x.bin", "-o", "y.npy", *options)
        assert np.load("y.npy").ravel().tolist() == list(range(24))
        return np.load("y.npy").shape

    assert shape_for([1, 3, 2]) == (4, 3, 2)
    assert shape_for(["batch", 3, "time"]) == (1, 3, 8)
    assert shape_for(["a", "b", "c"], "--shape", "2,-1,4") == (2, 3, 4)
    assert shape_for([1, 5], "--shape", "x=2x12") == (2, 12)
    assert "--shape" in command("run", identity([1, "b", "c"]), "x.bin", status=1).stderr


def test_inputs_and_outputs_go_by_name_or_by_position():
    os.mkdir("lr=1")
    np.save("lr=1/a.npy", np.float32([1, 2]))
    model = two_ways()
    both = "sum: float32 [2]\n[11.0, 12.0]\ndifference: float32 [2]\n[-9.0, -8.0]\n"
    assert command("run", model, "lr=1/a.npy", "10").stdout == both
    assert command("run", model, "b=10", "-i", "lr=1/a.npy").stdout == both
    command("run", model, "lr=1/a.npy", "10", "-o", "difference=d.f32", "-o", "s.npy")
    assert np.fromfile("d.f32", np.float32).tolist() == [-9, -8]
    assert np.load("s.npy").tolist() == [11, 12]
    command("run", model, "lr=1/a.npy", "10", "-o", "all/")
    assert sorted(os.listdir("all")) == ["difference.npy", "sum.npy"]
    assert command("run", model, "1", "2", "--tensor", "difference").stdout == "[-1.0]\n"


def test_pipes_serve_as_files():
    arguments = ["run", identity(np.zeros(3, np.uint8)), "/dev/stdin", "-o", "/dev/stdout"]
    assert command(*arguments, input="abc").stdout == "abc"


def test_standard_output_is_appended_to_where_the_shell_says_so(tmp_path):
    (tmp_path / "log").write_text("before ")
    arguments = ["run", identity(np.zeros(3, np.uint8)), "97", "-o", "/dev/stdout"]
    with open("log", "ab") as log:
        subprocess.run([BUILD / "lanner", *arguments], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "before aaa"


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        ["run", DIGITS, "1", "-o", "y.npy"],
        ["profile", DIGITS, "--trace", "trace.json"],
        ["calibrate", DIGITS, "1", "-o", "table"],
        ["sample", "cloud.npy", "9", "-o", "thin.ply"],
        ["sample", "cloud.npy", "9", "--indices", "picks.npy"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, arguments, killed):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    np.save("cloud.npy", noise(9, 3))
    (tmp_path / arguments[-1]).write_text("lanner calibration 1")
    # Python ignores SIGXFSZ, and the command inherits that unless the signals are restored.
    status = -25 if killed and arguments[0] != "calibrate" else 1
    command(*arguments, status=status, preexec_fn=limit_files, restore_signals=killed)
    assert set(os.listdir()) == {"cloud.npy", arguments[-1]}
    assert (tmp_path / arguments[-1]).read_text() == "lanner calibration 1"


@pytest.mark.parametrize("names", ["größe.PARAM größe.BIN", "模型.Param 模型.bin"])
def test_a_models_path_and_the_locale_change_nothing(tmp_path, names, comma_locale):
    param, weights = names.split()
    (tmp_path / param).write_text("7767517\n2 2\nInput x 0 1 x 0=1\nPReLU p 1 1 x y 0=1\n")
    np.float32([0.5]).tofile(weights)
    os.rename(identity([1, 1]), param + ".ONNX")
    commas = os.environ | {"LC_ALL": "", "LC_NUMERIC": "comma"}
    assert json.loads(command("run", param, "x=-1.5", env=commas).stdout) == [[-0.75]]
    assert json.loads(command("run", param + ".ONNX", "1.5", env=commas).stdout) == [[1.5]]
    assert "zero weights" not in command("bench", param, "-n", "1").stdout


def test_names_from_a_model_stay_text():
    twin = NASTY.replace("/", "?")
    nodes = [node("Exp", [NASTY + "x"], [NASTY], NASTY), node("Neg", [NASTY], [twin])]
    model = save_model(nodes, {NASTY + "x": [NASTY]}, outputs=[NASTY, twin])
    for arguments in (["run", "1"], ["info"], ["profile"], ["diff"], ["bench", "-n", "1"]):
        shown = command(arguments[0], model, *arguments[1:]).stdout
        assert "\\x0a\\x1b[31m" in shown and "é" in shown
        assert not set(shown) & set("\x1b\x9b\u202e")
    assert json.loads(command("info", model, "--json").stdout)["outputs"][0]["name"] == NASTY
    command("profile", model, "--trace", "trace.json")
    with open("trace.json", encoding="utf-8") as file:
        assert NASTY in [event["name"] for event in json.load(file)["traceEvents"]]
    command("run", model, "1", "-o", "out/")
    assert len(os.listdir("out")) == 2
    assert json.loads(command("diff", model, "--json").stdout)["outputs"][0]["tensor"] == NASTY
    (row,) = json.loads(command("bench", model, "-n", "1", "--json").stdout)
    assert row["inputs"][0]["name"] == NASTY + "x"
    assert "\\x0a\\x1b[31m" in command("run", model, status=2).stderr
    dense = save_model(
        [node("MatMul", ["x", "w"], ["y"], NASTY)], {"x": [1, 4]}, {"w": noise(4, 4)}
    )
    assert "\\x0a\\x1b[31m" in command("calibrate", dense, "1").stdout
    command("run", dense, "1", "--calibration", "m.calibration")


# ---- info, bench, profile and diff ----


def test_info_gives_the_work_and_the_memory():
    facts = json.loads(command("info", DIGITS, "--batch", "2", "--json").stdout)
    assert facts["inputs"] == [{"name": "picture", "type": "float32", "shape": [1, 1, 28, 28]}]
    assert facts["operators"] == {"Conv": 3, "Relu": 3, "Flatten": 1, "Gemm": 1}
    alone = 14 * 14 * 16 * 25 + 7 * 7 * 24 * 16 * 9 + 4 * 4 * 32 * 24 * 9 + 512 * 10
    assert facts["plan"]["multiply_adds"] == 2 * alone
    assert facts["plan"]["weight_bytes"] >= 4 * 15_000
    assert re.search(r"multiply-adds +363 k", command("info", DIGITS).stdout)
    assert "[batch, 3, ?]" in command("info", identity(["batch", 3, None])).stdout


def test_bench_takes_several_models_and_a_param_without_weights(tmp_path):
    layers = "Input in 0 1 x 0=8 1=8 2=3\nConvolution conv 1 1 x y 0=4 1=3 6=108\n"
    (tmp_path / "bare.param").write_text("7767517\n2 2\n" + layers)
    models = [DIGITS, "bare.param"]
    rows = json.loads(command("bench", *models, "-n", "3", "-t", "1", "-b", "2", "--json").stdout)
    assert [row["inputs"][0]["shape"] for row in rows] == [[2, 1, 28, 28], [2, 3, 8, 8]]
    for row in rows:
        assert (row["runs"], row["threads"]) == (3, 1)
        assert 0 < row["min_ms"] <= row["median_ms"] <= row["max_ms"]
    assert "zero weights" in command("bench", *models, "--seconds", "0.01").stdout
    started = time.monotonic()
    lines = command("bench", *models, "-n", "2", "--cooling-down", "0.2", "--format", "ncnn").stdout
    assert time.monotonic() - started >= 0.4
    figures = r"  min = [ \d]{4}\.\d\d  max = [ \d]{4}\.\d\d  avg = [ \d]{4}\.\d\d\n"
    assert re.fullmatch(f" {{14}}digits{figures} {{16}}bare{figures}", lines)
    assert "bare.bin" in command("run", "bare.param", "1", status=1).stderr


def test_profile_lists_steps_and_writes_a_trace(tmp_path):
    table = command("profile", DIGITS, "--trace", "trace.json").stdout.split("\n\n")[0]
    assert "conv2" in table
    assert sum(map(float, re.findall(r"([\d.]+)%", table))) == pytest.approx(100, abs=1)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == len(table.splitlines()) - 1
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    first, second = json.loads(command("profile", DIGITS, "--top", "2", "--json").stdout)["steps"]
    assert first["ms"] >= second["ms"]


def test_diff_finds_the_layer_where_two_ways_part():
    assert "They agree" in command("diff", DIGITS).stdout
    # Folding the scale into the weights rounds differently from applying it afterwards.
    nodes = [
        node("MaxPool", ["x"], ["pooled"], kernel_shape=[2, 2]),
        node("Conv", ["pooled", "w"], ["convolved"], "culprit"),
        node("Mul", ["convolved", "scale"], ["scaled"]),
        node("MaxPool", ["scaled"], ["y"], kernel_shape=[2, 2]),
    ]
    constants = {"w": noise(8, 8, 3, 3), "scale": noise(8, 1, 1)}
    model = save_model(nodes, {"x": [1, 8, 12, 12]}, constants)
    table = command("diff", model, "--tolerance", "1e-12", status=1).stdout
    assert re.search(r"^scaled .* they part here$", table, re.MULTILINE)
    assert 'They part at Conv "culprit"' in table
    report = json.loads(command("diff", model, "--tolerance", "0", "--json", status=1).stdout)
    agreement = {row["tensor"]: row["agrees"] for row in report["layers"]}
    assert agreement == {"pooled": True, "scaled": False, "y": False}
    command("diff", model, "--against", "cpu,fp32", "--tolerance", "0")


def test_diff_passes_over_tensors_inside_subgraphs():
    steps = [node("Softmax", ["outer"], ["inner"]), node("Exp", ["inner"], ["result"])]
    branch = helper.make_graph(steps, "branch", [], [declare("result", [2, 3])])
    nodes = [
        node("Softmax", ["x"], ["outer"]),
        node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch),
    ]
    model = save_model(nodes, {"x": [2, 3], "flag": np.True_})
    layers = [
        row["tensor"] for row in json.loads(command("diff", model, "--json").stdout)["layers"]
    ]
    assert "outer" in layers and "inner" not in layers


def test_a_calibrated_model_is_compared_with_the_float_one_and_called_int8():
    command("calibrate", DIGITS, "0", "1", "-o", "table")
    calibrated = [DIGITS, "--calibration", "table"]
    for against in ("reference", "fp32"):
        shown = command("diff", *calibrated, "-a", against, status=1).stdout
        assert shown.startswith("int8 on cpu against") and 'They part at Conv "conv1"' in shown
    command("diff", *calibrated, "-a", "int8", "--tolerance", "0")
    (row,) = json.loads(command("bench", *calibrated, "-n", "1", "--json").stdout)
    assert row["precision"] == "int8"
