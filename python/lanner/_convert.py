"""Conversions that are rare or fiddly enough for the C extension to leave to Python."""

import contextlib
import importlib
import logging
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

# Both follow the enumerations of lanner.h.
STATUS_NAMES = (
    "ok",
    "invalid_argument",
    "invalid_shape",
    "invalid_model",
    "unsupported",
    "file_error",
    "limit_exceeded",
    "out_of_memory",
    "device_error",
    "cancelled",
)
TYPE_CODES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}
TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()}
FREE_AXIS = -1


class Error(Exception):
    """Any failure of Lanner's. The message names the cause.

    Attributes
    ----------
    status : str
        The kind of failure: "invalid_argument", "invalid_shape", "invalid_model", "unsupported",
        "file_error", "limit_exceeded", "out_of_memory", "device_error" or "cancelled".
    """

    __module__ = "lanner"

    def __init__(self, message: str, status: str = "invalid_argument") -> None:
        super().__init__(message)
        self.status = status


def raise_error(status: int, message: bytes) -> NoReturn:
    """Raise the error that the library reported."""
    raise Error(message.decode(errors="backslashreplace"), STATUS_NAMES[status])


def log(is_warning: bool, message: bytes) -> None:
    """Pass one of the library's messages to the logger named "lanner"."""
    level = logging.WARNING if is_warning else logging.INFO
    logging.getLogger("lanner").log(level, "%s", message.decode(errors="backslashreplace"))


def dtype_of(code: int) -> np.dtype[Any]:
    """Return the NumPy type for one of the library's."""
    if TYPE_NAMES[code] != "bfloat16":
        return np.dtype(TYPE_NAMES[code])
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise Error("bfloat16 arrays need the ml_dtypes package", "unsupported") from None
    return dtype


def type_code(dtype: DTypeLike) -> int:
    """Return the library's type for one of NumPy's."""
    try:
        name = np.dtype(dtype).name
    except TypeError:
        raise Error(f"expected a NumPy type, found {dtype!r:.80}") from None
    if name not in TYPE_CODES:
        raise Error(f"the type {name} is not supported", "unsupported")
    return TYPE_CODES[name]


def as_name(name: object) -> bytes:
    """Return a name as the library takes it."""
    if isinstance(name, str) and "\0" not in name:
        with contextlib.suppress(UnicodeError):
            return name.encode(errors="surrogateescape")
    raise Error(f"expected a name, found {name!r}")


def as_path(path: Any) -> bytes:
    """Return a file's path as the library takes it."""
    with contextlib.suppress(TypeError, UnicodeError):
        if b"\0" not in (encoded := os.fsencode(path)):
            return encoded
    raise Error(f"expected the path of a file, found {path!r:.80}")


def check_input_name(name: object) -> None:
    """Refuse a key that the library could not quote in its own refusal."""
    if not (isinstance(name, str) and name.isprintable()):
        raise Error(f"the model has no input named {name!r}")


def as_count(value: Any, what: str, *, least: int = 1, most: int = 2**63 - 1) -> int:
    """Return `value` if it is an integer within bounds."""
    if not hasattr(value, "__index__") or not least <= operator.index(value) <= most:
        raise Error(f"{what}: expected an integer from {least} to {most}, found {value!r}")
    return operator.index(value)


def as_shape(sizes: object) -> tuple[int, ...]:
    """Return a shape as the library takes it. None and -1 are free axes."""
    if not isinstance(sizes, Iterable):
        raise Error(f"expected a shape, found {sizes!r}")
    return tuple(
        FREE_AXIS if size is None else as_count(size, "the size of an axis", least=FREE_AXIS)
        for size in sizes
    )


def as_dict(named: object) -> dict[Any, Any]:
    """Return a mapping as a plain dict."""
    if not isinstance(named, Mapping):
        raise Error(f"expected a dict keyed by input name, found {type(named).__name__}")
    return dict(named)


def _narrow_literal(value: Any, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Give Python numbers the type that is expected. Floats are rounded; nothing else is lost."""
    is_real = "float" in dtype.name
    # NumPy makes float64 of some mixed lists, which rounds their large integers.
    exact = np.array(value, object) if array.dtype.kind == "f" and not is_real else array
    try:
        with np.errstate(all="ignore"):
            narrowed = exact.astype(dtype)
    except (OverflowError, ValueError):
        return array
    if is_real:
        holds = np.array_equal(np.isfinite(narrowed), np.isfinite(array))
    else:
        holds = np.array_equal(narrowed, exact)
    return narrowed if holds else array


def as_dense(value: ArrayLike, expected: int, name: str) -> tuple[NDArray[Any], int]:
    """Return a dense, aligned array in the machine's byte order, and the code of its type."""
    label = f'input "{name}"' if name else "array"
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f"{label}: {error}") from error
    if array.dtype.name not in TYPE_CODES:
        raise Error(f"{label}: expected {TYPE_NAMES.get(expected, 'numbers')}, found {array.dtype}")
    if expected and type(value) in (list, tuple, range, bool, int, float):
        array = _narrow_literal(value, array, dtype_of(expected))
    code = TYPE_CODES[array.dtype.name]
    return np.require(array, dtype_of(code), ("C", "A")), code
