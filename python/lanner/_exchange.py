"""Arrays of NumPy and of other libraries, to and from the point operators."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanner import _native
from lanner._convert import TYPE_CODES, Error, as_count, dtype_of

FLOAT32, INT32, BFLOAT16 = (TYPE_CODES[name] for name in ("float32", "int32", "bfloat16"))


class _Relabelled:
    """Offers a DLPack tensor to NumPy, with bfloat16 passed off as uint16."""

    def __init__(self, tensor: Any) -> None:
        self.__dlpack_device__ = tensor.__dlpack_device__
        self.capsule = tensor.__dlpack__()
        self.is_bfloat16 = _native.relabel_bfloat16(self.capsule)

    def __dlpack__(self, **_: object) -> object:
        return self.capsule


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def operand(value: Any, usual: int = FLOAT32) -> tuple[Any, int]:
    """Return `value` as the extension takes it. Lists and numbers get the `usual` type."""
    if isinstance(value, np.ndarray):
        is_bfloat16 = value.dtype.kind == "V" and value.dtype.name == "bfloat16"
        return (value.view(np.uint16), BFLOAT16) if is_bfloat16 else (value, usual)
    if not hasattr(value, "__dlpack__"):
        return value, usual
    try:
        offer: Any = _Relabelled(value.detach() if _is_torch(value) else value)
        return np.from_dlpack(offer), BFLOAT16 if offer.is_bfloat16 else usual
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"expected a dense tensor on the CPU: {error}") from error


def like(example: object, array: np.ndarray[Any, Any], is_bfloat16: bool = False) -> Any:
    """Return `array` as a torch tensor if `example` is one. bfloat16 comes as uint16."""
    if not _is_torch(example):
        return array.view(dtype_of(BFLOAT16)) if is_bfloat16 else array
    torch = sys.modules["torch"]
    if is_bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def apply(
    name: str,
    example: object,
    operands: Sequence[tuple[Any, int] | None],
    threads: int | None = None,
    **settings: Any,
) -> list[Any]:
    """Run an operator, and return its results in the manner of `example`."""
    count = 0 if threads is None else as_count(threads, "threads", most=2**31 - 1)
    try:
        results = _native.apply_to_points(name, list(operands), count, **settings)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"expected valid settings, found {settings}: {error}") from None
    from_bfloat16 = operands[0] is not None and operands[0][1] == BFLOAT16
    return [like(example, array, from_bfloat16 and array.dtype == np.uint16) for array in results]
