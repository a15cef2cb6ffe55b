"""Write calibration tables with each kind of line end into the folder that is named."""

import sys
from pathlib import Path

TABLE = """lanner calibration 1
0123456789abcdef int8  -2.11790395  2.6400001  # stem
fedcba9876543210 float 0 1.5e+02  # head

end
"""

for index, ending in enumerate(["\n", "\r\n", "\r"]):
    text = "\ufeff" * (index == 1) + TABLE.replace("\n", ending)
    (Path(sys.argv[1]) / f"{index}.calibration").write_bytes(text.encode())
