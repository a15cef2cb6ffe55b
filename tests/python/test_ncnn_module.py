"""lanner.ncnn beside the ncnn wheel: the same program must give the same results with either."""

import gc
import os
import re
from concurrent.futures import ThreadPoolExecutor

import ncnn as wheel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lanner
import lanner.ncnn as ours
from ncnn_support import bare, exact_net, load_net, param_text, save, tagged
from support import ROOT, assert_close, noise

BRANCHES = param_text(
    "Input data 0 1 data 0=8 1=8 2=3",
    "Convolution stem 1 1 data stem 0=4 1=3 4=1 5=1 6=108",
    "ReLU relu 1 1 stem trunk",
    "Split split 1 2 trunk trunk_0 trunk_1",
    "Pooling pool 1 1 trunk_0 pooled 0=1 4=1",
    "InnerProduct classes 1 1 pooled scores 0=5 2=20",
    "Convolution mask 1 1 trunk_1 mask 0=1 1=1 6=4 9=4",
)
WEIGHTS = tagged(108) + bare(4) + tagged(20) + tagged(4)
PIXEL_TYPES = [
    name for name in wheel.Mat.PixelType.__members__ if not re.search("MASK|SHIFT", name)
]


def plain(thing):
    """What can be compared of a result, with each Mat as its sizes and a copy of its elements."""
    if isinstance(thing, tuple | list):
        return [plain(item) for item in thing]
    if isinstance(thing, memoryview | np.ndarray):
        return np.array(thing)
    if not isinstance(thing, wheel.Mat | ours.Mat):
        return thing
    sizes = [thing.dims, thing.w, thing.h, thing.d, thing.c, thing.elemsize]
    return "empty" if thing.empty() else [*sizes, np.array(thing)]


def assert_same(found, expected, tolerance):
    if isinstance(expected, list):
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, tolerance)
    elif isinstance(expected, np.ndarray):
        assert_close(found, expected, tolerance)
    else:
        assert found == expected


def agree(program, tolerance=1e-5):
    """Run a generator of results with each module."""
    found, expected = ([plain(result) for result in program(ncnn)] for ncnn in (ours, wheel))
    assert expected
    assert_same(found, expected, tolerance)


def picture(height, width, channels):
    return np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)


@pytest.fixture
def branches(tmp_path):
    return save(tmp_path, BRANCHES, WEIGHTS)


def test_mats_are_made_viewed_and_changed_alike():
    def program(ncnn):
        yield ncnn.Mat(), len(ncnn.Mat()), ncnn.Mat().dims, ncnn.Mat().c
        for mat in [ncnn.Mat(5), ncnn.Mat(5, 2), ncnn.Mat((4, 3, 2)), ncnn.Mat(w=4, h=3, d=5, c=2)]:
            mat.fill(0.25)
            mat[3] = 2
            yield mat, mat[3], len(mat), mat.elembits(), mat.row(0), mat.shape().w
        array = noise(3, 4, 8)
        mat = ncnn.Mat(array)
        array[1, 2, 3] = 7
        yield mat.channel(1), mat.channel(2).row(3), mat.channel_range(1, 2), mat.cstep, mat.total()
        yield mat.channel(1).row_range(1, 2), mat.range(3, 9), mat[40], mat.numpy()
        yield mat.reshape(96), mat.reshape(12, 8), mat.reshape((2, 6, 8)), mat.reshape(7)
        volume = mat.reshape(w=4, h=2, d=3, c=4)
        yield volume.channel(1), volume.channel(1).depth(2), volume.channel(2).depth_range(1, 2)
        copy, alias = mat.clone(), ncnn.Mat(mat)
        mat.channel(0).fill(1.0)
        mat.row(1)[2] = 5.0
        yield copy, alias, array
        copy.clone_from(mat.channel(1))
        alias.release()
        yield copy, alias, mat
        words, octets = np.arange(4, dtype=np.int32), np.arange(4, dtype=np.uint8)
        yield ncnn.Mat(words).numpy("i"), ncnn.Mat(octets)
        batch = ncnn.Mat(noise(3, 2, 4, 4), batch_index=1)
        yield batch.n, batch.batch(1), batch.numpy(batch_index=0)

    agree(program, tolerance=0)


@pytest.mark.parametrize("name", PIXEL_TYPES)
def test_pixels_are_converted_bit_for_bit(name):
    channels = {"GRAY": 1, "RGBA": 4, "BGRA": 4}.get(name[6:].split("2")[0], 3)
    pixels = picture(21, 37, channels)

    def program(ncnn):
        kind, stride = getattr(ncnn.Mat.PixelType, name), 37 * channels
        yield int(kind)
        yield ncnn.Mat.from_pixels(pixels, kind, 37, 21)
        yield ncnn.Mat.from_pixels(pixels.tobytes(), kind, 30, 21, stride)
        yield ncnn.Mat.from_pixels_resize(pixels, kind, 37, 21, 50, 13)
        yield ncnn.Mat.from_pixels_resize(pixels, kind, 30, 21, stride, 16, 40)
        yield ncnn.Mat.from_pixels_resize(pixels, kind, 37, 21, target_width=9, target_height=9)
        yield ncnn.Mat.from_pixels_roi(pixels, kind, 37, 21, 3, 4, 20, 10)
        yield ncnn.Mat.from_pixels_roi(pixels, kind, 37, 21, 30, 4, 20, 10)
        yield ncnn.Mat.from_pixels_roi_resize(pixels, kind, 30, 21, stride, 3, 4, 20, 10, 33, 7)

    agree(program, tolerance=0)


@given(st.tuples(*[st.integers(2, 700)] * 4))
def test_resizing_is_bit_exact_at_any_size(sizes):
    pixels = picture(sizes[1], sizes[0], 1)
    agree(lambda ncnn: [ncnn.Mat.from_pixels_resize(pixels, 3, *sizes)], tolerance=0)


def test_pictures_that_ncnn_would_misread():
    pixels = picture(6, 8, 3)
    view = pixels[1:, ::2, ::-1]
    found = ours.Mat.from_pixels(view, ours.Mat.PixelType.PIXEL_RGB, 4, 5)
    np.testing.assert_array_equal(found, view.transpose(2, 0, 1))
    dot = ours.Mat.from_pixels_resize(pixels[:1, :1], ours.Mat.PixelType.PIXEL_RGB, 1, 1, 3, 2)
    np.testing.assert_array_equal(dot, np.broadcast_to(pixels[0, 0, :, None, None], (3, 2, 3)))
    with pytest.raises(ValueError, match="144 bytes do not hold 8 by 7"):
        ours.Mat.from_pixels(pixels, ours.Mat.PixelType.PIXEL_RGB, 8, 7)
    with pytest.raises(TypeError, match="float32"):
        ours.Mat.from_pixels(noise(6, 8, 3), ours.Mat.PixelType.PIXEL_RGB, 8, 6)


def test_functions_on_mats():
    def program(ncnn):
        for mean, norm in [([1, 2, 3], [0.5, 0.25, 3]), ([], [2, 3, 4]), ([1, 2, 3], []), ([], [])]:
            mat = ncnn.Mat(image).clone()
            mat.substract_mean_normalize(mean, norm)
            yield mat
        for kind in [ncnn.BorderType.BORDER_CONSTANT, ncnn.BorderType.BORDER_REPLICATE]:
            yield ncnn.copy_make_border(mat, 1, 2, 3, 0, kind, 114.0)
        yield ncnn.copy_make_border_3d(mat.reshape(7, 5, 3, 1), 1, 0, 0, 1, 2, 1, 0, 1.0)
        yield ncnn.copy_cut_border(mat, 1, 2, 0, 3), ncnn.flatten(mat)
        for resize in [ncnn.resize_nearest, ncnn.resize_bilinear, ncnn.resize_bicubic]:
            result = ncnn.Mat()
            yield resize(mat, result, 11, 4), result, resize(mat, w=3, h=9, opt=ncnn.Option())

    image = noise(3, 5, 7)
    agree(program)


def test_built_in_layers_run_alone():
    def program(ncnn):
        opt = exact_net(ncnn).opt
        opt.use_packing_layout = False
        softmax, mat = ncnn.create_layer("Softmax"), ncnn.Mat(scores).clone()
        yield softmax.load_param(ncnn.ParamDict()), softmax.forward_inplace(mat, opt), mat
        parameters = ncnn.ParamDict()
        for key, value in enumerate([3, 0, 30]):
            parameters.set(key, value)
        yield parameters.get(0, -1), parameters.get(5, 0.5), parameters.type(0), parameters.type(5)
        parameters, clip = ncnn.ParamDict(), ncnn.create_layer("Clip")
        parameters.set(1, 0.1)
        view = mat.numpy()
        yield clip.load_param(parameters), clip.forward_inplace(mat, opt), mat, view
        yield ncnn.create_layer("NoSuchLayer")

    scores = noise(10)
    agree(program)


def test_a_lone_layer_takes_mats_as_weights_and_parameters():
    """The wheel crashes in forward() on a layer from create_layer(), so NumPy is the oracle."""
    x, weights, bias = noise(10), noise(3, 10), noise(3)
    dense, parameters, result = ours.create_layer("InnerProduct"), ours.ParamDict(), ours.Mat()
    for key, value in enumerate([3, 1, 30]):
        parameters.set(key, value)
    dense.load_param(parameters)
    dense.load_model(ours.ModelBinFromMatArray([ours.Mat(weights), ours.Mat(bias)]))
    assert dense.forward(ours.Mat(x), result, ours.Option()) == 0
    assert_close(np.array(result), weights @ x + bias)
    flip, parameters = ours.create_layer("Flip"), ours.ParamDict()
    parameters.set(0, ours.Mat(np.array([-1], np.int32)))
    assert flip.load_param(parameters) == flip.forward(ours.Mat(x), result, ours.Option()) == 0
    assert_close(np.array(result), x[::-1])


def test_any_blob_can_be_given_or_extracted(branches):
    def program(ncnn):
        net = load_net(branches, ncnn)
        net.opt.lightmode = False
        yield net.input_names(), net.output_names(), net.input_indexes(), net.output_indexes()
        yield [(blob.name, blob.producer, blob.consumer) for blob in net.blobs()]
        yield [(layer.type, layer.name, layer.bottoms, layer.tops) for layer in net.layers()]
        for order in [["scores", "mask", "stem", "trunk_1"], ["stem", 5, "mask", "mask"]] * 2:
            with net.create_extractor() as extractor:
                yield extractor.input("data", ncnn.Mat(image).clone())
                yield [extractor.extract(blob) for blob in order]
        extractor, result = net.create_extractor(), ncnn.Mat()
        yield extractor.input("trunk", ncnn.Mat(middle).clone())
        yield extractor.extract("mask", result), result
        yield extractor.input("pooled", ncnn.Mat(middle[0, 0]).clone()), extractor.extract("scores")
        extractor = net.create_extractor()
        extractor.input(0, ncnn.Mat(noise(3, 3, 6, 6), batch_index=0))
        del net
        gc.collect()
        yield extractor.extract("scores")[1].numpy(batch_index=0)

    image, middle = noise(3, 9, 7), noise(4, 5, 4)
    agree(program)


def test_shared_layers_run_once(branches, monkeypatch):
    def counted_run(model, inputs):
        shapes = {name: blob.shape for name, blob in inputs.items()}
        work.append(model.describe(shapes).multiply_adds)
        return run(model, inputs)

    run, net = lanner.Model.run, load_net(branches, ours)
    whole = lanner.load(branches).describe().multiply_adds
    monkeypatch.setattr(lanner.Model, "run", counted_run)

    def extract(*names):
        work.clear()
        extractor = net.create_extractor()
        extractor.input("data", ours.Mat(8, 8, 3))
        assert not any(extractor.extract(name)[0] for name in names)
        return sum(work)

    work = []
    assert extract("scores", "mask", "scores", "trunk") == whole
    assert extract("stem", "mask", "pooled", "scores") == whole
    # The first extractor that reaches back into layers that it has run shows what to keep.
    assert extract("mask", "scores", "stem") > whole
    assert extract("mask", "scores", "stem") == whole


def test_changing_a_result_leaves_the_extractor_alone(branches):
    extractor = load_net(branches, ours).create_extractor()
    extractor.input("data", ours.Mat(noise(3, 8, 8)))
    extractor.extract("trunk")[1].fill(0)
    expected = lanner.load(branches).run({"data": noise(3, 8, 8)[None]})["mask"]
    assert_close(np.array(extractor.extract("mask")[1]), expected[0])


def test_threads_share_a_net(branches):
    def scores(seed):
        extractor = net.create_extractor()
        extractor.input("data", ours.Mat(noise(3, 8, 8, seed=seed)))
        return np.array(extractor.extract("scores")[1])

    net = load_net(branches, ours)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(scores, range(16)))
    np.testing.assert_array_equal(found, [scores(seed) for seed in range(16)])


def test_custom_layers_with_parameters_and_weights(tmp_path):
    text = param_text(
        "Input data 0 1 data",
        "Scale before 1 1 data scaled 0=3",
        "Gain gain 1 1 scaled gained 0=3 1=0.5",
        "Halve halve 1 1 gained halved",
        "Split split 1 2 halved a b",
        "Bias after 1 1 a shifted 0=3",
        "ReLU relu 1 1 b rectified",
    )
    halves = np.uint32(0x01306B47).tobytes() + np.float16([1, 2, 3, 0]).tobytes()
    path = save(tmp_path, text, bare(3, 1) + halves + bare(3, 2))

    def program(ncnn):
        events, alive = [], []

        class Gain(ncnn.Layer):
            def __init__(self):
                ncnn.Layer.__init__(self)
                self.one_blob_only = True
                alive.append(self)

            def load_param(self, pd):
                self.count, self.offset = pd.get(0, 0), pd.get(1, 0.0)
                return 0

            def load_model(self, mb):
                self.gains = np.array(mb.load(self.count, 0))
                return 0

            def forward(self, bottom_blob, top_blob, opt):
                events.append("forward")
                y = np.array(bottom_blob)[:, ::2] * self.gains[:, None, None] + self.offset
                top_blob.clone_from(ncnn.Mat(y), opt.blob_allocator)
                return 0

        class Halve(ncnn.Layer):
            def __init__(self):
                ncnn.Layer.__init__(self)
                self.one_blob_only = self.support_inplace = True
                alive.append(self)

            def forward_inplace(self, blob, opt):
                blob.numpy()[...] /= 2
                return 0

        net = exact_net(ncnn)
        for layer in (Gain, Halve):
            net.register_custom_layer(layer.__name__, layer, lambda _: events.append("destroyed"))
        yield net.load_param(str(path)), net.load_model(str(path.with_suffix(".bin")))
        yield net.input_names(), net.output_names()
        with net.create_extractor() as extractor:
            extractor.input("data", ncnn.Mat(image).clone())
            yield extractor.extract("shifted"), extractor.extract("rectified")
        net.clear()
        yield events, len(net.layers())

    image = noise(3, 4, 4)
    agree(program)


def test_failures_are_returned(branches, tmp_path, capfd):
    short, unknown = tmp_path / "short.bin", tmp_path / "unknown.param"
    short.write_bytes(WEIGHTS[:-4])
    unknown.write_text(BRANCHES.replace("ReLU", "Mystery"))

    def program(ncnn):
        yield ncnn.Net().load_param(str(tmp_path / "absent.param"))
        yield ncnn.Net().load_param(str(short)), ncnn.Net().load_param(str(unknown))
        yield ncnn.Net().load_model(str(short))
        net = ncnn.Net()
        yield net.load_param_mem(BRANCHES), net.load_model(str(tmp_path / "absent.bin"))
        yield net.load_model(str(short)), net.load_model(ncnn.DataReaderFromEmpty())
        extractor = net.create_extractor()
        yield extractor.input("nothing", ncnn.Mat(1)), extractor.extract("nothing")
        yield extractor.extract("mask")[0] < 0, extractor.extract(99), ncnn.set_cpu_powersave(3)

    agree(program)
    extractor = load_net(branches, ours).create_extractor()
    assert extractor.extract("mask")[0] == -1
    extractor.input("data", ours.Mat(8, 8, 2))
    assert extractor.extract("mask")[0] == -1
    messages = capfd.readouterr().err
    for cause in [
        "Mystery",
        "truncated",
        '"data" is missing',
        "expected 3 input channels, found 2",
    ]:
        assert cause in messages


def test_no_detection_is_an_empty_mat_and_words_are_integers(tmp_path):
    text = param_text(
        "Input map 0 1 map",
        "Input words 0 1 words",
        "Yolov3DetectionOutput head 1 1 map boxes 0=1 1=1 2=0.9 4=1.0,1.0 -23305=1,0 -23306=1,8.0",
        "Embed embed 1 1 words rows 0=2 1=5 3=10",
    )
    path = save(tmp_path, text, tagged(10))

    def program(ncnn):
        extractor = load_net(path, ncnn).create_extractor()
        extractor.input("map", ncnn.Mat(np.zeros((6, 2, 2), np.float32)).clone())
        extractor.input("words", ncnn.Mat(np.array([4, 0, 2], np.int32)).clone())
        status, boxes = extractor.extract("boxes")
        yield status, boxes, boxes.h, extractor.extract("rows")

    agree(program)


def test_options_have_the_wheels_names_and_defaults():
    theirs, options = wheel.Option(), ours.Option()
    for name in dir(theirs):
        if not name.startswith("_") and name not in ("num_threads", "use_fp16_storage"):
            assert getattr(options, name) == getattr(theirs, name)
    assert not options.use_fp16_storage
    options.use_shader_pack8 = options.use_image_storage = True
    with pytest.raises(AttributeError):
        options.num_thread = 1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("uses_gpu", [False, True])
def test_threads_and_device_are_honoured(branches, monkeypatch, threads, uses_gpu):
    def noted_run(model, inputs):
        summary = model.describe()
        assert summary.threads == threads
        devices.update(step.device.split(":")[0] for step in summary.steps)
        return run(model, inputs)

    if uses_gpu and not ours.get_gpu_count():
        pytest.skip("needs a Vulkan device")
    run, devices = lanner.Model.run, set()
    expected = lanner.load(branches).run({"data": noise(3, 8, 8)[None]})["mask"]
    options, net = exact_net(ours).opt, ours.Net()
    options.num_threads, options.use_vulkan_compute = threads, uses_gpu
    options.blob_allocator = ours.UnlockedPoolAllocator()
    net.opt = options
    options.num_threads = 9
    net.set_vulkan_device(ours.get_gpu_device(0))
    assert net.load_param(branches) == net.load_model(branches.with_suffix(".bin")) == 0
    monkeypatch.setattr(lanner.Model, "run", noted_run)
    extractor = net.create_extractor()
    extractor.input("data", ours.Mat(noise(3, 8, 8)))
    assert_close(np.array(extractor.extract("mask")[1]), expected[0])
    assert ("vulkan" in devices) == uses_gpu


def test_lower_precision_is_honoured(branches):
    net, image = load_net(branches, ours), noise(3, 8, 8)
    net.opt.use_bf16_storage = True
    extractor = net.create_extractor()
    extractor.input("data", ours.Mat(image))
    expected = lanner.load(branches, precision="bf16", outputs=["stem"]).run({"data": image[None]})
    assert_close(np.array(extractor.extract("stem")[1]), expected["stem"][0], tolerance=0)


def test_extraction_goes_on_from_an_int8_blob(tmp_path):
    text = param_text(
        "Input data 0 1 data",
        "Convolution a 1 1 data a 0=4 1=1 6=12 8=102 9=1",
        "Convolution b 1 1 a b 0=2 1=1 6=8 8=2",
    )
    scales = [np.float32(numbers).tobytes() for numbers in ([60] * 4 + [30, 20], [60] * 2 + [20])]
    path, image = (
        save(tmp_path, text, tagged(12) + scales[0] + tagged(8) + scales[1]),
        noise(3, 4, 4),
    )

    def program(ncnn):
        net = load_net(path, ncnn)
        net.opt.lightmode = False
        extractor = net.create_extractor()
        extractor.input("data", ncnn.Mat(image).clone())
        yield extractor.extract("a"), extractor.extract("b")

    agree(program)


def test_gpus_are_listed_as_lanner_lists_them():
    names = [ours.get_gpu_device(i).info().device_name() for i in range(ours.get_gpu_count())]
    assert names == [device.name for device in lanner.devices()]
    assert ours.get_gpu_device(len(names)) is None


def test_powersave_picks_cores():
    counts = [ours.get_cpu_count(), ours.get_little_cpu_count(), ours.get_big_cpu_count()]
    assert counts[0] == counts[1] + counts[2]
    for powersave in (1, 2, 0):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        assert ours.set_cpu_powersave(powersave) == 0
        assert ours.get_cpu_powersave() == powersave
        assert len(os.sched_getaffinity(0)) == (counts[powersave] or counts[0])


def test_the_manuals_example_runs(branches, monkeypatch, capsys):
    page = (ROOT / "docs" / "ncnn-module.md").read_text()
    monkeypatch.chdir(branches.parent)
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    exec(example, {})
    exec(example.replace("import lanner.ncnn as ncnn", "import ncnn"), {})
    found, expected = capsys.readouterr().out.splitlines()
    assert found == expected


def test_a_param_file_as_people_save_it():
    net = ours.Net()
    assert (
        net.load_param_mem("\ufeff\r\n7767517\r\n\r\n2 2\rInput\tx 0 1 x \n\nReLU é 1 1 x y") == 0
    )
    assert [layer.name for layer in net.layers()] == ["x", "é"]
