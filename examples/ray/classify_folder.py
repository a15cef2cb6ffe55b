"""Classify a large folder of pictures with Ray Data, and write the results as Parquet.

    pip install ".[ray]"
    python examples/ray/classify_folder.py resnet50.onnx photos/ results/

That starts a private cluster on this machine. With --address it joins yours, whose machines must
all see the pictures and the results at the same paths.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import lanner

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
CROP, TOP, PICTURES_IN_A_BLOCK = 0.875, 5, 256
EXTENSIONS = (".jpg", ".jpeg", ".png")
OTHER_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # on Linux too, "0" means loopback only

Columns = dict[str, NDArray[np.generic]]


def read_picture(path: str, width: int, height: int) -> NDArray[np.float32]:
    """Return the middle of a picture as [3, height, width], normalised as for ImageNet."""
    with Image.open(path) as stored:
        picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I"):  # convert() would clip 16-bit grey instead of scaling it
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    bleed = (1 - CROP) / 2
    middle = ImageOps.fit(picture.convert("RGB"), (width, height), Image.Resampling.BILINEAR, bleed)
    return ((np.asarray(middle, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)


class Classifier:
    """Maps paths to their best classes. Only paths and results cross the network."""

    def __init__(self, model: lanner.Model) -> None:
        self.model = model

    def __call__(self, batch: Columns) -> Columns:
        """Return a row for each path. A picture that cannot be read has its `error` set."""
        (declared,) = self.model.inputs
        height, width = (side or 224 for side in (declared.shape or (None, None))[-2:])
        pictures = np.zeros((len(batch["path"]), 3, height, width), np.float32)
        errors = [""] * len(pictures)
        for row, path in enumerate(batch["path"]):
            try:
                pictures[row] = read_picture(path, width, height)
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
                errors[row] = str(error)
        scores, *_ = self.model.run({declared.name: pictures}).values()
        scores = scores.reshape(len(pictures), -1)
        classes = np.argsort(-scores, kind="stable")[:, :TOP]
        best = np.take_along_axis(scores, classes, axis=1)
        failed = np.array(errors) != ""
        classes[failed], best[failed] = -1, np.nan
        columns = {"path": batch["path"], "error": np.array(errors)}
        for rank in range(classes.shape[1]):
            columns |= {f"class_{rank + 1}": classes[:, rank], f"score_{rank + 1}": best[:, rank]}
        return columns


@contextlib.contextmanager
def cluster(address: str | None, cpus: int | None = None) -> Iterator[None]:
    """Join a cluster, or start one that listens on loopback and contacts no other machine."""
    with contextlib.ExitStack() as cleanup:
        if address is None:
            if "ray" in sys.modules and os.environ.get(OTHER_MACHINES) != "0":
                raise lanner.Error("a private cluster must be started before ray is imported")
            # Even with reporting off, Ray asks the clouds' metadata servers where it is running,
            # unless it finds this file.
            home = cleanup.enter_context(tempfile.TemporaryDirectory())
            Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
            os.environ.setdefault("PYTHONUSERBASE", os.path.expanduser("~/.local"))
            cleanup.callback(os.environ.update, HOME=str(Path.home()))
            os.environ.update({"HOME": home, "RAY_USAGE_STATS_ENABLED": "0", OTHER_MACHINES: "0"})
        import ray  # only now, as it reads its settings when it is imported

        ray.init(address or "local", num_cpus=cpus, include_dashboard=False)
        cleanup.callback(ray.shutdown)
        yield


def classify_folder(
    model: Path, folder: Path, results: Path, *, predictor: type = Classifier, **options: int | None
) -> int:
    """Write a row for each picture under `folder`, and return how many there are."""
    import ray.data

    found = (path for path in folder.resolve().rglob("[!.]*") if path.suffix.lower() in EXTENSIONS)
    paths = [{"path": str(path)} for path in sorted(found)]
    if not paths:
        raise lanner.Error(f"there are no JPEG or PNG files in {folder}")
    if results.exists() and any(results.iterdir()):
        raise lanner.Error(f"{results} is not empty, and its rows would mix with the new ones")
    # A block is what Ray hands to an actor, and hands to another if that one is lost.
    blocks = max(len(paths) // PICTURES_IN_A_BLOCK, 4 * int(ray.cluster_resources()["CPU"]))
    dataset = ray.data.from_items(paths, override_num_blocks=min(blocks, len(paths)))
    rows = lanner.ray.predict(dataset, model, predictor=predictor, **options)
    # Writing is light, and must not wait for a CPU that an actor holds.
    rows.write_parquet(str(results.resolve()), ray_remote_args={"num_cpus": 0})
    return len(paths)


def main() -> None:
    """Read the command line and do the job."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="takes [batch, 3, height, width]")
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path, help="a new folder for the Parquet files")
    parser.add_argument("--address", help='of a running cluster, or "auto"')
    parser.add_argument("--cpus-per-actor", type=int, default=1)
    parser.add_argument("--actors", type=int, help="default: as many as fit")
    given = parser.parse_args()
    sizes = {"cpus_per_actor": given.cpus_per_actor, "actors": given.actors}
    try:
        with cluster(given.address):
            count = classify_folder(given.model, given.folder, given.results, **sizes)
    except lanner.Error as error:
        raise SystemExit(f"{parser.prog}: {error}") from None
    print(f"{count} pictures are in {given.results}")


if __name__ == "__main__":
    main()
