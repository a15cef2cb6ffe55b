"""Write the ncnn fuzzer's seeds and the ONNX fuzzer's plain ones into the folder that is named."""

import runpy
import sys
from pathlib import Path

sys.argv[2:] = ["0"]  # no twisted copies
for kind in ("ncnn", "onnx"):
    runpy.run_path(str(Path(__file__).with_name(f"seeds_{kind}.py")), run_name="__main__")
