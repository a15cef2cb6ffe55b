"""Where a model came from: enough to load it, and to load it again in another process."""

import os
from dataclasses import dataclass
from pathlib import Path

from lanner import _native
from lanner._convert import Error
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
        if not isinstance(path, str | os.PathLike) or b"\0" in os.fsencode(path):
            raise Error(f"expected the path or the bytes of a model, found {path!r:.80}")
        self._given = os.fsencode(path)
        self._path = Path(os.fsdecode(path)).absolute()
        self._stamps = self._stamp()

    def _stamp(self) -> dict[Path, tuple[int, int]]:
        """Return the size and time of the file, and of an ncnn model's weights."""
        is_ncnn = self._path.suffix.lower() not in ("", ".onnx")
        paths = [self._path, *(self._path.with_suffix(s) for s in (".bin", ".BIN") if is_ncnn)]
        found = {path: path.stat() for path in paths if os.path.isfile(path)}
        return {path: (status.st_size, status.st_mtime_ns) for path, status in found.items()}

    def open(self, options: Options) -> object:
        """Load the model and return its handle."""
        return _native.load_path(self._given, options)

    def contents(self) -> Contents:
        """Return what a pickle carries."""
        if self._stamp() != self._stamps:
            message = f"cannot pickle the model: {self._path} has changed since it was loaded"
            raise Error(message, "file_error")
        model, *weights = (path.read_bytes() for path in self._stamps)
        return Contents(model, weights[0] if weights else None, self._path)
