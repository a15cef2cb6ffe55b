"""lanner classify, and the pictures and label files that it reads. Pillow is the oracle."""

import io
import json
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import ROOT, command, node, noise, onnx_model

DIGITS = ROOT / "examples/digits"
AS_BYTES = ["--range", "255", "--mean", "0", "--std", "1"]
FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photo(width=45, height=31, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1"))


def flatten(example):
    """A model whose scores are its input."""
    with open("m.onnx", "wb") as file:
        file.write(onnx_model([node("Flatten", ["x"], ["y"])], {"x": example}))
    return "m.onnx"


def seen(path, example, *options):
    """What a model with an input like `example` is given."""
    command("run", flatten(example), path, "-o", "y.npy", *options)
    return np.load("y.npy")[0]


def planes(picture):
    return np.asarray(picture).transpose(2, 0, 1).ravel()


def assert_read_as(path, expected, levels=0):
    width, height = expected.size
    found = seen(path, [1, 3, height, width], "--stretch", *AS_BYTES)
    np.testing.assert_allclose(found, planes(expected), rtol=0, atol=levels)


def classes(*arguments, status=0):
    return json.loads(command("classify", *arguments, "--json", status=status).stdout)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_file(width, height, depth, rows, interlaced=0):
    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def many_scans():
    stream = io.BytesIO()
    photo().save(stream, "jpeg", progressive=True)
    whole = stream.getvalue()
    return whole[:-2] + whole[whole.rindex(b"\xff\xda") : -2] * 1000 + whole[-2:]


# ---- Decoding ----


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_png_of_any_mode(mode):
    picture = photo().convert(mode)
    if "A" in mode:
        picture.putalpha(photo(seed=1).convert("L"))
    picture.save("ünï.PNG", **({"transparency": 3} if mode == "P" else {}))
    assert_read_as("ünï.PNG", picture.convert("RGB"))


def test_png_of_16_bits_or_interlaced(tmp_path):
    pixels = np.asarray(photo())
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save("grey.png")
    assert_read_as("grey.png", Image.fromarray(pixels[..., 0]).convert("RGB"))
    (tmp_path / "deep.png").write_bytes(png_file(45, 31, 16, pixels.astype(np.uint16) * 257))
    assert_read_as("deep.png", photo())
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    rows = [row for y, dy, x, dx in [*passes, (1, 2, 0, 1)] for row in pixels[y::dy, x::dx]]
    (tmp_path / "interlaced.png").write_bytes(png_file(45, 31, 8, rows, interlaced=1))
    assert_read_as("interlaced.png", photo())


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_of_any_mode(mode, progressive):
    picture = photo().convert(mode)
    if mode == "CMYK":
        picture = Image.merge(mode, [*picture.split()[:3], photo(seed=1).convert("L")])
    picture.save("p.JPG", progressive=progressive)
    assert_read_as("p.JPG", Image.open("p.JPG").convert("RGB"), levels=1)


@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
@pytest.mark.parametrize("orientation", range(1, 10))
def test_exif_turns_a_picture_upright(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo().save(name, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(name)).resize((13, 10), FILTERS["bilinear"])
    found = seen(name, [1, 3, 10, 13], "--stretch", *AS_BYTES)
    np.testing.assert_allclose(found, planes(expected), rtol=0, atol=1)


# ---- Resizing and normalising ----


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("size", [(640, 427), (301, 500), (256, 256), (30, 17), (1, 1)])
def test_the_default_is_imagenets_recipe_to_the_byte(name, size):
    photo(*size).save("p.png", compress_level=0)
    width, height = (256 * side // min(size) for side in size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    resized = photo(*size).resize((width, height), FILTERS[name])
    expected = (
        np.asarray(resized.crop((left, top, left + 224, top + 224))) / 255 - MEAN
    ) / DEVIATION
    found = seen("p.png", ["n", 3, "height", "width"], "--filter", name)
    np.testing.assert_allclose(found, planes(expected), rtol=0, atol=1e-5)


def test_a_picture_takes_the_inputs_layout_and_type():
    photo(6, 4).save("p.png")
    pixels = np.asarray(photo(6, 4))
    found = seen("p.png", np.zeros((1, 4, 6, 3), np.uint8), "--stretch")
    np.testing.assert_array_equal(found, pixels.ravel(), strict=True)
    found = seen("p.png", np.zeros((1, 3, 4, 6), np.float16), "--crop", "1")
    np.testing.assert_allclose(found, planes((pixels / 255 - MEAN) / DEVIATION), atol=2e-3)
    found = seen("p.png", [1, 1, 4, 6], "--stretch", *AS_BYTES)
    np.testing.assert_array_equal(found, np.ravel(photo(6, 4).convert("L")))
    caffe = ["--bgr", "--range", "255", "--mean", "104,117,123", "--std", "2"]
    found = seen("p.png", [1, 3, 9, 9], "--size", "6x4", "--stretch", *caffe)
    np.testing.assert_array_equal(found, planes((pixels[..., ::-1] - [104, 117, 123]) / 2))


# ---- classify ----


def test_the_sample_digits_are_read():
    options = ["--labels", DIGITS / "labels.txt", "--stretch", "--mean", "0", "--std", "1"]
    rows = classes(DIGITS / "digits.onnx", DIGITS / "samples", *options, "--softmax", "--top", "99")
    assert [row["top"][0]["index"] for row in rows] == list(range(10))
    assert rows[7]["top"][0]["label"] == "seven"
    assert sum(entry["score"] for entry in rows[7]["top"]) == pytest.approx(1)


def test_ties_are_kept_and_nan_comes_last():
    np.float32([1, np.nan, 7, 7, 0.5, 7, -1, 1, 0]).tofile("x.bin")
    lines = command("classify", flatten([1, 1, 3, 3]), "x.bin", "x.bin", "--format", "cann").stdout
    best = enumerate([(2, 7), (3, 7), (5, 7), (0, 1), (7, 1)], 1)
    top = "".join(f"[INFO]  top {n}: index[{i}] value[{score}.000000]\n" for n, (i, score) in best)
    assert lines == f"[INFO]  Result of picture 1:\n{top}[INFO]  Result of picture 2:\n{top}"
    assert classes("m.onnx", "x.bin", "--top", "9")[0]["top"][-1] == {"index": 1, "score": None}


@pytest.mark.parametrize(("declared", "batch"), [(1, 1), (1, 2), (1, 8), ("n", 50), (4, 8)])
def test_any_batch_gives_each_picture_its_own_result(declared, batch):
    os.makedirs("many/more")
    items = noise(21, 3 * 5 * 4)
    for index, item in enumerate(items):
        item.tofile(f"many/{index}.bin" if index < 15 else f"many/more/{index}.BIN")
    open("many/7.jpg", "wb").close()
    rows = classes(flatten([declared, 3, 5, 4]), "many", "--batch", batch, "-t", "1", status=1)
    found = [[entry["index"] for entry in row["top"]] for row in rows if "error" not in row]
    assert found == np.argsort(-items)[:, :5].tolist()


def test_bad_pictures_are_reported_and_the_rest_are_done(tmp_path):
    photo().save("good.jpg")
    photo().save("good.png")
    jpeg, png = ((tmp_path / name).read_bytes() for name in ("good.jpg", "good.png"))
    bad = {
        "cut.jpg": (jpeg[:-400], "Premature end"),
        "scans.jpg": (many_scans(), "1000 scans"),
        "cut.png": (png[:-400], "truncated"),
        "empty.png": (b"", "empty"),
        "huge.png": (png_file(900_000, 900_000, 8, []), "limit"),
        "page.jpg": (b"<html>", "not a JPEG or PNG"),
        "short.bin": (bytes(10), "expected 768 bytes"),
    }
    models = ["net.param", "net.bin", "app.param.bin", "app.bin"]
    ignored = dict.fromkeys(["._good.jpg", "notes.txt", *models], b"?")
    for name, contents in ({name: pair[0] for name, pair in bad.items()} | ignored).items():
        (tmp_path / name).write_bytes(contents)
    (tmp_path / "misnamed.jpg").write_bytes(png)
    os.symlink(".", "loop")
    os.mkfifo("pipe.png")
    done = command("classify", flatten([1, 3, 8, 8]), ".", "absent.png", "--json", status=1)
    rows = {row["picture"].removeprefix("./"): row for row in json.loads(done.stdout)}
    assert set(rows) == {*bad, "good.jpg", "good.png", "misnamed.jpg", "absent.png"}
    for name, (_, cause) in bad.items():
        assert cause in rows[name]["error"] and name in done.stderr
    assert rows["misnamed.jpg"]["top"] == rows["good.png"]["top"]
    assert "8 of 11 pictures" in done.stderr


def test_what_cannot_be_classified_is_refused():
    os.mkdir("nothing")
    assert "nothing" in command("classify", flatten([1, 3, 8, 8]), "nothing", status=1).stderr
    assert "--std" in command("classify", "m.onnx", "p.png", "--std", "0", status=2).stderr
    assert "32768" in command("classify", "m.onnx", "p.png", "--size", "32769", status=2).stderr
    assert "[1, 5]" in command("classify", flatten([1, 5]), "p.png", status=1).stderr


@pytest.mark.parametrize(
    "contents",
    [
        "cat\n2 dogs\ncafé, noir".encode(),
        "\ufeffcat\r\n2 dogs\r\ncafé, noir\r\n\r\n".encode(),
        "\n  cat \r\r2 dogs\t\rcafé, noir\r".encode(),
        "cat\r\n2 dogs\r\ncafé, noir\r\n".encode("utf-16"),
        "0: cat\n1: 2 dogs\n2: café, noir\n".encode(),
        "n02123045 cat\nn02084071 2 dogs\nn07920052\tcafé, noir\n".encode(),
    ],
)
def test_label_files_as_people_save_them(tmp_path, contents):
    (tmp_path / "labels.txt").write_bytes(contents)
    np.float32([3, 2, 1]).tofile("x.bin")
    (row,) = classes(flatten([1, 3, 1, 1]), "x.bin", "--labels", "labels.txt")
    assert [entry["label"] for entry in row["top"]] == ["cat", "2 dogs", "café, noir"]


def test_labels_must_be_as_many_as_the_classes(tmp_path):
    (tmp_path / "labels.txt").write_text("background\na\nb\nc\n")
    np.float32([3, 2, 1]).tofile("x.bin")
    done = command("classify", flatten([1, 3, 1, 1]), "x.bin", "-l", "labels.txt", status=1)
    assert "3 classes, found 4" in done.stderr
