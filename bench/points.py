"""Time Lanner's point operators beside fpsample and SciPy, and check that they agree.

python bench/points.py SCAN.ply [sampling] [batches] [searches] [growth]

The scan is a binary PLY whose vertices are float32 x, y, z and intensity.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fpsample
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from lanner import points

Cloud = NDArray[np.float32]
Job = Callable[[], object]


def milliseconds(job: Job, budget: float = 0.05) -> float:
    """Return the least time of two calls, or of as many as fit in `budget` seconds."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return 1e3 * min(times)


def report(label: str, ours: Job, theirs: Job, peer: str) -> float:
    """Print one row, and return how many times faster Lanner is."""
    lanner_time, peer_time = milliseconds(ours), milliseconds(theirs)
    ratio = peer_time / lanner_time
    print(f"{label:<46}{lanner_time:9.3f} ms {peer_time:9.3f} ms {ratio:6.1f}x  {peer}")
    return ratio


def random_clouds(*shape: int) -> Cloud:
    """Return points spread evenly through a cube."""
    return np.random.default_rng(0).random((*shape, 3), np.float32)


def fastest_fpsample(cloud: Cloud, count: int) -> tuple[str, Callable[[Cloud], object]]:
    """Return the name and the call of fpsample's fastest exact mode for this cloud."""
    modes = {"kdtree": fpsample.bucket_fps_kdtree_sampling}
    for height in range(2, min(10, len(cloud).bit_length() - 2)):
        modes[f"kdline {height}"] = partial(fpsample.bucket_fps_kdline_sampling, h=height)
    if len(cloud) < 5000:
        modes["plain"] = fpsample.fps_sampling
    calls = {name: partial(mode, n_samples=count, start_idx=0) for name, mode in modes.items()}
    best = min(calls, key=lambda name: milliseconds(partial(calls[name], cloud), 0.005))
    return f"fpsample {best}", calls[best]


def plain_sampling(cloud: Cloud, count: int) -> list[int]:
    """Sample by the definition. fpsample differs from it in giving ties to the highest index."""
    columns, nearest, picks = cloud.T.copy(), np.full(len(cloud), np.inf, np.float32), [0]
    while len(picks) < count:
        nearest = np.minimum(nearest, ((columns - cloud[picks[-1], :, None]) ** 2).sum(axis=0))
        picks.append(int(nearest.argmax()))
    return picks


def sampling(scan: Cloud) -> None:
    """Sample single clouds on one thread."""
    cases = [(random_clouds(n), m) for n, m in ((717, 580), (3901, 671), (16384, 4096))]
    ratios = []
    for cloud, count in [*cases, (scan, 4096)]:
        ours = partial(points.furthest_point_sampling, cloud[None], count, threads=1)
        np.testing.assert_array_equal(ours()[0, :500], plain_sampling(cloud, 500))
        peer, theirs = fastest_fpsample(cloud, count)
        ratios.append(report(f"sample {len(cloud)} to {count}", ours, partial(theirs, cloud), peer))
    print(f"{'geometric mean':<72}{statistics.geometric_mean(ratios):6.1f}x")


def batches(_: Cloud) -> None:
    """Sample batches on two threads."""
    for batch, size, count in ((47, 717, 580), (193, 579, 123), (21, 3901, 671), (151, 3901, 671)):
        clouds = random_clouds(batch, size)
        peer, theirs = fastest_fpsample(clouds[0], count)
        report(
            f"sample {batch} x {size} to {count}, 2 threads",
            partial(points.furthest_point_sampling, clouds, count, threads=2),
            lambda clouds=clouds, theirs=theirs: [theirs(cloud) for cloud in clouds],
            peer,
        )


def scipy_search(scan: Cloud, centers: Cloud, k: int, radius: float, threads: int) -> Cloud:
    """Search in cKDTree's fastest way. Its ball gives the nearest points, not the first."""
    tree = cKDTree(scan, balanced_tree=False)
    return tree.query(centers, k, distance_upper_bound=radius, workers=threads)[0]


def searches(scan: Cloud) -> None:
    """Search the scan around a sample of it and around every point, building the index too."""
    sample = scan[points.furthest_point_sampling(scan[None], 4096)[0]]
    nearest = scan[points.knn(16, scan[None], sample[None])[0].T]
    distances = np.linalg.norm(nearest - sample[:, None], axis=2)
    np.testing.assert_allclose(distances, scipy_search(scan, sample, 16, np.inf, 1), atol=1e-5)
    cases = [(sample, 16, np.inf), (sample, 64, np.inf), (sample, 32, 0.5)]
    cases += [(scan, 3, np.inf), (scan, 16, np.inf), (scan, 32, 0.2)]
    for threads in (1, 2):
        for centers, k, radius in cases:
            is_ball = np.isfinite(radius)
            search = partial(points.ball_query, 0, radius) if is_ball else points.knn
            name = f"ball {radius}" if is_ball else "knn"
            report(
                f"{name}, {k} each, {len(centers)} centers, threads {threads}",
                partial(search, k, scan[None], centers[None], threads=threads),
                partial(scipy_search, scan, centers, k, radius, threads),
                "cKDTree",
            )


def growth(_: Cloud) -> None:
    """Time clouds that are hard on an index, at 125,000 and 1,000,000 points, on one thread."""
    layouts: dict[str, Callable[[int], Cloud]] = {
        "random": random_clouds,
        "all equal": lambda size: np.ones((size, 3), np.float32),
        "lattice": lambda size: np.floor(random_clouds(size) * size ** (1 / 3)),
        "one far outlier": lambda size: np.vstack([random_clouds(size - 1), np.float32([1e9] * 3)]),
    }
    for name, make in layouts.items():
        for size in (125_000, 1_000_000):
            cloud = make(size)[None]
            some = cloud[:, : size // 16]
            jobs = {
                "sample": partial(points.furthest_point_sampling, cloud, size // 16),
                "knn": partial(points.knn, 16, cloud, some),
                "ball": partial(points.ball_query, 0, 2, 16, cloud, some),
            }
            times = [f"{k} {milliseconds(partial(v, threads=1)):6.1f} ms" for k, v in jobs.items()]
            print(f"{name:<16}{size:>8} points  ", "  ".join(times))


def main() -> None:
    """Run the parts that the command line names, or all."""
    parts = {part.__name__: part for part in (sampling, batches, searches, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("parts", nargs="*")
    arguments = parser.parse_args()
    vertices = arguments.scan.read_bytes().partition(b"end_header\n")[2]
    scan = np.frombuffer(vertices, np.float32).reshape(-1, 4)[:, :3].copy()
    for name in arguments.parts or parts:
        parts[name](scan)


if __name__ == "__main__":
    main()
