"""The ways in which ONNX files are written, and damaged."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import lanner
from onnx_cases import written
from support import assert_close, node, noise, onnx_model

X, W = noise(2, 20), noise(20, 30)


def dense_model(**options):
    nodes = [node("MatMul", ["x", "w"], ["product"]), node("Relu", ["product"], ["y"])]
    return onnx.load_from_string(onnx_model(nodes, {"x": X}, {"w": W}, **options))


def load(model, **options):
    return lanner.load(model.SerializeToString(), **options)


def expect_dense_result(model):
    assert_close(model.run({"x": X})["y"], np.maximum(X @ W, 0))


def test_unsorted_nodes_and_initializers_among_the_inputs():
    model = dense_model()
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    expect_dense_result(load(model))
    replaced = load(model, inputs=["w"]).run({"x": X, "w": -W})
    assert_close(replaced["y"], np.maximum(-X @ W, 0))


def test_long_unsorted_chain_needs_no_deep_stack():
    nodes = [node("Identity", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(50_000))]
    model = lanner.load(onnx_model(nodes, {"t0": X}, outputs=["t50000"]))
    assert_close(model.run({"t0": X})["t50000"], X)


def test_part_of_a_graph_runs_without_the_rest():
    model = dense_model()
    model.graph.node[0].op_type = "Unheard"
    assert_close(load(model, inputs=["product"]).run({"product": X})["y"], np.maximum(X, 0))
    assert_close(load(model, outputs=["w"]).run({"x": X})["w"], W)
    with pytest.raises(lanner.Error, match='no tensor named "produce"'):
        load(model, outputs=["produce"])


@pytest.mark.parametrize("code", [*range(1, 8), *range(9, 14), 16])
def test_tensors_in_typed_fields(code):
    expected = np.array([[0, 1, -1], [100, -128, 7]]).astype(helper.tensor_dtype_to_np_dtype(code))
    tensor = helper.make_tensor("c", code, expected.shape, expected.ravel())
    assert not tensor.raw_data
    model = onnx_model([node("Constant", [], ["y"], value=tensor)], {})
    assert_close(lanner.load(model).run({})["y"], expected, 0)


@pytest.mark.parametrize("indices", [[1, 45], [[0, 1], [1, 15]]])
def test_sparse_initializer(indices):
    model = dense_model(outputs=["w"])
    values = numpy_helper.from_array(np.float32([5, 6]), "w")
    del model.graph.initializer[:]
    places = numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, W.shape))
    expected = np.zeros_like(W)
    expected[[0, 1], [1, 15]] = 5, 6
    assert_close(load(model).run({"x": X})["w"], expected, 0)
    model.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(lanner.Error, match="sparse index 1 lies outside"):
        load(model)


def save_external(path, location, offset=0):
    model = dense_model()
    onnx.external_data_helper.set_external_data(
        model.graph.initializer[0], location, offset, W.nbytes
    )
    model.graph.initializer[0].ClearField("raw_data")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_at_an_odd_offset_in_a_subfolder(tmp_path, monkeypatch):
    data = tmp_path / "données" / "w.bin"
    data.parent.mkdir()
    data.write_bytes(b"abc" + W.tobytes())
    path = save_external(tmp_path / "m.onnx", "données/w.bin", offset=3)
    monkeypatch.chdir(tmp_path)
    expect_dense_result(lanner.load("m.onnx"))
    with pytest.raises(lanner.Error, match="loaded by its path"):
        lanner.load(path.read_bytes())
    data.write_bytes(W.tobytes())
    with pytest.raises(lanner.Error, match=r'tensor "w": .* is truncated'):
        lanner.load(path)
    data.unlink()
    with pytest.raises(lanner.Error, match=r"w\.bin: No such file"):
        lanner.load(path)


def test_external_data_stays_inside_the_folder(tmp_path):
    outside, folder = tmp_path / "model-other" / "w.bin", tmp_path / "model"
    for made in (outside.parent, folder):
        made.mkdir()
    outside.write_bytes(W.tobytes())
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for location in [
        "../model-other/w.bin",
        "../absent",
        str(outside),
        "link",
        "up/model-other/w.bin",
    ]:
        with pytest.raises(lanner.Error, match="outside the model's folder"):
            lanner.load(save_external(folder / "m.onnx", location))


def test_external_data_in_a_hugging_face_cache(tmp_path):
    path = save_external(tmp_path / "snapshots" / "1a2b" / "onnx" / "m.onnx", "m.onnx_data")
    (tmp_path / "blobs").mkdir()
    (tmp_path / "blobs" / "3c4d").write_bytes(W.tobytes())
    path.with_name("m.onnx_data").symlink_to("../../../blobs/3c4d")
    expect_dense_result(lanner.load(path))


def test_every_truncation_is_refused():
    model = onnx_model([node("Add", ["x", "c"], ["y"])], {"x": X}, {"c": noise(20)})
    for size in range(len(model)):
        with pytest.raises(lanner.Error, match=r"truncated|empty"):
            lanner.load(model[:size])


def test_all_unsupported_operators_are_listed_once():
    nodes = [
        node(kind, [f"t{i}"], [f"t{i + 1}"], domain=domain)
        for i, (domain, kind) in enumerate([("", "Aa"), ("", "Relu"), ("my", "Bb"), ("", "Aa")])
    ]
    with pytest.raises(lanner.Error, match=r"unsupported operators: Aa, my\.Bb$") as caught:
        lanner.load(onnx_model(nodes, {"t0": X}, outputs=["t4"]))
    assert caught.value.status == "unsupported"


def doubling_functions(depth):
    calls = (f"t = local.F{i + 1}(u) v = local.F{i + 1}(t)" for i in range(depth))
    return "".join(
        f'<domain: "local", opset_import: ["": 17]> F{i} (u) => (v) {{ {body} }}'
        for i, body in enumerate([*calls, "v = Identity(u)"])
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("g (float x) => (float y) { y = Add(x, z) z = Neg(y) }", "cycle"),
        ("g (float x) => (float y) { y = Neg(x) y = Abs(x) }", '"y" is defined twice'),
        ("g (float x) => (float y) { z = Neg(x) }", 'nothing defines the tensor "y"'),
        ("g (string x) => (string y) { y = Identity(x) }", 'input "x" .* string'),
        ("g (seq(float) x) => (int64 y) { y = SequenceLength(x) }", 'input "x" .* sequence'),
        ("g (float x) => (float y) <float[3] c = {1, 2}> { y = Add(x, c) }", "expected 12 bytes"),
        (
            "g (float x) => (float y) { y = local.F(x) }"
            '<domain: "local"> F (u) => (v) { v = local.F(u) }',
            "nested more than",
        ),
        (
            "g (float x) => (float y) { y = local.F0(x) }" + doubling_functions(50),
            "more than .* nodes",
        ),
    ],
    ids=range(8),
)
def test_inconsistent_graphs_are_refused(text, words):
    with pytest.raises(lanner.Error, match=words):
        lanner.load(written(text).model)


def test_properties_and_a_newer_opset(caplog):
    model = dense_model(opset=99)
    model.producer_name = "maker"
    helper.set_model_props(model, {"labels": "a,b"})
    loaded = load(model)
    expected = {"format": "onnx", "producer": "maker", "graph": "test", "user.labels": "a,b"}
    assert loaded.properties == expected
    assert "opset 99" in caplog.text
    expect_dense_result(loaded)
