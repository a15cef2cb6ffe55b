"""Every ncnn layer type, against the ncnn wheel."""

import numpy as np
import pytest

import lanner
from ncnn_cases import CASES
from ncnn_support import run_ncnn, save
from support import assert_close


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("layers")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_layer_matches_ncnn_alone_and_in_a_batch(case, folder):
    path = save(folder, case.text, case.weights)
    items = [case.inputs(seed) for seed in range(2)]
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
