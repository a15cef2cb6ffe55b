"""On random graphs, every back end's optimised plan gives what the unoptimised reference gives.

LANNER_EXAMPLES=100 tries a hundred times as many.
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lanner
from graphs import each_instruction_set
from random_graphs import RandomGraph
from support import noise, run_onnxruntime

RANDOMS = st.randoms(use_true_random=False)
SPECIALS = st.sampled_from([(), (), (np.nan, np.inf, -np.inf)])


def examples(count):
    more = int(os.environ.get("LANNER_EXAMPLES", "1"))
    return settings(max_examples=count * more, suppress_health_check=list(HealthCheck))


def assert_matches(found, expected):
    """Sums may cancel, so a small result is allowed the error of the terms, which are near 1."""
    for name, wanted in expected.items():
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(found[name], wanted, rtol=0, atol=2e-4 * scale, strict=True)


def runs(g):
    """The inputs and what the reference makes of them; for a model of one item, a batch too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LANNER_ISA", "portable")  # some reference kernels have vector inner loops
        reference = lanner.load(g.source, reference=True)
    feeds = [g.feeds]
    if all(x.shape[:1] == (1,) for x in g.feeds.values()):
        feeds.append({k: np.concatenate([noise(*x.shape), x, -x]) for k, x in g.feeds.items()})
    return [(inputs, reference.run(inputs)) for inputs in feeds]


@examples(1000)
@given(RANDOMS, SPECIALS, st.sampled_from([1, 2, 3]))
def test_every_instruction_set(random, specials, threads):
    g = RandomGraph(random, specials)
    wanted = runs(g)
    for model in each_instruction_set(g.source, threads):
        for inputs, expected in wanted:
            assert_matches(model.run(inputs), expected)


@pytest.mark.skipif(not lanner.devices(), reason="needs a Vulkan device")
@examples(40)
@given(RANDOMS, SPECIALS, st.sampled_from(["software", "mobile", "desktop"]))
def test_vulkan(random, specials, tiling):
    g = RandomGraph(random, specials)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LANNER_GPU_TILING", tiling)
        patch.setenv("LANNER_CACHE_DIR", "")
        model = lanner.load(g.source, device="vulkan", threads=1)
    for inputs, expected in runs(g):
        assert_matches(model.run(inputs), expected)


@examples(100)
@given(RANDOMS)
def test_the_reference_matches_onnxruntime(random):
    g = RandomGraph(random)
    expected = run_onnxruntime(g.source, g.feeds, optimized=False)
    assert_matches(lanner.load(g.source, reference=True).run(g.feeds), expected)
