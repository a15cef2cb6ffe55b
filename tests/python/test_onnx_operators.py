"""ONNX operators against ONNX Runtime, or where it cannot vouch against their definition."""

import numpy as np
import pytest

import lanner
from onnx_cases import FAMILIES, Fed, one, written
from support import assert_close, noise, run_onnxruntime


def run(case, **options):
    return list(lanner.load(case.model, threads=1, **options).run(case.inputs).values())


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_results_equal_onnxruntime(family):
    for case in family():
        expected = run_onnxruntime(case.model, case.inputs).values()
        for reference in (False, True):
            try:
                for found, wanted in zip(run(case, reference=reference), expected, strict=True):
                    assert_close(found, wanted)
            except (AssertionError, lanner.Error) as error:
                pytest.fail(f"{case.name}, {reference=}: {error}")


@pytest.mark.parametrize("length", [1, 2, 10, 64, 97, 400])
def test_fourier_transforms_equal_numpy_in_float64(length):
    x = noise(2, length, 2, dtype=np.float64)
    for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
        expected = transform(x[..., 0] + 1j * x[..., 1])
        found = run(one("DFT", 20, x, inverse=inverse))[0]
        assert_close(found, np.stack([expected.real, expected.imag], -1), 1e-13)
    real = run(one("DFT", 20, x, length + 3, inverse=1, onesided=1))[0]
    assert_close(real[..., 0], np.fft.irfft(x[..., 0] + 1j * x[..., 1], length + 3), 1e-13)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("largest", [0, 1])
def test_nan_ranks_highest_in_vectors_as_in_single_numbers(axis, count, largest):
    x = np.round(noise(22, 23))
    x[noise(22, 23, seed=1) > 2] = np.nan
    keys = np.nan_to_num(x, nan=np.inf)
    expected = np.argsort(-keys if largest else keys, axis, kind="stable").take(range(count), axis)
    for array in (x, x.astype(np.float64)):
        found = run(one("TopK", 11, array, [count], results=2, axis=axis, largest=largest))
        assert_close(found[0], np.take_along_axis(array, expected, axis), 0)
        assert_close(found[1], expected)


@pytest.mark.parametrize("alpha", [2.0, -2.0])
def test_celu_leaves_positive_numbers_whatever_the_sign_of_alpha(alpha):
    x = noise(20)
    expected = np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0)
    assert_close(run(one("Celu", 12, x, alpha=alpha))[0], expected)


def test_group_norm_of_opset_18_scales_whole_groups():
    x, scale, bias = noise(2, 6, 5), *noise(2, 2)
    by_channel = one("GroupNormalization", 21, x, scale.repeat(3), bias.repeat(3), num_groups=2)
    found = run(one("GroupNormalization", 18, x, scale, bias, num_groups=2))[0]
    assert_close(found, run_onnxruntime(by_channel.model, by_channel.inputs)["out0"])


def test_recurrent_layer_with_the_batch_first():
    x, state, weights = noise(5, 3, 4), noise(2, 3, 2), [noise(2, 6, 4), noise(2, 6, 2), None, None]
    common = {"results": 2, "hidden_size": 2, "direction": "bidirectional"}
    y, last = run(one("GRU", 14, x, *weights, Fed(state), **common))
    found = run(
        one("GRU", 14, x.swapaxes(0, 1), *weights, Fed(state.swapaxes(0, 1)), layout=1, **common)
    )
    assert_close(found[0], y.transpose(2, 0, 1, 3))
    assert_close(found[1], last.swapaxes(0, 1))


def test_spelled_out_softmax_is_one_step_and_keeps_a_near_certainty():
    case = written(
        """spelled (float[2,3] x) => (float[] y, float[] z) <int64[1] axes = {1}> {
            largest = ReduceMax<axes = [1]>(x)
            shifted = Sub(x, largest)
            powers = Exp(shifted)
            total = ReduceSum(powers, axes)
            y = Div(powers, total)
            logarithm = Log(total)
            z = Sub(shifted, logarithm)
        }""",
        x=np.float32([[0, -20, -21], [1, 1, 0]]),
    )
    x = case.inputs["x"].astype(np.float64)
    expected = x - np.logaddexp.reduce(x, axis=1, keepdims=True)
    y, z = run(case)
    np.testing.assert_allclose(y, np.exp(expected), rtol=1e-5)
    np.testing.assert_allclose(z, expected, rtol=1e-5)
    assert len(lanner.load(case.model).describe().steps) == 2


def test_branch_that_cannot_be_taken_need_not_be_valid():
    case = written(
        """dead_branch (float[2] x) => (float[] y) <bool no = {0}> {
            y = If(no) <then_branch = a () => (float[] p) { p = Frobnicate(x) },
                        else_branch = b () => (float[] q) { q = Neg(x) }>
        }""",
        x=noise(2),
    )
    assert_close(run(case)[0], -noise(2))


SAMPLES = np.zeros((100, 200), np.float32)


@pytest.mark.parametrize(
    ("case", "mean", "deviation"),
    [
        (one("RandomNormalLike", 22, SAMPLES, mean=3.0, scale=2.0, seed=1.0), 3, 2),
        (one("RandomNormal", 22, shape=[19999], dtype=11, seed=2.0), 0, 1),
        (one("RandomUniformLike", 22, SAMPLES, low=-1.0, high=5.0, seed=3.0), 2, 3**0.5),
        (one("RandomUniform", 22, shape=[100, 200], seed=4.0), 0.5, 12**-0.5),
        (one("Bernoulli", 22, SAMPLES + 0.1, seed=5.0), 0.1, 0.3),
        (one("Dropout", 22, SAMPLES + 1, 0.2, np.True_, seed=6), 1, 0.5),
        (
            one("Multinomial", 22, np.log(np.float32([[1, 2, 1]])), sample_size=20000, seed=7.0),
            1,
            0.5**0.5,
        ),
    ],
    ids=lambda given: getattr(given, "name", ""),
)
def test_random_numbers_follow_their_distribution_and_seed(case, mean, deviation):
    model = lanner.load(case.model)
    first, second = (model.run(case.inputs)["out0"] for _ in range(2))
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.03
    assert_close(run(case)[0], first, 0)


def test_random_numbers_without_a_seed_differ_between_loads():
    case = one("RandomUniform", 22, shape=[8])
    assert not np.array_equal(run(case), run(case))


X = noise(3, 4)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (one("Reshape", 17, X, [5, -1]), r"cannot give a tensor of shape \[3, 4\] the shape"),
        (one("Softmax", 17, X, axis=2), "expected one of 2 axes, found axis 2"),
        (one("Squeeze", 17, X, [0]), "expected a size of 1 along axis 0"),
        (one("Split", 17, X, [1, 1], results=2), "add up to 3"),
        (one("TopK", 17, X, [5], results=2), "cannot take 5 elements"),
        (one("GatherElements", 17, X, Fed(np.int64([[3]]))), "from -3 to 2, found 3"),
        (one("ScatterND", 17, X, Fed(np.int64([[-4]])), noise(1, 4)), "from -3 to 2, found -4"),
        (one("RoiAlign", 17, noise(1, 1, 2, 2), noise(1, 4), Fed(np.int64([1]))), "below 1"),
        (one("Resize", 17, X, None, [1.0, 2.0], mode="lanczos"), 'found "lanczos"'),
        (one("Einsum", 17, X, X, equation="ij,jk"), "different sizes"),
        (one("Cast", 21, X, to=17), "float8e4m3fn is not supported"),
        (one("Add", 6, X, noise(3), broadcast=1, axis=0), "before opset 7"),
        (one("Tile", 17, X, [2**62, 2**62]), "limit"),
        (one("Relu", 17, X, results=2), "no output 2"),
        (one("SequenceAt", 17, X, 0), "expected a sequence"),
        (one("SplitToSequence", 17, X), "unsupported kind: sequence"),
    ],
    ids=lambda given: getattr(given, "name", ""),
)
def test_bad_arguments_are_named(case, words):
    with pytest.raises(lanner.Error, match=words):
        run(case)
