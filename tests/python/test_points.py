"""lanner.points and the ai.lanner operators against plain NumPy. The C tests cover the index."""

import ctypes
import runpy

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

import lanner
from lanner import points
from support import ROOT, assert_close, node, noise, onnx_model

FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64]
GRID = ([0.5, 0.25, 1.0], [-1, -1, -2, 1.5, 1, 2])


def plain_sampling(cloud, count, start=0):
    if cloud.dtype == ml_dtypes.bfloat16:
        cloud = cloud.astype(np.float32)
    picks, nearest = [start], np.full(len(cloud), np.inf, np.float32)
    while len(picks) < count:
        with np.errstate(over="ignore"):
            x, y, z = ((cloud - cloud[picks[-1]]) ** 2).T
            nearest = np.minimum(nearest, (x + y + z).astype(np.float32))
        picks.append(nearest.argmax())
    return np.int32(picks)


def squared_distances(centers, cloud):
    return ((centers[:, :, None] - cloud[:, None]) ** 2).sum(axis=3)


class Foreign:
    """A tensor that offers only DLPack. NumPy cannot export bfloat16, so its code is written in."""

    def __init__(self, array):
        self.array = array
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self):
        if self.array.dtype != ml_dtypes.bfloat16:
            return self.array.__dlpack__()
        capsule = self.array.view(np.uint16).__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + 20).value = 4
        return capsule


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_sampling_takes_any_type_and_strides(dtype, wrap):
    clouds = (100 * noise(3, 3, 1800)).astype(dtype).transpose(0, 2, 1)[:, ::-2]
    expected = [plain_sampling(cloud, 100) for cloud in clouds]
    assert_close(points.point.npu_furthest_point_sampling(wrap(clouds), 100), expected)


@pytest.mark.parametrize(
    ("batch", "size", "count", "slope", "sums"),
    [
        (47, 717, 580, 0, (173130, 173651, 113452)),
        (193, 579, 123, 1, (33945, 34566, 33857)),
        (21, 3901, 671, 0, (1155695, 1086772, 707402)),
        (151, 3901, 671, 1, (1155695, 1157637, 1371578)),
    ],
)
def test_sampling_the_clouds_of_driving_sdk(batch, size, count, slope, sums):
    line = (np.arange(size)[:, None] + [0, 1, 3]) * [1, slope, slope]
    for dtype, total in zip(FLOATS, sums, strict=False):
        cloud = line.astype(np.float32).astype(dtype)
        found = points.furthest_point_sampling(np.broadcast_to(cloud, (batch, size, 3)), count)
        assert_close(found, [plain_sampling(cloud, count)] * batch)
        assert found[0].sum() == total


@settings(max_examples=40)
@given(st.integers(1, 2000), st.integers(1, 150), st.integers(1, 40), st.sampled_from(FLOATS))
def test_sampling_ragged_lattices_from_a_start(size, count, side, dtype):
    random = np.random.default_rng(size)
    clouds = random.integers(0, side, (3, size, 3)).astype(dtype)
    lengths = random.integers(1, size + 1, 3)
    starts = random.integers(0, lengths)
    clouds[np.arange(size) >= lengths[:, None]] = np.nan
    found = points.furthest_point_sampling(clouds, count, start=starts, lengths=lengths, threads=3)
    assert_close(
        found, [plain_sampling(clouds[i, : lengths[i]], count, starts[i]) for i in range(3)]
    )


def test_torch_tensors_come_back_as_torch_tensors():
    torch = pytest.importorskip("torch")
    for dtype, twin in zip((torch.float32, torch.float16, torch.bfloat16), FLOATS, strict=False):
        cloud = noise(1, 3, 900).astype(twin)
        tensor = torch.from_numpy(cloud.astype(np.float32)).to(dtype).requires_grad_()
        picks = points.furthest_point_sampling(tensor.permute(0, 2, 1), 80)
        assert_close(picks.numpy()[0], plain_sampling(cloud[0].T, 80))
        assert torch.equal(points.gather_points(tensor, picks), tensor[:, :, picks[0].long()])


@pytest.mark.parametrize("threads", [1, 3])
def test_neighbours(threads):
    cloud, centers = np.round(4 * noise(2, 700, 3)), np.round(4 * noise(2, 150, 3))
    squared = squared_distances(centers, cloud)
    order = np.argsort(squared, axis=2, kind="stable").astype(np.int32)
    assert_close(points.knn(20, cloud, centers, threads=threads), order[..., :20].swapaxes(1, 2))
    own = np.argsort(squared_distances(cloud, cloud), axis=2, kind="stable").astype(np.int32)
    found = points.knn(5, cloud.swapaxes(1, 2), transposed=True, threads=threads)
    assert_close(found, own[..., :5].swapaxes(1, 2))

    distances, indices = points.three_nn(centers, cloud, threads=threads)
    assert_close(indices, order[..., :3])
    assert_close(distances, np.sqrt(np.sort(squared)[..., :3]), 1e-7)

    inside = (squared == 0) | ((squared >= 4) & (squared < 9))
    first = np.argsort(~inside, axis=2, kind="stable")[..., :12].astype(np.int32)
    expected = np.where(np.take_along_axis(inside, first, 2), first, first[..., :1])
    assert_close(points.ball_query(2, 3, 12, cloud, centers, threads=threads), expected)


def test_spare_slots():
    distances, indices = points.three_nn([[[0, 0, 0]]], [[[0, 0, 5], [0, 3, 0]]])
    assert (distances.tolist(), indices.tolist()) == ([[[3, 5, np.inf]]], [[[1, 0, 0]]])
    assert points.knn(3, noise(1, 5, 3), noise(1, 0, 3)).shape == (1, 3, 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_features(dtype):
    features, weights = noise(2, 70, 30, dtype=dtype), noise(2, 200, 3, dtype=dtype)
    indices = np.random.default_rng(0).integers(0, 30, (2, 200, 3))
    grouped = np.stack([features[i][:, indices[i]] for i in range(2)])
    assert_close(points.grouping_operation(features, indices), grouped, 0)
    assert_close(points.gather_points(features, np.int32(indices[..., 0])), grouped[..., 0], 0)
    sums = (grouped.astype(float) * weights[:, None].astype(float)).sum(axis=3).astype(dtype)
    for index_type in (np.int32, np.int64):
        assert_close(points.three_interpolate(features, index_type(indices), weights), sums, 1e-7)


def plain_cells(rows):
    size, (low, high) = np.float32(GRID[0]), np.float32(GRID[1]).reshape(2, 3)
    cells = np.floor((rows[:, :3] - low) / size)
    inside = ((cells >= 0) & (cells < np.round((high - low) / size))).all(axis=1, keepdims=True)
    return np.where(inside, cells, -1)[:, ::-1].astype(np.int32)


@pytest.mark.parametrize(("size", "most_points", "most_voxels"), [(900, 4, 50), (900, 35, 999)])
def test_voxelization(size, most_points, most_voxels):
    rows = noise(size, 5)
    rows[:3, 0] = [np.nan, np.inf, 1e30]
    assert_close(points.voxelization(rows, *GRID, -1), plain_cells(rows))
    members = {}
    for row, cell in zip(rows, map(tuple, plain_cells(rows)), strict=True):
        if cell[0] >= 0 and (cell in members or len(members) < most_voxels):
            members[cell] = [*members.get(cell, []), row][:most_points]
    voxels, cells, counts = points.voxelization(rows, *GRID, most_points, most_voxels)
    padded = [np.pad(kept, [(0, most_points - len(kept)), (0, 0)]) for kept in members.values()]
    assert_close(voxels, padded, 0)
    assert_close(cells, list(members))
    assert counts.tolist() == [len(kept) for kept in members.values()]


@pytest.mark.parametrize("reduction", ["max", "sum", "mean"])
def test_dynamic_scatter(reduction):
    rows = noise(900, 5) - 1
    cells = plain_cells(rows)
    cells[::7, 2] = -3
    unique = np.unique(cells[(cells >= 0).all(axis=1)], axis=0)
    expected = [getattr(rows[(cells == cell).all(axis=1)], reduction)(axis=0) for cell in unique]
    features, found = points.dynamic_scatter(rows, cells, reduction)
    assert_close(found, unique)
    assert_close(features, expected, 1e-6)


def test_nothing_in_gives_nothing_out():
    assert [a.shape for a in points.voxelization(noise(0, 4), *GRID)] == [(0, 35, 4), (0, 3), (0,)]
    assert points.dynamic_scatter(noise(2, 4), -np.ones((2, 3), int))[0].shape == (0, 4)
    assert points.box_iou_rotated(noise(3, 5), noise(0, 5)).shape == (3, 0)
    assert points.nms_rotated(noise(0, 5), noise(0), 0.5)[1] is None
    assert points.nms3d([], [], 0.5).shape == (0,)


def random_boxes(count, spread):
    boxes = noise(count, 7) * np.float32([spread, spread, 1, 1, 1, 1, 3])
    boxes[:, 3:6] = np.abs(boxes[:, 3:6]) + 0.5
    return boxes


def plain_area(a, b):
    """The hull of those crossings of the eight sides' lines that lie in both boxes."""
    normals, limits = [], []
    for x, y, width, height, angle in np.float64([a, b]):
        for turn, size in enumerate([width, height, width, height]):
            normals.append([np.cos(angle + turn * np.pi / 2), np.sin(angle + turn * np.pi / 2)])
            limits.append(np.dot(normals[-1], [x, y]) + size / 2)
    normals, limits = np.array(normals), np.array(limits)
    pairs = np.transpose(np.triu_indices(8, 1))
    pairs = pairs[np.abs(np.linalg.det(normals[pairs])) > 1e-9]
    corners = np.linalg.solve(normals[pairs], limits[pairs][..., None])[..., 0]
    corners = corners[(corners @ normals.T <= limits + 1e-9).all(axis=1)]
    return ConvexHull(corners).volume if len(corners) > 2 else 0


def test_box_overlaps():
    a, b = np.split(random_boxes(27, 1), [12])
    b[0] = a[0]
    flat_a, flat_b = a[:, [0, 1, 3, 4, 6]], b[:, [0, 1, 3, 4, 6]]
    shared = np.float32([[plain_area(first, second) for second in flat_b] for first in flat_a])
    area_a, area_b = (a[:, 3] * a[:, 4])[:, None], b[:, 3] * b[:, 4]
    iou = shared / (area_a + area_b - shared)
    assert_close(points.boxes_overlap_bev(a, b), shared, 1e-6)
    assert_close(points.box_iou_rotated(flat_a, flat_b), iou, 1e-6)
    assert_close(points.box_iou_rotated(flat_a, flat_b, "iof"), shared / area_a, 1e-6)
    mirrored = [boxes * np.float32([1, 1, 1, 1, -1]) for boxes in (flat_a, flat_b[:12])]
    assert_close(points.box_iou_rotated(*mirrored, "iou", True, False), np.diag(iou), 1e-6)
    top = np.minimum.outer(a[:, 2] + a[:, 5] / 2, b[:, 2] + b[:, 5] / 2)
    bottom = np.maximum.outer(a[:, 2] - a[:, 5] / 2, b[:, 2] - b[:, 5] / 2)
    volume = shared * np.maximum(top - bottom, 0)
    union = area_a * a[:, 5:6] + area_b * b[:, 5] - volume
    assert_close(points.boxes_iou3d(a, b), volume / union, 1e-6)


def test_boxes_that_coincide_touch_or_have_no_area():
    box = [4e6, 5e6, 4, 2, 0]
    others = [box, [4e6, 5e6, 2, 4, np.pi / 2], [4e6 + 4, 5e6, 4, 2, 0], [4e6, 5e6, 0, 2, 1]]
    assert_close(points.box_iou_rotated([box], others), np.float32([[1, 1, 0, 0]]), 1e-6)


def plain_nms(flat, scores, threshold):
    iou, kept = points.box_iou_rotated(flat, flat), []
    for index in np.argsort(-scores, kind="stable"):
        if (iou[kept, index] <= threshold).all():
            kept.append(index)
    return np.int64(kept)


@pytest.mark.parametrize(("spread", "threshold"), [(1, 0.5), (12, 0.1), (12, 0)])
def test_suppression(spread, threshold):
    boxes, scores = random_boxes(400, spread), np.round(noise(400), 1)
    boxes[::50, 3:5] *= 9
    flat = boxes[:, [0, 1, 3, 4, 6]]
    kept = plain_nms(flat, scores, threshold)
    assert_close(points.nms3d(boxes, scores, threshold), kept)
    detections, indices = points.nms_rotated(flat, scores, threshold)
    assert_close(indices, kept)
    assert_close(detections, np.column_stack([flat, scores])[kept], 0)
    flat[:, 4] = 0
    assert_close(points.nms3d_normal(boxes, scores, threshold), plain_nms(flat, scores, threshold))


CLOUD, BOXES = noise(2, 40, 3), random_boxes(40, 2)
INDICES = np.random.default_rng(0).integers(0, 3, (2, 9, 3), np.int32)
sample = points.furthest_point_sampling


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sample(CLOUD[:, :0], 1), "empty"),
        (lambda: sample(CLOUD, 0), "a count from 1"),
        (lambda: sample(CLOUD, 2.5), "integer"),
        (lambda: sample(CLOUD[0], 1), r"shape \[\?, \?, 3\], found \[40, 3\]"),
        (lambda: sample(np.int32(CLOUD), 1), "a float type, found int32"),
        (lambda: sample([[[0, 0, 0], [0, np.inf, 0]]], 1), r"finite.*points\[0, 1\]"),
        (lambda: sample(CLOUD, 1, start=9, lengths=[40, 9]), "a start from 0 to 8, found 9"),
        (lambda: sample(CLOUD, 1, lengths=[40, 41]), "a length from 1 to 40"),
        (lambda: sample(CLOUD, 1, threads=999), "threads"),
        (lambda: sample(np.zeros((9999, 1, 3), np.float32), 2**30), "memory limit"),
        (lambda: points.knn(1, CLOUD, CLOUD[:1]), r"centers of shape \[2"),
        (lambda: points.knn(1, CLOUD, np.float16(CLOUD)), "centers of float32"),
        (lambda: points.ball_query(2, 1, 4, CLOUD, CLOUD), "min_radius < max_radius"),
        (lambda: points.gather_points(CLOUD, INDICES + 1), "indices from 0 to 2, found 3"),
        (lambda: points.three_interpolate(CLOUD, -INDICES, CLOUD[:, :9]), "found -"),
        (lambda: points.voxelization(BOXES, 0, GRID[1]), "voxels along x"),
        (lambda: points.voxelization(BOXES, [1, 1], GRID[1]), "length 3"),
        (lambda: points.dynamic_scatter(CLOUD[0, :9], INDICES[0], "min"), '"mean", found "min"'),
        (lambda: points.box_iou_rotated(BOXES, BOXES), r"\(N, 5\)"),
        (lambda: points.boxes_iou3d(BOXES, BOXES * np.nan), "finite"),
        (lambda: points.nms3d(BOXES, BOXES[:, 0] * np.nan, 0.5), "NaN"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(lanner.Error, match=message):
        call()


GRID_ATTRIBUTES = {"voxel_size": GRID[0], "range": np.float32(GRID[1]).tolist()}
NODES = [
    ("FurthestPointSampling", [np.float16(CLOUD * 200)], {"count": 9}, lambda x: sample(x, 9)),
    (
        "FurthestPointSampling",
        [CLOUD, np.array(3), np.array([7, 40])],
        {"count": 9},
        lambda x, start, lengths: sample(x, 9, start=start, lengths=lengths),
    ),
    ("KNN", [CLOUD, -CLOUD], {"count": 4}, lambda *x: points.knn(4, *x)),
    (
        "BallQuery",
        [CLOUD, -CLOUD],
        {"count": 4, "min_radius": 0.5, "max_radius": 1.0},
        lambda *x: points.ball_query(0.5, 1, 4, *x),
    ),
    ("ThreeNN", [CLOUD, CLOUD[:, :9]], {}, points.three_nn),
    ("ThreeInterpolate", [CLOUD, INDICES, CLOUD[:, :9]], {}, points.three_interpolate),
    ("GatherPoints", [CLOUD, INDICES], {}, points.gather_points),
    ("VoxelCoordinates", [CLOUD[0]], GRID_ATTRIBUTES, lambda x: points.voxelization(x, *GRID, -1)),
    ("Voxelization", [CLOUD[0]], GRID_ATTRIBUTES, lambda x: points.voxelization(x, *GRID)),
    ("Voxelization", [CLOUD[0, :0]], GRID_ATTRIBUTES, lambda x: points.voxelization(x, *GRID)),
    (
        "DynamicScatter",
        [CLOUD[0, :9], INDICES[0] // 2],
        {"reduction": "mean"},
        lambda *x: points.dynamic_scatter(*x, "mean"),
    ),
    ("BoxOverlap", [BOXES, BOXES], {"measure": "iou3d"}, points.boxes_iou3d),
    (
        "BoxNMS",
        [BOXES, CLOUD[0, :, 0]],
        {"threshold": 0.125, "angle": "ignored"},
        lambda *x: points.nms3d_normal(*x, 0.125),
    ),
]


@pytest.mark.parametrize(("kind", "arrays", "attributes", "function"), NODES)
def test_nodes_match_the_functions(kind, arrays, attributes, function):
    expected = function(*arrays)
    expected = expected if isinstance(expected, tuple) else (expected,)
    inputs, outputs = dict(zip("abc", arrays, strict=False)), list("xyz"[: len(expected)])
    nodes = [node(kind, list(inputs), outputs, domain="ai.lanner", **attributes)]
    model = lanner.load(onnx_model(nodes, inputs, outputs=outputs, domains=["ai.lanner"]))
    for found, wanted in zip(model.run(inputs).values(), expected, strict=True):
        assert_close(found, wanted, 0)


def test_a_node_takes_any_batch_and_is_named_in_errors():
    nodes = [node("FurthestPointSampling", ["x"], ["y"], "first", domain="ai.lanner", count=5)]
    model = lanner.load(onnx_model(nodes, {"x": [1, 40, 3]}, domains=["ai.lanner"]))
    assert_close(model.run({"x": CLOUD})["y"], sample(CLOUD, 5))
    with pytest.raises(lanner.Error, match='Sampling "first": expected finite'):
        model.run({"x": CLOUD * np.nan})


def test_the_pointnet_example_matches_numpy_and_knows_its_solids(capsys):
    runpy.run_path(str(ROOT / "examples/pointnet2.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert all(
        f"{name}: {name}" in printed for name in ("sphere", "cube", "cylinder", "octahedron")
    )
