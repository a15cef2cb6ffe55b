"""lanner.InferenceSession, call for call beside ONNX Runtime's."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import lanner
from support import assert_close, declare, node, noise

FEED = {"x": noise(2, 5, 3), "k": np.int64([1, 2])}


@pytest.fixture(params=[False, True], ids=["bare", "annotated"])
def model(request):
    nodes = [node("Tanh", ["x"], ["y"]), node("Cast", ["k"], ["z"], to=TensorProto.DOUBLE)]
    outputs = [declare("y", ["batch", None, 3]), declare("z", np.zeros(2))]
    inputs = [declare("x", ["batch", None, 3]), declare("k", FEED["k"])]
    graph = helper.make_graph(nodes, "two", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    if request.param:
        model.producer_name, model.domain, model.doc_string = "tests", "org.example", "Two ways"
        model.model_version, model.graph.doc_string = 3, "The graph"
        onnx.helper.set_model_props(model, {"stride": "32", "names": "{0: 'çà'}"})
    return model.SerializeToString()


def usual_program(ort, source):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(source, options, providers=[("CPUExecutionProvider", {})])
    meta = session.get_modelmeta()
    facts = [
        [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()],
        [meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version],
        [meta.graph_description, meta.custom_metadata_map],
        [session.get_providers(), session.get_provider_options(), ort.get_device()],
        session.get_session_options().intra_op_num_threads,
        session.get_overridable_initializers(),
    ]
    arrays = session.run(None, FEED) + session.run([], FEED) + session.run(["z", "y", "z"], FEED)
    arrays += session.run(output_names=["z"], input_feed=FEED | {"k": [3, 4]})
    return facts, arrays + session.run(["y"], FEED, ort.RunOptions())


def test_a_usual_program_sees_the_same(model, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model)
    expected_facts, expected_arrays = usual_program(onnxruntime, model)
    for source in (model, path, str(path)):
        facts, arrays = usual_program(lanner, source)
        assert facts == expected_facts
        for found, expected in zip(arrays, expected_arrays, strict=True):
            assert_close(found, expected)


def test_threads_come_from_either_librarys_options(model):
    for ort in (lanner, onnxruntime):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 3
        assert lanner.InferenceSession(model, sess_options=options)._model.describe().threads == 3


def test_a_missing_provider_falls_back_with_a_warning(model):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = lanner.InferenceSession(model, providers=["CUDAExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.set_providers(lanner.get_available_providers())
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_the_vulkan_provider_uses_the_gpu(model):
    if "VulkanExecutionProvider" not in lanner.get_available_providers():
        pytest.skip("needs a Vulkan device")
    session = lanner.InferenceSession(model)
    session.set_providers(["VulkanExecutionProvider"], [{"device_id": 0}])
    assert session.get_providers() == ["VulkanExecutionProvider", "CPUExecutionProvider"]
    assert "cpu" not in {s.device for s in session._model.profile(FEED) if s.kind == "Tanh"}
    assert_close(session.run(["y"], FEED)[0], np.tanh(FEED["x"]))


def test_mistakes_are_named(model):
    session = pickle.loads(pickle.dumps(lanner.InferenceSession(model)))
    with pytest.raises(lanner.Error, match="'w'"):
        session.run(["w"], FEED)
    with pytest.raises(lanner.Error, match='"k"'):
        session.run(None, {"x": FEED["x"]})
    with pytest.raises(lanner.Error, match="terminate"):
        session.run(None, FEED, lanner.RunOptions(terminate=True))
