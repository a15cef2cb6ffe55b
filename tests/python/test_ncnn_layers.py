"""Every ncnn layer type, against the ncnn wheel."""

import re

import ncnn
import numpy as np
import pytest

import lanner
from ncnn_cases import CASES
from ncnn_support import case, param_text, run_ncnn, save
from support import ROOT, assert_close, noise


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("layers")


@pytest.mark.parametrize("layer", CASES, ids=str)
def test_layer_matches_ncnn_alone_and_in_a_batch(layer, folder):
    path = save(folder, layer.text, layer.weights)
    items = [layer.inputs(seed) for seed in range(2)]
    expected = [run_ncnn(path, item) for item in items]
    for reference in (True, False):
        model = lanner.load(path, threads=1, reference=reference)
        found = model.run(items[0])
        assert list(found) == list(expected[0])
        for name, blob in found.items():
            assert_close(blob, expected[0][name])
    batch = {name: np.concatenate([item[name] for item in items]) for name in items[0]}
    for name, blobs in model.run(batch).items():
        for blob, alone in zip(blobs, expected, strict=False):
            rows = alone[name].shape[1]
            assert_close(blob[None, :rows], alone[name])
            assert not blob[rows:].any()


def test_attention_with_a_cache_equals_attention_over_everything(tmp_path):
    """The wheel's cache of keys has a private layout, so only the results can be compared."""
    whole = case("SDPA", (4, 2, 6), (2, 5, 6), (2, 5, 7))
    queries, keys, values = whole.inputs().values()
    expected = run_ncnn(save(tmp_path, whole.text), whole.inputs())["y0"]
    model = lanner.load(case("SDPA 7=1", *[()] * 5, outputs=3).text.encode())
    cache = [np.zeros((1, 0), np.float32)] * 2
    for part in (slice(0, 3), slice(3, 5)):
        blobs = [queries, keys[:, :, part], values[:, :, part], *cache]
        found, *cache = model.run({f"x{i}": blob for i, blob in enumerate(blobs)}).values()
    assert_close(found, expected)


def run_alone(layer, blob):
    return lanner.load(case(layer, ()).text.encode()).run({"x0": blob[None]})["y0"][0]


def test_arg_max_which_the_wheel_lacks():
    blob = np.float32([[1, 7, 3], [9, 0, 7]])
    assert_close(run_alone("ArgMax", blob), np.float32([[3]]))
    assert_close(run_alone("ArgMax 0=1 1=3", blob), np.float32([[9, 7, 7], [3, 5, 1]]))


@pytest.mark.parametrize(("kind", "pool"), [(0, np.max), (1, np.mean)])
def test_spatial_pyramid_which_the_wheel_lacks(kind, pool):
    blob = noise(3, 5, 6)
    quarters = np.pad(blob, [(0, 0), (1, 0), (0, 0)]).reshape(3, 2, 3, 2, 3)
    expected = np.concatenate([pool(blob, axis=(1, 2)), pool(quarters, axis=(2, 4)).ravel()])
    assert_close(run_alone(f"SPP 0={kind} 1=2", blob), expected)


@pytest.mark.parametrize("narrow", [2, 4])
def test_casts_there_and_back_round_as_in_ncnn(narrow, tmp_path):
    lines = ["Input x 0 1 x", f"Cast a 1 1 x a 0=1 1={narrow}", f"Cast b 1 1 a y 0={narrow} 1=1"]
    path, inputs = save(tmp_path, param_text(*lines)), {"x": noise(1, 3, 5)}
    found = lanner.load(path).run(inputs)["y"]
    assert_close(found, run_ncnn(path, inputs)["y"], tolerance=2**-7 if narrow == 4 else 0)
    assert not (found.view(np.uint32) & 0x1FFF).any()


def test_the_support_table_is_true():
    rows = re.findall(
        r"^\| (.+?) \| (.+) \|$", (ROOT / "docs" / "ncnn.md").read_text(), re.MULTILINE
    )
    listed = {kind for _, cell in rows for kind in re.findall(r"`([A-Z]\w+)`", cell)}
    assert listed == {one.kind for one in CASES} | {"Input", "ArgMax", "SPP"}
    for index in range(256):
        if layer := ncnn.create_layer(index):
            assert index in map(ncnn.layer_to_index, listed), f"layer {index}: {layer.type}"
