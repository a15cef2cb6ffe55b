"""Write small PLY files in each encoding into the folder that is named."""

import itertools
import struct
import sys
from pathlib import Path

VERTICES = (
    "element vertex 2\nproperty float x\nproperty double y\nproperty int16 z\n"
    "property list uchar uint seen\n"
)
VERTEX_ROWS = [("fdhBII", 0.5, -2e9, 7, 2, 1, 9), ("fdhB", 1, 2, -3, 0)]
FACES, FACE_ROWS = "element face 1\nproperty list char int corners\n", [("biii", 3, 0, 1, 0)]
ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
LAYOUTS = [
    (VERTICES, VERTEX_ROWS),
    (VERTICES + FACES, VERTEX_ROWS + FACE_ROWS),
    (FACES + VERTICES, FACE_ROWS + VERTEX_ROWS),
]

for index, (encoding, (elements, rows)) in enumerate(itertools.product(ORDERS, LAYOUTS)):
    contents = f"ply\nformat {encoding} 1.0\ncomment a seed\n{elements}end_header\n".encode()
    for codes, *numbers in rows:
        line = " ".join(map(str, numbers)).encode() + b"\n"
        contents += struct.pack(ORDERS[encoding] + codes, *numbers) if ORDERS[encoding] else line
    (Path(sys.argv[1]) / f"{index}.ply").write_bytes(contents)
