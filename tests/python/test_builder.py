"""Models built in code, and operators written in Python."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanner
from support import assert_close, node, noise, onnx_model, run_onnxruntime


def test_built_model_equals_the_same_file():
    x, w, b = noise(2, 3, 8, 8), noise(4, 3, 3, 3), noise(4)
    builder = lanner.Builder()
    image = builder.input("x", [None, 3, None, None])
    features = builder.node("Conv", image, w, b, pads=[1, 1, 1, 1], auto_pad="NOTSET")
    best, where = builder.node_with_outputs(
        "TopK", 2, builder.node("LeakyRelu", features, alpha=0.25), [2], axis=1
    )
    builder.output(builder.node("Clip", best, None, 3.0), "y")
    builder.output(where, "where")
    nodes = [
        node("Conv", ["x", "w", "b"], ["c"], pads=[1, 1, 1, 1]),
        node("LeakyRelu", ["c"], ["l"], alpha=0.25),
        node("TopK", ["l", "k"], ["best", "where"], axis=1),
        node("Clip", ["best", "", "most"], ["y"]),
    ]
    constants = {"w": w, "b": b, "k": [2], "most": np.float32(3)}
    expected = run_onnxruntime(
        onnx_model(nodes, {"x": x}, constants, outputs=["y", "where"]), {"x": x}
    )
    w[:] = 0
    model = builder.finish(threads=1)
    assert [tensor.shape for tensor in model.inputs] == [(None, 3, None, None)]
    assert model.operator_counts["Conv"] == 1
    for copy in (model, pickle.loads(pickle.dumps(model))):
        for name, found in copy.run({"x": x}).items():
            assert_close(found, expected[name])


def test_an_array_is_a_tensor_attribute():
    builder = lanner.Builder()
    shape = builder.input("shape", [2], np.int64)
    builder.output(builder.node("ConstantOfShape", shape, value=np.int8([7])), "y")
    assert_close(builder.finish().run({"shape": [2, 1]})["y"], np.int8([[7], [7]]))


def test_mistakes_are_named():
    builder = lanner.Builder()
    builder.output(builder.node("Relu", "missing"), "y")
    with pytest.raises(lanner.Error, match='nothing defines the tensor "missing"'):
        builder.finish()
    with pytest.raises(lanner.Error, match="threads"):
        builder.finish(threads=-1)
    with pytest.raises(lanner.Error, match="no option named 'thread'"):
        builder.finish(thread=1)
    with pytest.raises(lanner.Error, match="complex64"):
        builder.input("z", [1], np.complex64)


def custom_model(operator, inputs=("x",), outputs=("y",), constants=None, **attributes):
    nodes = [node("Mine", inputs, outputs, domain="my", name="mine", **attributes)]
    model = onnx_model(nodes, {"x": ["n"]}, constants, outputs=outputs, domains=["my"])
    return lanner.load(model, operators=[operator])


def test_operator_is_like_its_input_by_default_and_survives_pickling_and_threads():
    model = pickle.loads(pickle.dumps(custom_model(lanner.Operator("my.Mine", np.cbrt))))
    arrays = [noise(size) for size in range(9)]
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda x: model.run({"x": x})["y"], arrays)
    for x, y in zip(arrays, results, strict=True):
        assert_close(y, np.cbrt(x), 0)


def test_operator_gets_constants_absent_inputs_and_attributes():
    def shape(x, absent, repeats, **attributes):
        assert absent is None and not isinstance(x, np.ndarray)
        assert attributes == {"gain": 0.5, "sizes": [1, 2], "label": "é"}
        return [(x.dtype, [x.shape[0] * int(repeats)]), (bool, ())]

    def run(x, absent, repeats, *, gain, sizes, label):
        return np.tile(x, repeats) * np.float32(gain), (x > 0).any()

    operator = lanner.Operator("my.Mine", run, shape)
    model = custom_model(
        operator, ["x", "", "r"], ["y", "any"], {"r": 2}, gain=0.5, sizes=[1, 2], label="é"
    )
    found = model.run({"x": [2, -4]})
    assert_close(found["y"], np.float32([1, -2, 1, -2]))
    assert_close(found["any"], np.True_)


@pytest.mark.parametrize(
    ("run", "shape", "words"),
    [
        (lambda x: 1 / 0, None, "ZeroDivisionError"),
        (lambda x: x[:1], None, r"expected a result of float32 \(2,\).*found float32 \(1,\)"),
        (np.float64, None, "found float64"),
        (np.abs, lambda x: (x.dtype, [None]), "negative"),
        (np.abs, lambda x: [], "expected 1 results"),
    ],
)
def test_faults_of_an_operator_name_the_node(run, shape, words):
    model = custom_model(lanner.Operator("my.Mine", run, shape))
    with pytest.raises(lanner.Error, match=f'my.Mine "mine": .*{words}'):
        model.run({"x": [1, 2]})


def test_what_the_library_could_not_be_told_is_refused():
    with pytest.raises(lanner.Error, match="nonsense"):
        lanner.Builder().input("x", [1], "nonsense")
    with pytest.raises(lanner.Error, match='"value_int": expected int64'):
        lanner.Builder().node("Constant", value_int=2**63)
