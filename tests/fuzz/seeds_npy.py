"""Write .npy files of every type, order and version into the folder that is named."""

import itertools
import sys
from pathlib import Path

import numpy as np

TYPES = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", "<f4", ">f4", ">f8"]
SHAPES = [(), (0, 2), (3,), (2, 3, 2)]

for index, (dtype, shape, order) in enumerate(itertools.product(TYPES, SHAPES, "CF")):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, order=order)
    with (Path(sys.argv[1]) / f"{index}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version=(1 + index % 3, 0))
