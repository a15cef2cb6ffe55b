"""Write the tests' one-layer ncnn networks into the folder that is named."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from ncnn_cases import CASES
from ncnn_support import binary_param

SIZE_KEYS = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}

for index, case in enumerate(CASES):
    text = case.text
    for name, batch in case.inputs().items():
        sizes = zip(SIZE_KEYS[batch.ndim - 1], batch.shape[1:], strict=True)
        line = f"Input {name} 0 1 {name}"
        text = text.replace(line, " ".join([line, *(f"{key}={size}" for key, size in sizes)]))
    weights = b"\0" + case.weights if index % 4 == 0 else b""
    (Path(sys.argv[1]) / f"{index}.param").write_bytes(text.encode() + weights)
    if index % 8 == 0:
        (Path(sys.argv[1]) / f"{index}.param.bin").write_bytes(binary_param(text))
