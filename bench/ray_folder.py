"""Time the Ray example on a private cluster, and say how much of that is Ray's own.

python bench/ray_folder.py mobilenet_v2.onnx
"""

import argparse
import runpy
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/ray/classify_folder.py"
ACTORS = 2


def main() -> None:
    """Classify copies of one photo, with each batch's start and end among the results."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--pictures", type=int, default=2048)
    given = parser.parse_args()
    example = runpy.run_path(str(EXAMPLE))

    class Timed(example["Classifier"]):
        def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
            start, rows = time.time(), super().__call__(batch)
            return rows | {
                "start": [start] * len(batch["path"]),
                "end": [time.time()] * len(batch["path"]),
            }

    with tempfile.TemporaryDirectory() as name, example["cluster"](None, ACTORS):
        import pyarrow.parquet

        folder, started = Path(name), time.time()
        Image.effect_noise((80, 60), 64).convert("RGB").resize((640, 480)).save(folder / "0.jpg")
        for index in range(1, given.pictures):
            (folder / f"{index}.jpg").hardlink_to(folder / "0.jpg")
        example["classify_folder"](
            given.model, folder, folder / "rows", predictor=Timed, actors=ACTORS
        )
        table = pyarrow.parquet.read_table(folder / "rows")
    starts, ends = np.unique([table["start"], table["end"]], axis=1)
    span = ends.max() - starts.min()
    print(f"{starts.min() - started:.1f} s to the first batch")
    print(f"then {len(table) / span:.0f} pictures a second")
    print(f"actors waited for {1 - (ends - starts).sum() / ACTORS / span:.1%} of that time")


if __name__ == "__main__":
    main()
