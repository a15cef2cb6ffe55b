"""Reading .param and .bin files: as people save them, damaged, and whole published networks."""

import itertools
import pickle
import re

import ncnn
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lanner
from ncnn_cases import CASES
from ncnn_support import bare, binary_param, case, exact_net, param_text, run_ncnn, save, tagged
from support import assert_close, noise

TEXT = param_text(
    "Input data 0 1 data 0=6 1=5 2=3",
    "Convolution stem 1 1 data stem 0=3 1=3 5=1 6=81 9=2 -23310=1,0.125",
    "Split split 1 2 stem a b",
    'Reshape rows 1 1 a rows 6="-1,0c"',
    "Clip clip 1 1 b clipped -23330=4,3,4,3,3 0=-2.5e-01 1=0.75",
)
WEIGHTS = tagged(81) + bare(3)
INPUTS = {"data": noise(1, 3, 5, 6)}


def run(text=TEXT, weights=WEIGHTS, inputs=INPUTS, **options):
    return lanner.load(text.encode(), weights=weights, threads=1, **options).run(inputs)


def assert_all_close(found, expected, tolerance=1e-4):
    assert list(found) == list(expected)
    for name, blob in found.items():
        assert_close(blob, expected[name], tolerance)


def test_declarations():
    model = lanner.load(TEXT.encode(), weights=WEIGHTS + bytes(8))
    assert [tensor[:3] for tensor in model.inputs] == [("data", np.float32, (1, 3, 5, 6))]
    assert [tensor.name for tensor in model.outputs] == ["rows", "clipped"]
    hinted = TEXT.replace("0=6 1=5 2=3", "-23330=5,4,6,5,2,3").encode()
    assert lanner.load(hinted).inputs[0].shape == (1, 3, 2, 5, 6)
    assert lanner.load(TEXT.replace("0=6 1=5 2=3", "").encode()).inputs[0].shape is None
    assert model.properties == {"format": "ncnn", "bytes read": str(len(WEIGHTS))}
    assert model.operator_counts["Convolution"] == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text.replace(" ", " \t ").replace("\n", "\t \n\n  "),
        lambda text: text.replace("stem", "größe=" + "x" * 5000),
        lambda text: text.replace("-23310=1,0.125", "10=0.125,"),
        lambda text: text.replace("-23310=1,0.125", "-23310=1,1040187392"),
        lambda text: text + "ReLU beyond_the_count 1 1 rows more\n",
    ],
)
def test_ordinary_variations_read_the_same(change):
    assert_all_close(run(change(TEXT)), run(), tolerance=0)


def test_a_comma_decimal_locale_reads_the_same(request):
    expected = run()
    request.getfixturevalue("comma_locale")
    assert_all_close(run(), expected, tolerance=0)


@pytest.mark.parametrize(
    ("tag", "data"),
    [
        (0x0002C056, bare(81)),
        (0x01306B47, noise(81, dtype=np.float16).tobytes() + bytes(2)),
        (1, bare(256) + bytes(range(100, 181)) + bytes(3)),
    ],
    ids=["float32", "float16", "palette"],
)
def test_every_kind_of_weights(tag, data, tmp_path):
    path = save(tmp_path, TEXT, np.uint32(tag).tobytes() + data + bare(3))
    assert_all_close(lanner.load(path).run(INPUTS), run_ncnn(path, INPUTS))


def test_a_binary_param_file_matches_ncnn_and_numbers_its_blobs(tmp_path):
    weights = save(tmp_path, TEXT, WEIGHTS).with_suffix(".bin")
    path = tmp_path / "model.param.bin"
    path.write_bytes(binary_param(TEXT))
    net = exact_net()
    assert net.load_param_bin(str(path)) == net.load_model(str(weights)) == 0
    with net.create_extractor() as extractor:
        extractor.input(0, ncnn.Mat(INPUTS["data"][0]).clone())
        expected = {str(blob): np.array(extractor.extract(blob)[1])[None] for blob in (4, 5)}
    model = lanner.load(path)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_all_close(each.run({"0": INPUTS["data"]}), expected)


def test_every_layer_reads_the_same_from_a_binary_file():
    for layer in CASES:
        inputs = layer.inputs()
        expected = run(layer.text, layer.weights, inputs)
        model = lanner.load(binary_param(layer.text), weights=layer.weights, threads=1)
        found = model.run({name[1:]: blob for name, blob in inputs.items()})
        for blob, wanted in zip(found.values(), expected.values(), strict=True):
            np.testing.assert_array_equal(blob, wanted, str(layer))


def test_a_cut_or_damaged_binary_file_is_an_error():
    whole = np.frombuffer(binary_param(TEXT), np.int32)
    for length in range(4, whole.nbytes):
        with pytest.raises(lanner.Error, match="truncated"):
            lanner.load(whole.tobytes()[:length])
    for place, word, message in [
        (1, -1, "more than 1000000 layers"),
        (3, 256, r"unsupported layers: 256 \(layer 0\)"),
        (4, -1, "truncated or damaged"),
        (7, 32, "layer 0: expected a key from 0 to 31, found 32"),
    ]:
        damaged = whole.copy()
        damaged[place] = word
        with pytest.raises(lanner.Error, match=message):
            lanner.load(damaged.tobytes())


def test_no_weights_are_zeros_and_integers_stand_for_floats():
    assert (run(TEXT.replace("0=-2.5e-01 1=0.75", "0=2 1=3"), None)["clipped"] == 2).all()


def test_any_blob_can_be_an_output_or_an_input():
    stem = run(outputs=["b", "data"])
    assert_close(stem["data"], INPUTS["data"], tolerance=0)
    tail = lanner.load(TEXT.encode(), inputs=["stem"])
    assert_all_close(tail.run({"stem": stem["b"]}), run())
    for side in ("inputs", "outputs"):
        with pytest.raises(lanner.Error, match='no blob "absent"'):
            lanner.load(TEXT.encode(), **{side: ["absent"]})


def test_scales_fold_into_the_layer_before(tmp_path):
    text = param_text(
        "Input data 0 1 data 0=6 1=5 2=3",
        "Convolution a 1 1 data a 0=4 1=3 6=108",
        "Pooling pool 1 1 a pooled 1=2",
        "Convolution b 1 1 pooled b 0=4 1=1 6=16",
        "BatchNorm norm 1 1 b normed 0=4",
        "Scale scale 1 1 normed scaled 0=4 1=1",
        "ReLU relu 1 1 scaled y",
    )
    path = save(tmp_path, text, tagged(108) + tagged(16) + bare(24, positive=True))
    model = lanner.load(path)
    assert {step.name for step in model.describe().steps} & {"norm", "scale", "relu"} == set()
    assert_all_close(model.run(INPUTS), run_ncnn(path, INPUTS))


def test_constants_feed_products_and_embeddings(tmp_path):
    text = param_text(
        "Input x 0 1 x",
        "MemoryData places 0 1 places 0=4",
        'Crop used 2 1 places x used 19="0" 20="1h" 21="0"',
        "Embed embed 1 1 used rows 0=5 1=4 3=20",
        "MemoryData matrix 0 1 matrix 0=2 1=5",
        "MatMul product 2 1 rows matrix y",
    )
    path = save(tmp_path, text, np.int32([3, 1, 2, 0]).tobytes() + tagged(20) + bare(10))
    inputs = {"x": noise(1, 3, 7)}
    assert_all_close(lanner.load(path).run(inputs), run_ncnn(path, inputs))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5 6", "6 6", "truncated: expected 6 layers, found 5"),
        ("5 6", "-1 6", "line 2: expected the number of layers"),
        ("5 6", "2000000 6", "more than 1000000 layers"),
        ("stem 1 1", "stem one 1", 'line 4: expected the number of inputs, found "one"'),
        ("stem a b", "stem a", "line 5: expected the name of a blob"),
        ("1 1 data", "1 1 nowhere", 'line 4: Convolution "stem": no earlier layer makes .*nowhere'),
        ("1 1 data", "0 1", 'Convolution "stem": expected 1 input, found 0'),
        ("0=3 1=3", "0=3 32=3", "line 4: expected key=value"),
        ("0=3 1=3", "0=3 1=3x", 'line 4: expected a number, found "3x"'),
        ("0=3 1=3", "0=3 1=3 3=0", "expected parameter 3 to be from 1"),
        ("1=0.75", "1=0,75", "parameter 1 to be one number, found 2; .* decimal point"),
        ("6=81", "6=80", "80 weights do not make 3 kernels"),
        ("6=81", "6=2147483646", "do not make|truncated"),
        ("6=81", "6=108", 'Convolution "stem": the .bin file is truncated'),
        ("=1,0.125", "=3,0.125", "line 4: expected 3 items in array 10, found 1"),
        ("-1,0c", "-1,*(0c)", 'Reshape "rows": expected up to 5 sizes from the expression'),
        ("-1,0c", "-1,//(1,0)", "expression"),
        ("-1,0c", "-1,3c", "expression"),
        ("-1,0c", "neg(" * 9999 + "1", "expression"),
        ("-1,0c", "-1,7", r"cannot reshape \[1, 3, 3, 4\]"),
        ('6="-1,0c"', "0=-1 1=3 12=0 13=0", "into a batch of 3"),
        ("Clip clip", "Softmax clip", "too old"),
    ],
    ids=lambda text: text[:20],
)
def test_damage_is_named(old, new, message):
    assert old in TEXT
    with pytest.raises(lanner.Error, match=message):
        run(TEXT.replace(old, new, 1).replace("0=-2.5e-01 1=0.75", "0=1"))


def test_a_foreign_param_file_is_named(tmp_path):
    with pytest.raises(lanner.Error, match="line 1: expected 7767517"):
        lanner.load(save(tmp_path, TEXT.removeprefix("7767517\n")))


def test_all_unsupported_layers_are_listed():
    text = re.sub("Clip|Split", "Odd", TEXT).replace("Reshape", "Rare")
    with pytest.raises(lanner.Error) as failure:
        run(text)
    assert str(failure.value).endswith("unsupported layers: Odd (line 5), Rare (line 6)")
    assert failure.value.status == "unsupported"


def test_every_truncation_of_the_weights_is_refused():
    for size in range(0, len(WEIGHTS), 7):
        with pytest.raises(lanner.Error, match="truncated"):
            run(weights=WEIGHTS[:size])


NUMBERS = [0, 1, 2, 3, 7, -1, -2, -233, -234, 2**16, 2**24, 2**31 - 1, -(2**31), "nan", "1e38"]


@settings(max_examples=600)
@given(st.data())
def test_wrong_parameters_and_shapes_give_a_result_or_an_error(data):
    kind = data.draw(st.sampled_from(sorted({one.kind for one in CASES})))
    good = data.draw(st.sampled_from([one for one in CASES if one.kind == kind]))
    lists = st.lists(st.sampled_from(NUMBERS).map(str), min_size=1, max_size=3).map(",".join)
    changes = data.draw(st.dictionaries(st.integers(0, 28), lists, max_size=2))
    shapes = st.lists(st.integers(0, 4), min_size=1, max_size=5).map(tuple)
    blobs = [data.draw(st.just(blob) | shapes) for blob in good.blobs]
    layer = " ".join([good.layer, *itertools.starmap("{}={}".format, changes.items())])
    bad = case(layer, *blobs, outputs=good.outputs)
    try:
        results = run(bad.text, None, bad.inputs(), memory_budget=1 << 20)
    except lanner.Error as error:
        assert str(error)
    else:
        assert all(len(blob) == 1 and 2 <= blob.ndim <= 5 for blob in results.values())


@pytest.mark.parametrize("name", ["fastestdet-ncnn", "ultraface-rfb320-ncnn", "waifu2x-cunet"])
def test_trained_models_match_ncnn(name, shared):
    path = shared / "data" / "models" / name / "model.param"
    model = lanner.load(path)
    inputs = {model.inputs[0].name: np.abs(noise(1, 3, 64, 96)) / 3}
    assert_all_close(model.run(inputs), run_ncnn(path, inputs))


def test_every_benchmark_network_plans_without_weights(shared):
    paths = list((shared / "data" / "ncnn-benchmark").glob("*.param"))
    assert len(paths) == 29
    for path in paths:
        model = lanner.load(path.read_bytes(), reference=True)
        shape = model.inputs[0].shape or (1, 3, 352, 352)
        assert model.describe({model.inputs[0].name: shape}).multiply_adds > 10**7
