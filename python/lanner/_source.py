"""Where a model came from: enough to load it, and to load it again in another process."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from lanner import _native
from lanner._convert import Error, as_path
from lanner._options import Options

Bytes = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Contents:
    """A model's bytes, and the file that they were read from, if any."""

    model: bytes
    weights: bytes | None = None
    path: Path | None = None

    def open(self, options: Options) -> object:
        """Load the model and return its handle."""
        try:
            return _native.load_bytes(self.model, self.weights, options)
        except Error:
            # ONNX external data is found only beside the file.
            if self.path and self.path.is_file() and self.path.read_bytes() == self.model:
                return _native.load_path(os.fsencode(self.path), options)
            raise

    def contents(self) -> "Contents":
        """Return what a pickle carries."""
        return self


class File:
    """A model's path. Its bytes are read only if the model is pickled."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = as_path(path)
        self._path = Path(os.fsdecode(self._given)).absolute()
        self._stamps = self._stamp()
        self._is_ncnn = False

    def _stamp(self) -> dict[Path, tuple[int, int]]:
        """Return the size and time of the file, and of any that may hold its weights."""
        name = re.sub(r"(?i)(?<=\.param)\.bin$", "", self._path.name)
        stem, dot, suffix = name.rpartition(".")
        endings = [".BIN", ".bin"] if dot and suffix[:1].isupper() else [".bin"]
        weights = (self._path.parent / ((stem if dot else suffix) + end) for end in endings)
        found = {path: path.stat() for path in (self._path, *weights) if os.path.isfile(path)}
        return {path: (status.st_size, status.st_mtime_ns) for path, status in found.items()}

    def open(self, options: Options) -> object:
        """Load the model and return its handle."""
        handle = _native.load_path(self._given, options)
        self._is_ncnn = ("format", "ncnn") in _native.Model(handle)._properties()
        return handle

    def contents(self) -> Contents:
        """Return what a pickle carries. The model must have been opened."""
        if self._stamp() != self._stamps:
            message = f"cannot pickle the model: {self._path} has changed since it was loaded"
            raise Error(message, "file_error")
        paths = list(self._stamps)
        weights = paths[1].read_bytes() if self._is_ncnn else None
        return Contents(self._path.read_bytes(), weights, self._path)
