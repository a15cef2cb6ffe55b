"""The limits of docs/limits.md: real models pass, and a refusal takes little time and memory."""

import os
import re
import resource

import numpy as np
import pytest
from onnx import TensorProto, helper

import lanner
from onnx_cases import Fed, one
from support import ROOT, command, node, noise, onnx_model

CAP_BYTES, CAP_SECONDS = 2**29, 3  # of processor time, which a busy machine does not stretch
X = {"x": [1, 1, 4, 4]}
CLOUD = {"x": [1, 9, 3]}


def lone(kind, *constants, inputs=X, domain="", **attributes):
    named = {f"c{index}": constant for index, constant in enumerate(constants)}
    only = node(kind, [*inputs, *named], ["y"], domain=domain, **attributes)
    return onnx_model([only], inputs, named, domains=["ai.lanner"])


def many_nodes():
    """Written by hand, as the onnx package would take seconds over it."""
    body = helper.make_graph([node("Relu", ["x"], ["z"])], "", [], []).SerializeToString()
    body *= 1_000_001
    length = bytes(len(body) >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7))
    return b"\x08\x0a\x42\x02\x10\x11\x3a" + length + body


def functions(count, calls):
    """Each function calls the next so many times."""
    model = helper.ModelProto.FromString(lone("F0", domain="ai.lanner"))
    for level in range(count):
        kind, domain = (f"F{level + 1}", "ai.lanner") if level + 1 < count else ("Neg", "")
        body = [node(kind, [f"t{i}"], [f"t{i + 1}"], domain=domain) for i in range(calls)]
        model.functions.append(
            helper.make_function(
                "ai.lanner", f"F{level}", ["t0"], [f"t{calls}"], body, model.opset_import
            )
        )
    return model.SerializeToString()


def param(*layers, count=None):
    lines = ["7767517", f"{count or len(layers) + 1} 9", "Input x 0 1 x 0=4 1=4 2=1", *layers]
    return "\n".join(lines).encode()


HUGE = {"x": [2**20, 2**20, 2**20]}
CASES = {
    "declared axes": (lambda: lone("Relu", inputs={"x": [1] * 9}), "8 axes"),
    "computed axes": (lambda: lone("Reshape", np.int64([1] * 8 + [16])), "8 axes"),
    "nodes": (many_nodes, "1000000 nodes"),
    "nodes in functions": (lambda: functions(50, 2), "1000000 nodes"),
    "layers": (lambda: param(count=1_000_001), "1000000 layers"),
    "attributes": (lambda: lone("Relu", **{f"a{i}": i for i in range(257)}), "256 attributes"),
    "nesting": (lambda: functions(65, 1), "64 deep"),
    "declared bytes": (lambda: lone("Relu", inputs=HUGE), "limit"),
    "computed bytes": (lambda: lone("Expand", np.int64([2**37, 1, 4, 4])), "limit"),
    "constant bytes": (lambda: lone("ConstantOfShape", np.int64([2**39]), inputs={}), "limit"),
    "ncnn's weights": (lambda: param("MemoryData m 0 1 y 0=65536 1=65536 2=65536"), "limit"),
    "kernel": (lambda: lone("MaxPool", kernel_shape=[2**24 + 1, 1]), "16777216"),
    "stride": (lambda: lone("Conv", noise(1, 1, 1, 1), strides=[2**24 + 1, 1]), "16777216"),
    "dilation": (lambda: lone("Conv", noise(1, 1, 1, 1), dilations=[2**24 + 1, 1]), "16777216"),
    "padding": (lambda: lone("Conv", noise(1, 1, 1, 1), pads=[2**24 + 1, 0, 0, 0]), "16777216"),
    "ncnn's kernel": (lambda: param("Pooling p 1 1 x y 1=16777217"), "16777216"),
    "samples": (
        lambda: lone("RoiAlign", np.float32([[0, 0, 3, 3]]), np.int64([0]), sampling_ratio=257),
        "256 samples",
    ),
    "picks": (
        lambda: lone("FurthestPointSampling", inputs=CLOUD, domain="ai.lanner", count=2**30 + 1),
        "1073741824",
    ),
    "points": (
        lambda: lone(
            "FurthestPointSampling", inputs={"x": [1, 2**30 + 1, 3]}, domain="ai.lanner", count=1
        ),
        "1073741824",
    ),
    "neighbours": (
        lambda: lone("KNN", noise(1, 2, 3), inputs=CLOUD, domain="ai.lanner", count=4097),
        "4096",
    ),
}
OVER_THE_BUDGET = {
    "input": lambda: lone("Relu", inputs={"x": [1000, 1000, 1000]}),
    "constant": lambda: lone("ConstantOfShape", np.int64([10**9]), inputs={}),
    "result": lambda: lone("Expand", np.int64([10**8, 1, 4, 4])),
    "weights": lambda: param("InnerProduct dense 1 1 x y 0=50000000 2=800000000"),
}


def refusal(folder, model, *options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))

    path = folder / ("m.param" if model.startswith(b"7767517") else "m.onnx")
    path.write_bytes(model)
    return command("bench", path, "-t", "1", *options, status=1, preexec_fn=cap).stderr


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_names_the_limit(tmp_path, name):
    make, words = CASES[name]
    assert words in refusal(tmp_path, make())


@pytest.mark.parametrize("name", OVER_THE_BUDGET)
def test_the_budget_is_checked_before_memory_is_taken(tmp_path, name):
    model = OVER_THE_BUDGET[name]()
    assert "limit of 10000000 bytes" in refusal(tmp_path, model, "--memory-budget", "10")
    assert re.search("out of memory|limit", refusal(tmp_path, model))


def test_too_many_threads_or_items_are_refused(tmp_path):
    assert "256 threads" in refusal(tmp_path, lone("Relu"), "--threads", "257")
    model = lone("Relu", inputs={"x": [1, 500]})
    assert "does not fit in memory" in refusal(tmp_path, model, "--batch", 500_000_000)


def test_the_manual_gives_each_limit_of_the_header():
    header = (ROOT / "src/base/limits.h").read_text()
    header += (ROOT / "include/lanner.h").read_text()
    page = (ROOT / "docs/limits.md").read_text().replace(",", "")
    limits = re.findall(
        r"#define (?:LANNER_)?MAX_\w+ (?:.*<< (\d+)\)|(\d+))$", header, re.MULTILINE
    )
    assert len(limits) == header.count("#define MAX_")
    for power, number in limits:
        assert re.search(rf"\| 2\^{power} \|" if power else rf"\| {number} \|", page)


def test_a_model_of_over_two_gigabytes_loads(tmp_path):
    rows, width = 2**15 + 8, 2**16
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 3 * rows * width:
        pytest.skip("needs 7 GB of memory")
    last = np.random.default_rng(0).integers(0, 256, width, np.uint8)
    with (tmp_path / "table").open("wb") as sparse:
        sparse.seek((rows - 1) * width)
        sparse.write(last.tobytes())
    gather = onnx_model([node("Gather", ["table", "row"], ["y"])], {"row": np.int64(0)})
    model = helper.ModelProto.FromString(gather)
    table = model.graph.initializer.add(
        name="table", data_type=TensorProto.UINT8, dims=[rows, width]
    )
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    np.testing.assert_array_equal(
        lanner.load(tmp_path / "m.onnx").run({"row": rows - 1})["y"], last
    )


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("index", [3, -5, 2**31, 2**32 + 1, 2**63 - 1, -(2**63) + 1])
def test_indices_from_data_are_checked(index, reference):
    def indices(*shape):
        return Fed(np.full(shape, index))

    table, row = noise(3, 4), noise(1, 4)
    for case in [
        one("Gather", 17, table, indices(40)),
        one("GatherElements", 17, table, indices(1, 4)),
        one("GatherND", 17, table, indices(1, 1)),
        one("ScatterElements", 17, table, indices(1, 4), row),
        one("ScatterND", 17, table, indices(1, 1), row),
        one("MaxUnpool", 17, noise(1, 1, 1), indices(1, 1, 1), kernel_shape=[2]),
        one("NegativeLogLikelihoodLoss", 17, noise(1, 3), indices(1)),
        one("RoiAlign", 17, noise(1, 1, 2, 2), row, indices(1)),
        one("TensorScatter", 24, noise(1, 3, 2), noise(1, 1, 2), indices(1)),
        one("RotaryEmbedding", 23, noise(1, 1, 1, 2), noise(3, 1), noise(3, 1), indices(1, 1)),
    ]:
        model = lanner.load(case.model, threads=1, reference=reference)
        with pytest.raises(lanner.Error, match="indices"):
            model.run(case.inputs)
