"""lanner sample, on every format that it reads and writes."""

from functools import partial

import numpy as np
import pytest

from lanner.points import furthest_point_sampling
from support import command, noise

PLY_TYPES = {"u1": "uchar", "i2": "short", "f4": "float", "f8": "double"}
ORDERS = {"ascii": "<", "binary_little_endian": "<", "binary_big_endian": ">"}
TABLE = noise(300, 4)
TINY = (
    "ply\nformat ascii 1.0\nelement vertex 3\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
    "0.0 0.0 0.0\n1.5 0.0 0.0\n0.0 4.0 0.0\n"
)


@pytest.fixture
def sample(tmp_path):
    return partial(command, "sample", cwd=tmp_path)


def picks(xyz, count, start=0):
    return furthest_point_sampling(xyz[None], count, start=start)[0]


def ply(rows, encoding):
    lines = ["ply", f"format {encoding} 1.0", "comment a scan", f"element vertex {len(rows)}"]
    lines += [f"property {PLY_TYPES[rows.dtype[key].str[1:]]} {key}" for key in rows.dtype.names]
    header = "\n".join([*lines, "end_header\n"]).encode()
    if encoding != "ascii":
        return header + rows.astype(rows.dtype.newbyteorder(ORDERS[encoding])).tobytes()
    return header + "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()


def survey():
    """Map coordinates, which float32 could not tell apart, among other fields."""
    fields = [("red", "u1"), ("z", "f4"), ("x", "f8"), ("y", "f8"), ("ring", "i2")]
    rows = np.zeros(len(TABLE), fields)
    rows["x"], rows["y"] = np.float64(TABLE[:, :2].T) / 10 + 5e6
    rows["z"], rows["red"], rows["ring"] = TABLE[:, 2] / 10, np.arange(300) % 256, -np.arange(300)
    return rows, np.column_stack([rows["x"], rows["y"], rows["z"]])


@pytest.mark.parametrize("encoding", ORDERS)
def test_ply_keeps_its_fields_and_encoding(sample, tmp_path, encoding):
    rows, xyz = survey()
    (tmp_path / "in.ply").write_bytes(ply(rows, encoding))
    chosen = picks(xyz, 20, start=7)
    sample("in.ply", 20, "--start", 7, "-o", "out.ply", "--indices", "picks.npy")
    assert (tmp_path / "out.ply").read_bytes() == ply(rows[chosen], encoding)
    np.testing.assert_array_equal(np.load(tmp_path / "picks.npy"), chosen, strict=True)
    assert sample("in.ply", 20, "--start", 7).stdout.encode() == ply(rows[chosen], "ascii")
    sample("in.ply", 20, "--start", 7, "-o", "out.npy")
    table = np.column_stack([xyz, rows["red"], rows["ring"]])
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), table[chosen], strict=True)
    assert "--columns 5" in sample("in.ply", 20, "-o", "out.bin", status=1).stderr
    assert "rounded" in sample("in.ply", 20, "-o", "out.bin", "--columns", 5).stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int16])
def test_npy_keeps_its_type(sample, tmp_path, dtype):
    table = (50 * TABLE).astype(dtype)
    np.save(tmp_path / "in.npy", np.asfortranarray(table))
    sample("in.npy", 30, "-o", "out.npy")
    chosen = picks(table[:, :3].astype(np.float64 if dtype == np.int16 else dtype), 30)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), table[chosen], strict=True)


def test_kitti_goes_through_ply_and_back(sample, tmp_path):
    TABLE.tofile(tmp_path / "in.bin")
    sample("in.bin", 50, "-o", "thin.ply", "--ply", "ascii")
    assert "property float intensity" in (tmp_path / "thin.ply").read_text()
    sample("thin.ply", 50, "-o", "out.bin")
    assert (tmp_path / "out.bin").read_bytes() == TABLE[picks(TABLE[:, :3], 50)].tobytes()
    assert "--columns" in sample("in.bin", 5, "--columns", 7, status=1).stderr


def test_lists_are_kept_and_faces_are_not(sample, tmp_path):
    vertices = (
        "element vertex 2\nproperty float x\nproperty list uchar int seen\n"
        "property float y\nproperty float z\nend_header\n"
    )
    start, rows = "ply\nformat ascii 1.0\n", ["0.0 0 0.0 0.0\n", "1.0 2 7 -8 1.0 1.0\n"]
    faces = "element face 1\nproperty list uint8 int32 vertex_indices\n"
    (tmp_path / "in.ply").write_text(start + faces + vertices + "3 0 1 0\n" + "".join(rows))
    done = sample("in.ply", 2, "--start", 1, "--ply", "binary", "-o", "out.ply")
    assert "only the vertices" in done.stderr
    assert sample("out.ply", 2).stdout == start + vertices + rows[1] + rows[0]
    assert "lists" in sample("in.ply", 2, "-o", "out.npy", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TINY,
        TINY.replace("\n", "\r\n"),
        TINY.replace("\n", "\r"),
        TINY.replace("\n", " \n\n"),
        TINY.replace(" ", "\t"),
        TINY.replace("1.5", "1,5"),
        TINY.rstrip(),
    ],
)
def test_text_as_people_save_it(sample, tmp_path, text):
    (tmp_path / "é.PLY").write_bytes(text.encode())
    assert sample("é.PLY", 3).stdout.endswith("0.0 0.0 0.0\n0.0 4.0 0.0\n1.5 0.0 0.0\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("vertex 3", "vertex 99999999999999999999999", "truncated at row 4"),
        ("vertex 3", "vertex 2", "more than the 2 rows"),
        ("vertex 3", "vertex -3", "count of rows"),
        ("float z", "float w", "no property z"),
        ("float z", "quad z", 'unknown type "quad"'),
        ("float x", "uchar x", 'uint8 in row 2, found "1.5"'),
        ("1.5 0.0", "1.5", "row 2 is too short"),
        ("1.5", "1.5 1", "row 2 is too long"),
        ("1.5", "nan", "finite"),
        ("ascii", "binary_little_endian 1.0\nelement a 9\nproperty double b\ncomment", "truncated"),
        ("ply\n", "", "not a PLY"),
    ],
)
def test_a_damaged_file_leaves_the_output_alone(sample, tmp_path, old, new, message):
    (tmp_path / "in.ply").write_text(TINY.replace(old, new))
    (tmp_path / "out.ply").write_text("before")
    assert message in sample("in.ply", 2, "-o", "out.ply", status=1).stderr
    assert (tmp_path / "out.ply").read_text() == "before"


def test_counts(sample, tmp_path):
    (tmp_path / "in.ply").write_text(TINY)
    assert "COUNT" in sample("in.ply", 0, status=2).stderr
    done = sample("in.ply", 4)
    assert "only 3 points" in done.stderr
    assert done.stdout.endswith("1.5 0.0 0.0\n0.0 0.0 0.0\n")


def test_a_lidar_scan(sample, tmp_path, shared):
    path = shared / "data/clouds/lidar.ply"
    scan = np.frombuffer(path.read_bytes().partition(b"end_header\n")[2], "f4").reshape(-1, 4)
    sample(path, 4096, "-o", "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), scan[picks(scan[:, :3], 4096)])
