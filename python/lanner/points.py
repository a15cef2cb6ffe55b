"""Point-cloud operators, with the names and arguments of mmcv.ops and of DrivingSDK.

Every function takes NumPy arrays, or CPU tensors that speak DLPack, with any strides, in float32,
float16, bfloat16 or float64. It returns torch tensors for torch tensors, and otherwise arrays.
Nothing is differentiable. Results do not depend on `threads`, whose default is every available
core, and ties go to the lowest index.
"""

import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from lanner._convert import Error
from lanner._exchange import BFLOAT16, INT32, apply, like, operand

Array = Any  # a NumPy array or a torch tensor

_AS_GIVEN, _NEGATED, _IGNORED = range(3)  # lanner_box_angle


def furthest_point_sampling(
    points: Array,
    count: int,
    *,
    start: int | Array | None = None,
    lengths: Array | None = None,
    threads: int | None = None,
) -> Array:
    """Pick points that lie as far apart as possible, exactly as the plain algorithm does.

    Parameters
    ----------
    points : array of shape (B, N, 3)
        Finite coordinates. For float16, every operation is rounded to float16.
    count : int
        Picks from each cloud. Once every point has been covered, the picks are 0.
    start : int or array of shape (B,), optional
        The first pick; 0 by default.
    lengths : array of shape (B,), optional
        How many points of each cloud are in use. The others are ignored.
    threads : int, optional
        Each cloud is sampled by one thread.

    Returns
    -------
    int32 array of shape (B, count)
    """
    options = [None if option is None else operand(option, INT32) for option in (start, lengths)]
    return apply("sample", points, [operand(points), *options], threads, count=count)[0]


furthest_point_sample = npu_furthest_point_sampling = furthest_point_sampling
point = sys.modules[__name__]  # DrivingSDK has the call under `point` too


def knn(
    k: int,
    xyz: Array,
    center_xyz: Array | None = None,
    transposed: bool = False,
    *,
    threads: int | None = None,
) -> Array:
    """Find the points nearest to each center.

    Parameters
    ----------
    k : int
        Neighbours of each center. Slots past N hold 0.
    xyz : array of shape (B, N, 3)
        The points.
    center_xyz : array of shape (B, M, 3), optional
        The centers; the points themselves by default.
    transposed : bool
        Both have their coordinates on axis 1.
    threads : int, optional
        Threads to use.

    Returns
    -------
    int32 array of shape (B, k, M)
        Nearest first.
    """
    clouds = [operand(xyz), operand(xyz if center_xyz is None else center_xyz)]
    if transposed:
        clouds = [(np.swapaxes(a, 1, 2) if np.ndim(a) == 3 else a, code) for a, code in clouds]
    return apply("knn", xyz, clouds, threads, count=k)[0]


def ball_query(
    min_radius: float,
    max_radius: float,
    sample_num: int,
    xyz: Array,
    center_xyz: Array,
    *,
    threads: int | None = None,
) -> Array:
    """Find the first points, by index, around each center.

    Parameters
    ----------
    min_radius, max_radius : float
        A point counts if its distance is 0, or at least the first and less than the second.
    sample_num : int
        Slots for each center. Spare ones repeat the first, or hold 0 if no point counts.
    xyz, center_xyz : arrays of shapes (B, N, 3) and (B, M, 3)
        The points and the centers.
    threads : int, optional
        Threads to use.

    Returns
    -------
    int32 array of shape (B, M, sample_num)
    """
    clouds = [operand(xyz), operand(center_xyz)]
    return apply("ball", xyz, clouds, threads, count=sample_num, radii=(min_radius, max_radius))[0]


def three_nn(target: Array, source: Array, *, threads: int | None = None) -> tuple[Array, Array]:
    """Find the three points of `source` (B, N, 3) nearest to each of `target` (B, M, 3).

    Returns
    -------
    distances, indices : arrays of shape (B, M, 3)
        Nearest first, and not squared. Spare slots hold infinity and 0.
    """
    distances, indices = apply("three_nn", target, [operand(target), operand(source)], threads)
    return distances, indices


def three_interpolate(
    features: Array, indices: Array, weight: Array, *, threads: int | None = None
) -> Array:
    """Sum `features` (B, C, N) at `indices` (B, M, 3), each times its `weight`, into (B, C, M)."""
    operands = [operand(features), operand(indices, INT32), operand(weight)]
    return apply("interpolate", features, operands, threads)[0]


def gather_points(features: Array, indices: Array, *, threads: int | None = None) -> Array:
    """Read `features` (B, C, N) at `indices` (B, M) or (B, M, S): (B, C, M) or (B, C, M, S)."""
    return apply("gather", features, [operand(features), operand(indices, INT32)], threads)[0]


grouping_operation = gather_points


def voxelization(
    points: Array,
    voxel_size: float | Sequence[float],
    coors_range: Sequence[float],
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Any:
    """Sort points into the cells of a grid.

    Parameters
    ----------
    points : array of shape (N, F)
        Rows that start with x, y and z. Those outside the grid are dropped.
    voxel_size : float or three floats
        Along x, y and z.
    coors_range : six floats
        The grid's lowest x, y and z, then its highest.
    max_points, max_voxels : int
        The first so many points of the first so many cells are kept. If either is -1, only each
        point's cell is returned: (N, 3), with -1 for points outside.
    deterministic : bool
        Ignored: the result always is.

    Returns
    -------
    voxels : array of shape (V, max_points, F)
        Padded with zeros.
    coordinates : int32 array of shape (V, 3)
        As z, y, x.
    counts : int32 array of shape (V,)
    """
    size, bounds = np.ravel(voxel_size).tolist(), np.ravel(coors_range).tolist()
    grid = (size * 3 if len(size) == 1 else size, bounds)
    if -1 in (max_points, max_voxels):
        return apply("locate", points, [operand(points)], grid=grid)[0]
    limits: dict[str, Any] = {"count": max_points, "max_voxels": max_voxels}
    return tuple(apply("voxelize", points, [operand(points)], grid=grid, **limits))


def dynamic_scatter(
    feats: Array, coors: Array, reduce_type: Literal["max", "sum", "mean"] = "max"
) -> tuple[Array, Array]:
    """Combine the rows of `feats` (N, C) that have the same `coors` (N, D).

    Returns
    -------
    features, coordinates : arrays of shapes (V, C) and (V, D)
        Sorted by coordinates. Rows with a negative coordinate are dropped.
    """
    operands = [operand(feats), operand(coors, INT32)]
    features, coordinates = apply("scatter", feats, operands, mode=reduce_type)
    return features, coordinates


def _boxes(boxes: Array, width: int) -> tuple[Any, int]:
    """Check the width, which the library would take to name the kind of box."""
    array, code = operand(boxes)
    if np.shape(array) == (0,):
        array = np.reshape(array, (0, width))
    if np.shape(array)[1:] != (width,):
        message = f"expected boxes of shape (N, {width}), found {np.shape(array)}"
        raise Error(message, "invalid_shape")
    return array, code


def box_iou_rotated(
    bboxes1: Array,
    bboxes2: Array,
    mode: Literal["iou", "iof"] = "iou",
    aligned: bool = False,
    clockwise: bool = True,
    *,
    threads: int | None = None,
) -> Array:
    """Measure how much rotated rectangles overlap.

    Parameters
    ----------
    bboxes1, bboxes2 : arrays of shapes (N, 5) and (M, 5)
        Center x and y, width, height, and the angle of the width in radians.
    mode : {"iou", "iof"}
        Divide the shared area by the union, or by the area of the first box.
    aligned : bool
        Compare the boxes pair by pair.
    clockwise : bool
        False negates the angles.
    threads : int, optional
        Threads to use.

    Returns
    -------
    array of shape (N, M), or (N,) if aligned
    """
    boxes = [_boxes(bboxes1, 5), _boxes(bboxes2, 5)]
    angle = _AS_GIVEN if clockwise else _NEGATED
    return apply("overlap", bboxes1, boxes, threads, mode=mode, aligned=aligned, angle=angle)[0]


def boxes_overlap_bev(boxes_a: Array, boxes_b: Array, *, threads: int | None = None) -> Array:
    """Return the ground area (N, M) that boxes of x, y, z, dx, dy, dz and heading share."""
    boxes = [_boxes(boxes_a, 7), _boxes(boxes_b, 7)]
    return apply("overlap", boxes_a, boxes, threads, mode="area")[0]


def boxes_iou3d(boxes_a: Array, boxes_b: Array, *, threads: int | None = None) -> Array:
    """Return the IoU by volume (N, M) of boxes of x, y, z, dx, dy, dz and heading."""
    boxes = [_boxes(boxes_a, 7), _boxes(boxes_b, 7)]
    return apply("overlap", boxes_a, boxes, threads, mode="iou3d")[0]


def nms_rotated(
    dets: Array,
    scores: Array,
    iou_threshold: float,
    labels: Array | None = None,
    clockwise: bool = True,
) -> tuple[Array, Array | None]:
    """Drop each rotated rectangle whose IoU with a better one that is kept is over the threshold.

    Parameters
    ----------
    dets, scores : arrays of shapes (N, 5) and (N,)
        Boxes as for `box_iou_rotated`, and their scores.
    iou_threshold : float
        The most that two kept boxes may overlap.
    labels : array, optional
        Ignored, as in mmcv.
    clockwise : bool
        False negates the angles.

    Returns
    -------
    kept : array of shape (K, 6)
        Each kept box with its score, best first. With no boxes, `dets` itself.
    indices : int64 array of shape (K,)
        With no boxes, None.
    """
    operands = [_boxes(dets, 5), operand(scores)]
    angle = _AS_GIVEN if clockwise else _NEGATED
    keep = apply("nms", None, operands, threshold=iou_threshold, angle=angle)[0]
    if len(keep) == 0:
        return dets, None
    boxes, ranks = (_widened(*pair)[keep] for pair in operands)
    return like(dets, np.column_stack([boxes, ranks])), like(dets, keep)


def _widened(array: Any, code: int) -> np.ndarray[Any, Any]:
    """Return an operand in a type that NumPy has."""
    if code == BFLOAT16:
        return np.asarray(array.astype(np.uint32) << 16).view(np.float32)
    return np.asarray(array, getattr(array, "dtype", np.float32))


def nms3d(boxes: Array, scores: Array, iou_threshold: float) -> Array:
    """Return the int64 indices, best first, of the boxes (N, 7) that ground-plane NMS keeps."""
    return apply("nms", boxes, [_boxes(boxes, 7), operand(scores)], threshold=iou_threshold)[0]


def nms3d_normal(boxes: Array, scores: Array, iou_threshold: float) -> Array:
    """Do as `nms3d` does, with every heading taken as 0."""
    operands = [_boxes(boxes, 7), operand(scores)]
    return apply("nms", boxes, operands, threshold=iou_threshold, angle=_IGNORED)[0]
